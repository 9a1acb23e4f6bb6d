"""Sums of speech time over a run's table, which may come in pieces. Memory grows with the groups, not the segments."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from scb_dask.labeling.aggregation import get_speech_mask
from scb_dask.labeling.choice import GUESS
from scb_dask.tables import release_memory

# Stands, among the classes, for speech that --min-confidence left with no label. No class has an empty name.
NO_LABEL = ""
TIMELINE_ROWS = 1500
# Partial sums are added up once there are so many, so that a value that recurs in every piece is kept once.
MOST_PARTS = 50
READ_BY_SUMMARY = [
    "file",
    "uri",
    "start",
    "end",
    "label",
    "confidence",
    "status",
    "unfamiliar",
    "normalisation",
    "speaker",
]


@dataclass
class Groups:
    """A row for each recording, speaker or value of a column."""

    names: pd.Index
    segments: np.ndarray
    # Of shape (group, class), with NO_LABEL last.
    seconds: np.ndarray
    guessed_seconds: np.ndarray

    @property
    def speech(self) -> np.ndarray:
        return self.seconds.sum(axis=1)

    @property
    def shares(self) -> np.ndarray:
        """NaN for a group with no speech."""
        with np.errstate(invalid="ignore"):
            return self.seconds / self.speech[:, None]

    def __getitem__(self, rows: slice) -> Groups:
        return Groups(self.names[rows], self.segments[rows], self.seconds[rows], self.guessed_seconds[rows])


class GroupSums(NamedTuple):
    """Sums for some groups. A hash stands for each group, as grouping a million names takes several times the room."""

    keys: np.ndarray
    names: pd.Series
    values: np.ndarray


class SpeechTime:
    def __init__(self, classes: Sequence[str], columns: Sequence[str]) -> None:
        """`columns` are those to sum by, besides `file`."""
        self.classes = pd.Index([*classes, NO_LABEL])
        self.segments, self.seconds = np.zeros(len(self.classes), int), np.zeros(len(self.classes))
        self.guessed_seconds, self.unfamiliar = 0.0, 0
        self.statuses, self.normalisation = Counter[str](), Counter[str]()
        # The first labelled rows of the recording with the most of them in a row.
        self.timeline = pd.DataFrame()
        self._last_recording = pd.DataFrame()
        self._parts: dict[str, list[GroupSums]] = {column: [] for column in ["file", *columns]}
        self._first_statuses: list[pd.Series] = []

    def add(self, piece: pd.DataFrame) -> None:
        piece = piece.reset_index(drop=True)
        labels = _text(piece["label"])
        is_speech = get_speech_mask(piece)
        lengths = np.where(is_speech, piece["end"] - piece["start"], 0)
        positions = self.classes.get_indexer(labels)
        seconds = np.zeros((len(piece), len(self.classes)))
        seconds[np.arange(len(piece)), positions] = lengths
        guessed = np.where(piece["status"] == GUESS, lengths, 0)
        self.segments += np.bincount(positions[is_speech], minlength=len(self.classes))
        self.seconds += seconds.sum(axis=0)
        self.guessed_seconds += guessed.sum()
        self.statuses.update(_text(piece["status"]).value_counts().to_dict())
        if "unfamiliar" in piece:
            self.unfamiliar += int(piece["unfamiliar"][is_speech].sum())
        if "normalisation" in piece:
            kinds = _text(piece["normalisation"][is_speech])
            self.normalisation.update(kinds[kinds != ""].value_counts().to_dict())
        values = np.column_stack([is_speech, guessed, seconds])
        for column, parts in self._parts.items():
            parts.append(_added([GroupSums(_keys(piece, column), _text(piece[column]), values)]))
            if len(parts) > MOST_PARTS:
                parts[:] = [_added(parts)]
        others = piece[~is_speech]
        self._first_statuses.append(_text(others["status"]).groupby(_text(others["file"]), sort=False).first())
        self._follow_recordings(piece.loc[labels != NO_LABEL, ["file", "start", "end", "label", "confidence"]])

    def by(self, column: str) -> Groups:
        parts = self._parts[column]
        parts[:] = [_added(parts)]
        release_memory()
        _, names, values = parts[0]
        return Groups(pd.Index(names), values[:, 0].astype(int), values[:, 2:], values[:, 1])

    def reasons(self, files: pd.Index) -> pd.Series:
        """Why each of these recordings has no speech."""
        statuses = pd.concat(self._first_statuses)
        return statuses[~statuses.index.duplicated()][files]

    def _follow_recordings(self, rows: pd.DataFrame) -> None:
        if rows.empty:
            return
        rows = pd.concat([self._last_recording, rows.assign(file=_text(rows["file"]))], ignore_index=True)
        busiest = rows["file"].value_counts(sort=False).idxmax()
        self.timeline = max(self.timeline, rows[rows["file"] == busiest][:TIMELINE_ROWS].copy(), key=len)
        self._last_recording = rows[rows["file"] == rows["file"].iloc[-1]][:TIMELINE_ROWS].copy()


def _text(column: pd.Series) -> pd.Series:
    return column.astype("str").fillna("")


def _keys(piece: pd.DataFrame, column: str) -> np.ndarray:
    """A recording is its `uri`, as on the browsing page: two tables may give two files one name, or one file two."""
    key_column = "uri" if column == "file" and "uri" in piece else column
    return pd.util.hash_pandas_object(_text(piece[key_column]), index=False).to_numpy()


def _added(parts: Sequence[GroupSums]) -> GroupSums:
    """In the order in which the groups first occur."""
    groups, keys = pd.factorize(np.concatenate([part.keys for part in parts]))
    values, first = np.zeros((len(keys), parts[0].values.shape[1])), 0
    for part in parts:
        np.add.at(values, groups[first : first + len(part.keys)], part.values)
        first += len(part.keys)
    names = pd.concat([part.names for part in parts], ignore_index=True)
    if len(keys) < len(names):
        names = names.iloc[np.unique(groups, return_index=True)[1]]
    return GroupSums(keys, names, values)
