"""The estimator's rows: for each feature set, the whole clip's features and then each sub-clip's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from scb_dask.errors import ScbError
from scb_dask.limits import MOST_SUBCLIPS
from scb_dask.method.blocks import Blocks, at_most, spread, subclips_of

# A layout is judged on a sample of the rows, and of each window's columns.
SAMPLED_CLIPS = 64
SAMPLED_COLUMNS = 512
# With fewer clips or features, chance alone can make a layout look right.
LEAST_CLIPS = 8
LEAST_WIDTH = 16
# Another layout shows itself where its agreement is this high, and this far above the stated layout's.
CLEAR_AGREEMENT = 0.5
CLEAR_LEAD = 0.05


class RowLayout(NamedTuple):
    n: int
    widths: list[int]

    @property
    def columns(self) -> int:
        return sum(self.widths) * windows_in_row(self.n)


class Rows(np.ndarray):
    """An array that remembers the layout that it was made in, as does any selection of its rows."""

    layout: RowLayout | None

    def __array_finalize__(self, source: object) -> None:
        self.layout = getattr(source, "layout", None)

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: bool = False) -> Any:
        """Arithmetic gives plain arrays and numbers."""
        return array[()] if return_scalar else array

    def __reduce__(self) -> tuple[Any, ...]:
        return _with_layout, (np.asarray(self), self.layout)


def _with_layout(array: np.ndarray, layout: RowLayout | None) -> Rows:
    rows = array.view(Rows)
    rows.layout = layout
    return rows


def windows_in_row(n: int) -> int:
    return 1 if n == 1 else 1 + n


def as_rows(blocks: Blocks) -> Rows:
    layout = RowLayout(subclips_of(blocks[0]).shape[1], [block.shape[2] for block in blocks])
    return _with_layout(np.hstack([block.reshape(len(block), -1) for block in blocks]), layout)


def as_blocks(X: np.ndarray, n: int, widths: Sequence[int]) -> Blocks:
    windows = windows_in_row(n)
    parts = np.split(X, np.cumsum(widths)[:-1] * windows, axis=1)
    return [part.reshape(len(X), windows, -1) for part in parts]


def checked_widths(X: np.ndarray, n: int, widths: list[int] | None, made_in: RowLayout | None) -> list[int]:
    """Each set's number of features. Rows that were made for another `n` or other `widths` are refused."""
    columns = X.shape[1]
    if made_in and made_in.columns == columns:
        if RowLayout(n, widths or made_in.widths) != made_in:
            raise ScbError(f"X was made for n={made_in.n} and widths={made_in.widths}. Give the estimator the same.")
        return made_in.widths
    stated = RowLayout(n, widths or [columns // windows_in_row(n)])
    if stated.columns != columns:
        given = f"n={n} and widths={widths}" if widths else f"n={n}"
        raise ScbError(f"X has {columns} columns, which does not fit {given}. Give those that the rows were made for.")
    if not widths and len(X) >= LEAST_CLIPS:
        _refuse_another_n(at_most(X, SAMPLED_CLIPS, seed=0), n)
    return stated.widths


def _refuse_another_n(X: np.ndarray, n: int) -> None:
    """The columns often divide for a wrong `n` too, so only their values can tell."""
    columns = X.shape[1]
    possible = [
        other for other in range(2, min(columns // LEAST_WIDTH, MOST_SUBCLIPS + 1)) if columns % (1 + other) == 0
    ]
    agreement = {other: _agreement(X, other) for other in possible}
    least = CLEAR_AGREEMENT if n == 1 else max(CLEAR_AGREEMENT, _agreement(X, n) + CLEAR_LEAD)
    if max(agreement.values(), default=0) > least:
        raise ScbError(
            f"X's rows look made for n={max(agreement, key=agreement.__getitem__)}, not n={n}. "
            "Give the n that they were made for. If this one is right, say so by giving widths too."
        )


def _agreement(X: np.ndarray, n: int) -> float:
    """How well a whole clip's features correlate with the mean of its sub-clips', if the rows were made for `n`."""
    block = X.reshape(len(X), 1 + n, -1)
    block = block[:, :, at_most(np.arange(block.shape[2]), SAMPLED_COLUMNS, seed=0)]
    whole = _standardised(block[:, 0])
    subclips = _standardised(_standardised(block[:, 1:]).mean(axis=1))
    return float((whole * subclips).mean())


def _standardised(values: np.ndarray) -> np.ndarray:
    mean, scale = spread(values)
    return (values - mean) / scale
