"""A model file as an estimator whose workers keep the embeddings, so that only predictions reach the client."""

from typing import Any

import numpy as np

from scb_dask.labeling.embeddings import keep_embeddings
from scb_dask.method.blocks import InMemory
from scb_dask.method.row_layout import as_blocks
from scb_dask.model.estimator import SavedClassifier
from scb_dask.model.prediction import predict


class KeepingClassifier(SavedClassifier):
    def __init__(self, model: str, with_evidence: bool, folder: str) -> None:
        super().__init__(model, with_evidence)
        self.folder = folder

    def transform(self, X: Any, speakers: Any = None) -> np.ndarray:
        model = self._loaded
        features = InMemory(as_blocks(X, model.recipe.n, list(map(len, model.feature_names))))
        predictions = predict(model, features, with_evidence=self.with_evidence, for_adapting=True)
        return keep_embeddings(self.folder, predictions)[:, None]
