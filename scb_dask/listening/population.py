"""The segments that a sample is drawn from, and that shares speak of: all that the model judged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from scb_dask.errors import ScbError
from scb_dask.listening.run import Run


@dataclass(eq=False)
class Population:
    """Each array has an entry for each of the run's rows."""

    # 0 for a row that was not judged. A segment that the inputs list twice has all its time in its first row.
    seconds: np.ndarray
    probabilities: np.ndarray
    # The first row of the same segment.
    first: np.ndarray

    @cached_property
    def members(self) -> np.ndarray:
        return np.flatnonzero(self.seconds)


def population_of(run: Run) -> Population:
    table = run.segments(["start", "end", "clip_id", *run.probability_columns])
    probabilities = table[run.probability_columns].to_numpy()
    seconds = (table["end"] - table["start"]).where(~np.isnan(probabilities[:, 0]), 0.0)
    segment = pd.factorize(table["clip_id"])[0]
    first = np.unique(segment, return_index=True)[1][segment]
    return Population(np.bincount(first, seconds, len(table)), probabilities, first)


def require_population(run: Run, labels: str) -> Population:
    """Return `population_of(run)`, or raise ScbError if it is empty. `labels` names the run's table in the message."""
    population = population_of(run)
    if not len(population.members):
        raise ScbError(
            f"{labels} has no segment with speech, so there is nothing to listen to. "
            "Its column 'status' gives each input's reason."
        )
    return population
