"""Vote counts, thousands separators and summary rows in a corpus table."""

import json
import zipfile
from collections import Counter

import krippendorff
import numpy as np
import pandas as pd
import pytest
from corpora import folder, load, table
from helpers import LABELS, ONE_CANDIDATE

import scb_dask
from scb_dask import ScbError
from scb_dask.targets.raters import nominal_alpha_of_votes


def count_first_votes(corpus):
    return dict(Counter(corpus.table["ratings:label"][0]))


def write_rows(directory, header, *rows, separator=","):
    lines = [f"{index}.wav{separator}{row}" for index, row in enumerate(rows)]
    return table(directory, "\n".join([f"file{separator}{header}", *lines]))


@pytest.mark.parametrize(
    ("header", "votes", "expected"),
    [
        ("A,H,N", "A,H,N", {"A": 1, "H": 2, "N": 3}),
        ("votes_A,votes_H,votes_N", None, {"A": 1, "H": 2, "N": 3}),
        ("votes_yes,votes_unsure,votes_no", None, {"yes": 1, "unsure": 2, "no": 3}),
        ("votes_yes,votes_unsure,votes_no", "votes_yes,votes_no,votes_unsure", {"yes": 1, "unsure": 2, "no": 3}),
        ("joy,fear,n", "joy,fear,n", {"joy": 1, "fear": 2, "n": 3}),
    ],
)
def test_vote_class_named_like_total_is_class(tmp_path, header, votes, expected):
    assert count_first_votes(load(write_rows(tmp_path, header, "1,2,3"), votes=votes)) == expected


def test_vote_column_named_all_that_is_no_total_is_class(tmp_path):
    table_path = write_rows(tmp_path, "votes_none,votes_some,votes_all", "1,2,3", "4,1,1")
    assert count_first_votes(load(table_path)) == {"none": 1, "some": 2, "all": 3}


@pytest.mark.parametrize("total_name", ["votes_total", "total_votes", "n_votes", "votes_cast"])
@pytest.mark.slow
def test_vote_column_that_sums_others_is_total(tmp_path, total_name):
    rows = [f"{count},2,{count + 2}" for count in range(1, 6)]
    corpus = load(write_rows(tmp_path, f"votes_joy,votes_fear,{total_name}", *rows))
    assert count_first_votes(corpus) == {"joy": 1, "fear": 2}
    assert f"not as a class: '{total_name}'" in corpus.notes[0]


@pytest.mark.parametrize("cell", ["#REF!", "1.000"])
@pytest.mark.slow
def test_unreadable_vote_count_is_refused(tmp_path, cell):
    with pytest.raises(ScbError, match=f"row 3: '{cell}' under 'votes_a' is not a count"):
        load(write_rows(tmp_path, "votes_a,votes_b", "980,1", f"{cell},2"))


def test_rater_wildcard_skips_aggregate_column(tmp_path):
    table_path = write_rows(tmp_path, "rater_1,rater_2,rater_mean", "1.5,2.5,2")
    assert load(table_path, raters="rater_*", target="arousal").table["ratings:arousal"][0] == [1.5, 2.5]


def test_rater_columns_with_one_name_are_refused(tmp_path):
    with pytest.raises(ScbError, match="several columns named 'rater1'"):
        load(write_rows(tmp_path, "rater1,rater1,rater2", "joy,fear,joy"))


def test_rows_of_unnamed_raters_are_separate_votes(tmp_path):
    corpus = load(table(tmp_path, "file,rater,label\na.wav,x,fear\na.wav,,joy\na.wav,,joy\n"))
    assert count_first_votes(corpus) == {"fear": 1, "joy": 2}


@pytest.mark.parametrize("options", [{}, {"keep_labels": "a,b"}, {"drop_labels": "c"}])
def test_alpha_counts_votes_for_classes_outside_study(tmp_path, options):
    counts = np.array([[3, 0, 2], [0, 3, 2], [4, 1, 0], [0, 4, 1]])
    table_path = write_rows(tmp_path, "votes_a,votes_b,votes_c", *(",".join(map(str, row)) for row in counts))
    expected = krippendorff.alpha(value_counts=counts, level_of_measurement="nominal")
    assert nominal_alpha_of_votes(load(table_path, **options).table["ratings:label"]) == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"keep_labels": LABELS}])
