"""What to expect of the best candidate on new data, given that it was picked for scoring best."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from scb_dask.evaluation.engine import Candidate, Split
from scb_dask.evaluation.predictions import Predictions
from scb_dask.evaluation.resampling import Cases
from scb_dask.method.recipe import Recipe
from scb_dask.targets.metrics import LEVEL

# With fewer groups, a resample leaves out too few to judge by, and they often lack a class.
ENOUGH_GROUPS = 8
INNER_FOLDS = 5
# Up to this many folds, each other fold is an inner fold. Two outer folds then share each inner fit.
MOST_PAIRED_FOLDS = 11

ALL, WHOLE_CLIP = "all", "whole clip"
# The families that are set against the whole clip: any use of sub-clips, and a sub-classifier with an oracle.
SUBCLIPS, PAPER = "subclips", "paper_method"

# The positions of each family's candidates. Every estimate picks the best within each, and has ALL first.
type Families = Mapping[str, np.ndarray]


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def enclose_percentiles(self, draws: np.ndarray) -> Interval:
        """Return this interval, widened to the central 95% of the `draws` that are not NaN."""
        draws = draws[~np.isnan(draws)]
        if not len(draws):
            return self
        low, high = np.quantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist()
        return Interval(self.value, min(self.low, low), max(self.high, high))

    def describe(self, measure: str) -> dict[str, Any]:
        """As JSON, which has no NaN."""
        value, low, high = (None if np.isnan(number) else number for number in self)
        return {measure: value, f"{measure}_interval": [low, high]}

    def describe_gain(self, criterion: str) -> dict[str, Any]:
        verdict = "no clear difference"
        if self.low > 0:
            verdict = "better"
        elif self.high < 0:
            verdict = "worse"
        return {f"{criterion}_gain": self.value, "interval": [self.low, self.high], "verdict": verdict}


class Estimate(NamedTuple):
    measures: dict[str, Interval]
    # In the target's criterion, each family's best minus the best without sub-clips, where both were tried.
    gains: dict[str, Interval]
    method: str
    rough: bool
    # Where a test part gave the figures: the chosen candidate's predictions for it, and the estimate made without it.
    tested: Predictions | None = None
    before_test: Estimate | None = None

    def describe(self) -> dict[str, Any]:
        described: dict[str, Any] = {}
        for measure, interval in self.measures.items():
            described |= interval.describe(measure)
        return described | {"method": self.method, "rough": self.rough}

    def describe_gain(self, family: str, criterion: str) -> dict[str, Any] | None:
        return self.gains[family].describe_gain(criterion) if family in self.gains else None


def families_of(candidates: Sequence[Candidate]) -> Families:
    has_subclips = np.array([candidate.cell.n > 1 for candidate in candidates])
    has_oracle = np.array([isinstance(candidate, Recipe) and candidate.kind.has_oracle for candidate in candidates])
    members = {ALL: np.ones(len(candidates), bool)}
    if has_subclips.any() and not has_subclips.all():
        members |= {WHOLE_CLIP: ~has_subclips, SUBCLIPS: has_subclips, PAPER: has_subclips & has_oracle}
    return {name: np.flatnonzero(own) for name, own in members.items() if own.any()}


def _contrasts(families: Families) -> dict[str, tuple[int, int]]:
    """The positions among the families of each one that uses sub-clips, and of the whole clip's."""
    names = list(families)
    return {name: (names.index(name), names.index(WHOLE_CLIP)) for name in (SUBCLIPS, PAPER) if name in names}


def _picks(criterion: np.ndarray, families: Families) -> np.ndarray:
    """Each family's best candidate, in place of the last axis."""
    return np.stack([members[criterion[..., members].argmax(axis=-1)] for members in families.values()], axis=-1)


