"""The interval around a predicted number."""

from typing import NamedTuple

import numpy as np

from scb_dask.targets.intervals import Bounds, compute_kish_size, compute_t_quantile
from scb_dask.targets.metrics import LEVEL

# An interval is a guess once it is this share of the one that holds 95% of the training values.
GUESSED_WIDTH = 0.9
# The extremes of n exchangeable values contain the next with probability (n - 1) / (n + 1), which is 95% from here.
MIN_CONFORMAL_GROUPS = 39


class Margins(NamedTuple):
    """Each has a row for the lower bound and one for the upper, and a column for each target."""

    # Of the true value minus the predicted one, on held-out cases.
    errors: np.ndarray
    # Of the true values themselves: the interval of a model that knows nothing.
    span: np.ndarray

    def around(self, values: np.ndarray, trust: float) -> np.ndarray:
        """As trust falls, the interval widens until it also holds the span."""
        low, high = values + self.errors
        widest = np.array([np.minimum(low, self.span[0]), np.maximum(high, self.span[1])])
        return trust * np.array([low, high]) + (1 - trust) * widest

    def is_guess(self, bounds: np.ndarray) -> bool:
        """Whether the bounds say little about every target."""
        return bool((np.diff(bounds, axis=0) >= GUESSED_WIDTH * np.diff(self.span, axis=0)).all())


def fit_margins(predicted: np.ndarray, values: np.ndarray, groups: np.ndarray) -> Margins:
    """Return 95% prediction intervals for a case of a new group.

    `predicted` holds out-of-fold predictions by (repeat, case, target), and `values` the truth by (case, target).
    `groups` has each case's speaker, recording or clip, counting from 0.
    """
    errors = np.mean([_compute_prediction_bounds(values - repeat, groups) for repeat in predicted], axis=0)
    span = _compute_prediction_bounds(values, groups)
    return Margins(np.array([np.minimum(errors[0], 0), np.maximum(errors[1], 0)]), span)


def _compute_prediction_bounds(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return conformal bounds by (lower or upper, target). With too few groups they also contain Student's."""
    outside_count = max(int((len(values) + 1) * (1 - LEVEL) / 2) - 1, 0)
    conformal = Bounds(*np.sort(values, axis=0)[[outside_count, -1 - outside_count]].astype(np.float64))
    if compute_kish_size(np.bincount(groups)) >= MIN_CONFORMAL_GROUPS:
        return np.array(conformal)
    return np.array(conformal.enclose(_compute_student_bounds(values, groups)))


def _compute_student_bounds(values: np.ndarray, groups: np.ndarray) -> Bounds:
    """Return the prediction interval of a one-way random effects model, with Satterthwaite's degrees of freedom."""
    sizes = np.bincount(groups)
    group_count, within_degrees = len(sizes), max(len(values) - len(sizes), 1)
    means = np.column_stack([np.bincount(groups, column) / sizes for column in values.T])
    between = (1 + 1 / group_count) * ((means - means.mean(axis=0)) ** 2).sum(axis=0) / max(group_count - 1, 1)
    within = (1 - (1 / sizes).mean()) * ((values - means[groups]) ** 2).sum(axis=0) / within_degrees
    variance = between + within
    degrees = variance**2 / np.maximum(between**2 / max(group_count - 1, 1) + within**2 / within_degrees, 1e-300)
    margin = compute_t_quantile(np.maximum(degrees, 1)) * np.sqrt(variance)
    return Bounds(means.mean(axis=0) - margin, means.mean(axis=0) + margin)
