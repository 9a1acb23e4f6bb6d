"""How time and memory grow with workers, tasks, sub-clips and rows."""

import os
import time
from pathlib import Path

from accuracy import PROTOCOLS
from distributed import Client
from harness import CORES, RAVDESS, WORKERS, run_parts, scb, show, show_timing
from material import clips, store

import scb_dask
from scb_dask.corpus.load import load_corpus, load_inputs
from scb_dask.method import training
from scb_dask.settings import CorpusSettings, Reading


def workers(scratch: Path) -> None:
    """extraction of RAVDESS: the better of two"""
    runs = [
        scb("extract", RAVDESS, "--store", scratch / str(index), "--workers", count).seconds
        for index, count in enumerate([1, 2, 1, 2])
    ]
    one, two = min(runs[::2]), min(runs[1::2])
    show("1 worker, s", one)
    show("2 workers, s", two)
    show("times faster", one / two, least=1.8)


def linear_training(scratch: Path) -> None:
    """train the paper's model on RAVDESS with ever more sub-clips, from a full store"""
    options = ["--store", scratch / "store", "--overlap", 0.95, *WORKERS]
    show_timing("extraction", scb("extract", RAVDESS, "--n", "14,140", *options))
    for n in 14, 140:
        timing = scb("train", RAVDESS, "--out", scratch / "m.scb", "--classifier", "svm", "--n", n, *options)
        show_timing(title := f"{n * len(clips(RAVDESS)):,} sub-clips", timing)
        show(f"{title}: largest process, MB", timing.peak, most=4000)


def linear_accuracy(scratch: Path) -> None:
    """RAVDESS with N = 5 on both paths. The limit is lowered to force the linear one"""
    limit, found = training.KERNEL_LIMIT, {}
    options = {"folds": PROTOCOLS["RAVDESS"], "store": store(RAVDESS)[1], "n": 5, "overlap": 0.4, "quiet": True}
    for path, path_limit in ("exact", limit), ("linear", training.LANDMARKS):
        with Client(n_workers=CORES, threads_per_worker=1, dashboard_address="127.0.0.1:0") as client:
            client.run(lambda value=path_limit: setattr(training, "KERNEL_LIMIT", value))
            for classifier in "svm", "ridge":
                outcome = scb_dask.train(RAVDESS, scratch / "m.scb", classifier=classifier, client=client, **options)
                found[path, classifier] = 100 * outcome.summary["best"]["uar"]
                least = found["exact", classifier] - 3 if path == "linear" else None
                show(f"{classifier}, {path}: UAR, %", found[path, classifier], least=least)


def inputs(scratch: Path) -> None:
    """reading a table, and listing a folder"""
    for count in 100_000, 1_000_000:
        lines = (f"part{row % 100}/{row}.wav,label{row % 7},speaker{row % 300},1.5,4\n" for row in range(count))
        (table := scratch / f"{count}.csv").write_text("file,label,speaker,start,end\n" + "".join(lines))
        began = time.perf_counter()
        rows = len(load_corpus(CorpusSettings.parse({"corpus": table})).table)
        show(f"a table of {rows:,} rows, s", time.perf_counter() - began)
    for count in 10_000, 100_000:
        for index in range(count):
            os.makedirs(folder := scratch / f"{count}/label{index % 7}", exist_ok=True)
            (folder / f"{index}.wav").touch()
        began = time.perf_counter()
        rows = len(load_inputs([str(scratch / str(count))], Reading.parse({})).table)
        show(f"a folder of {rows:,} files, s", time.perf_counter() - began)


if __name__ == "__main__":
    run_parts(workers, linear_training, linear_accuracy, inputs)
