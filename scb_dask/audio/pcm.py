"""A WAV file's plain samples, straight from its bytes. FFmpeg gives the same numbers at many times the cost."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scb_dask.audio.chunks import Sound
from scb_dask.audio.clip import Block, Seconds
from scb_dask.limits import MOST_CHANNELS

INTEGER, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
SAMPLE_TYPES = {(INTEGER, 16): "<i2", (INTEGER, 32): "<i4", (FLOAT, 32): "<f4", (FLOAT, 64): "<f8"}
MONO_BLOCK_SAMPLES = 2**22


class Pcm(NamedTuple):
    sound: Sound
    rate: int
    channels: int
    sample_type: np.dtype

    @property
    def length(self) -> int:
        return (self.sound.past - self.sound.first) // (self.channels * self.sample_type.itemsize)

    def is_on_samples(self, start: Seconds, end: Seconds) -> bool:
        """A time halfway between two samples is left to the general reader, so that it always rounds one way."""
        return all(abs(time * self.rate % 1 - 0.5) > 0.01 for time in (start, end) if time * self.rate < self.length)

    def blocks(self, start: Seconds, end: Seconds) -> Iterator[Block]:
        first, past = max(round(start * self.rate), 0), round(min(end * self.rate, self.length))
        width = self.channels * self.sample_type.itemsize
        # Channels are mixed a second at a time. One channel is cheapest in large blocks.
        step = self.rate if self.channels > 1 else MONO_BLOCK_SAMPLES
        for offset in range(first, past, step):
            data = self.sound.mended.read_at(self.sound.first + offset * width, min(step, past - offset) * width)
            samples = np.frombuffer(data, self.sample_type, len(data) // width * self.channels)
            yield Block(self.rate, samples.reshape(-1, self.channels).T)


def as_pcm(sound: Sound | None) -> Pcm | None:
    """None where the samples need a decoder."""
    if sound is None or sound.has_sequel or len(sound.wave_format) < 16:
        return None
    coding, channels, rate, _, width, bits = struct.unpack_from("<HHIIHH", sound.wave_format)
    if coding == EXTENSIBLE and len(sound.wave_format) == 40:
        valid_bits, _, coding = struct.unpack_from("<HII", sound.wave_format, 18)
        if valid_bits != bits:
            return None
    is_sane = 0 < channels <= MOST_CHANNELS and 0 < rate < 2**31 and 8 * width == channels * bits
    if not is_sane or (coding, bits) not in SAMPLE_TYPES:
        return None
    return Pcm(sound, rate, channels, np.dtype(SAMPLE_TYPES[coding, bits]))
