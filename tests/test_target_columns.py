"""Reading numbers, raters and votes from tables, and their statistics against other libraries'."""

import audmetric
import krippendorff
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score

from scb_dask import ScbError
from scb_dask.corpus.groupings import grouping
from scb_dask.corpus.load import load_corpus
from scb_dask.evaluation.checks import target_of
from scb_dask.evaluation.resampling import Cases
from scb_dask.settings import Search
from scb_dask.targets import Classes, Numbers, raters


@pytest.fixture
def read(tmp_path):
    def corpus(text, **options):
        (tmp_path / "t.csv").write_text(text)
        return load_corpus(Search.parse({"corpus": tmp_path / "t.csv", "out": "unused"} | options))

    return corpus


def column(*cells):
    return "file;Arousal\n" + "".join(f"{index}.wav;{cell}\n" for index, cell in enumerate(cells))


def test_decimal_commas_and_blanks_give_the_clean_numbers(read):
    corpus = read(column("1,5", " 2.25 ", "", "−3", "NA", "1e2", "#DIV/0!"), target="arousal")
    assert np.array_equal(corpus.table["value:Arousal"], [1.5, 2.25, np.nan, -3, np.nan, 100, np.nan], equal_nan=True)
    assert (corpus.table["label"] == "").tolist() == corpus.table["value:Arousal"].isna().tolist()
    assert "3 rows (t.csv, row 4, t.csv, row 6, t.csv, row 8)" in " ".join(corpus.notes)
    assert read(column("2,125", "3", "1,875"), target="arousal").table["value:Arousal"].tolist() == [2.125, 3, 1.875]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2.5", "see notes", "4"], "row 4: 'see notes' under 'Arousal' is not a number"),
        (["1.5", "2.5", "inf", "4"], "row 4: 'inf'"),
        (["1.5", "1e99", "4"], "row 3: '1e99' under 'Arousal' is past the limit"),
        (["980", "1,250", "2.5"], "row 3: '1,250' under 'Arousal' could be a decimal or thousands"),
    ],
)
def test_a_cell_that_is_no_number_is_named(read, cells, message):
    with pytest.raises(ScbError, match=message):
        read(column(*cells), target="arousal")


def test_a_few_whole_numbers_say_what_they_were_taken_for(read):
    scale, two = column(1, 2, 3, 4, 5), column(0, 1, 1, 0)
    for text, options, is_numeric, words in [
        (scale, {}, True, "taken as a scale. Otherwise give --target-kind classes"),
        (two, {}, False, "taken as classes. Otherwise give --target-kind numbers"),
        (scale, {"target_kind": "classes"}, False, ""),
        (two, {"target_kind": "numbers"}, True, ""),
    ]:
        corpus = read(text, target="arousal", **options)
        assert corpus.is_numeric == is_numeric and words in " ".join(corpus.notes)
    assert not read(scale, label_column="arousal").is_numeric
    assert read(scale, label_column="arousal", target_kind="numbers").is_numeric


def test_the_three_shapes_of_a_table_of_raters_give_the_same_votes(read):
    wide = "file,rater 1,Rater_2,rater3\na.wav,joy,Joy,fear\nb.wav,fear,,fear\nc.wav,,,\n"
    long = "file,annotator,label\na.wav,x,joy\nb.wav,x,fear\na.wav,y,Joy\na.wav,z,fear\nb.wav,z,fear\nb.wav,z,fear\n"
    counts = "file,votes_joy,votes_fear,votes_total\na.wav,2,1,3\nb.wav,,2.0,2\n"
    named = "file,label,joy,fear\na.wav,acted,2,1\nb.wav,acted,0,2\n"
    for text, options in (wide, {}), (long, {}), (counts, {}), (named, {"votes": "joy,fear"}):
        table = read(text, **options).table[:2]
        assert table["label"].tolist() == ["joy", "fear"]
        assert np.allclose(target_of(table).wanted_scores(table), [[1 / 3, 2 / 3], [1, 0]])


def test_votes_are_merged_before_the_majority_and_ties_favour_no_class(read):
    text = "file,votes_calm,votes_neutral,votes_joy,votes_fear\na.wav,2,2,3,0\nb.wav,0,1,3,2\nc.wav,0,0,1,4\n"
    table = read(text, merge_labels="calm=neutral", keep_labels="neutral,joy").table
    assert table["label"].tolist() == ["neutral", "joy"]
    assert np.allclose(target_of(table).wanted_scores(table), [[3 / 7, 4 / 7], [3 / 4, 1 / 4]])
    tied = read("file,votes_a,votes_b\n" + "".join(f"{index}.wav,1,1\n" for index in range(200)))
    assert 80 < (tied.table["label"] == "a").sum() < 120 and "For 200 clips that is tied" in " ".join(tied.notes)


