"""The loop of label, sample and adapt."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import LABELS, scb

import scb_dask
from scb_dask import ScbError
from scb_dask.corpus.synthetic import write_corpus
from scb_dask.listening.answers import AnswerSheet
from scb_dask.listening.run import open_run
from scb_dask.workflows import label_stored

# The listener hears things otherwise than the model was taught, so only learning from the answers can be right.
HEARD = {"anger": "anger", "happiness": "happiness", "neutral": "sadness", "sadness": "neutral"}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A table of 96 clips of new voices, with a column of sites and a file that is missing."""
    path = write_corpus(tmp_path_factory.mktemp("archive"), range(20, 24), 6)
    table = pd.read_csv(path).assign(site=["north", "south"] * 48)
    pd.concat([table, pd.DataFrame({"file": ["gone.wav"]})]).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def labelled(model, archive, tmp_path_factory):
    """A folder with labels.csv, whose audio is gone, and 48 answers."""
    folder = tmp_path_factory.mktemp("labelled")
    audio = shutil.copytree(archive.parent, folder / "audio")
    scb_dask.label(model, audio / archive.name, folder / "labels.csv", quiet=True)
    shutil.rmtree(audio)
    scb_dask.sample(folder / "labels.csv", folder / "answers.csv", count=48)
    answer(folder / "answers.csv")
    return folder


@pytest.fixture
def here(labelled, tmp_path, monkeypatch):
    shutil.copytree(labelled, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def heard(names):
    return names.str.split("_").str[1].map(HEARD)


def answer(path, renamed=None):
    table = pd.read_csv(path, dtype=str)
    table.assign(label=heard(table["file"]).replace(renamed or {})).to_csv(path, index=False)


def edit(**labels):
    """Change answers by position, as in `edit(_0="anger")`, and give the table."""
    table = pd.read_csv("answers.csv", dtype=str)
    for position, label in labels.items():
        table.loc[int(position[1:]), "label"] = label
    table.to_csv("answers.csv", index=False)
    return table


def adapt(labels="labels.csv", answers="answers.csv", out="adapted.csv", **options):
    return scb_dask.adapt(labels, answers, out, **{"quiet": True} | options)


def assert_same_labels(one, other):
    """Of the segments that were not answered."""
    classes, rows = list(one.loc[:, "status":"unfamiliar"].columns[1:-1]), one["status"] != "answered"
    assert list(one.columns) == list(other.columns) and rows.sum() > 20
    assert one[rows][["label", "status"]].equals(other[rows][["label", "status"]])
    assert np.allclose(one[rows][classes], other[rows][classes], atol=1e-5, equal_nan=True)


def test_answers_mend_the_labels_with_no_audio_and_give_shares(here, tmp_path):
    outcome, before, answers = adapt(), pd.read_csv("labels.csv"), pd.read_csv("answers.csv")
    after, summary = outcome.table, json.loads((tmp_path / "adapted.csv.run/summary.json").read_text())
    assert list(after.columns) == list(before.columns) and after["status"].iloc[-1] == "missing"
    marked = after[after["status"] == "answered"]
    assert marked.set_index("file")["label"].to_dict() == answers.set_index("file")["label"].to_dict()
    rest = after["status"].isin(["ok", "guess"])
    assert (before["label"] == heard(before["file"]))[rest].mean() < 0.7
    assert (after["label"] == heard(after["file"]))[rest].mean() > 0.85
    seconds, truth = (after["end"] - after["start"])[:-1], heard(after["file"])[:-1]
    for name, share in summary["shares"].items():
        assert share["low"] < seconds[truth == name].sum() / seconds.sum() < share["high"] < share["low"] + 0.2
    assert sum(share["estimate"] for share in summary["shares"].values()) == pytest.approx(1, abs=1e-4)
    assert summary["accuracy_before"]["high"] < summary["accuracy"]["low"] and 0 < summary["answers_to_halve"] < 48
    assert len(pd.read_csv("adapted.csv.run/shares/by-site.csv")) >= 2 and "95% intervals" in outcome.text


def test_accuracy_comes_from_answers_that_the_fit_did_not_see(here):
    edit().assign(label=np.random.default_rng(0).choice(LABELS, 48)).to_csv("answers.csv", index=False)
    # The answered half is right by definition, and of the other half a quarter can be.
    assert adapt().summary["accuracy"]["estimate"] < 0.75


def test_the_table_hides_the_model_and_asking_for_more_keeps_the_answers(here):
    first = edit(_3="").assign(remark="mine")
    assert list(first.columns) == ["file", "start", "end", "label", "labels", "ticket", "scb_revision", "remark"]
    assert first["ticket"].str[7:].is_unique
    first.to_csv("answers.csv", index=False)
    assert scb_dask.sample("labels.csv", "answers.csv", count=20).summary["rows"] == 68
    first, both = (table.drop(columns="scb_revision") for table in (first, pd.read_csv("answers.csv", dtype=str)))
    assert both[:48].fillna("").equals(first.fillna("")) and both["file"].is_unique and both["label"][48:].isna().all()
    assert adapt().summary["sampled"] == 47
    # The adapted labels lead back to the first ones, so that no answer is learned twice.
    assert "no more" in scb_dask.sample("adapted.csv", "answers.csv").text
    answer("answers.csv")
    for name, share in adapt("adapted.csv", out="again.csv").summary["shares"].items():
        assert 0.2 < share["low"] == share["estimate"] == share["high"] < 0.3, name
    with pytest.raises(ScbError, match="every segment already"):
        scb_dask.sample("labels.csv", "answers.csv")


def test_a_table_that_a_spreadsheet_saved_gives_the_same_results(here, tmp_path):
    clean = adapt()
    table = pd.read_csv("answers.csv").sort_values("file").round(0).assign(who="=me")
    table["label"] = table["label"].str.upper() + " "
    text = table.rename(columns=str.title).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "saved.csv").write_text(f"My answers\n\n{text}\n;;\n", "utf-16")
    assert adapt(answers="saved.csv", out="other.csv").summary == clean.summary
    sheet = AnswerSheet("saved.csv")
    sheet.write(sheet.read()["segment"].iloc[2], "=own")
    scb_dask.sample("labels.csv", "saved.csv", count=2)
    text = (tmp_path / "saved.csv").read_text("utf-16")
    assert text.startswith("My answers\n\nFile;Start;End;Label;Labels;Ticket;Scb_Revision;Who\n")
    assert "=own" not in text.replace("'=own", "")
    rows = sheet.read()
    assert rows["label"].tolist()[1:3] == [table["label"].iloc[1].strip(), "=own"] and rows["segment"].nunique() == 50


