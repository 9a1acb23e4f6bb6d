"""The classifiers' counterparts for numbers: each gives every row a value for every target."""

from typing import Any

import numpy as np

from scb_dask.learners.classifiers import forest_arrays, ridge
from scb_dask.learners.inputs import Learner, TrainingRows, Tuning
from scb_dask.learners.predictors import TREES, Learned, learned
from scb_dask.learners.regressors import support_vector_regression

# scikit-learn's default of all features takes many times as long, and gains little among correlated ones.
FEATURES_PER_SPLIT = "sqrt"
ROWS_PER_LEAF = 5


def svr(train: TrainingRows, tuning: Tuning) -> Learned:
    assert tuning.c and tuning.gamma
    if train.stream:
        return ridge(train, tuning)
    standardised, mean, scale = standard_scores(train.truth.values)
    weights, intercept = support_vector_regression(train.distances.kernel(tuning.gamma), standardised, tuning.c)
    return learned("kernel", gamma=tuning.gamma, weights=weights * scale, intercept=intercept * scale + mean)


def forest(train: TrainingRows, tuning: Tuning) -> Learned:
    from sklearn.ensemble import RandomForestRegressor

    standardised, mean, scale = standard_scores(train.truth.values)
    fitted = regression_forest(RandomForestRegressor, train.distances.rows, standardised, tuning.seed)
    arrays = forest_arrays([estimator.tree_ for estimator in fitted.estimators_])
    return learned("forest_of_numbers", **arrays | {"values": arrays["values"] * scale + mean})


def nearest_neighbours(train: TrainingRows, tuning: Tuning) -> Learned:
    return learned("neighbours_mean", targets=train.truth.values)


def regression_forest(kind: type, rows: np.ndarray, values: np.ndarray, seed: int) -> Any:
    unfitted = kind(TREES, max_features=FEATURES_PER_SPLIT, min_samples_leaf=ROWS_PER_LEAF, random_state=seed)
    return unfitted.fit(rows, values if values.shape[1] > 1 else values[:, 0])


def standard_scores(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With their mean and scale, so that no learner depends on a target's unit."""
    mean, deviation = values.mean(axis=0), values.std(axis=0)
    scale = np.where(deviation > 0, deviation, 1)
    return (values - mean) / scale, mean, scale


NUMERIC_LEARNERS: dict[str, Learner] = {"svm": svr, "rf": forest, "knn": nearest_neighbours, "ridge": ridge}