def test_search_reports_alpha_of_all_votes(corpus, store, on, tmp_path, options):
    clips = pd.read_csv(corpus)
    counts = (3 * pd.get_dummies(clips.pop("label"))).assign(other=2).add_prefix("votes_")
    options = options | {"audio_root": corpus.parent, "store": store} | ONE_CANDIDATE | on
    scb_dask.search(clips.join(counts), tmp_path, **options)
    (agreement,) = json.loads((tmp_path / "summary.json").read_text())["raters"]
    expected = krippendorff.alpha(value_counts=counts.to_numpy(), level_of_measurement="nominal")
    assert (agreement["alpha"], agreement["ratings_per_clip"]) == (pytest.approx(expected), 5)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["980;1", "990;1", "1.000;1"], "row 4: '1.000' under 'pitch' could be a decimal or thousands"),
        (["85;1", "1.000;1", "90;1"], "row 3: '1.000' under 'pitch' could be"),
        (["2,5;1", "1.250;1"], "row 3: '1.250' under 'pitch' could be"),
        (["1.250;0,5", "2.125;1"], "row 2: '1.250' under 'pitch' could be"),
        (["1,250;0.5", "2,125;1"], "row 2: '1,250' under 'pitch' could be"),
        (["1 000;1", "1 250;1", "980;1"], "row 2: '1 000' under 'pitch' is not a number"),
        (["1.000,5;1", "1.250,5;1"], "row 2: '1.000,5' under 'pitch' is not a number"),
    ],
)
def test_number_with_possible_thousands_separator_is_refused(tmp_path, rows, message):
    with pytest.raises(ScbError, match=message):
        load(write_rows(tmp_path, "pitch;other", *rows, separator=";"), target="pitch")


@pytest.mark.parametrize("cells", [["2.125", "3", "1.875"], ["980", "1.000", "2.5"], ["120.125", "110", "131.375"]])
@pytest.mark.slow
def test_unambiguous_decimal_points_are_read(tmp_path, cells):
    assert load(write_rows(tmp_path, "pitch", *cells), target="pitch").table["value:pitch"].tolist() == [
        float(cell) for cell in cells
    ]


def test_milliseconds_with_thousands_separator_are_refused(tmp_path):
    with pytest.raises(ScbError, match=r"row 3: start_ms '1\.500' could have a thousands separator"):
        load(write_rows(tmp_path, "label,start_ms,end_ms", "x,0,980", "x,1.500,3.670"))


@pytest.mark.parametrize(
    "summary_row", [";Total;3", ";SUMME:;3", ";Grand Total;3", ";s1 Total;3", "Mean;;1,5", "Total;2;3", ";;3", "-;-;-"]
)
@pytest.mark.slow
def test_summary_row_is_no_clip(tmp_path, summary_row):
    corpus = load(table(tmp_path, f"id;file;score\n1;a.wav;0,5\n2;b.wav;2,5\n{summary_row}\n"), target="score")
    assert corpus.table["value:score"].tolist() == [0.5, 2.5]


def test_summary_row_is_named_in_note(tmp_path):
    corpus = load(table(tmp_path, "file,votes_a,votes_b\na.wav,1,2\nTotal,20000,2\n"))
    assert corpus.notes[0] == "Read as a summary of other rows, and left out: row 3 of table.csv."


def test_opendocument_table_is_read(tmp_path):
    cells = "".join(
        "<table:table-row>"
        + "".join(
            f'<table:table-cell office:value-type="string"><text:p>{cell}</text:p></table:table-cell>' for cell in row
        )
        + "</table:table-row>"
        for row in (("file", "label"), ("a.wav", "joy"))
    )
    with zipfile.ZipFile(tmp_path / "clips.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="clips">{cells}</table:table>')
    assert load(tmp_path / "clips.ods").table["label"].tolist() == ["joy"]


def test_recording_named_total_is_clip(tmp_path):
    folder(tmp_path, "total.wav")
    assert load(table(tmp_path, "file,label\ntotal,x\nmean.wav,y\n")).table["file"].tolist() == ["total", "mean.wav"]
