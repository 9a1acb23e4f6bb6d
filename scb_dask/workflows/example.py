"""The report's example: one clip's sub-clips, as a model that never heard the clip judges them."""

from functools import partial

import numpy as np
import pandas as pd

from scb_dask.audio.decode import read
from scb_dask.audio.prepare import prepare
from scb_dask.corpus.load import clips_of
from scb_dask.errors import UnusableAudio
from scb_dask.evaluation.engine import Dataset, Split
from scb_dask.features.subclips import windows
from scb_dask.method.fitted import Query
from scb_dask.method.grid import with_strengths
from scb_dask.method.recipe import Recipe
from scb_dask.method.training import Rankings
from scb_dask.report.findings import Example, Findings
from scb_dask.workflows.refit import fit
from scb_dask.workflows.study import Steps, Study

EXAMPLE = "example"


def example_step(study: Study, findings: Findings) -> Steps:
    """A held-out clip of typical length, and the best recipe with sub-clips. There is none without, or for numbers."""
    with_subclips = findings.results[findings.results["n"] > 1]
    if with_subclips.empty or study.dataset.target.is_numeric:
        return {}
    best = findings.predictions.candidates[int(with_subclips["uar"].idxmax())]
    assert isinstance(best, Recipe)
    recipe = with_strengths(best)
    split = study.splits[0]
    held_out = study.scored_clips.loc[study.dataset.test_clips(split)]
    typical = held_out.sort_values("seconds").iloc[[len(held_out) // 2]]
    (rankings,) = study.rankings_for([([recipe], split)])
    return {EXAMPLE: partial(_example, recipe, split, rankings, typical)}


def _example(recipe: Recipe, split: Split, rankings: Rankings, clip: pd.DataFrame, dataset: Dataset) -> Example | None:
    try:
        signal = prepare(read(next(clips_of(clip))).signal, dataset.sets_of(recipe.features)[0].preparation)
    except UnusableAudio:
        return None
    fitted = fit(recipe, split, rankings, dataset)
    features = dataset.features(recipe.features, recipe.cell, recipe.speaker_norm)
    evidence = fitted.evidence(Query(fitted.space, features.take(clip.index.to_numpy())))
    labels = [dataset.target.outputs[index] for index in np.flatnonzero(fitted.seen)[evidence.scores[0].argmax(axis=1)]]
    spans = windows(len(signal), *recipe.cell)
    strengths = evidence.chosen_strengths[0].max(axis=1)
    return Example(clip["file"].item(), clip["label"].item(), recipe.classifier, signal, spans, labels, strengths)
