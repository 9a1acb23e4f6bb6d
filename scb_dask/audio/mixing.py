"""Channels to mono: one of them, or their average, without letting them cancel each other."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from scb_dask.audio.clip import MIXED, RATE, SILENT_RANGE, Block, Seconds
from scb_dask.errors import Reason, UnusableAudio

# Two channels cancel when their difference has this many times the energy of their sum: 7 dB.
CANCELLING = 5.0
# Microphones that stand apart cancel on a single vowel, so that must hold over several blocks of a second.
LASTING_BLOCKS = 3
# Hum that cancels in the pauses does no harm. This share of the loudest stretch's energy counts: 20 dB under it.
AUDIBLE = 0.01
# Nor does dither: about a second of it has this energy.
DITHER_ENERGY = RATE * SILENT_RANGE**2
# The step in which a channel that is inverted only part of the time is followed.
POLARITY_STEP: Seconds = 0.1

type BlockReader = Callable[[], Iterable[Block]]


class Mix(NamedTuple):
    # Each block's rate and its mono samples.
    blocks: list[tuple[int, np.ndarray]]
    had_inverted_channels: bool = False


def mix(read_blocks: BlockReader, channel: int) -> Mix:
    """Blocks are mixed as they come, to bound memory. So the rare file whose channels cancel is read twice."""
    mixed: list[tuple[int, np.ndarray]] = []
    products: dict[int, list[np.ndarray]] = {}
    for rate, samples in read_blocks():
        mixed.append((rate, _mono(samples, channel)))
        if channel == MIXED and len(samples) > 1:
            products.setdefault(len(samples), []).append(_covariance(samples))
    inverted = {count: _inverted_channels(np.array(by_block)) for count, by_block in products.items()}
    if not any(inverted.values()):
        return Mix(mixed)
    righted = (_righted(block, inverted.get(len(block.samples), {})) for block in read_blocks())
    return Mix([(rate, _mono(samples, MIXED)) for rate, samples in righted], had_inverted_channels=True)


def split_channels(blocks: Iterable[Block]) -> list[Mix]:
    """Return each channel on its own. Where the channel count changes within a file, a missing channel is silent."""
    by_block = [(rate, _as_floats(samples)) for rate, samples in blocks]
    channel_count = max((len(samples) for _, samples in by_block), default=0)
    return [
        Mix([(rate, block[index] if index < len(block) else np.zeros_like(block[0])) for rate, block in by_block])
        for index in range(channel_count)
    ]


def _mono(channels: np.ndarray, channel: int) -> np.ndarray:
    if channel > len(channels):
        raise UnusableAudio(Reason.NO_SUCH_CHANNEL)
    if channel != MIXED or len(channels) == 1:
        samples = channels[max(channel - 1, 0)].astype(np.float32)
    elif len(channels) == 2:  # The same as the mean, which is slow on interleaved samples.
        samples = np.add(channels[0], channels[1], dtype=np.float32) / 2
    else:
        samples = channels.mean(axis=0, dtype=np.float32)
    return _to_full_scale(samples, channels.dtype)


def _to_full_scale(samples: np.ndarray, stored_as: np.dtype) -> np.ndarray:
    if stored_as.kind in "iu":
        samples *= 0.5 ** (8 * stored_as.itemsize - 1)
    if stored_as.kind == "u":
        samples -= 1
    return samples


def _as_floats(channels: np.ndarray) -> np.ndarray:
    return _to_full_scale(channels.astype(np.float32, order="C"), channels.dtype)


@np.errstate(invalid="ignore", over="ignore")
def _covariance(channels: np.ndarray) -> np.ndarray:
    """Summed over the block, not averaged, so that a short block counts for little."""
    floats = _as_floats(channels)
    floats -= floats.mean(axis=1, keepdims=True)
    return np.nan_to_num(np.vecdot(floats[:, None], floats[None]), posinf=0, neginf=0).astype(np.float64)


def _inverted_channels(products: np.ndarray) -> dict[int, int]:
    """From each block's covariances: every channel that cancels an earlier one, and that earlier one."""
    stretches = np.lib.stride_tricks.sliding_window_view(products, min(LASTING_BLOCKS, len(products)), axis=0).sum(-1)
    energies = np.diagonal(stretches, axis1=1, axis2=2)
    both = energies[:, :, None] + energies[:, None, :]
    of_sum, of_difference = both + 2 * stretches, both - 2 * stretches
    is_audible = both > max(AUDIBLE * both.max(), DITHER_ENERGY)
    cancels = (is_audible & (of_difference > CANCELLING * of_sum)).any(axis=0)
    inverted: dict[int, int] = {}
    for earlier, later in np.argwhere(np.triu(cancels, 1)).tolist():
        if earlier not in inverted:
            inverted.setdefault(later, earlier)
    return inverted


def _righted(block: Block, inverted: dict[int, int]) -> Block:
    """Turn inverted channels over, except in the moments when they clearly agree with their counterparts."""
    channels = _as_floats(block.samples)
    step = max(round(POLARITY_STEP * block.rate), 1)
    steps = np.arange(0, channels.shape[1], step)
    for channel, counterpart in inverted.items():
        one, other = channels[channel], channels[counterpart]
        agrees = np.add.reduceat((one + other) ** 2, steps) > 2 * np.add.reduceat((one - other) ** 2, steps)
        one *= np.where(agrees, 1, -1).repeat(step)[: len(one)]
    return Block(block.rate, channels)
