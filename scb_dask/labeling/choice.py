"""From a model's probabilities to a label, among the classes that the user wants."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from scb_dask.corpus.labels import label_key
from scb_dask.errors import ScbError, suggestion
from scb_dask.labeling.rows import DIGITS, OK, Row

GUESS, ABSTAINED = "guess", "low confidence"
# `adapt` gives this to a segment that a listener labelled.
ANSWERED = "answered"
# The statuses of rows that have a label, and of rows that have probabilities.
LABELLED = (OK, GUESS, ANSWERED)
JUDGED = (*LABELLED, ABSTAINED)
# A confidence is a guess until it is this share of the way from chance to certainty, or this many times chance.
LEAST_SKILL, TIMES_CHANCE = 0.15, 2
# So that there is a winner even where the model gives all its belief to classes that are left out.
LEAST_PROBABILITY = 1e-300


def is_guess(confidence: float | np.ndarray, class_count: int) -> bool | np.ndarray:
    chance = 1 / class_count
    return confidence < min(chance + LEAST_SKILL * (1 - chance), TIMES_CHANCE * chance)


class Choice:
    def __init__(
        self,
        model_classes: Sequence[str],
        min_confidence: float,
        merge: Mapping[str, str],
        keep: Sequence[str] | None,
    ) -> None:
        self._min_confidence = min_confidence
        spelling = {label_key(name): name for name in model_classes}
        renamed = {_among(model_classes, old, "--merge-labels"): new for old, new in merge.items()}
        if not all(renamed.values()):
            raise ScbError("--merge-labels: a class needs a new name, as in calm=neutral.")
        # What each of the model's classes is now called.
        self.names = [
            spelling.setdefault(label_key(renamed[name]), renamed[name]) if name in renamed else name
            for name in model_classes
        ]
        kept = {_among(self.names, name, "--keep-labels") for name in keep or self.names}
        if len(kept) < 2:
            raise ScbError("--keep-labels and --merge-labels leave only one class. Keep at least two.")
        self._members = defaultdict(list)
        for position, name in enumerate(self.names):
            if name in kept:
                self._members[name].append(position)
        self.classes = list(self._members)

    def decide(self, row: Row) -> Row:
        """The row with its label, confidence and status, and with the probabilities of `classes`."""
        if row["status"] != OK:
            return row | {"label": None, "confidence": None}
        # Fading is undone for the sums. Or it would favour a merged class, merely for having more members.
        given, trust = row["probabilities"], row.get("trust", 1.0)
        odds = [
            (sum(given[position] ** (1 / trust) for position in members) + LEAST_PROBABILITY) ** trust
            for members in self._members.values()
        ]
        total = sum(odds)
        probabilities = [round(part / total, DIGITS) for part in odds]
        confidence = max(probabilities)
        decided = row | {"probabilities": probabilities, "confidence": confidence}
        if confidence < self._min_confidence:
            return decided | {"label": None, "status": ABSTAINED}
        status = GUESS if is_guess(confidence, len(odds)) else OK
        return decided | {"label": self.classes[odds.index(max(odds))], "status": status}


def _among(classes: Sequence[str], name: str, option: str) -> str:
    if name in classes:
        return name
    for known in classes:
        if label_key(known) == label_key(name):
            return known
    raise ScbError(f"{option}: the model has no class '{name}'. {suggestion(name, classes)}")
