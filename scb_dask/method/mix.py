"""Judge from a speaker's unlabelled clips whether their mix of emotions is like training's.

Along the directions that separate the classes, a clip is its class's centre, plus its speaker's offset, plus noise.
A speaker in one mood has an unusual mean there, but so has a new microphone. What tells them apart is how the clips
spread around that mean, and this needs no correct label.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from scb_dask.method.blocks import Blocks
from scb_dask.method.space import standardise

# The other mixes that are weighed: (how much of one class replaces training's mix, the prior of all such mixes).
LEANING = ((0.3, 0.15), (0.65, 0.15), (0.97, 0.1))
TWO_CLASSES = (0.97, 0.1)
MOST_PAIRED_CLASSES = 12
# Speakers differ in how far apart their emotions lie: (a factor on the centres, its prior).
EXPRESSIVENESS = ((0.5, 0.05), (0.75, 0.35), (1.0, 0.4), (1.3, 0.2))
# One speaker's clips share whatever the model gets wrong about them, so however many count only as this many.
INDEPENDENT_CLIPS = 8
# Offsets follow Student's t with these degrees of freedom, as a few speakers are far from all others.
OFFSET_FREEDOM = 6
# A speaker whose mean is more than this many times as far out as usual was recorded in another way.
FOREIGN = 2.0


@dataclass(eq=False)
class MixModel:
    # For each feature set, the whole-clip features that it reads.
    columns: list[np.ndarray]
    mean: np.ndarray
    scale: np.ndarray
    # To the directions that separate the classes, in which the noise has a variance of 1.
    projection: np.ndarray
    # Of the classes that training had.
    centres: np.ndarray
    shares: np.ndarray
    # Of the training speakers: the variance of their offsets along those directions. Over all features, the mean
    # square of their offsets, and their clips' variance.
    offset_variance: float
    usual_offset: float
    usual_variance: float
    # How far a model that is not normalised leans, for most new speakers of the training corpus, from their true mix.
    usual_lean: float

    def rows(self, blocks: Blocks) -> np.ndarray:
        return standardise(whole_clip_columns(blocks, self.columns), self.mean, self.scale, np.float64)

    def foreignness(self, rows: np.ndarray) -> float:
        """How many times as far out as a new speaker's of the training corpus these clips' mean is. At least 1."""
        return max((rows.mean(axis=0) ** 2).mean() / self.usual_offset / FOREIGN, 1.0)

    def log_odds_of_usual_mix(self, rows: np.ndarray) -> float:
        """That these clips of one speaker have training's mix, and not one that leans to one or two classes."""
        mixes, priors = self._mixes
        points = rows @ self.projection
        middle = points.mean(axis=0)
        noise = max(rows.var(axis=0, ddof=1).mean() / self.usual_variance, 0.01)
        offset_variance = self.offset_variance * self.foreignness(rows) + 1 / len(rows)
        usual_middle = self.shares @ self.centres
        log_posteriors = []
        for factor, prior in EXPRESSIVENESS:
            centres = factor * (self.centres - usual_middle)
            middles = mixes @ centres
            spread = _log_likelihood(points - middle, centres - middles[:, None], mixes, noise)
            offsets = ((middle - usual_middle - middles) ** 2).sum(axis=1) / offset_variance
            offset = -(OFFSET_FREEDOM + len(middle)) / 2 * np.log1p(offsets / OFFSET_FREEDOM)
            log_posteriors.append(min(len(rows), INDEPENDENT_CLIPS) * spread + offset + np.log(prior * priors))
        of_mixes = np.logaddexp.reduce(log_posteriors, axis=0)
        return float(of_mixes[0] - np.logaddexp.reduce(of_mixes[1:]))

    @cached_property
    def _mixes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each mix's class shares, and its prior. Training's comes first."""
        single = np.eye(len(self.shares))
        commonest = single[np.argsort(-self.shares, kind="stable")[:MOST_PAIRED_CLASSES]]
        pairs = np.array([(first + second) / 2 for first, second in combinations(commonest, 2)])
        mixes, priors = [self.shares], []
        for moods, (part, prior) in [*((single, leaning) for leaning in LEANING), (pairs, TWO_CLASSES)]:
            mixes += list(part * moods + (1 - part) * self.shares)
            priors += [prior / len(moods)] * len(moods)
        return np.array(mixes), np.array([1 - sum(priors), *priors])


def lean(labels: np.ndarray, shares: np.ndarray) -> float:
    """How far any class has gone from its share to all of the labels: from 0 to 1."""
    excess = np.bincount(labels, minlength=len(shares)) / len(labels) - shares
    return float((excess / np.maximum(1 - shares, 1e-9)).max())


def whole_clip_columns(blocks: Blocks, columns: list[np.ndarray]) -> np.ndarray:
    return np.hstack([block[:, 0, kept] for block, kept in zip(blocks, columns, strict=True)])


def _log_likelihood(points: np.ndarray, centres: np.ndarray, mixes: np.ndarray, noise: float) -> np.ndarray:
    """For each mix of Gaussians, the mean over the points, less what all mixes share. `centres` has a set for each."""
    closeness = (centres @ points.T - (centres**2).sum(axis=2, keepdims=True) / 2) / noise
    return np.logaddexp.reduce(closeness + np.log(mixes)[..., None], axis=1).mean(axis=1)
