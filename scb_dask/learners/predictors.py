"""What fitted learners compute, from plain arrays: an output for every row and class.

Model files name these functions by their keys in PREDICTORS and their arrays by the parameters, so neither may change.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from scb_dask.learners.distances import Distances

TREES = 100


@dataclass(eq=False)
class Learned:
    kind: str
    arrays: dict[str, np.ndarray]

    def __call__(self, query: Distances) -> np.ndarray:
        return PREDICTORS[self.kind](query, **self.arrays)


def learned(kind: str, **arrays: object) -> Learned:
    return Learned(kind, {name: np.asarray(values) for name, values in arrays.items()})


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def _kernel(query: Distances, gamma: np.ndarray, weights: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    return query.kernel(float(gamma)) @ weights + intercept


def _pairwise(query: Distances, pairs: np.ndarray, **machine: np.ndarray) -> np.ndarray:
    """A one-against-one SVM: the share of duels that each class wins, with the margins to break ties."""
    margins = _kernel(query, **machine)
    classes = np.eye(pairs.max() + 1)
    first, second = classes[pairs[:, 0]], classes[pairs[:, 1]]
    votes = (margins > 0) @ first + (margins <= 0) @ second
    total = margins @ (first - second)
    return (votes + total / (3 * (np.abs(total) + 1))) / (len(classes) - 1)


def _neighbours(query: Distances, targets: np.ndarray, by_rank: np.ndarray) -> np.ndarray:
    votes = np.einsum("rnc,n->rc", targets[query.neighbours], by_rank[: query.neighbours.shape[1]])
    return votes / votes.sum(axis=1, keepdims=True)


def _neighbours_mean(query: Distances, targets: np.ndarray) -> np.ndarray:
    return targets[query.neighbours].mean(axis=1)


def _bayes(query: Distances, means: np.ndarray, variances: np.ndarray, priors: np.ndarray) -> np.ndarray:
    rows = query.rows.astype(np.float64, copy=False)  # Where a variance is tiny, large terms must cancel.
    squares = rows**2 @ (1 / variances).T - 2 * rows @ (means / variances).T
    return softmax(np.log(priors) - (squares + (means**2 / variances + np.log(variances)).sum(axis=1)) / 2)


def _forest(
    query: Distances,
    roots: np.ndarray,
    children: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """Walks every row down every tree at once. A leaf has no children."""
    rows = query.rows.astype(np.float32)
    nodes = np.tile(roots, len(rows))
    moving = np.arange(len(nodes))
    while len(moving):
        # A child comes after its parent, so every walk ends.
        moving = moving[children[nodes[moving], 0] > nodes[moving]]
        at = nodes[moving]
        goes_right = rows[moving // len(roots), features[at]] > thresholds[at]
        nodes[moving] = children[at, goes_right.astype(np.intp)]
    return values[nodes].reshape(len(rows), len(roots), -1).mean(axis=1, dtype=np.float64)


def _linear(query: Distances, weights: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    return query.rows @ weights + intercept


def _networks(
    query: Distances, hidden: np.ndarray, hidden_bias: np.ndarray, weights: np.ndarray, intercept: np.ndarray
) -> np.ndarray:
    """One network with one hidden layer for each class."""
    rows = query.rows.astype(np.float64, copy=False)
    return (np.maximum(rows @ hidden + hidden_bias[:, None], 0) @ weights)[:, :, 0].T + intercept[:, 0]


PREDICTORS: dict[str, Callable[..., np.ndarray]] = {
    "kernel": _kernel,
    "pairwise": _pairwise,
    "neighbours": _neighbours,
    "neighbours_mean": _neighbours_mean,
    "bayes": _bayes,
    "forest": _forest,
    "forest_of_numbers": _forest,
    "linear": _linear,
    "networks": _networks,
}
