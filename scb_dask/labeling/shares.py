"""A share is some consecutive inputs, with all that a worker needs to give their rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from scb_dask.corpus.load import clips_of
from scb_dask.features.measuring import Facts
from scb_dask.labeling.cutting import Part
from scb_dask.labeling.journal import read_records
from scb_dask.labeling.rows import OK, Hearing, Row, add_predictions, segment_row, voice, with_input
from scb_dask.labeling.segmenting import failure, joined_rows
from scb_dask.labeling.units import Unit, leaves, version, why_unopened

ROWS_PER_SHARE = 5000
NAMES = ["file", "speaker", "id"]


class Share(Protocol):
    @property
    def inputs(self) -> pd.DataFrame: ...

    def rows(self) -> Iterator[list[Row]]:
        """Each input's."""


class Shares(NamedTuple):
    """All of a run's, in the order of its inputs. Each is made only when it is needed."""

    bounds: Sequence[tuple[int, int]]
    make: Callable[[tuple[int, int]], Share]

    def rows(self) -> Iterator[list[Row]]:
        """Each input's, read in this process."""
        for own in self.bounds:
            yield from self.make(own).rows()


class AudioShare(NamedTuple):
    """Inputs whose records are in a journal."""

    inputs: pd.DataFrame
    keys: list[str]
    folder: str
    # As in `Journal` and `Plan`, for these inputs alone.
    places: dict[str, str]
    normalised: dict[str, dict[str, str]]

    def rows(self) -> Iterator[list[Row]]:
        records = read_records(self.folder, self.places)
        for key, clip, names in zip(self.keys, clips_of(self.inputs), _names(self.inputs), strict=True):
            if reason := why_unopened(key):
                records[key] = failure(Part(clip), reason)
            parts = [(unit.part, records[unit.key]) for unit in leaves(Unit(key, Part(clip), 0), records)]
            rows = with_input(joined_rows(clip, parts), clip, *names)
            for row in rows:
                row["version"] = version(key)
                if self.normalised and voice(row):
                    unit, position = row["place"]
                    row |= records[self.normalised[unit][voice(row)]][str(position)]
            yield rows


class StoredShare(NamedTuple):
    """Segments of a store. Each is an input with one row."""

    inputs: pd.DataFrame
    facts: pd.DataFrame
    # Why each has no prediction, or "".
    reasons: np.ndarray
    predictions: np.ndarray
    hearing: Hearing

    def rows(self) -> Iterator[list[Row]]:
        facts = map(Facts._make, zip(*(column.tolist() for _, column in self.facts.items()), strict=True))
        rows = []
        for clip, own, reason, names in zip(
            clips_of(self.inputs), facts, self.reasons, _names(self.inputs), strict=True
        ):
            rows += with_input([segment_row(clip, own, reason)], clip, *names)
        usable = [row for row in rows if row["status"] == OK]
        add_predictions(usable, self.predictions[self.reasons == ""], self.hearing)
        return ([row] for row in rows)


def _names(inputs: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    return zip(*(inputs[name].tolist() for name in NAMES), strict=True)
