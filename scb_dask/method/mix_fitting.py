"""Learn from labelled speakers what `MixModel` needs."""

import numpy as np

from scb_dask.method.blocks import ClipFeatures, at_most, read_in_pieces, spread
from scb_dask.method.mix import MixModel, lean, whole_clip_columns
from scb_dask.method.selection import anova, best_columns
from scb_dask.method.space import standardise

COLUMNS = 400
MOST_CLIPS, MOST_CLIPS_OF_A_SPEAKER = 2000, 100
FOLDS = 5
USUAL_LEAN_QUANTILE = 0.75
# Keeps a variance above zero, even where all clips of a class are the same.
LEAST_VARIANCE = 1e-6


def fit_mix(features: ClipFeatures, labels: np.ndarray, speakers: np.ndarray, clips: np.ndarray, seed: int) -> MixModel:
    """Reads only the labels of `clips`, which count from 0 and are all present."""
    sample = _sample(clips, labels, speakers, seed)
    pieces = [[block[:, :1].copy() for block in blocks] for _, blocks in read_in_pieces(features, sample, 5)]
    blocks = [np.concatenate(of_set) for of_set in zip(*pieces, strict=True)]
    classes, voices = labels[sample], _numbered(speakers[sample])
    columns = [best_columns(anova(block[:, 0], classes, seed), COLUMNS) for block in blocks]
    chosen = whole_clip_columns(blocks, columns)
    mean, scale = spread(chosen)
    rows = standardise(chosen, mean, scale, np.float64)

    # Classes lie further apart in the clips that the directions were fitted on than they will in a new speaker's.
    folds = (voices if voices.max() else np.arange(len(rows))) % FOLDS
    presence = np.eye(classes.max() + 1)[classes]
    feature_offsets = _class_and_speaker_effects(rows, classes, voices)[1]
    without_offsets = rows - feature_offsets[voices]
    # The last class's score follows from the others'.
    points = _held_out_scores(without_offsets, presence[:, :-1], folds, rows)
    centres, offsets = _class_and_speaker_effects(points, classes, voices)
    noise = points - centres[classes] - offsets[voices]
    variances, axes = np.linalg.eigh(noise.T @ noise / len(noise))
    whitening = axes / np.sqrt(np.maximum(variances, LEAST_VARIANCE))

    plain_labels = (_held_out_scores(rows, presence, folds, rows) + presence.mean(axis=0)).argmax(axis=1)
    leans = [lean(plain_labels[own], presence[own].mean(axis=0)) for own in voices == np.unique(voices)[:, None]]
    return MixModel(
        columns,
        mean,
        scale,
        projection=_ridge(without_offsets, presence[:, :-1]) @ whitening,
        centres=centres @ whitening,
        shares=np.bincount(labels[clips]) / len(clips),
        offset_variance=float(((offsets @ whitening) ** 2).mean() + LEAST_VARIANCE),
        usual_offset=float((feature_offsets**2).mean() + LEAST_VARIANCE),
        usual_variance=float(without_offsets.var(axis=0).mean() + LEAST_VARIANCE),
        usual_lean=float(np.quantile(leans, USUAL_LEAN_QUANTILE)),
    )


def _sample(clips: np.ndarray, labels: np.ndarray, speakers: np.ndarray, seed: int) -> np.ndarray:
    """Many clips of some speakers, as an offset cannot be told from few. Every class is among them."""
    chosen = list(clips[np.unique(labels[clips], return_index=True)[1]])
    voices = _numbered(speakers[clips])
    for voice in np.random.default_rng(seed).permutation(voices.max() + 1):
        chosen += list(at_most(clips[voices == voice], MOST_CLIPS_OF_A_SPEAKER, seed))
        if len(chosen) >= MOST_CLIPS:
            break
    return np.unique(chosen)


def _numbered(speakers: np.ndarray) -> np.ndarray:
    """By their first clips, so that their names do not matter."""
    _, firsts, numbers = np.unique(speakers, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[numbers]


def _ridge(rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    penalty = rows.var(axis=0).sum() + LEAST_VARIANCE
    return np.linalg.solve(rows.T @ rows + penalty * np.eye(rows.shape[1]), rows.T @ (targets - targets.mean(axis=0)))


def _held_out_scores(training: np.ndarray, targets: np.ndarray, folds: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each fold's `rows`, by a fit on the other folds of `training`."""
    scores = np.zeros_like(targets)
    for fold in np.unique(folds):
        scores[folds == fold] = rows[folds == fold] @ _ridge(training[folds != fold], targets[folds != fold])
    return scores


def _class_and_speaker_effects(
    values: np.ndarray, classes: np.ndarray, voices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By turns, so that a speaker who is mostly in one mood does not get that mood for an offset."""

    def means(of: np.ndarray, groups: np.ndarray) -> np.ndarray:
        members = np.eye(groups.max() + 1)[groups]
        return members.T @ of / members.sum(axis=0)[:, None]

    offsets = np.zeros((voices.max() + 1, values.shape[1]))
    for _ in range(3):
        centres = means(values - offsets[voices], classes)
        offsets = means(values - centres[classes], voices)
    return centres, offsets
