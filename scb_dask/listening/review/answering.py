"""The page that plays segments one by one and takes an answer for each. It does not know why these were chosen."""

import shlex
import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from scb_dask import files, limits
from scb_dask.audio.clip import Clip
from scb_dask.corpus.labels import label_key
from scb_dask.corpus.spelling import brief
from scb_dask.errors import ScbError
from scb_dask.listening.answer_merge import is_same_answer
from scb_dask.listening.answer_text import CANT_TELL, MAX_NAME_LENGTH, NOT_SPEECH, AnswerParser, find_name_problem
from scb_dask.listening.logged_table import LoggedTable, format_rows
from scb_dask.listening.review.server import Action


class Question(NamedTuple):
    """All that the page learns of a segment. So there is no place for a model's label."""

    # It stays the same however the table is sorted, and holds no slash.
    key: str
    name: str
    clip: Clip
    # Empty until there is one.
    answer: str


class NextStep(NamedTuple):
    """What to do once every segment has an answer. Either part may be empty."""

    # What is missing, or wrong.
    message: str
    command: str


class Questions(ABC):
    """A table of segments to hear, which others may change at any time."""

    title: str
    classes: list[str]
    table: LoggedTable
    # From the latest `read`: what it repaired, and what is wrong with the table's cells.
    notes: Sequence[str] = ()
    problems: Sequence[str] = ()

    @abstractmethod
    def read(self) -> list[Question]:
        """Synchronise the table with its log, and return the questions in the order in which to ask them."""

    @abstractmethod
    def write(self, key: str, answer: str) -> None:
        """Change one answer and nothing else. It is on disk when this returns."""

    @abstractmethod
    def get_next_step(self) -> NextStep: ...

    def validate_audio(self, question: Question) -> None:  # noqa: B027
        """Raise ScbError if the question's recording is known to have been replaced."""

    @property
    def afterwards(self) -> str:
        """The next step on one line, for a terminal."""
        message, command = self.get_next_step()
        return "  # ".join(filter(None, [command, message]))

    def _resolve_answers(self, rows: Iterable[tuple[int, Hashable, str]], notes: list[str]) -> dict[Hashable, str]:
        """From (row number, key, cell) to one answer for each key. An invalid or contradicted one is asked again."""
        parser, rows_by_key = self.table.parser, defaultdict[Hashable, dict[int, str]](dict)
        for number, key, text in rows:
            rows_by_key[key][number] = parser.parse_answer(text)
        answers, invalid_rows, conflicting_rows = {}, list[int](), list[int]()
        for key, row_answers in rows_by_key.items():
            # A class counts for more than CANT_TELL.
            answer, *others = sorted(row_answers.values(), key=lambda text: (not text, text == CANT_TELL))
            if invalid := [number for number, text in row_answers.items() if parser.find_problem(text)]:
                answer, invalid_rows = "", invalid_rows + invalid
            elif any(other not in ("", CANT_TELL) and not is_same_answer(other, answer) for other in others):
                answer, conflicting_rows = "", [*conflicting_rows, *row_answers]
            answers[key] = answer
        self.notes = notes
        self.problems = [
            f"{self.title} has {problem} in {format_rows(numbers)}. Correct that in the table, or answer again here."
            for problem, numbers in (("an invalid answer", invalid_rows), ("conflicting answers", conflicting_rows))
            if numbers
        ]
        return answers


def format_path(location: str) -> str:
    """Return a path that a command line does not take for a flag."""
    path = files.printable(files.local_path(location))
    return f"./{path}" if path.startswith("-") else path


def format_command(command: str, argument: str, **options: str) -> str:
    """Return a shell command. Options with an empty value are left out."""
    words = ["scb", command, argument]
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value:
            words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
    return shlex.join(words)


