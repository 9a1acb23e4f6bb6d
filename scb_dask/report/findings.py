"""Everything that a study's report is made from."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from scb_dask.evaluation.predictions import Predictions
    from scb_dask.features.sets import FeatureSet


class Example(NamedTuple):
    """One held-out clip's sub-clips."""

    file: str
    label: str
    classifier: str
    signal: np.ndarray
    windows: np.ndarray
    labels: list[str]
    strengths: np.ndarray


@dataclass
class Findings:
    summary: dict[str, Any]
    results: pd.DataFrame
    predictions: Predictions
    sets: list[FeatureSet]
    skipped: pd.DataFrame
    importance: pd.DataFrame
    job: str
    # The best candidate on a corpus's test part.
    tested: Predictions | None = None
    # Of `chosen`: for each class, and for each column that was asked for.
    by_class: pd.DataFrame | None = None
    by: dict[str, pd.DataFrame] = field(default_factory=dict)
    curve: pd.DataFrame | None = None
    telling: pd.DataFrame | None = None
    # The clips to listen to, and all the clips, from which a corrected table is made.
    suspects: pd.DataFrame | None = None
    corpus: pd.DataFrame | None = None
    # Of a search.
    baselines: pd.DataFrame | None = None
    example: Example | None = None
    # Of a comparison: each candidate's classifier as the user named it, and the tests between all pairs.
    names: list[str] | None = None
    pairs: pd.DataFrame | None = None

    @property
    def best(self) -> int:
        return int(self.summary["best"]["candidate"])

    @property
    def chosen(self) -> Predictions:
        """The best candidate's, on the cases that the headline is about."""
        return self.tested or self.predictions.only([self.best])

    @property
    def where_chosen(self) -> str:
        return " on the test part" if self.tested else self.where

    @property
    def compared(self) -> str:
        """The measure of a comparison's main table. The paper's is accuracy."""
        return "ccc" if self.predictions.target.is_numeric else "accuracy"

    @property
    def where(self) -> str:
        """For a split corpus, the words that tell a candidate's scores from the test part's."""
        folds = self.predictions.folds
        if folds.division is None:
            return ""
        return " on the dev part" if folds.is_one_part else " within the train part"

    @property
    def named_results(self) -> pd.DataFrame:
        return self.results if self.names is None else self.results.assign(classifier=self.names)
