"""What every learner is given."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scb_dask.learners.distances import Distances
from scb_dask.learners.predictors import Learned

# "equal", "balanced", or a relative weight for each class.
type ClassWeight = str | tuple[float, ...]


class Tuning(NamedTuple):
    """A value that the learner does not use may be None."""

    c: float | None
    gamma: float | None
    class_weight: ClassWeight
    seed: int


@dataclass(frozen=True)
class Truth:
    """What some clips, or rows, have to teach."""

    # Each one's class, counting from 0. With numbers, all have class 0.
    labels: np.ndarray
    # The scores to learn, by (row, output): 1 for the class, raters' shares of the classes, or the numbers.
    values: np.ndarray
    is_numeric: bool = False

    @classmethod
    def of_classes(cls, labels: np.ndarray, class_count: int) -> Truth:
        return cls(labels, np.eye(class_count)[labels])

    @classmethod
    def of_numbers(cls, values: np.ndarray) -> Truth:
        return cls(np.zeros(len(values), np.int64), values, is_numeric=True)

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray, times: int = 1) -> Truth:
        rows = np.repeat(rows, times)
        return Truth(self.labels[rows], self.values[rows], self.is_numeric)

    @property
    def for_selection(self) -> np.ndarray:
        """What features are ranked by: the classes, or a row of numbers for each."""
        return self.values if self.is_numeric else self.labels


@dataclass
class TrainingRows:
    """The reference rows with their truth. Every class is among them."""

    distances: Distances
    truth: Truth
    rows_per_clip: int
    # The mean of the values over all training clips, of which the reference rows may be a sample: the classes' shares.
    shares: np.ndarray
    # Past the kernel's limit: all the other training rows, a block at a time, with their distances to these.
    stream: Callable[[], Iterator[tuple[Distances, Truth]]] | None = None
    # Each (gamma, class weight) that will be fitted, in order, so that one pass over the stream serves several.
    kernels: list[tuple[float, ClassWeight]] = field(default_factory=list)
    normal_equations: dict[tuple[float, ClassWeight], tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @property
    def labels(self) -> np.ndarray:
        return self.truth.labels

    @property
    def presence(self) -> np.ndarray:
        """1 where a row has the class and 0 elsewhere, however raters voted."""
        return np.eye(len(self.shares))[self.labels]

    def class_weights(self, class_weight: ClassWeight) -> np.ndarray:
        """They average 1 over the training clips."""
        if class_weight == "equal":
            return np.ones(len(self.shares))
        if class_weight == "balanced":
            return 1 / (len(self.shares) * self.shares)
        return np.array(class_weight) / (self.shares @ np.array(class_weight))

    def weighted(self, truth: Truth, class_weight: ClassWeight) -> tuple[np.ndarray, np.ndarray]:
        """Each row's weight, and its values less their weighted mean. A vote counts by the weight of its class."""
        if truth.is_numeric:
            return np.ones(len(truth)), truth.values - self.shares
        weights = self.class_weights(class_weight)
        of_rows = truth.values @ weights
        return of_rows, truth.values * weights / of_rows[:, None] - weights * self.shares


type Learner = Callable[[TrainingRows, Tuning], Learned]
