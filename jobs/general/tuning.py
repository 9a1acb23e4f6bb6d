"""Tune a network on the training speech, and judge it on other speech."""

import copy
import logging
import math
import random
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import torch
from disturbing import Spectrogram, through_channels
from network import Network
from speech import Speech, Tape
from torch import Tensor, nn
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Frames of 10 ms in a stretch, as often as each is drawn, and in a batch.
STRETCH_FRAMES = (100, 120, 140, 160, 160, 180, 200, 200, 240, 280, 360, 600)
BATCH_FRAMES = 3600
# Tempos within about 12%.
HOPS = (140, 150, 160, 160, 168, 180)
# How far the target is the listeners' votes, and not what was acted.
VOTE_WEIGHT = 0.4
SMOOTHING = 0.05
ENCODER_RATE, HEAD_RATE = 8e-5, 4e-4
WARM_UP_STEPS = 40
STEPS_BETWEEN_SNAPSHOTS = 10

log = logging.getLogger(__name__)


class Stage(NamedTuple):
    steps: int
    # The learning rate falls along half a cosine, to this share of its peak.
    last_rate: float = 1.0
    # The result is the mean of the weights over this last share of the steps.
    averaged: float = 0.1
    seed: int = 0


def batches(speech: Speech, seed: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Spectrograms, their targets, and what to add to their logits in the loss."""
    torch.manual_seed(seed)
    draws, tape, spectrogram = random.Random(seed), Tape(speech, VOTE_WEIGHT, DEVICE), Spectrogram(DEVICE)
    while True:
        frames, hop = draws.choice(STRETCH_FRAMES), draws.choice(HOPS)
        signals, targets, offsets = tape.stretches(BATCH_FRAMES // frames, frames * hop)
        yield spectrogram.varied(through_channels(signals), hop), targets, offsets


@torch.no_grad()
def standardise(network: Network, speech: Speech) -> None:
    pooled = torch.cat([network(levels)[1] for levels, _, _ in islice(batches(speech, seed=0), 8)])
    spread = pooled.std(dim=0)
    network.mean, network.scale = pooled.mean(dim=0), spread + spread.median()


def tune(start: Network, speech: Speech, stage: Stage) -> Network:
    network = copy.deepcopy(start).train()
    encoder = [values for name, values in network.named_parameters() if not name.startswith("head")]
    groups = [{"params": encoder, "lr": ENCODER_RATE}, {"params": network.head.parameters(), "lr": HEAD_RATE}]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate(step, stage))
    average = torch.optim.swa_utils.AveragedModel(network)
    for step, (levels, targets, offsets) in enumerate(islice(batches(speech, stage.seed), stage.steps), 1):
        smoothed = torch.lerp(targets, offsets.softmax(dim=1), SMOOTHING)
        loss = functional.cross_entropy(network(levels)[0] + offsets, smoothed)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        steps_left = stage.steps - step
        if steps_left <= stage.averaged * stage.steps and steps_left % STEPS_BETWEEN_SNAPSHOTS == 0:
            average.update_parameters(network)
        log.info("step %d of %d: loss %.3f", step, stage.steps, loss.item())
    return average.module.eval()


def _rate(step: int, stage: Stage) -> float:
    falling = (1 + math.cos(math.pi * step / stage.steps)) / 2
    return min((step + 1) / WARM_UP_STEPS, stage.last_rate + (1 - stage.last_rate) * falling)


def mean_of(networks: Sequence[Network]) -> Network:
    """Networks that were tuned from one start lie in one valley of the loss, so their mean is a network too."""
    mean, states = copy.deepcopy(networks[0]), [network.state_dict() for network in networks]
    mean.load_state_dict({name: sum(state[name] for state in states) / len(states) for name in states[0]})
    return mean
