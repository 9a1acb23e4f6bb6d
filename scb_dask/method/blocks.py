"""How the method receives features, in memory or from a store."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

# For each feature set, an array of shape (clip, 1 + N, feature): the whole clip, then its sub-clips.
# With N = 1 the second axis has one entry.
Blocks = list[np.ndarray]

ROWS_AT_ONCE = 2000
CLIPS_PER_READ, MOST_PIECES_PER_READ = 128, 8


class ClipFeatures(Protocol):
    def __len__(self) -> int: ...

    def take(self, clips: np.ndarray) -> Blocks: ...


class InMemory:
    def __init__(self, blocks: Sequence[np.ndarray]) -> None:
        self._blocks = blocks

    def __len__(self) -> int:
        return len(self._blocks[0])

    def take(self, clips: np.ndarray) -> Blocks:
        return [block[clips] for block in self._blocks]


def subclips_of(block: np.ndarray) -> np.ndarray:
    return block[:, 1:] if block.shape[1] > 1 else block


def with_columns(blocks: Blocks, columns: Sequence[np.ndarray]) -> Blocks:
    """Each set's columns are in order, so a block that keeps them all need not be copied."""
    return [
        block.take(kept, axis=2) if len(kept) < block.shape[2] else block
        for block, kept in zip(blocks, columns, strict=True)
    ]


def clips_at_once(n: int) -> int:
    """So few that their distances to a model's rows are small in memory."""
    return max(ROWS_AT_ONCE // n, 1)


def in_pieces(clips: np.ndarray, n: int) -> Iterator[np.ndarray]:
    step = clips_at_once(n)
    return (clips[first : first + step] for first in range(0, len(clips), step))


def read_in_pieces(features: ClipFeatures, clips: np.ndarray, n: int) -> Iterator[tuple[np.ndarray, Blocks]]:
    """Each of `in_pieces` with its features. Short pieces are read together, as they share a store's chunks."""
    pieces = list(in_pieces(clips, n))
    together = min(max(CLIPS_PER_READ // clips_at_once(n), 1), MOST_PIECES_PER_READ)
    for group in (pieces[first : first + together] for first in range(0, len(pieces), together)):
        blocks, first = features.take(np.concatenate(group)), 0
        for piece in group:
            yield piece, [block[first : first + len(piece)] for block in blocks]
            first += len(piece)


def at_most(items: np.ndarray, count: int, seed: int) -> np.ndarray:
    """A seeded sample, in the original order."""
    if len(items) <= count:
        return items
    return items[np.sort(np.random.default_rng(seed).choice(len(items), count, replace=False))]


def spread(values: np.ndarray, axis: int | tuple[int, ...] = 0) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the scale that standardise `values`. A constant column keeps its scale."""
    mean = values.mean(axis, dtype=np.float64)
    return mean, usable_scale(mean, values.std(axis, dtype=np.float64))


def usable_scale(mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    return np.where(deviation > 1e-6 * np.abs(mean) + 1e-30, deviation, 1.0)
