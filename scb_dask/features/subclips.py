"""Where a clip's sub-clips lie."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scb_dask.audio.clip import RATE, SHORTEST
from scb_dask.errors import ScbError
from scb_dask.limits import MOST_GRID_SUBCLIPS


class Cell(NamedTuple):
    """One point of the grid over the number of sub-clips and their overlap."""

    n: int
    overlap: float


WHOLE = Cell(1, 0.0)
DEFAULT_N = (1, 3, 5)
DEFAULT_OVERLAP = (0.4, 0.6)


def cell(n: int, overlap: float) -> Cell:
    """One sub-clip is the whole clip, whatever the overlap."""
    return WHOLE if n == 1 else Cell(n, float(overlap))


def grid_cells(ns: Sequence[int] | None, overlaps: Sequence[float] | None) -> list[Cell]:
    ns = list(dict.fromkeys(ns or DEFAULT_N))
    overlaps = list(dict.fromkeys(overlaps or DEFAULT_OVERLAP))
    subclips = sum(1 if n == 1 else n * len(overlaps) for n in ns)
    if subclips > MOST_GRID_SUBCLIPS:
        raise ScbError(
            f"The grid cuts each clip into {subclips:,} sub-clips over all its cells, and the limit is "
            f"{MOST_GRID_SUBCLIPS:,}. Give fewer values for --n or --overlap, in several runs with one --store."
        )
    return list(dict.fromkeys(cell(n, overlap) for n in ns for overlap in overlaps))


def subclip_length(clip_length: float, n: int, overlap: float) -> float:
    """Equation 1 of the SCB paper."""
    return clip_length / (n - (n - 1) * overlap)


def windows(samples: int, n: int, overlap: float) -> np.ndarray:
    """The (first, past the last) sample of each sub-clip.

    Sub-clips that Equation 1 would make shorter than 0.1 s are widened to that, and so overlap more.
    """
    length = min(max(subclip_length(samples, n, overlap), SHORTEST * RATE), samples)
    starts = np.linspace(0, samples - length, n)
    return np.rint(np.column_stack([starts, starts + length])).astype(np.int64)


def to_frames(sample_windows: np.ndarray, samples: int, frames: int) -> np.ndarray:
    """The same windows on an extractor's frame axis, each with at least one frame."""
    first = np.minimum(np.rint(sample_windows[:, 0] * frames / samples), frames - 1)
    past = np.maximum(np.rint(sample_windows[:, 1] * frames / samples), first + 1)
    return np.column_stack([first, past]).astype(np.int64)
