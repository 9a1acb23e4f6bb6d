"""Which of a search's feature sets is best, and whether by more than noise."""

from typing import Any

import numpy as np

from scb_dask.evaluation.estimate import cross_picked, estimate_gain, estimate_measures
from scb_dask.evaluation.predictions import Predictions
from scb_dask.evaluation.resampling import LEAST_GROUPS
from scb_dask.targets.metrics import LEVEL


def rank_sets(predictions: Predictions) -> list[dict[str, Any]] | None:
    """The sets, best first. Each of the others has its difference from the best: those are the only tests."""
    families = {str(name): np.asarray(own) for name, own in predictions.axes.groupby("features").indices.items()}
    merit, cases, criterion = predictions.merit, predictions.cases, predictions.target.criterion
    if len(families) < 2 or cases.group_count < LEAST_GROUPS:
        return None
    # Picking each fold's candidate on the other folds keeps a set from gaining by having more candidates.
    folds = cases.groups if predictions.folds.is_one_part else predictions.folds.assignment[0]
    picked = cross_picked(merit, lambda _: merit, folds, cases, families)
    order = np.argsort(-cases.pooled(picked)[criterion], kind="stable").tolist()
    # Bonferroni's adjustment.
    level = 1 - (1 - LEVEL) / (len(families) - 1)
    ranked = []
    for index in order:
        score, lag = estimate_measures(picked[index], cases)[criterion], None
        if index != order[0]:
            lag = estimate_gain(picked[index], picked[order[0]], cases, level).describe_gain(criterion)
        ranked.append({"features": list(families)[index], **score.describe(criterion), "against_best": lag})
    return ranked
