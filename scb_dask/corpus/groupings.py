"""The columns by which a study's results are broken down, or its folds made."""

from collections.abc import Sequence

import pandas as pd

from scb_dask import limits
from scb_dask.corpus.labels import in_order
from scb_dask.corpus.numbers import as_numbers, is_number
from scb_dask.corpus.sheets import NO_VALUE, column_key
from scb_dask.corpus.spelling import comparable, did_you_mean, one_spelling
from scb_dask.corpus.table import OTHER
from scb_dask.errors import ScbError

CORPUS = "corpus"
UNKNOWN = "unknown"
# A column with more numbers than this, such as ages, is cut into bands of about equal size.
MOST_NUMBERS, BANDS = 8, 4


def grouping(clips: pd.DataFrame, name: str, option: str) -> pd.Series:
    """Each clip's group by a column of its table, or by `speaker` or `corpus`. Its categories are in order."""
    cells = _column(clips, name, option).fillna("")
    cells = one_spelling(cells.mask(cells.str.lower().isin(NO_VALUE), UNKNOWN), comparable, [])
    known = cells[cells != UNKNOWN]
    if column_key(name) in ("speaker", CORPUS) or known.nunique() <= MOST_NUMBERS or not is_number(known).all():
        order = in_order(known)
    else:
        bands = _bands(as_numbers(known))
        cells, order = bands.reindex(cells.index, fill_value=UNKNOWN), list(bands.unique())
    return cells.astype(pd.CategoricalDtype([*order, UNKNOWN])).cat.remove_unused_categories()


def groupings(clips: pd.DataFrame, names: Sequence[str]) -> dict[str, pd.Series]:
    found = {name: grouping(clips, name, "--by") for name in names}
    for name, groups in found.items():
        if groups.nunique() > limits.MOST_GROUPS:
            raise ScbError(
                f"--by: '{name}' has {groups.nunique():,} values, and the limit is {limits.MOST_GROUPS}. "
                "Add a column with fewer, and name that."
            )
    return found


def _column(clips: pd.DataFrame, name: str, option: str) -> pd.Series:
    own = {column: column.removeprefix(OTHER) for column in clips.columns if column.startswith(OTHER)}
    if found := [column for column, heading in own.items() if column_key(heading) == column_key(name)]:
        # Several tables may each spell it in their own way.
        cells = clips[found].bfill(axis=1).iloc[:, 0].astype("str")
        return cells.fillna(clips[CORPUS]) if column_key(name) == CORPUS else cells
    if column_key(name) in ("speaker", CORPUS):
        return clips[column_key(name)]
    raise ScbError(
        f"{option}: the corpus has no column '{name}'. {did_you_mean(name, [*own.values(), 'speaker', CORPUS])}"
    )


def _bands(numbers: pd.Series) -> pd.Series:
    """In rising order, each named by the least and the greatest number that it holds."""
    numbers = numbers.sort_values(kind="stable")
    bands = numbers.groupby(pd.qcut(numbers, BANDS, labels=False, duplicates="drop"))
    return bands.transform("min").map("{:g}".format) + " to " + bands.transform("max").map("{:g}".format)
