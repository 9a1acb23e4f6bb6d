"""Oracles: from a clip's sub-clips to its support for each class. Equations are those of the SCB paper."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# Lets a sub-classification with no strength still beat a class that no sub-clip chose.
LEAST_STRENGTH = 1e-9
# The winner's least lead, large enough to survive single precision and rounded probabilities.
LEAD = 1e-4


class Evidence(NamedTuple):
    """The sub-classifier's scores and each class's emotion strength, both of shape (clip, sub-clip, class)."""

    scores: np.ndarray
    strengths: np.ndarray | None = None

    @property
    def chosen(self) -> np.ndarray:
        return self.scores.argmax(axis=2)[..., None] == np.arange(self.scores.shape[2])

    @property
    def chosen_strengths(self) -> np.ndarray:
        assert self.strengths is not None
        return self.chosen * np.maximum(self.strengths, LEAST_STRENGTH)


def cumulative(evidence: Evidence) -> np.ndarray:
    """Equation 2, divided by N."""
    return evidence.chosen_strengths.mean(axis=1)


def maximum(evidence: Evidence) -> np.ndarray:
    """Equation 3."""
    return evidence.chosen_strengths.max(axis=1)


def vote(evidence: Evidence) -> np.ndarray:
    """Equation 4, divided by N."""
    return evidence.chosen.mean(axis=1)


def mean(evidence: Evidence) -> np.ndarray:
    """Not in the paper: every class's score counts, also where it did not win the sub-clip."""
    return evidence.scores.mean(axis=1)


ORACLES: dict[str, Callable[[Evidence], np.ndarray]] = {
    "max": maximum,
    "cumulative": cumulative,
    "vote": vote,
    "mean": mean,
}
NEED_STRENGTH = ("max", "cumulative")


def break_ties(support: np.ndarray, identities: np.ndarray, seed: int) -> np.ndarray:
    """Scores with one clear winner. A tie is drawn from the seed and the clip's own row of `identities`."""
    scores, winners = support.astype(np.float64), support.argmax(axis=1)
    tied = np.isclose(scores, scores.max(axis=1, keepdims=True), rtol=1e-12, atol=0)
    for clip in np.flatnonzero(tied.sum(axis=1) > 1):
        draw = hashlib.blake2b(f"{seed}:".encode() + identities[clip].astype("<f4").tobytes(), digest_size=8).digest()
        contenders = np.flatnonzero(tied[clip])
        winners[clip] = contenders[int.from_bytes(draw) % len(contenders)]
    clips = np.arange(len(scores))
    scores[clips, winners] = np.maximum(scores[clips, winners], np.sort(scores, axis=1)[:, -2] + LEAD)
    return scores
