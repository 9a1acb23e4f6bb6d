"""A store as the source of labels, with no audio."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from scb_dask import files
from scb_dask.cluster.runner import Runner
from scb_dask.cluster.threads import on_threads
from scb_dask.features.measuring import columns_for
from scb_dask.features.sets import FeatureSet
from scb_dask.labeling.embeddings import keep_embeddings, with_places
from scb_dask.labeling.rows import Hearing, voice
from scb_dask.labeling.shares import ROWS_PER_SHARE, Shares, StoredShare
from scb_dask.method.blocks import CLIPS_PER_READ, clips_at_once
from scb_dask.model import prediction
from scb_dask.model.file import save_model
from scb_dask.model.trained import Model
from scb_dask.store import layout
from scb_dask.store.layout import Store
from scb_dask.store.rows import StoredFeatures
from scb_dask.workflows.store_array import as_array
from scb_dask.workflows.storing import statuses

NOT_STORED = "not in the store"
# Up to this many sub-clips are judged sooner than workers start and import dask-ml.
IN_PROCESS_SUBCLIPS = 20_000
# This process uses all of its machine's cores too.
TIMES_AS_MANY_WITH_NO_CLUSTER = 5
BLOCKS_AT_ONCE = 64
LEAST_SEGMENTS_PER_TASK = 250


@dataclass
class StoredJob:
    model: Model
    location: str
    sets: Sequence[FeatureSet]
    with_evidence: bool
    # The folder in which to keep what `adapt` needs.
    embeddings: str | None = None

    @property
    def columns(self) -> np.dtype:
        columns = prediction.columns(self.model, self.with_evidence)
        return with_places(columns) if self.embeddings else columns

    def predict(self, store: Store, rows: np.ndarray) -> np.ndarray:
        """As the segments of unknown speakers."""
        # Each is read once, so none is kept.
        features = StoredFeatures(store, self.sets, self.model.recipe.cell, rows, share=0)
        table = prediction.predict(self.model, features, (), self.with_evidence, bool(self.embeddings))
        return keep_embeddings(self.embeddings, table) if self.embeddings else table

    def normalise(self, task: tuple[int, list[np.ndarray]]) -> np.ndarray:
        """The task has all the rows of each of some speakers."""
        _, voices = task
        speakers = [str(number) for number, rows in enumerate(voices) for _ in rows]
        features = StoredFeatures(Store(self.location), self.sets, self.model.recipe.cell, np.concatenate(voices))
        return prediction.predict(self.model, features, speakers, self.with_evidence)


class StoredRun:
    """The rows of some of a store's segments. `segments` has the columns of a clip, file, speaker, id and row."""

    def __init__(
        self,
        job: StoredJob,
        segments: pd.DataFrame,
        work: str,
        runner: Runner,
        facts: pd.DataFrame | None = None,
        *,
        rejects_non_speech: bool = False,
    ) -> None:
        """`facts` are the store's for these segments, if they have been read.

        With `rejects_non_speech`, a segment without speech gets no label. A score must count every labelled clip.
        """
        self._job, self._segments, self._work, self._runner = job, segments, work, runner
        store, self._rows = Store(job.location), segments["row"].to_numpy()
        status = statuses(store, self._rows, columns_for(job.sets, [job.model.recipe.cell]))
        self._is_usable = (status == layout.DONE).all(axis=0)
        reasons = [layout.REASONS.get(code, NOT_STORED) for code in status.max(axis=0).tolist()]
        self._reasons = np.where(self._is_usable, "", np.array(reasons, object))
        self._facts = store.facts(self._rows, self._is_usable) if facts is None else facts
        self._predictions = np.zeros(len(segments), job.columns)
        self.computed = int(self._is_usable.sum())
        if self.computed:
            self._predictions[self._is_usable] = self._predict(store, self._rows[self._is_usable])
        # Silero alone misses strong emotion, so its decision holds only for audio unlike the training clips.
        is_reliable = (self._rows >= store.silero_row_count) | self._predictions["unfamiliar"]
        self._facts = self._facts.assign(speechless=self._facts["speechless"] & is_reliable & rejects_non_speech)
        if job.model.normalised:
            self._normalise_speakers()

    def drop_earlier_embeddings(self) -> None:
        """Every run predicts anew, so nothing will ask for those that it did not write."""
        used = {name.decode() for name in np.unique(self._predictions["embedding_file"])}
        for name in set(files.names_in(str(self._job.embeddings))) - used:
            files.remove(f"{self._job.embeddings}/{name}")

    @property
    def shares(self) -> Shares:
        count = len(self._segments)
        return Shares(list(pairwise([*range(0, count, ROWS_PER_SHARE), count])), self._share)

    def _share(self, bounds: tuple[int, int]) -> StoredShare:
        own, hearing = slice(*bounds), Hearing.of(self._job.model)
        return StoredShare(
            self._segments.iloc[own], self._facts.iloc[own], self._reasons[own], self._predictions[own], hearing
        )

    def _is_quick(self, segments: int) -> bool:
        most = IN_PROCESS_SUBCLIPS * (1 if self._runner.is_cluster_wanted else TIMES_AS_MANY_WITH_NO_CLUSTER)
        return segments * self._job.model.recipe.n <= most

    def _predict(self, store: Store, rows: np.ndarray) -> np.ndarray:
        runner, parts, in_process = self._runner, [], self._is_quick(len(rows))
        with runner.stage("Labeling from the store", len(rows), "clips", in_process):
            for part in (self._predict_here if in_process else self._predict_on_workers)(store, rows):
                parts.append(part)
                runner.progress.advance(len(part))
        return np.concatenate(parts)

    def _predict_here(self, store: Store, rows: np.ndarray) -> Iterator[np.ndarray]:
        size = max(clips_at_once(self._job.model.recipe.n), CLIPS_PER_READ)
        return on_threads(partial(self._job.predict, store), np.split(rows, range(size, len(rows), size)))

    def _predict_on_workers(self, store: Store, rows: np.ndarray) -> Iterator[np.ndarray]:
        from dask_ml.wrappers import ParallelPostFit

        from scb_dask.labeling.keeping_classifier import KeepingClassifier
        from scb_dask.model.estimator import SavedClassifier

        job, tasks, cell = self._job, self._runner.tasks, self._job.model.recipe.cell
        # Workers see the output, and may not see the user's own file.
        copy = f"{self._work}.scb"
        save_model(job.model, copy, "label")
        try:
            list(self._runner.map("look", _nothing, None, [None], needed=[copy, job.location]))
            meta = np.empty((0, 0), self._predictions.dtype)
            saved = SavedClassifier(copy, job.with_evidence)
            if job.embeddings:
                saved = KeepingClassifier(copy, job.with_evidence, job.embeddings)
            classifier = ParallelPostFit(saved, transform_meta=meta)
            step = clips_at_once(cell.n) * max(BLOCKS_AT_ONCE, 2 * self._runner.threads)
            for first in range(0, len(rows), step):
                X = as_array(store, job.sets, cell, rows[first : first + step])
                yield tasks.compute(classifier.transform(X))[:, 0]
        finally:
            files.remove(copy)

    def _normalise_speakers(self) -> None:
        positions = defaultdict(list)
        for position, (row,) in enumerate(self.shares.rows()):
            if voice(row):
                positions[voice(row)].append(position)
        if not positions:
            return
        runner, total = self._runner, sum(map(len, positions.values()))
        in_process = self._is_quick(total)
        groups = list(runner.in_batches(positions.values(), total, LEAST_SEGMENTS_PER_TASK, len))
        tasks = [(number, [self._rows[own] for own in group]) for number, group in enumerate(groups)]
        with runner.stage("Normalising", len(positions), "speakers", in_process):
            for (number, _), found in runner.map(
                "normalise", StoredJob.normalise, self._job, tasks, [self._job.location], in_process
            ):
                # The embeddings stay where the first pass kept them.
                self._predictions[list(found.dtype.names or ())][np.concatenate(groups[number])] = found
                runner.progress.advance(len(groups[number]))


def _nothing(context: None, task: None) -> None:
    """The runner checks, before any task, that its worker sees what is needed."""
