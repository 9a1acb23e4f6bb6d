"""The rows and the table of a model that predicts numbers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scb_dask.errors import ScbError
from scb_dask.labeling.choice import GUESS
from scb_dask.labeling.rows import OK, Row
from scb_dask.labeling.tables import LEADING, TRACK, TRAILING, as_labels, segment_table
from scb_dask.model.margins import Margins
from scb_dask.settings import Choosing

# Significant digits: above the rounding error that depends on which clips are computed together.
DIGITS = 6
PLACE = ["file", "start", "end"]


class Valuation:
    """Does for numbers what `Choice` does for classes."""

    def __init__(self, targets: Sequence[str], margins: Margins) -> None:
        self._targets, self._margins = targets, margins
        self.columns = value_columns(targets)

    def decide(self, row: Row) -> Row:
        """The row with `numbers`, which fill `columns`, and with its values in words as its label."""
        if row["status"] != OK:
            return row | {"label": None}
        bounds = self._margins.around(np.array(row["values"]), row["trust"])
        numbers = [float(f"{number:.{DIGITS}g}") for own in zip(row["values"], *bounds, strict=True) for number in own]
        words = ", ".join(f"{name} {value:.3g}" for name, value in zip(self._targets, row["values"], strict=True))
        return row | {"numbers": numbers, "label": words, "status": GUESS if self._margins.is_guess(bounds) else OK}

    def numbers(self, rows: Sequence[Row]) -> pd.DataFrame:
        unknown = [np.nan] * len(self.columns)
        return pd.DataFrame([row.get("numbers", unknown) for row in rows], columns=self.columns, dtype=float)

    def table(self, rows: Sequence[Row], with_track: bool = False) -> pd.DataFrame:
        """From rows that have been decided."""
        others = as_labels(segment_table(rows, []), [], with_track).drop(columns=["label", "confidence"])
        return pd.concat([others[PLACE], self.numbers(rows), others.drop(columns=PLACE)], axis=1)


def value_columns(targets: Sequence[str]) -> list[str]:
    """A target may be named like one of the other columns."""
    columns = [f"{name}{ending}" for name in targets for ending in ("", "_low", "_high")]
    if {*LEADING, *TRAILING, *TRACK, "segments", "seconds"} & set(columns) or len(set(columns)) < len(columns):
        return [f"value{position // 3 + 1}_{name}" for position, name in enumerate(columns)]
    return columns


def refuse_choices(given: Choosing) -> None:
    if given.merge_labels or given.keep_labels or given.min_confidence:
        raise ScbError("This model predicts numbers. Leave out --merge-labels, --keep-labels and --min-confidence.")
