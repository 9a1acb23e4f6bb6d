import json
import os
import shutil

import numpy as np
import pandas as pd
import parselmouth
import pytest
import soundfile
from helpers import LABELS, encode, recording, scb
from parselmouth.praat import call
from scipy.signal import butter, sosfilt

import scb_dask
from scb_dask import ScbError
from scb_dask.corpus.synthetic import utterance, write_corpus, write_wav


@pytest.fixture
def labels(model, tmp_path):
    def label(inputs, name="labels.parquet", model=model, **options):
        label.outcome = scb_dask.label(model, inputs, tmp_path / name, **{"quiet": True} | options)
        return pd.read_parquet(tmp_path / name)

    return label


@pytest.fixture(scope="module")
def interview(tmp_path_factory):
    samples, truth = recording(110)
    write_wav(path := tmp_path_factory.mktemp("long") / "interview.wav", samples)
    return path, pd.DataFrame(truth, columns=["start", "end", "label"])


def test_every_input_has_a_row_and_a_bad_one_has_no_label(model, few, tmp_path):
    (few.parent / "broken.wav").write_text("<html>")
    write_wav(few.parent / "noise.wav", np.random.default_rng(0).normal(0, 0.1, 32000))
    result = scb("label", model, few.parent, tmp_path / "gone.wav", "--out", out := tmp_path / "labels.csv")
    table = pd.read_csv(out)
    assert result.returncode == 0 and "Dashboard" not in result.stderr
    assert list(table.columns[:10]) == ["file", "start", "end", "label", "confidence", "status", *LABELS]
    assert table["status"].tolist() == ["not audio", "no speech", *["ok"] * 8, "missing"]
    good = table[table["status"] == "ok"]
    assert good["label"].tolist() == LABELS * 2 == good[LABELS].idxmax(axis=1).tolist()
    assert np.allclose(good[LABELS].sum(axis=1), 1, atol=1e-5) and table["label"].count() == 8
    result = scb("label", model, few.parent / "broken.wav", "--out", tmp_path / "none.csv")
    assert result.returncode == 1 and "not audio" in result.stderr and not (tmp_path / "none.csv").exists()


def test_a_loaded_model_takes_a_path_or_samples(labels, model, few, tmp_path):
    here = labels(few, also="subclips")
    evidence = pd.read_parquet(tmp_path / "labels.parquet.run/subclips.parquet")
    loaded, path = scb_dask.load_model(model), few.parent / here["file"][0]
    samples = soundfile.read(path, dtype="int16")[0]
    for found in loaded.label(path), loaded.label(samples, 16000), loaded.label(np.column_stack([samples] * 2), 16000):
        assert found[LABELS].equals(here[LABELS][:1])
    subclips = loaded.subclips(path)
    assert subclips.drop(columns="file").equals(evidence.drop(columns="file")[:3])
    assert here["end"][0] - 0.05 < subclips["end"].iloc[-1] <= here["end"][0]  # Silence is trimmed.
    assert subclips["strength"].between(0, 1).all()


def test_a_store_without_the_models_features_is_refused(labels, few, on, tmp_path):
    scb_dask.extract(few, tmp_path / "store", features="IS09", n=2, **on)
    with pytest.raises(ScbError, match=r"--features IS09 --n 3 --overlap 0\.4"):
        labels(tmp_path / "store", **on)


@pytest.mark.parametrize("form", ["wav", "mp3"])
def test_a_long_recording_is_cut_at_its_pauses_across_workers(labels, interview, on, tmp_path, form):
    path, truth = interview
    if form == "mp3":
        path = encode(tmp_path / "interview.mp3", soundfile.read(path)[0], "libmp3lame", 44100)
    table = labels(path, **on)
    assert labels.outcome.summary["computed"] == 4, "the file, then its three spans"
    assert (table["start"][1:].to_numpy() >= table["end"][:-1]).all()
    middles = (table["start"] + table["end"]) / 2
    matched = pd.IntervalIndex.from_arrays(truth["start"], truth["end"]).get_indexer(middles)
    assert (matched >= 0).all() and len(set(matched)) == len(matched) >= 0.9 * len(truth)
    assert (table["label"] == truth["label"][matched].to_numpy()).mean() > 0.8


