"""One decision for each speaker of a labeling run, by a model that was trained with --per speaker."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scb_dask.labeling.choice import Choice
from scb_dask.labeling.numbers import Valuation
from scb_dask.labeling.rows import OK, Row
from scb_dask.labeling.tables import class_columns
from scb_dask.model.calibration import faded
from scb_dask.model.trained import Model


@dataclass
class Sums:
    segments: int = 0
    seconds: float = 0
    trust: float = 0
    scores: np.ndarray | float = 0
    # Why the speaker has no decision, if no segment is judged.
    status: str = OK

    def add(self, later: Sums) -> None:
        self.segments += later.segments
        self.seconds += later.seconds
        self.trust += later.trust
        self.scores += later.scores
        if later.status != OK:
            self.status = later.status


def speaker_sums(rows: Iterable[Row], model: Model) -> dict[str, Sums]:
    """Of rows as the model left them, before any choice.

    A recording with no named speaker counts as one speaker, and so does each channel that is labelled apart.
    """
    found = defaultdict[str, Sums](Sums)
    for row in rows:
        name = row["speaker"] or row["file"]
        own = Sums(status=row["status"])
        if row["status"] == OK:
            scores = model.poolable(np.array(row["values" if model.margins else "unadapted"]))
            own = Sums(1, row["end"] - row["start"], row["trust"], scores)
        found[f"{name} (channel {row['channel']})" if row["channel"] else name].add(own)
    return found


class People:
    def __init__(self, model: Model) -> None:
        self._model, self._sums = model, defaultdict[str, Sums](Sums)

    def add(self, speakers: Mapping[str, Sums]) -> None:
        for name, sums in speakers.items():
            self._sums[name].add(sums)

    def table(self, choice: Choice | None) -> pd.DataFrame:
        """`choice` is for a model of classes."""
        sums = self._sums.values()
        counts = {"segments": [own.segments for own in sums], "seconds": [round(own.seconds, 3) for own in sums]}
        if choice:
            rows = [choice.decide(self._row(own)) for own in sums]
            unknown, names = [np.nan] * len(choice.classes), class_columns(choice.classes, ["segments", "seconds"])
            first = pd.DataFrame(rows, columns=["label", "confidence"])
            last = pd.DataFrame([row.get("probabilities", unknown) for row in rows], columns=names)
        else:
            assert self._model.per_speaker and self._model.per_speaker.margins
            valuation = Valuation(self._model.classes, self._model.per_speaker.margins)
            rows = [valuation.decide(self._row(own)) for own in sums]
            first, last = valuation.numbers(rows), pd.DataFrame()
        speakers, statuses = pd.Series(list(self._sums), name="speaker"), pd.DataFrame(rows, columns=["status"])
        return pd.concat([speakers, first, statuses, last, pd.DataFrame(counts)], axis=1)

    def _row(self, sums: Sums) -> Row:
        if not sums.segments:
            return {"status": sums.status}
        trust, verdict = sums.trust / sums.segments, self._model.of_a_speaker(np.asarray(sums.scores) / sums.segments)
        if self._model.margins:
            return {"status": OK, "trust": trust, "values": verdict.tolist()}
        return {"status": OK, "trust": trust, "probabilities": faded(verdict[None], np.array([trust]))[0].tolist()}
