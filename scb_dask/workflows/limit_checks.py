"""Refuse a grid or a corpus that is past a limit without importing scikit-learn, SciPy or zarr.

Those imports take longer than such a refusal may. A workflow makes the same checks again, on the data that it uses.
"""

from scb_dask.corpus.load import load_corpus
from scb_dask.errors import ScbError
from scb_dask.evaluation.checks import MOST_COMPARED, require_room
from scb_dask.features.sets import set_names
from scb_dask.features.subclips import grid_cells
from scb_dask.method.grid import grid
from scb_dask.settings import Compare, Grid, Search, Settings, Train


def validate_limits(settings: Settings) -> None:
    """Raise the ScbError that the workflow would raise for too many sub-clips, candidates or classes."""
    if isinstance(settings, Search):
        _validate_corpus(settings, len(grid(settings, settings.seed)), lenient=bool(settings.test))
    elif isinstance(settings, Compare):
        feature_sets = {tuple(set_names(features)) for features in settings.features}
        candidate_count = len(feature_sets) * len({name.lower() for name in settings.classifier})
        validate_comparison_size(candidate_count)
        _validate_corpus(settings, candidate_count)
    elif isinstance(settings, Train):
        _validate_corpus(settings, candidate_count=1)
    elif isinstance(settings, Grid):
        grid_cells(settings.n, settings.overlap)


def validate_comparison_size(candidate_count: int) -> None:
    if candidate_count > MOST_COMPARED:
        raise ScbError(
            f"These feature sets and classifiers make {candidate_count:,} candidates, and compare's limit is "
            f"{MOST_COMPARED}, as it tests every pair. Give fewer, or run several comparisons with one --store."
        )


def _validate_corpus(settings: Search | Compare | Train, candidate_count: int, lenient: bool = False) -> None:
    corpus = load_corpus(settings, lenient=lenient)  # This counts the classes.
    if not corpus.is_numeric:
        labels = corpus.table["label"][corpus.table["label"] != ""]
        # The number of repeats depends on the folds, so this is a lower bound.
        require_room(candidate_count, 1, len(labels), labels.nunique(), 0)
