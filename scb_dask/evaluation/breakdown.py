"""One candidate's results for each class, and for each group of a column such as sex or age."""

from dataclasses import replace

import numpy as np
import pandas as pd

from scb_dask.evaluation.predictions import Predictions
from scb_dask.targets import metrics

# A column predicts the target if it surely gets this share of the way from chance to a perfect score.
WORRYING_SKILL = 0.1
FOLDS_OF_A_PART = 5


def by_group(one: Predictions, groups: pd.Series) -> pd.DataFrame:
    """A row for each category: its `cases` and `speakers`, and each measure with MEASURE_low and MEASURE_high."""
    rows = {}
    for name in groups.cat.categories:
        own = (groups == name).to_numpy()
        cases, merit = one.cases.take(own), one.merit[:, own]
        measures = pd.DataFrame(cases.pooled(merit)).join(cases.tabulate_bounds(merit))
        counts = {"cases": int(own.sum()), "speakers": len(set(one.clips["speaker"][own]) - {""})}
        rows[name] = counts | measures.iloc[0].to_dict()
    return pd.DataFrame.from_dict(rows, orient="index")


def by_class(one: Predictions) -> pd.DataFrame:
    classes = one.target.outputs
    labels = pd.Series(pd.Categorical.from_codes(one.labels, pd.Index(classes))).cat.remove_unused_categories()
    table = by_group(one, labels)[["cases", "accuracy", "accuracy_low", "accuracy_high"]]
    counts = metrics.confusion(one.labels, one.predicted[0], len(classes))
    further = {"precision": counts.diagonal() / np.maximum(counts.sum(axis=0), 1), "f1": metrics.f_scores(counts)}
    return table.rename(columns=lambda name: name.replace("accuracy", "recall")).join(pd.DataFrame(further, classes))


def score_of_column_alone(one: Predictions, groups: pd.Series) -> float | None:
    """The criterion of a model that knows only each case's group, in the same folds. None if that is near chance."""
    target, folds = one.target, one.folds.groups % FOLDS_OF_A_PART if one.folds.is_one_part else one.folds.assignment[0]
    wanted = pd.DataFrame(one.labels if target.is_numeric else np.eye(len(target.outputs))[one.labels])
    codes, scores = groups.cat.codes.to_numpy(), np.zeros(wanted.shape)
    for fold in np.unique(folds):
        known, own = wanted[folds != fold], folds == fold
        means = known.groupby(codes[~own]).mean().reindex(codes[own]).fillna(known.mean())
        # The UAR weighs classes alike, so a class counts by how much more common it is in the group.
        scores[own] = means if target.is_numeric else means / known.mean().clip(lower=1e-12)
    alone = replace(one, scores=scores[None, None], pooled=None)
    chance = 0 if target.is_numeric else 1 / len(np.unique(one.labels))
    # Group means hardly vary between folds, so this lower limit needs no correction for overlapping training sets.
    low = replace(alone.cases, fold_count=1).compute_bounds(alone.merit)[target.criterion].low[0]
    return float(alone.metrics[target.criterion][0]) if low > chance + WORRYING_SKILL * (1 - chance) else None
