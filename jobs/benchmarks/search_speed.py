"""Extraction and search, against the plain way and against the first release. They need only EmoDB."""

import json
from pathlib import Path

import pandas as pd
from harness import AS_IT_IS, EMODB, HERE, WORKERS, first_release, plain, run_parts, scb, show, show_timing
from material import clips, listed

FOLDS = 5
# In points of accuracy, averaged over candidates.
SAME_ACCURACY = 1


def twenty_cells(scratch: Path) -> None:
    """EmoDB with IS10, on five folds by clip"""
    rows = clips(EMODB).sample(frac=1, random_state=0)
    table = listed(rows.assign(fold=rows.groupby("label").cumcount() % FOLDS).sort_index(), scratch / "clips.csv")
    grid = ["--n", "3,5,7,9", "--overlap", "0,0.2,0.4,0.6,0.8"]
    options = [*grid, *AS_IT_IS, *WORKERS]
    method = ["--classifier", "svm,knn,nb", "--oracle", "max,cumulative,vote", "--folds", table]
    extraction = scb("extract", EMODB, "--store", scratch / "store", *options)
    rerun = scb("extract", EMODB, "--store", scratch / "store", *options)
    search = scb("search", EMODB, "--out", scratch / "run", *options, *method)
    show("scb extract, s", extraction.seconds)
    show("the same again, s", rerun.seconds, most=5)
    show("clusters that it started", rerun.output.count("Dashboard"), most=0)
    show("scb search from an empty store, s", search.seconds)
    show("largest process, MB", max(extraction.peak, search.peak), most=2000)
    baseline = plain(table, *grid, "--search")
    theirs = json.loads(baseline.output.splitlines()[-1])
    show("plain extraction, s (its own clock, without start-up)", theirs["extraction_seconds"])
    show("extraction, times as fast", theirs["extraction_seconds"] / extraction.seconds, least=15)
    show("plain search, s", baseline.seconds)
    show("search, times as fast", baseline.seconds / search.seconds, least=18)
    ours = 100 * pd.read_csv(scratch / "run/results.csv")["accuracy"].mean()
    show("plain mean accuracy, %", 100 * theirs["mean_accuracy"])
    show("scb mean accuracy, %", ours)
    show("points lost", 100 * theirs["mean_accuracy"] - ours, most=SAME_ACCURACY)


def first_paper(scratch: Path) -> None:
    """jobs/paper1.toml on EmoDB, from an empty store"""
    job = HERE.parent / "paper1.toml"
    # The first release prepares no audio, and does not know that setting.
    lines = (line for line in job.read_text().splitlines() if not line.startswith("prepare"))
    (older := scratch / "older.toml").write_text("\n".join(lines))
    now = scb("run", job, EMODB, "--out", scratch / "now", *WORKERS)
    show_timing("now", now)
    before = first_release("run", older, EMODB, "--out", scratch / "before", *WORKERS)
    show("the first release, s", before.seconds)
    show("share of its time", now.seconds / before.seconds, most=0.5)
    ours, theirs = (
        100 * pd.read_csv(scratch / name / "results.csv").groupby("classifier")["accuracy"].mean()
        for name in ("now", "before")
    )
    for name in ours.index:
        title = f"{name}: mean accuracy {theirs[name]:.1f} then and {ours[name]:.1f} now, points lost"
        show(title, theirs[name] - ours[name], most=SAME_ACCURACY)


if __name__ == "__main__":
    run_parts(twenty_cells, first_paper)
