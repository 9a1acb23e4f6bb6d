"""From a clip's audio to its features and what else is known of it. Training and labeling both go this way."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scb_dask.audio.augment import Augmentation, Sounds, augmented
from scb_dask.audio.clip import Audio
from scb_dask.audio.prepare import find_utterance
from scb_dask.audio.speech import has_speech
from scb_dask.errors import Reason, UnusableAudio
from scb_dask.features.sets import FeatureSet, extract
from scb_dask.features.subclips import WHOLE, Cell

Column = tuple[FeatureSet, Cell]
NOTE_SEPARATOR = "; "


class Facts(NamedTuple):
    """What decoding showed. The defaults are those of a clip that did not decode."""

    seconds: float = np.nan
    source_rate: int = 0
    # 0 for audio that cannot be used.
    digest: int = 0
    # Whether the speech detector found no speech.
    speechless: bool = False
    notes: str = ""
    # The samples before and after the utterance, which a feature set that trims leaves out.
    lead: int = 0
    trail: int = 0


class Measured(NamedTuple):
    """A clip's features, or the reason why it has none."""

    facts: Facts
    features: Mapping[Column, np.ndarray]
    reason: Reason | None = None


def columns_for(feature_sets: Iterable[FeatureSet], cells: Sequence[Cell]) -> list[Column]:
    """The whole clip always comes with its sub-clips, and first."""
    return [(feature_set, cell) for feature_set in feature_sets for cell in dict.fromkeys([WHOLE, *cells])]


def measure(
    audio: Audio,
    columns: Sequence[Column],
    device: str,
    *,
    is_speech: bool | None = None,
    sounds: Sounds | None = None,
) -> Measured:
    """Return the features of `columns`. `is_speech` is the speech detector's decision, if the caller has it.

    `sounds` are the user's noise and rooms, for columns of augmented copies.
    """
    facts = Facts(audio.seconds, audio.source_rate, notes=NOTE_SEPARATOR.join(audio.notes))
    by_copy: dict[Augmentation | None, dict[FeatureSet, list[Cell]]] = defaultdict(dict)
    for feature_set, cell in columns:
        by_copy[feature_set.augmentation].setdefault(feature_set, []).append(cell)
    wanted = by_copy.pop(None, {})
    try:
        signal = audio.check().signal
        utterance = find_utterance(signal) if any(feature_set.trims for feature_set in wanted) else None
        features = extract(signal, wanted, device, utterance)
        for augmentation, of_copy in by_copy.items():
            assert augmentation
            features |= extract(augmented(audio, augmentation, sounds or {}), of_copy, device)
    except UnusableAudio as problem:
        # Decoding stops early in a clip that is too long, so its length is unknown.
        return Measured(Facts() if problem.reason is Reason.TOO_LONG else facts, {}, problem.reason)
    if utterance:
        facts = facts._replace(lead=utterance.first, trail=len(signal) - utterance.past)
    speechless = not (has_speech(audio.signal) if is_speech is None else is_speech)
    return Measured(facts._replace(digest=audio.digest, speechless=speechless), features)


def as_measured(result: Measured | Reason) -> Measured:
    """The batch runner gives only the reason for a clip that did not decode."""
    return Measured(Facts(), {}, result) if isinstance(result, Reason) else result
