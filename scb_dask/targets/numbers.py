"""One or more numbers for each clip, such as ratings of arousal and valence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from scb_dask.errors import ScbError
from scb_dask.targets.intervals import Bounds, Jackknife, compute_jackknife_variance
from scb_dask.targets.protocol import VALUE, Ordering, described_names

STRATA = 5
# n times the variance of Fisher's z of r, and of the logarithm of the MAE, for n independent normal cases. The CCC's
# depends on the scale of the predictions, and has no such constant.
CASE_VARIANCES = {"ccc": 0, "r": 1, "mae": np.pi / 2 - 1}
# A variance under this share of the mean square is rounding error.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Numbers:
    """A clip's label is a row with a value for each of `names`."""

    names: tuple[str, ...]
    kind: ClassVar[str] = "numbers"
    is_numeric: ClassVar[bool] = True
    criterion: ClassVar[str] = "ccc"

    @classmethod
    def from_table(cls, clips: pd.DataFrame, in_order: Ordering) -> Self:
        names = tuple(str(column).removeprefix(VALUE) for column in clips if str(column).startswith(VALUE))
        for name in names:
            if clips[VALUE + name].nunique() < 2:
                raise ScbError(f"Training needs values that differ, and '{name}' has one at most for the usable clips.")
        return cls(names)

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        return cls(described_names(description, "targets", least=1))

    @property
    def description(self) -> dict[str, Any]:
        return {"kind": self.kind, "names": self.outputs}

    @property
    def outputs(self) -> list[str]:
        return list(self.names)

    @property
    def stratum_count(self) -> int:
        return STRATA

    def covers(self, clips: pd.DataFrame) -> pd.Series:
        return clips["label"] != ""

    def encode(self, clips: pd.DataFrame) -> np.ndarray:
        return clips[[VALUE + name for name in self.names]].to_numpy(float)

    def wanted_scores(self, clips: pd.DataFrame) -> np.ndarray:
        return self.encode(clips)

    def columns(self, scores: np.ndarray) -> dict[str, Any]:
        return {f"predicted_{name}": column for name, column in zip(self.names, scores.T, strict=True)}

    def strata(self, labels: np.ndarray) -> np.ndarray:
        first = labels[:, 0]
        return np.searchsorted(np.quantile(first, np.arange(1, STRATA) / STRATA), first)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def merit(self, labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        true, said = np.broadcast_arrays(labels, predicted.astype(np.float64))
        return np.concatenate([true, said, true**2, said**2, true * said, np.abs(true - said)], axis=-1)

    def rates(self, sums: np.ndarray, totals: np.ndarray) -> dict[str, np.ndarray]:
        """Lin's concordance, Pearson's r and the mean absolute error: their means, then each target's if several."""
        means = sums.sum(axis=-2) / np.maximum(totals.sum(axis=-1), 1e-12)[..., None]
        true, said, true_square, said_square, product, error = np.split(means, 6, axis=-1)
        true_variance, said_variance = _variance(true, true_square), _variance(said, said_square)
        covariance = product - true * said
        scale = np.sqrt(true_variance * said_variance)
        each = {
            "ccc": _ratio(2 * covariance, true_variance + said_variance + (true - said) ** 2, scale > 0),
            "r": _ratio(covariance, scale, scale > 0),
            "mae": error,
        }
        found = {measure: values.mean(axis=-1) for measure, values in each.items()}
        for position, name in enumerate(self.names if len(self.names) > 1 else ()):
            found |= {f"{measure}[{name}]": values[..., position] for measure, values in each.items()}
        return found

    def compute_bounds(self, jackknife: Jackknife) -> dict[str, Bounds]:
        """Student's intervals from the jackknife, on Fisher's z for correlations and on the logarithm for errors."""
        bounds = {}
        for measure, estimate in jackknife.estimates.items():
            transform, inverse = (_to_logarithm, np.exp) if measure.startswith("mae") else (_to_fisher_z, np.tanh)
            variance = compute_jackknife_variance(transform(jackknife.replicates[measure]))
            # A few groups can agree by chance, so the variance is at least that of independent normal errors.
            variance = np.maximum(variance, CASE_VARIANCES[measure.partition("[")[0]] / jackknife.group_sizes.sum())
            margin = jackknife.compute_margin(jackknife.variance_inflation * variance)
            limits = Bounds(inverse(transform(estimate) - margin), inverse(transform(estimate) + margin))
            bounds[measure] = limits.enclose(Bounds(estimate, estimate))
        return bounds

    def compute_gain_bounds(self, jackknife: Jackknife, squared_differences: np.ndarray, level: float) -> Bounds:
        return jackknife.compute_difference_bounds(self.criterion, level, jackknife.variance_inflation)

    def tested(self, merit: np.ndarray) -> np.ndarray:
        return -merit[..., -len(self.names) :].mean(axis=-1)

    def metrics(self, labels: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
        terms = self.merit(labels, predicted).reshape(-1, 6 * len(self.names))
        rates = self.rates(terms.sum(axis=0, keepdims=True), np.array([len(terms)]))
        return {measure: float(value) for measure, value in rates.items()}

    def further_metrics(self, labels: np.ndarray, scores: np.ndarray) -> dict[str, float]:
        return {"rmse": float(np.sqrt(((scores - labels) ** 2).mean()))}


def _to_fisher_z(correlation: np.ndarray) -> np.ndarray:
    return np.arctanh(np.clip(correlation, ROUNDING - 1, 1 - ROUNDING))


def _to_logarithm(error: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(error, ROUNDING))


def _variance(mean: np.ndarray, mean_square: np.ndarray) -> np.ndarray:
    variance = mean_square - mean**2
    return np.where(variance > ROUNDING * mean_square, variance, 0)


def _ratio(above: np.ndarray, below: np.ndarray, is_defined: np.ndarray) -> np.ndarray:
    """0 where one side is constant."""
    return np.divide(above, below, out=np.zeros_like(above), where=is_defined)
