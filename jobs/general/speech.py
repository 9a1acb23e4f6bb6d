"""The training speech, and random stretches of it."""

from dataclasses import dataclass

import numpy as np
import torch

CLASSES = ["anger", "disgust", "fear", "happiness", "neutral", "sadness"]
# Those that nearly every corpus has.
FOUR = [CLASSES.index(name) for name in ("anger", "happiness", "neutral", "sadness")]
POINTS_PER_STRETCH = 16


@dataclass
class Speech:
    """Prepared clips. Each field has an entry for each."""

    signals: np.ndarray
    corpora: np.ndarray
    speakers: np.ndarray
    # What was acted, as an index into CLASSES.
    labels: np.ndarray
    # The share of listeners who heard each class, or the acted label where nobody was asked.
    votes: np.ndarray

    def take(self, chosen: np.ndarray) -> Speech:
        return Speech(*(values[chosen] for values in vars(self).values()))


class Tape:
    """Each speaker's clips of one emotion, joined in a loop, so that a stretch of any length needs no padding."""

    def __init__(self, speech: Speech, vote_weight: float, device: str) -> None:
        speech = speech.take(np.lexsort((speech.labels, speech.speakers, speech.corpora)))
        keys = np.rec.fromarrays([speech.corpora, speech.speakers, speech.labels])
        loops = np.unique(keys, return_inverse=True)[1]
        lengths = np.array([len(signal) for signal in speech.signals])
        loop_lengths = np.bincount(loops, lengths).astype(int)
        acted = np.eye(len(CLASSES))[speech.labels]
        targets = (1 - vote_weight) * acted + vote_weight * speech.votes
        chances, offsets = _balance(speech, targets)

        def tensor(values: np.ndarray) -> torch.Tensor:
            return torch.as_tensor(values.astype(np.float32) if values.dtype.kind == "f" else values, device=device)

        self.samples = tensor(np.concatenate(speech.signals))
        self.lengths, self.ends = tensor(lengths), tensor(lengths.cumsum())
        self.loop_lengths = tensor(loop_lengths[loops])
        self.loop_starts = tensor((loop_lengths.cumsum() - loop_lengths)[loops])
        self.targets, self.chances, self.offsets = tensor(targets), tensor(chances), tensor(offsets)

    def stretches(self, count: int, length: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Signals, their targets, and what to add to their logits in the loss."""
        clips = torch.multinomial(self.chances, count, replacement=True)
        # A stretch lies within its clip, or holds all of it.
        slack = (self.lengths[clips] - length) * torch.rand(count, device=clips.device)
        starts = self.ends[clips] - self.lengths[clips] + slack.long() - self.loop_starts[clips]
        steps = starts[:, None] + torch.arange(length, device=clips.device)
        places = self.loop_starts[clips, None] + steps % self.loop_lengths[clips, None]
        heard = torch.searchsorted(self.ends, places[:, :: length // POINTS_PER_STRETCH].contiguous(), right=True)
        return self.samples[places], self.targets[heard].mean(dim=1), self.offsets[clips]


def _balance(speech: Speech, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each clip's chance of being drawn, and the log of its corpus's class shares.

    A corpus counts by the root of its size. With its shares added to the logits, the network gains nothing from
    recognising a corpus that lacks an emotion, and learns to expect all emotions equally.
    """
    chances, offsets = np.zeros(len(targets)), np.zeros_like(targets)
    for corpus in np.unique(speech.corpora):
        own = speech.corpora == corpus
        by_class = 1 / np.bincount(speech.labels[own])[speech.labels[own]]
        chances[own] = by_class / by_class.sum() * np.sqrt(own.sum())
        offsets[own] = np.log(np.average(targets[own], axis=0, weights=by_class) + 1e-6)
    return chances, offsets
