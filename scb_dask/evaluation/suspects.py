"""The clips whose labels a model that never heard them finds least likely."""

import numpy as np
import pandas as pd

from scb_dask import limits
from scb_dask.evaluation.predictions import Predictions
from scb_dask.model.calibration import fit_sharpness, probabilities

LISTED_SHARE, LEAST_LISTED = 0.1, 20
# Several candidates' mean is steadier than the best one alone.
JUDGES = 5


def suspects(predictions: Predictions) -> pd.DataFrame:
    """The clips, most suspicious first, with `suggested` and `label_probability`."""
    labels, scores = predictions.labels, predictions.scores.mean(axis=1)
    leaders = predictions.metrics[predictions.target.criterion].nlargest(JUDGES).index
    beliefs = np.mean([probabilities(scores[own], fit_sharpness(scores[own], labels)) for own in leaders], axis=0)
    of_label = beliefs[np.arange(len(labels)), labels]
    table = predictions.clips.assign(
        suggested=np.array(predictions.target.outputs)[beliefs.argmax(axis=1)], label_probability=of_label
    )
    count = min(max(int(np.ceil(LISTED_SHARE * len(table))), LEAST_LISTED), limits.MOST_ANSWERS)
    return table.iloc[np.argsort(of_label, kind="stable")[:count]]
