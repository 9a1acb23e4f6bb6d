"""A study's suspicious clips, and the copy of its corpus's table that takes a listener's corrections."""

import posixpath
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow

from scb_dask import files
from scb_dask.corpus.columns import LABEL_NAMES
from scb_dask.corpus.load import CLIP_COLUMNS, clip_ids
from scb_dask.corpus.sheets import column_key, read_sheet
from scb_dask.corpus.table import OTHER
from scb_dask.errors import ScbError
from scb_dask.listening.annotation_log import AnnotationLog, AnswerRecord, LogRecord, SegmentReference
from scb_dask.listening.answer_merge import TableRow, is_same_answer, matches_marker
from scb_dask.listening.answer_text import CANT_TELL, NOT_SPEECH, AnswerParser
from scb_dask.listening.delimited_document import DelimitedDocument, HeaderNotFound
from scb_dask.listening.logged_table import REVISION_COLUMN, LoggedTable
from scb_dask.listening.relocation import Relocator, infer_original_directory
from scb_dask.listening.run import clip_of
from scb_dask.listening.tickets import format_digest
from scb_dask.outputs import real_location
from scb_dask.tables import as_given, table_format, write_table

SUSPECTS, CLIPS = "suspects.csv", "clips.parquet"
LISTED = ["file", "start", "end", "id", "speaker", "label", "suggested", "label_probability"]
# What the corrected table adds: the label that the study had, the listener's answer, and the key to both.
BEFORE, HEARD, KEY = "label_before", "heard", "scb_clip"
FORMATS = (".csv", ".tsv")


def write_suspects(folder: Path, suspects: pd.DataFrame, corpus: pd.DataFrame) -> None:
    listed = suspects[LISTED].round({"label_probability": 6}).assign(clip_id=clip_ids(suspects))
    write_table(str(folder / SUSPECTS), [listed])
    others = [name for name in corpus.columns if name.startswith(OTHER)]
    table = corpus[[*CLIP_COLUMNS, "label", "speaker", "split", "id", *others]].assign(clip_id=clip_ids(corpus))
    digests = dict(zip(listed["clip_id"], map(format_digest, suspects["digest"]), strict=True))
    write_table(str(folder / CLIPS), [table.assign(digest=[digests.get(key, "") for key in table["clip_id"]])])


def is_suspects(location: str) -> bool:
    folder, name = posixpath.split(location)
    return name == SUSPECTS and files.exists(f"{folder}/{CLIPS}")


def read_suspects(location: str) -> tuple[pd.DataFrame, pd.Index]:
    """All the study's clips by their id, and the ids of the suspicious ones."""
    try:
        with files.open_binary(f"{posixpath.dirname(location)}/{CLIPS}") as file:
            clips = pd.read_parquet(file).set_index("clip_id")
        listed = pd.Index(read_sheet(location, ["clip_id"])["clip_id"].unique())
    except pyarrow.ArrowException, KeyError:
        raise ScbError(
            f"{location}, or {CLIPS} beside it, is damaged. Run the study again, with --overwrite."
        ) from None
    directory = posixpath.dirname(location)
    relocator = Relocator(infer_original_directory(directory, clips["uri"]), directory, {})
    clips["uri"] = relocator.locate_recordings(clips["uri"])
    return clips, listed.intersection(clips.index, sort=False)


class Corrections(LoggedTable):
    """A corpus table that a study can read. A row's key is its clip id, and its `label` follows from its answer."""

    required_columns = ("label", BEFORE, HEARD, KEY)
    optional_columns = ()
    answer_column = HEARD

    def __init__(
        self, location: str, classes: Iterable[str] = (), suspects: Mapping[str, SegmentReference] | None = None
    ) -> None:
        """The rows that take answers are the `suspects`, by clip id, and those that the log has."""
        super().__init__(location)
        self.parser, self._references = AnswerParser(classes), dict(suspects or {})

    def read(self) -> pd.DataFrame:
        """Return the required columns, merged with the log, by row number. Nothing is written."""
        return self._select_columns(self._read_merged().document.get_cells())

    def table(self) -> pd.DataFrame:
        """Return all the columns, merged with the log, as text."""
        cells = self._read_merged().document.get_cells()
        return cells.apply(as_given).set_axis(as_given(pd.Series(cells.columns)), axis=1)

    def _open_document(self) -> DelimitedDocument:
        try:
            return super()._open_document()
        except HeaderNotFound:
            raise _build_foreign_table_error(self.location) from None

    def _list_rows(self, columns: pd.DataFrame, records: Sequence[LogRecord]) -> list[TableRow]:
        for record in records:
            if isinstance(record, AnswerRecord):
                self._references.setdefault(record.segment.clip_id, record.segment)
        tracked = columns.loc[columns[KEY].isin(self._references), [KEY, HEARD, "label", BEFORE, REVISION_COLUMN]]
        return [
            self._build_row(number, key, self._choose_answer(heard, label, before, marker), marker)
            for number, key, heard, label, before, marker in tracked.itertuples(name=None)
        ]

    def _choose_answer(self, heard: str, label: str, before: str, marker: str) -> str:
        """Return `label` if the user edited that cell, and otherwise `heard`."""
        heard = self.parser.parse_answer(heard)
        if not label or is_same_answer(label, _derive_label(heard, before)):
            return heard
        is_as_written = is_same_answer(label, before) or matches_marker(label, marker)
        return heard if is_as_written and not matches_marker(heard, marker) else label

    def _find_key(self, reference: SegmentReference) -> Hashable:
        return reference.clip_id

    def _describe_segment(self, row: TableRow, columns: pd.DataFrame) -> SegmentReference:
        return self._references[columns[KEY][row.number]]

    def _format_cells(self, row: TableRow, answer: str, columns: pd.DataFrame, is_page_answer: bool) -> dict[str, str]:
        label, before, heard = columns.loc[row.number, ["label", BEFORE, HEARD]]
        heard = self.parser.parse_answer(heard)
        cells = {} if is_same_answer(heard, answer) else {HEARD: answer}
        # The user may empty a label to leave its clip out of the study.
        was_emptied = not label and _derive_label(heard, before) and not matches_marker(NOT_SPEECH, row.marker)
        if (is_page_answer or not was_emptied) and not is_same_answer(label, _derive_label(answer, before)):
            cells["label"] = _derive_label(answer, before)
        return cells


