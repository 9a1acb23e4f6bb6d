"""How far raters agree with each other, and a model with them."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

# What the raters gave each clip: classes' names, or numbers.
type Ratings = Sequence[Sequence[object]] | pd.Series


class Panel(NamedTuple):
    """Each rating set against the other raters of its clip, a row for each. A clip's weights add up to 1."""

    clips: np.ndarray
    given: np.ndarray
    others: np.ndarray
    weights: np.ndarray


def vote_counts(ratings: Ratings, classes: Sequence[object]) -> np.ndarray:
    """Shape (clip, class). Votes for other classes are left out."""
    tallies = map(Counter, ratings)
    return np.array([[tally[name] for name in classes] for tally in tallies], float).reshape(-1, len(classes))


def nominal_alpha(counts: np.ndarray) -> float | None:
    """Krippendorff's alpha. There is none unless some clip has two ratings, and not all ratings are the same."""
    counts = counts[counts.sum(axis=1) > 1]
    raters, total = counts.sum(axis=1), counts.sum()
    observed = ((raters**2 - (counts**2).sum(axis=1)) / (raters - 1)).sum()
    expected = (total**2 - (counts.sum(axis=0) ** 2).sum()) / (total - 1)
    return float(1 - observed / expected) if expected > 0 else None


def nominal_alpha_of_votes(ratings: Ratings) -> float | None:
    """Return Krippendorff's alpha of all the votes, also those for classes that a study does not predict."""
    return nominal_alpha(vote_counts(ratings, list(dict.fromkeys(chain.from_iterable(ratings)))))


def interval_alpha(ratings: Ratings) -> float | None:
    """Krippendorff's alpha for numbers: disagreement is their squared difference."""
    several = [np.array(own, float) for own in ratings if len(own) > 1]
    if not several or not (overall := np.concatenate(several).var(ddof=1)):
        return None
    within = np.average([own.var(ddof=1) for own in several], weights=list(map(len, several)))
    return float(1 - within / overall)


def panel_of_votes(counts: np.ndarray) -> Panel:
    """The others' label is their majority. Where that is tied, each winner gets a row and part of the weight."""
    parts = []
    for given, one_vote in enumerate(np.eye(counts.shape[1])):
        clips = np.flatnonzero((counts[:, given] > 0) & (counts.sum(axis=1) > 1))
        rest = counts[clips] - one_vote
        wins = rest == rest.max(axis=1, keepdims=True)
        weights = counts[clips, given] / counts[clips].sum(axis=1) / wins.sum(axis=1)
        rows, winners = np.nonzero(wins)
        parts.append((clips[rows], np.full(len(rows), given), winners, weights[rows]))
    return Panel(*map(np.concatenate, zip(*parts, strict=True)))


def panel_of_numbers(ratings: Ratings) -> Panel:
    """The others' label is their mean."""
    raters = np.array(list(map(len, ratings)))
    clips, given = np.repeat(np.arange(len(raters)), raters), np.concatenate([np.array(own, float) for own in ratings])
    clips, given = clips[raters[clips] > 1], given[raters[clips] > 1]
    others = (np.bincount(clips, given)[clips] - given) / (raters[clips] - 1)
    return Panel(clips, given[:, None], others[:, None], 1 / raters[clips])
