"""A table that users edit, kept consistent with its annotation log.

An update appends to the log first and rewrites the table second. A kill between the two leaves a stale table, which the
next update repairs like any stale save.
"""

import os
import posixpath
import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import pandas as pd

from scb_dask import files, locking
from scb_dask.corpus.folders import extension, is_special
from scb_dask.corpus.sheets import column_key
from scb_dask.errors import ScbError, UnusableAudio, amount, explaining_system_errors, some_of
from scb_dask.listening.annotation_log import (
    LOG_SUFFIX,
    PAGE_SOURCE,
    TABLE_SOURCE,
    AnnotationLog,
    AnswerRecord,
    DrawRecord,
    LogRecord,
    SegmentReference,
    get_default_annotator,
)
from scb_dask.listening.answer_merge import (
    MARKER_PREFIX,
    Merge,
    TableRow,
    format_marker,
    get_marker_revision,
    is_same_answer,
    matches_marker,
    merge_answers,
)
from scb_dask.listening.answer_text import AnswerParser
from scb_dask.listening.delimited_document import ConcurrentWrite, DelimitedDocument
from scb_dask.locking import Busy
from scb_dask.tables import as_given

REVISION_COLUMN = "scb_revision"
REVISION_LENGTH = 8
WRITABLE_EXTENSIONS = (".csv", ".tsv", ".txt")
LOCK_TIMEOUT_SECONDS = 60.0
# A file that another program changed more recently than this may be incomplete.
DEBOUNCE_SECONDS = 0.1
MAX_UPDATE_ATTEMPTS = 20

# The cells of rows to add, by column name.
type NewRows = Sequence[dict[str, str]]


@dataclass
class Snapshot:
    """The table and the log at one moment. `document` already has the rows that a stale save removed."""

    document: DelimitedDocument
    # The columns that scb reads, by row number.
    columns: pd.DataFrame
    column_indices: dict[str, int]
    rows: list[TableRow]
    merge: Merge
    has_added_rows: bool