def open_corrections(location: str, clips: pd.DataFrame, suspect_ids: pd.Index) -> Corrections:
    """Return the corrected table of the study that `read_suspects` read. It is written if it does not exist."""
    suffix = table_format(location, FORMATS)
    references = {key: _describe_clip(key, clip) for key, clip in clips.loc[suspect_ids].to_dict("index").items()}
    corrections = Corrections(location, filter(None, clips["label"].unique()), references)
    corrections.check_writable()
    for record in corrections.list_logged_answers():
        reference = references.get(record.segment.clip_id)
        if reference and len({reference.digest, record.segment.digest} - {""}) > 1:
            raise ScbError(
                f"{location} holds corrections for other audio than this study has as {reference.file}. "
                "Give --out a new path."
            )
    if not files.exists(location):
        with corrections.hold_lock():
            if not files.exists(location):
                write_table(files.escape(real_location(location)), [_as_corpus_table(clips)], suffix)
    if files.is_folder(location) or not corrections.read()[KEY].isin(clips.index).any():
        raise _build_foreign_table_error(location)
    return corrections


def synchronise_corrections(location: str) -> list[str]:
    """Repair a stale save of a corrected table before a study reads it, and return notes. Other files are ignored."""
    records = AnnotationLog(location).read_records()
    if not any(isinstance(record, AnswerRecord) and record.segment.clip_id for record in records):
        return []
    try:
        DelimitedDocument(location, Corrections.required_columns)
    except HeaderNotFound, FileNotFoundError:
        return []
    corrections = Corrections(location)
    corrections.parser = AnswerParser(filter(None, corrections.read()[BEFORE].unique()))
    if corrections.is_writable() or corrections.notes:
        corrections.synchronise()
    if corrections.has_pending_write:
        raise ScbError(" ".join(corrections.notes))
    return corrections.notes


def _derive_label(answer: str, label_before: str) -> str:
    """A listener who cannot tell leaves the label as it was, and a clip with no speech loses it."""
    if answer in ("", CANT_TELL):
        return label_before
    return "" if answer == NOT_SPEECH else answer


def _describe_clip(clip_id: str, clip: Mapping[Any, Any]) -> SegmentReference:
    fields = clip_of(clip)._asdict()
    file = files.printable(files.local_path(fields.pop("uri")))
    return SegmentReference(file=file, digest=clip.get("digest", ""), clip_id=clip_id, **fields)


def _build_foreign_table_error(location: str) -> ScbError:
    return ScbError(f"{location} exists, and holds no corrections of this study. Give --out a new path.")


def _as_corpus_table(clips: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame({"file": clips["uri"].map(files.local_path).map(files.printable), "label": clips["label"]})
    if clips["start"].any() or clips["end"].notna().any():
        table[["start", "end"]] = clips[["start", "end"]]
    table = table.join(clips[[name for name in ("speaker", "split", "id") if clips[name].any()]])
    if "speaker" in table:
        # A study refuses empty cells that could be those of merged blocks, and reads this as a missing value.
        table["speaker"] = table["speaker"].replace("", "unknown")
    table = table.assign(**{BEFORE: clips["label"], HEARD: "", KEY: clips.index, REVISION_COLUMN: ""})
    taken = {*map(column_key, (*table.columns, *LABEL_NAMES))}
    for column in (name for name in clips.columns if name.startswith(OTHER)):
        name = column.removeprefix(OTHER)
        if column_key(name) not in ("split", "id", *map(column_key, (BEFORE, HEARD, KEY, REVISION_COLUMN))):
            table[f"input_{name}" if column_key(name) in taken else name] = clips[column]
    return table
