"""What a clip is, and the audio that it decodes to."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scb_dask.errors import Reason, UnusableAudio
from scb_dask.files import token

Seconds = float

RATE = 16_000
FULL_SCALE = 32767 / 32768
MIXED = 0
DEFAULT_TRACK = 0
# Under this, most openSMILE features are zero.
SHORTEST: Seconds = 0.1
# openSMILE's memory grows with the clip, and GeMAPS stops counting at 1,000 voiced segments.
LONGEST: Seconds = 60.0
# A few steps of 16-bit audio: dither, but no sound.
SILENT_RANGE = 4 / 32768


class Clip(NamedTuple):
    """A stretch of one file. Channels and audio tracks count from 1."""

    uri: str
    start: Seconds = 0.0
    end: Seconds | None = None
    channel: int = MIXED
    track: int = DEFAULT_TRACK

    @property
    def id(self) -> str:
        return token(*self) if self.track else token(self.uri, self.start, self.end, self.channel)


class Block(NamedTuple):
    """Samples as a file holds them, of shape (channels, samples)."""

    rate: int
    samples: np.ndarray


@dataclass(frozen=True)
class Audio:
    """16 kHz mono samples within full scale, and the rate at which they were recorded."""

    signal: np.ndarray
    source_rate: int
    # What a user should know about how the file was read, each in a few words.
    notes: tuple[str, ...] = ()

    @property
    def seconds(self) -> Seconds:
        return len(self.signal) / RATE

    @property
    def digest(self) -> int:
        """Equal for identical audio, whatever its name or container."""
        return int.from_bytes(hashlib.blake2b(self.signal.tobytes(), digest_size=8).digest(), signed=True)

    def cut(self, start: Seconds, end: Seconds) -> Audio:
        return Audio(self.signal[round(start * RATE) : round(end * RATE)], self.source_rate, self.notes)

    def check(self) -> Audio:
        """Refuse audio for which an extractor would return features that only look valid."""
        if self.seconds < SHORTEST:
            raise UnusableAudio(Reason.TOO_SHORT)
        if self.seconds > LONGEST:
            raise UnusableAudio(Reason.TOO_LONG)
        if np.ptp(self.signal) <= SILENT_RANGE:
            raise UnusableAudio(Reason.SILENT)
        return self