def test_raters_numbers_are_averaged(read):
    long = "file,rater,arousal,valence\na.wav,x,1,-1\na.wav,y,2,0.5\nb.wav,x,4.5,1\n"
    assert target_of(table := read(long, target="arousal,valence").table).encode(table).tolist() == [
        [1.5, -0.25],
        [4.5, 1],
    ]
    wide = read("file,r1,r2\na.wav,1,2\nb.wav,4.5,\n", raters="r*", target="arousal").table
    assert wide["value:arousal"].tolist() == [1.5, 4.5] and wide["ratings:arousal"].tolist() == [[1, 2], [4.5]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("file,rater,label\na.wav,x,joy\na.wav,X,fear\n", {}, "row 3: the rater 'X' has another row for a.wav"),
        ("file,rater,label,speaker\na.wav,x,joy,1\na.wav,y,joy,2\n", {}, "row 3: another rater's row gives"),
        ("file,votes_a,votes_b\na.wav,1,0.5\n", {}, "row 2: '0.5' under 'votes_b' is not a count"),
        ("file,votes_a,votes_b\na.wav,1,99999\n", {}, "the limit of 10,000"),
        ("file,sex,age\na.wav,f,20\n", {"target": "sex,age"}, "must all be numbers"),
        ("file,arousal\na.wav,1.5\n", {"target": "arousel"}, "Did you mean 'arousal'"),
        ("file,arousal\na.wav,1.5\n", {"target": "arousal", "keep_labels": "1.5"}, "need classes"),
        ("file,a,b\na.wav,1,2\n", {"votes": "votes_*"}, "has no column 'votes_"),
    ],
)
def test_an_unclear_table_is_refused(read, text, options, message):
    with pytest.raises(ScbError, match=message):
        read(text, **options)


def test_many_numbers_become_bands_and_blanks_a_group_of_their_own(read):
    rows = "".join(f"{age}.wav,x,{age},{'Ff'[age % 2]}\n" for age in range(20, 40))
    table = read(f"file,label,Age,sex\n{rows}z.wav,y,,\n").table
    assert list(grouping(table, "age", "--by").cat.categories) == [
        "20 to 24",
        "25 to 29",
        "30 to 34",
        "35 to 39",
        "unknown",
    ]
    assert grouping(table, "sex", "--by").value_counts().to_dict() == {"f": 20, "unknown": 1}


def test_measures_of_numbers_equal_audmetrics():
    random = np.random.default_rng(0)
    true = random.normal([1990, 0], [10, 0.01], (300, 2))
    said = 0.6 * true + [800, 0.002] + random.normal(0, [6, 0.01], (300, 2))
    target = Numbers(("year", "small"))
    cases = Cases(target, target.strata(true), np.arange(300) // 10)
    found, pooled = target.metrics(true, said), cases.pooled(target.merit(true, said)[None])
    functions = {"ccc": audmetric.concordance_cc, "r": audmetric.pearson_cc, "mae": audmetric.mean_absolute_error}
    for measure, function in functions.items():
        for name, pair in zip(target.names, zip(true.T, said.T, strict=True), strict=True):
            assert found[f"{measure}[{name}]"] == pytest.approx(function(*pair)) == pooled[f"{measure}[{name}]"][0]
    assert target.metrics(true, np.ones_like(true))["ccc"] == 0


@pytest.mark.parametrize("names", [("control", "patient"), ("AD", "HC"), ("2", "10")])
def test_sensitivity_of_each_class_equals_scikit_learns(names):
    random, target = np.random.default_rng(0), Classes(names)
    true = random.choice(2, 200, p=[0.7, 0.3])
    said = np.where(random.random(200) < 0.6, true, 0)
    pooled = Cases(target, target.strata(true), np.arange(200)).pooled(np.float32(target.merit(true, said))[None])
    for label, measure in enumerate(f"sensitivity[{name}]" for name in names):
        expected = pytest.approx(recall_score(true, said, pos_label=label))
        assert target.metrics(true, said)[measure] == expected and pooled[measure][0] == expected


def test_alpha_equals_the_krippendorff_packages():
    random = np.random.default_rng(0)
    given = (random.integers(4, size=60) + random.integers(2, size=(5, 60))).astype(float)
    given[random.random(given.shape) < 0.4] = np.nan
    ratings = pd.Series([own[~np.isnan(own)].tolist() for own in given.T])
    nominal = raters.nominal_alpha(raters.vote_counts(ratings, range(5)))
    assert nominal == pytest.approx(krippendorff.alpha(given, level_of_measurement="nominal"))
    assert raters.interval_alpha(ratings) == pytest.approx(krippendorff.alpha(given, level_of_measurement="interval"))
    assert raters.nominal_alpha(np.array([[3.0, 0], [2, 0]])) is None is raters.interval_alpha([[1, 1], [2]])


def test_a_rater_is_judged_by_the_others_alone():
    panel = raters.panel_of_votes(np.array([[2.0, 1], [1, 0], [1, 1]]))
    # In the first clip, two raters each face a tie and one is outvoted. In the last, both are.
    assert panel.weights @ (panel.given == panel.others) == pytest.approx(
        1 / 3
    ) and panel.weights.sum() == pytest.approx(2)
    assert raters.panel_of_numbers([[1, 2, 6], [5]]).others.ravel().tolist() == [4, 3.5, 1.5]
