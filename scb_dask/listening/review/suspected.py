"""A study's suspicious clips, as questions for the page."""

import posixpath

from scb_dask import files
from scb_dask.corpus.labels import in_order
from scb_dask.listening.review.answering import NextStep, Question, Questions, format_command, format_path
from scb_dask.listening.run import clip_of
from scb_dask.listening.suspects import HEARD, KEY, open_corrections, read_suspects


class SuspectedQuestions(Questions):
    def __init__(self, suspects: str, out: str) -> None:
        clips, listed = read_suspects(files.locate(suspects))
        self.table = self.corrections = open_corrections(files.locate(out), clips, listed)
        self._path = format_path(out)
        self.title, self.classes = posixpath.basename(self._path), in_order(filter(None, clips["label"]))
        self._clips = dict(zip(listed, map(clip_of, clips.loc[listed].to_dict("records")), strict=True))

    def read(self) -> list[Question]:
        """A file's name often holds its label, so the page shows a number."""
        self.corrections.synchronise()
        notes, rows = self.corrections.notes, self.corrections.read()
        rows = rows[rows[KEY].isin(self._clips)]
        answers = self._resolve_answers(zip(rows.index, rows[KEY], rows[HEARD], strict=True), notes)
        return [
            Question(key, f"suspect {number}", clip, answers[key])
            for number, (key, clip) in enumerate(self._clips.items(), 1)
            if key in answers
        ]

    def write(self, key: str, answer: str) -> None:
        self.corrections.write_answers({key: answer})

    def get_next_step(self) -> NextStep:
        return NextStep("", format_command("search", self._path, out="corrected-run"))
