"""The comparison paper's study on EmoDB."""

from pathlib import Path

import pandas as pd
from harness import EMODB, HERE, WORKERS, run_parts, scb, show
from material import store

JOB = HERE.parent / "paper2.toml"
REPEATS = 5
# The paper's accuracy table.
PUBLISHED = pd.DataFrame(
    [
        [84.00, 87.85, 54.95, 75.70, 63.93, 83.74, 84.70],
        [80.37, 83.74, 53.08, 73.46, 58.69, 79.44, 78.51],
        [76.63, 78.32, 56.10, 75.00, 66.00, 79.63, 70.65],
        [79.25, 79.63, 55.14, 74.77, 68.22, 79.81, 71.96],
    ],
    ["emobase", "IS09", "GeMAPS", "eGeMAPS"],
    ["mlp", "smo", "dt", "rf", "knn", "log", "mlr"],
)


def _study(out: Path, *options: object) -> pd.DataFrame:
    timing = scb("run", JOB, EMODB, "--out", out, *options, *WORKERS)
    show("wall time, s", timing.seconds)
    show("over the floor, %", 100 * (timing.seconds / timing.floor - 1), most=None if "--store" in options else 15)
    accuracy = 100 * pd.read_csv(out / "results.csv").pivot_table("accuracy", "features", "classifier", sort=False)
    print(accuracy.round(1).to_string(), flush=True)
    return accuracy


def published(scratch: Path) -> None:
    """10 folds by clip, repeated, from an empty store"""
    gaps = _study(scratch, "--repeats", REPEATS) - PUBLISHED
    print(gaps.round(1).to_string())
    show("emobase with SMO, points from the paper", abs(gaps.loc["emobase", "smo"]), most=2)
    show("most points below the paper, without MLP and LOG", -gaps.drop(columns=["mlp", "log"]).min(axis=None), most=4)
    show("most points below the paper, MLP and LOG", -gaps[["mlp", "log"]].min(axis=None))


def once(scratch: Path) -> None:
    """the same with no repeat"""
    _study(scratch)


def speakers_apart(scratch: Path) -> None:
    """10 folds by speaker"""
    _study(scratch, "--group-by", "speaker", *store(EMODB))


if __name__ == "__main__":
    run_parts(published, once, speakers_apart)