def test_long_silence_and_noise_get_no_emotion(labels, few, tmp_path):
    write_wav(few.parent / "a.wav", np.zeros(16000 * 40))
    write_wav(few.parent / "b.wav", np.random.default_rng(0).normal(0, 0.1, 16000 * 40))
    assert labels(few.parent)[["start", "end", "status"]][:2].to_numpy().tolist() == [[0, 40, "no speech"]] * 2


def test_fixed_windows_tile_the_recording(labels, interview, on):
    table = labels(interview[0], segment="fixed", window=7, **on)
    assert table["start"].tolist() == [7 * index for index in range(len(table))]
    assert table["end"].iloc[-1] == pytest.approx(soundfile.info(interview[0]).duration)


def test_a_users_segments_from_a_table_a_textgrid_or_rttm(labels, interview, tmp_path):
    path, truth = interview[0], interview[1][[True, True, *[False] * 107, True]].round(3)
    truth.assign(file=path, id=["=a", "007", "c"]).to_csv(tmp_path / "segments.csv", index=False)
    table = labels(tmp_path / "segments.csv", also="textgrid")
    assert table["label"].tolist() == truth["label"].tolist() and table["id"].tolist() == ["=a", "007", "c"]
    lines = (f"SPEAKER interview 1 {start} 1.5 <NA> <NA> A <NA> <NA>\n" for start in truth["start"])
    (tmp_path / "all.rttm").write_text("".join(lines))
    from_grid = labels(path, "grid.parquet", segments=tmp_path / "labels.parquet.run/textgrid")
    from_rttm = labels(path, "rttm.parquet", segments=tmp_path / "all.rttm")
    assert from_grid[LABELS].equals(table[LABELS]) and from_rttm[LABELS].equals(table[LABELS])
    assert set(from_rttm["speaker"]) == {"interview/A"}


def test_channels_apart_and_annotations_in_real_praat(labels, tmp_path):
    left, truth = recording(10)
    right = np.zeros_like(left)
    right[16000:40000] = utterance("sadness", 3, 0)
    soundfile.write(tmp_path / "call.wav", np.column_stack([left, right]), 16000)
    table = labels(tmp_path / "call.wav", split_channels=True, also="textgrid,audacity")
    assert table["channel"].value_counts().to_dict() == {1: len(truth), 2: 1}
    grid, first = (
        parselmouth.read(str(tmp_path / "labels.parquet.run/textgrid/call.TextGrid")),
        table.query("channel == 1"),
    )
    assert [call(grid, "Get tier name", tier) for tier in (1, 2)] == ["emotion (channel 1)", "emotion (channel 2)"]
    assert grid.xmax == pytest.approx(len(left) / 16000)
    found = [
        call(grid, "Get label of interval", 1, call(grid, "Get interval at time", 1, at + 0.3)) for at in first["start"]
    ]
    assert found == first["label"].tolist()
    audacity = pd.read_csv(tmp_path / "labels.parquet.run/audacity/call.txt", sep="\t", header=None)
    assert np.allclose(audacity[[0, 1]], table[["start", "end"]])


def test_abstaining_needs_no_new_work(labels, few):
    confidence = labels(few)["confidence"]
    table = labels(few, min_confidence=confidence.median())
    assert labels.outcome.summary["computed"] == 0 and (table["status"] == "low confidence").sum() == 4
    assert table["label"].isna().equals(confidence < confidence.median())


def test_telephone_audio_is_flagged(labels, tmp_path):
    band = butter(8, [300, 3400], "bandpass", fs=16000, output="sos")
    for index, label in enumerate(LABELS * 2):
        write_wav(tmp_path / f"in/clean{index}.wav", utterance(label, 3, 50 + index))
        write_wav(tmp_path / f"in/phone{index}.wav", sosfilt(band, utterance(label, 3, 50 + index)))
    flags = labels(tmp_path / "in")["unfamiliar"]
    assert flags[:8].sum() <= 1 and flags[8:].all() and "transfer badly" in labels.outcome.text


