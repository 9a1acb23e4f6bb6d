"""Predicting numbers, from a study to a table of labels."""

import json

import audmetric
import numpy as np
import pandas as pd
import pytest
from helpers import ONE_CANDIDATE, recording

import scb_dask
from scb_dask import SavedClassifier, ScbError, read_store
from scb_dask.corpus.synthetic import write_wav
from scb_dask.learners.inputs import Truth
from scb_dask.method import grid, training
from scb_dask.method.blocks import InMemory
from scb_dask.model.margins import Margins, fit_margins
from scb_dask.workflows import label_stored

TARGETS = ["arousal", "valence"]
COLUMNS = [name + end for name in TARGETS for end in ("", "_low", "_high")]


@pytest.fixture(scope="module")
def searched(rated, store, on, tmp_path_factory):
    out, is_known = tmp_path_factory.mktemp("numbers"), rated["speaker"] < "voice06"
    options = {"features": "IS09", "n": [1, 3], "overlap": 0.4, "top": 60, "c": 10, "gamma": 0.5, "folds": 3}
    return out, scb_dask.search(
        rated[is_known], out, store=store, target=TARGETS, test=rated[~is_known], **options, **on
    )


def test_a_search_reports_what_its_predictions_give(searched):
    out, outcome = searched
    summary, predictions = json.loads((out / "summary.json").read_text()), pd.read_parquet(out / "predictions.parquet")
    assert set(outcome.table["classifier"]) == {"joint", "ridge", "svm"} and summary["subclips"]["verdict"]
    for candidate, rows in predictions.groupby("candidate"):
        each = [audmetric.concordance_cc(rows[f"true_{name}"], rows[f"predicted_{name}"]) for name in TARGETS]
        assert outcome.table.loc[candidate, ["ccc[arousal]", "ccc"]].tolist() == pytest.approx([each[0], np.mean(each)])
    low, high = summary["estimate"]["ccc_interval"]
    assert 0.4 < low < summary["estimate"]["ccc"] < high <= 1 and summary["test"]["ccc[arousal]"] > 0.75
    assert summary["test"]["within_interval"] > 0.85 and "For valence: CCC" in outcome.text
    assert (out / "figures/scatter-valence.svg").exists() and "UAR" not in (out / "report.html").read_text()


def test_every_way_of_labeling_gives_the_same_values(searched, rated, on, tmp_path):
    model, (signal, truth) = searched[0] / "model.scb", recording(12)
    write_wav(talk := tmp_path / "talk.wav", signal)
    write_wav(silent := tmp_path / "silent.wav", np.zeros(16000))
    options = {"store": tmp_path / "store", "also": "audacity", "quiet": True}
    table = scb_dask.label(model, [talk, silent], tmp_path / "labels.csv", **options).table
    assert list(table.columns[:10]) == ["file", "start", "end", *COLUMNS, "status"] and len(table) == 13
    assert table["status"].iloc[-1] == "silent" and table[COLUMNS].iloc[-1].isna().all()
    spoken = table[:-1]
    assert ((spoken["arousal_low"] < spoken["arousal"]) & (spoken["arousal"] < spoken["arousal_high"])).all()
    expected = [rated.groupby("label")["arousal"].mean()[label] for _, _, label in truth]
    assert np.corrcoef(spoken["arousal"], expected)[0, 1] > 0.8
    stored = scb_dask.label(model, tmp_path / "store", tmp_path / "stored.parquet", quiet=True).table
    for other in stored, scb_dask.load_model(model).label([talk, silent]).drop(columns="input_index"):
        pd.testing.assert_frame_equal(other, table, check_exact=True)
    values = SavedClassifier(model).predict(read_store(tmp_path / "store", model).X.compute())
    assert np.allclose(values, spoken[TARGETS], rtol=1e-5)
    means = pd.read_csv(tmp_path / "labels.csv.run/means/by-recording.csv")
    assert means["arousal"].item() == pytest.approx(
        np.average(spoken["arousal"], weights=spoken["end"] - spoken["start"])
    )
    assert "arousal" in (tmp_path / "labels.csv.run/audacity/talk.txt").read_text()
    with pytest.raises(ScbError, match="holds numbers, and listening needs classes"):
        scb_dask.sample(tmp_path / "labels.csv", tmp_path / "answers.csv")
    with pytest.raises(ScbError, match="predicts numbers"):
        scb_dask.label(model, talk, tmp_path / "other.csv", min_confidence=0.5, quiet=True)


@pytest.mark.slow
def test_workers_label_a_store_as_this_process_does(searched, few, on, tmp_path, monkeypatch):
    model = searched[0] / "model.scb"
    expected = scb_dask.label(model, few, tmp_path / "a.csv", store=tmp_path / "store", **on).table
    monkeypatch.setattr(label_stored, "IN_PROCESS_SUBCLIPS", 0)
    assert scb_dask.label(model, tmp_path / "store", tmp_path / "b.csv", **on).table[COLUMNS].equals(expected[COLUMNS])


