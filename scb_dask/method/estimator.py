"""Sub-clip Classification Boosting as a scikit-learn classifier."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, TypeAdapter, ValidationError
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from scb_dask.errors import ScbError, some_of
from scb_dask.learners.inputs import Truth
from scb_dask.limits import MOST_CLASSES, MOST_SUBCLIPS
from scb_dask.method import grid
from scb_dask.method.blocks import ClipFeatures, InMemory, read_in_pieces
from scb_dask.method.fitted import Fitted
from scb_dask.method.kinds import PAPER_STRENGTH
from scb_dask.method.recipe import Ranker, Recipe
from scb_dask.method.row_layout import Rows, as_blocks, checked_widths
from scb_dask.method.speakers import Blender, SpeakerNormalised
from scb_dask.method.training import Trainer
from scb_dask.settings.values import Count, Positive, Top

# Each parameter's type, and the same in words. `grid.recipe` checks the names.
PARAMETERS: dict[str, tuple[Any, str]] = {
    "n": (Annotated[Count, Field(le=MOST_SUBCLIPS)], f"a whole number from 1 to the limit of {MOST_SUBCLIPS}"),
    "classifier": (str, "a name"),
    "oracle": (str, "a name"),
    "strength": (str, "a name, or names joined by *"),
    "top": (Top | None, "a whole number from 1, or 'all'"),
    "selector": (str | Ranker, "a name or a function"),
    "weighting": (str, "'anova' or 'none'"),
    "c": (Positive, "a number above 0"),
    "gamma": (Positive, "a number above 0"),
    "class_weight": (str | dict[Any, Positive] | None, "'balanced', 'equal' or a dictionary of weights above 0"),
    "speaker_norm": (bool, "True or False"),
    "paper_exact": (bool, "True or False"),
    "widths": (Annotated[list[Count], Field(min_length=1)] | None, "a list of whole numbers from 1"),
    "seed": (Annotated[int, Field(ge=0, lt=2**32)], "a whole number from 0 to under 2**32"),
}


class UnfitValue(ScbError, ValueError):
    """scikit-learn expects a ValueError for a bad parameter or bad data."""


class SCBClassifier(ClassifierMixin, BaseEstimator):
    """Sub-clip Classification Boosting, on rows such as `load_features` gives. The defaults are the SCB paper's.

    X has one row for each clip: for each feature set, the whole clip's features and then those of its `n` sub-clips.
    With `n=1` a row holds only the whole clip. For probabilities, wrap the estimator in scikit-learn's
    `CalibratedClassifierCV(method="temperature")`, with folds by speaker: they can be learned only on held-out clips.

    Args:
        n: The number of sub-clips that the rows were made for.
        classifier: `svm`, `rf`, `knn`, `nb`, `ridge` or `joint`.
        oracle: `max`, `cumulative`, `vote` or `mean`. `joint` needs none.
        strength: Emotion strength for `max` and `cumulative`: `svr`, `libsvm`, `knn`, `ann`, `linear`, or a product.
        top: The number of features to keep from each set, or `"all"`.
        selector: `gini`, `extra-trees`, `anova`, or a function of `(rows, labels, seed)` that returns an importance
            for each column.
        weighting: `anova` weighs features in distances by how well they separate the classes. `none` does not.
        c: The inverse of the penalty of `svm`, `ridge` and `joint`.
        gamma: The kernel's width, in units of 1 / features.
        class_weight: `equal` (by clip), `balanced` (by class), or a dictionary from classes to relative weights.
        speaker_norm: Standardise each speaker's features by that speaker's own clips. Pass `speakers` beside X.
        paper_exact: Rank features on sub-clips, as the paper does, and not on whole clips.
        widths: Each feature set's number of features. The X of `load_features` brings its own. Any other X
            without it is one set, and is refused if its values show that it was made for another `n`.
        seed: The seed for forests, samples and ties.

    Attributes:
        classes_: The classes, in the order of `decision_function`'s columns.
        selected_: For each feature set, the positions of the features that were kept.
        widths_: Each feature set's number of features.

    Raises:
        ScbError: From `fit`, for a parameter that cannot be obeyed. It is a ValueError too.

    Example:
        >>> import numpy as np
        >>> random = np.random.default_rng(0)
        >>> y = np.array(["anger", "sadness"] * 30)
        >>> loudness = np.where(y == "anger", 1.0, -1.0)
        >>> X = loudness[:, None] + random.normal(size=(60, 4 * 10))  # The whole clip and 3 sub-clips, 10 features each
        >>> estimator = scb_dask.SCBClassifier(n=3, widths=[10], oracle="vote").fit(X[:40], y[:40])
        >>> estimator.predict(X[40:42]).tolist()
        ['anger', 'sadness']
    """

    def __init__(
        self,
        n: int = 5,
        *,
        classifier: str = "svm",
        oracle: str = "max",
        strength: str = PAPER_STRENGTH,
        top: int | Literal["all"] | None = 350,
        selector: str | Ranker = "gini",
        weighting: str = "none",
        c: float = 10.0,
        gamma: float = 1.0,
        class_weight: str | Mapping[Any, float] | None = "equal",
        speaker_norm: bool = False,
        paper_exact: bool = False,
        widths: Sequence[int] | None = None,
        seed: int = 0,
    ) -> None:
        self.n = n
        self.classifier = classifier
        self.oracle = oracle
        self.strength = strength
        self.top = top
        self.selector = selector
        self.weighting = weighting
        self.c = c
        self.gamma = gamma
        self.class_weight = class_weight
        self.speaker_norm = speaker_norm
        self.paper_exact = paper_exact
        self.widths = widths
        self.seed = seed

    def fit(self, X: ArrayLike, y: ArrayLike, speakers: ArrayLike | None = None) -> Self:
        """Learn from the rows `X` and their classes `y`. `speaker_norm` needs each row's speaker too."""
        with _refusing():
            given = {name: _checked(name, getattr(self, name)) for name in PARAMETERS}
            rows, targets = validate_data(self, X, y, dtype=np.float32)
            check_classification_targets(targets)
            classes, labels = np.unique(targets, return_inverse=True)
            if len(classes) == 1:
                raise ScbError("y holds only one class. Give clips of at least two.")
            if len(classes) > MOST_CLASSES:
                raise ScbError(f"y holds {len(classes):,} classes, and the limit is {MOST_CLASSES}. Merge some.")
            widths = checked_widths(rows, given["n"], given.pop("widths"), X.layout if isinstance(X, Rows) else None)
            recipe = _recipe(given, classes)
            features = _features(rows, speakers, recipe, widths)
            everything = Truth.of_classes(labels, len(classes)), np.arange(len(rows))
            trainer = Trainer(features, *everything)
            self.fitted_ = trainer.fit(recipe)
            if isinstance(features, SpeakerNormalised):
                self.plain_ = Trainer(features.plain, *everything).fit(replace(recipe, speaker_norm=False))
                self.mix_ = trainer.fit_mix(recipe.seed)
        self.classes_ = classes
        self.widths_ = widths
        self.selected_ = self.fitted_.space.columns
        return self

    def decision_function(self, X: ArrayLike, speakers: ArrayLike | None = None) -> np.ndarray:
        """The oracle's support for each class or, with two classes, the second one's lead."""
        scores = self._scores(X, speakers)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike, speakers: ArrayLike | None = None) -> np.ndarray:
        """Each row's class."""
        winners = self._scores(X, speakers).argmax(axis=1)
        return self.classes_[winners]

    def _scores(self, X: ArrayLike, speakers: ArrayLike | None) -> np.ndarray:
        check_is_fitted(self, "fitted_")
        recipe = self.fitted_.recipe
        with _refusing():
            features = _features(validate_data(self, X, dtype=np.float32, reset=False), speakers, recipe, self.widths_)
        scores = _classify(self.fitted_, features)
        if not isinstance(features, SpeakerNormalised):
            return scores
        blender = Blender(self.mix_, features, np.arange(len(features)))
        return blender(_classify(self.plain_, features.plain), scores, self.fitted_.seen)