def test_only_new_and_changed_work_is_done_and_models_never_mix(labels, few, run):
    first = labels(few.parent)
    shutil.copy(few.parent / "voice00_anger_0.wav", few.parent / "added.wav")
    shutil.copy(few.parent / "voice00_anger_0.wav", few.parent / "voice01_sadness_0.wav")
    second = labels(few.parent)
    assert labels.outcome.summary["computed"] == 2 and second["label"].iloc[[0, -1]].tolist() == ["anger"] * 2
    assert second[1:-1].reset_index(drop=True).equals(first[:-1])
    assert labels(few.parent, model=run / "model.scb").equals(
        labels(few.parent, "fresh.parquet", model=run / "model.scb")
    )


def test_text_stays_text(model, few, tmp_path):
    names = ["=1+1 <b>&.wav", "@x\r=y.wav", os.fsdecode(b"caf\xe9.wav")]
    for name in names:
        shutil.copy(few.parent / "voice00_anger_0.wav", few.parent / name)
    (few.parent / "<i>.wav").touch()
    pd.DataFrame({"file": [*names[:2], "<i>.wav"]}).to_parquet(table := few.parent / "names.parquet")
    for name in "l.csv", "l.jsonl":
        scb_dask.label(model, [table, few.parent / names[2]], tmp_path / name, also="textgrid", quiet=True)
    exact, inert = (
        [json.loads(line) for line in (tmp_path / "l.jsonl").read_text().splitlines()],
        pd.read_csv(tmp_path / "l.csv"),
    )
    assert [row["file"] for row in exact[:2]] == names[:2] and inert["file"][:2].tolist() == [
        "'" + name for name in names[:2]
    ]
    assert inert["clip_id"].tolist() == [row["clip_id"] for row in exact] and exact[3]["status"] == "ok"
    page = (tmp_path / "l.csv.run/summary.html").read_text()
    assert "&lt;i&gt;.wav" in page and "1+1 &lt;b&gt;" in page and "1+1 <b>" not in page


def test_speaker_normalisation_is_used_only_where_it_is_safe(labels, normalising, on, tmp_path):
    table = pd.read_csv(write_corpus(tmp_path / "in", range(30, 33), 14))
    take = table.groupby(["speaker", "label"]).cumcount()
    table = pd.concat(
        [
            table[(table["speaker"] == "voice30") & (take < 5)],
            table[(table["speaker"] == "voice31") & (table["label"] == "anger")],
            table[table["speaker"] == "voice32"][:1],
        ]
    )
    table.to_csv(path := tmp_path / "in/chosen.csv", index=False)
    table[["file"]].to_csv(tmp_path / "in/unnamed.csv", index=False)
    found, plain = (
        labels(path, model=normalising, **on),
        labels(tmp_path / "in/unnamed.csv", "plain.parquet", model=normalising),
    )
    assert found["normalisation"].tolist() == ["speaker"] * 20 + ["none: skewed emotions"] * 14 + ["none: few clips"]
    assert set(plain["normalisation"]) == {"none: no speaker"}
    assert found[LABELS][20:].equals(plain[LABELS][20:]) and not found[LABELS][:20].equals(plain[LABELS][:20])
    assert (found["label"] == table["label"].to_numpy()).mean() > 0.85 and not list(tmp_path.rglob("*.npz"))
    assert np.allclose(
        scb_dask.score(normalising, path, tmp_path / "scored", **on).table["score_anger"], found["anger"], atol=1e-5
    )
    assert labels(path, model=normalising).equals(found) and labels.outcome.summary["computed"] == 0
    write_wav(tmp_path / "in" / table["file"].iloc[0], utterance("sadness", 30, 99))
    again = labels(path, model=normalising)
    assert labels.outcome.summary["computed"] == 20 and again.equals(labels(path, "fresh.parquet", model=normalising))
