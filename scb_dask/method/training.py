"""Fit recipes on one set of training clips, doing the work that they share once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, pairwise

import numpy as np

from scb_dask.errors import ScbError
from scb_dask.learners.classifiers import KERNEL_LEARNERS, LEARNERS
from scb_dask.learners.distances import Distances, Points, exact_step
from scb_dask.learners.inputs import Learner, TrainingRows, Truth, Tuning
from scb_dask.learners.numeric import NUMERIC_LEARNERS
from scb_dask.learners.predictors import Learned
from scb_dask.learners.regressors import STRENGTH_MODELS
from scb_dask.method.blocks import ClipFeatures, at_most, read_in_pieces, spread
from scb_dask.method.fitted import Fitted, Query
from scb_dask.method.kinds import CLASSIFIERS
from scb_dask.method.mix import MixModel
from scb_dask.method.mix_fitting import fit_mix
from scb_dask.method.recipe import Recipe
from scb_dask.method.selection import anova_weights, best_columns, rank
from scb_dask.method.space import Space, parts_of, standardise
from scb_dask.method.speakers import Blender, SpeakerNormalised

# Past this many sub-clips in a corpus, a full kernel matrix would take a worker past 2 GB.
KERNEL_LIMIT = 8000
# Past the limit, this many rows stand in for all, in every distance.
LANDMARKS = 3000
# The most feature values that are sampled to choose columns, scaling and landmarks.
SAMPLED_VALUES = 50_000_000
# Once a space's fitted models take this much, they classify and are dropped before more are fitted.
HELD_BYTES = 128 * 2**20

# (position of the feature set, selector) -> importance
Rankings = Mapping[tuple[int, object], np.ndarray]


def is_past_limit(corpus_clips: int, n: int) -> bool:
    """Decided by the whole corpus, so that the folds and the refit take the same path."""
    return corpus_clips * n > KERNEL_LIMIT


def sample_clips(clips: np.ndarray, labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """At most about `count` clips, with every class among them."""
    first_of_each = clips[np.unique(labels[clips], return_index=True)[1]]
    return clips if len(clips) <= count else np.union1d(at_most(clips, count, seed), first_of_each)


def rank_features(
    features: ClipFeatures, truth: Truth, clips: np.ndarray, recipe: Recipe, position: int = 0
) -> np.ndarray:
    assert recipe.selector
    sample = sample_clips(clips, truth.labels, KERNEL_LIMIT // (recipe.n if recipe.paper_exact else 1), recipe.seed)
    kept = slice(None) if recipe.paper_exact else slice(1)
    pieces = read_in_pieces(features, sample, recipe.n)
    block = np.concatenate([blocks[position][:, kept].copy() for _, blocks in pieces])
    return rank(block, truth.for_selection[sample], recipe.selector, recipe.seed, recipe.paper_exact)


def _known(truth: Truth, clips: np.ndarray, count: int) -> tuple[np.ndarray, Truth]:
    """Which outputs these clips teach, and the truth of `count` clips in those outputs, blanked for all others."""
    outputs = np.arange(truth.values.shape[1])
    seen = np.ones(len(outputs), bool) if truth.is_numeric else np.isin(outputs, truth.labels[clips])
    if seen.sum() < 2 and not truth.is_numeric:
        raise ScbError("A training fold holds only one class. Use other folds, such as --group-by clip.")
    labels, values = np.full(count, -1), np.full((count, seen.sum()), np.nan)
    labels[clips] = (np.cumsum(seen) - 1)[truth.labels[clips]]
    values[clips] = truth.values[clips][:, seen]
    if not truth.is_numeric:  # Raters may have voted for a class that is no training clip's majority.
        values /= values.sum(axis=1, keepdims=True)
    return seen, Truth(labels, values, truth.is_numeric)


class Trainer:
    """Sees only the truth of `clips`. All its recipes have one cell and one seed.

    `features` may hold more clips than `truth` does, such as a test part's. Those do not affect a fit.
    `corpus_clips` decides between the exact and the linear path, and is by default the size of `truth`.
    """

    def __init__(
        self,
        features: ClipFeatures,
        truth: Truth,
        clips: np.ndarray,
        rankings: Rankings | None = None,
        corpus_clips: int | None = None,
    ) -> None:
        self._features, self._clips, self._rankings = features, clips, dict(rankings or {})
        self._given, self._corpus_clips = truth, corpus_clips or len(truth)
        self._seen, self._truth = _known(truth, clips, len(features))
        self._labels = self._truth.labels

    def fit(self, recipe: Recipe) -> Fitted:
        return self._fit_in_one_space([recipe])[0]

    def scores(self, recipes: Sequence[Recipe], clips: np.ndarray) -> dict[Recipe, np.ndarray]:
        """Fit every recipe, and classify other clips with it. A normalising one is blended with its plain twin."""
        if not isinstance(self._features, SpeakerNormalised):
            return self._own_scores(recipes, clips)
        needed = self._features.with_their_speakers_others(clips)
        twins = {recipe: replace(recipe, speaker_norm=False) for recipe in recipes}
        plain_trainer = Trainer(self._features.plain, self._given, self._clips, corpus_clips=self._corpus_clips)
        plain, normalised = plain_trainer.scores(list(twins.values()), needed), self._own_scores(recipes, needed)
        blender, wanted = Blender(self.fit_mix(recipes[0].seed), self._features, needed), np.searchsorted(needed, clips)
        return {recipe: blender(plain[twin], normalised[recipe], self._seen)[wanted] for recipe, twin in twins.items()}

    def fit_mix(self, seed: int) -> MixModel:
        assert isinstance(self._features, SpeakerNormalised)
        return fit_mix(self._features.plain, self._labels, self._features.speakers, self._clips, seed)

    def _own_scores(self, recipes: Sequence[Recipe], clips: np.ndarray) -> dict[Recipe, np.ndarray]:
        found: dict[Recipe, np.ndarray] = {}
        in_order = sorted(recipes, key=lambda recipe: (str(recipe.space_key), recipe.gamma or 0, recipe.class_weight))
        for _, group in groupby(in_order, key=lambda recipe: recipe.space_key):
            waiting = list(group)
            while waiting:
                found |= self._classify(self._fit_in_one_space(waiting), clips)
                waiting = [recipe for recipe in waiting if recipe not in found]
        return found

    def _classify(self, models: Sequence[Fitted], clips: np.ndarray) -> dict[Recipe, np.ndarray]:
        space, n = models[0].space, models[0].recipe.n
        queries = (Query(space, blocks) for _, blocks in read_in_pieces(self._features, clips, n))
        pieces = [[model.scores(query) for model in models] for query in queries]
        return dict(zip((model.recipe for model in models), np.concatenate(pieces, axis=1), strict=True))

    def _fit_in_one_space(self, recipes: Sequence[Recipe]) -> list[Fitted]:
        """The first recipes: all, unless what they learn would crowd a worker's memory."""
        space, train = self._prepare(recipes[0])
        train.kernels = list(dict.fromkeys((recipe.gamma, recipe.class_weight) for recipe in recipes if recipe.gamma))
        fits: dict[tuple[Learner, Tuning], Learned] = {}
        held = 0

        def once(learner: Learner, tuning: Tuning) -> Learned:
            nonlocal held
            if (learner, tuning) not in fits:
                fits[learner, tuning] = learner(train, tuning)
                held += sum(array.nbytes for array in fits[learner, tuning].arrays.values())
            return fits[learner, tuning]

        fitted, learners = [], NUMERIC_LEARNERS if self._truth.is_numeric else LEARNERS
        for recipe in recipes:
            tuning = Tuning(recipe.c, recipe.gamma, recipe.class_weight, recipe.seed)
            strengths = [once(STRENGTH_MODELS[name], tuning._replace(c=None)) for name in recipe.strength_models]
            learner = CLASSIFIERS[recipe.classifier].learner
            # A recipe may have a kernel width for its strengths alone, and that must not cost a second forest.
            classifier = once(learners[learner], tuning if learner in KERNEL_LEARNERS else tuning._replace(gamma=None))
            fitted.append(Fitted(recipe, space, self._seen, classifier, strengths, self._truth.is_numeric))
            if held > HELD_BYTES:
                break
        return fitted

    def _prepare(self, recipe: Recipe) -> tuple[Space, TrainingRows]:
        shapes = [block.shape[1:] for block in self._features.take(self._clips[:1])]
        columns = [self._columns(recipe, position, width) for position, (_, width) in enumerate(shapes)]
        per_clip = recipe.kind.rows_per_clip(recipe.n)
        is_large = is_past_limit(self._corpus_clips, recipe.n)
        sample = self._clips
        if is_large:
            values_per_clip = sum(windows * width for windows, width in shapes)
            sample = sample_clips(sample, self._labels, min(LANDMARKS, SAMPLED_VALUES // values_per_clip), recipe.seed)
        parts = parts_of(self._features.take(sample), columns, recipe.kind)
        rows, truth = np.hstack(parts), self._truth.take(sample, per_clip)
        bounds = np.cumsum([0] + [part.shape[1] for part in parts])
        del parts
        mean, scale = spread(rows)
        rows = standardise(rows, mean, scale, np.float32)
        weights = np.ones(len(mean), np.float32)
        if recipe.weighting == "anova":
            for first, past in pairwise(bounds):
                weights[first:past] = anova_weights(rows[:, first:past], truth.for_selection)
        shares = self._truth.values[self._clips].mean(axis=0)
        if not is_large:
            space = Space(columns, recipe.kind, bounds, mean, scale, weights, rows * weights)
            # Not `space.points`: a fit's rows always come together, so single precision serves.
            points = Points(space.reference, bounds, space.step)
            return space, TrainingRows(Distances(points, points), truth, per_clip, shares)
        chosen = sample_clips(np.arange(len(rows)), truth.labels, LANDMARKS, recipe.seed)
        space = Space(columns, recipe.kind, bounds, mean, scale, weights, rows[chosen] * weights, exact_step(bounds))
        is_landmark = np.zeros((len(self._labels), per_clip), bool)
        is_landmark[sample[chosen // per_clip], chosen % per_clip] = True
        others = partial(self._other_rows, space, recipe.n, is_landmark)
        return space, TrainingRows(Distances(space.points, space.points), truth.take(chosen), per_clip, shares, others)

    def _other_rows(self, space: Space, n: int, is_landmark: np.ndarray) -> Iterator[tuple[Distances, Truth]]:
        """`is_landmark` has each clip's rows."""
        clips = self._clips[~is_landmark[self._clips].all(axis=1)]
        for piece, blocks in read_in_pieces(self._features, clips, n):
            wanted = np.flatnonzero(~is_landmark[piece])
            truth = self._truth.take(piece, is_landmark.shape[1]).take(wanted)
            yield space.distances(space.rows(blocks, space.columns)[wanted]), truth

    def _columns(self, recipe: Recipe, position: int, width: int) -> np.ndarray:
        if recipe.top is None or recipe.top >= width:
            return np.arange(width)
        key = position, recipe.selector
        if key not in self._rankings:
            self._rankings[key] = rank_features(self._features, self._truth, self._clips, recipe, position)
        return best_columns(self._rankings[key], recipe.top)
