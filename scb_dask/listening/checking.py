"""From what listeners typed to classes. A slip must not become a class, and a deliberate new class must."""

from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from scb_dask import files, limits
from scb_dask.corpus.labels import label_key
from scb_dask.corpus.spelling import brief
from scb_dask.errors import ScbError, amount, some_of
from scb_dask.labeling.choice import Choice
from scb_dask.listening.answer_text import CANT_TELL, NOT_SPEECH, AnswerParser, find_name_problem
from scb_dask.listening.logged_table import format_rows
from scb_dask.listening.population import Population
from scb_dask.listening.run import Run
from scb_dask.listening.segment_matching import NO_SEGMENT
from scb_dask.listening.tickets import read_ticket
from scb_dask.model.file import read_model
from scb_dask.model.trained import Model
from scb_dask.ready_made import locate_model

# With fewer, a fit is as likely to harm as to help, and no interval says anything.
LEAST_ANSWERS = 20
LEAST_OF_A_NEW_CLASS = 2
# Names that are this alike, or that start alike as "happy" and "happiness" do, are taken for one.
ALIKE, SAME_START = 0.75, 4
# Answering in the order of the draw gives one block of answered rows for each draw, part or skipped segment.
MAX_ANSWERED_BLOCKS = 7


class TooFewAnswers(ScbError):
    def __init__(self, message: str, answer_count: int = 0) -> None:
        super().__init__(message)
        self.answer_count = answer_count


class Checked(NamedTuple):
    # By segment: a class, CANT_TELL or NOT_SPEECH.
    answers: pd.Series
    # The run's classes, then those that only listeners gave.
    classes: list[str]
    notes: list[str]


def read_run_model(run: Run, model_path: str | None) -> Model:
    """Return the model that gave the run's labels. `model_path` is that of --model."""
    location = locate_model(model_path or run.facts.model)
    if not files.exists(location) or files.is_folder(location) or files.checksum(location) != run.facts.model_checksum:
        raise ScbError(
            f"{location} is not, or no longer, the model that gave {run.labels}. "
            "Name that model with scb adapt's --model, or run scb label again."
        )
    return read_model(location)


def map_model_classes(model: Model, run: Run) -> dict[str, str]:
    """Return what the run calls each of the model's classes."""
    choice = Choice(model.classes, 0, run.facts.merge_labels, run.facts.keep_labels)
    return dict(zip(model.classes, choice.names, strict=True))


def select_judged_rows(name: str, rows: pd.DataFrame, population: Population) -> pd.DataFrame:
    """Return an `AnswerSheet`'s rows, with NO_SEGMENT for a segment that the model did not classify."""
    if (rows["label"] != "").sum() > limits.MOST_ANSWERS:
        raise ScbError(f"{name} is past the limit of {limits.MOST_ANSWERS:,} answers. Use scb train for so many.")
    first = population.first[rows["segment"].to_numpy(int)]
    is_judged = (rows["segment"] != NO_SEGMENT) & (population.seconds[first] > 0)
    return rows.assign(segment=np.where(is_judged, first, NO_SEGMENT))


def validate_answers(
    name: str, rows: pd.DataFrame, classes: Sequence[str], renamed: Mapping[str, str], new_classes: Sequence[str]
) -> Checked:
    """`rows` are from `select_judged_rows`, `renamed` from `map_model_classes`, and `new_classes` from --new-labels."""
    for entry in new_classes:
        if entry not in (*classes, *renamed) and (problem := find_name_problem(entry)):
            raise ScbError(f"--new-labels: '{brief(entry, 20)}' {problem}. Choose another name.")
    known = {label_key(old): now for old, now in [*((entry, entry) for entry in new_classes), *renamed.items()]}
    known |= {label_key(entry): entry for entry in [*renamed.values(), *classes]}
    parser = AnswerParser([*new_classes, *renamed, *known.values()])
    rows = rows.assign(label=[known.get(label_key(text)) or parser.parse_answer(text) for text in rows["label"]])
    notes = _describe_answer_order(rows)
    rows = rows[rows["label"] != ""]
    notes += _describe_unmatched_rows(name, rows)
    rows = rows[rows["segment"] != NO_SEGMENT]
    _validate_answer_text(name, rows["label"], parser)
    rows["label"] = _with_new_classes(name, rows["label"], list(dict.fromkeys(known.values())))
    answers = _one_for_each(name, rows)
    given = answers[~answers.isin([CANT_TELL, NOT_SPEECH])]
    if len(given) < LEAST_ANSWERS:
        raise TooFewAnswers(
            f"{name} has {amount(len(given), 'answers')} with a class, and adapting needs at least {LEAST_ANSWERS}. "
            "Answer more with scb review, or draw more with scb sample.",
            len(given),
        )
    added = sorted(set(given) - set(classes))
    if len(classes) + len(added) > limits.MOST_CLASSES:
        raise ScbError(f"{name} brings the classes past the limit of {limits.MOST_CLASSES}. Give fewer of your own.")
    if added:
        counts = some_of((f"{brief(entry)} ({amount((given == entry).sum(), 'answers')})" for entry in added), 10)
        notes.append(f"The answers add to the classes: {counts}.")
    return Checked(answers, [*classes, *added], notes)


