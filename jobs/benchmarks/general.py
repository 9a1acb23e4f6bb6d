"""The ready-made model on speech that it was not trained on. docs/general.md has the figures."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from harness import RAVDESS, SHARED, WORKERS, made, run_parts, scb, show, timed
from material import clips, listed, samples

from scb_dask.audio import effects
from scb_dask.audio.clip import RATE

NEMO = SHARED / "corpora/nemo/clips.csv"
MAKE_ARCHIVE = sys.executable, SHARED / "tools/make_archive.py"
FOUR = ["anger", "happiness", "neutral", "sadness"]
SIX = [*FOUR, "disgust", "fear"]
SEEDS = range(3)

type Condition = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def _in_noise(signal: np.ndarray, random: np.random.Generator) -> np.ndarray:
    noise = samples(str(random.choice(sorted(SHARED.glob("corpora/noise/audio/*")))))
    return effects.with_noise(signal, noise, 15, int(np.abs(noise).argmax()) - len(signal) // 2)


def _in_a_room(signal: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return effects.in_room(signal, samples(str(random.choice(sorted(SHARED.glob("corpora/rooms/*.flac"))))))


def _by_telephone(signal: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return effects.through_codec(effects.telephone(signal), "mu-law")


# With the most points of UAR that each may cost.
CONDITIONS: dict[str, tuple[Condition, float | None]] = {
    "telephone": (_by_telephone, 8),
    "noise": (_in_noise, 8),
    "room": (_in_a_room, None),
}


def _voices() -> dict[str, pd.DataFrame]:
    ravdess, nemo = clips(RAVDESS), clips(NEMO)
    sexes = pd.read_csv(NEMO).groupby("speaker")["sex"].first()
    found = {
        "RAVDESS": ravdess.assign(sex=np.where(ravdess["speaker"].astype(int) % 2, "male", "female")),
        "nEMO": nemo.assign(sex=nemo["speaker"].map(sexes)),
    }
    return {name: rows[rows["label"].isin(SIX)].reset_index(drop=True) for name, rows in found.items()}


def _labels(rows: pd.DataFrame, scratch: Path, name: str, classes: list[str]) -> pd.DataFrame:
    """A clip that gets no label counts as wrong."""
    out = scratch / f"{name}-labels.csv"
    table = listed(rows[["uri"]], scratch / f"{name}.csv")
    scb("label", "general", table, "--out", out, "--keep-labels", ",".join(classes), *WORKERS)
    labels = pd.read_csv(out)
    found = rows.assign(given=labels["label"].fillna("none"), confidence=labels["confidence"], status=labels["status"])
    return found[found["label"].isin(classes)]


def _uar(rows: pd.DataFrame) -> float:
    return 100 * (rows["given"] == rows["label"]).groupby(rows["label"]).mean().mean()


def _changed(rows: pd.DataFrame, name: str, condition: Condition) -> pd.DataFrame:
    def make(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        random = np.random.default_rng(0)
        for index, uri in enumerate(rows["uri"]):
            soundfile.write(folder / f"{index}.wav", condition(samples(uri), random), RATE, "FLOAT")

    folder = made(name, make)
    return rows.assign(uri=[str(folder / f"{index}.wav") for index in range(len(rows))])


def corpora(scratch: Path) -> None:
    """one clip to a file: UAR by corpus, sex, emotion and condition"""
    for name, rows in _voices().items():
        every = _labels(rows, scratch, name, SIX)
        show(f"{name}, its {every['label'].nunique()} of the six emotions, choosing among all six", _uar(every))
        four = _labels(rows, scratch, name, FOUR)
        show(f"{name}, four emotions", _uar(four), least=72)
        is_right = four["given"] == four["label"]
        show("  mean confidence minus accuracy", four["confidence"].mean() - is_right.mean())
        for sex, own in four.groupby("sex"):
            show(f"  {sex} speakers", _uar(own))
        for label, own in four.groupby("label"):
            show(f"  recall of {label}", _uar(own))
        for title, (condition, most) in CONDITIONS.items():
            changed = _changed(four.reset_index(drop=True), f"{name}-{title}", condition)
            uar = _uar(_labels(changed, scratch, f"{name}-{title}", FOUR))
            show(f"  {title}: UAR {uar:.1f}, points lost", _uar(four) - uar, most=most)


def read_speech(scratch: Path) -> None:
    """calm reading, with all six emotions to choose from"""
    scb("label", "general", SHARED / "corpora/read-speech/audio", "--out", scratch / "labels.csv", *WORKERS)
    rows = pd.read_csv(scratch / "labels.csv")
    show("rows called neutral, %", 100 * (rows["label"] == "neutral").mean(), least=60)


def _conversations(scratch: Path, mix: str) -> pd.DataFrame:
    """Each seed's scores."""
    scores = []
    for seed in SEEDS:
        options = "--seed", seed, "--mix", mix
        name = f"conversations-{mix}-{seed}"
        archive = made(name, lambda folder, options=options: timed(*MAKE_ARCHIVE, "build", NEMO, folder, *options))
        out = scratch / f"{name}.csv"
        scb("label", "general", archive / "recordings", "--out", out, "--keep-labels", ",".join(FOUR), *WORKERS)
        scored = json.loads(timed(*MAKE_ARCHIVE, "score", archive, out).output)
        truth = pd.read_csv(archive / "truth.csv")
        scores.append(scored | {"length": scored["median_seconds"] / (truth["end"] - truth["start"]).median()})
    return pd.DataFrame(scores)


def archives(scratch: Path) -> None:
    """conversations of nEMO's voices, four emotions, by speech time, the mean of three seeds"""
    usual = _conversations(scratch, "73,10,10,7")
    show("accuracy", usual["accuracy"].mean(), least=0.78)
    show("UAR", usual["uar"].mean(), least=0.65)
    show("share of segments with two speakers", usual["with_two_speakers"].mean(), most=0.1)
    show("median length, against the utterances'", usual["length"].mean(), least=0.8)
    excess = usual["confidence_minus_accuracy"].mean()
    show(f"mean confidence minus accuracy is {excess:+.3f}, in size", abs(excess), most=0.12)
    even = _conversations(scratch, "25,25,25,25")
    show("UAR with an even mix of emotions", even["uar"].mean(), least=0.62)


if __name__ == "__main__":
    run_parts(corpora, read_speech, archives)
