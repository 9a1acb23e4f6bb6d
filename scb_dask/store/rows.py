"""Stored features, shaped as the method takes them."""

from collections.abc import Sequence

import numpy as np

from scb_dask.features.sets import FeatureSet
from scb_dask.features.subclips import WHOLE, Cell
from scb_dask.store.layout import Store

# Up to this size a selection is read once and kept. Past it, each block is read when it is needed.
KEPT_BYTES = 512 * 2**20
READ_BYTES = 32 * 2**20


class StoredFeatures:
    """Clips' features for some sets and one cell: the whole clip first, then its sub-clips."""

    def __init__(
        self, store: Store, sets: Sequence[FeatureSet], cell: Cell, rows: np.ndarray, share: float = 1
    ) -> None:
        """`share` is their part of all the features that are in use at once."""
        self._store, self._sets, self._rows = store, sets, rows
        self._cells = list(dict.fromkeys([WHOLE, cell]))
        shapes = [(sum(cell.n for cell in self._cells), len(store.feature_names(entry))) for entry in sets]
        clip_bytes = 4 * sum(windows * width for windows, width in shapes)
        self._kept = self._read_all(shapes, clip_bytes) if len(rows) * clip_bytes <= share * KEPT_BYTES else None

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, clips: np.ndarray) -> list[np.ndarray]:
        return self._read(self._rows[clips]) if self._kept is None else [block[clips] for block in self._kept]

    def _read_all(self, shapes: list[tuple[int, int]], clip_bytes: int) -> list[np.ndarray]:
        """Part by part, as a read needs twice its size."""
        kept, step = [np.empty((len(self), *shape), np.float32) for shape in shapes], READ_BYTES // clip_bytes + 1
        for first in range(0, len(self), step):
            for block, part in zip(kept, self._read(self._rows[first : first + step]), strict=True):
                block[first : first + step] = part
        return kept

    def _read(self, rows: np.ndarray) -> list[np.ndarray]:
        return [
            np.concatenate([self._store.features((feature_set, cell), rows) for cell in self._cells], axis=1)
            for feature_set in self._sets
        ]


class JoinedFeatures:
    """Several selections as one, in which each one's clips follow those of the one before."""

    def __init__(self, parts: Sequence[StoredFeatures]) -> None:
        self._parts, self._firsts = parts, np.cumsum([0, *map(len, parts)])

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def take(self, clips: np.ndarray) -> list[np.ndarray]:
        owners = np.searchsorted(self._firsts, clips, "right") - 1
        taken = [self._parts[part].take(clips[owners == part] - self._firsts[part]) for part in np.unique(owners)]
        as_asked = np.argsort(np.argsort(owners, kind="stable"))
        return [np.concatenate(blocks)[as_asked] for blocks in zip(*taken, strict=True)]
