"""The out-of-fold predictions of every candidate, from which all results derive."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from scb_dask.evaluation.engine import Candidate
from scb_dask.evaluation.folds import Folds
from scb_dask.evaluation.people import first_clips, owners_of, pool
from scb_dask.evaluation.resampling import Cases
from scb_dask.evaluation.titles import titles
from scb_dask.method.recipe import NO_ORACLE, Recipe
from scb_dask.targets import Target

FIRST_AXES = ["features", "n", "overlap", "classifier", "oracle"]
MORE_AXES = ["strength", "top", "selector", "weighting", "c", "gamma", "class_weight", "speaker_norm", "paper_exact"]
AXIS_TYPES = {"c": float, "gamma": float, "strength": "string", "top": "string", "selector": "string"}
BASELINE_AXES = {"n": 1, "overlap": 0.0, "oracle": NO_ORACLE, "top": "all", "paper_exact": False}
BASELINE_AXES |= {"weighting": "none", "class_weight": "equal"}
ROWS_PER_PIECE = 200_000


def axes(candidate: Candidate) -> dict[str, Any]:
    if isinstance(candidate, Recipe):
        fixed: dict[str, Any] = {"top": str(candidate.top or "all")}
    else:
        fixed = BASELINE_AXES
    return {name: fixed.get(name, getattr(candidate, name, None)) for name in FIRST_AXES + MORE_AXES}


def titles_of(candidates: Sequence[Candidate]) -> list[str]:
    return titles(list(map(axes, candidates)))


@dataclass
class Predictions:
    """Of cases: clips or, after `per_speaker`, speakers."""

    candidates: Sequence[Candidate]
    # Shape (candidate, repeat, case, output).
    scores: np.ndarray
    target: Target
    # A row of the corpus table for each case. They need not be the clips that the model learns from.
    clips: pd.DataFrame
    folds: Folds
    # Where the cases are speakers: the predictions that were pooled.
    pooled: Predictions | None = None

    @property
    def of_clips(self) -> Predictions:
        return self.pooled or self

    def per_speaker(self) -> Predictions:
        """A speaker's scores are the mean of their clips'. Their first clip stands for them in the table."""
        owners = owners_of(self.clips)
        first = first_clips(owners)
        folds = replace(self.folds, assignment=self.folds.assignment[:, first], groups=self.folds.groups[first])
        return Predictions(self.candidates, pool(self.scores, owners), self.target, self.clips.iloc[first], folds, self)

    def only(self, positions: Sequence[int] | np.ndarray) -> Predictions:
        """Of some of the candidates."""
        candidates, pooled = (
            [self.candidates[index] for index in positions],
            self.pooled and self.pooled.only(positions),
        )
        return Predictions(candidates, self.scores[positions], self.target, self.clips, self.folds, pooled)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.target.encode(self.clips)

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.target.decide(self.scores)

    @cached_property
    def merit(self) -> np.ndarray:
        """Shape (candidate, case, term), averaged over the repeats."""
        each = (self.target.merit(self.labels, own) for own in self.predicted)
        return np.array([own.mean(axis=0, dtype=np.result_type(own, np.float32)) for own in each])

    @cached_property
    def cases(self) -> Cases:
        return Cases(self.target, self.target.strata(self.labels), self.folds.groups, fold_count=len(self.folds.names))

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return pd.DataFrame(self.target.metrics(self.labels, rows) for rows in self.predicted)

    @property
    def best(self) -> int:
        return int(self.metrics[self.target.criterion].argmax())

    @cached_property
    def axes(self) -> pd.DataFrame:
        return pd.DataFrame(map(axes, self.candidates)).astype(AXIS_TYPES)

    def results(self, all_metrics: bool) -> pd.DataFrame:
        """One row for each candidate, with scores pooled over its out-of-fold predictions."""
        bounds = self.cases.tabulate_bounds(self.merit)
        parts = [self.axes[FIRST_AXES], self.metrics, bounds, self.axes[MORE_AXES]]
        if all_metrics:
            parts.append(pd.DataFrame(self.target.further_metrics(self.labels, rows) for rows in self.scores))
        return pd.concat(parts, axis=1).assign(
            candidate=np.arange(len(self.candidates)), title=titles_of(self.candidates)
        )

    def fold_merits(self) -> np.ndarray:
        """Shape (candidate, repeat, fold). A dev part is only one fold, so there its groups take the folds' place."""
        assignment = self.folds.groups[None] if self.folds.is_one_part else self.folds.assignment
        return np.array(
            [
                [np.bincount(folds, merit) / np.bincount(folds) for folds, merit in zip(assignment, own, strict=True)]
                for own in (self.target.tested(self.target.merit(self.labels, rows)) for rows in self.predicted)
            ]
        )

    def tables(self, identities: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """One row for each candidate, repeat and case, in pieces. `identities` has the columns that name a case."""
        step = max(ROWS_PER_PIECE // self.predicted[0].size, 1)
        fold_names = pd.array(self.folds.names, "str")
        for first in range(0, len(self.candidates), step):
            scores = self.scores[first : first + step]
            candidate, repeat, case = np.indices(scores.shape[:3]).reshape(3, -1)
            outcome = {
                "candidate": first + candidate,
                "repeat": repeat + 1,
                "fold": fold_names.take(self.folds.assignment[repeat, case]),
            } | self.target.columns(scores.reshape(-1, scores.shape[-1]))
            parts = self.axes.iloc[first + candidate], identities.iloc[case], pd.DataFrame(outcome)
            yield pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
