"""Whole-clip classifiers: scikit-learn's nearest to WEKA's defaults, and the SCB paper's baselines."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier, StackingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from scb_dask.errors import ScbError
from scb_dask.evaluation.numeric_baselines import REGRESSORS
from scb_dask.features.subclips import WHOLE, Cell
from scb_dask.learners.inputs import Truth
from scb_dask.learners.numeric import standard_scores
from scb_dask.method.fitted import with_unseen
from scb_dask.method.oracles import break_ties


@dataclass(frozen=True)
class Baseline:
    features: str
    classifier: str
    seed: int = 0
    cell: ClassVar[Cell] = WHOLE
    speaker_norm: ClassVar[bool] = False


def _stacking(seed: int) -> StackingClassifier:
    members = [
        ("svm", SVC(C=10)),
        ("rf", RandomForestClassifier(random_state=seed)),
        ("knn", KNeighborsClassifier()),
        ("nb", GaussianNB()),
    ]
    return StackingClassifier(members, LogisticRegression(max_iter=1000), cv=StratifiedKFold(3))


# name -> (scaler, a function of the MLP's first layer's size and the seed)
BASELINES: dict[str, tuple[type, Callable[[int, int], Any]]] = {
    "mlp": (StandardScaler, lambda size, seed: MLPClassifier((size, 32, 16), max_iter=500, random_state=seed)),
    "smo": (MinMaxScaler, lambda size, seed: SVC(kernel="linear", C=1)),
    "dt": (
        MinMaxScaler,
        lambda size, seed: DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, random_state=seed),
    ),
    "rf": (
        MinMaxScaler,
        lambda size, seed: RandomForestClassifier(criterion="entropy", max_features="log2", random_state=seed),
    ),
    "knn": (MinMaxScaler, lambda size, seed: KNeighborsClassifier(1)),
    "log": (
        StandardScaler,
        lambda size, seed: OneVsRestClassifier(LogisticRegression(l1_ratio=1, solver="liblinear", random_state=seed)),
    ),
    "mlr": (StandardScaler, lambda size, seed: LogisticRegression(C=1e4, max_iter=1000)),
    "svm": (StandardScaler, lambda size, seed: SVC(C=10)),
    "nb": (StandardScaler, lambda size, seed: GaussianNB()),
    "adaboost": (
        StandardScaler,
        lambda size, seed: AdaBoostClassifier(
            DecisionTreeClassifier(max_depth=3, max_features="sqrt"), n_estimators=100, random_state=seed
        ),
    ),
    "stacking": (StandardScaler, lambda size, seed: _stacking(seed)),
}


def baseline_scores(baseline: Baseline, train: np.ndarray, truth: Truth, test: np.ndarray) -> np.ndarray:
    """Classifiers learn from the raters' majority, and not from their votes."""
    scaler, make = BASELINES[baseline.classifier]
    labels, class_count = truth.for_selection, truth.values.shape[1]
    size = (train.shape[1] + class_count) // 2
    if truth.is_numeric:
        labels, mean, scale = standard_scores(labels)
        model = make_pipeline(scaler(), MultiOutputRegressor(REGRESSORS[baseline.classifier](size, baseline.seed)))
    else:
        model = make_pipeline(scaler(), make(size, baseline.seed))
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            # scikit-learn announces the end of liblinear.
            warnings.simplefilter("ignore", FutureWarning)
            model.fit(train, labels)
    except ValueError as error:
        raise ScbError(f"'{baseline.classifier}' cannot be fitted on these folds: {error} Leave it out.") from None
    if truth.is_numeric:
        # One wild feature of a new speaker would throw a network or a line far off the scale.
        return model.predict(test).clip(labels.min(axis=0), labels.max(axis=0)) * scale + mean
    if hasattr(model, "predict_proba"):
        scores = model.predict_proba(test)
    else:
        # As in WEKA, an SVM's probabilities are its shares of the one-against-one votes.
        votes = model.decision_function(test)
        votes = np.column_stack([votes <= 0, votes > 0]) if votes.ndim == 1 else votes.clip(0)
        scores = votes / votes.sum(axis=1, keepdims=True)
    return with_unseen(break_ties(scores, test, baseline.seed), np.isin(np.arange(class_count), labels))
