"""A small generated corpus: buzzing vowels whose pitch, loudness and pace follow a made-up emotion."""

import wave
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scb_dask.audio.clip import RATE


class Style(NamedTuple):
    pitch: float
    pitch_swing: float
    loudness: float
    syllables_per_second: float
    brightness: float


STYLES = {
    "anger": Style(1.35, 0.10, 0.50, 5.0, 0.6),
    "happiness": Style(1.45, 0.22, 0.35, 4.6, 0.9),
    "neutral": Style(1.00, 0.07, 0.20, 4.0, 1.2),
    "sadness": Style(0.90, 0.03, 0.12, 3.0, 1.6),
}
VOWEL_FORMANTS = np.array([(730, 1090, 2440), (530, 1840, 2480), (300, 2200, 3000), (570, 840, 2410)])
FORMANT_WIDTH = 130
HARMONICS = np.arange(1, 25)[:, None]


def utterance(label: str, speaker: int, take: int, seconds: float = 1.5) -> np.ndarray:
    """The same arguments always give the same samples."""
    random = np.random.default_rng([list(STYLES).index(label), speaker, take])
    style = Style(*(np.array(STYLES[label]) * random.lognormal(0, 0.12, len(Style._fields))))
    time = np.arange(round(seconds * RATE)) / RATE
    contour = 1 + style.pitch_swing * np.sin(2 * np.pi * (random.uniform(0.7, 1.6) * time + random.random()))
    pitch = (105 + 37 * speaker % 90) * style.pitch * contour
    syllable = style.syllables_per_second * time
    formants = VOWEL_FORMANTS[random.integers(len(VOWEL_FORMANTS), size=int(syllable[-1]) + 1)][syllable.astype(int)]
    resonance = sum(1 / (1 + ((HARMONICS * pitch - formant) / FORMANT_WIDTH) ** 2) for formant in formants.T)
    partials = resonance / HARMONICS**style.brightness * (HARMONICS * pitch < RATE / 2)
    voice = (partials * np.sin(2 * np.pi * HARMONICS * np.cumsum(pitch) / RATE)).sum(axis=0)
    voice *= np.abs(np.sin(np.pi * syllable))
    return (style.loudness * voice / np.abs(voice).max() + random.normal(0, 0.002, len(time))).astype(np.float32)


def write_wav(path: Path, signal: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file, wave.open(file, "wb") as sound:
        sound.setparams((1, 2, RATE, 0, "NONE", ""))
        sound.writeframes((signal.clip(-1, 1) * 32767).astype("<i2").tobytes())


def write_corpus(folder: Path, speakers: range, takes: int) -> Path:
    """Write the clips and a table of them, and return the table's path."""
    rows = ["file,label,speaker"]
    for speaker in speakers:
        for label in STYLES:
            for take in range(takes):
                name = f"voice{speaker:02}_{label}_{take}.wav"
                write_wav(folder / name, utterance(label, speaker, take, 1.2 + 0.1 * ((take + speaker) % 5)))
                rows.append(f"{name},{label},voice{speaker:02}")
    (table := folder / "corpus.csv").write_text("\n".join(rows) + "\n")
    return table
