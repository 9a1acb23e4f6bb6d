"""Random training scenes: utterances and other sounds in sequence, over noise, in a room, through a channel."""

from pathlib import Path

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, rfft, rfftfreq
from scipy.signal import fftconvolve
from scipy.special import expit

from scb_dask.audio.clip import RATE
from scb_dask.audio.silero import FRAME

SCENE_FRAME_COUNT = 384
STFT_HOP = FRAME // 4
WINDOW = np.hanning(FRAME + 1)[:-1].astype(np.float32)
# The probability of drawing each source, relative to the others of its kind.
SPEECH_SOURCES = {
    "common-voice": 3,
    "harper-valley": 2,
    "emozionalmente": 3,
    "resd": 2,
    "crema-d": 3,
    "banglaser": 1,
    "demo-voices": 1.5,
}
NON_SPEECH_SOURCES = {
    "esc-10": 7,
    "line-noise": 3,
    "samples": 2.5,
    "music": 3,
    "tones": 0.7,
    "harmonics": 1.3,
    "bursts": 1.5,
}

# A clip's samples on the scale of int16, and a label for each of its frames.
type LabelledClip = tuple[np.ndarray, np.ndarray]


def load_source(path: Path) -> list[LabelledClip]:
    with np.load(path) as arrays:
        bounds = np.cumsum(arrays["frame_counts"])[:-1]
        return list(zip(np.split(arrays["samples"], bounds * FRAME), np.split(arrays["labels"], bounds), strict=True))


