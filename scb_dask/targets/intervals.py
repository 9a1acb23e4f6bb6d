"""Confidence intervals for measures of cases that come in independent groups, such as the clips of speakers.

SciPy is imported inside the functions, because labeling imports this module and does not need it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from scb_dask.targets.metrics import LEVEL

# The measures by name, from sums of shape (..., stratum, term) and case counts of shape (..., stratum).
type RateFunction = Callable[[np.ndarray, np.ndarray], dict[str, np.ndarray]]


class Bounds(NamedTuple):
    """The lower and upper limit for each candidate."""

    low: np.ndarray
    high: np.ndarray

    def enclose(self, other: Self) -> Bounds:
        """Return the smallest bounds that contain both."""
        return Bounds(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


@dataclass(frozen=True)
class Jackknife:
    """The delete-one-group jackknife of a target's measures."""

    rate_function: RateFunction
    # Shape (group, candidate, stratum, term).
    group_sums: np.ndarray
    # The number of cases, of shape (group, 1, stratum).
    group_counts: np.ndarray
    # From `compute_cv_inflation`. Each target decides where it applies.
    variance_inflation: float = 1.0

    @cached_property
    def estimates(self) -> dict[str, np.ndarray]:
        """Each measure on all groups, with the candidates on the first axis."""
        return self.rate_function(self.group_sums.sum(axis=0), self.group_counts.sum(axis=0))

    @cached_property
    def replicates(self) -> dict[str, np.ndarray]:
        """Each measure without each group, of shape (group, candidate, ...)."""
        sums, counts = self.group_sums, self.group_counts
        return self.rate_function(sums.sum(axis=0) - sums, counts.sum(axis=0) - counts)

    @property
    def group_sizes(self) -> np.ndarray:
        """Shape (group,)."""
        return self.group_counts.sum(axis=(1, 2))

    def compute_margin(self, variance: np.ndarray, level: float = LEVEL) -> np.ndarray:
        """Return the half-width of Student's interval for a statistic of these groups that has this variance."""
        degrees = max(float(compute_kish_size(self.group_sizes)) - 1, 1)
        return compute_t_quantile(degrees, level) * np.sqrt(variance)

    def compute_difference_bounds(self, measure: str, level: float, variance_factor: float = 1) -> Bounds:
        """Return Student's interval for the first candidate's `measure` minus the second's."""
        difference = np.subtract(*self.estimates[measure])
        variance = compute_jackknife_variance(np.subtract(*self.replicates[measure].T))
        margin = self.compute_margin(variance_factor * variance, level)
        return Bounds(difference - margin, difference + margin)


def compute_cv_inflation(fold_count: int) -> float:
    """Return Nadeau and Bengio's factor for the variance of a cross-validated score.

    Each case trains the models that score the others, so their errors are correlated. A single test part has 1.
    """
    return 1 + fold_count / (fold_count - 1) if fold_count > 1 else 1.0


def compute_jackknife_variance(replicates: np.ndarray) -> np.ndarray:
    """Return the variance of a statistic from its leave-one-out values along the first axis."""
    return (len(replicates) - 1) * replicates.var(axis=0)


def compute_kish_size(weights: np.ndarray) -> np.ndarray:
    """Return Kish's effective number of the units along the first axis, which is smaller if their weights differ."""
    return weights.sum(axis=0) ** 2 / np.maximum((weights**2).sum(axis=0), 1e-12)


def compute_t_quantile(degrees: np.ndarray | float, level: float = LEVEL) -> np.ndarray:
    """Return the factor of a two-sided Student's interval."""
    from scipy.special import stdtrit

    return stdtrit(degrees, (1 + level) / 2)


def compute_clopper_pearson(proportion: np.ndarray | float, size: np.ndarray | float) -> Bounds:
    """Return the exact binomial interval, for a `size` that need not be whole."""
    from scipy.special import betaincinv

    successes, tail = np.clip(proportion, 0, 1) * size, (1 - LEVEL) / 2
    failures = size - successes
    low = np.where(successes > 1e-9, betaincinv(np.maximum(successes, 1e-9), failures + 1, tail), 0)
    high = np.where(failures > 1e-9, betaincinv(successes + 1, np.maximum(failures, 1e-9), 1 - tail), 1)
    return Bounds(low, high)


def compute_korn_graubard(
    proportion: np.ndarray, variance: np.ndarray, group_sizes: np.ndarray, variance_inflation: float
) -> Bounds:
    """Return the Clopper-Pearson interval at the effective sample size of a clustered sample (Korn and Graubard).

    `group_sizes` has the groups on its first axis. The size is at least the number of groups, as if the cases of a
    group always agreed, and at most the number of cases. Both limits are divided by `variance_inflation`.
    """
    case_count, group_count = np.maximum(group_sizes.sum(axis=0), 1), np.maximum(compute_kish_size(group_sizes), 1)
    size = np.where(variance > 1e-12, proportion * (1 - proportion) / np.maximum(variance, 1e-12), case_count)
    t_ratio = compute_t_quantile(np.maximum(case_count - 1, 1)) / compute_t_quantile(np.maximum(group_count - 1, 1))
    size = np.where(group_count < 2, 0, np.minimum(size, case_count / variance_inflation) * t_ratio**2)
    return compute_clopper_pearson(proportion, np.maximum(size, group_count / variance_inflation))


def combine_mover(estimates: np.ndarray, bounds: Bounds) -> Bounds:
    """Return the interval of the mean along the last axis, by the method of variance estimates recovery."""
    mean, count = estimates.mean(axis=-1), estimates.shape[-1]
    below, above = (np.linalg.norm(limit - estimates, axis=-1) / count for limit in bounds)
    return Bounds(mean - below, mean + above)


def compute_bonett_price(difference: np.ndarray, discordance: np.ndarray, size: np.ndarray, level: float) -> Bounds:
    """Return Bonett and Price's adjusted Wald interval for a difference of paired proportions.

    `difference` and `discordance` are the means of the pairs' differences and of their squares.
    """
    from scipy.special import ndtri

    centre = difference * size / (size + 2)
    variance = ((discordance * size + 2) / (size + 2) - centre**2) / (size + 2)
    margin = ndtri((1 + level) / 2) * np.sqrt(variance)
    return Bounds(np.clip(centre - margin, -1, difference), np.clip(centre + margin, difference, 1))
