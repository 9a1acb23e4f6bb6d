"""Seeded copies of a clip, as it might sound in another room, in noise, or over another line."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from scb_dask import files
from scb_dask.audio.clip import FULL_SCALE, Audio, Clip, Seconds
from scb_dask.errors import ScbError, UnusableAudio

# Raise this when a change here or in effects.py changes a copy, so that stores recompute.
AUGMENTATION_REVISION = 1
# In the order in which they befall a recording.
KINDS = ROOM, NOISE, TELEPHONE, CODEC = "room", "noise", "telephone", "codec"
SNR_DB = (5.0, 30.0)
# Only the start of a noise recording is used.
LONGEST_SOUND: Seconds = 30.0


class Sound(NamedTuple):
    """A user's noise recording or impulse response."""

    digest: int
    uri: str

    def samples(self) -> np.ndarray:
        try:
            audio = read_sound(self.uri)
        except UnusableAudio:
            audio = None
        # The clip that is being copied is not to blame, and must not be marked as unusable.
        if audio is None or audio.digest != self.digest:
            raise ScbError(f"{self.uri} changed during the run, or a worker cannot read it. Check it, and run again.")
        return audio.signal


# For ROOM and NOISE, in the order of their digests. A kind that has none is generated.
type Sounds = Mapping[str, Sequence[Sound]]


@dataclass(frozen=True)
class Augmentation:
    """Everything that decides one copy of each clip."""

    kinds: tuple[str, ...]
    seed: int
    copy: int
    # A hash of the audio in the user's folders, or "".
    sounds: str
    version: str

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Augmentation:
        return cls(**{**description, "kinds": tuple(description["kinds"])})

    @property
    def description(self) -> dict[str, Any]:
        return asdict(self) | {"kinds": list(self.kinds)}


def augmentations(kinds: Sequence[str], copies: int, seed: int, sounds: Sounds) -> list[Augmentation]:
    """A copy does not depend on how many there are, so asking for more keeps those that are stored."""
    ordered = tuple(kind for kind in KINDS if kind in kinds)
    content = files.token({kind: [sound.digest for sound in own] for kind, own in sounds.items()}) if sounds else ""
    made_by = f"{AUGMENTATION_REVISION}, PyAV {version('av')}" if CODEC in kinds else str(AUGMENTATION_REVISION)
    return [Augmentation(ordered, seed, copy, content, made_by) for copy in range(1, copies + 1)]


def read_sound(uri: str) -> Audio:
    """Its first channel, as mixing a response's channels would be another room."""
    from scb_dask.audio.decode import read

    return read(Clip(uri, 0.0, LONGEST_SOUND, channel=1))


def augmented(audio: Audio, augmentation: Augmentation, sounds: Sounds) -> np.ndarray:
    """Each kind has an even chance, and at least one applies. The audio seeds the draw, and not its name or place."""
    # Imported here, as a model that labels needs none of it.
    from scb_dask.audio import effects

    random = np.random.default_rng([augmentation.seed, augmentation.copy, audio.digest % 2**64])
    subset = random.integers(1, 2 ** len(augmentation.kinds))
    chosen = [kind for bit, kind in enumerate(augmentation.kinds) if subset >> bit & 1]
    signal = audio.signal
    if ROOM in chosen:
        response = _one_of(sounds[ROOM], random).samples() if ROOM in sounds else effects.generated_room(random)
        signal = effects.in_room(signal, response)
    if NOISE in chosen:
        if NOISE in sounds:
            noise = np.trim_zeros(_one_of(sounds[NOISE], random).samples())
        else:
            noise = effects.generated_noise(len(signal), random)
        signal = effects.with_noise(signal, noise, random.uniform(*SNR_DB), int(random.integers(len(noise))))
    if TELEPHONE in chosen:
        signal = effects.telephone(signal)
    if CODEC in chosen:
        name = _one_of(list(effects.CODECS), random)
        signal = effects.through_codec(signal, name, _one_of(effects.CODECS[name].bit_rates, random))
    return signal.clip(-1, FULL_SCALE)


def _one_of[Item](items: Sequence[Item], random: np.random.Generator) -> Item:
    return items[int(random.integers(len(items)))]
