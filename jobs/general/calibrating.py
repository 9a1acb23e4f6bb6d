"""How sure the model may be, and how far it leans to neutral, judged on corpora that a network has not heard."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from disturbing import Spectrogram, through_channels
from network import Network
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from speech import CLASSES, FOUR, Speech
from tuning import DEVICE

NEUTRAL = CLASSES.index("neutral")
# How many times as likely as each other emotion neutral may be made.
NEUTRAL_ODDS = (1, 1.5, 2, 3, 4, 6, 10)
# The share of neutral speech that is assumed for a conversation.
USUAL_NEUTRAL = 0.6


class LeftOut(NamedTuple):
    """A network's logits for a corpus that it was not tuned on."""

    logits: np.ndarray
    labels: np.ndarray


@torch.no_grad()
def left_out(network: Network, speech: Speech, disturbed: bool) -> LeftOut:
    torch.manual_seed(0)
    spectrogram, logits = Spectrogram(DEVICE), []
    for signal in speech.signals:
        signals = torch.as_tensor(signal, device=DEVICE)[None]
        if disturbed:
            signals = through_channels(signals)
        logits.append(network(spectrogram.plain(signals))[0][0].cpu().numpy())
    return LeftOut(np.array(logits), speech.labels)


def four_emotion_uar(found: LeftOut) -> float:
    chosen = np.array(FOUR)[found.logits[:, FOUR].argmax(axis=1)]
    return float(np.mean([np.mean(chosen[found.labels == label] == label) for label in FOUR]))


def fit_sharpness(corpora: Sequence[LeftOut]) -> float:
    """The factor on the logits with the least log loss, with every corpus and each of its emotions counting alike."""

    def log_loss(sharpness: float) -> float:
        total = 0.0
        for logits, labels in corpora:
            present, places = np.unique(labels, return_inverse=True)
            losses = -log_softmax(sharpness * logits[:, present], axis=1)[np.arange(len(labels)), places]
            total += np.average(losses, weights=1 / np.bincount(places)[places])
        return total

    return float(minimize_scalar(log_loss, bounds=(0.1, 3), method="bounded").x)


def fit_prior(corpora: Sequence[LeftOut], sharpness: float) -> np.ndarray:
    """The class shares that best serve both a user who counts errors and one who looks for rare emotions."""
    priors = [np.where(np.arange(len(CLASSES)) == NEUTRAL, odds, 1.0) for odds in NEUTRAL_ODDS]
    best = max(priors, key=lambda prior: sum(_merit(found, np.log(prior) / sharpness) for found in corpora))
    return best / best.sum()


def _merit(found: LeftOut, shift: np.ndarray) -> float:
    """The accuracy on mostly neutral speech plus the UAR, choosing among all six emotions."""
    chosen = (found.logits + shift).argmax(axis=1)
    recalls = {label: np.mean(chosen[found.labels == label] == label) for label in np.unique(found.labels)}
    uar, of_neutral = np.mean(list(recalls.values())), recalls.pop(NEUTRAL)
    return float(uar + USUAL_NEUTRAL * of_neutral + (1 - USUAL_NEUTRAL) * np.mean(list(recalls.values())))
