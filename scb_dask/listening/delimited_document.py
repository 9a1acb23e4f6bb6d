"""Edit single cells of a CSV or TSV file that belongs to the user. Every other byte, and the file's metadata, stay."""

import codecs
import csv
import io
import os
import re
import shutil
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pandas as pd

from scb_dask import files
from scb_dask.corpus.folders import extension
from scb_dask.corpus.sheets import BLANKS, ROWS_ABOVE_HEADER, SEPARATORS, column_key, read_text
from scb_dask.corpus.spelling import brief
from scb_dask.errors import ScbError
from scb_dask.tables import escape_formula

# Those that `read_text` accepts, with the byte order that a file is written back in.
CODECS = ("utf-8", "cp1252", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
BYTE_ORDER_MARK = codecs.BOM_UTF8.decode()
QUOTED_FIELD = r' *"(?:[^"]|"")*+"'


class HeaderNotFound(ScbError):
    """No row has all the required column names."""


class ConcurrentWrite(ScbError):
    """Another program wrote to the file while it was being read or edited."""

    def __init__(self, location: str) -> None:
        super().__init__(f"Another program is writing to {location}. Try again when it has finished.")


class DelimitedDocument:
    """Rows are addressed by the number that a spreadsheet shows, and columns by their index."""

    def __init__(self, location: str, required_columns: Collection[str], new_header: Collection[str] = ()) -> None:
        """Read the file, or with `new_header` start a new one."""
        self.location, self._required_keys = location, set(map(column_key, required_columns))
        if new_header:
            text = ("\t" if extension(location) == ".tsv" else ",").join(new_header) + "\r\n"
            self.original_content, self._codec, self._prefix = b"", "utf-8", ""
        else:
            self.original_content, text = files.read_bytes(location), read_text(location).removeprefix(BYTE_ORDER_MARK)
            self._codec, self._prefix = self._find_encoding(text)
        lines = io.StringIO(text, newline="").readlines()
        self._separator, self._header_index = self._find_header(lines)
        # For each record: its text with the line terminator, and its values.
        self._texts: list[str] = []
        self._values: list[list[str]] = []
        self._parse_records(lines)
        self._terminator = _get_terminator(self._texts[self._header_index]) or "\r\n"
        self.is_modified = False

    @property
    def header(self) -> list[str]:
        return self._values[self._header_index]

    def get_cells(self) -> pd.DataFrame:
        """Return stripped text by row number, as `read_sheet` does, but with the columns that have no header too."""
        rows = [[value.strip(BLANKS) for value in values] for values in self._values[self._header_index :]]
        width = max(map(len, rows))
        header, *rows = (row + [""] * (width - len(row)) for row in rows)
        first_required = next(name for name in header if column_key(name) in self._required_keys)
        # Concatenated files repeat the header, and one of them may have a byte order mark before a quote.
        by_number = {
            number: row
            for number, row in enumerate(rows, self._header_index + 2)
            if any(row) and not ((first_required in row or f'"{first_required}"' in row) and self._is_header(row))
        }
        return pd.DataFrame(list(by_number.values()), pd.Index(list(by_number), dtype=int), header, dtype=str)

    def set_cell(self, row_number: int, column_index: int, text: str) -> None:
        index, text = row_number - 1, escape_formula(text)
        fields, values = list(self._split_fields(self._texts[index])), self._values[index]
        for cells in fields, values:
            cells += [""] * (column_index + 1 - len(cells))
        needs_quotes = any(character in text for character in f'{self._separator}"\r\n')
        fields[column_index] = '"' + text.replace('"', '""') + '"' if needs_quotes else text
        values[column_index], self.is_modified = text, True
        self._texts[index] = self._separator.join(fields) + _get_terminator(self._texts[index])

    def add_column(self, name: str) -> int:
        """Add an empty column after every cell of every row, and return its index."""
        column_index = max(map(len, self._values[self._header_index :]))
        for index in range(self._header_index, len(self._values)):
            if self._values[index]:
                self.set_cell(index + 1, column_index, name if index == self._header_index else "")
        return column_index

    def append_row(self, cells: Mapping[int, str]) -> None:
        """`cells` are by column index."""
        if not _get_terminator(self._texts[-1]):
            self._texts[-1] += self._terminator
        self._texts.append(self._terminator)
        self._values.append([])
        for column_index, text in {len(self.header) - 1: "", **cells}.items():
            self.set_cell(len(self._texts), column_index, text)

    def encode_text(self, text: str) -> bytes:
        try:
            return text.encode(self._codec)
        except UnicodeEncodeError as error:
            raise ScbError(
                f"{self.location} is encoded in Windows-1252, which has no '{brief(text[error.start : error.end])}'. "
                "Save the table as UTF-8."
            ) from None

    def save(self) -> None:
        """Raises ConcurrentWrite, and writes nothing, if the file no longer has `original_content`."""
        if (content := self.encode_text(self._prefix + "".join(self._texts))) == self.original_content:
            return
        if files.is_remote(self.location) or not files.exists(self.location):
            self.check_unchanged()
            is_remote = files.is_remote(self.location)
            files.write_bytes(self.location if is_remote else files.escape(str(self._get_real_path())), content)
        else:
            self._replace_local_file(content)

    def check_unchanged(self) -> None:
        if (files.read_bytes(self.location) if files.exists(self.location) else b"") != self.original_content:
            raise ConcurrentWrite(self.location)

    def _get_real_path(self) -> Path:
        return Path(files.local_path(self.location)).resolve()

    def _replace_local_file(self, content: bytes) -> None:
        path = self._get_real_path()
        temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            is_staged = _stage_replacement(path, temporary_path, content)
            self.check_unchanged()
            if is_staged:
                temporary_path.replace(path)
                return
            # One write with no truncation before it, so that a kill does not leave an empty file.
            with path.open("r+b") as file:
                file.write(content)
                file.truncate()
                os.fsync(file.fileno())
        finally:
            with suppress(OSError):
                temporary_path.unlink()

    def _find_encoding(self, text: str) -> tuple[str, str]:
        """Return the codec and the prefix, a byte order mark or "", with which `text` is the file's content."""
        for codec in CODECS:
            for prefix in "", BYTE_ORDER_MARK:
                with suppress(UnicodeEncodeError):
                    if (prefix + text).encode(codec) == self.original_content:
                        return codec, prefix
        raise ConcurrentWrite(self.location)

    def _is_header(self, values: list[str]) -> bool:
        return self._required_keys <= set(map(column_key, values))

    def _find_header(self, lines: list[str]) -> tuple[str, int]:
        for separator in SEPARATORS:
            with suppress(csv.Error):
                reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
                for index, values in enumerate(islice(reader, ROWS_ABOVE_HEADER)):
                    if self._is_header(values):
                        return separator, index
        raise HeaderNotFound(f"{self.location} has no header with {', '.join(sorted(self._required_keys))}.")

    def _parse_records(self, lines: list[str]) -> None:
        reader, start = csv.reader(lines, delimiter=self._separator, skipinitialspace=True), 0
        with suppress(csv.Error):
            for values in reader:
                text = "".join(lines[start : reader.line_num])
                if (reader.line_num > start + 1 or reader.line_num == len(lines)) and self._has_unclosed_quote(text):
                    break
                self._texts.append(text)
                self._values.append(values)
                start = reader.line_num
        if start < len(lines):
            raise ScbError(
                f'{self.location}, row {len(self._texts) + 1}: a quote (") is never closed, or a cell has over '
                f"{csv.field_size_limit():,} characters. Close or remove the quote, or shorten the cell."
            )

    def _has_unclosed_quote(self, text: str) -> bool:
        """The next quote in the file closes such a field, but no separator follows that one."""
        for field in self._split_fields(text):
            if field.lstrip(" ").startswith('"'):
                match = re.match(QUOTED_FIELD, field)
                if not match or (field[match.end() :].strip() and re.search(r"[\r\n]", field)):
                    return True
        return False

    def _split_fields(self, text: str) -> Iterator[str]:
        """Yield a record's fields as they are written, with their quotes and spaces."""
        text, start = text.removesuffix(_get_terminator(text)), 0
        pattern = re.compile(f"(?:{QUOTED_FIELD})?[^{self._separator}]*")
        while start <= len(text) and (match := pattern.match(text, start)):
            yield match[0]
            start = match.end() + 1


def _get_terminator(text: str) -> str:
    return next((terminator for terminator in ("\r\n", "\n", "\r") if text.endswith(terminator)), "")


def _stage_replacement(path: Path, temporary_path: Path, content: bytes) -> bool:
    """Write `temporary_path` with the metadata of `path`. Return False if a rename would lose a link or the owner."""
    status = path.stat()
    if status.st_nlink > 1:
        return False
    try:
        with open(temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            new_status = os.fstat(file.fileno())
            if (new_status.st_uid, new_status.st_gid) != (status.st_uid, status.st_gid):
                os.chown(temporary_path, status.st_uid, status.st_gid)
            # The mode and the extended attributes, which hold an ACL. Writing then sets the modification time.
            shutil.copystat(path, temporary_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except PermissionError:
        return False
    return True
