"""Three-way merge of a table's answers with its annotation log.

Each row carries a revision marker: the log's revision when scb last wrote the row, and a checksum of the answer that it
wrote. A cell that differs from the checksum is an edit. A cell that matches it, but not the log, is from a stale save.
"""

import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scb_dask.corpus.labels import label_key
from scb_dask.listening.annotation_log import AnswerRecord

# It starts with letters, so that no spreadsheet converts it to a number.
MARKER_PREFIX = "rev"
CHECKSUM_LENGTH = 6


def format_marker(revision: str, answer: str) -> str:
    return f"{MARKER_PREFIX}{revision}{_compute_checksum(answer)}"


def get_marker_revision(marker: str) -> str:
    return marker[len(MARKER_PREFIX) : -CHECKSUM_LENGTH]


def matches_marker(answer: str, marker: str) -> bool:
    """Return whether `answer` is what scb wrote beside `marker`. A row with no marker had no answer."""
    return marker.endswith(_compute_checksum(answer)) if marker else not answer


def is_same_answer(first: str, second: str) -> bool:
    return first == second or label_key(first) == label_key(second)


def _compute_checksum(answer: str) -> str:
    return f"{zlib.crc32(label_key(answer).encode()):08x}"[:CHECKSUM_LENGTH]


class TableRow(NamedTuple):
    number: int
    # Identifies the row's segment.
    key: Hashable
    answer: str
    marker: str
    is_valid: bool = True


@dataclass
class Merge:
    # The merged answer by row number, without the unresolved rows.
    answers: dict[int, str] = field(default_factory=dict)
    # The rows whose answers the log lacks, in the order in which to append them.
    edits: list[TableRow] = field(default_factory=list)
    # Edits that are invalid, or that contradict another row of their segment. They stay in the table only.
    unresolved_edits: list[TableRow] = field(default_factory=list)
    # The numbers of the rows whose cell is older than the log's answer.
    stale_rows: list[int] = field(default_factory=list)
    # The numbers of the edits that replace an answer which the edited copy did not have.
    concurrent_rows: list[int] = field(default_factory=list)
    # The numbers of the rows under whose marker a later edit could be mistaken for a stale save.
    outdated_markers: set[int] = field(default_factory=set)


def merge_answers(
    rows: Iterable[TableRow], histories: Mapping[Hashable, Sequence[AnswerRecord]], revisions: Mapping[str, int]
) -> Merge:
    """`histories` has each segment's records, oldest first. `revisions` gives each revision's index in the log."""
    merge, rows_by_key = Merge(), defaultdict(list)
    for row in rows:
        rows_by_key[row.key].append(row)
    for key, segment_rows in rows_by_key.items():
        history = histories.get(key, ())
        logged_answer = history[-1].label if history else ""
        edits = [row for row in segment_rows if _is_new_edit(row, history, revisions)]
        answers = {row.number: row.answer if row in edits else logged_answer for row in segment_rows}
        distinct_answers = {label_key(answer): answer for answer in answers.values() if answer}
        if len(distinct_answers) > 1 or not all(row.is_valid for row in edits):
            merge.unresolved_edits += edits
            # An empty duplicate stays empty, or clearing one of two contradicting rows would not resolve them.
            merge.answers |= {row.number: logged_answer for row in segment_rows if row not in edits and row.answer}
            continue
        answer = next(iter(distinct_answers.values()), "")
        merge.answers |= dict.fromkeys(answers, answer)
        merge.edits += [row for row in edits if is_same_answer(row.answer, answer)]
        merge.outdated_markers |= {
            row.number for row in segment_rows if _has_outdated_marker(row, answer, history, revisions)
        }
        if is_same_answer(answer, logged_answer):
            if not any(is_same_answer(row.answer, answer) for row in segment_rows):
                merge.stale_rows += answers
        elif logged_answer:
            merge.concurrent_rows += [row.number for row in edits if not _includes_latest(row, history, revisions)]
    return merge


def _is_new_edit(row: TableRow, history: Sequence[AnswerRecord], revisions: Mapping[str, int]) -> bool:
    if not history:
        return bool(row.answer)
    # A spreadsheet that stays open saves its old markers again, with the edits that were imported from it before.
    imports = [record for record in history if record.base == row.marker]
    if imports and is_same_answer(imports[-1].label, row.answer):
        return False
    if matches_marker(row.answer, row.marker):
        # An unknown revision is from another log: the row was answered in a copy of the table.
        return bool(row.answer) and not imports and get_marker_revision(row.marker) not in revisions
    if not row.answer:
        return _includes_latest(row, history, revisions)
    if not row.marker and history[-1].base != "":
        # The markers were deleted, so only the answer shows whether the row is stale.
        return not any(is_same_answer(record.label, row.answer) for record in history)
    return True


def _has_outdated_marker(
    row: TableRow, answer: str, history: Sequence[AnswerRecord], revisions: Mapping[str, int]
) -> bool:
    if history and not (row.marker and _includes_latest(row, history, revisions)):
        return True
    return any(record.base == row.marker and not is_same_answer(record.label, answer) for record in history)


def _includes_latest(row: TableRow, history: Sequence[AnswerRecord], revisions: Mapping[str, int]) -> bool:
    """Return whether the copy in which `row` was edited had the segment's latest answer."""
    latest = history[-1]
    return latest.base == row.marker or revisions.get(get_marker_revision(row.marker), -1) >= revisions[latest.revision]
