"""A small labelled project on disk, and requests to the browsing page."""

import json
import shutil
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pandas as pd
from helpers import LABELS, REPOSITORY

import scb_dask
from scb_dask.corpus.synthetic import write_corpus

MODEL = REPOSITORY / "tests/fixtures/model-1/svm.scb"
open_url = build_opener(ProxyHandler({})).open


def create_project(directory, take_count=3):
    """Write recordings/ (8 clips for each take), model.scb and labels.csv to `directory`, and return it."""
    corpus = write_corpus(directory / "recordings", range(2), take_count)
    shutil.copyfile(MODEL, directory / "model.scb")
    scb_dask.label(directory / "model.scb", corpus, directory / "labels.csv", quiet=True)
    return directory


def write_answers(labels, answers):
    """Sample 20 segments of `labels` into `answers`, fill in the classes in their file names, and return `answers`."""
    scb_dask.sample(labels, answers, count=20)
    table = pd.read_csv(answers, dtype=str)
    table.assign(label=table["file"].str.extract(f"({'|'.join(LABELS)})")[0]).to_csv(answers, index=False)
    return answers


def get_json(page, name, **arguments):
    with open_url(f"{page.url}data/{name}?{urlencode(arguments)}") as response:
        return json.load(response)


def fetch_first_audio(labels):
    """Return the WAV file that the browsing page plays for the first segment of `labels`."""
    with scb_dask.review(labels, no_browser=True) as page, open_url(f"{page.url}audio/0") as response:
        return response.read()


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in paths}
