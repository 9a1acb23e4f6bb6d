"""Folds that a table gives, and corpora that are split into train, dev and test."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel
from sklearn.metrics import balanced_accuracy_score

import scb_dask
from scb_dask import ScbError
from scb_dask.evaluation.folds import make_folds
from scb_dask.model.file import read_model
from scb_dask.settings import Protocol

GRID = {"features": "IS09", "n": [1, 3], "overlap": 0.4, "classifier": "svm", "oracle": "vote", "top": [5, 60]}
GRID |= {"selector": "anova"}
PART_OF_SPEAKER = ["Training"] * 3 + ["devel"] * 2 + ["TEST"] * 3


def listed(parts):
    """Four clips, of one new speaker, for each entry."""
    speakers = np.repeat(np.arange(len(parts)), 4)
    names = [f"/corpus/{speaker}/{index % 4}.wav" for index, speaker in enumerate(speakers)]
    columns = {"file": names, "uri": names, "speaker": speakers.astype(str), "split": np.repeat(parts, 4)}
    return pd.DataFrame(columns).assign(label=list("xy") * 2 * len(parts), digest=names, start=0.0, end=np.nan)


def folds_of(table, repeats=1, notes=None, **protocol):
    return make_folds(table, Protocol.parse(protocol), repeats, [] if notes is None else notes)


@pytest.mark.parametrize(
    ("names", "parts"),
    [
        ("Training Validation TEST", "train dev test"),
        ("train_set val eval", "train dev test"),
        ("train eval test", "train dev test"),
        ("train TRAIN Evaluation", "train train test"),
        ("training train valid", "train train dev"),
    ],
)
def test_the_usual_spellings_of_parts(names, parts):
    division = folds_of(listed(names.split())).division
    assert [part for part, clips in division.parts.items() for _ in set(clips["speaker"])] == parts.split()


@pytest.mark.parametrize(
    ("names", "problem"),
    [
        ("trian,dev,test", "not clear"),
        ("train,1,2", "not clear"),
        ("train,test1,test2", "not clear"),
        ("train,dev,val", "not clear"),
        ("train,dev,eval,test", "not clear"),
        ("trn,tst", "not clear"),
        ("dev,test", "no training part"),
        ("train,,test", "no part or fold"),
        ("1,NA,2", "no part or fold"),
    ],
)
def test_an_unclear_split_is_refused(names, problem):
    with pytest.raises(ScbError, match=problem):
        folds_of(listed(names.split(",")))


def test_plain_folds_and_a_column_that_divides_nothing():
    assert folds_of(listed(["1", "2", "1.0", "10"])).assignment[0, ::4].tolist() == [0, 1, 0, 2]
    assert folds_of(listed(["test"] * 6)).scheme == "5 folds by speaker"


def test_a_number_of_folds_overrides_the_split_with_a_note():
    notes = []
    folds = folds_of(listed(PART_OF_SPEAKER), notes=notes, folds=4)
    assert folds.division is None and folds.assignment.shape == (1, 32) and "overrides" in notes[0]


def test_repeats_are_obeyed_within_train_and_refused_with_dev():
    assert folds_of(listed(["train"] * 6 + ["test"]), repeats=2).assignment.shape == (2, 24)
    with pytest.raises(ScbError, match="--repeats"):
        folds_of(listed(PART_OF_SPEAKER), repeats=2)


def test_never_heard_is_said_only_where_it_is_true():
    table = listed(PART_OF_SPEAKER)
    assert "never heard" in folds_of(table).describe()["meaning"]
    for speaker, words in ("0", "train and test parts share 1 speaker"), ("3", "dev and test"), ("", "may share"):
        changed = table.replace({"speaker": {"7": speaker}})
        described = folds_of(changed).describe()
        assert words in described["meaning"] and "never heard" not in described["meaning"]
        assert described["group_by"] == "clip"
        with pytest.raises(ScbError, match="do not keep speakers apart"):
            folds_of(changed, group_by="speaker")


def test_a_copy_of_a_test_clip_is_not_trained_on_and_a_new_label_is_not_learned():
    table = listed(PART_OF_SPEAKER)
    table.loc[0, "digest"] = table["digest"][31]
    table.loc[30, "label"] = "z"
    division = folds_of(table).division
    assert list(division.unused.index) == [0, 30] and [len(clips) for clips in division.parts.values()] == [11, 8, 11]
    with pytest.raises(ScbError, match=r"test part .* 0 usable clips"):
        folds_of(table.assign(label=table["label"].mask(table["split"] == "TEST", "z")))


@pytest.mark.parametrize("root", ["", "./", "/corpus/", "D:\\elsewhere\\"])
def test_a_fold_table_never_lends_a_namesakes_fold(root):
    table = listed(["", "", ""])
    rows = pd.DataFrame({"file": root + table["file"].str.removeprefix("/corpus/"), "fold": table["speaker"]})
    assert folds_of(table, folds=rows).assignment[0].tolist() == [0] * 4 + [1] * 4 + [2] * 4
    for kept in table, table.drop([1, 5]):
        with pytest.raises(ScbError, match=r"no fold, or several, for \d clips: .*/corpus/2/1\.wav"):
            folds_of(kept, folds=rows.drop([5, 9]))


def test_a_bare_name_that_fits_two_files_names_neither():
    with pytest.raises(ScbError, match="no fold, or several, for 8 clips"):
        folds_of(listed(["", ""]), folds=pd.DataFrame({"file": list("0123"), "fold": list("aabb")}))


def test_segments_of_one_file_have_their_own_folds():
    table = listed([""]).assign(uri="/corpus/talk.wav", start=[0, 2, 4, 6.0004], end=[2, 4, 6, 8])
    rows = pd.DataFrame({"file": "talk.wav", "start": [6, 0, 2], "end": [8, 2, 6], "fold": [1, 1, 2]})
    assert folds_of(table, folds=rows).assignment.tolist() == [[0, 1, 1, 0]]
    for unclear in rows[["file", "fold"]], rows[1:]:
        with pytest.raises(ScbError, match="no fold, or several"):
            folds_of(table, folds=unclear)


@pytest.fixture
def table(corpus):
    found = pd.read_csv(corpus)
    return found.assign(file=f"{corpus.parent}/" + found["file"], split=np.repeat(PART_OF_SPEAKER, 16))


@pytest.mark.parametrize(
    ("dev", "options"),
    [("devel", {"baselines": "nb"}), pytest.param("train", {"speaker_norm": True}, marks=pytest.mark.slow)],
)
def test_test_labels_change_nothing_but_the_test_score(table, store, on, tmp_path, dev, options):
    table = table.replace({"split": {"devel": dev}})
    is_test = table["split"] == "TEST"
    shifted = table.assign(label=table["label"].mask(is_test, np.roll(table["label"], 4)))
    options = GRID | options | on | {"store": store}
    true = scb_dask.search(table, tmp_path / "true", **options)
    folds = table[["file"]].assign(fold=table["split"])
    false = scb_dask.search(shifted.drop(columns="split"), tmp_path / "false", folds=folds, **options)
    assert true.summary["estimate"]["uar"] > 0.6 and false.summary["estimate"]["uar"] < 0.2
    pd.testing.assert_frame_equal(true.table, false.table)
    assert true.summary["subclips"] == false.summary["subclips"]
    one, other = (
        scb_dask.score(tmp_path / name / "model.scb", table[is_test], tmp_path / f"{name}-scored", store=store, **on)
        for name in ("true", "false")
    )
    pd.testing.assert_frame_equal(one.table, other.table)
    assert one.summary["seen_in_training"] == 0
    tested = pd.read_parquet(tmp_path / "true/test-predictions.parquet")
    assert list(tested["file"]) == list(table["file"][is_test]) and list(tested["predicted"]) == list(
        one.table["predicted"]
    )
    assert true.summary["estimate"]["uar"] == pytest.approx(
        balanced_accuracy_score(tested["label"], tested["predicted"])
    )
    compared = set(pd.read_parquet(tmp_path / "true/predictions.parquet")["file"])
    assert compared == set(table["file"][table["split"] == "devel" if dev == "devel" else ~is_test])
    for text in true.text, (tmp_path / "true/report.html").read_text():
        assert "score once on test (48 clips)" in text and "never heard" in text
    assert json.loads((tmp_path / "true/summary.json").read_text())["protocol"]["split"]["scored_on"] == "test"


def test_train_fits_on_the_train_part_alone(table, store, on, tmp_path):
    outcome = scb_dask.train(table, tmp_path / "model.scb", store=store, features="IS09", top="all", n=3, **on)
    model = read_model(str(tmp_path / "model.scb"))
    assert len(model.digests) == 48 and model.shares.tolist() == [0.25] * 4
    scored = scb_dask.score(tmp_path / "model.scb", table[80:], tmp_path / "scored", store=store, **on)
    assert outcome.summary["estimate"]["uar"] == pytest.approx(scored.summary["uar"])
    for inspected in tmp_path / "model.scb", table:
        assert "score once on test" in scb_dask.inspect(inspected, features="IS09", **on).text


def test_compare_on_train_and_dev(table, store, on, tmp_path):
    table = table.replace({"split": {"TEST": "devel"}})
    options = {"store": store, "features": "IS09", "classifier": "smo,dt", **on}
    outcome = scb_dask.compare(table, tmp_path / "out", **options)
    assert "no labelled test part" in outcome.text and "t-test over the dev speakers" in outcome.text
    predictions = pd.read_parquet(tmp_path / "out/predictions.parquet")
    right = predictions.assign(right=predictions["label"] == predictions["predicted"])
    by_speaker = right.pivot_table("right", "speaker", "classifier")
    (row,) = pd.read_csv(tmp_path / "out/tables/tests.csv").to_dict("records")
    assert len(by_speaker) == 5 and row["corrected p"] == pytest.approx(
        ttest_rel(by_speaker["dt"], by_speaker["smo"]).pvalue
    )
    with pytest.raises(ScbError, match="--nested needs folds"):
        scb_dask.compare(table, tmp_path / "nested", nested=True, **options)
