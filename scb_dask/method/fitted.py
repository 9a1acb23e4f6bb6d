"""A fitted recipe, and how it classifies clips: Algorithm 1 of the SCB paper."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from scb_dask.learners.predictors import Learned
from scb_dask.method.blocks import Blocks
from scb_dask.method.oracles import NEED_STRENGTH, ORACLES, Evidence, break_ties
from scb_dask.method.recipe import Recipe
from scb_dask.method.space import Space


class Query:
    """Clips placed in a space. Recipes that share the space, or a learner, share the work."""

    def __init__(self, space: Space, blocks: Blocks, columns: list[np.ndarray] | None = None) -> None:
        """`columns` says where the space's columns are, if the blocks do not hold every feature."""
        columns = columns or space.columns
        distances = space.distances(space.rows(blocks, columns))
        clips = len(blocks[0])
        self.identities = blocks[0][:, 0].take(columns[0], axis=1)
        self.output = cache(lambda learned: learned(distances).reshape(clips, len(distances.rows) // clips, -1))


@dataclass(eq=False)
class Fitted:
    recipe: Recipe
    space: Space
    # For each class, whether the training clips had it.
    seen: np.ndarray
    classifier: Learned
    strengths: list[Learned]
    is_numeric: bool = False

    def evidence(self, query: Query, with_strengths: bool = True) -> Evidence:
        """Over the classes that were seen."""
        factors = [query.output(model).clip(0, 1) for model in self.strengths if with_strengths]
        return Evidence(query.output(self.classifier), np.prod(factors, axis=0) if factors else None)

    def scores(self, query: Query) -> np.ndarray:
        """Each clip's support for every class, of which the highest is its label. Or else its numbers."""
        evidence = self.evidence(query, self.recipe.oracle in NEED_STRENGTH)
        # With no oracle, a clip has one row.
        support = ORACLES[self.recipe.oracle](evidence) if self.space.kind.has_oracle else evidence.scores[:, 0]
        if self.is_numeric:
            return support
        return with_unseen(break_ties(support, query.identities, self.recipe.seed), self.seen)

    def classify(self, blocks: Blocks) -> np.ndarray:
        return self.scores(Query(self.space, blocks))


def with_unseen(scores: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """A class that training never saw gets the clip's lowest score, and no more than 0."""
    full = np.repeat(np.minimum(scores.min(axis=1, keepdims=True), 0), len(seen), axis=1)
    full[:, seen] = scores
    return full
