"""From settings to recipes, and the default grid."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

from scb_dask.errors import ScbError, canonical
from scb_dask.features.sets import set_names
from scb_dask.features.subclips import cell, grid_cells
from scb_dask.learners.classifiers import KERNEL_LEARNERS
from scb_dask.learners.numeric import NUMERIC_LEARNERS
from scb_dask.learners.regressors import STRENGTH_MODELS
from scb_dask.limits import MOST_CANDIDATES
from scb_dask.method.kinds import CLASSIFIERS, PAPER_STRENGTH, Axes
from scb_dask.method.oracles import NEED_STRENGTH, ORACLES
from scb_dask.method.recipe import NO_ORACLE, Recipe
from scb_dask.method.selection import SELECTORS
from scb_dask.settings import Method

DEFAULT_CLASSIFIERS = ("joint", "ridge", "svm")
PAPER_CLASSIFIERS = ("svm", "rf", "knn", "nb")
SVR_C = 1.0


def grid(settings: Method, seed: int) -> list[Recipe]:
    cells = grid_cells(settings.n, settings.overlap)
    axes = {classifier: _axes(settings, classifier) for classifier in _classifiers(settings)}
    size = len(settings.features) * len(cells) * sum(prod(map(len, own.values())) for own in axes.values())
    if size > MOST_CANDIDATES:
        raise ScbError(
            f"The grid's values make {size:,} combinations, and the limit is {MOST_CANDIDATES:,} candidates. "
            "Give fewer values, or run several searches with one --store."
        )
    fixed = _fixed(settings, seed)
    recipes = []
    for features, (n, overlap), classifier in product(settings.features, cells, axes):
        if n == 1 and CLASSIFIERS[classifier].twin_on_whole_clips in axes:
            continue
        for chosen in _combinations(axes[classifier]):
            recipes.append(recipe(features=features, n=n, overlap=overlap, classifier=classifier, **chosen, **fixed))
    return list(dict.fromkeys(recipes))


def single(settings: Method, seed: int) -> Recipe:
    """The one recipe that `train` fits."""
    classifier = _classifiers(settings)[0]
    n = settings.n[0] if settings.n else CLASSIFIERS[classifier].kind.usual_n
    overlap = settings.overlap[0] if settings.overlap else Recipe.overlap
    chosen = next(_combinations(_axes(settings, classifier))) | _fixed(settings, seed)
    return recipe(features=settings.features[0], n=n, overlap=overlap, classifier=classifier, **chosen)


def for_numbers(recipes: Iterable[Recipe], settings: Method | None = None) -> list[Recipe]:
    """Their counterparts that predict numbers: a clip's value is the mean of its sub-clips'."""
    if settings and (settings.strength or {name.lower() for name in settings.oracle or ()} - {"mean"}):
        raise ScbError("A number is the mean of its sub-clips' values. Leave out --oracle and --strength.")
    found = []
    for entry in recipes:
        if entry.speaker_norm:
            raise ScbError("--speaker-norm needs classes, by which it judges a speaker's mix. Leave it out.")
        learner = CLASSIFIERS[entry.classifier].learner
        if learner not in NUMERIC_LEARNERS:
            if settings and not settings.classifier:
                continue
            raise ScbError(f"'{entry.classifier}' cannot predict numbers. Use joint, {', '.join(NUMERIC_LEARNERS)}.")
        oracle, gamma = (
            "mean" if entry.kind.has_oracle else NO_ORACLE,
            entry.gamma if learner in KERNEL_LEARNERS else None,
        )
        # With a penalty as low as the classifier's, an SVR would fit the noise of ratings.
        c = SVR_C if learner == "svm" and not (settings and settings.c) else entry.c
        found.append(replace(entry, oracle=oracle, strength=None, class_weight="equal", gamma=gamma, c=c))
    return list(dict.fromkeys(found))


def distinct(recipes: Iterable[Recipe], widths: Mapping[str, int]) -> list[Recipe]:
    """Each model once: a `top` that keeps every feature is `all`. `widths` gives each set's number of features."""
    found = []
    for entry in recipes:
        if entry.top and entry.top >= max(widths[name] for name in entry.features.split("+")):
            entry = replace(entry, top=None, selector=None)
        found.append(entry)
    return list(dict.fromkeys(found))


def recipe(**axes: Any) -> Recipe:
    """Check the names, and blank the axes that have no effect, so that equal models are equal recipes."""
    given = Recipe(**axes)
    name = canonical(given.classifier, CLASSIFIERS, "classifier")
    classifier = CLASSIFIERS[name]
    if given.oracle != NO_ORACLE:
        canonical(given.oracle, ORACLES, "oracle")  # A misspelling is refused even where no oracle is used.
    oracle = canonical(given.oracle, ORACLES, "oracle") if classifier.kind.has_oracle else NO_ORACLE
    factors = [canonical(factor, STRENGTH_MODELS, "strength model") for factor in (given.strength or "").split("*")]
    selector = canonical(given.selector, SELECTORS, "selector") if isinstance(given.selector, str) else given.selector
    uses_strength = oracle in NEED_STRENGTH
    has_kernel = classifier.learner in KERNEL_LEARNERS
    keeps_all = given.top in ("all", None)
    return replace(
        given,
        features="+".join(set_names(given.features)),
        overlap=cell(given.n, given.overlap).overlap,
        classifier=name,
        oracle=oracle,
        strength="*".join(factors) if uses_strength else None,
        top=None if keeps_all else given.top,
        selector=None if keeps_all else selector,
        weighting=canonical(given.weighting, dict.fromkeys(["anova", "none"]), "weighting"),
        c=given.c if has_kernel else None,
        gamma=given.gamma if has_kernel or (uses_strength and {"svr", "libsvm"} & set(factors)) else None,
        class_weight=canonical(str(given.class_weight), dict.fromkeys(["balanced", "equal"]), "class_weight"),
    )


def with_strengths(chosen: Recipe) -> Recipe:
    """The recipe that gives the evidence for `chosen`: each sub-clip's class and emotion strength."""
    strength = chosen.strength or PAPER_STRENGTH
    return replace(chosen, strength=strength, gamma=chosen.gamma or Recipe.gamma, **(chosen.kind.explainer or {}))


def _fixed(settings: Method, seed: int) -> dict[str, Any]:
    return {"speaker_norm": settings.speaker_norm, "paper_exact": settings.paper_exact, "seed": seed}


def _classifiers(settings: Method) -> Sequence[str]:
    if settings.classifier:
        return [canonical(name, CLASSIFIERS, "classifier") for name in settings.classifier]
    if settings.paper_exact:
        return PAPER_CLASSIFIERS
    # Someone who names an oracle or a strength model wants classifiers that use it.
    return ("svm", "ridge") if settings.oracle or settings.strength else DEFAULT_CLASSIFIERS


def _axes(settings: Method, classifier: str) -> Axes:
    return {name: getattr(settings, name) or values for name, values in CLASSIFIERS[classifier].defaults.items()}


def _combinations(axes: Axes) -> Iterator[dict[str, Any]]:
    return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