def test_slips_conflicts_and_too_few_answers_are_named(here, tmp_path):
    table = edit(_0="angry", _1="sad", _2="banana")
    with pytest.raises(ScbError, match=r"'angry' in row 2 \(did you mean 'anger'\?\).*'banana' in row 4.*'sadness'\?"):
        adapt()
    assert list(adapt(new_labels="angry,sad,banana").summary["shares"])[4:] == ["angry", "banana", "sad"]
    pd.concat([table[3:], table[3:4].assign(label="not speech")]).to_csv("answers.csv", index=False)
    with pytest.raises(ScbError, match=r"conflicting answers .* in row 2 and 'not speech' in row 47"):
        adapt(out="other.csv")
    table[3:22].to_csv("answers.csv", index=False)
    with pytest.raises(ScbError, match=r"19 answers with a class, .* at least 20"):
        adapt(out="other.csv")
    assert not list(tmp_path.glob("other.csv*"))


def test_doubts_and_rows_that_were_not_drawn(here):
    table = edit(_0="Can\N{RIGHT SINGLE QUOTATION MARK}t tell", _1="NOT SPEECH")
    table.loc[2, "file"], table.loc[3, "ticket"] = "other.wav", ""
    table.to_csv("answers.csv", index=False)
    outcome = adapt()
    assert outcome.table.set_index("file")["status"][table["file"][:2]].tolist() in (
        ["ok", "no speech"],
        ["guess", "no speech"],
    )
    assert [outcome.summary[name] for name in ("answers", "sampled", "cant_tell", "not_speech")] == [45, 44, 1, 1]
    assert "row 4 (other.wav)" in outcome.text
    table.drop(columns="ticket").to_csv("answers.csv", index=False)
    outcome = adapt()
    assert outcome.summary["shares"] is None and "No shares or accuracy" in outcome.text


def test_nothing_of_the_users_is_replaced(here, tmp_path):
    (tmp_path / "mine.csv").write_text("file,start,end,label\nvoice20_anger_0.wav,0,1.2,anger\n")
    kept = {path: path.read_bytes() for path in tmp_path.glob("*.csv")}
    for out in "mine.csv", "labels.csv":
        with pytest.raises(ScbError, match="new path"):
            scb_dask.sample("labels.csv", out)
    for out in "answers.csv", "labels.csv":
        with pytest.raises(ScbError, match="new path"):
            adapt(out=out, overwrite=True)
    with pytest.raises(ScbError, match="a model's labels, not answers"):
        adapt(answers="labels.csv")
    with pytest.raises(ScbError, match="no folder"):
        scb_dask.sample("mine.csv", "new.csv")
    assert kept == {path: path.read_bytes() for path in tmp_path.glob("*.csv")}


