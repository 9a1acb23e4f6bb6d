"""Speech emotion recognition at corpus scale: Sub-clip Classification Boosting on Dask."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from scb_dask.errors import ScbError
from scb_dask.telemetry import disable_telemetry

if TYPE_CHECKING:
    from scb_dask.api.corpora import download, export, extract, inspect
    from scb_dask.api.jobs import demo, run
    from scb_dask.api.matrix import load_features
    from scb_dask.api.models import adapt, label, sample, score
    from scb_dask.api.review import review
    from scb_dask.api.studies import compare, search, train
    from scb_dask.features.registry import register_extractor
    from scb_dask.labeling.loaded import Labeler, load_model
    from scb_dask.method.estimator import SCBClassifier
    from scb_dask.model.estimator import SavedClassifier
    from scb_dask.workflows.outcome import Outcome
    from scb_dask.workflows.review import ReviewPage
    from scb_dask.workflows.store_array import read_store

    __version__: str

disable_telemetry()

__all__ = [
    "Labeler",
    "Outcome",
    "ReviewPage",
    "SCBClassifier",
    "SavedClassifier",
    "ScbError",
    "adapt",
    "compare",
    "demo",
    "download",
    "export",
    "extract",
    "inspect",
    "label",
    "load_features",
    "load_model",
    "read_store",
    "register_extractor",
    "review",
    "run",
    "sample",
    "score",
    "search",
    "train",
]

# Loaded on first use, so that `scb --help` and the workers import only what they need.
_NAMES_BY_MODULE = {
    "api.corpora": ("download", "export", "extract", "inspect"),
    "api.jobs": ("demo", "run"),
    "api.matrix": ("load_features",),
    "api.models": ("adapt", "label", "sample", "score"),
    "api.review": ("review",),
    "api.studies": ("compare", "search", "train"),
    "features.registry": ("register_extractor",),
    "labeling.loaded": ("Labeler", "load_model"),
    "method.estimator": ("SCBClassifier",),
    "model.estimator": ("SavedClassifier",),
    "workflows.outcome": ("Outcome",),
    "workflows.review": ("ReviewPage",),
    "workflows.store_array": ("read_store",),
}

# A type checker that saw this function would accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("scb-dask")
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"scb_dask.{module}"), name)
        raise AttributeError(f"module 'scb_dask' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
