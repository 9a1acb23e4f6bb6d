"""Each whole-clip classifier's counterpart for a standardised number."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostRegressor, RandomForestRegressor, StackingRegressor
from sklearn.linear_model import Lasso, RidgeCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR, LinearSVR
from sklearn.tree import DecisionTreeRegressor

from scb_dask.errors import ScbError


def _forest(seed: int) -> RandomForestRegressor:
    return RandomForestRegressor(max_features="log2", random_state=seed)


# name -> a function of the MLP's first layer's size and the seed
REGRESSORS: dict[str, Callable[[int, int], Any]] = {
    "mlp": lambda size, seed: MLPRegressor(hidden_layer_sizes=(size, 32, 16), max_iter=500, random_state=seed),
    "smo": lambda size, seed: LinearSVR(random_state=seed),
    "dt": lambda size, seed: DecisionTreeRegressor(min_samples_leaf=5, random_state=seed),
    "rf": lambda size, seed: _forest(seed),
    "knn": lambda size, seed: KNeighborsRegressor(1),
    "log": lambda size, seed: Lasso(0.01),
    "mlr": lambda size, seed: RidgeCV(np.logspace(-2, 4, 7)),
    "svm": lambda size, seed: SVR(),
    "adaboost": lambda size, seed: AdaBoostRegressor(
        DecisionTreeRegressor(max_depth=3, max_features="sqrt"), n_estimators=100, random_state=seed
    ),
    "stacking": lambda size, seed: StackingRegressor(
        [("svm", SVR()), ("rf", _forest(seed)), ("knn", KNeighborsRegressor())], RidgeCV(), cv=3
    ),
}


def require_regressors(names: Iterable[str]) -> None:
    for name in names:
        if name not in REGRESSORS:
            raise ScbError(f"'{name}' cannot predict numbers. Choose from: {', '.join(REGRESSORS)}.")
