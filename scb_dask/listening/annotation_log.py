"""The append-only record of a table's answers: JSON Lines, beside the table. docs/listening.md gives the format."""

import getpass
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from scb_dask import files
from scb_dask.errors import ScbError
from scb_dask.outputs import real_location

LOG_SUFFIX = ".log.jsonl"
FORMAT_VERSION = 1
# An answer that scb wrote to the table, and one that it imported from there.
PAGE_SOURCE, TABLE_SOURCE = "page", "table"


def get_default_annotator() -> str:
    """Return the login name. A container's user may have none."""
    try:
        return files.printable(getpass.getuser())
    except OSError:
        return "unknown"


def get_log_location(table_location: str) -> str:
    """Return the same location for every symbolic link to the table."""
    return files.escape(real_location(files.locate(table_location))) + LOG_SUFFIX


class SegmentReference(BaseModel):
    """Identifies the audio that an answer is about. Times are in seconds, and an empty value is unknown."""

    model_config = ConfigDict(frozen=True)

    file: str
    start: float | None = None
    end: float | None = None
    channel: int | None = None
    track: int | None = None
    # `format_digest` of the decoded samples.
    digest: str = ""
    clip_id: str = ""
    # Empty for a segment that `sample` did not draw.
    ticket: str = ""


class Record(BaseModel):
    format_version: int = FORMAT_VERSION
    time: datetime = Field(default_factory=lambda: datetime.now().astimezone())
    annotator: str
    # The records of one update share it.
    revision: str


class AnswerRecord(Record):
    """Replaces the earlier answers for its segment. An empty `label` withdraws them."""

    type: Literal["answer"] = "answer"
    label: str
    source: str
    # For an import: the revision marker that the edited row had.
    base: str | None = None
    segment: SegmentReference


class DrawRecord(Record):
    """The rows that `sample` added, with their cells by column name."""

    type: Literal["draw"] = "draw"
    creates_table: bool
    rows: list[dict[str, str]]


type LogRecord = AnswerRecord | DrawRecord
RECORD_ADAPTER = TypeAdapter[LogRecord](Annotated[AnswerRecord | DrawRecord, Field(discriminator="type")])


class AnnotationLog:
    def __init__(self, table_location: str) -> None:
        self.location, self._table_location = get_log_location(table_location), table_location
        self._cache: tuple[bytes, list[LogRecord]] = b"", []

    def read_records(self) -> list[LogRecord]:
        """Return the records, oldest first. A missing log has none."""
        content, (parsed_content, records) = self.read_content(), self._cache
        # Only what was appended is parsed.
        if not (content.startswith(parsed_content) and parsed_content.endswith(b"\n")):
            parsed_content, records = b"", []
        self._cache = content, [*records, *self._parse_records(content[len(parsed_content) :])]
        return self._cache[1].copy()

    def append_records(self, records: Sequence[LogRecord]) -> None:
        """The records are on disk when this returns. The caller holds the table's lock."""
        if not records:
            return
        previous = self.read_content()
        # A killed writer may have left a partial line.
        content = b"\n" if previous and not previous.endswith(b"\n") else b""
        content += b"".join(record.model_dump_json().encode() + b"\n" for record in records)
        if files.is_remote(self.location):
            files.write_bytes(self.location, previous + content)
            return
        with open(files.local_path(self.location), "ab", opener=self._open_with_table_permissions) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def read_content(self) -> bytes:
        try:
            return files.read_bytes(self.location)
        except FileNotFoundError:
            return b""

    def _parse_records(self, content: bytes) -> Iterator[LogRecord]:
        for line in content.splitlines():
            # The table still has the answers of a damaged line, and they are imported again.
            with suppress(ValidationError):
                record = RECORD_ADAPTER.validate_json(line)
                if record.format_version > FORMAT_VERSION:
                    raise ScbError(f"{self.location} was written by a newer scb-dask. Upgrade to use it.")
                yield record

    def _open_with_table_permissions(self, path: str, flags: int) -> int:
        """The log holds the table's answers, so it is readable and writable by the same users."""
        try:
            table_status = os.stat(files.local_path(self._table_location))
        except FileNotFoundError:
            return os.open(path, flags, 0o666)
        mode = stat.S_IMODE(table_status.st_mode) & 0o666 | 0o600
        descriptor = os.open(path, flags, mode)
        # Only the owner may change these, and Windows has no `fchown`.
        with suppress(OSError, AttributeError):
            os.fchmod(descriptor, mode)
            os.fchown(descriptor, -1, table_status.st_gid)
            os.fchown(descriptor, table_status.st_uid, -1)
        return descriptor
