"""Shares of speech time and accuracy, with 95% intervals, from a sample of answers.

What was heard is counted. The rest is what the model expects of it, corrected by the model's errors on the sample. As
the errors come from fits that did not see them, a poor model makes the intervals wider, and does not move them.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

Z = 1.959964
# A sample may by chance hold few of the model's errors, so the variance counts this many more.
UNSEEN_ERRORS = 0.5
# The formula for a variance takes the errors to be independent, and their fits share most of their answers. Accuracy
# suffers more from that, as it also varies with the fit.
SHARES_MARGIN, ACCURACY_MARGIN = 1.2, 1.4


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


@dataclass(eq=False)
class Survey:
    """Each array has an entry for each answer."""

    seconds: np.ndarray
    # Of being drawn and answered. An answer that was not drawn has 1, as it stands for itself alone.
    chances: np.ndarray
    # False for "can't tell" and "not speech", whose time no share includes.
    has_class: np.ndarray
    unheard_seconds: float

    @cached_property
    def _stands_for(self) -> np.ndarray:
        """Each answer's share of the unheard time."""
        seconds = self.seconds * (1 / self.chances - 1)
        return seconds / (seconds.sum() or 1)

    def share(self, found: np.ndarray, expected: np.ndarray | float = 0, expected_unheard: float = 0) -> Interval:
        """The share of the time of which something is true: `found` says whether it is for each answer, `expected` how
        probable the model held that, and `expected_unheard` is the mean of that over the unheard time."""
        return self._with_heard(found, self._unheard_share(found, expected, expected_unheard, SHARES_MARGIN))

    def accuracy(self, is_right: np.ndarray) -> Interval:
        """Of labels among which the answers stand. `is_right` comes from fits that did not see each answer."""
        return self._with_heard(self.has_class, self._unheard_share(is_right, 0, 0, ACCURACY_MARGIN))

    def _with_heard(self, found: np.ndarray, unheard: Interval) -> Interval:
        rest = self.unheard_seconds * (1 - self._stands_for @ ~self.has_class)
        total = self.seconds @ self.has_class + rest
        return Interval(*(float((self.seconds @ (found & self.has_class) + rest * share) / total) for share in unheard))

    def _unheard_share(
        self, found: np.ndarray, expected: np.ndarray | float, expected_unheard: float, margin: float
    ) -> Interval:
        weights = self._stands_for
        with_class = weights @ self.has_class
        if not with_class:
            return Interval(expected_unheard, 0, 1)
        errors = (found & self.has_class) - expected
        share = float(np.clip((expected_unheard + weights @ errors) / with_class, 0, 1))
        # The estimate is a ratio, and this is each answer's pull on it.
        pulls = (errors + share * ~self.has_class) / with_class
        spreads = np.divide(weights**2, 1 - self.chances, out=np.zeros(len(weights)), where=self.chances < 1)
        # The size of a plain sample that would say as much as this one, without a model.
        size = with_class**2 / (spreads @ self.has_class)
        variance = margin * (spreads @ (pulls - weights @ pulls) ** 2 + UNSEEN_ERRORS / size**2)
        smoothed = (share * size + 1) / (size + 2)
        return Interval(share, *_wilson(share, smoothed * (1 - smoothed) / variance))


def answers_to_halve(answers: int, segments: int) -> int:
    """How many more would halve the intervals. The variance falls with 1/n - 1/N, or faster if the model learns."""
    return math.ceil(1 / ((1 / answers - 1 / segments) / 4 + 1 / segments) - 1e-9) - answers


def _wilson(share: float, size: float) -> tuple[float, float]:
    centre = (share + Z**2 / (2 * size)) / (1 + Z**2 / size)
    half = Z * math.sqrt(share * (1 - share) / size + Z**2 / (4 * size**2)) / (1 + Z**2 / size)
    return max(min(centre - half, share), 0), min(max(centre + half, share), 1)
