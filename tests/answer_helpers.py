"""Runs, tables and an in-process answering page for the tests of the annotation log."""

import csv
import json
import shutil
from functools import cache
from pathlib import Path

import pytest
from helpers import REPOSITORY

import scb_dask
from scb_dask.corpus.synthetic import write_corpus
from scb_dask.listening import logged_table
from scb_dask.listening.review.answering import AnsweringPage
from scb_dask.listening.review.sampled import SampledQuestions
from scb_dask.report.colours import class_colours

MODEL = REPOSITORY / "tests/fixtures/model-1/svm.scb"
ANSWERS, LOG = Path("answers.csv"), Path("answers.csv.log.jsonl")


@cache
def build_project(base_directory):
    """Return a directory with 32 clips in `audio`, and their labels.csv."""
    directory = base_directory / "answer-project"
    write_corpus(directory / "audio", range(20, 22), 4).unlink()
    label_directory(directory / "audio", directory / "labels.csv")
    return directory


def label_directory(directory, out):
    """Label through a table, so that the column `file` has no directory."""
    names = sorted(path.name for path in Path(directory).iterdir())
    write_rows([["file"], *zip(names)], table := Path(out).with_name("inputs.csv"))
    scb_dask.label(MODEL, table, out, audio_root=directory, quiet=True, overwrite=True)


@pytest.fixture
def project(tmp_path_factory, tmp_path, monkeypatch):
    """The working directory: a copy of `build_project`."""
    shutil.copytree(build_project(tmp_path_factory.getbasetemp()), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    # These tests finish each write before the next read.
    monkeypatch.setattr(logged_table, "DEBOUNCE_SECONDS", 0)
    return tmp_path


def draw_sample(count=4, path=ANSWERS, **options):
    return scb_dask.sample("labels.csv", path, count=count, **options)


def run_adapt(labels="labels.csv", answers=ANSWERS, **options):
    return scb_dask.adapt(labels, answers, "adapted.csv", quiet=True, overwrite=True, **options)


def read_rows(path=ANSWERS):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file))


def write_rows(rows, path=ANSWERS):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def read_column(name="label", path=ANSWERS):
    header, *rows = read_rows(path)
    return [row[header.index(name)] for row in rows]


def edit_rows(rows, values, name="label"):
    """Return a copy of `rows` with `values`, which are by index among the data rows, in the column `name`."""
    rows = [list(row) for row in rows]
    for index, value in values.items():
        rows[index + 1][rows[0].index(name)] = value
    return rows


def edit_column(values, name="label", path=ANSWERS):
    write_rows(edit_rows(read_rows(path), values, name), path)


def fill_true_labels(path=ANSWERS):
    edit_column({index: name.split("_")[1] for index, name in enumerate(read_column("file", path))}, path=path)


def read_logged_answers(path=LOG):
    return [record for record in map(json.loads, path.read_text().splitlines()) if record["type"] == "answer"]


class PageClient:
    """Calls a page's actions as the server does. A new client is a restarted server."""

    def __init__(self, path=ANSWERS, questions=None):
        self.page = AnsweringPage(questions or SampledQuestions(str(path)), class_colours)

    def get_sheet(self):
        return self.page.readers["sheet"]({})

    def get_answers(self):
        return [segment["answer"] for segment in self.get_sheet()["segments"]]

    def get_names(self):
        return [segment["name"] for segment in self.get_sheet()["segments"]]

    def post_answer(self, index, answer):
        segment = self.get_sheet()["segments"][index]
        reply = self.page.writers["answer"]({"key": segment["key"], "before": segment["answer"], "after": answer})
        assert reply["saved"]
        return reply["sheet"]
