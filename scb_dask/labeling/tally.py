"""Counts over a labeling run, in memory that does not grow with it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from scb_dask.errors import amount, some_of
from scb_dask.labeling.choice import JUDGED, LABELLED
from scb_dask.labeling.rows import Row

LISTED = 200
NAMED_IN_A_NOTE = 3


class Tally:
    def __init__(self, classes: Sequence[str]) -> None:
        self.labels, self.seconds = Counter(dict.fromkeys(classes, 0)), 0.0
        self.statuses, self.normalisation = Counter[str](), Counter[str]()
        self.inputs = self.skipped = self.judged = self.unfamiliar = 0
        self.first_skipped: list[tuple[str, str]] = []
        self._remarks, self._first_remarked = Counter[str](), defaultdict[str, list[str]](list)

    def add(self, rows: Sequence[Row]) -> None:
        """Count one input's rows, which a `Choice` has decided."""
        file, judged = rows[0]["file"], [row for row in rows if row["status"] in JUDGED]
        self.inputs += 1
        self.judged += len(judged)
        self.statuses.update(row["status"] for row in rows)
        self.normalisation.update(row["normalisation"] for row in judged if row.get("normalisation"))
        self.unfamiliar += sum(row["unfamiliar"] for row in judged)
        if not judged:
            self.skipped += 1
            if self.skipped <= LISTED:
                self.first_skipped.append((file, rows[0]["status"]))
        for remark in {row["notes"] for row in rows} - {""}:
            self._remarks[remark] += 1
            if self._remarks[remark] <= NAMED_IN_A_NOTE:
                self._first_remarked[remark].append(file)
        for row in judged:
            if row["label"]:
                self.seconds += row["end"] - row["start"]
            if row["label"] in self.labels:
                self.labels[row["label"]] += 1

    def extend(self, later: Tally) -> None:
        """Add the counts of the inputs that come next."""
        for name in "inputs", "skipped", "judged", "unfamiliar", "seconds":
            setattr(self, name, getattr(self, name) + getattr(later, name))
        for name in "labels", "statuses", "normalisation", "_remarks":
            getattr(self, name).update(getattr(later, name))
        self.first_skipped = [*self.first_skipped, *later.first_skipped][:LISTED]
        for remark, names in later._first_remarked.items():
            self._first_remarked[remark] = [*self._first_remarked[remark], *names][:NAMED_IN_A_NOTE]

    def notes(self) -> list[str]:
        """What decoding remarked on, such as a track that was not read."""
        return [
            f"{amount(count, 'inputs')} ({some_of(dict.fromkeys(self._first_remarked[remark]))}): {remark}."
            for remark, count in sorted(self._remarks.items())[:LISTED]
        ]

    def summary(self) -> dict[str, Any]:
        return {
            "inputs": self.inputs,
            "skipped": self.skipped,
            "rows": sum(self.statuses.values()),
            "labelled": sum(self.statuses[status] for status in LABELLED),
            "labelled_seconds": round(self.seconds, 3),
            "labels": dict(self.labels),
            "statuses": dict(self.statuses),
            "unfamiliar": self.unfamiliar,
            "normalisation": dict(self.normalisation),
        }
