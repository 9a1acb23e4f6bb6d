"""The tasks of a cross-validation, as plain functions that read the store."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from scb_dask.errors import ScbError
from scb_dask.evaluation.baselines import Baseline, baseline_scores
from scb_dask.evaluation.copies import Copies, sources_of
from scb_dask.evaluation.shared_audio import AudioSpans
from scb_dask.features.sets import FeatureSet
from scb_dask.features.subclips import WHOLE, Cell
from scb_dask.learners.inputs import Truth
from scb_dask.method.blocks import ClipFeatures, in_pieces
from scb_dask.method.recipe import Recipe
from scb_dask.method.speakers import SpeakerNormalised
from scb_dask.method.training import Rankings, Trainer, is_past_limit, rank_features
from scb_dask.store.layout import Store
from scb_dask.store.rows import JoinedFeatures, StoredFeatures
from scb_dask.targets import Target

Candidate = Recipe | Baseline


class Split(NamedTuple):
    """The folds of one partition that are held out. With none, training takes every clip that it may."""

    partition: int
    held_out: tuple[int, ...]
    # A reserved part to score, in place of held-out folds.
    part: str = ""
    # Of the training speakers, for a learning curve.
    share: float = 1.0

    @property
    def training(self) -> Split:
        """Equal for splits that train on the same clips."""
        return self._replace(part="")


EVERYTHING = Split(0, ())


class Reserved(NamedTuple):
    """The clips of a dev and a test part, which are only ever scored. Their labels never reach a worker."""

    rows: np.ndarray
    speakers: np.ndarray
    parts: np.ndarray


@dataclass
class Dataset:
    """The clips that a study's model learns from. It is small, and goes to each worker once."""

    store_location: str
    sets: dict[str, FeatureSet]
    rows: np.ndarray
    target: Target
    truth: Truth
    speakers: np.ndarray
    spans: AudioSpans
    # Ways to divide the clips into folds: one for each repeat, then any that a nested estimate needs.
    partitions: np.ndarray
    # In `features`, the clips of `rows` come first, then their copies, and then the reserved clips.
    reserved: Reserved
    copies: Sequence[Copies] = ()
    _latest: tuple[object, ClipFeatures] | None = field(default=None, repr=False)

    @cached_property
    def store(self) -> Store:
        return Store(self.store_location)

    @property
    def shares(self) -> np.ndarray:
        """Of each class among the clips that the model learns from. Numbers have none."""
        return np.empty(0) if self.truth.is_numeric else np.bincount(self.truth.labels) / len(self.truth)

    @cached_property
    def sources(self) -> np.ndarray:
        """For all that training may use, the clip that it is or that it copies."""
        return np.concatenate([np.arange(len(self.rows)), sources_of(self.copies)])

    @property
    def training_truth(self) -> Truth:
        """Of the clips, and then of their copies."""
        return self.truth.take(self.sources)

    def sets_of(self, features: str) -> list[FeatureSet]:
        return [self.sets[name] for name in features.split("+")]

    def features(self, features: str, cell: Cell, speaker_norm: bool) -> ClipFeatures:
        """Tasks come cell by cell, so the latest is kept for the next fold."""
        key = features, cell, speaker_norm
        latest = self._latest  # Another thread may replace it.
        if latest and latest[0] == key:
            return latest[1]
        self._latest = latest = None  # Or two would be in memory at once.
        found = self._stored(self.sets_of(features), cell)
        if speaker_norm:
            found = SpeakerNormalised(found, *self._voices())
        self._latest = key, found
        return found

    def _stored(self, sets: list[FeatureSet], cell: Cell) -> ClipFeatures:
        if not self.copies:
            return StoredFeatures(self.store, sets, cell, np.concatenate([self.rows, self.reserved.rows]))
        of_copies = [
            ([replace(entry, augmentation=own.augmentation) for entry in sets], own.rows) for own in self.copies
        ]
        parts = [(sets, self.rows), *of_copies, (sets, self.reserved.rows)]
        total = len(self.sources) + len(self.reserved.rows)
        return JoinedFeatures([StoredFeatures(self.store, own, cell, rows, len(rows) / total) for own, rows in parts])

    def _voices(self) -> tuple[np.ndarray, np.ndarray]:
        """Whose statistics normalise each of `features`, and whether it goes into them.

        No copy moves a real speaker's. Each augmentation of a speaker is a voice of its own, as a speaker who was
        recorded that way would be. A table's copies may be few, or of one class, so they borrow their speaker's.
        """
        count = int(np.concatenate([self.speakers, self.reserved.speakers]).max()) + 1
        voices, counted = [self.speakers], [np.ones(len(self.rows), bool)]
        for number, own in enumerate(self.copies, 1):
            voices.append(self.speakers[own.sources] + (number * count if own.augmentation else 0))
            counted.append(np.full(len(own.rows), own.augmentation is not None))
        reserved = self.reserved.speakers
        return np.concatenate([*voices, reserved]), np.concatenate([*counted, np.ones(len(reserved), bool)])

    def test_clips(self, split: Split) -> np.ndarray:
        if split.part:
            return len(self.sources) + np.flatnonzero(self.reserved.parts == split.part)
        return np.flatnonzero(np.isin(self.partitions[split.partition], split.held_out))

    def training_clips(self, split: Split) -> np.ndarray:
        """With their copies. Clips that share audio with a held-out clip are purged."""
        clips = np.flatnonzero(~self.spans.find_shared(np.isin(self.partitions[split.partition], split.held_out)))
        if not len(clips):
            raise ScbError(
                "Every training clip of an inner fold shares audio with a held-out clip. Use the default folds, or "
                "give segments that do not overlap."
            )
        if split.share < 1:
            clips = self._of_fewer_speakers(clips, split)
        return np.flatnonzero(np.isin(self.sources, clips))

    def _of_fewer_speakers(self, clips: np.ndarray, split: Split) -> np.ndarray:
        """Each share holds the smaller ones, and every class. With one speaker, recordings or clips are drawn."""
        levels = self.speakers[clips], self.spans.group_recordings()[clips]
        owners = next((level for level in levels if np.ptp(level)), clips)
        owners = np.unique(owners, return_inverse=True)[1]
        turns = np.random.default_rng([split.partition, *split.held_out]).permutation(owners.max() + 1)[owners]
        first_of_each_class = pd.Series(turns).groupby(self.truth.labels[clips]).min()
        return clips[(turns < max(round(split.share * (turns.max() + 1)), 2)) | np.isin(turns, first_of_each_class)]

    def size(self, split: Split) -> int:
        """How large a corpus the split's training stands for."""
        return math.ceil(split.share * len(self.sources))

    def trainer(self, recipe: Recipe, split: Split, rankings: Rankings) -> Trainer:
        features = self.features(recipe.features, recipe.cell, recipe.speaker_norm)
        return Trainer(features, self.training_truth, self.training_clips(split), rankings, self.size(split))


