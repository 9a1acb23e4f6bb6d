"""The one way to apply a model: features and speakers in, a table of predictions out."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from scb_dask.method import speakers as speaker_norm
from scb_dask.method.blocks import Blocks, ClipFeatures, read_in_pieces
from scb_dask.model.adaptation import embed, embedding_width
from scb_dask.model.calibration import faded
from scb_dask.model.trained import Model, Verdicts


def columns(model: Model, with_evidence: bool, for_adapting: bool = False) -> np.dtype:
    """The table is a structured array, which a Dask array can hold and a million clips fit in."""
    if model.target.is_numeric:
        return np.dtype([("values", "f8", (len(model.classes),)), ("unfamiliar", "?"), ("trust", "f8")])
    found: list[Any] = [("probabilities", "f8", len(model.classes)), ("unfamiliar", "?"), ("normalisation", "S24")]
    found += [("trust", "f8"), ("unadapted", "f8", len(model.target.outputs))]
    if with_evidence:
        found += [("subclip_classes", "i2", (model.recipe.n,)), ("subclip_strengths", "f8", (model.recipe.n,))]
    if for_adapting:
        found += [("embedding", "f2", (embedding_width(model),))]
    return np.dtype(found)


def predict(
    model: Model,
    features: ClipFeatures,
    speakers: Sequence[str] = (),
    with_evidence: bool = False,
    for_adapting: bool = False,
) -> np.ndarray:
    """A row for each clip. A speaker is normalised by their clips in this call, so give all of them or name none."""
    table = np.zeros(len(features), columns(model, with_evidence, for_adapting))
    for clips, blocks in read_in_pieces(features, np.arange(len(table)), model.recipe.n):
        selected = model.select(blocks)
        distance = model.distance(selected)
        table["unfamiliar"][clips] = distance > 1
        # An adaptation was calibrated on the audio that it is meant for.
        table["trust"][clips] = 1 if model.adaptation else model.trust(distance)
        if model.target.is_numeric:
            table["values"][clips] = model.values(selected)
        else:
            _fill(model, table, clips, selected, model.judge(selected, with_evidence))
    if model.normalised:
        table["normalisation"] = speaker_norm.NO_SPEAKER
        by_speaker = defaultdict(list)
        for clip, speaker in enumerate(speakers):
            if speaker:
                by_speaker[speaker].append(clip)
        for own in by_speaker.values():
            _normalise(model, features, table, np.array(own), with_evidence)
    return table


def _normalise(model: Model, features: ClipFeatures, table: np.ndarray, clips: np.ndarray, with_evidence: bool) -> None:
    """Judge one speaker's clips again, standardised by all of them, as far as that is safe."""
    labels = table["unadapted"][clips].argmax(axis=1)
    if model.mix:
        weight = speaker_norm.weigh(speaker_norm.assess(model.mix, features, clips), labels, model.shares)
    else:
        weight = speaker_norm.weigh_by_labels_alone(labels, model.shares)
    table["normalisation"][clips] = speaker_norm.describe(weight, len(clips))
    if not weight:
        return
    statistics = speaker_norm.Statistics()
    for _, blocks in read_in_pieces(features, clips, model.recipe.n):
        statistics.add(model.select(blocks))
    for piece, blocks in read_in_pieces(features, clips, model.recipe.n):
        selected = model.select(blocks)
        verdicts = model.judge(selected, with_evidence, statistics.standardise(selected), weight)
        _fill(model, table, piece, selected, verdicts)


def _fill(model: Model, table: np.ndarray, clips: np.ndarray, selected: Blocks, verdicts: Verdicts) -> None:
    table["unadapted"][clips] = verdicts.probabilities
    if "embedding" in (table.dtype.names or ()):
        table["embedding"][clips] = embed(model, selected)
    if model.adaptation:
        verdicts = verdicts._replace(probabilities=model.adaptation(verdicts.probabilities, embed(model, selected)))
    verdicts = verdicts._replace(probabilities=faded(verdicts.probabilities, table["trust"][clips]))
    for name, values in verdicts._asdict().items():
        if values is not None:
            table[name][clips] = values
