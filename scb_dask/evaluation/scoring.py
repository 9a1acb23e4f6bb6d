"""A saved model's predictions beside the true labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scb_dask.evaluation.grouping import choose_resampling_groups
from scb_dask.evaluation.people import first_clips, owners_of, pool
from scb_dask.evaluation.resampling import Cases
from scb_dask.model.calibration import faded
from scb_dask.model.margins import Margins
from scb_dask.model.trained import Model
from scb_dask.targets import Classes, Target, metrics


@dataclass
class Judged:
    """Clips or speakers. `scores` are probabilities or numbers."""

    target: Target
    clips: pd.DataFrame
    scores: np.ndarray
    # For numbers, by (case, lower or upper, target).
    bounds: np.ndarray | None

    def measures(self) -> dict[str, float | None]:
        target, truth = self.target, self.target.encode(self.clips)
        groups = choose_resampling_groups(self.clips)
        cases, predicted = Cases(target, target.strata(truth), groups), target.decide(self.scores)
        bounds = cases.tabulate_bounds(target.merit(truth, predicted)[None].astype(float))
        results = target.metrics(truth, predicted) | {name: float(bounds[name][0]) for name in bounds.columns}
        if self.bounds is None:
            results |= metrics.calibration(truth, self.scores)
        else:
            results["within_interval"] = float(((self.bounds[:, 0] <= truth) & (truth <= self.bounds[:, 1])).mean())
        results |= target.further_metrics(truth, self.scores)
        return {name: None if np.isnan(value) else value for name, value in results.items()}

    def columns(self) -> dict[str, Any]:
        found = self.target.columns(self.scores)
        if self.bounds is not None:
            for name, (low, high) in zip(self.target.outputs, self.bounds.T, strict=True):
                found |= {f"low_{name}": low, f"high_{name}": high}
        return found

    def confusion(self) -> pd.DataFrame | None:
        if not isinstance(self.target, Classes):
            return None
        counts = self.target.confusion(self.target.encode(self.clips), self.target.decide(self.scores))
        return pd.DataFrame(counts, pd.Index(self.target.names, name="true label"), self.target.outputs)


def of_clips(model: Model, clips: pd.DataFrame) -> Judged:
    """`clips` have the fields of labeling's rows, and `file_id`."""
    scores = np.array(clips["values" if model.margins else "probabilities"].tolist())
    # An adapted model's classes are not its target's.
    target = model.target if model.margins else Classes(tuple(model.classes))
    return Judged(target, clips, scores, _bounds(model.margins, scores, clips["trust"].to_numpy(float)))


def of_speakers(model: Model, clips: pd.DataFrame) -> Judged:
    assert model.per_speaker
    owners = owners_of(clips)
    poolable = model.poolable(np.array(clips["values" if model.margins else "unadapted"].tolist()))
    scores, trust = model.of_a_speaker(pool(poolable, owners)), pool(clips[["trust"]].to_numpy(float), owners)[:, 0]
    if not model.margins:
        scores = faded(scores, trust)
    first = clips.iloc[first_clips(owners)].reset_index(drop=True)
    return Judged(model.target, first, scores, _bounds(model.per_speaker.margins, scores, trust))


def _bounds(margins: Margins | None, values: np.ndarray, trust: np.ndarray) -> np.ndarray | None:
    return np.array(list(map(margins.around, values, trust, strict=True))) if margins else None


def describe_target(target: Target, per_speaker: bool) -> dict[str, Any]:
    described: dict[str, Any] = {"target": target.description, "per": "speaker" if per_speaker else "clip"}
    if isinstance(target, Classes):
        described["classes"] = target.outputs
    return described