def _describe_unmatched_rows(name: str, rows: pd.DataFrame) -> list[str]:
    """Return a note on the answered rows that are left out. Raises if that is because the labels are the wrong ones."""

    def list_rows(selection: pd.DataFrame) -> str:
        return some_of((f"row {number} ({brief(file)})" for number, file in selection["file"].items()), 3)

    notes, matched_count = [], (rows["segment"] != NO_SEGMENT).sum()
    if len(other_audio := rows[rows["has_other_audio"]]):
        if matched_count < LEAST_ANSWERS:
            raise ScbError(
                f"{name} answers other audio than these labels have under the same file names: "
                f"{list_rows(other_audio)}. Give the labels that it was drawn from. If the recordings were only "
                "converted, delete its columns 'labels' and 'ticket', and its rows are matched by name and time."
            )
        notes.append(
            f"Left out {amount(len(other_audio), 'answers')} for other audio than the labels have under the same file "
            f"name: {list_rows(other_audio)}."
        )
    if len(missing := rows[(rows["segment"] == NO_SEGMENT) & ~rows["has_other_audio"]]):
        where = list_rows(missing)
        if not matched_count:
            raise ScbError(f"{name} answers other segments than these labels have: {where}. Give its own labels.")
        notes.append(f"Left out {amount(len(missing), 'answers')} for segments that the labels lack: {where}.")
    return notes


def _describe_answer_order(rows: pd.DataFrame) -> list[str]:
    """Return a note if the answered rows are scattered over the order of the draw."""
    is_answered_by_index = sorted(
        (ticket.round.series, ticket.draw_index, bool(label))
        for ticket, label in zip(map(read_ticket, rows["ticket"]), rows["label"], strict=True)
        if ticket and ticket.draw_index is not None
    )
    if sum(is_answered for is_answered, _ in groupby(row[-1] for row in is_answered_by_index)) <= MAX_ANSWERED_BLOCKS:
        return []
    return [
        "The rows were not answered in the order of the draw. If they were sorted or chosen, the estimates are biased: "
        "answer the remaining rows, or go on with scb review, which asks in that order."
    ]


def _validate_answer_text(name: str, labels: pd.Series, parser: AnswerParser) -> None:
    problems = [
        f"'{brief(answer, 20)}' in {format_rows(labels.index[labels == answer])} {problem}"
        for answer in labels.unique()
        if (problem := parser.find_problem(answer))
    ]
    if problems:
        raise ScbError(
            f"{name} has invalid answers: {'; '.join(problems[:4])}{'; and more' if problems[4:] else ''}. "
            "Correct or empty these cells. A number becomes a class only with --new-labels."
        )


def _with_new_classes(name: str, labels: pd.Series, known: list[str]) -> pd.Series:
    """Each new class in its commonest spelling."""
    unknown = labels[~labels.isin([*known, CANT_TELL, NOT_SPEECH])]
    doubts, spellings = [], dict[str, str]()
    for _, own in sorted(unknown.groupby(unknown.map(label_key)), key=lambda group: -len(group[1])):
        text, meant = own.mode()[0], _alike(own.iloc[0], [*known, CANT_TELL, NOT_SPEECH])
        if meant or len(own) < LEAST_OF_A_NEW_CLASS:
            rows = format_rows(own.index)
            doubts.append(f"'{brief(text)}' in {rows}" + (f" (did you mean '{meant}'?)" if meant else ""))
        else:
            known.append(text)
            spellings |= dict.fromkeys(own, text)
    if doubts:
        raise ScbError(
            f"{name} has unknown answers: {some_of(doubts)}. The classes are {some_of(known, 12)}. "
            "Correct the answers, or name a class of your own with --new-labels."
        )
    return labels.replace(spellings)


def _alike(text: str, known: Sequence[str]) -> str | None:
    key, scores = label_key(text), {}
    for entry in known:
        ratio = SequenceMatcher(None, key[:100], label_key(entry)).ratio()
        if ratio >= ALIKE or label_key(entry).startswith(key[:SAME_START]):
            scores[entry] = ratio
    return max(scores, key=lambda entry: scores[entry], default=None)


def _one_for_each(name: str, rows: pd.DataFrame) -> pd.Series:
    """One listener's class counts for more than another's doubt."""
    is_doubt = rows["label"] == CANT_TELL
    rows = rows[~(is_doubt & rows["segment"].isin(rows["segment"][~is_doubt]))].drop_duplicates(["segment", "label"])
    conflicts = [
        " and ".join(f"'{brief(label)}' in row {row}" for row, label in own["label"].items())
        + f" ({brief(own['file'].iloc[0])} at {own['start'].iloc[0]:g} s)"
        for _, own in rows[rows.duplicated("segment", keep=False)].groupby("segment")
    ]
    if conflicts:
        raise ScbError(f"{name} has conflicting answers for one segment: {some_of(conflicts, 3)}. Keep one of each.")
    return rows.set_index("segment")["label"].sort_index()
