"""Turn class scores into probabilities without changing their order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scb_dask.features.sets import FeatureSet
from scb_dask.learners.predictors import softmax
from scb_dask.model.novelty import Novelty

# About what models kept on the most distant audio that was measured.
LEAST_TRUST = 0.1
# With few features, a few wild clips lift the threshold far above all the others. It then counts only up to here.
MOST_MEDIANS = 3.5


class Fading(NamedTuple):
    """How confidence falls away from the training audio. Distances are multiples of the threshold for `unfamiliar`."""

    # Up to here, the probabilities are as they were calibrated.
    start: float
    # Here, the log-odds between any two classes are halved. They halve again with each further such step.
    half: float

    def trust(self, distance: np.ndarray) -> np.ndarray:
        """The factor on the log-odds."""
        excess = np.maximum(distance - self.start, 0) / (self.half - self.start)
        return np.maximum(0.5**excess, LEAST_TRUST)


# docs/confidence.md says how these were measured.
ENCODER_FAMILIES = ("encoder", "tuned")
ENCODER_FADING = Fading(start=0.8, half=1.25)
OTHER_FADING = Fading(start=0.7, half=0.9)


def usual_fading(sets: Sequence[FeatureSet], novelty: Novelty) -> Fading:
    """For a model that was calibrated on its own corpus. Nothing is known of a user's extractor, so it fades fast."""
    start, half = ENCODER_FADING if all(entry.family in ENCODER_FAMILIES for entry in sets) else OTHER_FADING
    if novelty.median and 0 < MOST_MEDIANS * novelty.median < novelty.threshold:
        unit = MOST_MEDIANS * novelty.median / novelty.threshold
        return Fading(unit * start, unit * half)
    return Fading(start, half)


def probabilities(scores: np.ndarray, sharpness: float | np.ndarray) -> np.ndarray:
    return softmax(sharpness * scores.astype(np.float64))


def faded(calibrated: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Each row's probabilities with their log-odds multiplied by its trust."""
    odds = calibrated ** trust[:, None]
    return odds / odds.sum(axis=1, keepdims=True)


def fit_sharpness(scores: np.ndarray, labels: np.ndarray) -> float:
    """Temperature scaling on out-of-fold scores."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    # Platt's soft targets: a few clips, all right, do not justify certainty.
    doubt = 1 / (len(labels) + 2)
    targets = np.eye(scores.shape[1])[labels] * (1 - doubt) + doubt / scores.shape[1]

    def log_loss(log_sharpness: float) -> float:
        return float(-(targets * log_softmax(np.exp(log_sharpness) * scores.astype(np.float64), axis=1)).sum())

    return float(np.exp(minimize_scalar(log_loss, bounds=(-2, 6), method="bounded").x))
