"""A large run, which workers plan and write out, gives what a small one gives."""

import json
import pickle
from pathlib import Path

import fsspec
import pandas as pd
import pytest
from helpers import recording

import scb_dask
from scb_dask import ScbError, files
from scb_dask.cluster import sharing
from scb_dask.cluster.batches import Batches
from scb_dask.corpus.synthetic import write_wav
from scb_dask.labeling import plan
from scb_dask.workflows import label_audio, label_stored


def as_if_large(monkeypatch):
    for module in plan, label_stored:
        monkeypatch.setattr(module, "ROWS_PER_SHARE", 3)
    monkeypatch.setattr(label_audio, "INPUTS_PER_SURVEY", 2)
    monkeypatch.setattr(label_audio, "REMOTE_INPUTS_PER_SURVEY", 1)
    monkeypatch.setattr(sharing, "LARGEST_SENT", 0)


@pytest.fixture(scope="module")
def archive(rated, tmp_path_factory):
    """Clips with speakers and further columns, between a missing file, a broken one and a long recording."""
    folder = tmp_path_factory.mktemp("archive")
    (folder / "broken.wav").write_text("<html>")
    write_wav(folder / "long.wav", recording(12)[0])
    others = pd.DataFrame({"file": [str(folder / name) for name in ("gone.wav", "broken.wav", "long.wav")]})
    clips = rated[["file", "speaker", "group"]]
    return pd.concat([clips[:9], others, clips[9:20], clips[:1]], ignore_index=True)


def outputs(out):
    """Less the places of embeddings, which follow the batches."""
    folder = Path(f"{out}.run")
    found = {"table": out} | {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    contents = {"summary": json.loads(found.pop("summary.json").read_bytes())}
    contents["run"] = found.pop("run.json").read_text().replace(str(folder), "RUN_DIRECTORY")
    for name, path in found.items():
        if path.suffix == ".parquet":
            contents[name] = pd.read_parquet(path).filter(regex="^(?!embedding_)").round(5).to_csv()
        elif not name.startswith(("work", ".", "job.toml")):
            contents[name] = path.read_bytes()
    return contents


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_many_shares_give_the_outputs_of_one(normalising, archive, on, tmp_path, monkeypatch, capfd, suffix):
    options = on | {"also": "subclips,textgrid", "quiet": False}
    scb_dask.label(normalising, archive, tmp_path / f"one{suffix}", **options)
    assert "Writing" not in capfd.readouterr().err
    as_if_large(monkeypatch)
    table = scb_dask.label(normalising, archive, tmp_path / f"many{suffix}", **options).table
    said = capfd.readouterr().err
    assert "Planning: 24 inputs" in said and "Writing: 24 inputs" in said
    assert {"missing", "not audio", "ok"} <= set(table["status"]) and len(table) > 30
    assert outputs(tmp_path / f"many{suffix}") == outputs(tmp_path / f"one{suffix}")
    assert not list(tmp_path.glob("*.run/work/passing"))


@pytest.mark.parametrize("target", ["group", "age"])
def test_a_speaker_may_span_shares(rated, archive, store, on, tmp_path, monkeypatch, target):
    model = tmp_path / "model.scb"
    scb_dask.train(rated, model, store=store, features="IS09", n=1, target=target, per="speaker", **on)
    scb_dask.label(model, archive, tmp_path / "one.csv", store=tmp_path / "store", **on)
    scb_dask.label(model, tmp_path / "store", tmp_path / "one-stored.csv", **on)
    as_if_large(monkeypatch)
    scb_dask.label(model, archive, tmp_path / "many.csv", **on)
    scb_dask.label(model, tmp_path / "store", tmp_path / "many-stored.csv", **on)
    for ending in ".csv", "-stored.csv":
        one, many = (tmp_path / f"{name}{ending}" for name in ("one", "many"))
        assert one.read_bytes() == many.read_bytes()
        pd.testing.assert_frame_equal(*(pd.read_csv(f"{out}.run/speakers.csv") for out in (one, many)))


def test_a_rerun_in_another_order_finds_its_work(model, archive, on, tmp_path, monkeypatch):
    as_if_large(monkeypatch)
    first = scb_dask.label(model, archive, tmp_path / "labels.csv", **on).table
    again = scb_dask.label(model, archive[::-1], tmp_path / "labels.csv", **on)
    assert again.summary["computed"] == 0 and again.table["file"].iloc[1] == archive["file"].iloc[-2]
    in_order = (table.sort_values(["file", "start"], ignore_index=True) for table in (first, again.table))
    pd.testing.assert_frame_equal(*in_order)


def test_workers_that_plan_must_see_the_audio(model, few, on, tmp_path, monkeypatch):
    as_if_large(monkeypatch)
    for path in few.parent.glob("*.wav"):
        fsspec.filesystem("memory").pipe_file(f"planned/{path.name}", path.read_bytes())
    with pytest.raises(ScbError, match="A worker cannot see memory://planned/"):
        scb_dask.label(model, "memory://planned", tmp_path / "labels.csv", **on)


def test_a_parked_context_that_has_changed_is_not_loaded(tmp_path):
    (path := tmp_path / "context").write_bytes(pickle.dumps({"ours"}))
    parked = sharing.Parked(str(path), files.checksum(str(path)))
    assert parked.load() == {"ours"}
    path.write_bytes(pickle.dumps({"another"}))
    with pytest.raises(ScbError, match="changed during the run"):
        parked.load()


@pytest.mark.parametrize(("threads", "seconds"), [(2, 4), (500, 20), (1000, 30), (10_000, 30)])
def test_tasks_grow_with_the_cluster_to_a_limit(threads, seconds):
    """An item is thought to take a second, and takes half of that."""
    batches = Batches(range(10**7), 10**7, 2, lambda: threads)
    taken = iter(batches)
    batches.took(first := next(taken), len(first) / 2)
    assert len(first) == 8 and len(next(taken)) / 2 == seconds


def test_a_batch_ends_only_between_groups():
    batches = list(Batches(range(100), 100, 2, lambda: 1, together=lambda item: item // 7))
    assert len(batches) > 5 and all(batch[0] % 7 == 0 for batch in batches)
