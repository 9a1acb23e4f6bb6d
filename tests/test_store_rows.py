"""A reader sees each recording's current segments once, and audio that is stored is not extracted again."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from helpers import LABELS, REPOSITORY, recording

import scb_dask
from scb_dask.corpus.synthetic import utterance, write_corpus, write_wav
from scb_dask.features import measuring
from scb_dask.model import calibration
from scb_dask.store import layout

FIXTURES = REPOSITORY / "tests/fixtures"
IS09 = {"features": "IS09", "n": 3, "overlap": 0.4}


@pytest.fixture
def own_store(tmp_path):
    return tmp_path / "store.zarr"


@pytest.fixture
def label(model, own_store, tmp_path):
    def label(inputs, **options):
        return scb_dask.label(model, inputs, tmp_path / "audio.csv", store=own_store, quiet=True, **options).table

    return label


@pytest.fixture
def stored(model, own_store, tmp_path):
    return lambda: scb_dask.label(model, own_store, tmp_path / "stored.csv", quiet=True).table


def test_label_extracts_each_segment_once(label, stored, tmp_path, monkeypatch):
    write_wav(tmp_path / "in/talk.wav", recording(12)[0])
    calls, extract = [], measuring.extract
    monkeypatch.setattr(measuring, "extract", lambda *arguments: calls.append(1) or extract(*arguments))
    table = label(tmp_path / "in")
    assert len(calls) == len(table) > 10 and stored().equals(table)
    assert label(tmp_path / "in").equals(table) and len(calls) == len(table) and not list(tmp_path.rglob("*.npz"))


def test_a_replaced_or_recut_recording_leaves_no_stale_row(label, stored, tmp_path):
    write_wav(tmp_path / "in/other.wav", recording(8, speaker=5)[0])
    for count in 20, 9, 20:
        write_wav(tmp_path / "in/talk.wav", recording(count)[0])
        table = label(tmp_path / "in")
        assert stored().equals(table)
    table = label(tmp_path / "in/talk.wav", segment="fixed")
    assert stored().query("file.str.endswith('talk.wav')").reset_index(drop=True).equals(table)
    write_wav(tmp_path / "in/talk.wav", np.zeros(16000 * 30))
    label(tmp_path / "in")
    assert stored().query("file.str.endswith('talk.wav')")["status"].tolist() == ["no speech"]


@pytest.mark.parametrize("options", [{}, {"segment": "fixed"}])
def test_a_moved_recording_is_seen_once_and_a_copy_twice(label, stored, tmp_path, options):
    (tmp_path / "old").mkdir()
    soundfile.write(tmp_path / "old/talk.wav", soxr.resample(recording(9)[0], 16000, 44100), 44100)
    (tmp_path / "old/empty.wav").touch()
    label(tmp_path / "old")
    (tmp_path / "old").rename(tmp_path / "new")
    (tmp_path / "new/talk.wav").rename(tmp_path / "new/renamed.wav")
    table = label(tmp_path / "new", **options)
    assert sorted(stored()["clip_id"]) == sorted(table["clip_id"])
    label(shutil.copytree(tmp_path / "new", tmp_path / "copy"), **options)
    shutil.rmtree(tmp_path / "new")
    assert len(stored()) == 2 * len(table), "a store is labelled without its audio"


def test_a_segment_keeps_its_speaker_and_channel(label, stored, tmp_path):
    samples, truth = recording(9)
    soundfile.write(tmp_path / "call.wav", np.column_stack([samples, recording(9, speaker=5)[0]]), 16000)
    turns = (
        f"SPEAKER call 1 {start:.2f} 1.5 <NA> <NA> {'AB'[i % 2]} <NA> <NA>\n" for i, (start, *_) in enumerate(truth)
    )
    (tmp_path / "call.rttm").write_text("".join(turns))
    table = label(tmp_path / "call.wav", segments=tmp_path / "call.rttm")
    assert stored().equals(table) and set(table["speaker"]) == {"call/A", "call/B"}
    table = label(tmp_path / "call.wav", split_channels=True)
    assert stored().equals(table) and set(table["channel"]) == {1, 2}


def test_touched_and_moved_files_keep_their_features(few, own_store, stored, on, tmp_path):
    expected = scb_dask.load_features(few, own_store, **IS09, **on).X
    for path in few.parent.glob("*.wav"):
        path.chmod(0o444)
        os.link(path, tmp_path / path.name)
    assert scb_dask.extract(few, own_store, **IS09, **on).summary["computed"] == 0
    moved = few.parent.rename(tmp_path / "moved") / few.name
    assert scb_dask.extract(moved, own_store, **IS09, **on).summary["computed"] == 0
    assert np.array_equal(scb_dask.load_features(moved, own_store, **IS09, **on).X, expected)
    assert stored()["file"].tolist() == [str(moved.parent / name) for name in pd.read_csv(moved)["file"]]


def test_labeling_says_why_it_labels_touched_files_again(model, few, tmp_path):
    assert "again" not in scb_dask.label(model, few, out := tmp_path / "labels.csv", quiet=True).text
    (few.parent / "voice00_anger_0.wav").chmod(0o444)
    assert "Labelled again: 1 input whose size or file times changed" in scb_dask.label(model, few, out).text


def test_extracting_part_of_a_changed_recording_retires_the_rest(own_store, stored, on, tmp_path):
    def extract(*starts):
        rows = pd.DataFrame({"file": tmp_path / "talk.wav", "start": starts, "end": np.add(starts, 2)})
        rows.to_csv(tmp_path / "parts.csv", index=False)
        scb_dask.extract(tmp_path / "parts.csv", own_store, **IS09, **on)
        return stored()["start"].tolist()

    write_wav(tmp_path / "talk.wav", recording(6)[0])
    assert extract(1, 4) == [1, 4]
    (tmp_path / "talk.wav").touch()
    assert extract(7) == [1, 4, 7]
    write_wav(tmp_path / "talk.wav", recording(6, speaker=5)[0])
    assert extract(4, 10) == [4, 10]


@pytest.fixture
def unfaded(monkeypatch):
    """The fixtures hold the probabilities as they were calibrated, which no change to the fading may move."""
    monkeypatch.setattr(calibration, "LEAST_TRUST", 1.0)


@pytest.mark.parametrize("version", range(1, layout.FORMAT_VERSION + 1))
def test_every_store_format_still_opens_whole(version, unfaded, tmp_path):
    store, expected = FIXTURES / f"store-{version}.zarr", pd.read_csv(FIXTURES / f"store-{version}.csv")
    assert scb_dask.inspect(store).table[["done", "skipped"]].to_numpy().tolist() == [[4, 1], [4, 1]]
    scb_dask.label(FIXTURES / "model-1/svm.scb", store, tmp_path / "labels.csv", quiet=True)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "labels.csv"), expected, atol=1e-4)


def test_a_store_of_format_1_keeps_its_features_and_takes_more(unfaded, on, tmp_path):
    store = shutil.copytree(FIXTURES / "store-1.zarr", tmp_path / "store.zarr")
    table, cell = write_corpus(tmp_path / "in", range(1), 1), {"features": "GeMAPS", "n": 2, "overlap": 0.5}
    cell["prepare"] = "none"
    (table.parent / "empty.wav").touch()
    assert scb_dask.extract(table.parent, store, **cell, **on).summary["computed"] == 0
    write_wav(table.parent / "new.wav", utterance("anger", 4, 0))
    assert scb_dask.extract(table.parent, store, **cell, **on).summary["computed"] == 1
    found = scb_dask.label(FIXTURES / "model-1/svm.scb", store, tmp_path / "labels.csv", quiet=True).table
    assert found["status"].tolist() == ["ok"] * 4 + ["empty file", "ok"]
    assert np.allclose(found[LABELS][:4], pd.read_csv(FIXTURES / "store-1.csv")[LABELS].dropna(), atol=1e-4)
    assert scb_dask.inspect(store).summary["format_version"] == layout.FORMAT_VERSION
