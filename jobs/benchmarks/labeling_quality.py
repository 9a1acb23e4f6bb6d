"""Whether labeling's segments follow utterances and turns, and hold all the speech and nothing else."""

import json
import sys
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
from conversations import NOISES, VOICES, conversations, judged
from harness import EMODB, SHARED, WORKERS, run_parts, scb, show, timed
from material import CORPORA, PAPERS_MODEL, joined, listed, samples, thirds, trained

from scb_dask.audio.clip import RATE
from scb_dask.audio.speech import MARGIN, find_speech, with_margins

MAKE_ARCHIVE, NEMO = SHARED / "tools/make_archive.py", SHARED / "corpora/nemo/clips.csv"
# Others than those that turn_weights.py fits on.
SEEDS = range(10, 14)


def _labels(model: Path, source: Path) -> pd.DataFrame:
    scb("label", model, source, "--out", out := source.with_suffix(".parquet"), *WORKERS)
    return pd.read_parquet(out)


def segments(scratch: Path) -> None:
    """clips joined by noisy pauses, against the same clips one by one"""
    for name, corpus in CORPORA.items():
        found, false, cut_right, alone_right = [], [], [], []
        for training, held_out in thirds(corpus):
            model, rows = (
                trained(scratch / "m.scb", corpus, *PAPERS_MODEL, rows=training),
                held_out.sample(frac=1, random_state=0),
            )
            truth = joined(scratch / "joined.wav", rows["uri"])
            cut = _labels(model, scratch / "joined.wav").dropna(subset="label")
            starts, ends = (cut[column].to_numpy()[:, None] for column in ("start", "end"))
            shared = np.minimum(ends, truth["end"].to_numpy()) - np.maximum(starts, truth["start"].to_numpy())
            # A segment counts if most of it lies in an utterance, and only an utterance's largest segment does.
            shared[shared < (ends - starts) / 2] = 0
            is_found, match = shared.max(axis=0) > 0, shared.argmax(axis=0)
            found += is_found.tolist()
            false += (~np.isin(np.arange(len(cut)), match[is_found])).tolist()
            cut_right += (is_found & (cut["label"].to_numpy()[match] == rows["label"].to_numpy())).tolist()
            alone = _labels(model, listed(rows, scratch / "alone.csv"))
            alone_right += (alone["label"].to_numpy() == rows["label"].to_numpy()).tolist()
        show(f"{name}: utterances found, %", 100 * np.mean(found), least=95)
        show(f"{name}: false segments, %", 100 * np.mean(false), most=5)
        show(f"{name}: accuracy one by one, %", alone := 100 * np.mean(alone_right))
        show(f"{name}: accuracy in the recording, %", 100 * np.mean(cut_right))
        show(f"{name}: points lost", alone - 100 * np.mean(cut_right), most=3)


def turns(scratch: Path) -> None:
    """make_archive.py's conversations of nEMO voices over three seeds, cut by `scb label`"""
    model, scores, results = trained(scratch / "m.scb", EMODB, "--features", "IS09", "--n", 1), [], []
    for seed in range(3):
        timed(sys.executable, MAKE_ARCHIVE, "build", NEMO, folder := scratch / str(seed), "--seed", seed)
        scb("label", model, folder / "recordings", "--out", out := folder / "labels.csv", *WORKERS)
        scores.append(json.loads(timed(sys.executable, MAKE_ARCHIVE, "score", folder, out).output))
        rows, truth = pd.read_csv(out).dropna(subset="label"), pd.read_csv(folder / "truth.csv")
        scores[-1]["length"] = scores[-1]["median_seconds"] / (truth["end"] - truth["start"]).median()
        for name, own in truth.groupby("recording"):
            times = rows.loc[rows["file"].map(lambda file: Path(file).stem) == name, ["start", "end"]]
            results.append(judged(times.to_numpy(), own, condition=name.partition("-")[2]))
    for seed, score in enumerate(scores):
        show(f"seed {seed}: segments with two speakers, %", 100 * score["with_two_speakers"], most=10)
        show(f"seed {seed}: median length against the utterances'", score["length"], least=0.8)
    _print_by(results, "condition")


def real_gaps(scratch: Path) -> None:
    """conversations whose turns overlap or lie up to 2 s apart"""
    results = [
        judged(_cut(signal), truth, voices=name, condition=condition)
        for name in VOICES
        for seed in SEEDS
        for condition, signal, truth in conversations(name, seed)
    ]
    _print_by(results, "voices", "condition")


def noise(scratch: Path) -> None:
    """the share of time in recordings without speech that gets a segment, in percent"""
    for kind, files in pd.read_csv(NOISES).groupby("label")["file"]:
        signal = np.concatenate([samples(str(NOISES.parent / file)) for file in files])
        show(kind, 100 * np.diff(_cut(signal)).sum() * RATE / len(signal))


def speed(scratch: Path) -> None:
    """finding and cutting speech, on one core"""
    signals = [signal for _, signal, _ in conversations("EmoDB", SEEDS[0])]
    fastest = min(
        timeit.repeat(lambda: [_cut(signal) for signal in signals], number=1, repeat=5, timer=time.process_time)
    )
    show("times real time", sum(map(len, signals)) / RATE / fastest, least=1200)


def _cut(signal: np.ndarray) -> np.ndarray:
    return np.reshape(with_margins(find_speech(signal), MARGIN, MARGIN, len(signal) / RATE), (-1, 2))


def _print_by(results: list[tuple[pd.DataFrame, pd.DataFrame]], *columns: str) -> None:
    found, true = (pd.concat(tables).assign(all="all") for tables in zip(*results, strict=True))
    for column in *columns, "all":
        cut, spoken = found.groupby(column), true.groupby(column)
        figures = {
            "two speakers, %": 100 * cut["mixed"].mean(),
            "median length": cut["seconds"].median() / spoken["seconds"].median(),
            "without margins": cut["speech"].median() / spoken["seconds"].median(),
            "segments for each utterance": cut.size() / spoken.size(),
            "speech covered, %": 100 * spoken["covered"].sum() / spoken["seconds"].sum(),
        }
        print(pd.DataFrame(figures).round(2).to_string(), flush=True)
    by_label = true.groupby("label")[["covered", "seconds"]].sum()
    for label, row in by_label.iterrows():
        show(f"{label}: speech covered, %", 100 * row["covered"] / row["seconds"])


if __name__ == "__main__":
    run_parts(segments, turns, real_gaps, noise, speed)