class LoggedTable(ABC):
    """Each call reads the files anew, as a spreadsheet or another command may have written them."""

    required_columns: ClassVar[tuple[str, ...]]
    optional_columns: ClassVar[tuple[str, ...]]
    answer_column: ClassVar[str]
    parser = AnswerParser([])

    def __init__(self, location: str, annotator: str | None = None) -> None:
        self.location, self.annotator = files.locate(location), annotator or get_default_annotator()
        self.log = AnnotationLog(self.location)
        # What the latest read or update found that the user should know.
        self.notes: list[str] = []
        # Whether the latest update reached the log only.
        self.has_pending_write = False
        self._thread_lock, self._is_locked = threading.RLock(), False
        self._written_fingerprint: files.Fingerprint | None = None
        # The contents of the table and the log at the latest read, with its snapshot and notes.
        self._cached_read: tuple[tuple[bytes, bytes], Snapshot, list[str]] | None = None

    @abstractmethod
    def _list_rows(self, columns: pd.DataFrame, records: Sequence[LogRecord]) -> list[TableRow]:
        """Return the rows that take answers."""

    @abstractmethod
    def _find_key(self, reference: SegmentReference) -> Hashable:
        """Return the key that the rows of a logged segment have."""

    @abstractmethod
    def _describe_segment(self, row: TableRow, columns: pd.DataFrame) -> SegmentReference:
        """Return what the log stores to identify the row's audio."""

    def _format_cells(self, row: TableRow, answer: str, columns: pd.DataFrame, is_page_answer: bool) -> dict[str, str]:
        """Return the cells that must change for `row` to hold `answer`, by column name."""
        return {} if is_same_answer(row.answer, answer) else {self.answer_column: answer}

    def exists(self) -> bool:
        """An empty file holds nothing that could be lost."""
        return files.exists(self.location) and (
            files.is_folder(self.location) or is_special(self.location) or files.fingerprint(self.location).size > 0
        )

    def is_writable(self) -> bool:
        if extension(self.location) not in WRITABLE_EXTENSIONS:
            return False
        paths = [] if files.is_remote(self.location) else map(files.local_path, (self.location, self.log.location))
        return all(os.access(path, os.W_OK) for path in paths if os.path.exists(path))

    def check_writable(self) -> None:
        if extension(self.location) not in WRITABLE_EXTENSIONS:
            raise ScbError(f"scb writes answers only to a .csv or .tsv file, and {self.location} is none. Use one.")
        if not self.is_writable():
            raise ScbError(f"{self.location} or its annotation log is read-only. Grant write permission, or copy it.")

    def get_version(self) -> str:
        """Return a string that changes whenever the table or the log does, without reading them."""
        try:
            locations = [self.location, *filter(files.exists, [self.log.location])]
            return files.token(*map(files.fingerprint, locations))
        except UnusableAudio:
            raise ScbError(f"{self.location} is gone, or cannot be read. Put it back to go on.") from None

    @contextmanager
    def hold_lock(self) -> Iterator[None]:
        """Exclude other threads and processes from updating. The lock is reentrant."""
        directory, name = posixpath.split(self.log.location.removesuffix(LOG_SUFFIX))
        busy = Busy(f"Another command is writing to {self.location}. Wait for it to end.")
        with self._thread_lock, ExitStack() as stack:
            if not self._is_locked:
                stack.enter_context(locking.hold_lock(f"{directory}/.{name}.lock", busy, LOCK_TIMEOUT_SECONDS))
                self._is_locked = True
                stack.callback(setattr, self, "_is_locked", False)
            yield

    def synchronise(self) -> None:
        """Import the table's edits into the log, and restore what a stale save removed from the table."""
        with suppress(ConcurrentWrite):
            with self._debounce():
                snapshot = self._read_merged()
            if not (snapshot.merge.edits or snapshot.document.is_modified):
                self.has_pending_write = False
                return
        self._update({})

    def write_answers(self, answers: Mapping[Hashable, str]) -> None:
        """Set the answers of some segments, by key. An empty answer withdraws one."""
        self._update(answers)

    def list_logged_answers(self) -> list[AnswerRecord]:
        """Return every answer that was ever given, oldest first."""
        return [record for record in self.log.read_records() if isinstance(record, AnswerRecord)]

    def _build_row(self, number: int, key: Hashable, text: str, marker: str) -> TableRow:
        answer = self.parser.parse_answer(text)
        return TableRow(number, key, answer, marker, is_valid=not self.parser.find_problem(answer))

    def _open_document(self) -> DelimitedDocument:
        if is_special(self.location):
            raise ScbError(f"{self.location} is a pipe, socket or device. Save the table as a file.")
        return DelimitedDocument(self.location, self.required_columns)

    def _find_columns(self, cells: pd.DataFrame) -> dict[str, int]:
        """Return the index of each column that scb reads. The user's columns may have any headers, these included."""
        keys = list(map(column_key, cells.columns))
        names = (*self.required_columns, *self.optional_columns, REVISION_COLUMN)
        indices = {name: keys.index(column_key(name)) for name in names if column_key(name) in keys}
        candidates = [index for index, key in enumerate(keys) if key == column_key(self.answer_column)]
        if len(candidates) > 1:
            markers = cells.iloc[:, indices[REVISION_COLUMN]].str.lower() if REVISION_COLUMN in indices else []
            neighbour = column_key(self.required_columns[self.required_columns.index(self.answer_column) - 1])

            def rank_column(index: int) -> tuple[bool, bool, bool]:
                """Prefer answers that scb wrote, then anything but free text, then the index that scb gave it."""
                answers = list(map(self.parser.parse_answer, as_given(cells.iloc[:, index])))
                pairs = zip(answers, markers, strict=False)
                has_written_answer = any(text and marker and matches_marker(text, marker) for text, marker in pairs)
                is_free_text = any(answers) and all(map(self.parser.is_new_class, filter(None, answers)))
                return has_written_answer, not is_free_text, index > 0 and keys[index - 1] == neighbour

            indices[self.answer_column] = max(candidates, key=rank_column)
        return indices

    def _select_columns(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Return the columns that scb reads, under their standard names. A missing one is empty."""
        present = {name: as_given(cells.iloc[:, index]) for name, index in self._find_columns(cells).items()}
        columns = pd.DataFrame(dict.fromkeys([*self.optional_columns, REVISION_COLUMN], "") | present, cells.index)
        markers = columns[REVISION_COLUMN].astype(str).str.lower()
        return columns.assign(**{REVISION_COLUMN: markers.where(markers.str.startswith(MARKER_PREFIX), "")})

    def _read_merged(self) -> Snapshot:
        """Return a snapshot whose document holds the merged answers. Nothing is written. Callers do not change it."""
        document, log_content = self._open_document(), self.log.read_content()
        if not self._cached_read or self._cached_read[0] != (document.original_content, log_content):
            snapshot = self._merge(document, records := self.log.read_records())
            self._render(snapshot, records[-1].revision if records else "0" * REVISION_LENGTH, {})
            self._cached_read = (document.original_content, log_content), snapshot, self.notes
        _, snapshot, self.notes = self._cached_read
        return snapshot

    def _merge(self, document: DelimitedDocument, records: list[LogRecord], new_rows: NewRows = ()) -> Snapshot:
        revisions = {record.revision: index for index, record in enumerate(records)}
        cells = document.get_cells()
        columns = self._select_columns(cells)
        lost_rows = _find_lost_rows(columns, records, revisions) if document.original_content else []
        if added_rows := [*lost_rows, *new_rows]:
            self._append_rows(document, added_rows)
            columns = self._select_columns(cells := document.get_cells())
        histories = defaultdict(list)
        for record in records:
            if isinstance(record, AnswerRecord):
                histories[self._find_key(record.segment)].append(record)
        rows = self._list_rows(columns, records)
        merge = merge_answers(rows, histories, revisions)
        self.notes = self._describe_merge(merge, len(lost_rows), is_new_table=not document.original_content)
        return Snapshot(document, columns, self._find_columns(cells), rows, merge, bool(added_rows))

    def _describe_merge(self, merge: Merge, lost_row_count: int, is_new_table: bool) -> list[str]:
        name, notes = posixpath.basename(files.printable(files.local_path(self.location))), []
        if merge.stale_rows and is_new_table:
            notes.append(
                f"Restored {amount(len(merge.stale_rows), 'answers')} from {name}{LOG_SUFFIX}. To start without them, "
                "give --out a new path."
            )
        elif merge.stale_rows:
            notes.append(
                f"{name} was saved from an older copy. Its log has newer answers for {format_rows(merge.stale_rows)}, "
                "which were kept. To change them in a spreadsheet, open the table again."
            )
        if lost_row_count:
            notes.append(f"Restored {amount(lost_row_count, 'rows')} that scb sample had added to {name}.")
        if merge.concurrent_rows:
            notes.append(
                f"In {format_rows(merge.concurrent_rows)} of {name}, an edit replaced an answer that was given after "
                "the edited copy was opened. The log has both."
            )
        return notes

    def _update(self, answers: Mapping[Hashable, str], new_rows: NewRows = ()) -> None:
        self.check_writable()
        with self.hold_lock():
            for _ in range(MAX_UPDATE_ATTEMPTS):
                with suppress(ConcurrentWrite):
                    document = self._update_log(answers, new_rows)
                    # Another attempt takes them from the log.
                    answers, new_rows = {}, ()
                    return self._save_document(document)
        raise ConcurrentWrite(self.location)

    def _update_log(self, answers: Mapping[Hashable, str], new_rows: NewRows) -> DelimitedDocument:
        """Log `new_rows`, the table's edits and `answers`. Return the document that is to be saved."""
        records, revision = self.log.read_records(), secrets.token_hex(REVISION_LENGTH // 2)
        if creates_table := bool(new_rows) and not self.exists():
            document = DelimitedDocument(self.location, self.required_columns, new_header=new_rows[0])
            # One seed gives one table.
            revision = files.token(new_rows, len(records))[:REVISION_LENGTH]
        else:
            with self._debounce():
                document = self._open_document()
        document.encode_text("".join([*answers.values(), *(text for row in new_rows for text in row.values())]))
        snapshot, new_records = self._merge(document, records, new_rows), list[LogRecord]()
        if new_rows:
            new_records.append(
                DrawRecord(annotator=self.annotator, revision=revision, creates_table=creates_table, rows=[*new_rows])
            )
        new_records += self._build_answer_records(snapshot, answers, revision)
        self.log.append_records(new_records)
        self._render(snapshot, (new_records or records)[-1].revision if new_records or records else revision, answers)
        return document

    def _build_answer_records(
        self, snapshot: Snapshot, answers: Mapping[Hashable, str], revision: str
    ) -> Iterator[AnswerRecord]:
        rows_by_key = {row.key: row for row in snapshot.rows}
        if not answers.keys() <= rows_by_key.keys():
            raise ScbError(f"{self.location} no longer has this segment's row. Load the page again.")
        build_record = partial(AnswerRecord, annotator=self.annotator, revision=revision)
        replaced_edits = [row for row in snapshot.merge.unresolved_edits if row.key in answers]
        for row in [*snapshot.merge.edits, *replaced_edits]:
            segment = self._describe_segment(row, snapshot.columns)
            yield build_record(label=row.answer, source=TABLE_SOURCE, base=row.marker, segment=segment)
        for key, answer in answers.items():
            segment = self._describe_segment(rows_by_key[key], snapshot.columns)
            yield build_record(label=answer, source=PAGE_SOURCE, segment=segment)

    def _render(self, snapshot: Snapshot, revision: str, answers: Mapping[Hashable, str]) -> None:
        """Put the merged answers and `answers` into the document, and renew the markers of the rows that need it."""
        merge, indices = snapshot.merge, snapshot.column_indices
        for row in snapshot.rows:
            if (answer := answers.get(row.key, merge.answers.get(row.number))) is None:
                continue
            cells = self._format_cells(row, answer, snapshot.columns, is_page_answer=row.key in answers)
            # After a draw every marker changes, which tells a later deletion of its rows from a stale save.
            is_outdated = snapshot.has_added_rows or row.key in answers or row.number in merge.outdated_markers
            if cells or is_outdated or not matches_marker(answer, row.marker):
                if REVISION_COLUMN not in indices:
                    indices[REVISION_COLUMN] = snapshot.document.add_column(REVISION_COLUMN)
                for name, text in (cells | {REVISION_COLUMN: format_marker(revision, answer)}).items():
                    snapshot.document.set_cell(row.number, indices[name], text)

    def _append_rows(self, document: DelimitedDocument, rows: NewRows) -> None:
        cells = document.get_cells()
        indices = self._find_columns(cells)
        has_decimal_commas = "start" in indices and cells.iloc[:, indices["start"]].str.contains(",").any()
        for row in rows:
            indices |= {name: document.add_column(name) for name in row if name not in indices}
            times = {name: row[name].replace(".", ",") for name in ("start", "end") if has_decimal_commas}
            document.append_row({indices[name]: text for name, text in (row | times).items()})

    def _save_document(self, document: DelimitedDocument) -> None:
        """The log has the update, so a table that cannot be written, as while Excel has it open, loses nothing."""
        self.has_pending_write = False
        try:
            with explaining_system_errors():
                document.save()
            self._written_fingerprint = files.fingerprint(self.location)
        except ScbError as error:
            if isinstance(error, ConcurrentWrite) or not document.original_content:
                raise
            self.has_pending_write = True
            self.notes.append(f"The changes are in the log, and will reach the table once it can be written: {error}")

    @contextmanager
    def _debounce(self) -> Iterator[None]:
        """Raises ConcurrentWrite if the table changes during the block, or within DEBOUNCE_SECONDS before it."""
        if files.is_remote(self.location) or not self.exists():
            fingerprint = None
        elif (fingerprint := files.fingerprint(self.location)) != self._written_fingerprint:
            age_seconds = time.time() - os.path.getmtime(files.local_path(self.location))
            time.sleep(min(max(DEBOUNCE_SECONDS - age_seconds, 0), DEBOUNCE_SECONDS))
        try:
            yield
        finally:
            if fingerprint and fingerprint != files.fingerprint(self.location):
                raise ConcurrentWrite(self.location)


def format_rows(row_numbers: Iterable[int]) -> str:
    """Return "row 2" or "rows 2, 3, 5 and 4 more"."""
    numbers = sorted(row_numbers)
    return f"{'rows' if len(numbers) > 1 else 'row'} {some_of(numbers, 3)}"


def _find_lost_rows(columns: pd.DataFrame, records: Sequence[LogRecord], revisions: Mapping[str, int]) -> NewRows:
    """Return the rows of the draws that are newer than every marker in the table, and that the table lacks."""
    marker_revisions = map(get_marker_revision, columns[REVISION_COLUMN])
    latest_index = max((revisions.get(revision, -1) for revision in marker_revisions), default=-1)
    tickets = {ticket.lower() for ticket in columns.get("ticket", ())}
    lost_rows: list[dict[str, str]] = []
    for record in records[latest_index + 1 :]:
        if not isinstance(record, DrawRecord):
            continue
        if record.creates_table:
            # No copy of a table is older than its creation.
            lost_rows = []
        elif tickets - {""} and tickets.isdisjoint(row["ticket"] for row in record.rows):
            lost_rows += record.rows
    return lost_rows
