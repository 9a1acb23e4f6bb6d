"""Which rows of a corpus share audio: identical samples, or overlapping times in one file.

Channels and tracks of a file count as the same audio, because crosstalk and dual mono copy one into the other.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from scb_dask import files
from scb_dask.audio.clip import SILENT_RANGE, Clip
from scb_dask.errors import UnusableAudio

# Adjacent segments whose times were rounded to a 10 ms frame can overlap by this much.
OVERLAP_TOLERANCE_SECONDS = 0.011
# Opening a file takes about 1 ms. Of more files than this, only those of equal size in bytes are compared.
MAX_OPENED_FILES = 5000
# Files of equal duration are compared by the first of these excerpts that is not silent.
EXCERPT_SECONDS, EXCERPT_POSITIONS = 1.0, (0.5, 0.25, 0.75, 0.0)


def add_file_ids(clips: pd.DataFrame) -> pd.DataFrame:
    """Return `clips` with the column `file_id`, which is equal for files that decode to the same samples."""
    has_parts = clips["start"].any() or clips["end"].notna().any() or clips["uri"].duplicated().any()
    if not has_parts:  # The digests of whole files already identify their copies.
        return clips.assign(file_id=clips["uri"])
    uris = clips["uri"].unique().tolist()
    if len(uris) > MAX_OPENED_FILES:
        uris = list(_find_duplicates(uris, lambda uri: files.fingerprint(uri).size))
    durations = _find_duplicates(uris, _measure_duration)
    signatures = _find_duplicates(durations, lambda uri: _compute_signature(uri, durations[uri]))
    return clips.assign(file_id=[signatures.get(uri, uri) for uri in clips["uri"]])


def _find_duplicates[Key: Hashable](uris: Iterable[str], compute_key: Callable[[str], Key]) -> dict[str, Key]:
    """Return the key of each readable file whose key another file has too."""
    keys = {}
    for uri in uris:
        with suppress(UnusableAudio):
            keys[uri] = compute_key(uri)
    counts = Counter(keys.values())
    return {uri: key for uri, key in keys.items() if counts[key] > 1}


def _measure_duration(uri: str) -> float:
    from scb_dask.audio.decode import measure_seconds  # Most studies do not need the decoder in this process.

    return round(measure_seconds(uri), 2)


def _compute_signature(uri: str, duration: float) -> str:
    """Return a hash of the duration and of an excerpt's samples, or `uri` if every excerpt is silent."""
    from scb_dask.audio.decode import read

    for position in EXCERPT_POSITIONS:
        excerpt = read(Clip(uri, position * duration, position * duration + EXCERPT_SECONDS))
        if np.ptp(excerpt.signal) > SILENT_RANGE:
            return files.token(duration, excerpt.digest)
    return uri


def link_groups(*keys: np.ndarray) -> np.ndarray:
    """Return each row's connected component, where rows are linked by an equal value in any key.

    Each key holds non-negative integers. Components count from 0, in the order of the first key's values.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    offsets = np.cumsum([0, *(key.max() + 1 for key in keys)])
    nodes = np.concatenate([key + offset for key, offset in zip(keys, offsets[:-1], strict=True)])
    edges = coo_array((np.ones(len(nodes)), (np.tile(keys[0], len(keys)), nodes)), shape=(offsets[-1],) * 2)
    return np.unique(connected_components(edges, directed=False)[1][keys[0]], return_inverse=True)[1]


class AudioSpans(NamedTuple):
    """One entry for each row. `starts` and `ends` are ranks on one axis, along which the files follow each other."""

    file_indices: np.ndarray
    digest_indices: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def from_table(cls, clips: pd.DataFrame) -> Self:
        """`clips` has the columns `file_id`, `digest`, `start` and `end`. An end of NaN is the end of the file."""
        file_indices = pd.factorize(clips["file_id"])[0]
        starts, ends = clips["start"].to_numpy(float), clips["end"].to_numpy(float)
        ends = np.maximum(np.nan_to_num(ends, nan=np.inf) - OVERLAP_TOLERANCE_SECONDS, np.nextafter(starts, np.inf))
        times, ranks = np.unique([starts, ends], return_inverse=True)
        start_ranks, end_ranks = ranks.reshape(2, -1) + file_indices * len(times)
        return cls(file_indices, pd.factorize(clips["digest"])[0], start_ranks, end_ranks)

    def group_recordings(self) -> np.ndarray:
        """Return each row's recording: its file, joined with the files that hold an identical clip."""
        return link_groups(self.digest_indices, self.file_indices)

    def group_overlaps(self) -> np.ndarray:
        """Return each row's group, such that rows of different groups share no audio."""
        order = np.argsort(self.starts, kind="stable")
        starts_new_group = self.starts[order][1:] >= np.maximum.accumulate(self.ends[order])[:-1]
        overlap_groups = np.empty(len(order), np.int64)
        overlap_groups[order] = np.r_[0, starts_new_group.cumsum()]
        return link_groups(self.digest_indices, overlap_groups)

    def find_shared(self, reference_rows: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that share audio with `reference_rows` (indices or a mask), those included."""
        references = np.flatnonzero(np.isin(self.digest_indices, self.digest_indices[reference_rows]))
        references = references[np.argsort(self.starts[references])]
        latest_ends = np.r_[-1, np.maximum.accumulate(self.ends[references])]
        overlaps = latest_ends[np.searchsorted(self.starts[references], self.ends)] > self.starts
        return np.isin(self.digest_indices, self.digest_indices[overlaps])
