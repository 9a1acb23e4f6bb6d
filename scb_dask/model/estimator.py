"""A model file as a fitted scikit-learn classifier."""

import os
from functools import lru_cache
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_array

from scb_dask import files
from scb_dask.errors import ScbError
from scb_dask.method.blocks import InMemory
from scb_dask.method.row_layout import RowLayout, as_blocks
from scb_dask.model.file import read_model
from scb_dask.model.prediction import predict
from scb_dask.model.trained import Model
from scb_dask.ready_made import locate_model


class SavedClassifier(ClassifierMixin, BaseEstimator):
    """A model file as a fitted scikit-learn classifier, for rows from `read_store` or `load_features`.

    It holds only the file's path, so it is cheap to send, and each worker reads the file once. Workers must see it.

    Args:
        model: The file that `search` or `train` wrote.
        with_evidence: Whether `transform` also gives each sub-clip's class and emotion strength.

    Raises:
        ScbError: The file is no model, or X does not have the model's features and sub-clips.

    Example:
        >>> from dask_ml.wrappers import ParallelPostFit
        >>> _ = scb_dask.label("model.scb", "other/labels.csv", "labels.csv", store="features.zarr")
        >>> X = scb_dask.read_store("features.zarr", "model.scb").X
        >>> ParallelPostFit(scb_dask.SavedClassifier("model.scb")).predict(X).compute().shape
        (12,)
    """

    def __init__(self, model: str | os.PathLike[str], with_evidence: bool = False) -> None:
        self.model = model
        self.with_evidence = with_evidence

    def __getstate__(self) -> dict[str, Any]:
        # A worker's working directory is not the client's.
        return super().__getstate__() | {"model": self._location}

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @property
    def classes_(self) -> np.ndarray:
        return np.array(self._loaded.classes)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Changes nothing, as with scikit-learn's `FrozenEstimator`."""
        return self

    def transform(self, X: Any, speakers: Any = None) -> np.ndarray:
        """One column of records, with the fields `probabilities`, `unfamiliar`, `normalisation` and `trust`."""
        X, model = check_array(X, dtype=np.float32), self._loaded
        layout = RowLayout(model.recipe.n, list(map(len, model.feature_names)))
        if X.shape[1] != layout.columns:
            raise ScbError(
                f"X has {X.shape[1]} columns, and the model needs {layout.columns}: "
                f"{model.recipe.features} with n={layout.n}. Read it with read_store."
            )
        if speakers is not None and len(speakers) != len(X):
            raise ScbError(f"There are {len(speakers)} speakers for {len(X)} rows. Give one for each.")
        names = [] if speakers is None else list(map(str, speakers))
        return predict(model, InMemory(as_blocks(X, *layout)), names, self.with_evidence)[:, None]

    def predict_proba(self, X: Any, speakers: Any = None) -> np.ndarray:
        """Calibrated probabilities, in the order of `classes_`. A model with speaker normalisation uses `speakers`."""
        if self._loaded.target.is_numeric:
            raise ScbError("This model predicts numbers, which have no probabilities. Use predict.")
        return self.transform(X, speakers)["probabilities"][:, 0]

    def predict(self, X: Any, speakers: Any = None) -> np.ndarray:
        """The most probable class of each row or, from a model of numbers, a column for each of `classes_`."""
        if self._loaded.target.is_numeric:
            return self.transform(X)["values"][:, 0]
        return self.classes_[self.predict_proba(X, speakers).argmax(axis=1)]

    @property
    def _location(self) -> str:
        return locate_model(os.fspath(self.model))

    @property
    def _loaded(self) -> Model:
        return _read(self._location, files.fingerprint(self._location) if files.exists(self._location) else None)


@lru_cache(maxsize=1)
def _read(location: str, fingerprint: files.Fingerprint | None) -> Model:
    return read_model(location)
