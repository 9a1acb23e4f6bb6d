"""What befalls speech on its way into a recording. Each function keeps a 16 kHz signal's length and timing."""

import io
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np

from scb_dask.audio.clip import RATE, Seconds
from scb_dask.audio.prepare import find_utterance

# In Hz. The gain rises from the first to the second, and falls from the third to the fourth.
TELEPHONE_BAND = (200, 300, 3400, 3700)
LONGEST_RESPONSE: Seconds = 3.0
# Noise whose power falls with frequency is flat below this many Hz, or it would be all inaudible rumble.
LOWEST_NOISE = 100


class Codec(NamedTuple):
    encoder: str
    container: str
    rate: int
    # In bit/s, as speech is usually sent.
    bit_rates: tuple[int, ...]


CODECS = {
    "opus": Codec("libopus", "matroska", RATE, (8_000, 12_000, 16_000, 24_000)),
    "mp3": Codec("libmp3lame", "matroska", RATE, (16_000, 24_000, 32_000)),
    "aac": Codec("aac", "matroska", RATE, (16_000, 24_000, 32_000)),
    "mu-law": Codec("pcm_mulaw", "wav", 8_000, (64_000,)),
}


def telephone(signal: np.ndarray) -> np.ndarray:
    """Only the band from 300 to 3,400 Hz."""
    size = _fft_size(len(signal) + RATE // 10)
    gain = np.interp(np.fft.rfftfreq(size, 1 / RATE), TELEPHONE_BAND, (0, 1, 1, 0))
    return np.fft.irfft(np.fft.rfft(signal - signal.mean(), size) * gain)[: len(signal)].astype(np.float32)


def with_noise(signal: np.ndarray, noise: np.ndarray, snr_db: float, start: int = 0) -> np.ndarray:
    """The noise is looped from sample `start`, and lies `snr_db` below the speech's active frames."""
    stretch = np.resize(np.roll(noise, -start), len(signal))
    if not stretch.std():
        return signal
    gain = find_utterance(signal).level / stretch.std() * 10 ** (-snr_db / 20)
    return (signal + gain * (stretch - stretch.mean())).astype(np.float32)


def in_room(signal: np.ndarray, response: np.ndarray) -> np.ndarray:
    """As heard through a room's impulse response, at the same level."""
    # What comes well before the direct sound is only its time of flight.
    direct = int((np.abs(response) >= np.abs(response).max() / 2).argmax())
    response = response[: direct + round(LONGEST_RESPONSE * RATE)]
    size = _fft_size(len(signal) + len(response))
    spectrum = np.fft.rfft(signal - signal.mean(), size) * np.fft.rfft(response, size)
    heard = np.fft.irfft(spectrum)[direct : direct + len(signal)]
    return (heard * signal.std() / (heard.std() or 1)).astype(np.float32)


def through_codec(signal: np.ndarray, name: str, bit_rate: int | None = None) -> np.ndarray:
    """Encoded by one of CODECS and decoded again, by default at its lowest usual bit rate."""
    codec, file = CODECS[name], io.BytesIO()
    # Half of full scale, as a codec treats very quiet audio as silence.
    scale = 2 * float(np.abs(signal).max()) or 1.0
    frame = av.AudioFrame.from_ndarray((signal / scale).astype(np.float32)[None], format="fltp", layout="mono")
    frame.sample_rate, frame.pts, frame.time_base = RATE, 0, Fraction(1, RATE)
    with av.open(file, "w", format=codec.container) as output:
        bits = bit_rate or codec.bit_rates[0]
        stream = output.add_stream(codec.encoder, rate=codec.rate, layout="mono", bit_rate=bits)
        assert isinstance(stream, av.AudioStream)
        output.mux([*stream.encode(frame), *stream.encode(None)])
    file.seek(0)
    resampler = av.AudioResampler("fltp", "mono", RATE)
    with av.open(file, "r") as coded:
        frames = [part for decoded in [*coded.decode(audio=0), None] for part in resampler.resample(decoded)]
    heard = np.concatenate([part.to_ndarray()[0] for part in frames])[: len(signal)]
    return np.pad(heard * np.float32(scale), (0, len(signal) - len(heard)))


def generated_noise(samples: int, random: np.random.Generator) -> np.ndarray:
    """Anything from white to brown, and from steady to swelling by 10 dB or so."""
    size = _fft_size(samples)
    frequencies = np.maximum(np.fft.rfftfreq(size, 1 / RATE), LOWEST_NOISE)
    noise = np.fft.irfft(np.fft.rfft(random.normal(size=size)) / frequencies ** random.uniform(0, 1))[:samples]
    decibels = random.normal(0, random.uniform(0, 5), 2 + 2 * samples // RATE)
    return noise * 10 ** (np.interp(np.linspace(0, len(decibels) - 1, samples), range(len(decibels)), decibels) / 20)


def generated_room(random: np.random.Generator) -> np.ndarray:
    """An impulse response: the direct sound, and a tail that falls by 60 dB in 0.15 to 1 s, its treble sooner."""
    seconds = random.uniform(0.15, 1.0)
    time = np.arange(round(seconds * RATE)) / RATE
    white = random.normal(size=len(time))
    bass = np.convolve(white, np.ones(4) / 4, "same")
    tail = bass * 1000 ** (-time / seconds) + (white - bass) * 1000 ** (-time / (seconds * random.uniform(0.4, 1)))
    tail[time < random.uniform(0.002, 0.02)] = 0
    direct_to_tail_db = random.uniform(-6, 10)
    response = tail / np.linalg.norm(tail) * 10 ** (-direct_to_tail_db / 20)
    response[0] = 1
    return response


def _fft_size(samples: int) -> int:
    return 1 << samples.bit_length()
