"""Write tables piece by piece. Text stays text: exact in Parquet and JSON Lines, inert in a spreadsheet."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from posixpath import splitext
from typing import IO, Any

import pandas as pd

from scb_dask import files
from scb_dask.errors import ScbError

Writer = Callable[[IO[bytes], Iterable[pd.DataFrame]], None]
FORMULA_START = ("=", "+", "-", "@", "\t", "\r")
SEPARATORS = {".csv": ",", ".tsv": "\t"}
NUMBER = r"[+-]\d+(\.\d+)?"


def write_table(location: str, pieces: Iterable[pd.DataFrame], suffix: str | None = None) -> None:
    """The pieces share their columns and types, and there is at least one. `suffix` overrides the name's format."""
    with files.atomic_write(location) as file:
        WRITERS[suffix or table_format(location)](file, pieces)


def write_piece(location: str, piece: pd.DataFrame, is_first: bool) -> None:
    """A file for `join_pieces`."""
    suffix = table_format(location)
    with files.atomic_write(location) as file:
        if suffix in SEPARATORS:
            write_delimited(file, [piece], SEPARATORS[suffix], with_header=is_first)
        else:
            WRITERS[suffix](file, [piece])


def join_pieces(location: str, pieces: Iterable[str], suffix: str) -> None:
    """One table from the files that `write_piece` wrote, in their order."""
    contents = map(files.read_bytes, pieces)
    with files.atomic_write(location) as file:
        if suffix == ".parquet":
            import pyarrow.parquet

            _write_arrow(file, (pyarrow.parquet.ParquetFile(pyarrow.BufferReader(own)).read() for own in contents))
        else:
            file.writelines(contents)


def read_table(location: str, types: Mapping[str, Any]) -> pd.DataFrame:
    """A table that `write_table` wrote, with its text as it was given. Columns that `types` lacks are numbers."""
    suffix = table_format(location)
    with files.open_binary(location) as file:
        if suffix == ".parquet":
            table = pd.read_parquet(file)
        elif suffix == ".jsonl":
            table = pd.DataFrame(map(json.loads, file), dtype=object)
        else:
            table = pd.read_csv(file, sep=SEPARATORS[suffix], dtype=dict(types), keep_default_na=False, na_values=[""])
            table.columns = pd.Index(as_given(pd.Series(table.columns)))
            table = table.assign(**{name: as_given(table[name]) for name in table.select_dtypes("str")})
    return table.astype({name: types.get(name, float) for name in table.columns})


def release_memory() -> None:
    """Arrow keeps what pandas has freed: after a step on a million names, some hundred megabytes."""
    import pyarrow

    pyarrow.default_memory_pool().release_unused()


def table_format(location: str, allowed: Iterable[str] = ()) -> str:
    allowed = list(allowed or WRITERS)
    if (suffix := splitext(location)[1].lower()) not in allowed:
        raise ScbError(f"Cannot tell which format {location} should have. End its name in {', '.join(allowed)}.")
    return suffix


def _is_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "biuf"


def _inert(column: pd.Series) -> pd.Series:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    column = column.astype(object).fillna("").astype(str)
    return column.mask(column.str.startswith(FORMULA_START) & ~column.str.fullmatch(NUMBER), "'" + column)


def escape_formula(text: str) -> str:
    """Return one cell's text as `_inert` does a column's."""
    return f"'{text}" if text.startswith(FORMULA_START) and not re.fullmatch(NUMBER, text) else text


def as_given(column: pd.Series) -> pd.Series:
    return column.mask(column.str.startswith(tuple(f"'{start}" for start in FORMULA_START)), column.str[1:])


def write_delimited(file: IO[bytes], pieces: Iterable[pd.DataFrame], separator: str, with_header: bool = True) -> None:
    for index, piece in enumerate(pieces):
        safe = piece.assign(**{name: _inert(column) for name, column in piece.items() if _is_text(column)})
        header = _inert(pd.Series(piece.columns)).tolist() if with_header and index == 0 else False
        file.write(safe.to_csv(sep=separator, index=False, header=header, lineterminator="\r\n").encode())


def _json_lines(file: IO[bytes], pieces: Iterable[pd.DataFrame]) -> None:
    for piece in pieces:
        records = piece.astype(object).where(piece.notna(), None).to_dict("records")
        file.write("".join(json.dumps(record) + "\n" for record in records).encode())


def _parquet(file: IO[bytes], pieces: Iterable[pd.DataFrame]) -> None:
    import pyarrow

    _write_arrow(file, (pyarrow.Table.from_pandas(piece, preserve_index=False) for piece in pieces))


def _write_arrow(file: IO[bytes], tables: Iterator[Any]) -> None:
    import pyarrow.parquet

    first = next(tables)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _arff_text(text: str) -> str:
    return "'" + re.sub(r"(['\\])", r"\\\1", text).replace("\n", "\\n").replace("\r", "\\r") + "'" if text else "?"


def _arff(file: IO[bytes], pieces: Iterable[pd.DataFrame]) -> None:
    """WEKA's classifiers refuse text, so this keeps the numbers, and the categorical column as the class."""
    for index, piece in enumerate(pieces):
        numbers, classes = piece.select_dtypes("number"), piece.select_dtypes("category")
        if index == 0:
            kinds = dict.fromkeys(numbers.columns, "numeric") | {
                name: "{" + ",".join(map(_arff_text, filter(None, column.cat.categories))) + "}"
                for name, column in classes.items()
            }
            attributes = "".join(f"@attribute {_arff_text(name)} {kind}\n" for name, kind in kinds.items())
            file.write(f"@relation features\n\n{attributes}\n@data\n".encode())
        lines = numbers.to_csv(index=False, header=False, na_rep="?").splitlines()
        for _, column in classes.items():
            lines = [f"{line},{_arff_text(value)}" for line, value in zip(lines, column, strict=True)]
        file.write("".join(line + "\n" for line in lines).encode())


WRITERS: dict[str, Writer] = {
    **{suffix: partial(write_delimited, separator=separator) for suffix, separator in SEPARATORS.items()},
    ".parquet": _parquet,
    ".jsonl": _json_lines,
    ".arff": _arff,
}
