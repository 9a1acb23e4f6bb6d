"""Units of labeling work. Each input is a unit, and a unit that is too large is replaced by its parts."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from scb_dask import files
from scb_dask.audio.clip import Seconds
from scb_dask.corpus.folders import extension
from scb_dask.corpus.load import clips_of
from scb_dask.errors import Reason, UnusableAudio
from scb_dask.labeling.cutting import SPAN, Part
from scb_dask.labeling.segmenting import Record, smaller_parts
from scb_dask.store.entries import file_version

# Opening every file to learn its length would take nearly as long as labeling the short ones.
BYTES_PER_SECOND = {".wav": 32_000, ".aiff": 32_000, ".aif": 32_000, ".flac": 12_000}
COMPRESSED_BYTES_PER_SECOND = 8_000
# What a file costs however short it is.
LEAST_SECONDS: Seconds = 0.5


class Unit(NamedTuple):
    # The input's id and its file's version, then the position in each division: `id-version.1.12`.
    # For a file that cannot be opened, the reason and the id: `file not found:id`.
    key: str
    part: Part
    # An estimate, for sizing tasks.
    seconds: Seconds


class Surveyed(NamedTuple):
    """The key and the estimated length of each of some inputs."""

    keys: pd.Series
    seconds: np.ndarray


def survey(inputs: pd.DataFrame) -> Surveyed:
    keys, seconds = [], []
    for clip in clips_of(inputs):
        try:
            fingerprint = files.fingerprint(clip.uri)
        except UnusableAudio as problem:
            key, size = f"{problem.reason}:{clip.id}", 0
        else:
            key, size = f"{clip.id}-{file_version(fingerprint)}", fingerprint.size
        by_size = size / BYTES_PER_SECOND.get(extension(clip.uri), COMPRESSED_BYTES_PER_SECOND)
        keys.append(key)
        seconds.append(by_size if clip.end is None else clip.end - clip.start)
    return Surveyed(pd.Series(keys, dtype="str"), np.maximum(seconds, LEAST_SECONDS))


def why_unopened(key: str) -> Reason | None:
    return Reason(key.partition(":")[0]) if ":" in key else None


def input_id(key: str) -> str:
    return key.partition("-")[0]


def version(key: str) -> str:
    """Of an input's file. One that cannot be opened has none."""
    return key.partition("-")[2]


def leaves(unit: Unit, records: Mapping[str, Record]) -> Iterator[Unit]:
    """The undivided units under this one, in order. `records` has at least those of the divided ones."""
    record = records.get(unit.key, {})
    if "parts" not in record:
        yield unit
        return
    parts = smaller_parts(unit.part, record)
    for index, part in enumerate(parts):
        yield from leaves(
            Unit(f"{unit.key}.{index}", part, SPAN if part.is_span else unit.seconds / len(parts)), records
        )


def keys_under(key: str, divided: Mapping[str, Record]) -> Iterator[str]:
    """This one, its parts' and theirs."""
    yield key
    for index in range(len(divided[key]["parts"]) if key in divided else 0):
        yield from keys_under(f"{key}.{index}", divided)
