"""Find a run's recordings and model after they were moved or copied together with the run directory.

A run stores absolute locations, and the location that it was written to. A file that moved along has the same path
relative to the run directory as before.
"""

import posixpath
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd

from scb_dask import files
from scb_dask.errors import ScbError, explaining_system_errors
from scb_dask.outputs import real_location

# How many recordings are hashed, or looked up, to decide for all of them.
SAMPLE_SIZE = 8
# How far above a directory with no stored location `infer_original_directory` looks for its recordings.
MAX_PARENT_LEVELS = 3


class Relocator:
    """Maps the locations that were stored in `original_directory` to present ones, now that it is at `directory`."""

    def __init__(self, original_directory: str, directory: str, recording_hashes: Mapping[str, str]) -> None:
        """`recording_hashes` is from `hash_recordings`. It tells the run's recordings from others of the same names."""
        self._original_directory, self._recording_hashes = original_directory, recording_hashes
        # Through a symbolic link, `..` has two meanings.
        self._directories = list(dict.fromkeys([directory, files.escape(real_location(directory))]))
        # By a recording's stored parent directory: the present one, and how many recordings were not found so far.
        self._parents: dict[str, str] = {}
        self._miss_counts = Counter[str]()

    def list_candidates(self, location: str) -> list[str]:
        """Return where the file is if it moved along, and last `location` itself."""
        moved = (_rebase_location(location, self._original_directory, directory) for directory in self._directories)
        return [*(candidate for candidate in moved if candidate and candidate != location), location]

    def locate_recording(self, uri: str) -> str:
        """Return the present location, or `uri` if the recording is not found. One lookup serves a whole directory."""
        parent, _, name = files.local_path(uri).rpartition("/")
        if parent not in self._parents:
            candidates = self._rank_candidates(uri)
            if candidates == [uri] or self._miss_counts[parent] >= SAMPLE_SIZE:
                self._parents[parent] = parent
            elif location := next(filter(_is_reachable, candidates), None):
                self._parents[parent] = files.local_path(location).rpartition("/")[0]
            else:
                self._miss_counts[parent] += 1
        present_parent = self._parents.get(parent, parent)
        return uri if present_parent == parent else files.escape(f"{present_parent}/{name}")

    def locate_recordings(self, uris: pd.Series) -> pd.Series:
        codes, distinct_uris = pd.factorize(uris)
        locations = pd.array([self.locate_recording(uri) for uri in distinct_uris.tolist()], "str")
        return pd.Series(locations.take(codes, allow_fill=True), uris.index)

    def _rank_candidates(self, uri: str) -> list[str]:
        *moved, original = self.list_candidates(uri)
        if self._moved_hashes_match is None:
            return [original, *moved]
        return [*moved, original] if self._moved_hashes_match else [original]

    @cached_property
    def _moved_hashes_match(self) -> bool | None:
        """Whether most hashed recordings that are found at their moved locations are unchanged. None if none is."""
        matches = [
            content_hash == expected_hash
            for uri, expected_hash in self._recording_hashes.items()
            for content_hash in hash_recordings(self.list_candidates(uri)[:-1]).values()
        ]
        return 2 * sum(matches) > len(matches) if matches else None


def hash_recordings(uris: Sequence[str] | pd.Series) -> dict[str, str]:
    """Return a content hash for up to SAMPLE_SIZE of `uris`, without those that this process cannot read."""
    hashes = {}
    for uri in _sample_uris(uris):
        with suppress(ScbError), explaining_system_errors():
            files.fingerprint(uri)  # Raises for a named pipe, where reading would block.
            hashes[uri] = files.hash_sampled_content(uri)
    return hashes


def infer_original_directory(directory: str, uris: Sequence[str] | pd.Series) -> str:
    """Return where a directory that does not store its own location was written, judged by its recordings' `uris`.

    That is `directory` itself, unless the recordings are missing and files with the same trailing paths are near it.
    """
    if files.is_remote(directory):
        return directory
    local_uris = [uri for uri in _sample_uris(uris) if uri and not files.is_remote(uri)]
    missing_uris = [uri for uri in local_uris if not _is_reachable(uri)]
    if len(missing_uris) < len(local_uris):
        # A file that is missing from a directory that still exists was deleted, and did not move along.
        missing_uris = [uri for uri in missing_uris if not _is_reachable(posixpath.dirname(uri))]

    def count_located(original_directory: str) -> int:
        moved = (_rebase_location(uri, original_directory, directory) for uri in missing_uris)
        return sum(_is_reachable(location) for location in moved if location)

    candidates = dict.fromkeys(entry for uri in missing_uris for entry in _list_original_directories(directory, uri))
    # On a tie the first wins, which has the longest matching path.
    best = max(candidates, key=count_located, default=directory)
    return best if 2 * count_located(best) > len(missing_uris) else directory


def _list_original_directories(directory: str, uri: str) -> Iterator[str]:
    directory_parts, uri_parts = files.local_path(directory).split("/"), files.local_path(uri).split("/")
    for shared_count in range(1, len(uri_parts)):
        for level_count in range(1, min(MAX_PARENT_LEVELS + 1, len(directory_parts))):
            yield files.escape("/".join([*uri_parts[:shared_count], *directory_parts[-level_count:]]))


def _rebase_location(location: str, original_directory: str, directory: str) -> str | None:
    """Return the location that is to `directory` what `location` was to `original_directory`, if there is one."""
    location_parts, original_parts, parts = map(_split_location, (location, original_directory, directory))
    shared_count = len(posixpath.commonprefix([location_parts, original_parts]))
    retained_count = len(parts) - (len(original_parts) - shared_count)
    if not shared_count or retained_count < 1:
        return None
    return files.escape("/".join([*parts[:retained_count], *location_parts[shared_count:]]))


def _split_location(location: str) -> list[str]:
    """The first part is the root: empty for a local path, and the scheme with the bucket or host for a URL."""
    if not files.is_remote(location):
        return files.local_path(location).split("/")
    scheme, _, host, *parts = location.split("/")
    return [f"{scheme}//{host}", *parts]


def _sample_uris(uris: Sequence[str] | pd.Series) -> list[str]:
    indices = np.linspace(0, len(uris) - 1, min(SAMPLE_SIZE, len(uris)), dtype=int)
    return pd.Series(uris).iloc[indices].dropna().unique().tolist()


def _is_reachable(location: str) -> bool:
    with suppress(ScbError), explaining_system_errors():
        return files.exists(location)
    return False
