"""Fit a recipe on a study's training clips, and gather what else a model file holds.

A dev part only calibrates the model. Nothing here sees a test part.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scb_dask.audio.clip import RATE, Clip
from scb_dask.audio.decode import read
from scb_dask.audio.speech import find_speech
from scb_dask.corpus.load import clips_of
from scb_dask.errors import UnusableAudio
from scb_dask.evaluation.engine import EVERYTHING, Dataset, Split
from scb_dask.evaluation.predictions import Predictions
from scb_dask.features.subclips import WHOLE
from scb_dask.method.blocks import at_most
from scb_dask.method.fitted import Fitted
from scb_dask.method.grid import with_strengths
from scb_dask.method.mix import MixModel
from scb_dask.method.recipe import Recipe
from scb_dask.method.training import Rankings
from scb_dask.model.calibration import fit_sharpness
from scb_dask.model.margins import Margins, fit_margins
from scb_dask.model.novelty import Novelty, fit_novelty
from scb_dask.model.trained import Calibrated, Model, PerSpeaker, TrainingAudio, hash_persons, whole_clips
from scb_dask.provenance import versions
from scb_dask.store.rows import StoredFeatures
from scb_dask.workflows.study import Steps, Study

NOVELTY_CLIPS = 2000
MIX = "mix"
MARGIN_CLIPS = 40
# In several steps, as the voice detector takes longer than a small corpus's fits.
MARGINS = [("margins", part) for part in range(4)]


def final_steps(study: Study, best: Recipe) -> Steps:
    """The workers' part of a refit. It needs nothing from the folds."""
    plain = replace(best, speaker_norm=False)
    recipes = list(dict.fromkeys([with_strengths(plain), _as_kept(best, study), _as_kept(plain, study)]))
    if study.dataset.target.is_numeric:
        recipes = [best]
    rankings = study.rankings_for([([recipe], EVERYTHING) for recipe in recipes])
    steps: dict[Any, Any] = {
        recipe: partial(fit, recipe, EVERYTHING, ranked) for recipe, ranked in zip(recipes, rankings, strict=True)
    }
    if best.speaker_norm:
        steps[MIX, best] = partial(_mix, best)
    # Prepared audio is trimmed, so it has no margins to match.
    if all(entry.preparation != "none" for entry in study.dataset.sets_of(best.features)):
        return steps
    sample = list(clips_of(study.clips.iloc[at_most(np.arange(len(study.clips)), MARGIN_CLIPS, study.seed)]))
    return steps | {step: partial(_margins, sample[index :: len(MARGINS)]) for index, step in enumerate(MARGINS)}


def _as_kept(recipe: Recipe, study: Study) -> Recipe:
    """A model of classes that has no explainer gives its own evidence."""
    return recipe if recipe.kind.explainer or study.dataset.target.is_numeric else with_strengths(recipe)


def refit(
    study: Study, predictions: Predictions, index: int, about: dict[str, Any], beside: Steps | None = None
) -> Model:
    """The model of one candidate. Its held-out scores calibrate its confidence. Steps `beside` share its stage."""
    best = predictions.candidates[index]
    assert isinstance(best, Recipe)
    plain = replace(best, speaker_norm=False)
    own, is_numeric = predictions.only([index]), predictions.target.is_numeric
    held_out = {best: own.of_clips}
    if best.speaker_norm:
        held_out[plain] = study.cross_validate([plain], "Cross-validating the unnormalised fallback")
    done = study.run_steps("Fitting the model", {**(beside or {}), **final_steps(study, best)})
    calibrated = {
        recipe: Calibrated(done[_as_kept(recipe, study)], _sharpness(found)) for recipe, found in held_out.items()
    }
    margins = [margin for step in MARGINS for margin in done.get(step, [])]
    digests = np.unique(study.clips["digest"])
    persons = list(set(study.clips["person"]) - {""})
    model = Model(
        target=study.dataset.target,
        shares=study.dataset.shares,
        sets=study.dataset.sets_of(best.features),
        feature_names=[study.feature_names[name] for name in best.features.split("+")],
        plain=calibrated[plain],
        normalised=calibrated[best] if best.speaker_norm else None,
        explainer=done[with_strengths(plain)] if best.kind.explainer and not is_numeric else None,
        novelty=Novelty(np.empty(0), np.empty(0), np.empty(0)),
        audio=_training_audio(study.clips, margins, about.get("copies", {}).get("kinds", ())),
        digests=digests,
        persons=np.sort(hash_persons(persons, digests)),
        about=about | {"versions": versions()},
        mix=done.get((MIX, best)),
        margins=_error_margins(own.of_clips),
        per_speaker=PerSpeaker(_sharpness(own), _error_margins(own)) if own.pooled else None,
    )
    # The selected columns are known only now.
    model.novelty = _novelty(replace(study.dataset), model, study.seed)
    return model


def fit(recipe: Recipe, split: Split, rankings: Rankings, dataset: Dataset) -> Fitted:
    return dataset.trainer(recipe, split, rankings).fit(recipe)


def _mix(recipe: Recipe, dataset: Dataset) -> MixModel:
    return dataset.trainer(recipe, EVERYTHING, {}).fit_mix(recipe.seed)


def _training_audio(
    clips: pd.DataFrame, margins: list[tuple[float, float]], copy_kinds: Sequence[str]
) -> TrainingAudio:
    lead, trail = np.median(margins or [(0.0, 0.0)], axis=0).round(3).tolist()
    is_narrowband = "telephone" in copy_kinds or bool((clips["source_rate"] < RATE).mean() > 0.1)
    return TrainingAudio(float(clips["seconds"].max()), lead, trail, is_narrowband)


def _sharpness(held_out: Predictions) -> float:
    return 1.0 if held_out.target.is_numeric else fit_sharpness(*_over_all_repeats(held_out))


def _error_margins(held_out: Predictions) -> Margins | None:
    if not held_out.target.is_numeric:
        return None
    return fit_margins(held_out.scores[0], held_out.labels, held_out.folds.groups)


def _over_all_repeats(held_out: Predictions) -> tuple[np.ndarray, np.ndarray]:
    """The scores of its one candidate, and the labels."""
    (scores,) = held_out.scores
    return np.concatenate(scores), np.concatenate([held_out.labels] * len(scores))


def _novelty(dataset: Dataset, model: Model, seed: int) -> Novelty:
    clips = at_most(np.arange(len(dataset.rows)), NOVELTY_CLIPS, seed)
    blocks = StoredFeatures(dataset.store, model.sets, WHOLE, dataset.rows[clips])
    return fit_novelty(whole_clips(model.select(blocks.take(np.arange(len(clips))))), dataset.partitions[0, clips])


def _margins(clips: list[Clip], dataset: Dataset) -> list[tuple[float, float]]:
    """Detected speech lacks the silence around a training clip's, and that alone would shift its features."""
    margins = []
    for clip in clips:
        with suppress(UnusableAudio):
            audio = read(clip)
            speech = find_speech(audio.signal)
            if speech:
                margins.append((speech[0][0], audio.seconds - speech[-1][1]))
    return margins
