"""Classifiers: each gives every row a score for every class."""

from itertools import combinations
from typing import Any

import numpy as np

from scb_dask.learners.distances import NEIGHBOURS
from scb_dask.learners.inputs import Learner, TrainingRows, Tuning
from scb_dask.learners.kernel_ridge import kernel_ridge
from scb_dask.learners.predictors import TREES, Learned, learned

STEPS_PER_DEVIATION = 3


def svm(train: TrainingRows, tuning: Tuning) -> Learned:
    from sklearn.svm import SVC

    assert tuning.c and tuning.gamma
    if train.stream:
        return ridge(train, tuning)
    weights = dict(enumerate(train.class_weights(tuning.class_weight)))
    machine = SVC(C=tuning.c, kernel="precomputed", class_weight=weights)
    machine.fit(train.distances.kernel(tuning.gamma), train.labels)
    pairs = np.array(list(combinations(machine.classes_, 2)))
    dual = np.zeros((len(train.labels), len(pairs)))
    owners = train.labels[machine.support_]
    for column, (first, second) in enumerate(pairs):
        for own, other in (first, second - 1), (second, first):
            dual[machine.support_[owners == own], column] = machine.dual_coef_[other, owners == own]
    intercept = machine.intercept_
    if len(pairs) == 1:  # scikit-learn flips libsvm's sign for two classes.
        dual, intercept = -dual, -intercept
    return learned("pairwise", pairs=pairs, gamma=tuning.gamma, weights=dual, intercept=intercept)


def ridge(train: TrainingRows, tuning: Tuning) -> Learned:
    assert tuning.c and tuning.gamma
    # A clip's sub-clips are nearly one observation, so the penalty grows with their number.
    return kernel_ridge(train, tuning.gamma, train.rows_per_clip / tuning.c, tuning.class_weight)


def forest(train: TrainingRows, tuning: Tuning) -> Learned:
    from sklearn.ensemble import RandomForestClassifier

    weights = train.class_weights(tuning.class_weight)[train.labels] if tuning.class_weight != "equal" else None
    rows = coarse(train.distances.rows)
    fitted = RandomForestClassifier(TREES, random_state=tuning.seed).fit(rows, train.labels, weights)
    trees = [estimator.tree_ for estimator in fitted.estimators_]
    del fitted
    return learned("forest", **forest_arrays(trees))


def coarse(rows: np.ndarray) -> np.ndarray:
    """Rounded, and column by column in memory. Growing trees is mostly sorting, which ties make twice as fast."""
    deviation = rows.std(axis=0)
    step = np.where(deviation > 0, deviation, 1) / STEPS_PER_DEVIATION
    return np.asfortranarray((rows / step).round() * step)


def forest_arrays(trees: list[Any]) -> dict[str, np.ndarray]:
    """scikit-learn's trees as one table of nodes. This empties the list."""
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
    pairs = [np.column_stack([tree.children_left, tree.children_right]) for tree in trees]
    children = np.vstack([np.where(pair < 0, -1, pair + root) for pair, root in zip(pairs, roots, strict=True)])
    features = np.concatenate([tree.feature for tree in trees]).astype(np.int32)
    thresholds = np.concatenate([tree.threshold for tree in trees])
    values = np.empty((len(children), trees[0].value[0].size), np.float32)
    # With many classes the trees' values are large, so each tree is dropped as it is copied.
    for root in reversed(roots):
        tree = trees.pop()
        values[root : root + tree.node_count] = tree.value.reshape(tree.node_count, -1)
    return {"roots": roots, "children": children, "features": features, "thresholds": thresholds, "values": values}


def nearest_neighbours(train: TrainingRows, tuning: Tuning) -> Learned:
    # A tied vote goes to the nearer neighbours.
    by_rank = 1 + 0.01 / 2 ** np.arange(NEIGHBOURS)
    return learned("neighbours", targets=train.presence * train.class_weights(tuning.class_weight), by_rank=by_rank)


def naive_bayes(train: TrainingRows, tuning: Tuning) -> Learned:
    from sklearn.naive_bayes import GaussianNB

    model = GaussianNB().fit(train.distances.rows.astype(np.float64), train.labels)
    priors = train.shares * train.class_weights(tuning.class_weight)
    return learned("bayes", means=model.theta_, variances=np.maximum(model.var_, 1e-9), priors=priors)


LEARNERS: dict[str, Learner] = {"svm": svm, "rf": forest, "knn": nearest_neighbours, "nb": naive_bayes, "ridge": ridge}
KERNEL_LEARNERS = ("svm", "ridge")
