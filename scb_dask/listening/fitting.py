"""Fit an adaptation: a multinomial regression on the embeddings, which starts from the model's own opinion."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from scb_dask import limits
from scb_dask.model.adaptation import Adaptation, from_bytes, opinion
from scb_dask.model.trained import Model


class Freedom(NamedTuple):
    """Normal priors, on the scale of log-odds."""

    # How far the features may move a typical segment, and how far a class may move as a whole.
    features: float
    offsets: float
    # How much the model's opinion is expected to count.
    sharpness: float


# A good model or a careless listener calls for the first, and a poor model for the last. The adaptation is their mean,
# weighted by their likelihood on held-out answers.
FREEDOMS = (Freedom(1, 0.7, 0.9), Freedom(3.5, 1.5, 0.7), Freedom(9, 2, 0.7))
# The likelihoods are raised to this power, as few answers tell the three apart only roughly.
TEMPERING = 0.25
SHARPNESS_SPREAD = 0.3
# An answer weighs less by this power of its class's count, or a rare class would hardly ever be given.
BALANCE = 0.5
FOLDS = 20
# Fewer folds suffice where each holds this many answers.
LARGE_FOLD, LEAST_FOLDS = 100, 5


class Heard(NamedTuple):
    """A row for each answer. `embeddings` are bytes, `probabilities` the unadapted model's, and `classes` indices."""

    embeddings: np.ndarray
    probabilities: np.ndarray
    classes: np.ndarray

    def take(self, rows: np.ndarray) -> Heard:
        return Heard(*(array[rows] for array in self))


class Fit(NamedTuple):
    adaptation: Adaptation
    # For each new answer, the probabilities of a fit that did not see it.
    held_out: np.ndarray


def fit_to_answers(model: Model, renamed: Mapping[str, str], classes: Sequence[str], new: Heard) -> Fit:
    """`renamed` says what the run calls each of the model's classes. An adapted model's old answers count too."""
    grouping = np.array([[renamed[old] == name for name in classes] for old in model.classes], float)
    heard = new
    if model.adaptation:
        old = _still_useful(model.adaptation, grouping, new)
        heard = Heard(*map(np.concatenate, zip(new, old, strict=True)))
        grouping = model.adaptation.arrays["grouping"] @ grouping
    problem, count = _Problem(heard, grouping), len(new.classes)
    # The folds do not look at the answers, and the old answers are in none.
    folds = min(FOLDS, max(LEAST_FOLDS, FOLDS * LARGE_FOLD // count))
    fold = np.full(len(heard.classes), -1)
    fold[:count] = np.random.default_rng(0).permutation(count) % folds
    scores = np.zeros((len(FREEDOMS), count, len(classes)))
    for (position, freedom), number in product(enumerate(FREEDOMS), range(folds)):
        left_out = np.flatnonzero(fold == number)
        scores[position, left_out] = problem.scores(problem.solve(freedom, fold != number))[left_out]
    log_likelihoods = log_softmax(scores, axis=2)[:, np.arange(count), new.classes]
    held_out = np.zeros((count, len(classes)))
    for number in range(folds):
        is_out = fold[:count] == number
        held_out[is_out] = softmax(np.tensordot(_blend(log_likelihoods[:, ~is_out]), scores[:, is_out], 1), axis=1)
    solutions = [problem.solve(freedom, np.ones(len(fold), bool)) for freedom in FREEDOMS]
    arrays = problem.as_arrays(solutions, _blend(log_likelihoods))
    arrays |= {f"heard_{name}": array for name, array in heard._asdict().items()}
    return Fit(Adaptation(list(classes), arrays | {"grouping": grouping}), held_out)


def _still_useful(earlier: Adaptation, grouping: np.ndarray, new: Heard) -> Heard:
    """Its answers of the classes that are left. A segment that was answered again must not teach its own test."""
    old = Heard(*(earlier.arrays[f"heard_{name}"] for name in Heard._fields))
    again = {row.tobytes() for row in new.embeddings}
    is_useful = grouping.any(axis=1)[old.classes] & [row.tobytes() not in again for row in old.embeddings]
    old = old.take(np.flatnonzero(is_useful)[: max(limits.MOST_ANSWERS - len(new.classes), 0)])
    return old._replace(classes=grouping.argmax(axis=1)[old.classes])


def _blend(log_likelihoods: np.ndarray) -> np.ndarray:
    """The weight of each freedom, from an array of shape (freedom, answer)."""
    return softmax(TEMPERING * log_likelihoods.sum(axis=1))


class _Solution(NamedTuple):
    # A row for each direction, and a last one of offsets.
    weights: np.ndarray
    sharpness: float


class _Problem:
    def __init__(self, heard: Heard, grouping: np.ndarray) -> None:
        rows = from_bytes(heard.embeddings).astype(np.float64)
        self._centre = rows.mean(axis=0)
        rows -= self._centre
        # Only the directions in which the answers differ can get any weight.
        self._projection = np.linalg.svd(rows, full_matrices=False).Vh.T / (np.sqrt(rows.var(axis=0).sum()) or 1)
        self._inputs = np.column_stack([rows @ self._projection, np.ones(len(rows))])
        self._opinion = opinion(heard.probabilities, grouping)
        self._classes = np.eye(grouping.shape[1])[heard.classes]

    def scores(self, solution: _Solution) -> np.ndarray:
        return self._inputs @ solution.weights + solution.sharpness * self._opinion

    def solve(self, freedom: Freedom, is_seen: np.ndarray) -> _Solution:
        """The most probable solution. Its parameters are scaled so that each has a standard normal prior."""
        spreads = np.append(np.full(self._inputs.shape[1] - 1, freedom.features), freedom.offsets)[:, None]
        importance = is_seen * (self._classes @ (is_seen @ self._classes + 1) ** -BALANCE)
        importance *= is_seen.sum() / importance.sum()

        def solution(parameters: np.ndarray) -> _Solution:
            weights = spreads * parameters[:-1].reshape(len(spreads), -1)
            return _Solution(weights, freedom.sharpness + SHARPNESS_SPREAD * parameters[-1])

        def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            logs = log_softmax(self.scores(solution(parameters)), axis=1)
            errors = (np.exp(logs) - self._classes) * importance[:, None]
            slopes = spreads * (self._inputs.T @ errors), SHARPNESS_SPREAD * (errors * self._opinion).sum()
            loss = parameters @ parameters / 2 - importance @ (logs * self._classes).sum(axis=1)
            return loss, parameters + np.append(*slopes)

        start = np.zeros(len(spreads) * self._classes.shape[1] + 1)
        return solution(minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x)

    def as_arrays(self, solutions: Sequence[_Solution], blend: np.ndarray) -> dict[str, np.ndarray]:
        found, sharpness = (np.tensordot(blend, np.array(part), 1) for part in zip(*solutions, strict=True))
        weights = self._projection @ found[:-1]
        return {"weights": weights, "offsets": found[-1] - self._centre @ weights, "sharpness": sharpness}
