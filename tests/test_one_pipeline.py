"""A model gives the same rows, wherever their features come from."""

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from dask_ml.wrappers import ParallelPostFit
from helpers import LABELS, recording, scb

import scb_dask
from scb_dask import SavedClassifier, ScbError, read_store
from scb_dask.corpus.synthetic import utterance, write_corpus, write_wav
from scb_dask.workflows import keep_segments, label_stored


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Short clips, long recordings, narrowband audio, noise, silence and a broken file, of several speakers."""
    folder = tmp_path_factory.mktemp("archive")
    table = pd.read_csv(write_corpus(folder, range(30, 31), 4))
    soundfile.write(folder / "spans.wav", soxr.resample(recording(64)[0], 16000, 22050), 22050)
    write_wav(folder / "half-minute.wav", recording(9)[0])
    soundfile.write(folder / "phone.wav", soxr.resample(utterance("anger", 3, 0), 16000, 8000), 8000)
    write_wav(folder / "noise.wav", np.random.default_rng(0).normal(0, 0.1, 32000))
    write_wav(folder / "long-noise.wav", np.random.default_rng(0).normal(0, 0.1, 16000 * 25))
    write_wav(folder / "silence.wav", np.zeros(32000))
    (folder / "broken.wav").write_text("<html>")
    speakers = {"spans": "guest", "half-minute": "host", "phone": "", "noise": "voice30"}
    speakers |= {"long-noise": "", "silence": "voice30", "broken": ""}
    more = [{"file": f"{name}.wav", "label": "anger", "speaker": speaker} for name, speaker in speakers.items()]
    table = pd.concat([table, pd.DataFrame(more)], ignore_index=True)
    table.assign(file=f"{folder}/" + table["file"]).to_csv(folder / "archive.csv", index=False)
    return folder / "archive.csv"


@pytest.mark.parametrize("kind", ["model", "normalising"])
def test_command_function_loaded_model_store_and_score_agree(kind, request, archive, on, tmp_path, monkeypatch):
    model, store = request.getfixturevalue(kind), tmp_path / "store.zarr"
    listed = pd.read_csv(archive, keep_default_na=False)
    assert scb("label", model, archive, "--out", tmp_path / "command.parquet").returncode == 0
    expected = pd.read_parquet(tmp_path / "command.parquet")
    assert set(expected["status"]) - {"guess"} == {"ok", "no speech", "silent", "not audio"} and len(expected) > 80
    if kind == "normalising":
        assert set(expected["normalisation"].dropna()) == {"speaker", "none: few clips", "none: no speaker"}

    monkeypatch.setattr(keep_segments, "IN_PROCESS_SEGMENTS", 0)
    function = scb_dask.label(model, archive, tmp_path / "function.csv", store=store, also="subclips", **on)
    loaded = scb_dask.load_model(model)
    found = {
        "function": function.table,
        "loaded model": loaded.label(listed["file"], speakers=listed["speaker"]).drop(columns="input_index"),
        "store": scb_dask.label(model, store, tmp_path / "store.jsonl", also="subclips", quiet=True).table,
    }
    monkeypatch.setattr(label_stored, "IN_PROCESS_SUBCLIPS", 0)
    found["store, on workers"] = scb_dask.label(model, store, tmp_path / "workers.tsv", **on).table
    for name, table in found.items():
        pd.testing.assert_frame_equal(table, expected, check_exact=True, obj=name)

    evidence = loaded.subclips(listed["file"], speakers=listed["speaker"]).drop(columns="input_index")
    assert len(evidence) == 3 * expected["label"].notna().sum()
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "function.csv.run/subclips.csv"), evidence)
    pd.testing.assert_frame_equal(pd.read_json(tmp_path / "store.jsonl.run/subclips.jsonl", lines=True), evidence)

    scored = scb_dask.score(model, archive, tmp_path / "scored", **on)
    # A score counts every labelled clip, also one without speech.
    expected = scb_dask.label(model, archive, tmp_path / "all.csv", assume_speech=True, **on).table
    is_long_noise = scored.table["file"].str.endswith("long-noise.wav")
    assert scored.table.loc[is_long_noise, ["start", "end"]].values.tolist() == [[0, 25]]
    expected = expected[~expected["file"].str.endswith("long-noise.wav")]
    rows, labelled = scored.table[~is_long_noise], expected[expected["label"].notna()].reset_index(drop=True)
    for ours, theirs in {"predicted": "label"}.items() | {(name, name) for name in ("file", "start", "end", "clip_id")}:
        assert rows[ours].tolist() == labelled[theirs].tolist()
    assert rows["unfamiliar"].tolist() == labelled["unfamiliar"].tolist()
    assert rows["normalisation"].tolist() == labelled["normalisation"].fillna("").tolist()
    assert np.allclose(rows[[f"score_{name}" for name in LABELS]], labelled[LABELS], atol=1e-6)
    skipped = pd.read_csv(tmp_path / "scored/skipped.csv")
    assert skipped["reason"].tolist() == expected["status"][expected["label"].isna()].tolist()
    assert "3 long recordings" in scored.text


def test_a_long_array_is_cut_like_its_file(model, tmp_path):
    write_wav(path := tmp_path / "long.wav", recording(64)[0])
    loaded, columns = scb_dask.load_model(model), ["start", "end", *LABELS]
    from_file = loaded.label(path)
    assert len(from_file) > 55 and loaded.label(soundfile.read(path)[0], 16000)[columns].equals(from_file[columns])


def test_predict_proba_has_a_row_for_each_sound(model, archive):
    loaded, folder = scb_dask.load_model(model), archive.parent
    paths = [folder / name for name in ("voice30_sadness_0.wav", "broken.wav", "half-minute.wav")]
    short, broken, long = loaded.predict_proba(paths)
    assert np.allclose(short, loaded.label(paths[0])[LABELS], atol=1e-6) and np.isnan(broken).all()
    segments = loaded.label(paths[2])
    assert np.allclose(long, np.average(segments[LABELS], 0, segments["end"] - segments["start"]), atol=1e-5)
    with pytest.raises(ScbError, match="1 speakers for 3 sounds"):
        loaded.label(paths, speakers=["a"])


def test_parallel_post_fit_applies_a_model_to_a_store(model, corpus, client, on, tmp_path):
    store = tmp_path / "store.zarr"
    expected = scb_dask.label(model, corpus, tmp_path / "labels.csv", store=store, **on).table
    stored, classifier = read_store(store, model), ParallelPostFit(SavedClassifier(model))
    assert stored.clips["speaker"].tolist() == expected["speaker"].tolist()
    assert client.compute(classifier.predict(stored.X)).result().tolist() == expected["label"].tolist()
    assert np.allclose(client.compute(classifier.predict_proba(stored.X)).result(), expected[LABELS], atol=1e-6)
    with pytest.raises(ScbError, match="X has 10 columns"):
        SavedClassifier(model).predict(np.zeros((1, 10)))


def test_kept_and_merged_labels_are_renormalised_with_no_new_work(model, few, tmp_path):
    plain = scb_dask.label(model, few, out := tmp_path / "labels.csv", quiet=True).table
    options = {"merge_labels": {"Happiness": "anger", "sadness": "low"}, "keep_labels": ["anger", "LOW"]}
    outcome = scb_dask.label(model, few, out, quiet=True, **options)
    sums = np.column_stack([plain["anger"] + plain["happiness"], plain["sadness"]])
    assert list(outcome.table.columns[6:9]) == ["anger", "low", "unfamiliar"] and outcome.summary["computed"] == 0
    assert np.allclose(outcome.table[["anger", "low"]], sums / sums.sum(axis=1, keepdims=True), atol=1e-3)
    assert outcome.table["label"].tolist() == outcome.table[["anger", "low"]].idxmax(axis=1).tolist()
    assert list(outcome.summary["labels"]) == ["anger", "low"]
    paths = [few.parent / name for name in plain["file"]]
    assert scb_dask.load_model(model).label(paths, **options)["low"].equals(outcome.table["low"])
    for wrong, message in ({"keep_labels": "angry,sadness"}, "Did you mean 'anger'"), ({"keep_labels": "anger"}, "two"):
        with pytest.raises(ScbError, match=message):
            scb_dask.label(model, few, out, **wrong)


def test_score_says_which_speakers_were_trained_on(model, on, tmp_path):
    again = write_corpus(tmp_path / "again", range(6, 10), 1)
    for path in again.parent.glob("*.wav"):
        write_wav(path, 0.9 * soundfile.read(path)[0])
    summary = scb_dask.score(model, again, tmp_path / "scored", **on).summary
    assert (summary["seen_in_training"], summary["speakers_seen_in_training"]) == (0, 2)
    summary = scb_dask.score(model, again, tmp_path / "scored", distinct_speakers=True, **on).summary
    assert summary["speakers_seen_in_training"] == 0
