"""Benchmark inputs, made from the two corpora on first use."""

import os
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import numpy as np
import pandas as pd
import soundfile
from harness import EMODB, KEPT, RAVDESS, WORKERS, made, scb

from scb_dask.audio.clip import RATE, Clip
from scb_dask.audio.decode import read
from scb_dask.corpus.load import load_corpus
from scb_dask.settings import CorpusSettings

CORPORA = {"EmoDB": EMODB, "RAVDESS": RAVDESS}
PAPERS_MODEL = ("--n", 5, "--overlap", 0.4, "--classifier", "svm", "--oracle", "max")
PAUSE_NOISE = 0.002


@cache
def clips(corpus: Path) -> pd.DataFrame:
    return load_corpus(CorpusSettings.parse({"corpus": corpus})).table[["uri", "label", "speaker"]]


@cache
def samples(uri: str) -> np.ndarray:
    return read(Clip(uri)).signal


def thirds(corpus: Path) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Training and held-out clips, with each speaker held out once."""
    rows = clips(corpus)
    third = pd.factorize(rows["speaker"], sort=True)[0] % 3
    return ((rows[third != part], rows[third == part].reset_index(drop=True)) for part in range(3))


def store(corpus: Path) -> tuple[str, Path]:
    return "--store", KEPT / f"{corpus.name}.zarr"


def trained(out: Path, corpus: Path, *options: object, rows: pd.DataFrame | None = None) -> Path:
    """A model of the corpus, or of some of its rows."""
    source = corpus if rows is None else listed(rows, out.with_suffix(".csv"))
    scb("train", source, "--out", out, *store(corpus), *options, *WORKERS)
    return out


def listed(rows: pd.DataFrame, path: Path) -> Path:
    rows.rename(columns={"uri": "file"}).to_csv(path, index=False)
    return path


def answer_anyhow(sample: Path) -> None:
    """For timing `adapt`, any answers will do."""
    rows = pd.read_csv(sample)
    rows.assign(label=np.resize(["neutral", "anger", "sadness"], len(rows))).to_csv(sample, index=False)


def ravdess_times(count: int) -> Path:
    """A folder with corpus.csv, and each clip as a mono WAV at `count` loudnesses, so that no two are identical."""

    def make(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        rows = pd.concat([clips(RAVDESS)] * count, ignore_index=True)
        for index, uri in enumerate(rows["uri"]):
            soundfile.write(folder / f"{index}.wav", samples(uri) * (1 - 0.3 * index / len(rows)), RATE)
        listed(rows.assign(uri=[f"{index}.wav" for index in rows.index]), folder / "corpus.csv")

    return made(f"ravdess-{count}", make)


def joined(path: Path, uris: Iterable[str]) -> pd.DataFrame:
    """Write the clips as one recording with noisy pauses of 0.5 to 2 s, and return where each lies."""
    random, times = np.random.default_rng(0), []
    with soundfile.SoundFile(path, "w", RATE, 1, format="WAV") as recording:
        for uri in uris:
            recording.write(random.normal(0, PAUSE_NOISE, int(RATE * random.uniform(0.5, 2))))
            start = recording.frames / RATE
            recording.write(samples(uri))
            times.append((start, recording.frames / RATE))
    return pd.DataFrame(times, columns=["start", "end"])


def three_hours() -> Path:
    both = [*clips(EMODB)["uri"], *clips(RAVDESS)["uri"]]
    return made("three-hours.wav", lambda path: joined(path, (both * 2)[:2430]))


def five_hours() -> tuple[Path, float]:
    """A folder of five recordings of at least an hour, and the hours of the clips that they join."""
    both = [*clips(EMODB)["uri"], *clips(RAVDESS)["uri"]] * 3
    parts = [both[first:4000:5] for first in range(5)]

    def make(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for index, uris in enumerate(parts):
            joined(folder / f"{index}.wav", uris)

    return made("five-hours", make), sum(len(samples(uri)) for uris in parts for uri in uris) / RATE / 3600


def compressed(suffix: str, codec: str) -> Path:
    """EmoDB at 48 kHz."""

    def make(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for uri in clips(EMODB)["uri"]:
            with av.open(str(folder / Path(uri).with_suffix(suffix).name), "w") as output:
                stream = output.add_stream(codec, rate=48000, layout="mono")
                frame = av.AudioFrame.from_ndarray(samples(uri)[None], format="fltp", layout="mono")
                frame.sample_rate, frame.pts, frame.time_base = RATE, 0, Fraction(1, RATE)
                output.mux([*stream.encode(frame), *stream.encode(None)])

    return made(f"emodb-{suffix[1:]}", make)


def many_files(count: int) -> Path:
    """Links to 0.15 s from the middle of EmoDB's clips."""

    def make(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        signals = [samples(uri) for uri in clips(EMODB)["uri"]]
        for index, signal in enumerate(signals):
            soundfile.write(folder / f"{index}.wav", signal[len(signal) // 2 :][:2400], RATE)
        for index in range(len(signals), count):
            os.link(folder / f"{index % len(signals)}.wav", folder / f"{index}.wav")

    return made(f"files-{count}", make)
