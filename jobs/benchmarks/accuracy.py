"""Accuracy on speakers that a model has never heard."""

from pathlib import Path

import pandas as pd
from harness import AS_IT_IS, CREMA_D, EMODB, FOLDS, RAVDESS, WORKERS, run_parts, scb, show, summary
from material import CORPORA, PAPERS_MODEL, clips, store, trained

from scb_dask.model.file import read_model

PROTOCOLS = {"EmoDB": "loso", "RAVDESS": FOLDS / "ravdess-emobox.csv"}
# (features, speaker norm) -> the UAR aimed at on each corpus
AIMS = {
    ("IS10", False): (79, 64),
    ("IS10", True): (88, 72),
    ("whisper-tiny", False): (91, 75),
    ("whisper-small", False): (95, 78),
    ("whisper-small", True): (96.5, 86),
}
# preparation.py and `precision` show what the defaults change.
EXACT = ("--precision", "float32", *AS_IT_IS)
LIBSVM = ("--strength", "libsvm*knn")
FEATURE_SETS = ["IS09", "emobase", "GeMAPS", "eGeMAPS", "IS10", "ComParE_2016"]
FEATURE_SETS += ["whisper-tiny", "whisper-base", "whisper-small"]


def default_search(scratch: Path) -> None:
    """the default grid's estimate"""
    for (features, normalises), aims in AIMS.items():
        for (name, corpus), aim in zip(CORPORA.items(), aims, strict=True):
            options = ["--features", features, "--folds", PROTOCOLS[name], *EXACT, *["--speaker-norm"] * normalises]
            timing = scb("search", corpus, "--out", scratch, *store(corpus), *options, *WORKERS)
            found = summary(scratch)
            title = f"{features}{', speaker norm' * normalises}, {name}"
            show(f"{title}: UAR, %", 100 * found["estimate"]["uar"], least=aim)
            low, high = (100 * bound for bound in found["estimate"]["uar_interval"])
            gain = f"{100 * found['subclips']['uar_gain']:+.1f}, {found['subclips']['verdict']}"
            best = ", ".join(str(found["best"][axis]) for axis in ("classifier", "n", "overlap"))
            print(f"    {low:.1f} to {high:.1f}; best {best}; sub-clips {gain}; {timing.seconds:.0f} s", flush=True)


def by_clip(scratch: Path) -> None:
    """openSMILE features under the comparison paper's protocol"""
    for features in "IS10", "IS10+emobase":
        options = ["--features", features, "--folds", 10, "--group-by", "clip", *AS_IT_IS]
        scb("search", EMODB, "--out", scratch, *store(EMODB), *options, *WORKERS)
        aim = 90 if "+" in features else None
        show(f"{features}: estimated accuracy, %", 100 * summary(scratch)["estimate"]["accuracy"], least=aim)


def departures(scratch: Path) -> None:
    """the default against --paper-exact: the paper's SVM on EmoDB, N = 5, overlap 0.4"""
    for protocol in ["--folds", 5, "--group-by", "clip"], ["--folds", "loso"]:
        for exact in AS_IT_IS, ["--paper-exact"]:
            scb(
                "search",
                EMODB,
                "--out",
                scratch,
                *store(EMODB),
                *PAPERS_MODEL[:6],
                *LIBSVM,
                *protocol,
                *exact,
                *WORKERS,
            )
            for row in pd.read_csv(scratch / "results.csv").itertuples():
                show(" ".join(map(str, [*protocol, *exact, row.oracle])) + ": accuracy, %", 100 * row.accuracy)


def feature_sets(scratch: Path) -> None:
    """train's default model with each feature set: UAR within a corpus, and from one to the other on shared labels"""
    for corpus in CORPORA.values():
        grid = ["--features", ",".join(FEATURE_SETS), "--n", 3, "--overlap", 0.4]
        scb("extract", corpus, *store(corpus), *grid, *EXACT)
    shared = ",".join(set(clips(EMODB)["label"]) & set(clips(RAVDESS)["label"]))
    for features in FEATURE_SETS:
        for (name, corpus), other in zip(CORPORA.items(), (RAVDESS, EMODB), strict=True):
            options = ["--features", features, "--folds", PROTOCOLS[name], "--keep-labels", shared, *EXACT]
            model = trained(scratch / "model.scb", corpus, *options)
            scb("score", model, other, "--out", scratch / "scored", *store(other), *WORKERS)
            scored = summary(scratch / "scored")
            show(f"{features}, within {name}: UAR, %", 100 * read_model(str(model)).about["estimate"]["uar"])
            show(f"{features}, {name} to the other: UAR, %", 100 * scored["uar"])
            show(
                f"{features}, {name} to the other: flagged unfamiliar, %", 100 * scored["unfamiliar"] / scored["clips"]
            )


def precision(scratch: Path) -> None:
    """train's default model in int8 and float32: UAR on speakers never heard"""
    protocols = PROTOCOLS | {"CREMA-D": 5}
    for features in "whisper-tiny", "whisper-small":
        losses = []
        for name, corpus in (CORPORA | {"CREMA-D": CREMA_D}).items():
            uar = {}
            for kind in "int8", "float32":
                options = ["--features", features, "--precision", kind, "--folds", protocols[name], *AS_IT_IS]
                uar[kind] = (
                    100 * read_model(str(trained(scratch / "model.scb", corpus, *options))).about["estimate"]["uar"]
                )
                show(f"{features}, {name}, {kind}: UAR, %", uar[kind])
            losses.append(uar["float32"] - uar["int8"])
        show(f"{features}: points that int8 loses on average", sum(losses) / len(losses), most=1)


if __name__ == "__main__":
    run_parts(default_search, by_clip, departures, feature_sets, precision)
