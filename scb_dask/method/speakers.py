"""Standardise each speaker's features by that speaker's own clips. No label is used.

That moves a speaker's average to the training average, which is wrong for a speaker who is mostly in one mood. So a
plain model is fitted too, and each speaker gets a blend of the two models' scores.
"""

from collections import defaultdict

import numpy as np

from scb_dask.method.blocks import Blocks, ClipFeatures, in_pieces, read_in_pieces, usable_scale
from scb_dask.method.mix import MixModel, lean

# With fewer clips, a speaker's statistics are too noisy to help. docs/results.md has the measurements.
LEAST_CLIPS = 12
MOST_JUDGED_CLIPS = 200
# A lean of the plain labels counts against normalising, by CAUTION in log-odds where they are all the same.
CAUTION = 3.0
LEAST_EXCUSED_LEAN, LEAN_MARGIN = 0.3, 0.15
# In log-odds. Normalising wrongly costs more than it gains, so evidence that says nothing must not bring it about.
BURDEN_OF_PROOF = 0.6
# Less would change few labels, and hide that the speaker was as good as left alone.
LEAST_WEIGHT = 0.15

USED, PARTLY = "speaker", "speaker: partly"
NO_SPEAKER, TOO_FEW, SKEWED = "none: no speaker", "none: few clips", "none: skewed emotions"


class Statistics:
    """One speaker's running means and deviations: for whole clips, and for sub-clips of any position."""

    def __init__(self) -> None:
        self._clips = 0
        self._sums: list[np.ndarray] = []

    def add(self, blocks: Blocks) -> None:
        values = [block.astype(np.float64) for block in blocks]
        sums = [np.stack([block.sum(axis=0), (block**2).sum(axis=0)]) for block in values]
        self._sums = [old + new for old, new in zip(self._sums, sums, strict=True)] if self._sums else sums
        self._clips += len(blocks[0])

    def standardise(self, blocks: Blocks) -> Blocks:
        standardised = []
        for block, sums in zip(blocks, self._sums, strict=True):
            mean, square = moments = sums / self._clips
            if block.shape[1] > 1:
                moments[:, 1:] = moments[:, 1:].mean(axis=1, keepdims=True)
            scale = usable_scale(mean, np.sqrt(np.maximum(square - mean**2, 0)))
            standardised.append(((block - mean) / scale).astype(np.float32))
        return standardised


class SpeakerNormalised:
    """The same clips, each standardised by its speaker."""

    def __init__(self, features: ClipFeatures, speakers: np.ndarray, counted: np.ndarray | None = None) -> None:
        """Only the clips that `counted` marks go into their speaker's statistics."""
        self.plain, self.speakers = features, np.unique(speakers, return_inverse=True)[1]
        self.counted = np.ones(len(features), bool) if counted is None else counted
        self._statistics: dict[int, Statistics] = defaultdict(Statistics)
        for piece in in_pieces(np.flatnonzero(self.counted), 5):
            blocks = features.take(piece)
            for speaker in np.unique(self.speakers[piece]):
                self._statistics[speaker].add([block[self.speakers[piece] == speaker] for block in blocks])

    def __len__(self) -> int:
        return len(self.plain)

    def take(self, clips: np.ndarray) -> Blocks:
        blocks = self.plain.take(clips)
        for speaker in np.unique(self.speakers[clips]):
            own = self.speakers[clips] == speaker
            standardised = self._statistics[speaker].standardise([block[own] for block in blocks])
            for block, values in zip(blocks, standardised, strict=True):
                block[own] = values
        return blocks

    def with_their_speakers_others(self, clips: np.ndarray) -> np.ndarray:
        """These clips and all that they are standardised by, in order."""
        return np.union1d(clips, np.flatnonzero(self.counted & np.isin(self.speakers, self.speakers[clips])))


class Blender:
    """Gives clips the scores of a normalising model, as labeling would: each speaker's blend of its two parts."""

    def __init__(self, mix: MixModel, features: SpeakerNormalised, clips: np.ndarray) -> None:
        """`clips` are in order, and hold all that their speakers are standardised by."""
        self._shares, self._speakers = mix.shares, features.speakers[clips]
        self._counted = features.counted[clips]
        self._log_odds = {
            speaker: assess(mix, features.plain, clips[self._counted & (self._speakers == speaker)])
            for speaker in np.unique(self._speakers)
        }

    def __call__(self, plain: np.ndarray, normalised: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """From both models' scores for the clips. `seen` marks the classes that training had."""
        labels, weights = plain[:, seen].argmax(axis=1), np.zeros((len(plain), 1))
        for speaker, log_odds in self._log_odds.items():
            own = self._speakers == speaker
            weights[own] = weigh(log_odds, labels[own & self._counted], self._shares)
        return blend(plain, normalised, weights)


def assess(mix: MixModel, features: ClipFeatures, clips: np.ndarray) -> float:
    """The log-odds for normalising one speaker, from their clips as they are, if their plain labels had no lean."""
    if len(clips) < LEAST_CLIPS:
        return -np.inf
    evenly_spaced = clips[:: -(-len(clips) // MOST_JUDGED_CLIPS)]
    rows = np.concatenate([mix.rows(blocks) for _, blocks in read_in_pieces(features, evenly_spaced, 5)])
    # At home, a lean that the speaker's own voice explains is what normalising is for. On foreign audio all
    # speakers lean the same way, and if that is their real mood, normalising would spoil every one of them.
    excused = max(LEAST_EXCUSED_LEAN, (mix.usual_lean + LEAN_MARGIN) / mix.foreignness(rows))
    return mix.log_odds_of_usual_mix(rows) + CAUTION * excused - BURDEN_OF_PROOF


def weigh(log_odds: float, plain_labels: np.ndarray, shares: np.ndarray) -> float:
    """The normalised model's part in one speaker's scores, given what `assess` found.

    Normalising spreads a speaker's labels over all classes, so it risks most where the plain model gives mostly one.
    """
    evidence = log_odds - CAUTION * lean(plain_labels, shares)
    # Twice as steep as the probability itself, so that a clear case gets one model alone.
    weight = (1 + np.tanh(evidence)) / 2
    return float(weight) if weight >= LEAST_WEIGHT else 0.0


def weigh_by_labels_alone(plain_labels: np.ndarray, shares: np.ndarray) -> float:
    """For a model of format 1, which has no `MixModel` and keeps the labels that it always gave."""
    counts = np.bincount(plain_labels, minlength=len(shares))
    skew = np.abs(counts / counts.sum() - shares).sum() / 2
    # With few classes even a single mood cannot differ by much, so the limit is a share of the possible difference.
    return float(len(plain_labels) >= LEAST_CLIPS and skew <= min(0.5, 0.6 * (1 - shares[counts.argmax()])))


def blend(plain: np.ndarray, normalised: np.ndarray, weight: float | np.ndarray) -> np.ndarray:
    return (1 - weight) * plain + weight * normalised


def describe(weight: float, clips: int) -> str:
    """As the column `normalisation` says it."""
    if clips < LEAST_CLIPS:
        return TOO_FEW
    if not weight:
        return SKEWED
    return USED if weight >= 0.5 else PARTLY
