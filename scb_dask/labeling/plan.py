"""What a labeling run has yet to do, and which inputs each task then writes out."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np
import pandas as pd

from scb_dask.audio.clip import Seconds
from scb_dask.corpus.load import CLIP_COLUMNS, clips_of
from scb_dask.labeling.cutting import SHORT, SPAN, Part
from scb_dask.labeling.journal import Journal
from scb_dask.labeling.shares import ROWS_PER_SHARE, AudioShare
from scb_dask.labeling.units import Surveyed, Unit, input_id, keys_under, leaves, why_unopened

# An input that seems longer than this is only divided at first, which takes about as long as labeling a short one.
SURELY_DIVIDED: Seconds = 4 * SPAN
USUAL_SEGMENT: Seconds = 5
INPUTS_AT_ONCE = 10_000


class Plan:
    def __init__(self, table: pd.DataFrame, surveys: Sequence[Surveyed], journal: Journal) -> None:
        """The surveys cover the table's inputs, in their order."""
        self.table, self.journal = table, journal
        self._keys = pd.concat([found.keys for found in surveys], ignore_index=True)
        self._seconds = np.concatenate([found.seconds for found in surveys])
        self._costs = np.where(self._seconds > SURELY_DIVIDED, SHORT, self._seconds)
        # For a unit whose speakers have been normalised: the key of each voice's record.
        self.normalised: dict[str, dict[str, str]] = {}

    def count_changed(self) -> int:
        """How many inputs were labelled before, only in another version of their file."""
        journal = self.journal
        return len(self._where(lambda key: key not in journal and journal.has_any(input_id(key))))

    def pending_inputs(self) -> np.ndarray:
        """Their positions."""
        return self._where(lambda key: key not in self.journal and not why_unopened(key))

    def pending_parts(self) -> list[Unit]:
        if not self.journal.divided:
            return []
        divided = self.units(self._where(self.journal.divided.__contains__))
        parts = chain.from_iterable(leaves(unit, self.journal.divided) for unit in divided)
        return [unit for unit in parts if unit.key not in self.journal]

    def cost(self, positions: np.ndarray) -> Seconds:
        """The sum of their units' `seconds`."""
        return float(self._costs[positions].sum())

    def units(self, positions: np.ndarray) -> Iterator[Unit]:
        for first in range(0, len(positions), INPUTS_AT_ONCE):
            some = positions[first : first + INPUTS_AT_ONCE]
            parts = map(Part, clips_of(self.table[CLIP_COLUMNS].iloc[some]))
            yield from map(Unit, self._keys.iloc[some].tolist(), parts, self._costs[some].tolist(), strict=True)

    def share_bounds(self) -> list[tuple[int, int]]:
        """They depend on the inputs alone, so that sums come out the same on any cluster."""
        rows = np.where(self._seconds > SHORT, self._seconds / USUAL_SEGMENT, 1)
        numbers = (np.cumsum(rows) - rows) // ROWS_PER_SHARE
        return list(pairwise([*np.unique(numbers, return_index=True)[1].tolist(), len(rows)]))

    def share(self, bounds: tuple[int, int]) -> AudioShare:
        """Once nothing is pending."""
        journal, own = self.journal, slice(*bounds)
        keys = self._keys.iloc[own].tolist()
        units = [under for key in keys if not why_unopened(key) for under in keys_under(key, journal.divided)]
        normalised = {unit: self.normalised[unit] for unit in units if unit in self.normalised}
        needed = chain(units, *(voices.values() for voices in normalised.values()))
        places = {key: journal.file(key) for key in needed}
        return AudioShare(self.table.iloc[own], keys, journal.folder, places, normalised)

    def _where(self, holds: Callable[[str], bool]) -> np.ndarray:
        """The positions of such keys. Only a few at a time become Python's strings, which take twice the room."""
        pieces = (
            self._keys.iloc[first : first + INPUTS_AT_ONCE] for first in range(0, len(self._keys), INPUTS_AT_ONCE)
        )
        return np.flatnonzero([holds(key) for piece in pieces for key in piece.tolist()])
