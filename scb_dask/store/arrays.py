"""A store's zarr arrays, read and written by row."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from scb_dask import files
from scb_dask.store.seal import damaged

ROWS = "clip"
# zarr's default starts a coroutine for each chunk, which takes three times as long as reading a local one, and a thread
# for each chunk in flight.
LOCAL_PIPELINE = {"codec_pipeline.path": "zarr.core.codec_pipeline.FusedCodecPipeline"}
POOL_SIZE_KEY = "codec_pipeline.max_workers"
# An array takes its pipeline, as it is opened, from settings that all threads share.
_opening = threading.Lock()


class Arrays:
    def __init__(self, location: str, writable: bool) -> None:
        self._location = location
        target = location if files.is_remote(location) else zarr.storage.LocalStore(files.local_path(location))
        with self._noticing_damage("its zarr.json"):
            self._root = zarr.open_group(target, mode="r+" if writable else "r", use_consolidated=False)
        self._settings = {} if files.is_remote(location) else LOCAL_PIPELINE
        _disable_codec_pool()
        self._find = cache(self._open)

    def __contains__(self, name: str) -> bool:
        return self._find(name) is not None

    def length(self, name: str) -> int:
        return int(self._get(name).shape[0])

    def read(self, name: str, rows: np.ndarray | None = None) -> np.ndarray:
        array = self._get(name)
        with self._noticing_damage(name):
            if rows is None:
                return array[:]
            first, span = (int(rows.min()), int(np.ptp(rows)) + 1) if len(rows) else (0, 0)
            if len(rows) < span < 2 * len(rows):  # As in `_selection`, a slice is faster, even with rows to drop.
                return array[first : first + span][rows - first]
            return array.oindex[_selection(rows)]

    def write(self, name: str, rows: np.ndarray, values: Sequence[Any]) -> None:
        if len(rows):
            array = self._get(name)
            with self._noticing_damage(name):
                array.oindex[_selection(rows)] = np.array(values, array.dtype)

    def require_group(self, name: str, attributes: dict[str, Any]) -> None:
        if name not in self:
            self._root.create_group(name, attributes=attributes)
            self._find.cache_clear()

    def require(
        self, name: str, dtype: Any, sizes: dict[str, int], chunk_rows: int, attributes: dict[str, Any] | None = None
    ) -> None:
        """Create the array unless it exists. `sizes` names its dimensions."""
        if name not in self:
            shape = tuple(sizes.values())
            self._root.create_array(
                name,
                shape=shape,
                chunks=(chunk_rows, *shape[1:]),
                dtype=dtype,
                # Features barely compress, and raw chunks read several times faster.
                compressors=[ZstdCodec(), Crc32cCodec()] if dtype is str else [Crc32cCodec()],
                fill_value=np.nan if str(dtype).startswith("float") else None,
                dimension_names=list(sizes),
                attributes=attributes,
            )
            self._find.cache_clear()

    def resize(self, name: str, rows: int) -> None:
        array = self._get(name)
        if array.metadata.dimension_names[0] == ROWS and array.shape[0] != rows:
            array.resize((rows, *array.shape[1:]))

    def in_groups(self) -> list[tuple[dict[str, Any], str, dict[str, Any]]]:
        """For each array inside a group: the group's attributes, the array's name, and its attributes."""
        # A killed run leaves partial files, which do no harm.
        with (
            warnings.catch_warnings(action="ignore", category=zarr.errors.ZarrUserWarning),
            self._noticing_damage("a zarr.json"),
        ):
            groups = [group for _, group in self._root.groups()]
            return [
                (dict(group.attrs), array.path, dict(array.attrs)) for group in groups for _, array in group.arrays()
            ]

    def _open(self, name: str) -> Any:
        with self._noticing_damage(f"{name}/zarr.json"), _opening, zarr.config.set(self._settings):
            return self._root.get(name)

    def _get(self, name: str) -> Any:
        if name not in self:
            raise damaged(self._location, f"{name} is missing")
        return self._find(name)

    @contextmanager
    def _noticing_damage(self, name: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, RuntimeError, LookupError, TypeError) as error:
            raise damaged(self._location, f"{name} is unreadable, or fails its checksum") from error


def _disable_codec_pool() -> None:
    """Give each read or write one thread, so that a worker uses as many as it runs tasks, and not `os.cpu_count()`.

    zarr looks this up in its process-wide configuration on every call. A value that the user has set is kept.
    """
    if zarr.config.get(POOL_SIZE_KEY, None) is None:
        zarr.config.set({POOL_SIZE_KEY: 1})


def _selection(rows: np.ndarray) -> slice | np.ndarray:
    """zarr is much faster with a slice than with the same rows listed."""
    return slice(int(rows[0]), int(rows[-1]) + 1) if len(rows) and (np.diff(rows) == 1).all() else rows