class RankTask(NamedTuple):
    """One ranking of one feature set on a split's whole training clips. It serves every cell."""

    features: str
    speaker_norm: bool
    split: Split
    selector: str
    seed: int


class ScoreTask(NamedTuple):
    """Candidates that share their features and cell, on one split."""

    candidates: Sequence[Candidate]
    split: Split
    rankings: Rankings


def rankings_needed(
    candidates: Sequence[Candidate], split: Split, widths: dict[str, int]
) -> dict[tuple[int, object], RankTask]:
    """Keyed as a trainer looks them up. The paper's ranking on sub-clips belongs to one cell, and is not shared."""
    return {
        (position, recipe.selector): RankTask(
            name, recipe.speaker_norm, split.training, str(recipe.selector), recipe.seed
        )
        for recipe in candidates
        if isinstance(recipe, Recipe) and recipe.top and not (recipe.paper_exact and recipe.n > 1)
        for position, name in enumerate(recipe.features.split("+"))
        if recipe.top < widths[name]
    }


def sharing_work(candidates: Sequence[Candidate], corpus_clips: int) -> list[list[Candidate]]:
    """Groups of candidates, the costliest first, so that the workers finish together."""
    groups: dict[object, list[Candidate]] = {}
    for candidate in candidates:
        # Spaces share only the reading of features, which counts for little beside the fits of a large corpus.
        space = None
        if isinstance(candidate, Recipe) and is_past_limit(corpus_clips, candidate.n):
            space = candidate.space_key
        key = type(candidate), candidate.features, candidate.cell, candidate.speaker_norm, space
        groups.setdefault(key, []).append(candidate)
    return sorted(groups.values(), key=lambda group: -group[0].cell.n)


def run_ranking(dataset: Dataset, task: RankTask) -> np.ndarray:
    features = dataset.features(task.features, WHOLE, task.speaker_norm)
    recipe = replace(Recipe(n=1), selector=task.selector, seed=task.seed)
    return rank_features(features, dataset.training_truth, dataset.training_clips(task.split), recipe)


def run_scoring(dataset: Dataset, task: ScoreTask) -> np.ndarray:
    """Scores of shape (candidate, held-out clip, output)."""
    first = task.candidates[0]
    test = dataset.test_clips(task.split)
    if isinstance(first, Recipe):
        recipes = [candidate for candidate in task.candidates if isinstance(candidate, Recipe)]
        found = dataset.trainer(first, task.split, task.rankings).scores(recipes, test)
        return np.array([found[recipe] for recipe in recipes], np.float32)
    features = dataset.features(first.features, WHOLE, False)
    train = dataset.training_clips(task.split)

    def rows(clips: np.ndarray) -> np.ndarray:
        pieces = [np.concatenate(features.take(piece), axis=2)[:, 0] for piece in in_pieces(clips, 1)]
        return np.concatenate(pieces, dtype=np.float64)

    data = rows(train), dataset.training_truth.take(train), rows(test)
    baselines = [candidate for candidate in task.candidates if isinstance(candidate, Baseline)]
    return np.array([baseline_scores(baseline, *data) for baseline in baselines], np.float32)
