"""Notice audio that is unlike the training clips."""

from dataclasses import dataclass

import numpy as np

from scb_dask.method.blocks import spread
from scb_dask.method.space import standardise

COMPONENTS = 32
# Wider than the classifiers' clipping: here the extreme values are the signal.
CLIPPED_AT = 8.0
# The share of held-out training clips that count as unfamiliar.
FALSE_ALARMS = 0.02
LEAST_THRESHOLD = 1e-9


@dataclass(eq=False)
class Novelty:
    """How much of a clip's features the main directions of the training clips leave unexplained."""

    mean: np.ndarray
    scale: np.ndarray
    components: np.ndarray
    threshold: float = np.inf
    # Of the held-out training clips' distances. Format 1 does not record it.
    median: float | None = None

    def distance(self, rows: np.ndarray) -> np.ndarray:
        rows = standardise(rows, self.mean, self.scale, np.float64, CLIPPED_AT)
        return (np.vecdot(rows, rows) - ((rows @ self.components) ** 2).sum(axis=1)) / rows.shape[1]

    def relative_distance(self, rows: np.ndarray) -> np.ndarray:
        """As a multiple of the threshold, which is 0 where the components explain everything, as with one feature."""
        return self.distance(rows) / max(self.threshold, LEAST_THRESHOLD)


def fit_novelty(rows: np.ndarray, folds: np.ndarray) -> Novelty:
    """The threshold comes from held-out folds, so that a new speaker alone does not raise the flag."""
    from sklearn.utils.extmath import randomized_svd

    def fit(part: np.ndarray) -> Novelty:
        mean, scale = spread(part)
        count = max(min(COMPONENTS, min(part.shape) // 4), 1)
        standardised = standardise(part, mean, scale, np.float64, CLIPPED_AT)
        return Novelty(mean, scale, randomized_svd(standardised, count, n_iter=2, random_state=0)[2].T)

    parts = np.unique(folds, return_inverse=True)[1] % 5
    held_out = [fit(rows[parts != part]).distance(rows[parts == part]) for part in np.unique(parts)]
    novelty = fit(rows)
    novelty.median, novelty.threshold = np.quantile(np.concatenate(held_out), [0.5, 1 - FALSE_ALARMS]).tolist()
    return novelty
