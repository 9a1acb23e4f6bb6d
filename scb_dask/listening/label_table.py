"""Detect edits to a run's table of labels. Commands read the run directory, so they would ignore them.

Saving the table again in a spreadsheet, sorting it, and adding or removing columns are not edits.
"""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from scb_dask import files
from scb_dask.corpus.folders import extension
from scb_dask.corpus.sheets import column_key, read_sheet
from scb_dask.corpus.spelling import brief, comparable
from scb_dask.errors import ScbError, amount
from scb_dask.labeling.tables import SEGMENT, as_labels, class_columns
from scb_dask.listening.delimited_document import DelimitedDocument
from scb_dask.listening.run import SUFFIX, Run, open_run
from scb_dask.outputs import TABLE, is_output_unchanged
from scb_dask.tables import SEPARATORS, as_given

# With the classes' probabilities, these are the columns that review, sample and adapt depend on.
TEXT_COLUMNS = ("label", "file", "status", "speaker")
NUMBER_COLUMNS = ("start", "end", "channel", "track", "confidence")
# Text that a spreadsheet converts to a date or a time, and saves in its locale's format.
DATE_OR_TIME = re.compile(r"(\d+|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)([-/.: t]+\d+)+z?", re.IGNORECASE)
# A spreadsheet saves a long integer with six significant digits, as in 4.91701E+12.
SCIENTIFIC_TOLERANCE = 1e-2


def open_unedited_run(labels: str) -> Run:
    """Return `open_run(labels)`, or raise ScbError if the table `labels` was edited.

    The path of the run directory names the run as it was written, whatever the table holds.
    """
    run = open_run(labels)
    if files.locate(labels) == run.folder or not files.exists(run.labels):
        return run
    if not is_output_unchanged(run.folder, TABLE, run.labels) and (edit := _describe_first_edit(run)):
        name = files.printable(files.local_path(labels))
        raise ScbError(
            f"{name} was edited: {edit}. This command cannot use edits. Undo them, or give {name}{SUFFIX} in its place "
            "to use the unedited labels. Corrected labels belong in the table of answers. To work on fewer rows, give "
            "the edited table to scb label as its input, with a new --out."
        )
    return run


def _describe_first_edit(run: Run) -> str | None:
    try:
        cells = _read_cells(run.labels)
    except ScbError as error:
        return f"it is no longer a readable table ({brief(str(error).removeprefix(run.labels).strip(' ,:'), 80)})"
    expected = as_labels(run.segments([*SEGMENT, *run.probability_columns]), run.classes, run.facts.has_tracks)
    actual = _select_columns(cells, expected)
    if "label" not in actual:
        return "it has no column 'label'"
    # A row with neither, such as a total, belongs to the user.
    actual = actual[(actual.filter(["file", "clip_id"]) != "").any(axis=1)]
    if len(actual) != len(expected):
        return f"it has {amount(len(actual), 'rows')}, and scb wrote {len(expected):,}"
    actual, expected = _align_rows(actual, expected)
    for name in [*TEXT_COLUMNS, *NUMBER_COLUMNS, *class_columns(run.classes)]:
        if name in actual:
            for row_number, cell, value in _find_changed_cells(actual[name], expected[name]):
                return f"row {row_number} has '{brief(cell, 40)}' as its {name}, and scb wrote '{brief(value, 40)}'"
    return None


def _read_cells(location: str) -> pd.DataFrame:
    if extension(location) in SEPARATORS:
        # Unlike `read_sheet`, this accepts a user's column that has no header.
        return DelimitedDocument(location, ["file"]).get_cells()
    return read_sheet(location, ["file"])


