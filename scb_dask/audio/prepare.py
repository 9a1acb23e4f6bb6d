"""Make an utterance the same whatever silence surrounds it, and whatever its level and DC offset."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from scb_dask.audio.clip import FULL_SCALE, RATE, SHORTEST

type Preparation = Literal["full", "keep-level", "none"]
PREPARATIONS: tuple[Preparation, ...] = ("full", "keep-level", "none")

# The RMS of a prepared utterance's active frames. It leaves 26 dB for peaks.
LEVEL = 0.05
FRAME = RATE // 100

# Ratios of power. A frame is active within 25 dB of the loudest, and audible within 35 dB of the active frames' mean.
ACTIVE = 10**-2.5
AUDIBLE = 10**-3.5
# Background noise varies by under 6 dB, and lies at least 10 dB below the speech.
STEADY = 4.0
BELOW_SPEECH = 0.1

# Numbers of frames. A click is shorter than a sound, and a median over SMOOTHING frames does not show it.
SOUND = 4
SMOOTHING = 7
BACKGROUND = 20


class Utterance(NamedTuple):
    """Where the sound lies in a signal, as (first, past the last) sample, and the RMS of its active frames."""

    first: int
    past: int
    level: float


def prepare(signal: np.ndarray, preparation: Preparation = "full", utterance: Utterance | None = None) -> np.ndarray:
    """The utterance alone, with no DC offset, and at LEVEL unless its own is kept. `signal` is mono, at 16 kHz."""
    if preparation == "none" or not len(signal):
        return signal
    first, past, level = utterance or find_utterance(signal)
    prepared = _centred(signal[first:past])
    if preparation == "full" and level:
        prepared *= np.float32(LEVEL / level)
    # openSMILE's 16-bit input would wrap around.
    return prepared.clip(-1, FULL_SCALE, out=prepared)


def find_utterance(signal: np.ndarray) -> Utterance:
    """Pauses inside it stay. It is never shorter than SHORTEST, unless the signal is."""
    start, end = _inside_digital_silence(signal)
    sound = _centred(signal[start:end])
    early = _frame_offset(sound)
    power = _frames(sound, early).var(axis=1)
    smooth = _without_clicks(power)
    if len(power) < SOUND or not smooth.any():
        return Utterance(0, len(signal), float(signal.std()))
    speech = _active_power(smooth)
    # The outermost frames hold only a part of the sound, and the rest of them is whatever surrounds it.
    first = _silent_frames(power, smooth, speech) + 1
    past = len(power) - _silent_frames(power[::-1], smooth[::-1], speech) - 1
    level = np.sqrt(_active_power(smooth[first:past]) if first < past else speech)
    origin = start - early
    return Utterance(*_long_enough(origin + first * FRAME, origin + past * FRAME, len(signal)), float(level))


def _centred(signal: np.ndarray) -> np.ndarray:
    return np.subtract(signal, signal.mean(), dtype=np.float32)


def _inside_digital_silence(signal: np.ndarray) -> tuple[int, int]:
    """Leave out the constant stretches at both ends. Where an offset covers only the clip, there are several."""
    changes = np.concatenate([[True], signal[1:] != signal[:-1], [True]])
    is_moving = changes[1:] & changes[:-1]
    if not is_moving.any():
        return 0, len(signal)
    return int(is_moving.argmax()), len(signal) - int(is_moving[::-1].argmax())


def _frame_offset(sound: np.ndarray) -> int:
    """How many samples before the sound its first frame begins.

    Frames that were counted from the start would fall elsewhere in the speech with each sample of silence before it,
    and every feature would change a little. These follow the phase of the sound's own power at the frame rate.
    """
    frames = _frames(sound, 0)
    folded = np.einsum("ij,ij->j", frames, frames)
    return round(np.angle(np.fft.rfft(folded)[1]) / (2 * np.pi) * FRAME) % FRAME


def _frames(sound: np.ndarray, early: int) -> np.ndarray:
    padded = np.zeros(-(-(early + len(sound)) // FRAME) * FRAME, np.float32)
    padded[early : early + len(sound)] = sound
    return padded.reshape(-1, FRAME)


def _without_clicks(power: np.ndarray) -> np.ndarray:
    """A running median."""
    silence = np.zeros(SMOOTHING // 2)
    return np.sort(sliding_window_view(np.concatenate([silence, power, silence]), SMOOTHING))[:, SMOOTHING // 2]


def _active_power(smooth: np.ndarray) -> float:
    return float(smooth[smooth >= ACTIVE * smooth.max()].mean())


def _silent_frames(power: np.ndarray, smooth: np.ndarray, speech: float) -> int:
    """How many frames at the start are inaudible, or hold only steady noise."""
    sustained = np.minimum.reduce([power[shift : len(power) - SOUND + 1 + shift] for shift in range(SOUND)])
    first = int((sustained > AUDIBLE * speech).argmax())
    opening = smooth[first + SOUND :][:BACKGROUND]
    if len(opening) == BACKGROUND and opening.max() < min(STEADY * opening.min(), BELOW_SPEECH * speech):
        first += int((sustained[first:] > STEADY * opening.min()).argmax())
    return first


def _long_enough(first: int, past: int, samples: int) -> tuple[int, int]:
    length = min(max(past - first, round(SHORTEST * RATE)), samples)
    first = min(max((first + past - length) // 2, 0), samples - length)
    return first, first + length
