"""What the engine, the model and the report ask of a target."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd

from scb_dask.targets.intervals import Bounds, Jackknife

# Puts names in the order in which users expect them.
Ordering = Callable[[Iterable[str]], list[str]]

# In a corpus table, before a target's name: its column of numbers, and its column of what each rater gave.
VALUE, RATINGS = "value:", "ratings:"


def described_names(description: Mapping[str, Any], what: str, least: int) -> tuple[str, ...]:
    """A target's outputs, from a model file."""
    names = description["names"]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"its {what} are not a list of names")
    if not least <= len(set(names)) == len(names):
        raise ValueError(f"it needs {least} or more {what}, each named once")
    return tuple(names)


class Target(Protocol):
    """`labels` are the clips' true values as `encode` gives them. `scores` have one entry for each output last."""

    kind: ClassVar[str]
    is_numeric: ClassVar[bool]
    # Of its metrics, the one by which candidates are ranked.
    criterion: ClassVar[str]

    @classmethod
    def from_table(cls, clips: pd.DataFrame, in_order: Ordering) -> Self:
        """The target of these training clips. Raises ScbError if no model can learn it."""

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self: ...

    @property
    def description(self) -> dict[str, Any]:
        """As JSON, for a model file."""

    @property
    def outputs(self) -> list[str]:
        """A name for each score that a model gives a clip."""

    @property
    def stratum_count(self) -> int: ...

    def covers(self, clips: pd.DataFrame) -> pd.Series:
        """Whether each clip has a value that a model could predict."""

    def encode(self, clips: pd.DataFrame) -> np.ndarray: ...

    def wanted_scores(self, clips: pd.DataFrame) -> np.ndarray:
        """What a model learns to give each clip, of shape (clip, output)."""

    def columns(self, scores: np.ndarray) -> dict[str, Any]:
        """The columns that a table of predictions has for these clips' scores."""

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """A number under `stratum_count` for each clip. Folds spread each stratum evenly."""

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """The predicted labels."""

    def merit(self, labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """For each prediction, some terms on a last axis. Intervals and estimates resample their sums."""

    def rates(self, sums: np.ndarray, totals: np.ndarray) -> dict[str, np.ndarray]:
        """The measures that have intervals, from sums by (..., stratum, term) and clips by (..., stratum)."""

    def compute_bounds(self, jackknife: Jackknife) -> dict[str, Bounds]:
        """Return the 95% interval of each measure of `rates`, for each candidate."""

    def compute_gain_bounds(self, jackknife: Jackknife, squared_differences: np.ndarray, level: float) -> Bounds:
        """Return the interval of the first candidate's criterion minus the second's.

        `squared_differences`, of shape (stratum, term), sums the squared differences of their merits over the cases.
        """

    def tested(self, merit: np.ndarray) -> np.ndarray:
        """One number for each prediction, higher if it is better, for tests between candidates."""

    def metrics(self, labels: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
        """Those of every results table. `predicted` may have a row for each repeat."""

    def further_metrics(self, labels: np.ndarray, scores: np.ndarray) -> dict[str, float]:
        """The costlier ones, which need the scores."""
