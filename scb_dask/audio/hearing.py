"""What each frame of 32 ms holds: its level, and whether it is speech, whatever the gain or DC offset."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, minimum_filter1d, uniform_filter1d

from scb_dask.audio.clip import RATE, Seconds
from scb_dask.audio.silero import FRAME, run_silero
from scb_dask.audio.speech_network import predict_speech_probability

FRAME_SECONDS: Seconds = FRAME / RATE
# Speech must reach the first probability, and lasts while it stays over the second.
ONSET, OFFSET = 0.9, 0.4
# The detector misses soft speech, so it hears the loudest frame of each second at this RMS level.
DETECTOR_LEVEL = 0.15
# Nothing is raised by more than this against the loud parts, or a pause would be filled with far-off voices.
MOST_BOOST = 10.0
# In decibels. What lies this far under the nearby peak counts as silence, so digital silence is nothing special.
DYNAMIC_RANGE = 45.0
# In decibels over the background.
AUDIBLE = 6.0
# An RMS level that keeps digital silence finite.
INAUDIBLE = 1e-7


class Frames(NamedTuple):
    # Of shape (frames, FRAME), as the detector heard them.
    samples: np.ndarray
    # The probability of speech, and Silero's alone, which also dips between words.
    probability: np.ndarray
    silero_probability: np.ndarray
    # In decibels, as recorded: each frame's own, and the highest and lowest around it.
    level: np.ndarray
    peak: np.ndarray
    background: np.ndarray
    # Whether the frame stands out from the background, with a sound that belongs to this channel.
    is_audible: np.ndarray


def count_frames(seconds: Seconds) -> int:
    return round(seconds / FRAME_SECONDS)


def runs(mask: np.ndarray) -> list[list[int]]:
    """The first index of each run of True, and the one past it."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def normalise_level(signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the frames at the detector's level, of shape (frames, FRAME), and their RMS levels as recorded.

    `signal` is 16 kHz mono, with at least FRAME samples.
    """
    samples = signal[: len(signal) // FRAME * FRAME].reshape(-1, FRAME).astype(np.float32)
    # An offset may drift, or jump where recordings were joined.
    samples -= median_filter(samples.mean(axis=1), count_frames(1))[:, None]
    levels = np.sqrt(np.vecdot(samples, samples) / FRAME) + INAUDIBLE
    peaks = uniform_filter1d(maximum_filter1d(levels, count_frames(1)), count_frames(0.5))
    # Not the very loudest frame, which may be a click.
    loud = np.sort(levels)[int(0.99 * len(levels))]
    samples *= (DETECTOR_LEVEL / np.maximum(peaks, loud / MOST_BOOST))[:, None]
    return samples, levels


def analyse_frames(signal: np.ndarray, is_crosstalk: np.ndarray | None = None) -> Frames:
    """Return the probability of speech and the level in dB of each 32 ms frame.

    `signal` is 16 kHz mono, with at least FRAME samples. Frames that `is_crosstalk` marks hold no speech.
    """
    samples, levels = normalise_level(signal)
    level = 20 * np.log10(levels)
    level = np.maximum(level, maximum_filter1d(level, count_frames(2)) - DYNAMIC_RANGE)
    peak = maximum_filter1d(level, count_frames(1.3))
    background = minimum_filter1d(uniform_filter1d(level, 3), count_frames(5))
    silero_output = run_silero(samples)
    probability, is_audible = predict_speech_probability(samples, silero_output), level > background + AUDIBLE
    if is_crosstalk is not None:
        probability[is_crosstalk] = is_audible[is_crosstalk] = 0
    return Frames(samples, probability, silero_output.probability, level, peak, background, is_audible)
