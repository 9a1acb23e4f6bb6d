import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from helpers import LABELS, SMALL_GRID, scb
from sklearn.metrics import balanced_accuracy_score

import scb_dask
from scb_dask import SCBClassifier, ScbError
from scb_dask.corpus.synthetic import write_corpus

SCORES = [f"score_{label}" for label in LABELS]


def variant(corpus, tmp_path, change):
    table = pd.read_csv(corpus)
    change(table.assign(file=f"{corpus.parent}/" + table["file"])).to_csv(path := tmp_path / "variant.csv", index=False)
    return path


def test_the_outputs_keep_their_contract(run):
    results, predictions = pd.read_csv(run / "results.csv"), pd.read_parquet(run / "predictions.parquet")
    summary = json.loads((run / "summary.json").read_text())
    assert ",".join(results.columns[:8]) == "features,n,overlap,classifier,oracle,accuracy,uar,macro_f1"
    assert (summary["clips"], summary["speakers"], summary["skipped"]) == (128, 8, 0)
    assert summary["best"]["uar"] == pytest.approx(results["uar"].max()) and summary["estimate"]["uar"] > 0.7
    assert summary["protocol"]["group_by"] == "speaker" and summary["subclips"]["verdict"]
    assert (predictions.groupby("speaker")["fold"].nunique() == 1).all() and len(predictions) == 128 * len(results)
    assert (predictions[SCORES].idxmax(axis=1) == "score_" + predictions["predicted"]).all()
    for candidate, rows in predictions.groupby("candidate"):
        assert balanced_accuracy_score(rows["label"], rows["predicted"]) == pytest.approx(results["uar"][candidate])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"paper_exact": True},
        pytest.param({"speaker_norm": True, "features": "IS09+GeMAPS"}, marks=pytest.mark.slow),
    ],
)
def test_the_search_predicts_what_the_estimator_does(corpus, store, on, tmp_path, options):
    cell = {"features": "IS09", "n": 2, "overlap": 0.4} | options
    grid = {"classifier": "svm,knn,ridge,joint", "top": 50, "c": 10, "gamma": 0.5, "folds": 3}
    results = scb_dask.search(corpus, tmp_path, store=store, **cell, **grid, **on).table
    predictions = pd.read_parquet(tmp_path / "predictions.parquet")
    speaker_norm = cell.pop("speaker_norm", False)
    X, y, speakers, widths, _ = scb_dask.load_features(corpus, store, **cell, **on)
    for row in results.itertuples():
        axes = {name: getattr(row, name) for name in ("classifier", "weighting", "class_weight", "paper_exact")}
        oracle = row.oracle.replace("none", "mean")
        estimator = SCBClassifier(2, oracle=oracle, top=50, gamma=0.5, widths=widths, speaker_norm=speaker_norm, **axes)
        own = predictions[predictions["candidate"] == row.candidate]
        test = (own["fold"] == "1").to_numpy()
        scores = estimator.fit(X[~test], y[~test], speakers[~test]).decision_function(X[test], speakers[test])
        assert np.allclose(scores, own[SCORES][test], atol=2e-3)
        assert estimator.classes_[scores.argmax(axis=1)].tolist() == own["predicted"][test].tolist()


@pytest.mark.slow
def test_a_score_depends_on_no_other_candidate_worker_or_stored_feature(corpus, run, tmp_path):
    flags = ["--features", "IS09", "--n", 3, "--overlap", 0.4, "--classifier", "svm", "--oracle", "vote", "--top", 60]
    result = scb("search", corpus, "--out", tmp_path, *flags, "--workers", 1)
    assert "Dashboard: http://127.0.0.1:" in result.stderr and "never heard" in result.stdout
    among_others = pd.read_parquet(run / "predictions.parquet").query("n == 3 and oracle == 'vote'")
    assert np.array_equal(pd.read_parquet(tmp_path / "predictions.parquet")[SCORES], among_others[SCORES])


@pytest.mark.parametrize("speakers", [8, 5])
def test_the_estimate_is_at_chance_on_shuffled_labels(corpus, store, on, tmp_path, speakers):
    def shuffled(table):
        table = table[: 16 * speakers]
        return table.assign(label=table.groupby("speaker")["label"].transform(np.random.default_rng(0).permutation))

    grid = {"features": "IS09", "n": [1, 2, 3], "overlap": 0.4, "classifier": "svm,knn,nb", "top": [5, 40]}
    path = variant(corpus, tmp_path, shuffled)
    summary = scb_dask.search(path, tmp_path / "out", store=store, selector="anova", **grid, **on).summary
    assert (
        summary["estimate"]["uar"] == pytest.approx(0.25, abs=0.08)
        and summary["estimate"]["uar"] < summary["best"]["uar"]
    )
    assert summary["estimate"]["rough"] == (speakers < 8) == ("nested" in summary["estimate"]["method"])


