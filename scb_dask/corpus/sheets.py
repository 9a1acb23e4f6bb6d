"""Read a table as people save it, into stripped text cells indexed by row number."""

import csv
import io
import json
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any

import pandas as pd

from scb_dask import files
from scb_dask.corpus.cells import cell_text, column_text
from scb_dask.corpus.folders import extension, is_special
from scb_dask.corpus.spelling import brief, composed, did_you_mean, listed
from scb_dask.errors import ScbError

ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
NO_VALUE = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "-", "?")
SPREADSHEET_ERRORS = ("#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!")
SEPARATORS = ",;\t|"
ROWS_ABOVE_HEADER = 50
BLANKS = "\0 \t\r\n\u00a0\u200b\ufeff"


def column_key(name: str) -> str:
    """`Speaker ID ` and `speaker_id` are one name."""
    return re.sub(r"[\W_]+", "", composed(name).casefold())


def read_text(location: str) -> str:
    from charset_normalizer import from_bytes

    # The first encoding that fits. Guesses by how likely the text looks go wrong for a few short names.
    fitting = from_bytes(files.read_bytes(location), cp_isolation=ENCODINGS, threshold=math.inf)
    if not fitting:
        raise ScbError(f"{location} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(min(fitting, key=lambda match: ENCODINGS.index(match.encoding)))


def source_name(source: str | pd.DataFrame) -> str:
    """What messages call a table."""
    return source if isinstance(source, str) else "The DataFrame"


def read_sheet(source: str | pd.DataFrame, marks: Collection[str], sheet: str | None = None) -> pd.DataFrame:
    """The rows under the header, which is the row that holds one of `marks`."""
    keys = set(map(column_key, marks))
    if isinstance(source, pd.DataFrame):
        table = _data_frame(source, keys)
    elif extension(source) not in READERS:
        raise ScbError(f"{source} is not a folder or a table. Tables end in {', '.join(READERS)}.")
    elif not files.exists(source):
        raise ScbError(f"{source} does not exist. Check the path.")
    elif is_special(source):
        raise ScbError(f"{source} is a pipe, socket or device. Save the table as a file.")
    else:
        table = READERS[extension(source)](source, keys, sheet)
    table.columns = [str(name).strip(BLANKS) for name in table.columns]
    for position in range(table.shape[1]):
        table.isetitem(position, table.iloc[:, position].fillna("").astype(str).str.strip(BLANKS))
    is_repeated_header = (table == table.columns).all(axis=1)
    return table[(table != "").any(axis=1) & ~is_repeated_header]


def find_column(table: pd.DataFrame, usual: Sequence[str], given: str | None, option: str) -> pd.Series | None:
    """The column that the user named, or else the one with a usual name."""
    wanted = {column_key(given)} if given else set(map(column_key, usual))
    found = [table.iloc[:, i] for i, name in enumerate(table.columns) if column_key(name) in wanted]
    if given and not found:
        raise ScbError(f"{option}: the table has no column '{given}'. {did_you_mean(given, table.columns)}")
    if any(not column.equals(found[0]) for column in found[1:]):
        names = listed(column.name for column in found)
        raise ScbError(f"The table's columns {names} differ, and each could be meant. Pick one with {option}.")
    return found[0] if found else None


def is_declined(table: pd.DataFrame, given: str | None) -> bool:
    """Whether the user said that the table has no such column, as in `--speaker-column none`."""
    return given is not None and column_key(given) == "none" and "none" not in map(column_key, table.columns)


def _header_position(rows: Iterable[Sequence[str]], marks: set[str]) -> tuple[int, int] | None:
    """(how many names the header has, minus its position). A title that reads "Files" loses to the real header."""
    found = [
        (sum(bool(cell.strip()) for cell in row), -position)
        for position, row in enumerate(islice(rows, ROWS_ABOVE_HEADER))
        if marks.intersection(map(column_key, row))
    ]
    return max(found, default=None)


def _no_header(location: str, first_row: str) -> ScbError:
    return ScbError(
        f"{location} has no column of audio files. It starts with: {brief(first_row, 120) or 'nothing'}. "
        "Give it a header with a column 'file', or name the column with --file-column."
    )


def _under_header(location: str, rows: Iterable[list[str]], position: int) -> pd.DataFrame:
    rows = islice(rows, position, None)
    header = next(rows)
    while not header[-1].strip():
        header.pop()
    table = pd.DataFrame(dict(enumerate(zip_longest(*rows, fillvalue=""))), dtype=str)
    table.index += position + 2
    # A cell past the header usually means that a separator inside a value has shifted the row.
    overflow = table.iloc[:, len(header) :].apply(lambda column: column.str.strip() != "").any(axis=1)
    if overflow.any():
        raise ScbError(
            f"{location}, row {overflow.idxmax()}: more cells than the header has names. "
            "Name every column, and put quotes around a value that holds the separator."
        )
    return table.reindex(columns=range(len(header))).set_axis(header, axis=1)


def _delimited(location: str, marks: set[str], sheet: str | None) -> pd.DataFrame:
    text = read_text(location)

    def rows(source: str, separator: str) -> Any:
        return csv.reader(io.StringIO(source, newline=""), delimiter=separator, skipinitialspace=True)

    def checked(reader: Iterator[list[str]]) -> Iterator[list[str]]:
        for number, row in enumerate(reader, 1):
            # An unclosed quote swallows the rows below it into one cell.
            swallowed = row[-1].rstrip().count("\n") if row else 0
            if swallowed and row[-1].count(separator) >= max(len(row) - 1, 1) * swallowed:
                raise ScbError(f'{location}, row {number}: a quote (") is never closed. Close or remove it.')
            yield row

    try:
        headers = {separator: _header_position(rows(text[:100_000], separator), marks) for separator in SEPARATORS}
        separator = max(SEPARATORS, key=lambda entry: headers[entry] or (0, 0))
        if (header := headers[separator]) is None:
            raise _no_header(location, text.strip().partition("\n")[0].strip())
        reader = rows(text, separator)
        return _under_header(location, checked(reader) if '"' in text else reader, -header[1])
    except csv.Error as error:
        raise ScbError(f"{location} is not a readable table: {error}. Look for a quote that is never closed.") from None


def _sheet_rows(book: Any, name: str, has_merged_ranges: bool) -> list[list[str]]:
    """A cell that is merged downward, such as one speaker beside several files, holds for each of its rows."""
    from python_calamine import CellError

    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merged_ranges)
    rows = [
        [cell.value if isinstance(cell, CellError) else cell_text(cell) for cell in row]
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if has_merged_ranges else ():
        for row in rows[top + 1 : bottom + 1] if rows and column < len(rows[0]) else ():
            row[column] = rows[top][column]
    return rows


def _workbook(location: str, marks: set[str], sheet: str | None) -> pd.DataFrame:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(files.read_bytes(location)))
        if sheet and sheet not in book.sheet_names:
            raise ScbError(f"{location} has no sheet '{sheet}'. {did_you_mean(sheet, book.sheet_names)}")
        has_merged_ranges = extension(location) != ".ods"  # calamine does not report them for OpenDocument.
        sheets = {name: _sheet_rows(book, name, has_merged_ranges) for name in ([sheet] if sheet else book.sheet_names)}
    except CalamineError as error:
        raise ScbError(
            f"{location} is not a readable workbook: {brief(error, 120)}. Save it again, or as CSV."
        ) from None
    headers = {name: header for name, rows in sheets.items() if (header := _header_position(rows, marks))}
    if not headers:
        filled = (", ".join(filter(None, row)) for rows in sheets.values() for row in rows if any(row))
        raise _no_header(location, next(filled, ""))
    if len(headers) > 1:
        raise ScbError(f"{location} lists audio on several sheets: {listed(headers)}. Pick one with --sheet.")
    name, header = headers.popitem()
    return _under_header(location, sheets[name], -header[1])