def _select_columns(cells: pd.DataFrame, expected: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `cells` that `expected` has. Of several with one header, that with the expected values."""
    headers, columns = as_given(pd.Series(cells.columns)).tolist(), {}
    for name in expected.columns:
        indices = [index for index, header in enumerate(headers) if header == name]
        indices = indices or [index for index, header in enumerate(headers) if column_key(header) == column_key(name)]
        candidates = [as_given(cells.iloc[:, index]) for index in indices]
        if len(candidates) > 1:
            counts = _format_cells(expected[name]).value_counts()
            candidates.sort(key=lambda column: column.value_counts().sub(counts, fill_value=0).abs().sum())
        if candidates:
            columns[name] = candidates[0]
    return pd.DataFrame(columns, cells.index)


def _align_rows(actual: pd.DataFrame, expected: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return both tables with the same row order, and with the index of `actual`, sorted."""
    actual_ids = actual.get("clip_id", pd.Series("", actual.index))
    actual_codes, expected_codes = np.split(pd.factorize(pd.concat([actual_ids, expected["clip_id"]]))[0], 2)
    if not np.array_equal(actual_codes, expected_codes):
        actual = actual.loc[_sort_rows(actual, actual_codes, expected_codes)]
        expected = expected.loc[_sort_rows(expected.filter(actual.columns), expected_codes, actual_codes)]
    return actual.sort_index(), expected.set_axis(actual.index).sort_index()


def _sort_rows(table: pd.DataFrame, clip_codes: np.ndarray, other_clip_codes: np.ndarray) -> pd.Index:
    """A spreadsheet rounds a clip id that looks like a number, so the other columns order the rows without one."""
    keys = {"clip_id": pd.Series(np.where(np.isin(clip_codes, other_clip_codes), clip_codes, -1), table.index)}
    is_ambiguous = keys["clip_id"].duplicated(keep=False)
    for name, column in table.loc[is_ambiguous].filter(["file", "start", "channel", "speaker"]).items():
        normalise: Callable[[str], object] = comparable if name in TEXT_COLUMNS else _parse_number
        keys[str(name)] = _format_cells(column).map(normalise)
    return pd.DataFrame(keys, table.index).sort_values(list(keys), kind="stable").index


def _find_changed_cells(cells: pd.Series, values: pd.Series) -> Iterator[tuple[int, str, str]]:
    """Yield (row number, cell, value that scb wrote) where saving in a spreadsheet does not explain the change."""
    pairs = pd.DataFrame({"cell": cells, "value": _format_cells(values)})
    pairs = pairs[pairs["cell"] != pairs["value"]]
    if cells.name in TEXT_COLUMNS:
        for row_number, cell, value in pairs.drop_duplicates().itertuples(name=None):
            if not _is_same_text(cell, value):
                yield row_number, cell, value
        return
    # A spreadsheet saves numbers as it displays them, so the column's longest fraction gives the rounding error.
    decimal_places = cells.str.extract(r"[.,](\d+)\W*$")[0].str.len().fillna(0).max()
    decimal_places += 2 * cells.str.endswith("%").any()
    for row_number, cell, value in pairs.drop_duplicates().itertuples(name=None):
        if not _is_same_number(cell, value, tolerance=0.501 * 10.0**-decimal_places):
            yield row_number, cell, value


def _is_same_text(cell: str, value: str) -> bool:
    # Excel saves in Windows-1252, and reads UTF-8 with no byte order mark as that.
    misencoded = value.encode("cp1252", "replace").decode("cp1252"), value.encode().decode("cp1252", "ignore")
    if comparable(cell) in map(comparable, [value, *misencoded]):
        return True
    relative_tolerance = SCIENTIFIC_TOLERANCE if "e" in cell.lower() else 0
    if math.isclose(_parse_number(cell), _parse_number(value), rel_tol=relative_tolerance):
        return True
    is_converted = DATE_OR_TIME.fullmatch(value) and math.isnan(_parse_number(value))
    return bool(is_converted and re.search(r"\d", cell))


def _is_same_number(cell: str, value: str, tolerance: float) -> bool:
    if not cell or not value:
        return False
    # Where the decimal mark is a comma, 1.234 is read as 1234, and 12.5 as a day in May.
    if len(value.partition(".")[2]) >= 3 and _strip_to_digits(cell) == _strip_to_digits(value):
        return True
    if math.isnan(number := _parse_number(cell)):
        return bool(re.fullmatch(r"\d{1,2}\.\d{1,2}", value) and re.search(r"\d", cell))
    return abs(number - float(value)) <= tolerance


def _parse_number(text: str) -> float:
    """Return NaN for text that is no number. A decimal comma and a percent sign are accepted."""
    with suppress(ValueError):
        return float(text.replace(",", ".").removesuffix("%")) / (100 if text.endswith("%") else 1)
    return math.nan


def _strip_to_digits(text: str) -> str:
    return re.sub(r"\D", "", text).lstrip("0")


def _format_cells(column: pd.Series) -> pd.Series:
    return column.astype("str").fillna("")
