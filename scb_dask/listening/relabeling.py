"""Label a run's segments again from what `label` kept, and put the answers in."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from scb_dask.errors import Reason
from scb_dask.labeling.choice import ABSTAINED, ANSWERED, GUESS, is_guess
from scb_dask.labeling.embeddings import read_embeddings
from scb_dask.labeling.rows import DIGITS, OK
from scb_dask.labeling.tables import PROBABILITY, SEGMENT, unadapted_columns
from scb_dask.listening.answer_text import NOT_SPEECH
from scb_dask.listening.run import Run, RunFacts
from scb_dask.model.adaptation import Adaptation, from_bytes


class Batch(NamedTuple):
    """Segments whose embeddings are in one file."""

    file: str
    rows: np.ndarray
    segments: np.ndarray
    unadapted: np.ndarray


class Kept:
    """What `label` kept of a run's segments."""

    def __init__(self, run: Run, outputs: int) -> None:
        self.folder = f"{run.folder}/{run.facts.embeddings}"
        self._table = run.segments(["embedding_file", "embedding_row", *unadapted_columns(outputs)])
        self.unadapted = self._table[unadapted_columns(outputs)].to_numpy()

    def batches(self, segments: np.ndarray) -> list[Batch]:
        places = self._table[["embedding_file", "embedding_row"]].iloc[segments]
        rows = places["embedding_row"].to_numpy(int)
        return [
            Batch(str(file), rows[own], segments[own], self.unadapted[segments[own]])
            for file, own in places.groupby("embedding_file").indices.items()
        ]

    def embeddings(self, segments: np.ndarray) -> np.ndarray:
        found: dict[int, np.ndarray] = {}
        for batch in self.batches(segments):
            found |= dict(zip(batch.segments, read_embeddings(self.folder, batch.file)[batch.rows], strict=True))
        return np.array([found[segment] for segment in segments])


@dataclass
class RelabelJob:
    adaptation: Adaptation
    folder: str

    def probabilities(self, batches: list[Batch]) -> np.ndarray:
        return np.concatenate([self._of_batch(batch) for batch in batches])

    def _of_batch(self, batch: Batch) -> np.ndarray:
        return self.adaptation(batch.unadapted, from_bytes(read_embeddings(self.folder, batch.file)[batch.rows]))


def relabelled(run: Run, facts: RunFacts, adapted: np.ndarray, answers: pd.Series) -> Iterator[pd.DataFrame]:
    """The pieces of the new run's segments. `adapted` has a row for each of the old run's, and `answers` for some."""
    classes = pd.Index(facts.classes)
    for piece in run.pieces([*SEGMENT, *run.by_columns]):
        answer = answers.reindex(piece.index)
        given = classes.get_indexer(pd.Index(answer))
        is_answered, is_not_speech = given >= 0, (answer == NOT_SPEECH).to_numpy()
        probabilities = adapted[piece.index]
        probabilities[is_answered] = np.eye(len(classes))[given[is_answered]]
        probabilities[is_not_speech] = np.nan
        confidence = probabilities.max(axis=1).round(DIGITS)
        is_unjudged, abstains = np.isnan(confidence), confidence < facts.min_confidence
        # As `Choice.decide`, for many rows at once.
        status = np.select(
            [is_not_speech, is_unjudged, is_answered, abstains, is_guess(confidence, len(classes))],
            [str(Reason.NO_SPEECH), piece["status"].to_numpy(), ANSWERED, ABSTAINED, GUESS],
            OK,
        )
        label = pd.Series(classes[probabilities.argmax(axis=1)], piece.index).mask(is_unjudged | abstains)
        by_class = dict(zip(PROBABILITY + classes, probabilities.round(DIGITS).T, strict=True))
        yield piece.assign(label=label, confidence=confidence, status=pd.array(status, "str"), **by_class)
