"""Which column `score` compares with each of a model's numbers, and which classes get a sensitivity."""

import numpy as np
import pandas as pd
import pytest
from helpers import ONE_CANDIDATE
from sklearn.metrics import recall_score

import scb_dask
from scb_dask import ScbError
from scb_dask.model.file import read_model, save_model
from scb_dask.targets import Classes


@pytest.fixture(scope="module")
def number_model(rated, store, on, tmp_path_factory):
    path = tmp_path_factory.mktemp("numbers") / "model.scb"
    scb_dask.train(rated, path, target="arousal,valence", store=store, folds=3, **ONE_CANDIDATE, **on)
    return path


@pytest.mark.slow
@pytest.mark.parametrize(
    ("renaming", "target"),
    [
        ({}, "valence,arousal"),
        ({"valence": "Valence", "arousal": "AROUSAL"}, "Valence,AROUSAL"),
        ({"arousal": "energy"}, "valence,energy"),
        ({"arousal": "energy", "valence": "mood"}, "energy,mood"),
    ],
)
def test_score_matches_columns_by_name_and_then_in_order(number_model, rated, store, on, tmp_path, renaming, target):
    outcome = scb_dask.score(number_model, rated.rename(columns=renaming), tmp_path, target=target, store=store, **on)
    assert np.allclose(outcome.table[["true_arousal", "true_valence"]], rated[["arousal", "valence"]])


@pytest.mark.slow
def test_score_refuses_a_column_named_after_another_target(number_model, rated, on, tmp_path):
    table = rated.rename(columns={"arousal": "arousal_mean", "valence": "valence_mean"})
    with pytest.raises(ScbError, match="'arousal' against the column 'valence_mean'"):
        scb_dask.score(number_model, table, tmp_path, target="valence_mean,arousal_mean", **on)


@pytest.mark.parametrize("names", [("depressed", "not_depressed"), ("AD", "CN"), ("ASD", "TD"), ("2", "10")])
def test_both_classes_have_a_sensitivity(names):
    labels, predicted = np.array([0, 0, 0, 1, 1, 1, 1]), np.array([0, 1, 1, 1, 1, 1, 0])
    measures = Classes(names).metrics(labels, predicted)
    assert [measures[f"sensitivity[{name}]"] for name in names] == pytest.approx([1 / 3, 3 / 4])
    assert not {"sensitivity", "specificity"} & measures.keys()


@pytest.mark.slow
def test_per_speaker_search_and_score_report_both_classes(rated, store, on, tmp_path):
    table = rated.replace({"group": {"patient": "AD", "control": "CN"}})
    options = {"target": "group", "store": store, **on}
    searched = scb_dask.search(table, tmp_path / "run", per="speaker", folds=4, **ONE_CANDIDATE, **options)
    scored = scb_dask.score(tmp_path / "run/model.scb", table, tmp_path / "scored", **options)
    speakers = pd.read_parquet(tmp_path / "run/speaker-predictions.parquet")
    for name in "AD", "CN":
        expected = recall_score(speakers["label"], speakers["predicted"], pos_label=name)
        assert searched.summary["estimate"][f"sensitivity[{name}]"] == expected
        assert f"Sensitivity for '{name}' is" in searched.text and f"Sensitivity for '{name}' is" in scored.text
    assert set(pd.read_csv(tmp_path / "run/tables/roc.csv")["class"]) == {"AD", "CN"}


@pytest.mark.slow
def test_stored_model_with_a_positive_class_shows_both_classes(rated, store, on, tmp_path):
    path = tmp_path / "model.scb"
    scb_dask.train(rated, path, target="group", per="speaker", folds=4, store=store, **ONE_CANDIDATE, **on)
    model = read_model(str(path))
    estimate = {key: value for key, value in model.about["estimate"].items() if "sensitivity" not in key}
    estimate |= {"sensitivity": 0.5, "sensitivity_interval": [0.1, 0.9]}
    estimate |= {"specificity": 0.75, "specificity_interval": [0.2, 1.0]}
    model.about |= {"positive": "patient", "estimate": estimate}
    save_model(model, str(path), "train")
    text = scb_dask.inspect(path).text
    assert "Sensitivity for 'patient' is 50.0%" in text and "Sensitivity for 'control' is 75.0%" in text


@pytest.mark.slow
def test_model_of_numbers_has_no_shares(number_model):
    assert read_model(str(number_model)).shares.shape == (0,)
