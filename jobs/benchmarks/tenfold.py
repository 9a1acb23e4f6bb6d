"""Every command on RAVDESS and on ten times as much, and reading a large store against the first release."""

import shutil
from collections import defaultdict
from itertools import product
from pathlib import Path

import pandas as pd
from harness import AS_IT_IS, WORKERS, Timing, first_release, made, run_parts, scb, show, show_timing
from material import answer_anyhow, ravdess_times

MOST_TIMES = 12
# A command's start-up is its time on this many clips.
FEW_CLIPS = 48
# These take about as long as start-up on RAVDESS, and do the same each time, so the best of several runs counts.
BRIEF = {"extract again", "score", "export", "label from the store", "label again"}
RUNS = 4
# In seconds. Less work than this is lost in the spread of the start-up's own time.
LEAST_WORK = 0.1


def _commands(corpus: Path, out: Path, model: Path) -> dict[str, list[object]]:
    """In an order in which each finds what it needs. All sizes apply the same `model`."""
    store, labels = ["--store", out / "store"], out / "labels.csv"
    return {
        "inspect": ["inspect", corpus],
        "extract": ["extract", corpus, *store],
        "extract again": ["extract", corpus, *store],
        "train": ["train", corpus, "--out", out / "model.scb", *store],
        "search": ["search", corpus, "--out", out / "search", *store],
        "compare": ["compare", corpus, "--out", out / "compare", "--features", "IS10", "--folds", 2, *store],
        "score": ["score", model, corpus, "--out", out / "score", *store],
        "export": ["export", corpus, "--out", out / "features.parquet", *store],
        "label from the store": ["label", model, store[1], "--out", out / "stored.csv"],
        "label general": ["label", "general", corpus, "--out", labels],
        "label again": ["label", "general", corpus, "--out", labels],
        "sample": ["sample", labels, "--count", 30, "--out", out / "answers.csv"],
        "adapt": ["adapt", labels, "--answers", out / "answers.csv", "--out", out / "adapted.csv"],
    }


def _timings(corpus: Path, out: Path, model: Path) -> dict[str, Timing]:
    timings = {}
    for name, arguments in _commands(corpus, out, model).items():
        if name == "adapt":
            answer_anyhow(out / "answers.csv")
        timings[name] = min(scb(*arguments) for _ in range(RUNS if name in BRIEF else 1))
        show_timing(f"{out.name}: {name}", timings[name])
    return timings


def growth(scratch: Path) -> None:
    """with default settings but for `compare`. All but `extract` and `label general` read the store"""
    once, model = ravdess_times(1) / "corpus.csv", scratch / "once/model.scb"
    rows = pd.read_csv(once).groupby("label").sample(FEW_CLIPS // 8, random_state=0)
    rows.assign(file=[once.parent / name for name in rows["file"]]).to_csv(scratch / "few.csv", index=False)
    small = _timings(once, scratch / "once", model)
    few = _timings(scratch / "few.csv", scratch / "few", model)
    large = _timings(ravdess_times(10) / "corpus.csv", scratch / "ten times", model)
    for name in small:
        show(f"{name}: times as long", large[name].seconds / small[name].seconds)
        work = max(small[name].seconds - few[name].seconds, LEAST_WORK)
        show(f"{name}: without start-up", (large[name].seconds - few[name].seconds) / work, most=MOST_TIMES)


def _older_study(folder: Path) -> None:
    """Half a second of each clip, as the work on a store does not depend on the clips' length."""
    folder.mkdir(exist_ok=True)
    source = ravdess_times(10)
    rows = pd.read_csv(source / "corpus.csv").assign(start=1.5, end=2.0)
    rows.assign(file=[source / name for name in rows["file"]]).to_csv(folder / "corpus.csv", index=False)
    first_release("train", folder / "corpus.csv", "--out", folder / "model.scb", "--store", folder / "store", *WORKERS)


def from_a_store(scratch: Path) -> None:
    """14,400 clips, in the store that the first release made of them: the better of two runs"""
    folder, seconds = made("older-study", _older_study), defaultdict(list)
    corpus, older, newer = folder / "corpus.csv", folder / "model.scb", scratch / "model.scb"
    then, now = (shutil.copytree(folder / "store", scratch / name) for name in ("then", "now"))
    first = scb("score", older, corpus, "--store", now, "--out", scratch / "first")
    show("the first score, which checks the audio and migrates the store, s", first.seconds)
    scb("train", corpus, "--store", now, "--out", newer, *AS_IT_IS)
    ways = {"then": (first_release, older, then), "its own": (scb, newer, now), "the older": (scb, older, now)}
    for index, (way, (run, model, store)) in enumerate([*ways.items()] * 2):
        seconds["score", way].append(run("score", model, corpus, "--store", store, "--out", f"{store}{index}").seconds)
        seconds["label", way].append(run("label", model, store, "--out", f"{store}-{index}.csv").seconds)
    for name, way in product(["score", "label"], ["its own", "the older"]):
        before, after = min(seconds[name, "then"]), min(seconds[name, way])
        show(f"{name} with {way} default model: {before:.1f} s then, {after:.1f} s now", before / after, least=2)


if __name__ == "__main__":
    run_parts(growth, from_a_store)
