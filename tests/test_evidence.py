"""What a study gives a paper beyond its best score."""

import re

import numpy as np
import opensmile
import pandas as pd
import pytest
from helpers import ONE_CANDIDATE
from sklearn import metrics as reference

import scb_dask
from scb_dask import ScbError
from scb_dask.listening.review.suspected import SuspectedQuestions
from scb_dask.report.plain_words import in_plain_words

FLIPPED = {3: "sadness", 45: "anger", 78: "happiness"}


@pytest.fixture(scope="module")
def study(rated, store, on, tmp_path_factory):
    """Some labels are wrong, and `room` nearly gives the label away."""
    out, table = tmp_path_factory.mktemp("evidence"), rated.copy()
    table["room"] = table["label"].map({"anger": "<b>loud", "happiness": "<b>loud"}).fillna("=quiet")
    table.loc[list(FLIPPED), "label"] = list(FLIPPED.values())
    options = ONE_CANDIDATE | {"features": "IS09,GeMAPS", "by": "group,room", "learning_curve": True, "folds": 4}
    outcome = scb_dask.search(table, out, store=store, **options, **on)
    best = pd.read_parquet(out / "predictions.parquet").query(f"candidate == {outcome.summary['best']['candidate']}")
    return out, outcome, table.assign(predicted=best["predicted"].to_numpy())


def test_results_by_class_and_by_group_are_those_of_the_predictions(study):
    out, outcome, rows = study
    classes = pd.read_csv(out / "tables/classes.csv")
    expected = reference.precision_recall_fscore_support(rows["label"], rows["predicted"], average=None)
    assert np.allclose(
        classes[["precision", "recall", "F1", "clips"]].T, np.array(expected) * [[100], [100], [100], [1]]
    )
    assert ((classes["recall low"] < classes["recall"]) & (classes["recall"] <= classes["recall high"])).all()
    for name, own in rows.groupby("group"):
        found = outcome.summary["by"]["group"][name]
        assert found["uar"] == pytest.approx(reference.balanced_accuracy_score(own["label"], own["predicted"]))
        assert found["uar_low"] < found["uar"] and found["speakers"] == 4
    assert "<b>loud" not in (out / "report.html").read_text()


def test_only_a_column_that_predicts_the_target_gets_a_warning(study):
    warned = [note for note in study[1].summary["notes"] if "alone predicts the target" in note]
    assert len(warned) == 1 and warned[0].startswith("'room'")


def test_feature_sets_are_ranked_and_the_curve_ends_at_the_best_score(study):
    _, outcome, _ = study
    first, second = outcome.summary["feature_sets"]
    assert [first["uar"], second["uar"]] == pytest.approx(sorted(outcome.table["uar"], reverse=True))
    assert second["against_best"]["uar_gain"] == pytest.approx(second["uar"] - first["uar"])
    points = outcome.summary["learning_curve"]["points"]
    assert list(points) == ["2.0", "3.0", "6.0"] and points["6.0"]["uar"] == pytest.approx(
        outcome.summary["best"]["uar"]
    )
    assert points["2.0"]["uar"] < points["6.0"]["uar"] and "The best feature set is" in outcome.text


def test_telling_features_have_the_right_direction_and_plain_names(study, corpus, store, on):
    out, _, rows = study
    scb_dask.export(corpus, store, out.parent / "features.parquet", features="GeMAPS", **on)
    features, listed = (
        pd.read_parquet(out.parent / "features.parquet"),
        pd.read_csv(out / "tables/telling-features.csv"),
    )
    for row in listed.to_dict("records"):
        area = reference.roc_auc_score(rows["label"] == row["class"], features[row["feature"]])
        assert row["effect"] == pytest.approx(2 * area - 1) and row["direction"] == (
            "higher" if area > 0.5 else "lower"
        )
    words = list(map(in_plain_words, opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02).feature_names))
    assert len(listed) == 20 and all(words) and len(set(words)) == 88


def test_the_methods_name_this_run_and_cite_only_what_it_used(study):
    text, references = ((study[0] / name).read_text() for name in ("methods.txt", "references.bib"))
    assert all(
        part in text for part in ("128 clips of 8 speakers", "4 folds by speaker", study[1].summary["best"]["title"])
    )
    assert re.findall(r"@\w+\{(\w+)", references) == ["eyben2010", "eyben2016", "schuller2009", "tsamardinos2018"]


def test_wrong_labels_are_suspected_and_corrected_into_a_new_corpus(study, rated, on, tmp_path):
    out, _, rows = study
    suspects = pd.read_csv(out / "suspects.csv")
    assert set(rows["file"][list(FLIPPED)]) <= set(suspects["file"][:8]) and len(suspects) == 20
    questions = SuspectedQuestions(str(out / "suspects.csv"), str(corrected := tmp_path / "corrected.csv"))
    truth = rated.set_index("file")["label"]
    for question in questions.read()[:8]:
        questions.write(question.key, truth[question.clip.uri])
    questions.write(questions.read()[8].key, "can't tell")
    with scb_dask.review(out / "suspects.csv", out=corrected, no_browser=True) as page:
        assert "answers for 9 of 20" in page.text and page.table["label"].tolist() == rated["label"].tolist()
    again = scb_dask.inspect(corrected, **on).summary
    assert set(again["labels"].values()) == {32} and again["speakers"] == 8 and "age" in pd.read_csv(corrected)
    (mine := tmp_path / "mine.csv").write_text("file,label\na.wav,x\n")
    with pytest.raises(ScbError, match="holds no corrections"):
        scb_dask.review(out / "suspects.csv", out=mine)
    assert mine.read_text() == "file,label\na.wav,x\n"


@pytest.mark.slow
def test_each_corpus_is_left_out_and_scored(rated, store, on, tmp_path):
    for name, first in ("north", 0), ("south", 48), ("west", 96):
        rated[first : first + 48].to_csv(tmp_path / f"{name}.csv", index=False)
    tables = sorted(tmp_path.glob("*.csv"))
    outcome = scb_dask.search(tables, tmp_path / "run", folds="corpus", store=store, **ONE_CANDIDATE, **on)
    rows = pd.read_parquet(tmp_path / "run/predictions.parquet")
    for name, own in rows.groupby("fold"):
        assert own["speaker"].str.startswith(f"{name}/").all()
        assert outcome.summary["by"]["corpus"][name]["accuracy"] == (own["label"] == own["predicted"]).mean()
    assert "leave one corpus out" in outcome.text and 'folds = "corpus"' in (tmp_path / "run/job.toml").read_text()


def test_a_column_that_is_not_there_is_refused_before_any_audio_is_read(rated, tmp_path):
    gone = rated.assign(file="/gone" + rated["file"])
    for options, message in ({"by": "grup"}, "Did you mean 'group'"), ({"folds": "corpus"}, "needs several corpora"):
        with pytest.raises(ScbError, match=message):
            scb_dask.search(gone, tmp_path, quiet=True, **options)
