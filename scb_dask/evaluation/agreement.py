"""A model beside a single rater. Both are judged by the same thing: what a clip's other raters said."""

from typing import Any

import numpy as np
import pandas as pd

from scb_dask.evaluation.estimate import estimate_gain
from scb_dask.evaluation.predictions import Predictions
from scb_dask.evaluation.resampling import LEAST_GROUPS, Cases
from scb_dask.targets import Numbers, Target, raters
from scb_dask.targets.protocol import RATINGS


def agreement(one: Predictions) -> list[dict[str, Any]] | None:
    """An entry for each target that some clips have several ratings of."""
    found = []
    for column in (name for name in one.clips.columns if name.startswith(RATINGS)):
        name, ratings = column.removeprefix(RATINGS), one.clips[column]
        if not (ratings.map(len) > 1).any():
            continue
        target: Target = one.target
        if target.is_numeric:
            predicted, target = one.predicted[0][..., [target.outputs.index(name)]], Numbers((name,))
            alpha, panel = raters.interval_alpha(ratings), raters.panel_of_numbers(ratings)
        else:
            predicted, counts = one.predicted[0], raters.vote_counts(ratings, target.outputs)
            alpha, panel = raters.nominal_alpha_of_votes(ratings), raters.panel_of_votes(counts)
        described = {"target": name, "ratings_per_clip": float(ratings.map(len).mean()), "alpha": alpha}
        found.append(described | compare_with_rater(target, panel, predicted, one.cases))
    return found or None


def compare_with_rater(target: Target, panel: raters.Panel, predicted: np.ndarray, clip_cases: Cases) -> dict[str, Any]:
    """Return the measures of the model and of a single rater, and the gain. `predicted` has a row for each repeat."""
    if not len(panel.clips):  # No clip has two votes for the study's classes.
        return {"model": {}, "single_rater": {}, "model_against_rater": None}
    groups = pd.factorize(clip_cases.groups[panel.clips])[0]
    cases = Cases(target, target.strata(panel.others), groups, panel.weights, clip_cases.fold_count)
    of_model = target.merit(panel.others, predicted[:, panel.clips]).mean(axis=0)
    merit = np.stack([of_model, target.merit(panel.others, panel.given)])
    centres, criterion, lead = cases.pooled(merit), target.criterion, None
    if cases.group_count >= LEAST_GROUPS:
        lead = estimate_gain(merit[0], merit[1], cases).describe_gain(criterion)
    model, rater = (
        {measure: float(values[row]) for measure, values in centres.items() if not np.isnan(values[row])}
        for row in range(2)
    )
    return {"model": model, "single_rater": rater, "model_against_rater": lead}
