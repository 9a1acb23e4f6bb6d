"""Write the speech detector's training data: for each source, one file of its clips and their frame labels.

Usage: python prepare_data.py CORPORA_DIRECTORY OUTPUT_DIRECTORY
docs/speech-detection.md lists the subdirectories of CORPORA_DIRECTORY. A source that is already written is skipped.
"""

import csv
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import non_speech
import numpy as np
import pandas as pd
import soxr
from scipy.ndimage import binary_closing, binary_dilation, binary_opening

from scb_dask.audio import silero
from scb_dask.audio.clip import RATE, Clip
from scb_dask.audio.decode import read
from scb_dask.audio.hearing import normalise_level
from scb_dask.audio.silero import FRAME
from scb_dask.corpus.synthetic import STYLES, utterance
from scb_dask.errors import UnusableAudio

SPEECH, NON_SPEECH, UNLABELLED = 1, 0, -1
# Silero finds most high voices once they are played this much slower.
SLOWDOWN = 1.4


def label_frames(signal: np.ndarray, is_emotional: bool) -> np.ndarray:
    """Return SPEECH, NON_SPEECH or UNLABELLED for each frame of a clean utterance, from Silero and the level."""
    frames, levels = normalise_level(signal)
    probability = silero.run_silero(frames).probability
    decibels = 20 * np.log10(levels / levels.max())
    is_speech = probability > 0.5
    # In an emotional utterance the loud frames are the speaker's, also where Silero misses a shout.
    is_loud = binary_opening(decibels > -12, np.ones(4)) & is_emotional
    if (is_loud & ~is_speech).sum() > 4:
        slowed = silero.run_silero(normalise_level(soxr.resample(signal, RATE, RATE * SLOWDOWN))[0]).probability
        is_speech |= np.interp(np.arange(len(levels)) * SLOWDOWN, np.arange(len(slowed)), slowed) > 0.5
    is_speech = (is_speech & (decibels > -40)) | is_loud
    is_speech |= binary_closing(is_speech, np.ones(6))
    is_doubtful = binary_dilation(is_speech, np.ones(5)) | (probability > 0.2) | ((decibels > -25) & is_emotional)
    return np.select([is_speech, is_doubtful], [SPEECH, UNLABELLED], NON_SPEECH)


def decode_clips(clips: Iterable[Clip]) -> Iterator[np.ndarray]:
    for clip in clips:
        try:
            yield read(clip).check().signal
        except UnusableAudio:
            continue


def sample_files(directory: Path, pattern: str, file_count: int) -> Iterator[np.ndarray]:
    paths = np.random.default_rng(0).permutation(sorted(map(str, directory.rglob(pattern))))[:file_count]
    return decode_clips(Clip(str(path)) for path in paths)


def sample_common_voice(directory: Path, file_count: int) -> Iterator[np.ndarray]:
    """Speakers whose id starts with f are held out."""
    paths = [
        f"{table.parent}/clips/{row.path}"
        for table in sorted(directory.glob("*/validated.tsv"))
        for row in pd.read_table(table, usecols=["client_id", "path"], quoting=csv.QUOTE_NONE).itertuples()
        if not row.client_id.startswith("f")
    ]
    paths = [path for path in paths if Path(path).exists()]
    return decode_clips(Clip(str(path)) for path in np.random.default_rng(0).permutation(paths)[:file_count])


def sample_turns(directory: Path, turn_count: int, has_words: bool) -> Iterator[np.ndarray]:
    """Yield Harper Valley's turns with words, or those marked as noise. Speakers whose id divides by 4 are held out."""
    clips = []
    for path in sorted(directory.glob("data/transcript/*.json")):
        metadata = json.loads((directory / "data/metadata" / path.name).read_bytes())
        for turn in json.loads(path.read_bytes()):
            text, role, start = turn["human_transcript"], turn["speaker_role"], turn["start_ms"] / 1000
            is_selected = text[:1].isalpha() if has_words else text in ("[noise]", "[cough]")
            if is_selected and metadata[role]["speaker_id"] % 4:
                uri = str(directory / f"data/audio/{role}/{path.stem}.wav")
                clips.append(Clip(uri, max(start - 0.2, 0), start + turn["duration_ms"] / 1000 + 0.2))
    signals = decode_clips(clips[index] for index in np.random.default_rng(0).permutation(len(clips))[:turn_count])
    # Some turns that are marked as noise hold voices in the background.
    return (signal for signal in signals if has_words or not (label_frames(signal, False) == SPEECH).any())


