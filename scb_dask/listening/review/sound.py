"""A segment as a WAV file that any browser plays, whatever its recording's format and level."""

import io
import wave
from typing import NamedTuple

import numpy as np

from scb_dask import files
from scb_dask.audio.clip import LONGEST, RATE, Clip, Seconds
from scb_dask.audio.decode import read
from scb_dask.errors import ScbError, UnusableAudio

# The loud stretches of every segment are brought to this RMS level, 18 dB under full scale.
COMFORTABLE = 0.125
LOUD_PERCENTILE = 90
FRAME = RATE // 50
# More would turn the hiss of a silent stretch into a roar.
MOST_GAIN = 200.0
# A click may be clipped, so that it does not keep the speech around it faint.
PEAK_PERCENTILE = 99.95
FADE = RATE // 200


class Sound(NamedTuple):
    wav: bytes
    # Where the segment itself starts within the sound.
    lead: Seconds


def sound(clip: Clip, around: Seconds = 0.0) -> Sound:
    """The clip, with up to `around` seconds before and after it."""
    wider = clip._replace(start=max(clip.start - around, 0.0), end=None if clip.end is None else clip.end + around)
    try:
        signal = comfortable(read(wider, LONGEST + 2 * around).signal)
    except UnusableAudio as problem:
        name = files.printable(files.local_path(clip.uri))
        raise ScbError(
            f"Cannot play {name}: {problem.reason}. Restore the recording at that path or, if the labels were moved, "
            "at the same path relative to them as before."
        ) from None
    content = io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((1, 2, RATE, len(signal), "NONE", ""))
        file.writeframes((signal * 32767).astype(np.int16).tobytes())
    return Sound(content.getvalue(), clip.start - wider.start)


def comfortable(signal: np.ndarray) -> np.ndarray:
    if len(signal) < FRAME:
        return signal
    signal = signal - signal.mean()
    levels = signal[: len(signal) // FRAME * FRAME].reshape(-1, FRAME).std(axis=1)
    loud, peak = np.percentile(levels, LOUD_PERCENTILE), np.percentile(np.abs(signal), PEAK_PERCENTILE)
    gain = 1 / max(loud / COMFORTABLE, peak, 1 / MOST_GAIN)
    # A cut through a wave would click.
    from_edge = np.minimum(np.arange(len(signal)), np.arange(len(signal))[::-1])
    return (signal * gain * np.minimum(from_edge / FADE, 1)).clip(-1, 1)
