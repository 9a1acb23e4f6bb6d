"""Which features tell each class from the rest, or go with a number, and in which direction."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scb_dask.evaluation.engine import Dataset
from scb_dask.features.subclips import WHOLE
from scb_dask.method.training import sample_clips

MOST_CLIPS = 3000
FOR_EACH = 5
# A feature whose ranks correlate more than this with a listed one says the same again.
MOST_ALIKE = 0.8


def telling_features(set_name: str, feature_names: Sequence[str], seed: int, dataset: Dataset) -> pd.DataFrame:
    """`effect` runs from -1 to 1. It is a class's 2 AUC - 1 against the other clips, or a number's Spearman's rho."""
    from scipy.stats import rankdata

    clips = sample_clips(np.arange(len(dataset.rows)), dataset.truth.labels, MOST_CLIPS, seed)
    truth = dataset.truth.take(clips)
    ranks = rankdata(dataset.features(set_name, WHOLE, False).take(clips)[0][:, 0], axis=0) - (len(clips) + 1) / 2
    unit, rows = _of_length_one(ranks), []
    for position, name in enumerate(dataset.target.outputs):
        if truth.is_numeric:
            effects = _of_length_one(rankdata(truth.values[:, position]) - (len(clips) + 1) / 2) @ unit
        else:
            own = truth.labels == position
            effects = 2 * ranks[own].mean(axis=0) / (~own).sum()
        listed: list[int] = []
        for feature in np.argsort(-np.abs(effects), kind="stable").tolist():
            if len(listed) == FOR_EACH or not effects[feature]:
                break
            if (np.abs(unit[:, feature] @ unit[:, listed]) <= MOST_ALIKE).all():
                listed.append(feature)
        rows += [(name, set_name, feature_names[feature], effects[feature]) for feature in listed]
    return pd.DataFrame(rows, columns=["target", "set", "feature", "effect"])


def _of_length_one(columns: np.ndarray) -> np.ndarray:
    return columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-12)
