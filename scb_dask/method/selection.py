"""Rank features, and keep the best. `labels` are classes or, with a row for each, numbers."""

import numpy as np

from scb_dask.errors import ScbError
from scb_dask.learners.numeric import regression_forest, standard_scores
from scb_dask.method.blocks import spread, subclips_of
from scb_dask.method.recipe import Ranker

# The F statistic takes several copies of its values, in double precision.
VALUES_AT_ONCE = 5_000_000
LARGEST_F = 1e6


def gini(rows: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """Mean decrease in Gini impurity over a random forest: section 4 of the SCB paper."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    if labels.ndim > 1:
        return regression_forest(RandomForestRegressor, rows, standard_scores(labels)[0], seed).feature_importances_
    return RandomForestClassifier(random_state=seed).fit(rows, labels).feature_importances_


def extra_trees(rows: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

    if labels.ndim > 1:
        return regression_forest(ExtraTreesRegressor, rows, standard_scores(labels)[0], seed).feature_importances_
    return ExtraTreesClassifier(random_state=seed).fit(rows, labels).feature_importances_


def anova(rows: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    from sklearn.feature_selection import f_classif, f_regression

    importance = np.zeros(rows.shape[1])
    varies = np.ptp(rows, axis=0) > 0
    with np.errstate(divide="ignore", invalid="ignore"):  # A feature can be constant within every class.
        rows = rows[:, varies].astype(np.float64)
        if labels.ndim > 1:
            statistics = np.mean([f_regression(rows, column)[0].clip(max=LARGEST_F) for column in labels.T], axis=0)
        else:
            statistics = f_classif(rows, labels)[0]
        importance[varies] = np.nan_to_num(statistics)
    return importance


SELECTORS: dict[str, Ranker] = {"gini": gini, "extra-trees": extra_trees, "anova": anova}


def rank(block: np.ndarray, labels: np.ndarray, selector: str | Ranker, seed: int, on_subclips: bool) -> np.ndarray:
    """Each feature's importance, judged on whole clips or, as the paper does, on sub-clips."""
    windows = subclips_of(block) if on_subclips else block[:, :1]
    rows = windows.reshape(-1, block.shape[2])
    # Trees take a feature whose values differ by less than 1e-7 for a constant.
    mean, scale = spread(rows)
    ranker = SELECTORS[selector] if isinstance(selector, str) else selector
    importance = np.asarray(ranker((rows - mean) / scale, np.repeat(labels, windows.shape[1], axis=0), seed))
    if importance.shape != mean.shape or importance.dtype.kind not in "biuf":
        raise ScbError(f"The selector must return one number for each of the {len(mean):,} columns.")
    return importance.astype(np.float64)


def anova_weights(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Selection by degrees: a feature's share of a squared distance is its F statistic. The shares average 1."""
    slabs = np.array_split(rows, min(rows.size // VALUES_AT_ONCE + 1, rows.shape[1]), axis=1)
    shares = np.concatenate([anova(slab, labels, 0) for slab in slabs]).clip(1 / LARGEST_F, LARGEST_F)
    return np.sqrt(shares / shares.mean())


def best_columns(importance: np.ndarray, top: int) -> np.ndarray:
    return np.sort(np.argsort(-importance, kind="stable")[:top])