def bootstrap_estimate(merit: np.ndarray, cases: Cases, families: Families, seed: int) -> Estimate:
    """Bootstrap bias correction: pick the best on each resample's groups, and score it on the groups left out."""
    target, sum_parts, total_parts = cases.target, [], []
    # For each family and case, the merit of the picks that did not see the case, and how many those are.
    out_of_bag_merit, out_of_bag_counts = np.zeros((len(families), *merit.shape[1:])), np.zeros(merit.shape[1])
    for weights in cases.resamples(seed):
        picks = _picks(target.rates(*cases.sums(weights, merit))[target.criterion], families)
        is_left_out = (weights == 0).astype(np.float32)
        out_of_bag_counts += is_left_out.sum(axis=0)
        for family, family_picks in enumerate(picks.T):
            for candidate in np.unique(family_picks):
                out_of_bag_merit[family] += (
                    is_left_out[family_picks == candidate].sum(axis=0)[:, None] * merit[candidate]
                )
        sums, totals = cases.sums(is_left_out, merit)
        some_left_out = totals.sum(axis=(1, 2)) > 0
        sum_parts.append(np.take_along_axis(sums, picks[..., None, None], axis=1)[some_left_out])
        total_parts.append(totals[some_left_out])
    # The percentiles allow for the selection and for the overlap of training sets, and the rest for rare classes.
    mean_merit = out_of_bag_merit / out_of_bag_counts[:, None]
    direct = direct_estimate(mean_merit, replace(cases, fold_count=1), families, "bootstrap bias correction")
    draws = target.rates(np.concatenate(sum_parts), np.concatenate(total_parts))
    criterion = draws[target.criterion]
    gains = {
        name: direct.gains[name].enclose_percentiles(criterion[:, family] - criterion[:, whole])
        for name, (family, whole) in _contrasts(families).items()
    }
    measures = {name: interval.enclose_percentiles(draws[name][:, 0]) for name, interval in direct.measures.items()}
    return direct._replace(measures=measures, gains=gains)


def inner_splits(partition: int, fold_count: int) -> dict[int, list[Split]]:
    """For each outer fold, splits that hold it out together with one inner fold."""
    inner_count = fold_count - 1 if fold_count <= MOST_PAIRED_FOLDS else INNER_FOLDS
    splits = {}
    for outer in range(fold_count):
        others = [fold for fold in range(fold_count) if fold != outer]
        splits[outer] = [Split(partition, tuple(sorted([outer, *others[i::inner_count]]))) for i in range(inner_count)]
    return splits


def cross_picked(
    merit: np.ndarray, inner_merit: Callable[[int], np.ndarray], folds: np.ndarray, cases: Cases, families: Families
) -> np.ndarray:
    """The merit of each family's pick, where a fold's pick is made on the other folds' cases by their `inner_merit`."""
    picked = np.zeros((len(families), *merit.shape[1:]))
    for fold in np.unique(folds).tolist():
        own = folds == fold
        criterion = cases.take(~own).pooled(inner_merit(fold)[:, ~own])[cases.target.criterion]
        picked[:, own] = merit[_picks(criterion, families)][:, own]
    return picked


def direct_estimate(picked: np.ndarray, cases: Cases, families: Families, method: str) -> Estimate:
    """From merits that no choice has flattered, with a row for each family."""
    gains = {
        name: estimate_gain(picked[family], picked[whole], cases)
        for name, (family, whole) in _contrasts(families).items()
    }
    return Estimate(estimate_measures(picked[0], cases), gains, method, rough=cases.group_count < ENOUGH_GROUPS)


def estimate_measures(merit: np.ndarray, cases: Cases) -> dict[str, Interval]:
    """Return each measure with its interval, for one candidate's `merit` of shape (case, term)."""
    values, bounds = cases.pooled(merit[None]), cases.compute_bounds(merit[None])
    return {name: Interval(*(array.item() for array in (values[name], *bounds[name]))) for name in values}


def estimate_gain(merit: np.ndarray, base_merit: np.ndarray, cases: Cases, level: float = LEVEL) -> Interval:
    """Return the criterion of `merit` minus that of `base_merit`, both of shape (case, term), with its interval."""
    value, base_value = cases.pooled(np.stack([merit, base_merit]))[cases.target.criterion]
    return Interval(float(value - base_value), *map(float, cases.compute_gain_bounds(merit, base_merit, level)))
