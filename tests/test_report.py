import csv
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest
from helpers import SMALL_GRID, command, free_port, is_listening, recording, started, wait_until

import scb_dask
from scb_dask.corpus.synthetic import write_wav
from scb_dask.report.wording import score_in_words

AWKWARD = {"anger": "=1+1", "happiness": "<img src=x>", "neutral": "$5 & 10%_$", "sadness": "label"}


@pytest.fixture(scope="module")
def awkward(corpus, store, on, tmp_path_factory):
    """A search, a comparison and a labeling run, with labels that could be taken for markup."""
    folder, table = tmp_path_factory.mktemp("awkward"), pd.read_csv(corpus)
    table = table.assign(file=f"{corpus.parent}/" + table["file"], label=table["label"].map(AWKWARD))
    table.loc[0, "file"] = "<b>gone.wav"
    table.to_csv(folder / "corpus.csv", index=False)
    scb_dask.search(folder / "corpus.csv", folder / "search", store=store, **SMALL_GRID | {"n": [1, 2, 3]}, **on)
    scb_dask.compare(
        folder / "corpus.csv", folder / "compare", store=store, features="IS09", classifier="smo,knn", **on
    )
    write_wav(folder / "talk.wav", recording(12)[0])
    scb_dask.label(folder / "search/model.scb", folder / "talk.wav", folder / "labels.csv", quiet=True)
    return folder


def test_labels_stay_text_in_every_output(awkward):
    for path in awkward.glob("*/figures/*.svg"):
        text = "".join(ElementTree.parse(path).getroot().itertext())
        assert path.stem != "confusion" or all(label in text for label in AWKWARD.values())
    for path in [*awkward.glob("*/tables/*.csv"), *awkward.glob("*/*.csv"), awkward / "labels.csv"]:
        assert not any(cell.startswith("=") for row in csv.reader(path.read_text().splitlines()) for cell in row)
    assert r"\$5 \& 10\%\_\$" in (awkward / "search/tables/confusion.tex").read_text()
    assert {"label", "p_label"} <= set(pd.read_csv(awkward / "labels.csv").columns)
    page = (awkward / "search/report.html").read_text()
    assert "&lt;b&gt;gone.wav" in page and "<img src=x>" not in page


def test_a_score_says_when_its_speakers_were_trained_on():
    scored = {"clips": 40, "classes": ["a", "b"], "seen_in_training": 0, "unfamiliar": 0, "normalisation": {}}
    scored |= {f"{name}{end}": 0.5 for name in ("accuracy", "uar") for end in ("", "_low", "_high")}
    assert "speakers" not in score_in_words(scored | {"speakers_seen_in_training": 0})
    text = score_in_words(scored | {"speakers_seen_in_training": 3})
    assert "trained on 3 of these speakers" in text and "--distinct-speakers" in text


@pytest.mark.slow
def test_many_classes_get_tables_in_place_of_unreadable_figures(corpus, store, on, tmp_path):
    table = pd.read_csv(corpus)
    table = table.assign(file=f"{corpus.parent}/" + table["file"], label=table.index % 40)
    scb_dask.compare(table, tmp_path, store=store, features="IS09", classifier="knn,nb", folds=2, **on)
    assert not (tmp_path / "figures/confusion.svg").exists()
    assert list(pd.read_csv(tmp_path / "tables/confusion.csv")["true"]) == list(range(40))


@pytest.mark.services
@pytest.mark.parametrize("width", [1280, 375])
@pytest.mark.parametrize(
    ("path", "parts"),
    [
        ("search/report.html", "best grid by-n oracles subclips confusion speakers features skipped"),
        ("compare/report.html", "accuracy measures f-by-class tests confusion speakers features"),
        ("labels.csv.run/summary.html", "distribution timeline"),
    ],
)
def test_pages_open_offline_and_fit_the_screen(browser, awkward, width, path, parts):
    page, requests = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := (awkward / path).as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert all(page.locator(f"#{part}").is_visible() for part in parts.split())
    text = page.inner_text("body")
    # A study's accuracy is no forecast for an archive.
    assert ("accuracy of" in text) == path.endswith("report.html") and "<img src=x>" in text


@pytest.mark.services
def test_the_dashboard_follows_a_real_run(browser, corpus, tmp_path):
    port, page = free_port(), browser.new_page()
    flags = [
        "--out",
        tmp_path,
        "--n",
        "1,5,9,15",
        "--folds",
        "loso",
        "--dashboard",
        f"127.0.0.1:{port}",
        "--workers",
        2,
    ]
    with started(command("search", corpus, *flags), stderr=subprocess.PIPE) as process:
        address = process.stderr.readline().removeprefix("Dashboard: ").strip()
        wait_until(lambda: is_listening(port) and page.goto(address).ok)
        page.wait_for_selector("table.best td", timeout=120_000)
        text = page.inner_text("body")
        assert all(part in text for part in ("scb search", "running", "128 of 128 clips", "real time", "Skipped: none"))
        assert "IS10, N = " in text and "Time left" in text
