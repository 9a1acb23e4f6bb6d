import json

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from scb_dask import ScbError
from scb_dask.evaluation import estimate, significance
from scb_dask.evaluation.checks import study_warnings, target_of
from scb_dask.evaluation.folds import make_folds
from scb_dask.evaluation.resampling import Cases
from scb_dask.method.recipe import Recipe
from scb_dask.settings import Protocol
from scb_dask.targets import Classes, from_description, metrics


def clips(labels, speakers, digests=None):
    names = [f"/corpus/{speaker}/{index}.wav" for index, speaker in enumerate(speakers)]
    digests = range(len(names)) if digests is None else digests
    return pd.DataFrame(
        {"file": names, "uri": names, "label": list(labels), "speaker": list(speakers), "digest": digests}
    ).assign(start=0.0, end=np.nan)


def notes_on(table, **protocol):
    notes = []
    folds = make_folds(table, Protocol.parse(protocol), 1, notes)
    return " ".join(notes + study_warnings(table, folds))


@given(
    st.lists(
        st.tuples(st.sampled_from("xyz"), st.sampled_from("abcdefg"), st.integers(0, 300)), min_size=4, max_size=60
    ),
    st.sampled_from([2, 5, 10, "loso"]),
    st.booleans(),
    st.integers(0, 5),
)
def test_no_group_and_no_audio_is_on_both_sides(rows, count, by_clip, seed):
    table = clips(*zip(*[("x", "p", -1), ("y", "q", -2), *rows], strict=True))
    group_by = "clip" if by_clip and count != "loso" else None
    folds = make_folds(table, Protocol.parse({"folds": count, "group_by": group_by, "seed": seed}), 1, [])
    assignment = pd.Series(folds.assignment[0])
    assert set(assignment) == set(range(len(folds.names))) and len(folds.names) >= 2
    for column in ["digest"] if group_by else ["digest", "speaker"]:
        assert (assignment.groupby(table[column]).nunique() == 1).all()


def test_folds_by_clip_are_stratified_and_repeats_differ():
    table = clips("xxxy" * 10, "ab" * 20)
    folds = make_folds(table, Protocol.parse({"group_by": "clip"}), 2, [])
    assert (pd.crosstab(folds.assignment[0], table["label"]) == [6, 2]).all(axis=None)
    assert not np.array_equal(*folds.assignment)


def test_folds_from_a_file(tmp_path):
    table, path = clips("xyxy", "aabb"), tmp_path / "folds.csv"
    protocol = Protocol.parse({"folds": path})
    path.write_text("file,fold\na/0.flac,10\na\\1.wav,10\n2.wav,9\nb/3,9\nother.wav,1\n")
    folds = make_folds(table, protocol, 1, [])
    assert (folds.assignment.tolist(), folds.names, folds.group_by) == ([[1, 1, 0, 0]], ["9", "10"], "speaker")
    path.write_text("file,fold\n0.wav,1\n1.wav,2\n2.wav,1\n3.wav,2\n")
    assert make_folds(table, protocol, 1, []).group_by == "clip"
    assert make_folds(table.assign(digest=[0, 0, 1, 2]), protocol, 1, []).assignment.tolist() == [[0, 0, 0, 1]]
    with pytest.raises(ScbError, match="do not keep speakers apart"):
        make_folds(table, Protocol.parse({"folds": path, "group_by": "speaker"}), 1, [])
    path.write_text("file,fold\n0.wav,1\n1.wav,2\n")
    with pytest.raises(ScbError, match=r"no fold, or several, for 2 clips: /corpus/b/2\.wav"):
        make_folds(table, protocol, 1, [])


