"""Regressors of each class's presence, which the SCB paper calls emotion strength."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

from scb_dask.learners.distances import NEIGHBOURS
from scb_dask.learners.inputs import Learner, TrainingRows, Tuning
from scb_dask.learners.kernel_ridge import kernel_ridge
from scb_dask.learners.predictors import Learned, learned

STRENGTH_PENALTY = 1.0
# Of `squared_loss_svr`: the error that costs nothing, and 1 / 2C.
EPSILON, RIDGE = 0.1, 0.25
# Added to the centred kernel, where it stands for the intercept. More would slow the descent.
CONSTANT = 0.05
# After so many, strengths are within about 0.005 of the optimum's.
SWEEPS = 12

# (kernel, values) -> the weights and the intercept for each column of the values
type Solver = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def svr_strength(train: TrainingRows, tuning: Tuning) -> Learned:
    return _kernel_strength(train, tuning, squared_loss_svr)


def libsvm_strength(train: TrainingRows, tuning: Tuning) -> Learned:
    return _kernel_strength(train, tuning, partial(support_vector_regression, c=1 / STRENGTH_PENALTY))


def _kernel_strength(train: TrainingRows, tuning: Tuning, solve: Solver) -> Learned:
    assert tuning.gamma
    if train.stream:
        return kernel_ridge(train, tuning.gamma, STRENGTH_PENALTY, tuning.class_weight)
    weights, intercept = solve(train.distances.kernel(tuning.gamma), train.truth.values)
    return learned("kernel", gamma=tuning.gamma, weights=weights, intercept=intercept)


def squared_loss_svr(kernel: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `support_vector_regression`, with errors past EPSILON squared.

    The dual problem is then an elastic net whose Gram matrix is the kernel. scikit-learn's coordinate descent solves
    that five times as fast as libsvm solves the usual one.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import enet_path

    means = kernel.mean(axis=0)
    gram = kernel.astype(np.float32)
    gram -= means.astype(np.float32)
    gram -= (means - means.mean() - CONSTANT).astype(np.float32)[:, None]
    penalty = {"alphas": [(EPSILON + RIDGE) / len(gram)], "l1_ratio": EPSILON / (EPSILON + RIDGE)}
    # The test of convergence and the screening need rows that the Gram matrix came from, and there are none.
    descent = {"tol": 0, "max_iter": SWEEPS, "do_screening": False, "selection": "random", "random_state": 0}
    weights = np.zeros(values.shape)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for column, own in enumerate((values - values.mean(axis=0)).T.astype(np.float32, order="C")):
            found = enet_path(gram, own, precompute=gram, Xy=own, check_input=False, **penalty, **descent)
            weights[:, column] = found[1][:, 0]
    centred = weights - weights.mean(axis=0)
    return centred, values.mean(axis=0) + CONSTANT * weights.sum(axis=0) - means @ centred


def support_vector_regression(kernel: np.ndarray, values: np.ndarray, c: float) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the intercept of one machine for each column."""
    from sklearn.svm import SVR

    weights, intercept = np.zeros(values.shape), np.zeros(values.shape[1])
    for column, own in enumerate(values.T):
        machine = SVR(kernel="precomputed", C=c).fit(kernel, own)
        weights[machine.support_, column] = machine.dual_coef_[0]
        intercept[column] = machine.intercept_[0]
    return weights, intercept


def knn_strength(train: TrainingRows, tuning: Tuning) -> Learned:
    return learned("neighbours", targets=train.presence, by_rank=np.ones(NEIGHBOURS))


def ann_strength(train: TrainingRows, tuning: Tuning) -> Learned:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        networks = [
            MLPRegressor(hidden_layer_sizes=(32,), alpha=1.0, random_state=tuning.seed).fit(
                train.distances.rows, column
            )
            for column in train.truth.values.T
        ]
    hidden, weights = zip(*(network.coefs_ for network in networks), strict=True)
    hidden_bias, intercept = zip(*(network.intercepts_ for network in networks), strict=True)
    return learned("networks", hidden=hidden, hidden_bias=hidden_bias, weights=weights, intercept=intercept)


def linear_strength(train: TrainingRows, tuning: Tuning) -> Learned:
    from sklearn.linear_model import RidgeCV

    model = RidgeCV(alphas=np.logspace(0, 4, 5)).fit(train.distances.rows.astype(np.float64), train.truth.values)
    return learned("linear", weights=model.coef_.T, intercept=model.intercept_)


STRENGTH_MODELS: dict[str, Learner] = {
    "svr": svr_strength,
    "libsvm": libsvm_strength,
    "knn": knn_strength,
    "ann": ann_strength,
    "linear": linear_strength,
}