@pytest.mark.slow
@pytest.mark.parametrize("classifier", ["svm", "rf", "knn", "joint"])
def test_each_kind_of_model_survives_its_file_and_scores_a_renamed_column(rated, store, on, tmp_path, classifier):
    is_known, model = rated["speaker"] < "voice06", tmp_path / "model.scb"
    options = {"features": "IS09", "n": 3, "top": 60, "folds": 3, "classifier": classifier, "store": store}
    scb_dask.train(rated[is_known], model, target="arousal", **options, **on)
    others = rated[~is_known].rename(columns={"arousal": "energy"})
    scored = scb_dask.score(model, others, tmp_path / "scored", target="energy", store=store, **on)
    rows = scored.table
    assert scored.summary["ccc"] == pytest.approx(
        audmetric.concordance_cc(rows["true_arousal"], rows["predicted_arousal"])
    )
    assert scored.summary["ccc"] > 0.7 and "Numbers: arousal" in scb_dask.inspect(model).text


@pytest.mark.slow
def test_compare_and_a_split_take_numbers(rated, store, on, tmp_path):
    options = {"target": "arousal", "features": "GeMAPS", "store": store}
    names = "mlp,smo,dt,rf,knn,log,mlr,svm,adaboost,stacking,scb"
    compared = scb_dask.compare(rated, tmp_path / "a", classifier=names, folds=3, **options, **on)
    assert compared.table["ccc"].min() > 0.6 and "MAE saved" in pd.read_csv(tmp_path / "a/tables/tests.csv")
    split = rated.assign(split=np.where(rated["speaker"] < "voice05", "train", "test"))
    found = scb_dask.search(split, tmp_path / "b", **ONE_CANDIDATE | options, by="group", **on).summary
    rows = pd.read_parquet(tmp_path / "b/test-predictions.parquet")
    assert found["estimate"]["ccc"] == pytest.approx(
        audmetric.concordance_cc(rows["true_arousal"], rows["predicted_arousal"])
    )


@pytest.mark.parametrize("limit", [8000, 100])
@pytest.mark.parametrize("classifier", ["ridge", "svm", "rf", "knn"])
def test_a_fit_ignores_held_out_values_and_a_targets_unit(classifier, limit, monkeypatch):
    monkeypatch.setattr(training, "KERNEL_LIMIT", limit)
    random = np.random.default_rng(0)
    values = random.normal(size=(120, 1))
    features = InMemory([np.float32(values[:, None] * (np.arange(10) < 4) + random.normal(size=(120, 4, 10)))])
    (recipe,) = grid.for_numbers([grid.recipe(n=3, classifier=classifier, top=4, selector="anova", gamma=0.2)])

    def predicted(given):
        trainer = training.Trainer(features, Truth.of_numbers(given), np.arange(90))
        return trainer.scores([recipe], np.arange(90, 120))[recipe]

    found = predicted(values)
    assert np.corrcoef(found.ravel(), values[90:].ravel())[0, 1] > 0.85
    assert np.array_equal(found, predicted(np.r_[values[:90], values[90:] + 100]))
    assert np.allclose(predicted(1000 * values + 5000), 1000 * found + 5000, atol=60)


def test_intervals_hold_and_widen_to_the_training_range_away_from_home():
    random = np.random.default_rng(0)
    predicted, errors = random.normal(0, 3, (4000, 1)), random.normal(0, 1, (4000, 1))
    margins = fit_margins(predicted[None], predicted + errors, np.arange(4000))
    assert margins.errors.ravel() == pytest.approx([-1.96, 1.96], abs=0.12)
    near, far = (
        Margins(np.array([[-2.0], [2]]), np.array([[-6.0], [6]])).around(np.ones(1), trust) for trust in (1, 0)
    )
    assert (near.ravel().tolist(), far.ravel().tolist()) == ([-1, 3], [-6, 6])
    assert margins.is_guess(far) and not margins.is_guess(near)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classifier": "nb"}, "cannot predict numbers"),
        ({"oracle": "max"}, "Leave out --oracle"),
        ({"speaker_norm": True}, "needs classes"),
    ],
)
def test_what_needs_classes_is_refused_before_any_audio_is_read(tmp_path, options, message):
    table = pd.DataFrame({"file": [f"/gone/{row}.wav" for row in range(20)], "arousal": np.arange(20) / 3})
    with pytest.raises(ScbError, match=message):
        scb_dask.search(table, tmp_path, target="arousal", quiet=True, **options)
