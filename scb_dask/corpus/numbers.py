"""Numbers as people type them into a table."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from scb_dask.corpus.spelling import brief
from scb_dask.errors import ScbError

NUMBER = re.compile(r"[+\-−]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?")
THOUSANDS = re.compile(r"[+\-−]?[1-9][0-9]{0,2}[.,][0-9]{3}")
# Such as `1 000`, `1.234,5` and `45%`. These are no classes, although they cannot be read as they are.
FORMATTED_NUMBER = re.compile("[-+−]?([0-9]{1,3}([.,'\u2019 \u00a0\u202f][0-9]{3})+([.,][0-9]+)?|[0-9.,]+ ?%)")
OTHER_MARK = {",": ".", ".": ","}
NOT_A_NUMBER = (
    "is not a number. Write it with no unit or thousands separator, empty the cell, or give --target-kind classes."
)
AMBIGUOUS = "could be a decimal or thousands. Save numbers without a thousands separator, and with one decimal mark."
# Scores are kept in single precision, and their squares are summed.
LARGEST = 1e15


def is_number(cells: pd.Series) -> pd.Series:
    return cells.str.fullmatch(NUMBER)


def is_mostly_numeric(cells: pd.Series) -> bool:
    return bool((is_number(cells) | cells.str.fullmatch(FORMATTED_NUMBER)).mean() > 0.5)


def as_numbers(cells: pd.Series) -> pd.Series:
    return cells.str.replace(",", ".").str.replace("−", "-").astype(float)


def read_numbers(cells: pd.Series, name: str, places: pd.Series) -> pd.Series:
    """From cells that are not blank. `places` has words for where each one is, under the same index."""

    def refusal(is_wrong: pd.Series, problem: str) -> ScbError:
        first = int(is_wrong.argmax())
        return ScbError(f"{places[cells.index[first]]}: '{brief(cells.iloc[first])}' under '{brief(name)}' {problem}")

    if (is_text := ~is_number(cells)).any():
        raise refusal(is_text, NOT_A_NUMBER)
    numbers = as_numbers(cells)
    if (is_huge := ~(numbers.abs() <= LARGEST)).any():
        raise refusal(is_huge, f"is past the limit of {LARGEST:g}. Correct the cell, or use another unit.")
    for mark in OTHER_MARK:
        if (is_grouped := find_grouped_numbers(cells, mark)).any() and _suggests_thousands(cells, numbers, mark):
            raise refusal(is_grouped, AMBIGUOUS)
    return numbers


def find_grouped_numbers(cells: pd.Series, mark: str) -> pd.Series:
    """Return a mask of the cells with `mark`, if it could be a thousands separator in all of them, as in `1.000`."""
    has_mark = cells.str.contains(mark, regex=False)
    return has_mark & bool(cells[has_mark].str.fullmatch(THOUSANDS).all())


def validate_decimal_mark(location: str, sheet: pd.DataFrame, names: Sequence[str]) -> None:
    """Raise ScbError for a cell such as `1.000` under `names`, if the table's decimal mark is the other one."""
    for mark, other_mark in OTHER_MARK.items():
        for name in names:
            is_grouped = find_grouped_numbers(sheet[name], mark)
            if is_grouped.any() and _uses_decimal_mark(sheet, other_mark) and not _uses_decimal_mark(sheet, mark):
                row = is_grouped.idxmax()
                raise ScbError(f"{location}, row {row}: '{sheet[name][row]}' under '{brief(name)}' {AMBIGUOUS}")


def _uses_decimal_mark(sheet: pd.DataFrame, mark: str) -> bool:
    for _, cells in sheet.items():
        marked = cells[cells.str.contains(mark, regex=False)]
        if is_number(marked).all() and not marked.str.fullmatch(THOUSANDS).all():
            return True
    return False


def _suggests_thousands(cells: pd.Series, numbers: pd.Series, mark: str) -> bool:
    """Beside `3` and `1,875`, the cell `2,125` is a decimal. Beside `2.5` or `980`, it may be two thousand."""
    has_mark = cells.str.contains(mark, regex=False)
    if cells.str.contains(OTHER_MARK[mark], regex=False).any():
        return True
    # A program that writes `85` for a whole number does not write `1.000` for one.
    has_padding = cells[has_mark].str.endswith("00").all()
    largest_integer = numbers[~has_mark].abs().max()
    return bool(largest_integer >= (10 if has_padding else max(100, numbers[has_mark].abs().min())))


def is_short_scale(numbers: pd.Series, most_steps: int) -> bool:
    return numbers.nunique() <= most_steps and bool((numbers == np.rint(numbers)).all())
