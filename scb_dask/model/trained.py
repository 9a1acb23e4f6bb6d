"""A trained model: everything that labeling needs."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from scb_dask.features.sets import FeatureSet
from scb_dask.method.blocks import Blocks, in_pieces, with_columns
from scb_dask.method.fitted import Fitted, Query
from scb_dask.method.mix import MixModel
from scb_dask.method.recipe import Recipe
from scb_dask.method.speakers import blend
from scb_dask.model.adaptation import Adaptation
from scb_dask.model.calibration import Fading, probabilities, usual_fading
from scb_dask.model.margins import Margins
from scb_dask.model.novelty import Novelty
from scb_dask.targets import Target


@dataclass(eq=False)
class Calibrated:
    fitted: Fitted
    sharpness: float


class PerSpeaker(NamedTuple):
    """The calibration of a speaker's mean scores, which are surer than one clip's."""

    sharpness: float
    margins: Margins | None


class TrainingAudio(NamedTuple):
    """What the training clips were like, so that labeling can cut and judge audio to match."""

    longest: float
    # The usual seconds before and after the speech.
    lead: float
    trail: float
    narrowband: bool


class Verdicts(NamedTuple):
    probabilities: np.ndarray
    # Each sub-clip's class and its emotion strength, where they were asked for.
    subclip_classes: np.ndarray | None = None
    subclip_strengths: np.ndarray | None = None


@dataclass(eq=False)
class Model:
    target: Target
    shares: np.ndarray
    sets: list[FeatureSet]
    feature_names: list[list[str]]
    plain: Calibrated
    # For speakers who can be normalised. All others fall back to `plain`.
    normalised: Calibrated | None
    # A joint model judges no single sub-clip, so this one supplies the evidence on request.
    explainer: Fitted | None
    novelty: Novelty
    audio: TrainingAudio
    # Of the training clips, to notice when a test corpus holds some of them.
    digests: np.ndarray
    # The training speakers, as `hash_persons` gives them.
    persons: np.ndarray
    about: dict[str, Any]
    adaptation: Adaptation | None = None
    # None stands for the usual one for its features.
    fading: Fading | None = None
    # Says how far to normalise a speaker. A normalising model has one, unless it is of format 1.
    mix: MixModel | None = None
    # A model of numbers has these. Its sharpness is not used.
    margins: Margins | None = None
    per_speaker: PerSpeaker | None = None

    @property
    def classes(self) -> list[str]:
        """An adapted model's are those that its listeners chose from."""
        return self.adaptation.classes if self.adaptation else self.target.outputs

    @property
    def recipe(self) -> Recipe:
        return (self.normalised or self.plain).fitted.recipe

    @cached_property
    def columns(self) -> list[np.ndarray]:
        """For each set, the cached feature selection: the only features that labeling keeps."""
        used = filter(None, [self.plain.fitted, self.normalised.fitted if self.normalised else None, self.explainer])
        return [np.unique(np.concatenate(kept)) for kept in zip(*(part.space.columns for part in used), strict=True)]

    def has_heard(self, persons: Sequence[str]) -> np.ndarray:
        """For each of a corpus's `person` keys, whether the model was trained on that person."""
        return np.isin(hash_persons(persons, self.digests), self.persons)

    def select(self, blocks: Blocks) -> Blocks:
        return with_columns(blocks, self.columns)

    def distance(self, selected: Blocks) -> np.ndarray:
        """From the training audio. Past 1, a clip is unfamiliar."""
        return self.novelty.relative_distance(whole_clips(selected))

    def trust(self, distance: np.ndarray) -> np.ndarray:
        return (self.fading or usual_fading(self.sets, self.novelty)).trust(distance)

    def judge(
        self, selected: Blocks, with_evidence: bool = False, standardised: Blocks | None = None, weight: float = 1.0
    ) -> Verdicts:
        """Classify clips from their selected columns. Those `standardised` by speaker, if given, count by `weight`."""
        parts = []
        for piece in in_pieces(np.arange(len(selected[0])), self.recipe.n):
            fitted, sharpness = self.plain.fitted, self.plain.sharpness
            query = self._query(fitted, selected, piece)
            scores = fitted.scores(query)
            if standardised:
                assert self.normalised
                own_query = self._query(self.normalised.fitted, standardised, piece)
                scores = blend(scores, self.normalised.fitted.scores(own_query), weight)
                sharpness = self.normalised.sharpness
                if weight >= 0.5:
                    fitted, query = self.normalised.fitted, own_query
            part = [probabilities(scores, sharpness)]
            if with_evidence:
                if self.explainer:
                    fitted, query = self.explainer, self._query(self.explainer, selected, piece)
                evidence = fitted.evidence(query)
                part += [evidence.scores.argmax(axis=2), evidence.chosen_strengths.max(axis=2)]
            parts.append(part)
        return Verdicts(*map(np.concatenate, zip(*parts, strict=True)))

    def values(self, selected: Blocks) -> np.ndarray:
        """What a model of numbers predicts from the clips' selected columns."""
        fitted, pieces = self.plain.fitted, in_pieces(np.arange(len(selected[0])), self.recipe.n)
        return np.concatenate([fitted.scores(self._query(fitted, selected, piece)) for piece in pieces])

    def poolable(self, predicted: np.ndarray) -> np.ndarray:
        """From clips' values, or unfaded probabilities, to the scores that a study averages for a speaker."""
        return predicted if self.margins else np.log(predicted.clip(np.finfo(float).tiny)) / self.plain.sharpness

    def of_a_speaker(self, mean_scores: np.ndarray) -> np.ndarray:
        """The values, or the probabilities."""
        assert self.per_speaker
        return mean_scores if self.margins else probabilities(mean_scores, self.per_speaker.sharpness)

    def _query(self, fitted: Fitted, selected: Blocks, clips: np.ndarray) -> Query:
        positions = [np.searchsorted(kept, own) for kept, own in zip(self.columns, fitted.space.columns, strict=True)]
        return Query(fitted.space, [block[clips] for block in selected], positions)


def hash_persons(persons: Sequence[str], digests: np.ndarray) -> np.ndarray:
    """The training audio is the salt: the same inputs give the same hashes, and other corpora give others."""
    salt = hashlib.blake2b(digests.astype("<i8").tobytes(), digest_size=16).digest()
    hashes = {
        person: int.from_bytes(hashlib.blake2b(person.encode(errors="surrogatepass"), salt=salt).digest()[:8])
        for person in set(persons)
    }
    return np.array([hashes[person] for person in persons], np.uint64)


def whole_clips(blocks: Blocks) -> np.ndarray:
    return np.hstack([block[:, 0] for block in blocks])