class AnsweringPage:
    html = "listen.html"

    def __init__(self, questions: Questions, colours: Callable[[Sequence[str]], Mapping[str, str]]) -> None:
        self._source, self._colours, self._lock = questions, colours, threading.RLock()
        self._version, self._questions = "", dict[str, Question]()
        # By `label_key`: how each class is spelt. A class's index here decides its shortcut key.
        self._classes: dict[str, str] = {}
        self._notes: Sequence[str] = ()
        self.readers: Mapping[str, Action] = {"sheet": self._sheet}
        self.writers: Mapping[str, Action] = {"answer": self._answer}
        self._refresh()

    def clip(self, key: str) -> Clip | None:
        if question := self._questions.get(key):
            self._source.validate_audio(question)
        return question.clip if question else None

    def progress(self) -> tuple[int, int]:
        """How many have an answer, and how many there are."""
        self._refresh()
        return sum(bool(question.answer) for question in self._questions.values()), len(self._questions)

    def _refresh(self) -> None:
        with self._lock:
            table = self._source.table
            # A write that failed is tried again.
            version = str(time.monotonic()) if table.has_pending_write else table.get_version()
            if version != self._version:
                self._read()
                self._version = version

    def _read(self) -> None:
        had_pending_write, questions = self._source.table.has_pending_write, self._source.read()
        if self._source.notes or had_pending_write:
            self._notes = self._source.notes
        # The log only grows, so its order gives each class the same index after a restart.
        for name in [*self._source.classes, *(record.label for record in self._source.table.list_logged_answers())]:
            self._add_class(name)
        self._questions = {question.key: self._register_answer(question) for question in questions}

    def _add_class(self, name: str) -> None:
        is_valid = name in self._source.classes or not self._source.table.parser.find_problem(name)
        if name not in ("", CANT_TELL, NOT_SPEECH) and is_valid:
            self._classes.setdefault(label_key(name), name)

    def _register_answer(self, question: Question) -> Question:
        """Return the question with its answer in the class's spelling. An answer that is no class yet becomes one."""
        self._add_class(question.answer)
        return question._replace(answer=self._classes.get(label_key(question.answer), question.answer))

    def _list_classes_in_use(self) -> set[str]:
        answers = {question.answer for question in self._questions.values()}
        return {*self._source.classes, *answers.intersection(self._classes.values())}

    def _sheet(self, asked: Mapping[str, str]) -> dict[str, Any] | None:
        """Nothing, if the page already has this version."""
        with self._lock:
            self._refresh()
            return None if asked.get("unless") == self._version else self._state()

    def _state(self) -> dict[str, Any]:
        colours, classes_in_use = self._colours(list(self._classes.values())), self._list_classes_in_use()
        is_finished = all(question.answer for question in self._questions.values())
        next_step = self._source.get_next_step() if is_finished else NextStep("", "")
        return {
            "version": self._version,
            "title": self._source.title,
            "afterwards": next_step.command,
            "missing": next_step.message,
            "notes": [*self._notes, *self._source.problems],
            "classes": [
                {"name": name, "colour": colour, "shortcut_index": index}
                for index, (name, colour) in enumerate(colours.items())
                if name in classes_in_use
            ][: limits.MOST_CLASSES],
            "unsure": CANT_TELL,
            "not_speech": NOT_SPEECH,
            "longest_name": MAX_NAME_LENGTH,
            "segments": list(map(_described, self._questions.values())),
        }

    def _answer(self, asked: Mapping[str, str]) -> dict[str, Any]:
        """Change an answer from `before` to `after`. If someone has given a third meanwhile, theirs stays."""
        if not asked.keys() >= {"key", "before", "after"}:
            raise ScbError("The request is incomplete. Load the page again.")
        with self._lock, self._source.table.hold_lock():
            self._notes = ()
            # A file's times can be too coarse to show a change of a moment ago.
            self._read()
            question = self._questions.get(asked["key"])
            if question is None:
                raise ScbError(f"{self._source.title} no longer has this segment.")
            answer = AnswerParser(self._classes.values()).parse_answer(asked["after"])
            if asked["after"].strip() and answer not in (CANT_TELL, NOT_SPEECH, *self._list_classes_in_use()):
                self._validate_new_class(answer or asked["after"].strip())
            # It equals `after` already if the server died between writing and replying.
            saved = question.answer in (asked["before"], answer, "")
            if saved and question.answer != answer:
                self._source.write(question.key, answer)
                self._notes = self._source.table.notes or self._notes
                self._questions[question.key] = self._register_answer(question._replace(answer=answer))
                if self._source.problems:
                    self._read()
            return {"saved": saved, "sheet": self._state()}

    def _validate_new_class(self, name: str) -> None:
        parser = self._source.table.parser
        problem = find_name_problem(name) or parser.find_problem(name)
        if not parser.parse_answer(name):
            problem = "stands for a missing value"
        elif "," in name and label_key(name) not in self._classes:
            problem = "has a comma, which separates the names in --new-labels"
        if problem:
            raise ScbError(f"The class name '{brief(name, 20)}' {problem}. Choose another.")
        if len(self._list_classes_in_use()) >= limits.MOST_CLASSES:
            raise ScbError(f"The limit is {limits.MOST_CLASSES} classes. Choose one of those that there are.")


def _described(question: Question) -> dict[str, Any]:
    clip = question.clip
    place = {"start": clip.start, "end": clip.end, "channel": clip.channel}
    return {"key": question.key, "name": question.name, "answer": question.answer} | place
