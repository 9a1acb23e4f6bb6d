"""The table of answers that `sample` writes, and that a page or a spreadsheet fills in."""

import posixpath
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

import numpy as np
import pandas as pd

from scb_dask import files
from scb_dask.corpus.folders import extension
from scb_dask.corpus.sheets import column_key, read_sheet
from scb_dask.corpus.spelling import comparable
from scb_dask.corpus.times import read_times
from scb_dask.errors import ScbError
from scb_dask.listening.annotation_log import LogRecord, SegmentReference
from scb_dask.listening.answer_merge import TableRow, is_same_answer
from scb_dask.listening.answer_text import AnswerParser
from scb_dask.listening.delimited_document import DelimitedDocument, HeaderNotFound
from scb_dask.listening.logged_table import REVISION_COLUMN, WRITABLE_EXTENSIONS, LoggedTable
from scb_dask.listening.run import Run, is_run, open_run, resolved
from scb_dask.listening.segment_matching import NO_SEGMENT, OTHER_AUDIO, SegmentMatcher
from scb_dask.outputs import real_location


class AnswerSheet(LoggedTable):
    """A row's key is its segment: an index into the run's segments."""

    required_columns = ("file", "start", "end", "label")
    # `labels` leads from the table's directory to its run. `ticket` says how the row was drawn.
    optional_columns = ("channel", "track", "labels", "ticket")
    answer_column = "label"

    def __init__(
        self, location: str, run: Run | None = None, new_classes: Iterable[str] = (), annotator: str | None = None
    ) -> None:
        """`run` defaults to the one that the table was drawn from. `new_classes` are those of --new-labels."""
        super().__init__(location, annotator)
        self.run = run or self._require_source_run()
        self.parser = AnswerParser([*new_classes, *self.run.facts.merge_labels, *self.run.classes])

    @cached_property
    def matcher(self) -> SegmentMatcher:
        return SegmentMatcher(self.run, self._open_other_source_run)

    def read(self) -> pd.DataFrame:
        """Return the rows, merged with the log, by the row number that a spreadsheet shows. Nothing is written.

        The columns are `file`, `start` and `end` in seconds, `label` ("" if unanswered), `ticket`, `segment` (an index
        into the run's segments, or NO_SEGMENT) and `has_other_audio` (the run has the name and times, not the audio).
        """
        if not self._is_delimited():
            return self._select_columns(self._read_cells())
        snapshot = self._read_merged()
        labels = snapshot.columns["label"].to_dict()
        for row in snapshot.rows:
            if not is_same_answer(row.answer, answer := snapshot.merge.answers.get(row.number, row.answer)):
                labels[row.number] = answer
        return snapshot.columns.assign(label=pd.Series(labels, snapshot.columns.index, dtype=str))

    def table(self) -> pd.DataFrame:
        """Return all the columns, merged with the log, as text apart from the times."""
        cells = self._read_merged().document.get_cells()
        indices, columns = self._find_columns(cells), self._select_columns(cells)
        for name in "file", "start", "end":
            cells.isetitem(indices[name], columns[name].to_numpy())
        return cells.reset_index(drop=True)

    def write(self, segment: int, answer: str) -> None:
        """Set one segment's answer, or with "" withdraw it."""
        self.write_answers({int(segment): answer})

    def append(self, rows: pd.DataFrame) -> None:
        """Add `rows`, whose columns are among the required and optional ones, to a table that may not exist yet."""
        self._update({}, [dict(zip(rows.columns, row, strict=True)) for row in rows.astype(str).to_numpy()])

    def _list_rows(self, columns: pd.DataFrame, records: Sequence[LogRecord]) -> list[TableRow]:
        matched = columns.loc[columns["segment"] != NO_SEGMENT, ["segment", "label", REVISION_COLUMN]]
        return [self._build_row(*values) for values in matched.itertuples(name=None)]

    def _find_key(self, reference: SegmentReference) -> Hashable:
        return self.matcher.find_segment(reference)

    def _describe_segment(self, row: TableRow, columns: pd.DataFrame) -> SegmentReference:
        return self.matcher.describe_segment(int(columns["segment"][row.number]), columns["ticket"][row.number])

    def _select_columns(self, cells: pd.DataFrame) -> pd.DataFrame:
        columns = super()._select_columns(cells)
        if columns.empty:
            return columns.assign(segment=NO_SEGMENT, has_other_audio=False)
        columns = columns.assign(**{name: self._parse_seconds(columns[name]) for name in ("start", "end")})
        values = columns[["file", "start", "end", "channel", "track", "ticket"]].itertuples(index=False, name=None)
        segments = pd.Series([self.matcher.find_segment(_build_reference(*row)) for row in values], columns.index)
        has_ticket = columns["ticket"] != ""
        if (segments == OTHER_AUDIO).sum() > (has_ticket & (segments >= 0)).sum():
            # The table is about other recordings, and so are the rows that the user added to it.
            segments = segments.mask(~has_ticket & (segments >= 0), OTHER_AUDIO)
        return columns.assign(segment=segments.clip(lower=NO_SEGMENT), has_other_audio=segments == OTHER_AUDIO)

    def _parse_seconds(self, column: pd.Series) -> pd.Series:
        """Each column alone, as rounding may make a start and its end equal. scb wrote no thousands separators."""
        with suppress(ValueError):
            # As scb wrote them, which is many times faster to read.
            if np.isfinite(seconds := column.to_numpy().astype(float)).all():
                return pd.Series(seconds, column.index)
        text = column.str.replace(r"^(\d+),(\d+)$", r"\1.\2", regex=True)
        with _without_corpus_flags():
            return read_times(self.location, text.to_frame(), str(column.name), "none", []).start

    def _is_delimited(self) -> bool:
        return extension(self.location) in WRITABLE_EXTENSIONS

    def _open_document(self) -> DelimitedDocument:
        if not self.exists() or files.is_folder(self.location):
            self._read_with_corpus_reader()
        try:
            document = super()._open_document()
        except HeaderNotFound:
            # It names the missing column.
            self._read_with_corpus_reader()
            raise
        self._validate_header(document.header)
        return document

    def _read_cells(self) -> pd.DataFrame:
        return self._open_document().get_cells() if self._is_delimited() else self._read_with_corpus_reader()

    def _read_with_corpus_reader(self) -> pd.DataFrame:
        with _without_corpus_flags():
            cells = read_sheet(self.location, ["file"])
        self._validate_header(cells.columns)
        return cells

    def _validate_header(self, header: Iterable[str]) -> None:
        keys = set(map(column_key, header))
        if missing := [name for name in self.required_columns if name not in keys]:
            raise ScbError(f"{self.location} has no column '{missing[0]}'. Give the table that scb sample wrote.")
        if "confidence" in keys and is_run(self.location):
            raise ScbError(f"{self.location} holds a model's labels, not answers. Draw a table with scb sample.")

    def _find_source_labels(self) -> str | None:
        paths = [path for path in super()._select_columns(self._read_cells())["labels"].unique() if path]
        directories = [posixpath.dirname(self.location), posixpath.dirname(self.log.location)]
        # A table that was sent to a listener and back may lie beside its labels again.
        paths += map(posixpath.basename, paths.copy())
        return next(filter(is_run, (resolved(path, directory) for path in paths for directory in directories)), None)

    def _require_source_run(self) -> Run:
        if labels := self._find_source_labels():
            return open_run(labels)
        if "confidence" in map(column_key, self._read_cells().columns):
            return open_run(self.location)  # These are labels, and it says what they lack.
        raise ScbError(
            f"Cannot find the labels that {self.location} was drawn from. "
            "Its column 'labels' must hold their path, from the table's own directory."
        )

    def _open_other_source_run(self) -> Run | None:
        with suppress(ScbError):
            if labels := self._find_source_labels():
                run = open_run(labels)
                return None if real_location(run.folder) == real_location(self.run.folder) else run
        return None


def _build_reference(file: str, start: float, end: float, channel: str, track: str, ticket: str) -> SegmentReference:
    numbers = {"channel": comparable(channel), "track": comparable(track)}
    known_numbers = {name: int(text) for name, text in numbers.items() if text.isdecimal()}
    return SegmentReference(file=file, start=start, end=end, ticket=ticket, **known_numbers)


@contextmanager
def _without_corpus_flags() -> Iterator[None]:
    """The readers of a corpus's table end some remedies with a flag that the listening commands lack."""
    try:
        yield
    except ScbError as problem:
        raise ScbError(re.sub(r", or [^,]*--\w+-column[^,]*$", ".", str(problem))) from None
