"""The table that `scb sample` wrote, as questions for the page."""

import posixpath
from functools import cached_property

import pandas as pd

from scb_dask import files
from scb_dask.errors import ScbError, explaining_system_errors
from scb_dask.listening.annotation_log import PAGE_SOURCE
from scb_dask.listening.answers import AnswerSheet
from scb_dask.listening.checking import (
    LEAST_ANSWERS,
    TooFewAnswers,
    map_model_classes,
    read_run_model,
    select_judged_rows,
    validate_answers,
)
from scb_dask.listening.label_table import open_unedited_run
from scb_dask.listening.population import population_of
from scb_dask.listening.review.answering import NextStep, Question, Questions, format_command, format_path
from scb_dask.listening.run import SEGMENTS, clip_of, relative
from scb_dask.listening.sampling import replay_draws
from scb_dask.listening.segment_matching import NO_SEGMENT, hash_recording
from scb_dask.listening.tickets import Ticket, read_ticket


class SampledQuestions(Questions):
    def __init__(self, path: str) -> None:
        self.table = self.sheet = AnswerSheet(path)
        self.sheet.check_writable()
        self.title, self.classes = posixpath.basename(format_path(path)), self.sheet.run.classes
        self._path, self._labels = format_path(path), format_path(relative(self.sheet.run.labels, files.locate(".")))
        # By question key.
        self._segments: dict[str, int] = {}
        self._tickets: dict[str, Ticket | None] = {}
        self._replayed_indices: dict[int, int] | None = None
        # The numbers of the rows that are no segment of the run.
        self.strays: list[int] = []

    def read(self) -> list[Question]:
        """Return the questions in the order of the draw, however the table is sorted."""
        self.sheet.synchronise()
        notes, rows = self.sheet.notes, self.sheet.read()
        self.strays = rows.index[rows["segment"] == NO_SEGMENT].tolist()
        rows = self._sort_by_draw(rows.drop(self.strays))
        answers = self._resolve_answers(zip(rows.index, rows["segment"], rows["label"], strict=True), notes)
        rows = rows.drop_duplicates("segment")
        # The audio comes from the run, so a row that was edited to name another file plays nothing.
        segments = self.sheet.matcher.segments.loc[rows["segment"]]
        # A clip id outlasts a new run of `label` and a move of the run's directory, as an index does not.
        self._segments = dict(zip(segments["clip_id"], rows["segment"], strict=True))
        self._tickets = dict(zip(segments["clip_id"], map(read_ticket, rows["ticket"]), strict=True))
        return [
            Question(segment["clip_id"], posixpath.basename(segment["file"]), clip_of(segment), answers[index])
            for index, segment in zip(segments.index, segments.to_dict("records"), strict=True)
        ]

    def write(self, key: str, answer: str) -> None:
        self.sheet.write(self._segments[key], answer)

    def validate_audio(self, question: Question) -> None:
        ticket, uri = self._tickets.get(question.key), question.clip.uri
        if not ticket or not ticket.recording_hash or hash_recording(uri) in ("", ticket.recording_hash):
            return
        # A run that is newer than the file was matched to the table by its audio.
        run_time, recording_time = map(_get_modification_time, (f"{self.sheet.run.folder}/{SEGMENTS}", uri))
        if recording_time > run_time:
            raise ScbError(
                f"Cannot play {format_path(uri)}: it has changed since it was labelled. "
                "Put the labelled recording back, or run scb label again."
            )

    def get_next_step(self) -> NextStep:
        """Apply the checks of `adapt`, so that its command is offered only if it will be accepted."""
        parser, rows = self.sheet.parser, self.sheet.read()
        # A class that was named on the page is deliberate, however rare or like another it is.
        page_answers = {record.label for record in self.sheet.list_logged_answers() if record.source == PAGE_SOURCE}
        new_classes = sorted(filter(parser.is_new_class, page_answers & set(map(parser.parse_answer, rows["label"]))))
        run, population = self.sheet.run, population_of(self.sheet.run)
        try:
            with explaining_system_errors():
                open_unedited_run(self._labels)
                rows = select_judged_rows(self._path, rows, population)
                validate_answers(self._path, rows, run.classes, self._renamed_classes, new_classes)
        except TooFewAnswers as error:
            shortage = f"Adapting needs {LEAST_ANSWERS} answers with a class, and there are {error.answer_count}."
            if not (undrawn_count := len(set(population.members) - set(rows["segment"]))):
                return NextStep(f"{shortage} These labels have no more segments: label more recordings.", "")
            count = min(LEAST_ANSWERS, undrawn_count)
            command = format_command("sample", self._labels, count=str(count), out=self._path)
            return NextStep(shortage, command)
        except ScbError as error:
            return NextStep(str(error), "")
        stem, suffix = posixpath.splitext(self._labels)
        options = {"answers": self._path, "out": f"{stem}-adapted{suffix}", "new_labels": ",".join(new_classes)}
        return NextStep("", format_command("adapt", self._labels, **options))

    @cached_property
    def _renamed_classes(self) -> dict[str, str]:
        return map_model_classes(read_run_model(self.sheet.run, None), self.sheet.run)

    def _sort_by_draw(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Rows with no ticket come last, in the table's order."""
        tickets = dict(zip(rows.index, map(read_ticket, rows["ticket"]), strict=True))
        unindexed = [ticket for ticket in tickets.values() if ticket and ticket.draw_index is None]
        if unindexed and self._replayed_indices is None:
            self._replayed_indices = replay_draws(self.sheet.run, unindexed)
        replayed_indices = self._replayed_indices or {}

        def get_sort_key(number: int) -> tuple[int, int, str]:
            if not (ticket := tickets[number]):
                return 3, number, ""
            if ticket.draw_index is not None:
                return 2, ticket.draw_index, rows["ticket"][number].lower()
            # A ticket starts with a hash, so their order is as random as that of the draw.
            index = replayed_indices.get(rows["segment"][number])
            return (1, 0, rows["ticket"][number].lower()) if index is None else (0, index, "")

        return rows.loc[sorted(tickets, key=get_sort_key)]


def _get_modification_time(location: str) -> float:
    system, path = files.filesystem(location)
    return system.modified(path).timestamp()
