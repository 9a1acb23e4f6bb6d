"""Whether the parts of a model that was read fit together. Every check raises ValueError."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scb_dask.audio.clip import LONGEST
from scb_dask.learners.forms import LEAST_POSITIVE, Form, check_arrays, check_learned, indices, require
from scb_dask.method.fitted import Fitted
from scb_dask.method.mix import MixModel
from scb_dask.method.oracles import ORACLES
from scb_dask.method.recipe import NO_ORACLE
from scb_dask.method.row_layout import windows_in_row
from scb_dask.model.margins import Margins
from scb_dask.model.trained import Model

SCALING = {"mean": Form(("column",)), "scale": Form(("column",), least=LEAST_POSITIVE)}
SPACE = SCALING | {
    "weights": Form(("column",), least=LEAST_POSITIVE),
    "reference": Form(("reference", "column")),
    "bounds": indices("bound"),
}
NOVELTY = SCALING | {"components": Form(("column", "component"), least=-1.01, most=1.01)}
MIX = SCALING | {
    "projection": Form(("column", "direction")),
    "centres": Form(("class", "direction")),
    "shares": Form(("class",), least=LEAST_POSITIVE, most=1),
}
TRAINING_CLIPS = {
    "shares": Form(("class",), least=0, most=1),
    "digests": Form(("clip",), ("int64",)),
    "persons": Form(("person",), ("uint64",)),
}


def check_model(model: Model) -> None:
    classes = len(model.target.outputs)
    is_numeric = model.target.is_numeric
    check_arrays(vars(model), TRAINING_CLIPS, {"class": 0 if is_numeric else classes})
    require(is_numeric or np.isclose(model.shares.sum(), 1), "'shares' do not add up to 1")
    for part in filter(None, [model, model.per_speaker]):
        _check_margins(part.margins, is_numeric, classes)
    require(not model.per_speaker or 0 < model.per_speaker.sharpness < 1000, "'sharpness' is out of range")
    of_classes = model.normalised or model.mix or model.explainer or model.adaptation or model.plain.fitted.strengths
    require(not (is_numeric and of_classes), "it has parts that need classes")
    names = [entry.name for entry in model.sets]
    require(names == model.recipe.features.split("+"), "'sets' are not the recipe's")
    require(len(model.feature_names) == len(names), "'feature_names' are not the sets'")
    widths = [len(of_set) for of_set in model.feature_names]

    recipe = model.plain.fitted.recipe
    _check_fitted(model.plain.fitted, widths, classes)
    if model.normalised:
        require(model.recipe == replace(recipe, speaker_norm=True), "'normalised' has another recipe")
        _check_fitted(model.normalised.fitted, widths, classes)
    if model.mix:
        _check_mix(model.mix, widths, classes)
    require(
        is_numeric or bool(model.explainer) == bool(recipe.kind.explainer), "'explainer' does not fit the classifier"
    )
    if model.explainer:
        require(model.explainer.recipe.cell == recipe.cell, "'explainer' has other sub-clips")
        _check_fitted(model.explainer, widths, classes)
    for calibrated in filter(None, [model.plain, model.normalised]):
        require(0 < calibrated.sharpness < 1000, "'sharpness' is out of range")
        require(is_numeric or (model.explainer or calibrated.fitted).strengths, "'strengths' is empty")

    check_arrays(vars(model.novelty), NOVELTY, {"column": sum(map(len, model.columns))})
    require(np.isfinite(model.novelty.threshold), "'threshold' is out of range")
    require(model.novelty.median is None or np.isfinite(model.novelty.median), "'median' is out of range")
    require(not model.fading or 0 <= model.fading.start < model.fading.half < np.inf, "'fading' is out of range")
    if model.adaptation:
        model.adaptation.check(model)
    longest, lead, trail, _ = model.audio
    # A decoder's last frame may pass a clip's end.
    require(0 < longest <= LONGEST + 1 and abs(lead) <= longest and abs(trail) <= longest, "'audio' is out of range")


def _check_margins(margins: Margins | None, is_numeric: bool, targets: int) -> None:
    require(bool(margins) == is_numeric, "'margins' do not fit the target")
    if margins:
        check_arrays(margins._asdict(), dict.fromkeys(Margins._fields, Form((2, targets))), {})
        require(all((low <= high).all() for low, high in margins), "'margins' are not in order")


def _check_mix(mix: MixModel, widths: Sequence[int], classes: int) -> None:
    require(len(mix.columns) == len(widths), "'columns' are not the sets'")
    for kept, width in zip(mix.columns, widths, strict=True):
        check_arrays({"columns": kept}, {"columns": indices("column", most=width - 1)}, {})
    check_arrays(vars(mix), MIX, {"column": sum(map(len, mix.columns)), "class": classes, "direction": classes - 1})
    for name in "offset_variance", "usual_offset", "usual_variance":
        require(0 < getattr(mix, name) < np.inf, f"'{name}' is out of range")
    require(np.isfinite(mix.usual_lean), "'usual_lean' is out of range")
    require(np.isclose(mix.shares.sum(), 1), "'shares' do not add up to 1")


def _check_fitted(fitted: Fitted, widths: Sequence[int], classes: int) -> None:
    recipe, space = fitted.recipe, fitted.space
    require(recipe.n >= 1 and 0 <= recipe.overlap < 1, "the sub-clips are out of range")
    require(recipe.oracle in (ORACLES if space.kind.has_oracle else [NO_ORACLE]), "'oracle' is unknown")
    require(len(fitted.strengths) == len(recipe.strength_models), "'strengths' are not the recipe's")
    require(len(space.columns) == len(widths), "'columns' are not the sets'")
    part_widths = []
    for kept, width in zip(space.columns, widths, strict=True):
        check_arrays({"columns": kept}, {"columns": indices(min(recipe.top or width, width), most=width - 1)}, {})
        require(len(kept) and (np.diff(kept) > 0).all(), "'columns' are not in order")
        # A view of one value, as `n` is not yet known to be sound.
        clip = np.broadcast_to(np.float32(0), (1, windows_in_row(recipe.n), len(kept)))
        part_widths += [part.shape[1] for part in space.kind.parts(clip)]
    check_arrays(vars(space), SPACE, {"column": sum(part_widths)})
    require(np.array_equal(space.bounds, np.cumsum([0, *part_widths])), "'bounds' do not fit the columns")
    require(space.step == 0 or 2**-20 <= space.step <= 1, "'step' is out of range")
    check_arrays(vars(fitted), {"seen": Form((classes,), ("bool",))}, {})
    seen = int(fitted.seen.sum())
    require(
        seen == classes if fitted.is_numeric else 2 <= seen <= len(space.reference),
        "there are too few classes or reference rows",
    )
    for learned in fitted.classifier, *fitted.strengths:
        check_learned(learned, len(space.reference), sum(part_widths), seen)
