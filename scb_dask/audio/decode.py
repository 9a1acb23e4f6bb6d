"""Any audio or video file to 16 kHz mono, by the same code in training and labeling."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby
from posixpath import splitext

import numpy as np
import soxr

from scb_dask.audio.clip import DEFAULT_TRACK, FULL_SCALE, LONGEST, MIXED, RATE, Audio, Block, Clip, Seconds
from scb_dask.audio.gain import apply_gain, compute_gain
from scb_dask.audio.mixing import BlockReader, Mix, mix, split_channels
from scb_dask.audio.source import Header, Source
from scb_dask.audio.view import View
from scb_dask.errors import Reason, UnusableAudio
from scb_dask.files import open_binary

# A lossy decoder or the resampler overshoots a recording that reaches full scale by up to this factor (2 dB).
MAX_OVERSHOOT = 1.26
INVERTED = "channels cancelled each other: one was turned over"


def from_samples(samples: np.ndarray, rate: int, channel: int = MIXED) -> Audio:
    """Audio from an array of shape (samples,) or (channels, samples)."""
    channels = np.atleast_2d(samples)
    if not channels.size:
        return Audio(np.empty(0, np.float32), rate)
    blocks = [Block(rate, piece) for piece in np.split(channels, range(rate, channels.shape[1], rate), axis=1)]
    if channels.dtype.kind == "f":
        gain = compute_gain(blocks)
        blocks = [apply_gain(block, gain) for block in blocks]
    return _build_audio([mix(lambda: blocks, channel)], set())[0]


def read(clip: Clip, limit: Seconds = LONGEST) -> Audio:
    """Decode a clip. Decoding stops just past `limit`, so a longer clip is noticed at no cost in memory."""
    return _decode_clip(clip, limit, lambda read_blocks: [mix(read_blocks, clip.channel)])[0]


def read_channels(clip: Clip, limit: Seconds = LONGEST) -> list[Audio]:
    """Decode all channels of a clip in one pass, whatever `clip.channel` is, and return one Audio for each.

    They have one length and one gain, and otherwise the samples that `read` gives for that channel.
    """
    return _decode_clip(clip, limit, lambda read_blocks: split_channels(read_blocks()))


def header(uri: str, track: int = DEFAULT_TRACK) -> Header:
    with _open(uri, track) as source:
        return source.header()


def measure_seconds(uri: str, track: int = DEFAULT_TRACK) -> Seconds:
    """The time at which the track ends, whatever the header says, and without decoding all of it."""
    with _open(uri, track) as source:
        return source.seconds()


@contextmanager
def _open(uri: str, track: int) -> Iterator[Source]:
    try:
        with open_binary(uri) as file:
            view = View(file, 0, file.seek(0, os.SEEK_END), extension=splitext(uri)[1].lower())
            yield Source(uri, view, track)
    except FileNotFoundError:
        raise UnusableAudio(Reason.MISSING) from None
    except OSError:
        raise UnusableAudio(Reason.UNREADABLE) from None


def _decode_clip(clip: Clip, limit: Seconds, select: Callable[[BlockReader], list[Mix]]) -> list[Audio]:
    if clip.end is not None and clip.end <= clip.start:
        raise UnusableAudio(Reason.NO_DURATION)
    seconds = limit + 0.01 if clip.end is None else min(clip.end - clip.start, limit + 0.01)
    with _open(clip.uri, clip.track) as source:
        mixes = select(lambda: source.blocks(clip.start, clip.start + seconds))
    if not mixes or not mixes[0].blocks:
        raise UnusableAudio(Reason.PAST_THE_END if clip.start else Reason.EMPTY)
    return _build_audio(mixes, source.notes)


def _build_audio(mixes: list[Mix], notes: set[str]) -> list[Audio]:
    source_rate, _ = mixes[0].blocks[0]
    if any(mixed.had_inverted_channels for mixed in mixes):
        notes = notes | {INVERTED}
    signals = _limit_signals([_resample_mix(mixed) for mixed in mixes])
    return [Audio(signal, source_rate, tuple(sorted(notes))) for signal in signals]


def _resample_mix(mixed: Mix) -> np.ndarray:
    runs = [
        _resample(_joined([samples for _, samples in blocks]), rate)
        for rate, blocks in groupby(mixed.blocks, key=lambda block: block[0])
    ]
    return _joined(runs)


def _joined(pieces: list[np.ndarray]) -> np.ndarray:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _resample(samples: np.ndarray, rate: int) -> np.ndarray:
    if not np.isfinite(samples).all():
        raise UnusableAudio(Reason.INVALID_SAMPLES)
    return samples if rate == RATE else soxr.resample(samples, rate, RATE)


def _limit_signals(signals: list[np.ndarray]) -> list[np.ndarray]:
    """Return the signals within full scale, as openSMILE's 16-bit input would wrap around.

    Overshoot is clipped. A higher peak comes from a lossy encoder that was given float audio, and is attenuated.
    """
    peak = max(max(signal.max(initial=0), -signal.min(initial=0)) for signal in signals)
    if peak <= FULL_SCALE:
        return signals
    gain = compute_gain([Block(RATE, np.stack(signals))]) if peak > MAX_OVERSHOOT else 1.0
    return [(signal * min(gain, 1.0)).clip(-1, FULL_SCALE) for signal in signals]
