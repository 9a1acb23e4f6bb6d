"""Rows that exist only for training. Each follows its clip's fold, and is never scored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scb_dask.audio.augment import Augmentation


class Copies(NamedTuple):
    """Copies of one origin: one augmentation of the clips, or else the rows that a table marks."""

    # Each one's clip, as a position among the training clips.
    sources: np.ndarray
    # In the store.
    rows: np.ndarray
    augmentation: Augmentation | None = None


def sources_of(copies: Sequence[Copies]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int64), *(group.sources for group in copies)])


def describe_copies(copies: Sequence[Copies]) -> dict[str, object]:
    """For a summary and a model file."""
    return {
        "marked": sum(len(group.rows) for group in copies if not group.augmentation),
        "augmented": sum(len(group.rows) for group in copies if group.augmentation),
        "kinds": next((list(group.augmentation.kinds) for group in copies if group.augmentation), []),
    }
