"""The browsing page: it follows a replaced run, agrees with the summary, and keeps its state in the URL."""

import re
from urllib.error import HTTPError
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pandas as pd
import pytest
from helpers import recording, wait_until
from run_helpers import MODEL, get_json, open_url

import scb_dask
from scb_dask import ScbError
from scb_dask.corpus.synthetic import write_wav
from scb_dask.listening.review import browsing

NAMES = ["first.wav", "second & #2.wav", "third.wav"]


@pytest.fixture(autouse=True)
def state_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(scope="module")
def turns(tmp_path_factory):
    """A table of four segments in each of three recordings."""
    directory, rows = tmp_path_factory.mktemp("browsing"), []
    for speaker, name in enumerate(NAMES):
        signal, intervals = recording(4, speaker)
        write_wav(directory / name, signal)
        rows += [(name, start, end) for start, end, _ in intervals]
    pd.DataFrame(rows, columns=["file", "start", "end"]).to_csv(directory / "turns.csv", index=False)
    return directory / "turns.csv"


@pytest.fixture
def labels(turns, tmp_path):
    scb_dask.label(MODEL, turns, tmp_path / "labels.csv", quiet=True)
    return tmp_path / "labels.csv"


@pytest.fixture
def server(labels):
    with scb_dask.review(labels, no_browser=True) as page:
        yield page


def wait_for_text(tab, selector, text):
    tab.locator(selector).filter(has_text=text).first.wait_for()


def get_query(tab):
    return {name: value for name, (value,) in parse_qs(urlsplit(tab.url).query).items()}


def label_again(turns, labels, **options):
    return scb_dask.label(MODEL, turns, labels, quiet=True, **options).table


def test_server_gives_new_labels_after_labeling_again(server, turns, labels):
    expected = label_again(turns, labels, keep_labels=["neutral", "sadness"])
    classes = [entry["name"] for entry in get_json(server, "run")["classes"]]
    segments = get_json(server, "timeline", recording=0)["segments"]
    assert [classes[segment["label"]] for segment in segments] == expected["label"][:4].tolist()


@pytest.mark.slow
def test_server_gives_no_data_or_audio_for_indices_of_replaced_run(server, turns, labels):
    version = get_json(server, "run")["version"]
    label_again(turns.parent / NAMES[2], labels)
    assert get_json(server, "timeline", recording=0, version=version) is None
    with pytest.raises(HTTPError, match="404") as caught:
        open_url(f"{server.url}audio/0.{version}")
    caught.value.close()


@pytest.mark.slow
def test_server_warns_while_table_is_edited(server, labels):
    content = labels.read_bytes()
    pd.read_csv(labels)[1:].to_csv(labels, index=False)
    assert "it has 11 rows" in get_json(server, "run")["warning"]
    labels.write_bytes(content)
    assert not get_json(server, "run")["warning"]


@pytest.mark.slow
def test_review_refuses_run_whose_replacement_was_killed(labels):
    (staging := labels.with_name("labels.csv.run") / ".scb-new").mkdir()
    (staging.parent / ".scb-output.json").copy_into(staging)
    with pytest.raises(ScbError, match="is being replaced"):
        scb_dask.review(labels, no_browser=True)


@pytest.mark.services
def test_open_page_draws_new_labels_after_labeling_again(tab, server, turns, labels):
    tab.goto(server.url)
    tab.click(f"#recordings button:has-text('{NAMES[1]}')")
    wait_for_text(tab, "#recording", NAMES[1])
    tab.locator(".lane button").first.click()
    pd.read_csv(turns)[4:].assign(file=lambda table: f"{turns.parent}/" + table["file"]).to_csv(
        fewer_turns := labels.with_name("fewer.csv"), index=False
    )
    expected = label_again(fewer_turns, labels, merge_labels={"anger": "agitated", "happiness": "agitated"})[:4]
    wait_for_text(tab, "#kinds", "agitated")
    wait_for_text(tab, "#playing", expected["label"][0])
    titles = dict.fromkeys(tab.locator(".lane button").evaluate_all("buttons => buttons.map(button => button.title)"))
    assert [title.split()[0] for title in titles] == expected["label"].tolist()
    assert tab.inner_text("#recording") == NAMES[1] and tab.locator("#order option").count() == 4