@pytest.mark.slow
def test_the_saved_model_labels_as_adapt_did_and_can_be_adapted_again(model, archive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    choice = {"merge_labels": "neutral=low,sadness=low", "keep_labels": "anger,low", "min_confidence": 0.6}
    scb_dask.label(model, archive, "labels.csv", quiet=True, **choice)
    scb_dask.sample("labels.csv", "answers.csv", count=48)
    answer("answers.csv", {"neutral": "weary"})
    first = adapt().table
    assert list(first.columns[6:10]) == ["anger", "low", "happiness", "weary"]
    assert (first["label"][first["file"].str.contains("sadness")] == "weary").mean() > 0.8
    again = scb_dask.label("adapted.csv.run/model.scb", archive, "next.csv", min_confidence=0.6, quiet=True)
    assert_same_labels(first, again.table)
    loaded = scb_dask.load_model("adapted.csv.run/model.scb").label(archive.parent / first["file"][0])
    assert loaded["weary"][0] == pytest.approx(again.table["weary"][0], abs=1e-5)

    scb_dask.sample("next.csv", "more.csv", count=30, seed=1)
    answer("more.csv", {"neutral": "weary"})
    adapt("next.csv", "more.csv", "twice.csv")
    answered = {*pd.read_csv("answers.csv")["file"], *pd.read_csv("more.csv")["file"]}
    twice = scb_dask.load_model("twice.csv.run/model.scb")
    assert len(twice.model.adaptation.arrays["heard_classes"]) == len(answered) < 78 and "weary" in twice.classes


@pytest.mark.slow
def test_a_moved_model_and_damaged_work_are_explained_and_mended(model, archive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.read_csv(archive)[:24].to_csv("some.csv", index=False)
    label = {"model": shutil.copy(model, "model.scb"), "inputs": "some.csv", "audio_root": archive.parent}
    scb_dask.label(**label, out="labels.csv", quiet=True)
    scb_dask.sample("labels.csv", "answers.csv", count=22)
    answer("answers.csv")
    run = open_run("labels.csv")
    next((tmp_path / run.folder / run.facts.embeddings).iterdir()).write_text("damaged")
    with pytest.raises(ScbError, match="Run the same scb label"):
        adapt()
    assert 0 < scb_dask.label(**label, out="labels.csv", quiet=True).summary["computed"] < 24
    shutil.move("model.scb", "moved.scb")
    with pytest.raises(ScbError, match="--model"):
        adapt()
    assert adapt(model="moved.scb").summary["answers"] == 22


def test_label_keeps_under_4_kb_a_segment(labelled):
    kept = [*labelled.glob("labels.csv.run/work/**/*"), labelled / "labels.csv.run/segments.parquet"]
    assert sum(path.stat().st_size for path in kept if path.is_file()) / 96 < 4000


@pytest.mark.slow
def test_a_normalising_model_on_a_store_and_on_workers(normalising, archive, on, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(label_stored, "IN_PROCESS_SUBCLIPS", 0)
    scb_dask.label(normalising, archive, "audio.csv", store="store.zarr", **on)
    stored = scb_dask.label(normalising, "store.zarr", "labels.csv", **on)
    assert stored.summary["normalisation"].get("speaker")
    scb_dask.sample("labels.csv", "answers.csv", count=40)
    table = pd.read_csv("answers.csv", dtype=str)
    table.assign(label=heard(table["file"].str.rpartition("/")[2])).to_csv("answers.csv", index=False)
    shutil.rmtree("store.zarr")
    adapted = adapt(**on).table
    assert_same_labels(adapted, scb_dask.label("adapted.csv.run/model.scb", archive, "next.csv", **on).table[:-1])


@pytest.mark.slow
def test_the_commands_and_the_saved_job(here, tmp_path):
    assert "Added 5 segments" in scb("sample", "labels.csv", "--count", 5, "--out", "answers.csv").stdout
    first = scb("adapt", "labels.csv", "--answers", "answers.csv", "--out", "adapted.parquet")
    assert "Adapted to 48 answers" in first.stdout
    table = (tmp_path / "adapted.parquet").read_bytes()
    assert scb("run", "adapted.parquet.run/job.toml").returncode == 0
    assert (tmp_path / "adapted.parquet").read_bytes() == table
