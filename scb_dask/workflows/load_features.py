"""A corpus's features as the estimator takes them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from scb_dask.cluster.runner import Runner
from scb_dask.corpus.load import load_corpus
from scb_dask.corpus.targets import is_numeric
from scb_dask.errors import ScbError
from scb_dask.evaluation.checks import target_of
from scb_dask.features.measuring import columns_for
from scb_dask.features.subclips import cell
from scb_dask.files import locate
from scb_dask.method.row_layout import as_rows
from scb_dask.settings import LoadFeatures
from scb_dask.store.layout import Store
from scb_dask.store.rows import StoredFeatures
from scb_dask.workflows.extract import chosen_sets, ensure_features


class Features(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    speakers: np.ndarray
    widths: list[int]
    clips: pd.DataFrame


def load_features(settings: LoadFeatures, runner: Runner) -> Features:
    sets = list(chosen_sets(settings.features, settings).values())
    chosen = cell(settings.n, settings.overlap)
    clips = ensure_features(load_corpus(settings).table, columns_for(sets, [chosen]), settings.store, runner).clips
    clips = clips[clips["label"] != ""].reset_index(drop=True)
    if clips.empty:
        raise ScbError("No usable clip has a label. Give a labelled corpus, or write the features with export.")
    stored = StoredFeatures(Store(locate(settings.store)), sets, chosen, clips["row"].to_numpy())
    blocks = stored.take(np.arange(len(clips)))
    X = as_rows(blocks)
    y = np.array(clips["label"].tolist())
    if is_numeric(clips):
        values = target_of(clips).encode(clips)
        y = values if values.shape[1] > 1 else values[:, 0]
    speakers = np.array(clips["speaker"].tolist())
    return Features(X, y, speakers, [block.shape[2] for block in blocks], clips)
