"""What the answers say of a run: the part of summary.json that only `adapt` can write."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from scb_dask.listening.estimates import Interval, Survey, answers_to_halve
from scb_dask.listening.population import Population

UNCHECKED = dict.fromkeys(["shares", "accuracy", "accuracy_before", "answers_to_halve"])


def checked_figures(
    population: Population,
    answers: pd.Series,
    chances: Mapping[int, float],
    classes: Sequence[str],
    held_out: np.ndarray,
    adapted: np.ndarray,
) -> dict[str, Any]:
    """`answers` are by segment. `held_out` has probabilities for those with a class, and `adapted` for all segments."""
    heard = answers.index.to_numpy()
    given = pd.Index(classes).get_indexer(pd.Index(answers))
    unheard = np.setdiff1d(population.members, heard, assume_unique=True)
    seconds = population.seconds[unheard]
    survey = Survey(
        population.seconds[heard], np.array([chances.get(segment, 1.0) for segment in heard]), given >= 0, seconds.sum()
    )
    # No fit saw an answer that has no class.
    expected = adapted[heard]
    expected[survey.has_class] = held_out
    expected_unheard = seconds @ adapted[unheard] / (seconds.sum() or 1)
    shares = [survey.share(given == at, expected[:, at], expected_unheard[at]) for at in range(len(classes))]
    return {
        "shares": dict(zip(classes, map(_described, _adding_up(shares)), strict=True)),
        "accuracy": _described(survey.accuracy(expected.argmax(axis=1) == given)),
        "accuracy_before": _described(survey.share(population.probabilities[heard].argmax(axis=1) == given)),
        "answers_to_halve": answers_to_halve(len(chances), len(unheard) + len(chances)),
    }


def _adding_up(shares: Sequence[Interval]) -> list[Interval]:
    """Where a correction would have taken a share under 0, the others are together too large."""
    total = sum(share.estimate for share in shares)
    return [share._replace(estimate=float(np.clip(share.estimate / total, share.low, share.high))) for share in shares]


def _described(interval: Interval) -> dict[str, float]:
    return {name: round(value, 6) for name, value in interval._asdict().items()}
