"""Detect times that are not in seconds, by comparing them with the recordings' durations."""

import pandas as pd

from scb_dask.audio.clip import LONGEST
from scb_dask.corpus.folders import is_special
from scb_dask.corpus.spelling import SHOWN_PATH, brief
from scb_dask.errors import ScbError, UnusableAudio

SAMPLED_FILE_COUNT = 10
# Ends that stand for "to the end of the file".
OPEN_ENDS = [10**digit_count - 1 for digit_count in range(3, 12)]
# Each unit, with the largest ratio of a time in that unit to the recording's duration in seconds.
UNIT_RATIOS = {"milliseconds": 1_050, "samples": 200_000, "microseconds or a smaller unit": float("inf")}


def measure_duration(uri: str, track: int) -> float:
    """Return the recording's duration in seconds, or NaN for a file that the run will report as unusable."""
    from scb_dask.audio.decode import measure_seconds

    try:
        return float("nan") if is_special(uri) else measure_seconds(uri, track)
    except UnusableAudio:
        return float("nan")


def validate_time_unit(location: str, segments: pd.DataFrame, remedy: str) -> None:
    """Raise ScbError if most segments are longer than any utterance and end far past their recording's end.

    `segments` has the columns file, uri, track, start and end. No file is opened for segments of a plausible length.
    """
    ends = segments["end"].mask(segments["end"].isin(OPEN_ENDS))
    last_times = ends.fillna(segments["start"])
    lengths = (ends - segments["start"]).fillna(segments["start"])[last_times > 0]
    # One end for all files, as in "the first 120 s", is an upper limit.
    is_limit = len(ends) > 1 and ends.nunique() == 1 and ends.max() < 1000
    if lengths.empty or lengths.median() <= LONGEST or is_limit:
        return
    timed = segments.assign(last_time=last_times)[last_times > 0]
    recordings = timed.drop_duplicates("uri")
    recordings = recordings.iloc[:: len(recordings) // SAMPLED_FILE_COUNT + 1]
    durations = {uri: measure_duration(uri, track) for uri, track in recordings[["uri", "track"]].to_numpy()}
    timed = timed.assign(duration=timed["uri"].map(durations).astype(float)).loc[lambda rows: rows["duration"] > 0]
    ratios = timed["last_time"] / timed["duration"]
    if not (ratios > 2).mean() > 0.5:
        return
    unit = next(name for name, max_ratio in UNIT_RATIOS.items() if ratios.max() <= max_ratio)
    example = timed.iloc[ratios.argmax()]
    raise ScbError(
        f"{location}: the times look like {unit}, not seconds: they reach {example['last_time']:,.0f} in "
        f"{brief(example['file'], SHOWN_PATH)}, which lasts {example['duration']:,.1f} s. {remedy}"
    )
