"""Tests of the differences in accuracy between candidates that ran on the same folds."""

from itertools import combinations

import numpy as np
import pandas as pd

ALPHA = 0.05


def t_test(differences: np.ndarray, test_share: float = 0.0) -> tuple[float, float]:
    """The paired t statistic and its two-sided p.

    `test_share` is test size over training size: Nadeau and Bengio's correction for training sets that overlap.
    """
    from scipy.special import stdtr

    mean, variance = differences.mean(), differences.var(ddof=1) * (1 / differences.size + test_share)
    if variance < 1e-20:
        return (0.0, 1.0) if abs(mean) < 1e-10 else (float(np.copysign(np.inf, mean)), 0.0)
    t = mean / np.sqrt(variance)
    return float(t), float(2 * stdtr(differences.size - 1, -abs(t)))


def holm(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted[np.argsort(order)]


def all_pairs(accuracies: np.ndarray, one_training_set: bool = False) -> pd.DataFrame:
    """Both tests for every pair, from accuracies of shape (candidate, repeat, fold).

    A positive difference favours `first`. The plain test uses the first repeat, as the comparison paper does. More
    repeats would only inflate it. With one training set there is no overlap to correct for.
    """
    test_share = 0.0 if one_training_set else 1 / (accuracies.shape[2] - 1)
    rows = []
    for first, second in combinations(range(len(accuracies)), 2):
        differences = accuracies[first] - accuracies[second]
        tests = *t_test(differences[0]), *t_test(differences, test_share)
        rows.append((first, second, differences.mean(), *tests))
    pairs = pd.DataFrame(rows, columns=["first", "second", "difference", "t", "p", "corrected_t", "corrected_p"])
    return pairs.assign(holm_p=holm(pairs["corrected_p"].to_numpy(float)))


def against(pairs: pd.DataFrame, base: int) -> pd.DataFrame:
    """The pairs with one candidate, indexed by the other. A positive difference favours that other."""
    signed = ["difference", "t", "corrected_t"]
    flipped = pairs[pairs["first"] == base].set_index("second").drop(columns="first")
    flipped[signed] = 0 - flipped[signed]  # Negating would print a tie as -0.
    return pd.concat([pairs[pairs["second"] == base].set_index("first").drop(columns="second"), flipped])
