"""Where a turn changes within speech that has no long pause.

Each dip in level gets the odds that another voice, or the same one in another mood, goes on after it. A gap's length
alone cannot tell: many turns follow faster than a speaker's own next word.
"""

from bisect import bisect_left
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.fft import dct, rfft
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from scb_dask.audio.clip import Seconds
from scb_dask.audio.hearing import FRAME_SECONDS, OFFSET, Frames, count_frames
from scb_dask.audio.speech_network import HANN, build_mel_filterbank

# From and to, counted from a dip.
type Window = tuple[Seconds, Seconds]

# A dip is the lowest point of a stretch this long.
DIP_WIDTH: Seconds = 0.35
# The voices on the two sides of a dip are compared over these windows.
SIDES = (-1.4, 0), (0, 1.4)
# A cut leaves at least the first on both sides. Leaving less than the second costs up to FRAGMENT_COST in log odds.
SHORTEST_TURN, USUAL_TURN = 0.3, 1.2
FRAGMENT_COST = 3.0
# The log odds at which to cut. Under 0, as two speakers in one segment do more harm than one sentence in two.
THRESHOLD = -1.0
LONGEST_SPEECH: Seconds = 12.0
# Where pauses come more often than this, they mark the turns themselves. Each halving then costs a dip PACE_COST.
QUICK_TALK: Seconds = 8.0
PACE_COST = 1.0

# So many resolve a high voice's harmonics, so that comparing pitch as well adds next to nothing.
BANDS, CEPSTRA = 40, 30
# In decibels under the nearby peak. Softer frames say more about the room than about the voice.
CLEAR = 20.0


class Cues[T](NamedTuple):
    """What speaks for or against a change of turn at a dip."""

    # From 0 for the background to 1 for the nearby peak.
    loudness: T
    # Decibels over the lowest dip nearby.
    shallowness: T
    # Silero's mean probability, in the dip and in the second before it.
    speech_within: T
    speech_before: T
    # A turn starts loud, and a sentence trails off.
    loudness_after: T
    # How far the two sides differ in their mean cepstra.
    voice_change: T


# A logistic regression, which jobs/benchmarks/turn_weights.py fits.
WEIGHTS = Cues(
    loudness=-3.823,
    shallowness=-0.142,
    speech_within=-1.807,
    speech_before=1.838,
    loudness_after=0.833,
    voice_change=0.059,
)
BIAS = -4.117


def split_at_turns(frames: Frames, stretches: list[list[int]]) -> list[tuple[int, int]]:
    """Stretches and turns are a first frame and the one past the last."""
    dips, cues = find_dips(frames, stretches)
    odds = dict(zip(dips.tolist(), (BIAS + np.dot(WEIGHTS, cues) - _pace_cost(stretches)).tolist(), strict=True))
    spoken = np.r_[0, np.cumsum(frames.probability >= OFFSET) * FRAME_SECONDS].tolist()
    places = list(odds)

    def best_cut(first: int, past: int, least: Seconds) -> tuple[float, int]:
        """The log odds and place of the best dip that leaves so much speech on both sides, or else the middle."""
        options = [(-np.inf, (first + past) // 2)]
        for dip in places[bisect_left(places, first) : bisect_left(places, past)]:
            shorter = min(spoken[dip] - spoken[first], spoken[past] - spoken[dip])
            if shorter >= least:
                options.append((odds[dip] - FRAGMENT_COST * max(1 - shorter / USUAL_TURN, 0), dip))
        return max(options)

    def split(first: int, past: int) -> list[tuple[int, int]]:
        best, cut = best_cut(first, past, SHORTEST_TURN)
        if best < THRESHOLD:
            if past - first <= count_frames(LONGEST_SPEECH):
                return [(first, past)]
            _, cut = best_cut(first, past, LONGEST_SPEECH / 4)
        return split(first, cut) + split(cut, past)

    return [turn for first, past in stretches for turn in split(first, past)]


def _pace_cost(stretches: list[list[int]]) -> float:
    seconds = np.diff(stretches).ravel() * FRAME_SECONDS
    # Weighted by length, this is how long the stretch lasts that a moment of speech lies in.
    usual = np.average(seconds, weights=seconds)
    return PACE_COST * max(float(np.log2(QUICK_TALK / usual)), 0)


def find_dips(frames: Frames, stretches: list[list[int]]) -> tuple[np.ndarray, Cues[np.ndarray]]:
    """The frames within the stretches at which the level dips, and their cues. It needs one stretch."""
    smooth = uniform_filter1d(frames.level, 3)
    dips = np.flatnonzero(smooth == minimum_filter1d(smooth, count_frames(DIP_WIDTH)))
    firsts, pasts = np.array(stretches).T
    own = np.searchsorted(firsts, dips, "right") - 1
    is_within = (own >= 0) & (dips < pasts[own])
    dips, own = dips[is_within], own[is_within]

    def sums(values: np.ndarray, *windows: Window) -> np.ndarray:
        """Over each window around each dip, as far as its stretch goes: of shape (windows, dips, columns)."""
        totals = np.cumulative_sum(values.reshape(len(values), -1), axis=0, include_initial=True)
        offsets = np.array([[count_frames(edge) for edge in window] for window in windows])
        edges = np.clip(dips + offsets[..., None], firsts[own], pasts[own])
        return totals[edges[:, 1]] - totals[edges[:, 0]]

    def means(values: np.ndarray, weights: np.ndarray, *windows: Window) -> np.ndarray:
        weighted = values.reshape(len(values), -1) * weights[:, None]
        return sums(weighted, *windows) / np.maximum(sums(weights, *windows), 1e-6)

    evenly = np.ones(len(smooth))
    # The 3 dB keep steady sound, whose peak is its background, from counting as loud.
    loudness = (frames.level - frames.background) / (frames.peak - frames.background + 3)
    loudness_within, loudness_after = means(loudness, evenly, (-0.06, 0.1), (0.3, 0.8))[..., 0]
    # Silero answers a frame late.
    speech_within, speech_before = means(frames.silero_probability, evenly, (-0.06, 0.16), (-1, -0.16))[..., 0]

    # Other frames count a little, so that a side without clear ones still has a mean.
    weights = ((frames.level > frames.peak - CLEAR) & (frames.probability >= OFFSET)) + 0.01
    voice_before, voice_after = means(_cepstra(frames.samples), weights, *SIDES)
    # A difference between means counts for more, the more frames it rests on.
    before, after = sums(weights, *SIDES)[..., 0]
    evidence = before * after / (before + after)
    return dips, Cues(
        loudness=loudness_within,
        shallowness=(smooth - minimum_filter1d(smooth, count_frames(1.3)))[dips],
        speech_within=speech_within,
        speech_before=speech_before,
        loudness_after=loudness_after,
        voice_change=np.sqrt(evidence * np.square(voice_after - voice_before).mean(axis=1)),
    )


def _cepstra(samples: np.ndarray) -> np.ndarray:
    energies = np.square(np.abs(rfft(samples * HANN))) @ build_mel_filterbank(BANDS, 7000) + 1e-12
    # Bands 50 dB under a frame's strongest hold only noise, as those above a telephone's do.
    return 10 * np.log10(np.maximum(energies, 1e-5 * energies.max(axis=1, keepdims=True))) @ _build_cosine_basis()


@cache
def _build_cosine_basis() -> np.ndarray:
    # Higher cepstra vary less, and the factor evens that out. The zeroth, which is the level, is left out.
    orders = np.arange(1, CEPSTRA + 1)
    return (dct(np.eye(BANDS), norm="ortho")[:, orders] * np.sqrt(orders)).astype(np.float32)