class SceneGenerator:
    def __init__(self, data_directory: Path, seed: int) -> None:
        self.sources = {
            name: load_source(data_directory / f"{name}.npz") for name in SPEECH_SOURCES | NON_SPEECH_SOURCES
        }
        self.rng = np.random.default_rng(seed)

    def draw_scene(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the samples, and SCENE_FRAME_COUNT labels: 1 for speech, 0 for none and -1 for unlabelled."""
        rng = self.rng
        signal, labels = self.draw_track(speech_probability=rng.choice([0, 0, 0.5, 1, 1]))
        # Scenes without speech get the same effects, so that an effect's artefacts are no cue.
        if rng.random() < 0.22:
            signal = raise_pitch(signal, rng.uniform(1.15, 2.1), keeps_formants=rng.random() < 0.5)
        elif rng.random() < 0.13:
            signal = remove_voicing(signal, rng)
        if rng.random() < 0.1:
            signal = np.tanh(normalise_loudness(signal) * self.draw_gain(-6, 12))
        signal = normalise_loudness(signal)
        if rng.random() < 0.4:
            signal += normalise_loudness(self.draw_track(speech_probability=0)[0]) * self.draw_gain(-35, -6)
        if rng.random() < 0.3:
            response = rng.standard_normal(RATE) * 1e-3 ** (np.arange(RATE) / RATE / rng.uniform(0.15, 1.4))
            response *= self.draw_gain(-12, 10) / np.linalg.norm(response)
            response[0] = 1
            signal = normalise_loudness(fftconvolve(signal, response.astype(np.float32))[: len(signal)])
        spectrum, frequencies = rfft(signal), rfftfreq(len(signal), 1 / RATE).astype(np.float32)
        if rng.random() < 0.7:
            noise = rng.standard_normal(2 * len(spectrum), np.float32).view(np.complex64)
            noise *= self.draw_response(frequencies) * (1 + frequencies / 50) ** rng.uniform(-1.5, 0)
            spectrum += noise * (len(signal) / np.linalg.norm(noise) / 2**0.5 * self.draw_gain(-65, -10))
        if rng.random() < 0.6:
            spectrum *= self.draw_response(frequencies)
        if rng.random() < 0.25:
            spectrum *= expit((frequencies - rng.uniform(20, 350)) / 25)
            spectrum *= expit((rng.uniform(3200, 4200) - frequencies) / 50)
        signal = irfft(spectrum)
        # A distant talker beside a close one is quieter than level normalisation makes up for.
        if rng.random() < 0.25:
            border = rng.integers(len(signal) // 5, len(signal) * 4 // 5)
            signal[slice(border) if rng.random() < 0.5 else slice(border, None)] *= self.draw_gain(-42, -10)
        return 0.1 * normalise_loudness(signal), labels

    def draw_track(self, speech_probability: float) -> tuple[np.ndarray, np.ndarray]:
        """Return clips in sequence, each at a random speed and level, and their frame labels."""
        rng, max_gap_frames = self.rng, self.rng.uniform(0, 120)
        signal, labels = np.zeros((SCENE_FRAME_COUNT, FRAME), np.float32), np.zeros(SCENE_FRAME_COUNT, np.int8)
        # Some tracks repeat one sound, as a dog or a machine does.
        repeated_clip = self.draw_clip(NON_SPEECH_SOURCES) if rng.random() < 0.15 else None
        start = 0
        while (start := start + int(max_gap_frames * rng.random() ** 2)) < SCENE_FRAME_COUNT:
            if rng.random() < speech_probability:
                (samples, clip_labels), speed = self.draw_utterance(), self.draw_gain(-1.5, 2)
            else:
                (samples, clip_labels), speed = (
                    repeated_clip or self.draw_clip(NON_SPEECH_SOURCES),
                    self.draw_gain(-6, 4),
                )
            samples = soxr.resample(samples / np.float32(32768), RATE * speed, RATE, "LQ")
            frame_count = min(len(samples) // FRAME, SCENE_FRAME_COUNT - start)
            frames = slice(start, start := start + frame_count)
            signal[frames] = samples[: frame_count * FRAME].reshape(-1, FRAME) * self.draw_gain(-14, 0)
            labels[frames] = clip_labels.take(((np.arange(frame_count) + 0.5) * speed).astype(int), mode="clip")
        return signal.ravel(), labels

    def draw_utterance(self) -> LabelledClip:
        """Return a clip of speech or, as conversations hold many short replies, its first word or two."""
        samples, labels = self.draw_clip(SPEECH_SOURCES)
        if self.rng.random() < 0.65:
            return samples, labels
        start = max(int((labels == 1).argmax()) - 1, 0)
        stop = min(start + self.rng.integers(9, 20), len(labels))
        fade_out = np.minimum(np.arange((stop - start) * FRAME, 0, -1, np.float32) / (2 * FRAME), 1)
        return samples[start * FRAME : stop * FRAME] * fade_out, labels[start:stop]

    def draw_clip(self, source_weights: dict[str, float]) -> LabelledClip:
        weights = np.array(list(source_weights.values()))
        clips = self.sources[self.rng.choice(list(source_weights), p=weights / weights.sum())]
        return clips[self.rng.integers(len(clips))]

    def draw_gain(self, min_db: float, max_db: float) -> float:
        return 10 ** (self.rng.uniform(min_db, max_db) / 20)

    def draw_response(self, frequencies: np.ndarray) -> np.ndarray:
        """Return a smooth random frequency response within 8 dB of 1, with the shape of `frequencies`."""
        gains = [self.draw_gain(-8, 8) for _ in range(10)]
        return np.interp(frequencies, np.geomspace(200, 8200, 10) - 200, gains).astype(np.float32)


def normalise_loudness(signal: np.ndarray) -> np.ndarray:
    """Scale the signal so that the RMS of its loudest tenth of frames is 1."""
    frames = signal.reshape(-1, FRAME)
    power = np.sort(np.vecdot(frames, frames))[-len(frames) // 10 :].mean() / FRAME
    return (signal / (np.sqrt(power) + 1e-9)).astype(np.float32)


def compute_stft(signal: np.ndarray) -> np.ndarray:
    """Return shape (windows, frequencies). `scipy.signal.ShortTimeFFT` takes several times as long."""
    return rfft(sliding_window_view(np.pad(signal, FRAME // 2), FRAME)[::STFT_HOP] * WINDOW)


def invert_stft(spectra: np.ndarray) -> np.ndarray:
    hops = (irfft(spectra) * WINDOW).reshape(len(spectra), 4, STFT_HOP)
    signal = np.zeros((len(spectra) + 3, STFT_HOP), np.float32)
    for offset in range(4):
        signal[offset : offset + len(spectra)] += hops[:, offset]
    return signal[2:-2].ravel()


def compute_envelope(spectra: np.ndarray, order: int) -> np.ndarray:
    """Return the cepstrally smoothed magnitudes, with the shape of `spectra`."""
    cepstra = irfft(np.log(np.abs(spectra) + 1e-6))
    cepstra[:, order : 1 - order] = 0
    return np.exp(rfft(cepstra).real)


def raise_pitch(signal: np.ndarray, factor: float, keeps_formants: bool) -> np.ndarray:
    """Resample by `factor`, and restore the duration with a phase vocoder. A shout keeps its formants."""
    original = compute_stft(signal)
    spectra = compute_stft(soxr.resample(signal, RATE * factor, RATE, "LQ"))
    indexes = np.linspace(0, len(spectra) - 2, len(original)).round().astype(int)
    phasors = spectra / (np.abs(spectra) + 1e-12) + 1e-6
    advances = phasors[1:] * phasors[:-1].conj()
    shifted = np.abs(spectra)[indexes] * np.cumprod((advances / np.abs(advances))[indexes], axis=0) * phasors[0]
    if keeps_formants:
        shifted *= np.minimum(compute_envelope(original, 20) / compute_envelope(shifted, 20), 10)
    return invert_stft(shifted)


def remove_voicing(signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a whisper: the signal's spectral envelope on white noise, without its low frequencies."""
    envelope = compute_envelope(compute_stft(signal), rng.integers(18, 36))
    envelope *= envelope.max(axis=1, keepdims=True) ** rng.uniform(-0.4, 0)
    envelope *= np.minimum(rfftfreq(FRAME, 1 / RATE) / rng.uniform(200, 1200), 1) ** 2
    return invert_stft(envelope * compute_stft(rng.standard_normal(len(signal), np.float32)))
