"""The selected and standardised features, as the rows that learners see."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scb_dask.learners.distances import Distances, Points
from scb_dask.method.blocks import Blocks, with_columns
from scb_dask.method.kinds import Kind

# Some openSMILE features have outliers of hundreds of deviations, which would decide every distance.
CLIPPED_AT = 5.0


@dataclass(eq=False)
class Space:
    columns: list[np.ndarray]
    kind: Kind
    # Where each part of a row starts and ends. The parts' kernels are averaged.
    bounds: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    # The training rows that distances are measured to.
    reference: np.ndarray
    # Distances are between rows that are rounded to its multiples, in single precision. With 0, in double precision.
    step: float = 0.0

    def rows(self, blocks: Blocks, columns: list[np.ndarray]) -> np.ndarray:
        dtype = self.points.rows.dtype.type
        rows = standardise(np.hstack(parts_of(blocks, columns, self.kind)), self.mean, self.scale, dtype)
        rows *= self.weights.astype(dtype)
        return rows

    def distances(self, rows: np.ndarray) -> Distances:
        """A row's are the same whichever rows are beside it."""
        return Distances(Points(rows, self.bounds, self.step), self.points)

    @cached_property
    def points(self) -> Points:
        return Points(self.reference if self.step else self.reference.astype(np.float64), self.bounds, self.step)


def parts_of(blocks: Blocks, columns: list[np.ndarray], kind: Kind) -> list[np.ndarray]:
    return [part for block in with_columns(blocks, columns) for part in kind.parts(block)]


def standardise(
    rows: np.ndarray, mean: np.ndarray, scale: np.ndarray, dtype: type, most: float = CLIPPED_AT
) -> np.ndarray:
    rows = np.subtract(rows, mean, dtype=dtype)
    rows /= scale.astype(dtype)
    return rows.clip(-most, most, out=rows)
