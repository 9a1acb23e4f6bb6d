"""Measures and their intervals, from resampling whole groups: speakers, recordings or clips.

`merit` has shape (candidate, case, term), as a target gives it. A case is a clip, or with --per speaker a speaker.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scb_dask.targets import Target
from scb_dask.targets.intervals import Bounds, Jackknife, compute_cv_inflation
from scb_dask.targets.metrics import LEVEL

RESAMPLES = 1000
RESAMPLES_AT_ONCE = 100
LEAST_GROUPS = 3
# Groups x candidates x strata x terms in one jackknife: 16 MB for each array.
MAX_JACKKNIFE_VALUES = 2_000_000

type Rates = dict[str, np.ndarray]


@dataclass(frozen=True)
class Cases:
    """What was predicted. Cases with one number in `groups`, which count from 0, are resampled together."""

    target: Target
    strata: np.ndarray
    groups: np.ndarray
    # How much each counts, if not all alike.
    weights: np.ndarray | None = None
    # The number of folds of the cross-validation that made the predictions. One model that saw no case counts as 1.
    fold_count: int = 1

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1

    def take(self, chosen: np.ndarray) -> Cases:
        groups = np.unique(self.groups[chosen], return_inverse=True)[1]
        weights = None if self.weights is None else self.weights[chosen]
        return Cases(self.target, self.strata[chosen], groups, weights, self.fold_count)

    def resamples(self, seed: int) -> Iterator[np.ndarray]:
        """How often each case is drawn, in arrays of shape (resample, case)."""
        random, count = np.random.default_rng(seed), self.group_count
        for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
            draws = random.multinomial(count, np.full(count, 1 / count), RESAMPLES_AT_ONCE)
            yield draws.astype(np.float32)[:, self.groups]

    def sums(self, weights: np.ndarray, merit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Merit by (resample, candidate, stratum, term), and cases by (resample, 1, stratum)."""
        if self.weights is not None:
            weights = weights * self.weights
        members = [self.strata == stratum for stratum in range(self.target.stratum_count)]
        sums = np.stack([np.tensordot(weights[:, own], merit[:, own], (1, 1)) for own in members], axis=2)
        totals = np.stack([weights[:, own].sum(axis=1, keepdims=True) for own in members], axis=2)
        return sums.astype(np.float64), totals.astype(np.float64)

    def pooled(self, merit: np.ndarray) -> Rates:
        """Each measure for each candidate."""
        sums, totals = self.sums(np.ones((1, len(self.strata))), merit)
        return self.target.rates(sums[0], totals[0])

    def compute_bounds(self, merit: np.ndarray) -> dict[str, Bounds]:
        """Return each measure's 95% interval for each candidate. With under LEAST_GROUPS groups the limits are NaN."""
        if self.group_count < LEAST_GROUPS:
            return {measure: Bounds(*np.full((2, len(merit)), np.nan)) for measure in self.pooled(merit)}
        step = max(MAX_JACKKNIFE_VALUES // (self.group_count * self.target.stratum_count * merit.shape[2]), 1)
        chunks = [
            self.target.compute_bounds(self._build_jackknife(merit[first : first + step]))
            for first in range(0, len(merit), step)
        ]
        return {measure: Bounds(*np.hstack([chunk[measure] for chunk in chunks])) for measure in chunks[0]}

    def tabulate_bounds(self, merit: np.ndarray) -> pd.DataFrame:
        """Return a row for each candidate, with the columns MEASURE_low and MEASURE_high."""
        bounds = self.compute_bounds(merit)
        return pd.DataFrame(
            {f"{measure}_{end}": limit for measure in bounds for end, limit in bounds[measure]._asdict().items()}
        )

    def compute_gain_bounds(self, merit: np.ndarray, base_merit: np.ndarray, level: float = LEVEL) -> Bounds:
        """Return the interval of the criterion of `merit` minus that of `base_merit`, both of shape (case, term)."""
        jackknife = self._build_jackknife(np.stack([merit, base_merit]))
        squared_differences = self._build_jackknife((merit[None].astype(float) - base_merit) ** 2).group_sums
        return self.target.compute_gain_bounds(jackknife, squared_differences.sum(axis=0)[0], level)

    def _build_jackknife(self, merit: np.ndarray) -> Jackknife:
        from scipy.sparse import csr_array

        case_count, stratum_count = len(self.strata), self.target.stratum_count
        weights = np.ones(case_count) if self.weights is None else self.weights
        cells = self.groups * stratum_count + self.strata
        membership = csr_array(
            (weights, (cells, np.arange(case_count))), (self.group_count * stratum_count, case_count)
        )
        sums = membership @ merit.swapaxes(0, 1).reshape(case_count, -1)
        sums = sums.reshape(self.group_count, stratum_count, len(merit), -1).swapaxes(1, 2)
        counts = membership.sum(axis=1).reshape(self.group_count, 1, stratum_count)
        return Jackknife(self.target.rates, sums, counts, compute_cv_inflation(self.fold_count))