@pytest.mark.services
def test_list_and_summary_agree_under_min_confidence(tab, turns, labels):
    table = label_again(turns, labels, min_confidence=pd.read_csv(labels)["confidence"].median())
    assert (table["status"] == "low confidence").sum() == 6
    tab.goto(f"file://{labels}.run/summary.html")
    total = re.match(r".* of speech", tab.inner_text("h1 + p"))[0]
    header, *rows = (row.locator("th, td").all_inner_texts() for row in tab.locator("#by-recording tr").all())
    expected = {
        row[0]: (
            row[2],
            ", ".join(f"{name} {cell}" for name, cell in zip(header[3:8], row[3:8], strict=True) if cell != "0%"),
        )
        for row in rows
    }
    with scb_dask.review(labels, no_browser=True) as page:
        tab.goto(page.url)
        wait_for_text(tab, "#recordings", NAMES[0])
        assert f"12 segments · {total}" in tab.inner_text("#size")
        buttons = tab.locator("#recordings button").all()
        cells = [(*button.locator(".row span").all_inner_texts(), button.get_attribute("title")) for button in buttons]
    assert {name: (duration, title) for name, duration, title in cells} == expected


def describe_view(tab):
    selectors = ["#recording", "#where", "#recordings", "#search", "#order", "[aria-pressed=true]"]
    return tab.locator(", ".join([*selectors, ".lane [aria-current=true]"])).evaluate_all(
        "elements => elements.map(element => element.value || element.textContent)"
    )


def wait_for_view(tab, expected):
    wait_until(lambda: describe_view(tab) == expected, seconds=20)


@pytest.mark.services
def test_reload_and_back_restore_each_view(tab, server):
    tab.goto(server.url)
    wait_for_text(tab, "#recording", NAMES[0])
    actions = [
        (lambda: None, "#moments", ""),
        (lambda: tab.click(f"#recordings button:has-text('{NAMES[1]}')"), "#recording", NAMES[1]),
        (lambda: tab.locator(".lane button").last.click(), "#where", NAMES[1]),
        (lambda: tab.select_option("#order", label="Most sadness first"), "#order", ""),
        (lambda: tab.click("#kinds button:has-text('neutral')"), "#kinds [aria-pressed=true]", "neutral"),
        (lambda: tab.locator("#search").press_sequentially("& #"), "#recordings:not(:has-text('third'))", NAMES[1]),
    ]
    views = []
    for action, selector, text in actions:
        action()
        wait_for_text(tab, selector, text)
        tab.wait_for_timeout(500)
        views.append(describe_view(tab))
    assert get_query(tab).keys() == {"recording", "segment", "sort", "moments", "search"}
    tab.reload()
    wait_for_view(tab, views[-1])
    for view in reversed(views[:-1]):
        tab.go_back()
        wait_for_view(tab, view)
    tab.go_forward()
    wait_for_view(tab, views[1])


@pytest.mark.services
def test_arrow_keys_cross_parts_and_reload_keeps_part(tab, server, monkeypatch):
    monkeypatch.setattr(browsing, "SEGMENTS_AT_ONCE", 2)
    tab.goto(server.url)
    wait_for_text(tab, "#recording", "part 1 of 2")
    for key in range(3):
        tab.keyboard.press("ArrowRight")
        tab.wait_for_selector(f".lane [aria-current=true][value='{key}']")
    tab.reload()
    tab.wait_for_selector(".lane [aria-current=true][value='2']")
    tab.click("#earlier")
    wait_for_text(tab, "#recording", "part 1 of 2")
    tab.go_back()
    wait_for_text(tab, "#recording", "part 2 of 2")


@pytest.mark.services
def test_url_with_unknown_values_shows_first_recording(tab, server):
    tab.goto(f"{server.url}?recording=<b>gone.wav&segment=0&part=x&sort=fear&moments=fear")
    wait_for_text(tab, "#absent", "no recording <b>gone.wav")
    assert tab.inner_text("#recording") == NAMES[0] and tab.is_hidden("#trouble")


@pytest.fixture
def speechless_labels(tmp_path):
    for seed in range(2):
        write_wav(tmp_path / f"noise/{seed}.wav", np.random.default_rng(seed).normal(0, 0.05, 48_000))
    scb_dask.label(MODEL, tmp_path / "noise", tmp_path / "labels.csv", segment="speech", quiet=True)
    return tmp_path / "labels.csv"


@pytest.mark.slow
def test_sample_refuses_run_without_speech(speechless_labels, tmp_path):
    with pytest.raises(ScbError, match="no segment"):
        scb_dask.sample(speechless_labels, tmp_path / "answers.csv")
    assert not (tmp_path / "answers.csv").exists()


@pytest.mark.services
def test_pages_describe_run_without_speech(tab, speechless_labels):
    tab.goto(f"file://{speechless_labels}.run/summary.html")
    assert "No speech was labelled" in tab.inner_text("#standing") and tab.locator("#distribution").count() == 0
    assert tab.inner_text("#skipped").count("no speech") == 2
    with scb_dask.review(speechless_labels, no_browser=True) as page:
        tab.goto(page.url)
        wait_for_text(tab, "#moments", "No segment has this label")
        wait_for_text(tab, "#recordings button", "no speech")
        assert tab.inner_text("#size") == "2 recordings · 0 segments · no speech" and tab.is_hidden("#trouble")
