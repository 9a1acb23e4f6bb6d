"""The shares of speech time, their page, and the colours of classes."""

import csv
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from helpers import REPOSITORY

from scb_dask.model.file import read_model
from scb_dask.report.colours import EMOTIONS, SPARE, class_colours
from scb_dask.report.labels_page import write_summary

CLASSES = ["anger", "neutral"]
ROWS = pd.DataFrame(
    [
        ("a.wav", 0, 6, "anger", 0.9, "ok", "ann", "=north"),
        ("a.wav", 6, 7, "neutral", 0.8, "ok", "bob", "=north"),
        ("a.wav", 7, 8, "neutral", 0.5, "guess", "bob", "=north"),
        ("a.wav", 8, 58, None, None, "no speech", None, "=north"),
        ("<b>.wav", 0, 10, "neutral", 0.7, "ok", "ann", "<i>south"),
        ("<b>.wav", 10, 12, None, 0.5, "low confidence", "ann", "<i>south"),
        ("gone.wav", 0, None, None, None, "missing", None, None),
    ],
    columns=["file", "start", "end", "label", "confidence", "status", "speaker", "by:site"],
)
# What linear red, green and blue look like with each kind of cone missing (Machado, Oliveira and Fernandes, 2009).
VISION = {
    "normal": np.eye(3),
    "protan": [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
    "deutan": [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.011820, 0.042940, 0.968881]],
    "tritan": [[1.255528, -0.076749, -0.178779], [-0.078411, 0.930809, 0.147602], [0.004733, 0.691367, 0.303900]],
}
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
OKABE_ITO = ["#000000", "#E69F00", "#56B4E9", "#009E73", "#F0E442", "#0072B2", "#D55E00", "#CC79A7"]


@pytest.fixture
def written(tmp_path):
    model = read_model(str(REPOSITORY / "tests/fixtures/model-1/svm.scb"))

    def write(pieces, by=None, **options):
        write_summary(tmp_path, pieces, CLASSES, model, by=by or {"by:site": "site"}, **options)
        tables = {path.name: list(csv.reader(path.read_text().splitlines())) for path in tmp_path.glob("shares/*")}
        return (tmp_path / "summary.html").read_text(), tables

    return write


def test_shares_are_of_speech_time(written):
    page, tables = written([ROWS])
    assert [row[:4] for row in tables["all.csv"][1:]] == [
        ["anger", "1", "6.0", "0.3"],
        ["neutral", "3", "12.0", "0.6"],
        ["", "1", "2.0", "0.1"],
    ]
    assert tables["by-recording.csv"] == [
        ["file", "segments", "seconds", "share_anger", "share_neutral", "no_label", "guessed"],
        ["a.wav", "3", "8.0", "0.75", "0.25", "0.0", "0.125"],
        ["<b>.wav", "2", "12.0", "0.0", "0.8333", "0.1667", "0.0"],
        ["gone.wav", "0", "0.0", "", "", "", ""],
    ]
    assert tables["by-speaker.csv"][1][:4] == ["ann", "3", "18.0", "0.3333"]
    assert [row[0] for row in tables["by-site.csv"]] == ["site", "'=north", "<i>south", ""]
    assert "For 5% of the speech (1.0 s), the label is no better than a guess" in page
    assert "&lt;b&gt;.wav" in page and "&lt;i&gt;south" in page and "<i>south" not in page
    assert "<td>gone.wav</td><td>missing</td>" in page


def test_pieces_give_what_the_whole_table_gives(written):
    table = pd.concat([ROWS] * 9).sort_values("file", kind="stable")
    assert written([table]) == written(table[row : row + 1] for row in range(len(table)))


def test_shares_are_unchecked_until_there_are_answers(written):
    page, tables = written([ROWS])
    assert "Nobody has checked" in page and ">checked<" not in page and "accuracy" not in page.lower()
    assert tables["all.csv"][1][4:] == ["", "", ""]
    shares = {name: {"estimate": 0.5, "low": 0.25, "high": 0.75} for name in [*CLASSES, "sarcasm"]}
    page, tables = written([ROWS], checked={"shares": shares, "accuracy": {"estimate": 0.9, "low": 0.8, "high": 0.95}})
    assert "90% of the speech is labelled right (95% interval 80 to 95%)" in page
    assert page.count(">checked<") == 1 and page.count("25 to 75%") == 3
    assert tables["all.csv"][3] == ["sarcasm", "0", "0.0", "0.0", "0.5", "0.25", "0.75"]


def test_any_column_gets_a_file_of_its_own(written):
    headings = ["../Speaker", "seconds", "?", "x" * 300]
    table = ROWS.assign(**dict.fromkeys(map(str, range(4)), "one"))
    _, tables = written([table], by={str(position): heading for position, heading in enumerate(headings)})
    assert {"by-speaker-2.csv", "by-column.csv", f"by-{'x' * 40}.csv"} < tables.keys()
    assert tables["by-seconds.csv"][0][:3] == ["input_seconds", "segments", "seconds"]


def test_a_large_archive_gets_a_small_page_that_says_where_a_class_is(written):
    table = ROWS.iloc[[1] * 30_000].assign(file=[f"calls/{number}.wav" for number in range(30_000)])
    table.iloc[12_345, table.columns.get_loc("label")] = "anger"
    page, tables = written([table])
    assert len(page) < 20_000 and len(tables["by-recording.csv"]) == 30_001
    assert "<td>12345.wav</td><td>100%</td>" in page


def test_known_emotions_get_the_colours_that_people_expect():
    colours = class_colours(["sarcasm", "Sad", "neutral", "ANGRY", "anger"])
    (red, green, blue), grey, sad = (bytes.fromhex(colours[name][1:]) for name in ("ANGRY", "neutral", "Sad"))
    assert red > 3 * max(green, blue) and len(set(grey)) == 1 and sad[2] > 1.5 * max(sad[:2])
    assert class_colours(["anger"])["anger"] == colours["ANGRY"] != colours["anger"]
    assert len(set(class_colours([*map(str, range(99)), "fear"]).values())) == 100


def seen(colour, vision):
    """In CIELAB."""
    values = np.array(list(bytes.fromhex(colour[1:]))) / 255
    linear = np.where(values > 0.04045, ((values + 0.055) / 1.055) ** 2.4, values / 12.92)
    ratios = TO_XYZ @ np.clip(VISION[vision] @ linear, 0, 1) / TO_XYZ.sum(axis=1)
    x, y, z = np.where(ratios > 0.008856, np.cbrt(ratios), 7.787 * ratios + 16 / 116)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def least_distance(colours, vision):
    return min(np.linalg.norm(seen(one, vision) - seen(other, vision)) for one, other in combinations(colours, 2))


@pytest.mark.parametrize("vision", VISION)
def test_colour_blind_readers_tell_the_colours_apart_as_well_as_okabe_and_itos(vision):
    assert least_distance([*EMOTIONS, *SPARE], vision) >= least_distance(OKABE_ITO, vision)


def test_the_simulation_confuses_red_and_green():
    red_and_green = ["#D62728", "#2CA02C"]
    assert least_distance(red_and_green, "deutan") < least_distance(OKABE_ITO, "deutan") < 25
    assert least_distance(red_and_green, "normal") > 100