def test_what_ruins_a_study_is_named():
    speakers = np.repeat(list("abcdef"), 6)
    assert notes_on(clips("xy" * 18, speakers)) == ""
    assert "Identical audio is listed" in notes_on(clips("xy" * 18, speakers, [0, 1, 0, *range(3, 36)]))
    assert "a and f" in notes_on(clips("xy" * 18, speakers, [*range(35), 1]))
    assert "confounded with speakers" in notes_on(clips("x" * 18 + "y" * 18, speakers))
    rare = notes_on(clips("xy" * 17 + "zz", speakers))
    assert "too small for 5 folds: z (2)" in rare and "Missing from a training fold" in rare
    assert "fewer speakers (6) than folds (10)" in notes_on(clips("xy" * 18, speakers), folds=10)
    assert "no speaker information" in notes_on(clips("xy" * 18, [""] * 36))


def simulated(skill, groups, seed):
    """Right and wrong answers of candidates whose true accuracies are `skill`."""
    labels, who = np.tile(np.arange(4), 5 * groups), np.repeat(np.arange(groups), 20)
    is_right = np.random.default_rng(seed).random((len(skill), len(labels))) < skill[:, None]
    return is_right[..., None].astype(np.float32), cases(labels, who)


def cases(labels, groups):
    return Cases(Classes(tuple("abcd")), labels, groups)


def families(whole=0, paper=0, joint=0):
    return estimate.families_of([Recipe(n=1)] * whole + [Recipe()] * paper + [Recipe(classifier="joint")] * joint)


def test_the_bootstrap_removes_the_luck_of_the_best():
    trials = [simulated(np.full(100, 0.25), 12, seed) for seed in range(15)]
    found = [estimate.bootstrap_estimate(*trial, families(3, 97), 0) for trial in trials]
    assert np.mean([correct.mean(axis=1).max() for correct, _ in trials]) > 0.31
    assert np.mean([entry.measures["uar"].value for entry in found]) == pytest.approx(0.25, abs=0.015)
    # The larger family holds the luckiest candidate nearly every time, yet is not called better.
    assert {entry.describe_gain("subclips", "uar")["verdict"] for entry in found} == {"no clear difference"}


def test_a_real_gain_from_sub_clips_is_found():
    has_subclips = np.arange(30) > 2
    found = estimate.bootstrap_estimate(*simulated(np.where(has_subclips, 0.8, 0.55), 24, 0), families(3, 27), 0)
    assert found.describe_gain("subclips", "uar")["verdict"] == "better"
    assert found.measures["uar"].low < 0.8 < found.measures["uar"].high


def test_a_win_by_joint_is_no_win_for_the_papers_method():
    merit, scored = simulated(np.repeat([0.6, 0.6, 0.85], 4), 24, 0)
    tried = families(4, 4, 4)
    picked = estimate.cross_picked(merit, lambda _: merit, scored.groups, scored, tried)
    for found in (
        estimate.bootstrap_estimate(merit, scored, tried, 0),
        estimate.direct_estimate(picked, scored, tried, ""),
    ):
        assert found.describe_gain("subclips", "uar")["verdict"] == "better"
        assert found.describe_gain("paper_method", "uar")["verdict"] == "no clear difference"


def test_classes_are_in_natural_order_and_survive_a_model_file():
    table = clips(["10", "2", "1", "2"], "aabb")
    target = target_of(table)
    assert target.outputs == ["1", "2", "10"] and target.encode(table).tolist() == [2, 1, 0, 1]
    assert list(target.decode(target.encode(table))) == list(table["label"])
    assert from_description(json.loads(json.dumps(target.description))) == target
    with pytest.raises(ValueError, match="each named once"):
        from_description({"kind": "classes", "names": ["a", "a"]})


@pytest.mark.parametrize("folds", [3, 11, 24])
def test_inner_folds_cover_all_but_their_outer_fold(folds):
    for outer, splits in estimate.inner_splits(0, folds).items():
        assert all(outer in split.held_out and len(split.held_out) < folds for split in splits)
        inner = sorted(fold for split in splits for fold in split.held_out if fold != outer)
        assert inner == [fold for fold in range(folds) if fold != outer]