def _classify(fitted: Fitted, features: ClipFeatures) -> np.ndarray:
    pieces = read_in_pieces(features, np.arange(len(features)), fitted.recipe.n)
    return np.concatenate([fitted.classify(blocks) for _, blocks in pieces])


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except ScbError as error:
        raise UnfitValue(str(error)) from None


@cache
def _adapter(name: str) -> TypeAdapter[Any]:
    return TypeAdapter(PARAMETERS[name][0])


def _checked(name: str, value: object) -> Any:
    try:
        return _adapter(name).validate_python(value)
    except ValidationError:
        raise ScbError(f"{name} must be {PARAMETERS[name][1]}, not {value!r:.60}.") from None


def _recipe(given: dict[str, Any], classes: np.ndarray) -> Recipe:
    weights = given.pop("class_weight")
    if isinstance(weights, str):
        return grid.recipe(**given, class_weight=weights)
    if not weights:
        return grid.recipe(**given, class_weight="equal")
    # As in scikit-learn, a fold may lack a class that has a weight, if every class that it holds has one.
    unknown = weights.keys() - set(classes)
    if unknown and not weights.keys() >= set(classes):
        raise ScbError(f"class_weight names classes that y lacks: {some_of(unknown)}. Choose from: {some_of(classes)}.")
    return replace(grid.recipe(**given), class_weight=tuple(weights.get(name, 1.0) for name in classes))


def _features(X: np.ndarray, speakers: ArrayLike | None, recipe: Recipe, widths: Sequence[int]) -> ClipFeatures:
    features = InMemory(as_blocks(X, recipe.n, widths))
    if not recipe.speaker_norm:
        return features
    if np.asarray(speakers).shape != (len(X),):
        raise ScbError("speaker_norm needs each row's speaker. Pass speakers= beside X.")
    return SpeakerNormalised(features, np.asarray(speakers))
