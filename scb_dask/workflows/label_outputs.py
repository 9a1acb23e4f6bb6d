"""Write a labeling run's table, and the folder beside it."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import ClassVar

import pandas as pd

from scb_dask import files
from scb_dask.cluster.runner import Runner
from scb_dask.errors import Reason, ScbError, amount, some_of
from scb_dask.jobfile import job_text
from scb_dask.labeling.annotations import ANNOTATIONS, annotation_names
from scb_dask.labeling.choice import GUESS, LABELLED, Choice
from scb_dask.labeling.people import People
from scb_dask.labeling.pieces import LABELS, SEGMENTS, SUBCLIPS, ClassTables, NumberTables, PieceJob, Written
from scb_dask.labeling.rows import Row
from scb_dask.labeling.shares import Shares
from scb_dask.labeling.tables import LEADING, TRACK, TRAILING
from scb_dask.labeling.tally import Tally
from scb_dask.model.trained import Model
from scb_dask.outputs import SUMMARY, TABLE, write_json
from scb_dask.provenance import MARKER, versions
from scb_dask.ready_made import locate_model
from scb_dask.report.labels_page import unfamiliar_text
from scb_dask.report.wording import guesses_in_words
from scb_dask.settings import Label
from scb_dask.tables import join_pieces, read_table, release_memory, table_format, write_table
from scb_dask.workflows.claiming import output_folder
from scb_dask.workflows.outcome import Outcome, counted, paragraphs, warnings_text

FORMATS = (".csv", ".tsv", ".parquet", ".jsonl")
SPEAKERS = "speakers.csv"
# Files that the client and the workers pass each other, and that no later run needs.
PASSING = "work/passing"
# Up to this many are written sooner than workers would answer.
IN_PROCESS_SHARES = 4


class LabelOutputs(ABC):
    """What is the same for classes and for numbers."""

    # Whether workers keep what `adapt` needs.
    for_adapting: ClassVar[bool]

    def __init__(self, settings: Label, model: Model, runner: Runner) -> None:
        self._model, self._out, self._also, self._job = model, settings.out, settings.also or [], job_text(settings)
        self._location, self._format = files.locate(settings.out), table_format(settings.out, FORMATS)
        self._settings, self.model_checksum = settings, files.checksum(locate_model(settings.model))
        self._choice: Choice | None = None
        self._runner = runner
        self.with_evidence = "subclips" in self._also
        self.folder = output_folder(settings, f"{self._location}.run", self._location)

    @abstractmethod
    def _tables(self, has_tracks: bool) -> ClassTables | NumberTables: ...

    @abstractmethod
    def _summarise(
        self, scratch: Path, inputs: pd.DataFrame, segments: list[str], embeddings: str, tally: Tally, notes: list[str]
    ) -> None:
        """`segments` are the pieces of that table."""

    @abstractmethod
    def _in_a_few_words(self, tally: Tally) -> str: ...

    @contextmanager
    def claim(self) -> Iterator[None]:
        with self.folder.claim():
            # With a name of its own, as a worker that an earlier run lost may still write.
            self._runner.shared_folder = self.folder / f"{PASSING}/{uuid.uuid4().hex}"
            try:
                yield
            finally:
                with suppress(OSError):
                    files.remove(self.folder / PASSING)

    def write(self, inputs: pd.DataFrame, shares: Shares, embeddings: str, computed: int, notes: list[str]) -> Outcome:
        """`embeddings` is the folder that holds those of the rows."""
        # An adaptation was calibrated for segments alone.
        per_speaker = self._model if self._model.per_speaker and not self._model.adaptation else None
        tables = self._tables(bool(inputs["track"].any()))
        job = PieceJob(tables, str(self._runner.shared_folder), self._format, per_speaker)
        tally, people = Tally(tables.classes), People(self._model)
        for written in self._write_pieces(job, shares, len(inputs)):
            tally.extend(written.tally)
            people.add(written.speakers)
        notes = [*notes, *tally.notes()]
        if tally.skipped == tally.inputs and not tally.statuses.keys() & {Reason.NO_SPEECH, Reason.SILENT}:
            reasons = some_of((f"{name} ({status})" for name, status in tally.first_skipped), 3)
            message = f"No input could be labelled: {counted(tally.statuses)}. Check {reasons}."
            raise ScbError(" ".join([message, *tally.notes()[:1]]))

        file_count = inputs["uri"].nunique()

        def pieces(table: str) -> list[str]:
            return [job.location(table, number) for number in range(len(shares.bounds))]

        with self.folder.publishing() as scratch:
            join_pieces(str(scratch / TABLE), pieces(LABELS), self._format)
            release_memory()
            self._summarise(scratch, inputs, pieces(SEGMENTS), embeddings, tally, notes)
            if self.with_evidence:
                join_pieces(str(scratch / f"subclips{self._format}"), pieces(SUBCLIPS), self._format)
            if per_speaker:
                write_table(str(scratch / SPEAKERS), [people.table(self._choice)])
            if kinds := [kind for kind in self._also if kind in ANNOTATIONS]:
                _annotate(scratch, kinds, inputs["uri"], (list(map(tables.decide, rows)) for rows in shares.rows()))
            summary = tally.summary() | {
                "files": file_count,
                "computed": computed,
                "notes": notes,
                "versions": versions(),
            }
            (scratch / "job.toml").write_text(self._job, "utf-8")
            write_json(scratch / SUMMARY, summary)
        return Outcome(
            summary, self._text(tally, file_count, notes, bool(per_speaker)), partial(read_labels, self._location)
        )

    def _write_pieces(self, job: PieceJob, shares: Shares, inputs: int) -> Iterator[Written]:
        runner, tasks = self._runner, enumerate(map(shares.make, shares.bounds))
        if len(shares.bounds) <= IN_PROCESS_SHARES:
            yield from map(job.write, tasks)
            return
        with runner.stage("Writing", inputs, "inputs"):
            for written in runner.in_order("write", PieceJob.write, job, tasks, [self.folder / MARKER]):
                runner.progress.advance(written.tally.inputs)
                yield written

    def _text(self, tally: Tally, file_count: int, notes: list[str], has_speakers: bool) -> str:
        labelled = sum(tally.statuses[status] for status in LABELLED)
        counts = f"Labelled {amount(labelled, 'segments')} of {amount(file_count, 'files')}"
        lines = [f"{counts}: {self._in_a_few_words(tally)}." if labelled else f"{counts}."]
        if others := {status: count for status, count in tally.statuses.items() if status not in LABELLED}:
            lines.append(f"No label: {counted(others)} (column 'status').")
        if tally.statuses[GUESS]:
            lines.append(guesses_in_words(tally.statuses[GUESS], labelled))
        if tally.normalisation:
            lines.append(f"Speaker normalisation: {counted(tally.normalisation)}.")
        if tally.unfamiliar:
            lines.append(unfamiliar_text(tally))
        written = f"Wrote {self._out}, and a summary to {self._out}.run/summary.html"
        if has_speakers:
            written += f"\nOne decision for each speaker is in {self._out}.run/{SPEAKERS}"
        if self._also:
            written += f"\nAlso in that folder: {', '.join(self._also)}"
        return paragraphs(warnings_text(notes), "\n".join(lines), written)


def read_labels(location: str) -> pd.DataFrame:
    return read_table(location, LEADING | TRAILING | TRACK)


def _annotate(scratch: Path, kinds: Sequence[str], uris: pd.Series, inputs: Iterator[list[Row]]) -> None:
    """A recording is written once its last input has passed, as a table may list its segments anywhere."""
    recordings = uris.unique().tolist()
    names = dict(zip(recordings, annotation_names(recordings), strict=True))
    unfinished: dict[str, list[Row]] = {}
    for uri, has_more, own in zip(uris, uris.duplicated(keep="last"), inputs, strict=True):
        unfinished.setdefault(uri, []).extend(own)
        if has_more:
            continue
        rows = unfinished.pop(uri)
        seconds = max(row.get("recorded") or row["end"] or 0 for row in rows)
        if not seconds:
            continue
        labelled = sorted((row for row in rows if row["label"]), key=lambda row: row["start"])
        for kind in kinds:
            suffix, writer = ANNOTATIONS[kind]
            path = scratch / kind / (names[uri] + suffix)
            path.parent.mkdir(parents=True, exist_ok=True)
            writer(path, labelled, seconds)
