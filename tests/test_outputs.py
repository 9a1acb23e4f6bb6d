"""scb replaces only a file that it wrote, for that command, and that nobody has changed. It replaces all or nothing."""

import errno
import json
import shutil
from hashlib import sha256

import pytest
from helpers import SMALL_GRID, recording

import scb_dask
from scb_dask import ScbError, files, outputs
from scb_dask.corpus.synthetic import write_wav
from scb_dask.outputs import OutputFolder
from scb_dask.provenance import MARKER


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def edit(path):
    path.write_bytes(path.read_bytes() + b"\n")


@pytest.fixture
def results(run, tmp_path):
    return shutil.copytree(run, tmp_path / "run")


@pytest.fixture
def search(corpus, store, on):
    return lambda out, **options: scb_dask.search(corpus, out, store=store, **SMALL_GRID | on | options)


@pytest.fixture
def label(model, tmp_path):
    write_wav(tmp_path / "talk.wav", recording(2)[0])
    return lambda **options: scb_dask.label(model, tmp_path / "talk.wav", tmp_path / "l.csv", quiet=True, **options)


@pytest.mark.parametrize("name", ["tables/best.tex", "job.toml", "model.scb"])
def test_an_edited_result_is_kept(results, search, name):
    edit(results / name)
    before = contents(results)
    with pytest.raises(ScbError, match=f"{name} has changed.*--overwrite"):
        search(results)
    assert contents(results) == before


@pytest.mark.parametrize("name", ["l.csv", "l.csv.run/textgrid/talk.TextGrid"])
def test_edited_labels_are_replaced_only_on_request(label, tmp_path, name):
    label(also="textgrid")
    original = (tmp_path / name).read_bytes()
    edit(tmp_path / name)
    with pytest.raises(ScbError, match="has changed"):
        label()
    assert (tmp_path / name).read_bytes() == original + b"\n"
    label(also="textgrid", overwrite=True)
    assert (tmp_path / name).read_bytes() == original


def test_an_input_is_never_changed(label, model, few, results, corpus, store, on, tmp_path):
    label(also="textgrid")
    before = contents(tmp_path)
    (tmp_path / "link").symlink_to(few.parent)
    for refused in (
        lambda: label(segments=tmp_path / "l.csv.run/textgrid", overwrite=True),
        lambda: scb_dask.label(model, few, tmp_path / "link" / few.name, overwrite=True),
        lambda: scb_dask.export(few, store, few, overwrite=True),
        lambda: scb_dask.score(results / "model.scb", corpus, results, overwrite=True, **on),
    ):
        with pytest.raises(ScbError, match="is an input"):
            refused()
    assert contents(tmp_path) == before


def test_another_commands_results_are_replaced_only_on_request(results, model, corpus, store, on):
    (results / "notes.txt").write_text("mine")
    before = contents(results)
    for command, arguments in (scb_dask.score, [model, corpus]), (scb_dask.compare, [corpus]):
        with pytest.raises(ScbError, match="another command, search"):
            command(*arguments, results, store=store, **on)
    assert contents(results) == before
    scb_dask.score(model, corpus, results, store=store, overwrite=True, **on)
    assert (results / "notes.txt").exists() and not (results / "model.scb").exists()


def test_a_users_table_is_kept_and_an_export_replaces_its_own(label, corpus, store, on, tmp_path):
    (path := tmp_path / "l.csv").write_text("mine")
    for command in label, lambda: scb_dask.export(corpus, store, path, features="IS09", **on):
        with pytest.raises(ScbError, match="did not write it"):
            command()
    assert path.read_text() == "mine"
    scb_dask.export(corpus, store, path, features="IS09", overwrite=True, **on)
    scb_dask.export(corpus, store, path, features="IS09", n=3, overlap=0.4, **on)
    assert path.read_text().count("\n") == 1 + 128 * 3


def as_the_first_release_wrote_it(folder):
    names = [name for name in json.loads((folder / MARKER).read_text())["files"] if name != outputs.TABLE]
    (folder / MARKER).write_text(json.dumps({"files": names}))


def test_the_first_releases_markers_are_trusted_once(results, label, model, corpus, on, tmp_path):
    as_the_first_release_wrote_it(results)
    with pytest.raises(ScbError, match="another command, search"):
        scb_dask.score(model, corpus, results, **on)
    label()
    as_the_first_release_wrote_it(folder := tmp_path / "l.csv.run")
    (written := folder / "work/written.json").write_text('["')
    with pytest.raises(ScbError, match=r"is damaged.*--overwrite"):
        label()
    written.write_text(json.dumps([sha256((tmp_path / "l.csv").read_bytes()).hexdigest()]))
    edit(folder / "summary.html")
    label()
    edit(folder / "summary.html")
    with pytest.raises(ScbError, match="has changed"):
        label()


def test_a_very_long_name_gets_its_annotation(model, tmp_path):
    for ending in "ab":
        write_wav(tmp_path / "in" / ("é" * 124 + ending + ".wav"), recording(1)[0])
    scb_dask.label(model, tmp_path / "in", tmp_path / "l.csv", also="textgrid", quiet=True)
    assert len(list((tmp_path / "l.csv.run/textgrid").iterdir())) == 2


def publish(folder, version):
    output = OutputFolder(str(folder), "search", False, [])
    with output.claim(), output.publishing() as scratch:
        for name in "summary.json", "results.csv", f"tables/{version}.csv":
            files.write_bytes(str(scratch / name), version.encode())


def visible(folder):
    return {name: content for name, content in contents(folder).items() if not name.startswith(".")}


@pytest.mark.parametrize("failing", range(7))
def test_a_full_disk_leaves_the_old_results_whole(tmp_path, monkeypatch, failing):
    publish(tmp_path, "old")
    before, writes, fsync = contents(tmp_path), iter(range(100)), outputs.os.fsync

    def full(descriptor):
        if next(writes) >= failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(outputs.os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        publish(tmp_path, "new")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("moves", range(4))
def test_the_next_run_completes_a_replacement_that_was_killed(tmp_path, monkeypatch, moves):
    publish(tmp_path / "whole", "new")
    publish(folder := tmp_path / "killed", "old")
    left, move = iter(range(moves)), outputs._move
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(outputs, "_move", lambda *paths: move(*paths) if next(left, None) is not None else exit())
        publish(folder, "new")
    assert "summary.json" not in visible(folder) or visible(folder) == visible(tmp_path / "whole")
    with OutputFolder(str(folder), "search", False, []).claim():
        assert contents(folder) == contents(tmp_path / "whole")
