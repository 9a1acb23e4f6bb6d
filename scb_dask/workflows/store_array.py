"""A store's features as a Dask array, in the row layout of the estimators."""

import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from scb_dask import files
from scb_dask.errors import ScbError, explaining_system_errors
from scb_dask.features.measuring import columns_for
from scb_dask.features.sets import FeatureSet, installed_now
from scb_dask.features.subclips import Cell
from scb_dask.method.blocks import clips_at_once
from scb_dask.method.row_layout import as_rows
from scb_dask.model.file import read_model
from scb_dask.model.trained import Model
from scb_dask.ready_made import locate_model
from scb_dask.store.layout import DONE, Store
from scb_dask.store.rows import StoredFeatures
from scb_dask.workflows.storing import statuses

if TYPE_CHECKING:
    import dask.array


class StoredClips(NamedTuple):
    """`X` has a row for each row of `clips`."""

    X: dask.array.Array
    clips: pd.DataFrame


@explaining_system_errors()
def read_store(store: str | os.PathLike[str], model: str | os.PathLike[str]) -> StoredClips:
    """The features that a model needs, for each current segment of a store that has them. Nothing is read yet.

    Args:
        store: A store that `extract`, a study or `label` wrote.
        model: A model file, which names the feature sets and sub-clips.

    Returns:
        `X`, a Dask array in the row layout of `SavedClassifier` and `SCBClassifier`, and `clips`, a DataFrame with
        each row's uri, start, end, channel, track and speaker.

    Raises:
        ScbError: The store is damaged, or lacks the model's features.

    Example:
        >>> _ = scb_dask.label("model.scb", "other/labels.csv", "labels.csv", store="features.zarr")
        >>> stored = scb_dask.read_store("features.zarr", "model.scb")
        >>> len(stored.X), len(stored.clips)
        (12, 12)
    """
    opened, loaded = Store(files.locate(os.fspath(store))), read_model(locate_model(os.fspath(model)))
    clips, sets, cell = opened.clips(), stored_sets(opened, loaded), loaded.recipe.cell
    clips = clips[(statuses(opened, clips.index.to_numpy(), columns_for(sets, [cell])) == DONE).all(axis=0)]
    return StoredClips(as_array(opened, sets, cell, clips.index.to_numpy()), clips.reset_index(drop=True))


def stored_sets(store: Store, model: Model) -> list[FeatureSet]:
    """The model's own sets or else, as in labeling audio, those of the extractors that are installed now."""
    sets, cell = [], model.recipe.cell
    for entry in model.sets:
        found = entry if store.has((entry, cell)) else installed_now(entry)
        if not store.has((found, cell)):
            flags = [f"--features {entry.name} --n {cell.n} --overlap {cell.overlap:g}"]
            if "precision" in entry.settings:
                # --precision int8 also selects int8-rotated.
                flags.append(f"--precision {entry.settings['precision'].removesuffix('-rotated')}")
            flags.append(f"--prepare {entry.preparation}")
            if entry.cut_first:
                flags.append("--paper-exact")
            raise ScbError(
                f"{store.location} lacks the model's features (version {entry.version}). "
                f"Add them with scb extract {' '.join(flags)}, or label the audio with --store."
            )
        sets.append(found)
    return sets


def as_array(store: Store, sets: Sequence[FeatureSet], cell: Cell, rows: np.ndarray) -> dask.array.Array:
    """Each block is read by the worker that needs it."""
    import dask.array

    numbers = dask.array.from_array(rows, chunks=clips_at_once(cell.n))
    width = sum(part.n * len(store.feature_names(entry)) for entry, part in columns_for(sets, [cell]))
    read, meta = partial(_read_block, store.location, sets, cell), np.empty((0, 0), np.float32)
    return numbers.map_blocks(read, new_axis=1, chunks=(numbers.chunks[0], (width,)), meta=meta, token="read-store")


def _read_block(location: str, sets: Sequence[FeatureSet], cell: Cell, rows: np.ndarray) -> np.ndarray:
    blocks = StoredFeatures(Store(location), sets, cell, rows).take(np.arange(len(rows)))
    return np.asarray(as_rows(blocks))