@pytest.mark.parametrize("nested", [False, True])
def test_the_estimate_is_close_to_the_score_on_fresh_speakers(corpus, store, on, tmp_path, nested):
    fresh = write_corpus(tmp_path / "fresh", range(20, 36), 2)
    options = SMALL_GRID | {"selector": "anova", "nested": nested}
    summary = scb_dask.search(corpus, tmp_path / "out", store=store, test=fresh, **options, **on).summary
    assert summary["estimate"]["uar"] == pytest.approx(summary["test"]["uar"], abs=0.08)
    assert ("nested" in summary["estimate"]["method"]) == nested and summary["test"]["seen_in_training"] == 0


@pytest.mark.parametrize(("speakers", "has_estimate"), [(2, False), (3, True)])
def test_two_folds_of_very_few_speakers(corpus, store, on, tmp_path, speakers, has_estimate):
    path = variant(corpus, tmp_path, lambda table: table[: 16 * speakers])
    outcome = scb_dask.search(path, tmp_path / "out", store=store, folds=2, **SMALL_GRID, **on)
    assert (outcome.summary["estimate"] is not None) == has_estimate
    assert ("This is rough" if has_estimate else "there is no estimate") in outcome.text


def test_results_replace_only_what_scb_wrote(corpus, on, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    for out in tmp_path, tmp_path / "results.csv", corpus.parent:
        with pytest.raises(ScbError, match="Give --out a new"):
            scb_dask.search(corpus, out, **on)
    with pytest.raises(ScbError, match="is an input"):
        scb_dask.train(corpus, corpus, **on)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_saved_job_repeats_the_run(run, on, tmp_path):
    scb_dask.run(run / "job.toml", out=tmp_path, **on)
    for name in "results.csv", "model.scb":
        assert (tmp_path / name).read_bytes() == (run / name).read_bytes()


@pytest.mark.slow
def test_compare(corpus, store, on, tmp_path):
    options = {"features": "GeMAPS,IS09", "folds": 3, "repeats": 2, "group_by": "clip"}
    outcome = scb_dask.compare(
        corpus, tmp_path, store=store, classifier="mlp,smo,dt,rf,knn,log,mlr,scb", **options, **on
    )
    assert len(outcome.table) == 16 and outcome.table["accuracy"].min() > 0.6
    assert outcome.table[["auc_weighted", "auprc_weighted", "mcc", "kappa", "rmse", "f1[anger]"]].notna().all(axis=None)
    assert "known speakers" in outcome.text and "Holm" in outcome.text
    tests, predictions = pd.read_csv(tmp_path / "tables/tests.csv"), pd.read_parquet(tmp_path / "predictions.parquet")
    right = (predictions["label"] == predictions["predicted"]).groupby(
        [predictions[name] for name in ("candidate", "repeat", "fold")]
    )
    by_candidate = right.mean().groupby("candidate").mean()
    assert len(tests) == 14 and len(pd.read_csv(tmp_path / "tables/all-pairs.csv")) == 120
    assert tests.set_index("candidate")["accuracy difference"]["GeMAPS dt"] == pytest.approx(
        by_candidate[2] - by_candidate[1]
    )


def test_a_better_classifier_has_a_plus_in_every_table(corpus, store, on, tmp_path):
    options = {"features": "IS09", "classifier": "smo,dt,mlr", "base": "dt", "folds": 4}
    table = scb_dask.compare(corpus, tmp_path, store=store, **options, **on).table
    accuracy = table.set_index("IS09 " + table["classifier"])["accuracy"]
    assert accuracy.nunique() == 3
    for name in "tests", "all-pairs":
        rows = pd.read_csv(tmp_path / f"tables/{name}.csv")
        against = rows["against"].map(accuracy) if "against" in rows else accuracy["IS09 dt"]
        lead = rows["candidate"].map(accuracy) - against
        assert np.allclose(rows["accuracy difference"], lead) and (np.sign(rows["t"]) == np.sign(lead)).all()
    for name in "tables/tests.tex", "tables/all-pairs.tex", "report.html":
        assert "plus means that the row is better" in (tmp_path / name).read_text()


def test_each_candidate_runs_once_under_a_title_of_its_own_and_joint_has_its_own_verdict(corpus, store, on, tmp_path):
    grid = SMALL_GRID | {"classifier": "ridge,joint", "top": [700, "all"], "c": 10, "gamma": 0.5, "folds": 3}
    outcome = scb_dask.search(corpus, tmp_path, store=store, weighting="anova,none", **grid, **on)
    assert len(outcome.table) == 6 and set(outcome.table["top"]) == {"all"}
    shown = pd.read_csv(tmp_path / "tables/best.csv")["candidate"]
    assert shown.nunique() == 6 and "IS09, whole clip, ridge + mean, C 10, gamma 0.5, weighting none" in set(shown)
    for key, subject in ("paper_method", "a sub-classifier with an oracle"), ("subclips", "joint included"):
        (line,) = (line for line in outcome.text.splitlines() if subject in line)
        assert f"{100 * outcome.summary[key]['uar_gain']:+.1f} points" in line
    assert "joint is not the paper's method" in outcome.text


def test_label_options_may_name_a_label_of_either_corpus(corpus, store, on, tmp_path):
    table = pd.read_csv(corpus)
    table["file"] = f"{corpus.parent}/" + table["file"]
    own, other = table[:96], table[96:].query("label != 'happiness'").replace({"label": {"neutral": "calm"}})
    options = {"store": store, "test": other, "features": "IS09", "n": 1, "classifier": "nb", "top": "all", "folds": 3}
    summary = scb_dask.search(own, tmp_path / "a", merge_labels="happiness=anger,calm=neutral", **options, **on).summary
    assert summary["classes"] == summary["test"]["classes"] == ["anger", "neutral", "sadness"]
    assert summary["test"]["clips"] == 24
    with pytest.raises(ScbError, match="no clip has the label 'clam'"):
        scb_dask.search(own, tmp_path / "b", merge_labels="clam=neutral", **options, **on)


def test_a_study_too_large_is_refused_before_any_audio_is_read(tmp_path):
    rows = np.arange(20_000)
    table = pd.DataFrame({"file": [f"/gone/{row}.wav" for row in rows], "label": rows % 50, "speaker": rows // 500})
    with pytest.raises(ScbError, match="the limit is 500,000,000"):
        scb_dask.search(table, tmp_path / "a", repeats=100, quiet=True)
    with pytest.raises(ScbError, match="past the limit of 200,000"):
        scb_dask.search(table, tmp_path / "b", n=2, classifier="ridge", top=list(range(1, 601)), quiet=True)
    sets = ["+".join(names) for names in permutations(["IS09", "IS10", "GeMAPS", "eGeMAPS", "emobase"], 3)]
    with pytest.raises(ScbError, match="limit is 300"):
        scb_dask.compare(table, tmp_path / "c", features=sets, quiet=True)


@pytest.mark.slow
def test_baselines_stand_beside_the_search(corpus, store, on, tmp_path):
    grid = SMALL_GRID | {"features": "GeMAPS", "classifier": "rf", "folds": 3}
    scb_dask.search(corpus, tmp_path, store=store, baselines="svm,nb,adaboost,stacking", **grid, **on)
    table = pd.read_csv(tmp_path / "tables/baselines.csv")
    assert len(table) == 5 and "stacking" in table["candidate"][3] and table["UAR"].min() > 50


def test_score_says_what_it_left_out_and_what_it_had_seen(model, corpus, store, on, tmp_path):
    path = variant(corpus, tmp_path, lambda table: table.replace({"label": {"anger": "ANGER", "sadness": "gloom"}}))
    outcome = scb_dask.score(model, path, tmp_path / "out", store=store, **on)
    assert [outcome.summary[name] for name in ("clips", "skipped", "seen_in_training")] == [96, 32, 96]
    assert outcome.summary["accuracy"] > 0.95 and "inflates" in outcome.text


def test_export(corpus, store, on, tmp_path):
    X = scb_dask.load_features(corpus, store, features="IS09", n=3, **on).X
    scb_dask.export(corpus, store, tmp_path / "f.parquet", features="IS09", n=3, overlap=0.4, **on)
    assert np.array_equal(
        pd.read_parquet(tmp_path / "f.parquet").iloc[:, -384:].to_numpy().reshape(128, -1), X[:, 384:]
    )
    for name in "f.csv", "f.arff":
        scb_dask.export(corpus, store, tmp_path / name, features="IS09", **on)
    assert np.array_equal(pd.read_csv(tmp_path / "f.csv").iloc[:, -384:].to_numpy(np.float32), X[:, :384])
    header, data = (tmp_path / "f.arff").read_text().split("@data\n")
    assert header.count(" numeric\n") == 384 and header.rstrip().endswith("{'anger','happiness','neutral','sadness'}")
    assert np.array_equal(np.float32([line.split(",")[:-1] for line in data.splitlines()]), X[:, :384])
