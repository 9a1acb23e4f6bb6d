"""Find the frames in which a channel holds only another channel's sound: microphone bleed, line echo or dual mono."""

from collections.abc import Sequence

import numpy as np
from scipy.fft import rfft
from scipy.ndimage import uniform_filter1d

from scb_dask.audio.hearing import count_frames
from scb_dask.audio.silero import FRAME
from scb_dask.audio.speech_network import HANN

# FFT bins from 125 to 4,000 Hz, which a telephone also carries.
SPEECH_BINS = slice(4, 129)
MAX_DELAY_FRAMES = count_frames(0.6)
SMOOTHING_FRAMES = count_frames(0.5)
# The decay of power from one frame to the next in a room with a reverberation time of 1.5 s.
REVERBERATION_DECAY = 0.75
# Power ratios. Of two channels within 1.5 dB of each other, the first keeps the sound.
TIE_RATIO = 1.4
# How far leakage and noise may exceed their estimates, which are low quantiles. Leakage that would then exceed its
# source gets less headroom, or it would explain any second voice.
HEADROOM, MIN_HEADROOM = 30.0, 3.0
# A frame is crosstalk if less than this proportion of its power exceeds what leakage and noise explain.
MIN_RESIDUAL_PROPORTION = 0.15
SILENCE_POWER = 1e-12


def detect_crosstalk(signals: Sequence[np.ndarray], channel_index: int) -> np.ndarray:
    """Return a boolean for each frame of `signals[channel_index]`. The signals are 16 kHz, with one length and gain.

    A frame is crosstalk where another channel is louder and its leakage explains this channel's spectrum. A second
    voice has other harmonics and pauses, so overlapping speech stays on both channels whatever their levels.
    """
    if len(signals[channel_index]) < FRAME:
        return np.zeros(0, bool)
    power = _compute_power_spectra(signals[channel_index])
    level = _smooth(_add_reverberation(power.sum(axis=1)))
    explained = np.tile(HEADROOM * np.quantile(power, 0.1, axis=0), (len(power), 1))
    has_louder_channel = np.zeros(len(power), bool)
    for index, signal in enumerate(signals):
        if index == channel_index:
            continue
        source = _align_source(_compute_power_spectra(signal), power)
        tie_bias = TIE_RATIO if index < channel_index else 1 / TIE_RATIO
        is_louder = tie_bias * _smooth(_add_reverberation(source.sum(axis=1))) > level
        explained += is_louder[:, None] * _estimate_leakage(source, power)
        has_louder_channel |= is_louder
    residual_power = _smooth((power * (power > explained)).sum(axis=1))
    return has_louder_channel & (residual_power < MIN_RESIDUAL_PROPORTION * _smooth(power.sum(axis=1)))


def _compute_power_spectra(signal: np.ndarray) -> np.ndarray:
    """Return shape (frames, bins)."""
    frames = signal[: len(signal) // FRAME * FRAME].reshape(-1, FRAME)
    return np.square(np.abs(rfft(frames * HANN)[:, SPEECH_BINS]), dtype=float) + SILENCE_POWER


def _smooth(values: np.ndarray) -> np.ndarray:
    return uniform_filter1d(values, SMOOTHING_FRAMES)


def _align_source(source: np.ndarray, power: np.ndarray) -> np.ndarray:
    """Return `source`, delayed by the lag at which its changes in level best match those of `power`."""
    source_changes, changes = (np.diff(np.log(spectra), axis=0) for spectra in (source, power))
    lags = range(min(MAX_DELAY_FRAMES, len(changes) // 2) + 1)
    lag = max(lags, key=lambda lag: np.vdot(source_changes[: len(changes) - lag], changes[lag:]))
    return np.pad(source, ((lag, 0), (0, 0)), constant_values=SILENCE_POWER)[: len(source)]


def _estimate_leakage(source: np.ndarray, power: np.ndarray) -> np.ndarray:
    """Return an upper bound on the part of `power` that leaks from `source`, of shape (frames, bins).

    Each bin's gain comes from the frames in which the source is strongest. The lower quartile leaves out those in
    which the receiving channel has a voice of its own.
    """
    frame_count = max(len(source) // 8, 1)
    strongest = np.argpartition(source, -frame_count, axis=0)[-frame_count:]
    gain = np.quantile(np.take_along_axis(power / source, strongest, axis=0), 0.25, axis=0)
    return np.minimum(HEADROOM * gain, np.maximum(MIN_HEADROOM * gain, 1)) * _add_reverberation(source)


def _add_reverberation(power: np.ndarray) -> np.ndarray:
    """Return `power` with a decaying tail after each frame, and one frame's tolerance before it."""
    smeared = power.copy()
    np.maximum(smeared[:-1], REVERBERATION_DECAY * power[1:], out=smeared[:-1])
    for lag in 1, 2, 4, 8, 16:
        np.maximum(smeared[lag:], REVERBERATION_DECAY**lag * smeared[:-lag], out=smeared[lag:])
    return smeared
