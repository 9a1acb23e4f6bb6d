"""The distances that all kernel and neighbour models share."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

NEIGHBOURS = 5
ROWS_IN_CACHE = 32
# Single precision holds every whole number up to this.
EXACT_UP_TO = 2**24
# Of a part's values, up to which its distances are exact. That of the training rows is about 1.
LARGEST_MEAN_SQUARE = 8
# In deviations. Past this, a model would lose more than exactness is worth.
COARSEST_STEP = 0.25


def exact_step(bounds: np.ndarray) -> float:
    """The finest power of two at whose multiples single precision gives every product of two parts exactly.

    Such a product takes half as long as one in double precision, and no order of summing can change it.
    """
    finest = np.sqrt(LARGEST_MEAN_SQUARE * np.diff(bounds).max() / EXACT_UP_TO)
    return min(float(2 ** np.ceil(np.log2(finest))), COARSEST_STEP)


class Points:
    """Rows, split into their parts. With a `step`, the parts are rounded to its multiples."""

    def __init__(self, rows: np.ndarray, bounds: np.ndarray, step: float) -> None:
        self.rows = rows
        if step:
            rows = rows / step
            np.rint(rows, out=rows)
            rows *= step
        self.parts = [rows[:, first:past] for first, past in pairwise(bounds)]
        self.squared_norms = [np.einsum("ij,ij->i", part, part) for part in self.parts]


class Distances:
    """From some rows to the reference rows: one matrix product for each part, computed on first use."""

    def __init__(self, points: Points, reference: Points) -> None:
        self.rows = points.rows
        self._points, self._reference = points, reference
        self._kernel: tuple[float, np.ndarray] | None = None

    @cached_property
    def _mean_squares(self) -> list[np.ndarray]:
        matrices = []
        for index, part in enumerate(self._points.parts):
            matrix = part @ self._reference.parts[index].T
            matrix *= -2 / part.shape[1]
            matrix += self._points.squared_norms[index][:, None] / part.shape[1]
            matrix += self._reference.squared_norms[index] / part.shape[1]
            matrices.append(matrix)
        return matrices

    def kernel(self, gamma: float) -> np.ndarray:
        """The RBF kernel, in the double precision that libsvm needs. Only the latest is kept, as it is large."""
        if self._kernel is None or self._kernel[0] != gamma:
            self._kernel = None
            kernel = np.zeros(self._mean_squares[0].shape)
            for rows in self._cache_sized():
                for matrix in self._mean_squares:
                    kernel[rows] += np.exp(-gamma * matrix[rows]) / len(self._mean_squares)
            self._kernel = gamma, kernel
        return self._kernel[1]

    @cached_property
    def neighbours(self) -> np.ndarray:
        """The nearest reference rows, nearest first. For so few, argmin is nine times as fast as argpartition."""
        nearest = np.empty((len(self.rows), min(NEIGHBOURS, len(self._reference.rows))), np.intp)
        first, *others = self._mean_squares
        for rows in self._cache_sized():
            remaining = sum((matrix[rows] for matrix in others), first[rows].copy())
            for rank in range(nearest.shape[1]):
                found = remaining.argmin(axis=1)
                nearest[rows, rank] = found
                remaining[np.arange(len(found)), found] = np.inf
        return nearest

    def _cache_sized(self) -> Iterator[slice]:
        return (slice(first, first + ROWS_IN_CACHE) for first in range(0, len(self.rows), ROWS_IN_CACHE))
