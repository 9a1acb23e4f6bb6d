"""One decision for each speaker, and learning from several raters."""

import numpy as np
import pandas as pd
import pytest
from helpers import LABELS, ONE_CANDIDATE
from sklearn.metrics import recall_score, roc_auc_score

import scb_dask
from scb_dask import ScbError
from scb_dask.learners.inputs import Truth
from scb_dask.method import grid, training
from scb_dask.method.blocks import InMemory


def test_speakers_are_counted_from_the_search_to_the_labels(rated, store, on, tmp_path):
    options = ONE_CANDIDATE | {"target": "group", "store": store, "gamma": [0.5, 1], "folds": 4}
    outcome = scb_dask.search(rated[4:], tmp_path, per="speaker", **options, **on)
    best = outcome.summary["best"]
    clips, people = (
        pd.read_parquet(tmp_path / f"{name}.parquet").query(f"candidate == {best['candidate']}")
        for name in ("predictions", "speaker-predictions")
    )
    assert np.allclose(clips.groupby("speaker")["score_patient"].mean(), people["score_patient"]) and len(people) == 8
    for measure, label in ("sensitivity[patient]", "patient"), ("sensitivity[control]", "control"):
        assert best[measure] == recall_score(people["label"], people["predicted"], pos_label=label)
    # Four patients cannot show more, however many clips they have.
    assert best["sensitivity[patient]_low"] < 0.52 and "Sensitivity for 'patient'" in outcome.text
    area = roc_auc_score(people["label"] == "patient", people["score_patient"] - people["score_control"])
    assert pd.read_csv(tmp_path / "tables/roc.csv")["AUC"][0] == pytest.approx(area)

    model = tmp_path / "model.scb"
    scb_dask.label(model, rated[::4], tmp_path / "labels.csv", **on)
    decided = pd.read_csv(tmp_path / "labels.csv.run/speakers.csv")
    assert decided["label"].tolist() == rated.groupby("speaker")["group"].first().tolist()
    scored = scb_dask.score(model, rated[::4], tmp_path / "scored", target="group", store=store, **on)
    rows = pd.read_parquet(tmp_path / "scored/speaker-predictions.parquet")
    assert np.allclose(rows["score_patient"], decided["patient"], atol=1e-5) and set(decided["segments"]) == {4}
    assert pd.read_csv(tmp_path / "scored/confusion.csv")["patient"].sum() == 4 and scored.summary["per"] == "speaker"


@pytest.mark.slow
def test_a_number_for_each_speaker_with_a_nested_estimate(rated, store, on, tmp_path):
    options = ONE_CANDIDATE | {"target": "age", "store": store, "gamma": [0.5, 1], "folds": 4, "nested": True}
    summary = scb_dask.search(rated, tmp_path, per="speaker", **options, **on).summary
    assert summary["estimate"]["r"] > 0.5 and "nested" in summary["estimate"]["method"]
    table = scb_dask.label(tmp_path / "model.scb", rated[::4], tmp_path / "labels.csv", **on).table
    decided = pd.read_csv(tmp_path / "labels.csv.run/speakers.csv")
    assert np.allclose(decided["age"], table.groupby("speaker")["age"].mean(), rtol=1e-5)


def test_a_target_of_speakers_is_noticed_and_one_of_clips_is_refused(rated, on, tmp_path):
    assert "Give --per speaker" in scb_dask.inspect(rated[::8], target="group", **on).text
    gone = rated.assign(file="/gone" + rated["file"])
    for options, message in [
        ({}, "'voice00' has 'anger' for .* and 'happiness'"),
        ({"target": "group", "group_by": "clip"}, "Leave out --group-by clip"),
        ({"target": "group", "speaker_norm": True}, "removes what tells speakers apart"),
        ({"target": "group", "speaker_column": "none"}, "needs every clip's speaker"),
    ]:
        with pytest.raises(ScbError, match=message):
            scb_dask.train(gone, tmp_path / "model.scb", per="speaker", quiet=True, **options)


def test_a_model_is_set_beside_a_single_rater(rated, store, on, tmp_path):
    random = np.random.default_rng(0)
    heard = np.where(random.random((7, 128)) < 0.6, rated["label"], random.choice(LABELS, (7, 128)))
    table = rated[["file", "speaker"]].assign(**{f"rater {number}": own for number, own in enumerate(heard)})
    outcome = scb_dask.train(table, tmp_path / "model.scb", store=store, **ONE_CANDIDATE, **on)
    (found,) = outcome.summary["raters"]
    assert found["alpha"] == pytest.approx(0.36, abs=0.06) and found["ratings_per_clip"] == 7
    assert 0.55 < found["single_rater"]["accuracy"] < 0.7 < found["model"]["accuracy"]
    assert "better than a single rater" in outcome.text


@pytest.mark.parametrize("limit", [8000, 10])
def test_soft_labels_teach_what_a_row_for_each_vote_would(limit, monkeypatch):
    monkeypatch.setattr(training, "KERNEL_LIMIT", limit)
    random = np.random.default_rng(0)
    rows, votes = random.normal(size=(40, 1, 5)).astype(np.float32), random.choice(3, (30, 4), p=[0.6, 0.3, 0.1])
    votes[:3] = np.arange(3)[:, None]
    shares, options = np.eye(3)[votes].mean(axis=1), {"n": 1, "classifier": "ridge", "oracle": "mean", "top": "all"}

    def scores(features, truth, c):
        recipe = grid.recipe(**options, c=c, class_weight="balanced")
        trainer = training.Trainer(InMemory([features]), truth, np.arange(len(truth)))
        return trainer.scores([recipe], len(truth) + np.arange(10))[recipe]

    soft = scores(rows, Truth(shares.argmax(axis=1), shares), 4)
    hard = scores(np.r_[np.repeat(rows[:30], 4, axis=0), rows[30:]], Truth.of_classes(votes.ravel(), 3), 1)
    assert np.allclose(soft, hard, atol=2e-3)
    assert not np.allclose(soft, scores(rows, Truth.of_classes(shares.argmax(axis=1), 3), 4), atol=0.05)
