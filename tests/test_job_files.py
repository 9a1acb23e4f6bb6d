import os
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import tomli_w

import scb_dask
from scb_dask import ScbError
from scb_dask.cli.parser import parse
from scb_dask.jobfile import job_text
from scb_dask.provenance import MARKER
from scb_dask.settings import Label, Search


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def saved(folder, text):
    folder.mkdir()
    (folder / "job.toml").write_text(text)
    (folder / "summary.json").write_text("{}")
    (folder / MARKER).write_text("{}")


def options_of(job, *arguments):
    return parse(["run", str(job), *arguments])[1]


@pytest.fixture(params=["without out", "with an absolute out"])
def text_of(request):
    """Both forms of a saved job that users have."""

    def text(kind, **options):
        if request.param == "without out":
            return job_text(kind.parse(options))
        return tomli_w.dumps({"command": kind.__name__.lower()} | {key: str(path) for key, path in options.items()})

    return text


def test_a_copy_of_results_never_touches_the_original(model, few, on, tmp_path):
    run, copy = tmp_path / "run", tmp_path / "copy"
    scb_dask.score(model, few, run, store=run / "cache.zarr", **on)
    shutil.copytree(run, copy, ignore=shutil.ignore_patterns("cache.zarr"))
    before = snapshot(run)
    assert scb_dask.run(copy / "job.toml", **on).summary["clips"] == 8
    assert snapshot(run) == before and (copy / "cache.zarr").exists()
    scb_dask.run(run / "job.toml", **on)
    assert snapshot(run)[run / "summary.json"][0] > before[run / "summary.json"][0]


def test_a_copy_of_a_labeling_run_writes_its_own_table(model, few, on, tmp_path):
    first = tmp_path / "first"
    scb_dask.label(model, few, first / "labels.csv", **on)
    shutil.copytree(first / "labels.csv.run", tmp_path / "again.csv.run")
    before = snapshot(first)
    scb_dask.run(tmp_path / "again.csv.run/job.toml", **on)
    assert snapshot(first) == before and (tmp_path / "again.csv").read_bytes() == (first / "labels.csv").read_bytes()


@pytest.mark.parametrize("transfer", [shutil.copytree, shutil.move])
def test_what_lies_in_the_results_follows_them(text_of, transfer, tmp_path, monkeypatch):
    run, new = tmp_path / "run", tmp_path / "new"
    saved(run, text_of(Search, corpus="/c", audio_root=tmp_path / "run-audio", out=run, store=run / "cache"))
    assert options_of(run / "job.toml")["out"] == str(run)
    transfer(run, new)
    expected = {"audio_root": tmp_path / "run-audio", "out": new, "store": new / "cache"}
    monkeypatch.chdir(new)
    for job in new / "job.toml", "job.toml":
        assert {key: Path(options_of(job)[key]).absolute() for key in expected} == expected
    redirected = options_of(new / "job.toml", "--out", "other")
    assert (redirected["out"], redirected["store"]) == ("other", str(new / "cache"))


def test_a_store_that_is_named_through_a_link_follows_too(text_of, tmp_path):
    (tmp_path / "link").symlink_to("run")
    saved(tmp_path / "run", "")
    (tmp_path / "run/cache").mkdir()
    text = text_of(Search, corpus="/c", out=tmp_path / "run", store=tmp_path / "link/cache")
    saved(tmp_path / "copy", text)
    assert options_of(tmp_path / "copy/job.toml")["store"] == str(tmp_path / "copy/cache")


def test_a_copy_without_the_marker_does_not_aim_at_the_original(text_of, tmp_path):
    saved(tmp_path / "run", text_of(Search, corpus="/c", out=tmp_path / "run"))
    shutil.copytree(tmp_path / "run", tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    assert options_of(tmp_path / "copy/job.toml").get("out") != str(tmp_path / "run")


def test_a_labeling_run_takes_its_table_from_its_folders_name(text_of, tmp_path):
    saved(tmp_path / "a.csv.run", text_of(Label, model="/m", inputs="/i", out=tmp_path / "a.csv"))
    for name in "b.tsv.run", "copy", "copy.run":
        shutil.copytree(tmp_path / "a.csv.run", tmp_path / name)
    assert options_of(tmp_path / "a.csv.run/job.toml")["out"] == str(tmp_path / "a.csv")
    assert options_of(tmp_path / "b.tsv.run/job.toml")["out"] == str(tmp_path / "b.tsv")
    for name in "copy", "copy.run":
        with pytest.raises(ScbError, match="Name the table with --out"):
            options_of(tmp_path / name / "job.toml")
        assert options_of(tmp_path / name / "job.toml", "--out", "c.csv")["out"] == "c.csv"


def test_an_out_that_the_user_wrote_is_never_passed_over(tmp_path):
    line = f'out = "{tmp_path}/new"\n'
    saved(tmp_path / "run", job_text(Search.parse({"corpus": "c", "out": tmp_path / "run"})) + line)
    assert options_of(tmp_path / "run/job.toml")["out"] == str(tmp_path / "new")
    # With no header, this could also be a folder that was moved here.
    (tmp_path / "run/job.toml").write_text(f'command = "search"\n{line}')
    os.utime(tmp_path / "run" / MARKER, (0, 0))
    with pytest.raises(ScbError, match="Choose where to write with --out"):
        options_of(tmp_path / "run/job.toml")


def test_a_saved_job_holds_no_secret_and_no_permission():
    cluster = {"kind": "slurm", "job_script_prologue": ["export AWS_SECRET_ACCESS_KEY=hunter2"]}
    options = {"cluster": cluster, "overwrite": True, "device": "cuda", "verbose": True}
    text = job_text(Search.parse({"corpus": "c", "out": "o"} | options))
    job = tomllib.loads(text)
    assert job["command"] == "search" and "hunter2" not in text and not job.keys() & options.keys()
    assert job["precision"] == "float32"


def test_a_saved_job_leaves_a_data_frame_open(tmp_path):
    frame = pd.DataFrame({"file": ["private.wav"]})
    text = job_text(Search.parse({"corpus": ["c", frame], "folds": frame, "out": tmp_path / "run"}))
    assert "# CORPUS held a DataFrame" in text and "# --folds held a DataFrame" in text and "private" not in text
    saved(tmp_path / "run", text)
    with pytest.raises(ScbError, match="Give --folds"):
        options_of(tmp_path / "run/job.toml", "corpus.csv")
    options = options_of(tmp_path / "run/job.toml", "corpus.csv", "--folds", "folds.csv")
    assert (options["corpus"], options["folds"]) == ("corpus.csv", "folds.csv")
