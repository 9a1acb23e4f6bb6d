"""Deterministic inputs for the scenarios, derived from the synthetic clips that the baseline's `scb demo` writes."""

import shutil
import subprocess
import sys
import tempfile
import wave
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from praatio import textgrid

SAMPLE_RATE_HZ = 16_000
AROUSAL_BY_LABEL = {"anger": 85, "happiness": 70, "neutral": 40, "sadness": 20}
VALENCE_BY_LABEL = {"anger": -0.8, "happiness": 0.9, "neutral": 0.1, "sadness": -0.5}
# With 20 sub-clips each, this exceeds the thresholds above which workers write a store and predict from it.
LARGE_SEGMENT_COUNT = 1010


def read_wav(path: Path) -> np.ndarray:
    """Return the int16 samples of a mono file."""
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2")


def write_wav(path: Path, samples: np.ndarray, sample_rate_hz: int = SAMPLE_RATE_HZ) -> None:
    """`samples` is in int16 scale, with shape (sample,) or (sample, channel)."""
    path.parent.mkdir(exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.reshape(len(samples), -1).shape[1], 2, sample_rate_hz, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())


def concatenate_clips(clips: pd.DataFrame, directory: Path) -> tuple[np.ndarray, pd.DataFrame]:
    """Return the clips joined by 1 to 2 s of noise, and `clips` with each one's start and end in seconds."""
    rng, parts = np.random.default_rng(0), []
    for name in clips["file"]:
        parts += [rng.normal(0, 65, int(SAMPLE_RATE_HZ * rng.uniform(1, 2))), read_wav(directory / name)]
    boundaries = (np.cumsum([len(part) for part in parts]) / SAMPLE_RATE_HZ).round(3)
    return np.concatenate(parts), clips.assign(start=boundaries[::2], end=boundaries[1::2])


def write_corpus_tables(corpus_directory: Path) -> None:
    """Write tables of the same clips with numeric targets, raters, votes, a speaker-level target and a split."""
    rng, clips = np.random.default_rng(0), pd.read_csv(corpus_directory / "corpus.csv")
    speaker_indices, labels = pd.factorize(clips["speaker"])[0], list(AROUSAL_BY_LABEL)
    ratings = pd.DataFrame(
        {
            f"rater{number}": clips["label"].mask(rng.random(len(clips)) < 0.25, rng.choice(labels, len(clips)))
            for number in (1, 2, 3)
        }
    )
    unlabelled = clips.drop(columns="label")
    tables = {
        "annotated": clips.assign(
            site=np.where(speaker_indices % 2, "north", "south"),
            diagnosis=np.where(37 * speaker_indices % 90 > 35, "patient", "control"),
            arousal=(clips["label"].map(AROUSAL_BY_LABEL) + rng.normal(0, 4, len(clips))).round(2),
            valence=(clips["label"].map(VALENCE_BY_LABEL) + rng.normal(0, 0.1, len(clips))).round(3),
            age=20 + 37 * speaker_indices % 90 // 2,
        ),
        "raters": unlabelled.join(ratings),
        "votes": unlabelled.assign(**{f"votes_{label}": (ratings == label).sum(axis=1) for label in labels}),
        "split": clips.assign(split=np.where(speaker_indices < 6, "train", "test")),
        "mislabelled": clips.assign(label=ratings["rater1"]),
        "small": clips[clips["file"].str.endswith(("_0.wav", "_1.wav")) & (speaker_indices < 6)],
    }
    for name, table in tables.items():
        table.to_csv(corpus_directory / f"{name}.csv", index=False)


def write_recordings(directory: Path) -> None:
    """Write long, stereo, resampled and unusable recordings, and segment annotations in each format."""
    archive = directory / "archive"
    clips = pd.read_csv(archive / "corpus.csv").sample(frac=1, random_state=0)
    long_samples, long_segments = concatenate_clips(clips, archive)
    write_wav(directory / "long/long.wav", long_samples)
    samples, segments = concatenate_clips(clips[:12], archive)
    write_wav(directory / "recordings/interview.wav", samples)
    write_wav(directory / "recordings/call.wav", np.column_stack([samples, long_samples[-len(samples) :]]))
    write_wav(directory / "recordings/narrowband.wav", read_wav(archive / clips["file"].iloc[0])[::2], 8000)
    write_wav(directory / "recordings/silence.wav", np.zeros(SAMPLE_RATE_HZ))
    write_wav(directory / "recordings/truncated.wav", samples[:100])
    (directory / "recordings/corrupt.wav").write_text("not audio")

    long_segments.assign(file="long/long.wav").to_csv(directory / "segments.csv", index=False)
    starts = np.arange(LARGE_SEGMENT_COUNT) / 5
    windows = pd.DataFrame({"file": "long/long.wav", "start": starts, "end": starts + 1})
    windows.to_csv(directory / "windows.csv", index=False)
    rttm_line = "SPEAKER interview 1 {0.start} {1:.3f} <NA> <NA> {0.speaker} <NA> <NA>\n"
    rttm_lines = (rttm_line.format(row, row.end - row.start) for row in segments.itertuples())
    (directory / "interview.rttm").write_text("".join(rttm_lines))
    grid = textgrid.Textgrid()
    grid.addTier(textgrid.IntervalTier("turns", segments[["start", "end", "speaker"]].to_numpy().tolist(), 0))
    grid.save(str(directory / "interview.TextGrid"), "long_textgrid", includeBlankSpaces=True)


def write_inputs(output_directory: Path, environment: Mapping[str, str]) -> None:
    """Create `output_directory` atomically. `environment` selects the source tree whose demo generates the clips."""
    with tempfile.TemporaryDirectory(dir=output_directory.parent) as temporary:
        command = [sys.executable, "-m", "scb_dask", "demo", "--out", "demo", "--quiet", "--dashboard", "off"]
        subprocess.run(command, cwd=temporary, env=environment, stdout=subprocess.DEVNULL, check=True)
        staging = Path(temporary, "inputs")
        for name in "corpus", "new-voices", "archive":
            shutil.copytree(Path(temporary, "demo", name), staging / name)
        write_corpus_tables(staging / "corpus")
        write_recordings(staging)
        staging.rename(output_directory)
