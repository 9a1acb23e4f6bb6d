import logging
import os
import shutil
import signal

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import SMALL_GRID
from hypothesis import settings

import scb_dask
from scb_dask.corpus.synthetic import write_corpus

AROUSAL = {"anger": 85, "happiness": 70, "neutral": 40, "sadness": 20}
VALENCE = {"anger": -0.8, "happiness": 0.9, "neutral": 0.1, "sadness": -0.5}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as connected:
        yield connected


@pytest.fixture(scope="session")
def on(client):
    """Options that run a command on the tests' cluster."""
    return {"client": client, "quiet": True}


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """A table of 128 clips: 8 speakers and 4 labels."""
    return write_corpus(tmp_path_factory.mktemp("corpus"), range(8), 4)


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("stores") / "store.zarr"


@pytest.fixture(scope="session")
def run(corpus, store, on, tmp_path_factory):
    """The folder of a finished search."""
    out = tmp_path_factory.mktemp("run")
    scb_dask.search(corpus, out, store=store, **SMALL_GRID, **on)
    return out


@pytest.fixture(scope="session")
def model(corpus, store, on, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.scb"
    recipe = {"features": "IS09", "n": 3, "classifier": "svm", "top": 100, "strength": "libsvm*knn"}
    scb_dask.train(corpus, path, store=store, **recipe, **on)
    return path


@pytest.fixture
def few(tmp_path):
    """A table of 8 clips that a test may change."""
    return write_corpus(tmp_path / "few", range(2), 1)


@pytest.fixture(scope="session")
def local_labels(model, corpus, on, tmp_path_factory):
    """What a LocalCluster writes for the corpus."""
    scb_dask.label(model, corpus, out := tmp_path_factory.mktemp("labels") / "labels.csv", **on)
    return out.read_bytes()


@pytest.fixture(scope="session")
def normalising(corpus, store, on, tmp_path_factory):
    """A model with speaker normalisation."""
    path = tmp_path_factory.mktemp("model") / "model.scb"
    scb_dask.train(corpus, path, store=store, features="IS09", speaker_norm=True, **on)
    return path


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert path, "Chromium is needed: put it on the PATH, or set CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def tab(browser):
    page, errors = browser.new_page(), []
    page.set_default_timeout(20_000)
    page.on("pageerror", errors.append)
    yield page
    page.close()
    assert not errors


@pytest.fixture(scope="session")
def rated(corpus):
    """The corpus as a DataFrame, with a pitch group for each speaker, and two ratings that follow the label."""
    table, random = pd.read_csv(corpus), np.random.default_rng(0)
    pitch = 37 * table["speaker"].str[5:].astype(int) % 90
    return table.assign(
        file=f"{corpus.parent}/" + table["file"],
        group=np.where(pitch > pitch.median(), "patient", "control"),
        age=20 + pitch // 2,
        arousal=(table["label"].map(AROUSAL) + random.normal(0, 4, len(table))).round(2),
        valence=(table["label"].map(VALENCE) + random.normal(0, 0.1, len(table))).round(3),
    )
