"""Decide whether audio holds speech, find it, and cut it where turns can change."""

import numpy as np

from scb_dask.audio.clip import Seconds
from scb_dask.audio.hearing import (
    FRAME_SECONDS,
    OFFSET,
    ONSET,
    Frames,
    analyse_frames,
    count_frames,
    normalise_level,
    runs,
)
from scb_dask.audio.silero import FRAME, run_silero
from scb_dask.audio.speech_network import predict_speech_probability
from scb_dask.audio.turns import split_at_turns

# A gap this long always ends an utterance. A shorter one does if the turn seems to change.
PAUSE: Seconds = 0.6
SHORTEST_SPEECH: Seconds = 0.25
# How far an utterance reaches into sound that adjoins it: a sigh, a whispered word, a fading vowel.
LONGEST_EDGE: Seconds = 0.5
# Enough margin for edges that are too soft to stand out from the background.
MARGIN: Seconds = 0.3
QUIET_STRETCH: Seconds = 0.3
# The loudest excerpt of this length settles most utterances, if the median probability in it is this high.
EXCERPT_FRAME_COUNT = count_frames(0.75)
EXCERPT_PROBABILITY = 0.97


def has_speech(signal: np.ndarray, is_crosstalk: np.ndarray | None = None) -> bool:
    """Return whether a 16 kHz signal has clear speech in its loudest excerpt, or else any speech region."""
    if len(signal) < FRAME:
        return False
    if is_crosstalk is None and _has_clear_speech_at_peak(signal):
        return True
    return bool(find_speech_regions(analyse_frames(signal, is_crosstalk).probability))


def _compute_frame_power(signal: np.ndarray) -> np.ndarray:
    """Return the power of each whole frame, without its DC offset."""
    return signal[: len(signal) // FRAME * FRAME].reshape(-1, FRAME).var(axis=1)


def _has_clear_speech_at_peak(signal: np.ndarray) -> bool:
    power = _compute_frame_power(signal)
    if len(power) <= EXCERPT_FRAME_COUNT:
        return False
    start = int(np.convolve(np.sqrt(power), np.ones(EXCERPT_FRAME_COUNT), "valid").argmax())
    frames, _ = normalise_level(signal[start * FRAME : (start + EXCERPT_FRAME_COUNT) * FRAME])
    return bool(np.median(predict_speech_probability(frames, run_silero(frames))) >= EXCERPT_PROBABILITY)


def find_speech(signal: np.ndarray, is_crosstalk: np.ndarray | None = None) -> list[tuple[Seconds, Seconds]]:
    """Return the start and end of each utterance, without the silence around it or the frames of `is_crosstalk`."""
    if len(signal) < FRAME:
        return []
    frames = analyse_frames(signal, is_crosstalk)
    regions = find_speech_regions(frames.probability)
    if not regions:
        return []
    turns = _with_edges(frames, split_at_turns(frames, regions))
    return [(first * FRAME_SECONDS, past * FRAME_SECONDS) for first, past in turns]


def find_speech_regions(probability: np.ndarray) -> list[list[int]]:
    """Return the start and stop frame of the speech between pauses. This is the one decision on what is speech."""
    regions: list[list[int]] = []
    for start, stop in runs(probability >= OFFSET):
        if probability[start:stop].max() < ONSET:
            continue
        if regions and start - regions[-1][1] < count_frames(PAUSE):
            regions[-1][1] = stop
        else:
            regions.append([start, stop])
    # A given segment may be a single short word.
    min_frame_count = min(count_frames(SHORTEST_SPEECH), len(probability) // 2)
    return [[start, stop] for start, stop in regions if stop - start >= min_frame_count]


def _with_edges(frames: Frames, turns: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Each turn from its first speech to its last, and on through adjoining sound, up to its neighbours."""
    is_speech, is_audible = (frames.probability >= OFFSET).tolist(), frames.is_audible.tolist()
    firsts, pasts = zip(*turns, strict=True)
    borders = [0, *((past + first) // 2 for past, first in zip(pasts, firsts[1:], strict=False)), len(is_speech)]
    reach, extended_turns = count_frames(LONGEST_EDGE), []
    for index, turn in enumerate(turns):
        spoken = [frame for frame in range(*turn) if is_speech[frame]]
        first, past = spoken[0], spoken[-1] + 1
        earliest, latest = max(first - reach, borders[index]), min(past + reach, borders[index + 1])
        while first > earliest and is_audible[first - 1]:
            first -= 1
        while past < latest and is_audible[past]:
            past += 1
        extended_turns.append((first, past))
    return extended_turns


def with_margins(
    utterances: list[tuple[Seconds, Seconds]], lead: Seconds, trail: Seconds, seconds: Seconds
) -> list[tuple[Seconds, Seconds]]:
    """Widen each utterance. Where a gap is too short for both margins, the neighbours share it in proportion."""
    starts, ends = np.array(utterances).reshape(-1, 2).T
    borders = ends[:-1] + (starts[1:] - ends[:-1]) * trail / max(lead + trail, 1e-9)
    widened = np.maximum(starts - lead, np.r_[0, borders]), np.minimum(ends + trail, np.r_[borders, seconds])
    return [(start, end) for start, end in np.column_stack(widened).round(3).tolist()]


def quietest_moment(signal: np.ndarray) -> Seconds:
    """It lies between two frames, so a recording that is split there is heard in the same frames as a whole one."""
    count, width = len(signal) // FRAME, count_frames(QUIET_STRETCH)
    if count <= width:
        return count // 2 * FRAME_SECONDS
    power = _compute_frame_power(signal)
    return (int(np.convolve(power, np.ones(width), "valid").argmin()) + width // 2) * FRAME_SECONDS