def _typed(location: str, table: pd.DataFrame, marks: set[str]) -> pd.DataFrame:
    if not marks.intersection(column_key(str(name)) for name in table.columns):
        raise _no_header(location, ", ".join(map(str, table.columns)))
    texts = pd.concat([column_text(column) for _, column in table.items()], axis=1)
    return texts.set_axis(table.columns, axis=1)


def _data_frame(frame: pd.DataFrame, marks: set[str]) -> pd.DataFrame:
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    table = frame.reset_index(levels) if levels else frame
    return _typed(source_name(frame), table.set_axis(pd.RangeIndex(1, len(table) + 1)), marks)


def _parquet(location: str, marks: set[str], sheet: str | None) -> pd.DataFrame:
    import pyarrow
    import pyarrow.parquet

    try:
        with files.open_binary(location) as file:
            table = pyarrow.parquet.read_table(file).to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except pyarrow.ArrowException as error:
        raise ScbError(f"{location} is not a readable Parquet file ({brief(error, 120)}). Write it again.") from None
    return _typed(location, table.set_axis(table.index + 1), marks)


def _json_lines(location: str, marks: set[str], sheet: str | None) -> pd.DataFrame:
    records = {}
    for number, line in enumerate(io.StringIO(read_text(location), newline=None), 1):
        if line.strip():
            try:
                records[number] = dict(json.loads(line))
            except ValueError, TypeError, RecursionError:
                raise ScbError(f"{location}, line {number}: not a JSON object. Write one on each line.") from None
    return _typed(location, pd.DataFrame(list(records.values()), index=list(records), dtype=object), marks)


READERS = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab"), _delimited),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), _workbook),
    **dict.fromkeys((".jsonl", ".ndjson"), _json_lines),
    ".parquet": _parquet,
}
