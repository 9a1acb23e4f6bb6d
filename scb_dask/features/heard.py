"""Say when a score is not of new speech, because an extractor itself learnt from the corpus."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from scb_dask.features import registry
from scb_dask.features.sets import FeatureSet

if TYPE_CHECKING:
    from pandas import DataFrame


def heard_notes(sets: Iterable[FeatureSet], clips: DataFrame) -> list[str]:
    """`clips` has the columns `uri`, `seconds` and `digest`."""
    notes = []
    for chosen in {entry.name: entry for entry in sets}.values():
        if count := registry.family(chosen.family).was_trained_on(chosen, clips).sum():
            notes.append(
                f"{count:,} of the {len(clips):,} clips are from a corpus that the {chosen.name} encoder was trained "
                "on. Whatever the folds, its scores here are higher than those of new speakers."
            )
    return notes
