"""Every command and its Python function: wall time and peak memory beside the floor."""

import sys
from pathlib import Path

from accuracy import FEATURE_SETS
from harness import CORES, EMODB, HERE, KEPT, Timing, run_parts, scb, show, show_timing, timed
from labeling_speed import papers_model
from material import answer_anyhow, clips, compressed

from scb_dask.cli.parser import parse
from scb_dask.method.kinds import CLASSIFIERS


def _function(*arguments: object) -> Timing:
    command, options = parse(list(map(str, arguments)))
    return timed(sys.executable, "-c", f"import scb_dask; scb_dask.{command}(**{options!r})")


WAYS = {"command": scb, "function": _function}


def start_up(scratch: Path) -> None:
    """the best of five"""
    model, clip, times = papers_model(), clips(EMODB)["uri"][0], range(5)
    show("scb --help, s", min(timed(Path(sys.executable).with_name("scb"), "--help").seconds for _ in times), most=0.3)
    imports = min(timed(sys.executable, "-c", "import opensmile, sklearn").seconds for _ in times)
    show("import opensmile and scikit-learn, s", imports)
    for name, run in WAYS.items():
        seconds = min(run("label", model, clip, "--out", scratch / f"{name}{index}.csv").seconds for index in times)
        show(f"label one file by the {name}, times those imports", seconds / imports, most=1.5)


def commands(scratch: Path) -> None:
    """EmoDB, through the command and through Python"""
    for way, run in WAYS.items():
        out, store = scratch / way, ["--store", scratch / way / "store"]
        jobs = {
            "demo": ["demo", "--out", out / "demo"],
            "inspect": ["inspect", EMODB],
            "extract, cold": ["extract", EMODB, *store],
            "extract, warm": ["extract", EMODB, *store],
            "search, cold": ["search", EMODB, "--out", out / "cold"],
            "search, warm": ["search", EMODB, "--out", out / "run", *store],
            "compare, cold": ["run", HERE.parent / "paper2.toml", EMODB, "--out", out / "compare"],
            "train, warm": ["train", EMODB, "--out", out / "m.scb", *store],
            "score, warm": ["score", out / "m.scb", EMODB, "--out", out / "score", *store],
            "export, warm": ["export", EMODB, "--out", out / "f.parquet", *store],
            "label": ["label", out / "m.scb", EMODB, "--out", out / "audio.csv"],
            "label again": ["label", out / "m.scb", EMODB, "--out", out / "audio.csv"],
            "label from the store": ["label", out / "m.scb", store[1], "--out", out / "stored.csv"],
            "label general": ["label", "general", EMODB, "--out", out / "general.csv"],
            "sample": ["sample", out / "general.csv", "--count", 100, "--out", out / "answers.csv"],
            "adapt": ["adapt", out / "general.csv", "--answers", out / "answers.csv", "--out", out / "adapted.csv"],
        }
        for name, arguments in jobs.items():
            if name == "adapt":
                answer_anyhow(out / "answers.csv")
            show_timing(f"{name} ({way})", run(*arguments))


def extraction(scratch: Path) -> None:
    """EmoDB with each feature set, into an empty store"""
    for features in FEATURE_SETS:
        show_timing(f"extract {features}", scb("extract", EMODB, "--store", scratch / features, "--features", features))


def classifiers(scratch: Path) -> None:
    """EmoDB, from a full store"""
    scb("extract", EMODB, *(store := ["--store", KEPT / "emodb.zarr"]))
    for classifier in CLASSIFIERS:
        show_timing(
            f"train {classifier}", scb("train", EMODB, *store, "--out", scratch / "m.scb", "--classifier", classifier)
        )
    one_fit = ["--n", 1, "--classifier", "nb", "--oracle", "vote", "--top", "all", "--folds", 2, "--group-by", "clip"]
    show_timing("search of one candidate: the report", scb("search", EMODB, *store, "--out", scratch / "run", *one_fit))


def formats(scratch: Path) -> None:
    """labeling compressed audio"""
    inputs = {"MP3, 48 kHz": compressed(".mp3", "libmp3lame"), "m4a, 48 kHz": compressed(".m4a", "aac")}
    for index, (name, source) in enumerate(inputs.items()):
        show_timing(f"label {name}", scb("label", papers_model(), source, "--out", scratch / f"{index}.csv"))


if __name__ == "__main__":
    print(f"The floor assumes {CORES} cores.")
    run_parts(start_up, commands, extraction, classifiers, formats)
