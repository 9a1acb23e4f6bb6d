"""Segments' features, kept in the journal's folder until their speaker is normalised or the store has them."""

import zipfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scb_dask import files
from scb_dask.errors import ScbError
from scb_dask.labeling.segmenting import stacked
from scb_dask.method.blocks import Blocks

KEPT = "features"


class Place(NamedTuple):
    """Where one segment's features are."""

    file: str
    unit: str
    position: int


def save_features(folder: str, by_unit: Mapping[str, Blocks]) -> str:
    name = f"{files.token(*by_unit)}.npz"
    arrays = {f"{unit}_{index}": block for unit, blocks in by_unit.items() for index, block in enumerate(blocks)}
    with files.atomic_write(f"{folder}/{KEPT}/{name}") as file:
        np.savez(file, allow_pickle=False, **arrays)
    return name


@dataclass
class KeptFeatures:
    folder: str
    set_count: int
    places: Sequence[Place]

    def __len__(self) -> int:
        return len(self.places)

    def take(self, clips: np.ndarray) -> Blocks:
        places, units = [self.places[clip] for clip in clips], defaultdict(set)
        for place in places:
            units[place.file].add(place.unit)
        loaded = {name: self._read(name, wanted) for name, wanted in units.items()}
        return stacked([[block[position, None] for block in loaded[name][unit]] for name, unit, position in places])

    def _read(self, name: str, units: set[str]) -> dict[str, Blocks]:
        location = f"{self.folder}/{KEPT}/{name}"
        try:
            with files.open_binary(location) as file, np.load(file) as saved:
                return {unit: [saved[f"{unit}_{index}"] for index in range(self.set_count)] for unit in units}
        except zipfile.BadZipFile, KeyError, ValueError, EOFError, NotImplementedError, RuntimeError, OSError:
            files.remove(location)
            raise ScbError(f"The work in {location} was damaged. Run the same command, which does it again.") from None