def test_accuracy_interval_is_korn_graubards():
    groups, labels = np.repeat(np.arange(40), 20), np.tile([0, 1], 400)
    random = np.random.default_rng(0)
    correct = (random.random(800) < random.uniform(0.3, 1, 40)[groups]).astype(np.float32)
    bounds = cases(labels, groups).tabulate_bounds(correct[None, :, None])
    by_group = correct.reshape(40, 20).mean(axis=1)
    ours = bounds["accuracy_low"][0], bounds["accuracy_high"][0]
    # Korn and Graubard's effective sample size, from the standard error over groups.
    t_ratio = scipy.stats.t.ppf(0.975, 799) / scipy.stats.t.ppf(0.975, 39)
    size = correct.mean() * (1 - correct.mean()) / scipy.stats.sem(by_group) ** 2 * t_ratio**2
    assert ours == pytest.approx(proportion_confint(correct.mean() * size, size, method="beta"), abs=1e-5)
    assert ours == pytest.approx(scipy.stats.ttest_1samp(by_group, 0).confidence_interval(), abs=0.01)


def test_the_tests_agree_with_scipy_and_statsmodels():
    accuracies = np.random.default_rng(0).normal(0.7, 0.03, (5, 3, 10)) + np.arange(5)[:, None, None] * 0.02
    pairs = significance.all_pairs(accuracies)
    for row in pairs.itertuples():
        assert (row.t, row.p) == pytest.approx(
            scipy.stats.ttest_rel(accuracies[row.first, 0], accuracies[row.second, 0])
        )
        pooled = scipy.stats.ttest_rel(accuracies[row.first].ravel(), accuracies[row.second].ravel()).statistic
        assert row.corrected_t == pytest.approx(pooled / np.sqrt(1 + 30 / 9))
        assert row.corrected_p == pytest.approx(2 * scipy.stats.t.sf(abs(row.corrected_t), 29))
    assert np.allclose(pairs["holm_p"], multipletests(pairs["corrected_p"], method="holm")[1])
    assert (significance.against(pairs, 4)["difference"] < 0).all()
    assert (significance.against(pairs, 0)[["difference", "t", "corrected_t"]] > 0).all(axis=None)
    assert significance.t_test(np.zeros(10)) == (0, 1)


def test_metrics_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    labels = random.choice(3, 300, p=[0.6, 0.3, 0.1])
    shares = random.dirichlet(np.ones(3), 300) * 0.7 + 0.3 * np.eye(3)[labels]
    predicted = shares.argmax(axis=1)
    found = metrics.headline(metrics.confusion(labels, predicted, 3)) | metrics.detailed(labels, shares, "abc")
    precision, recall, f1, _ = reference.precision_recall_fscore_support(labels, predicted, average="weighted")
    expected = {
        "accuracy": reference.accuracy_score(labels, predicted),
        "uar": reference.balanced_accuracy_score(labels, predicted),
        "macro_f1": reference.f1_score(labels, predicted, average="macro"),
        "precision_weighted": precision,
        "recall_weighted": recall,
        "f1_weighted": f1,
        "auc_weighted": reference.roc_auc_score(labels, shares, multi_class="ovr", average="weighted"),
        "rmse": np.sqrt(reference.mean_squared_error(np.eye(3)[labels], shares)),
        "f1[c]": reference.f1_score(labels, predicted, average=None)[2],
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert metrics.calibration(np.zeros(10, int), np.tile([0.8, 0.2], (10, 1)))["calibration_error"] == pytest.approx(
        0.2
    )


@pytest.mark.parametrize("errors", [0, 1])
def test_few_errors_do_not_give_certainty(errors):
    labels, groups = np.arange(60) % 3, np.arange(60) // 6
    correct = np.float32(np.arange(60) >= errors)[None, :, None]
    scored = cases(labels, groups)
    exact_low = scipy.stats.binomtest(60 - errors, 60).proportion_ci(method="exact").low
    assert cases(labels, np.arange(60)).tabulate_bounds(correct)["accuracy_low"][0] == pytest.approx(exact_low)
    assert 0.85 < estimate.direct_estimate(correct, scored, families(1), "").measures["accuracy"].low < exact_low
    assert estimate.bootstrap_estimate(correct, scored, families(1), 0).measures["uar"].low < exact_low