def decode_esc10(corpora: Path) -> Iterator[np.ndarray]:
    """Yield ESC-10 without the source recordings of the benchmark's clips. The rest of ESC-50 is non-commercial."""
    table = pd.read_csv(corpora / "esc-50/meta/esc50.csv")
    held_out = {int(path.name.split("-")[1]) for path in (corpora / "noise/audio").iterdir()}
    names = table["filename"][table["esc10"] & ~table["src_file"].isin(held_out)]
    return (np.trim_zeros(signal) for signal in decode_clips(Clip(f"{corpora}/esc-50/audio/{name}") for name in names))


def write_source(path: Path, signals: Iterable[np.ndarray], labeler: Callable[[np.ndarray], np.ndarray] | None) -> None:
    """Without a `labeler`, the source holds no speech."""
    clips, labels = [], []
    for signal in signals:
        if len(signal) >= 4 * FRAME and signal.any():
            signal = signal[: len(signal) // FRAME * FRAME].astype(np.float32)
            clip_labels = labeler(signal) if labeler else np.full(len(signal) // FRAME, NON_SPEECH)
            if not labeler or (clip_labels == SPEECH).sum() >= 4:
                clips.append((signal / np.abs(signal).max() * 32767).astype(np.int16))
                labels.append(clip_labels)
    arrays = {"samples": np.concatenate(clips), "labels": np.concatenate(labels).astype(np.int8)}
    np.savez(path, frame_counts=list(map(len, labels)), **arrays)
    print(f"{path.stem}: {len(clips)} clips, {sum(map(len, clips)) / RATE / 3600:.2f} h", flush=True)


def main() -> None:
    corpora, output_directory = map(Path, sys.argv[1:])
    output_directory.mkdir(parents=True, exist_ok=True)

    def label_ordinary(signal: np.ndarray) -> np.ndarray:
        return label_frames(signal, is_emotional=False)

    def label_emotional(signal: np.ndarray) -> np.ndarray:
        return label_frames(signal, is_emotional=True)

    def generate(function: Callable[[np.random.Generator], np.ndarray], clip_count: int) -> Iterator[np.ndarray]:
        return (function(np.random.default_rng([clip_count, index])) for index in range(clip_count))

    def synthesize_demo_voice(rng: np.random.Generator) -> np.ndarray:
        return utterance(rng.choice(list(STYLES)), rng.integers(90), rng.integers(10**4, 10**5), rng.uniform(0.8, 2.4))

    sources = {
        "common-voice": (lambda: sample_common_voice(corpora / "common-voice", 1700), label_ordinary),
        "harper-valley": (lambda: sample_turns(corpora / "harper-valley", 1500, has_words=True), label_ordinary),
        "emozionalmente": (lambda: sample_files(corpora / "emozionalmente", "*.wav", 1700), label_emotional),
        "resd": (lambda: sample_files(corpora / "resd", "*.wav", 700), label_emotional),
        "crema-d": (lambda: sample_files(corpora / "crema-d", "*.opus", 2000), label_emotional),
        "banglaser": (lambda: sample_files(corpora / "banglaser", "*.opus", 400), label_emotional),
        "demo-voices": (lambda: generate(synthesize_demo_voice, 1000), lambda signal: np.ones(len(signal) // FRAME)),
        "esc-10": (lambda: decode_esc10(corpora), None),
        "line-noise": (lambda: sample_turns(corpora / "harper-valley", 2000, has_words=False), None),
        "samples": (lambda: sample_files(corpora / "sonic-pi", "*.flac", 1000), None),
        "music": (lambda: non_speech.render_music(np.random.default_rng(0), corpora / "FluidR3_GM.sf2", 600), None),
        "tones": (lambda: generate(non_speech.synthesize_tones, 150), None),
        "harmonics": (lambda: generate(non_speech.synthesize_harmonics, 300), None),
        "bursts": (lambda: generate(non_speech.synthesize_bursts, 400), None),
    }
    for name, (load_signals, labeler) in sources.items():
        if not (path := output_directory / f"{name}.npz").exists():
            write_source(path, load_signals(), labeler)


if __name__ == "__main__":
    main()
