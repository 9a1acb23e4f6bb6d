"""A recipe: one value for every axis of the method."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from scb_dask.features.subclips import Cell
from scb_dask.learners.inputs import ClassWeight
from scb_dask.method.kinds import CLASSIFIERS, PAPER_STRENGTH, Kind

# (rows, labels, seed) -> an importance for each column
Ranker = Callable[[np.ndarray, np.ndarray, int], np.ndarray]

NO_ORACLE = "none"


@dataclass(frozen=True)
class Recipe:
    """The defaults are the SCB paper's. An axis that a recipe does not use is None."""

    features: str = "IS10"
    n: int = 5
    overlap: float = 0.4
    classifier: str = "svm"
    oracle: str = "max"
    strength: str | None = PAPER_STRENGTH
    top: int | None = 350
    selector: str | Ranker | None = "gini"
    weighting: str = "none"
    c: float | None = 10.0
    gamma: float | None = 1.0
    class_weight: ClassWeight = "equal"
    speaker_norm: bool = False
    paper_exact: bool = False
    seed: int = 0

    @property
    def cell(self) -> Cell:
        return Cell(self.n, self.overlap)

    @property
    def kind(self) -> Kind:
        return CLASSIFIERS[self.classifier].kind

    @property
    def strength_models(self) -> list[str]:
        """The regressors whose product is the emotion strength."""
        return self.strength.split("*") if self.strength else []

    @property
    def space_key(self) -> tuple[object, ...]:
        """Recipes of one cell that agree in this share their columns, scaling and distances."""
        return self.kind.name, self.top, self.selector, self.weighting
