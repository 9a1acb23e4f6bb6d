"""The server of `scb review`, and its two pages in Chromium."""

import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
import psutil
import pytest
import soundfile
from helpers import LABELS, REPOSITORY, command, encode, recording, started

import scb_dask
from scb_dask import ScbError
from scb_dask.audio.clip import RATE, Clip
from scb_dask.corpus.synthetic import write_wav
from scb_dask.listening.review.sound import sound

MODEL = REPOSITORY / "tests/fixtures/model-1/svm.scb"
MARKUP = "<img src=x onerror=document.title='run'>.wav"
COUNT = 6
fetch = build_opener(ProxyHandler({})).open


@pytest.fixture(autouse=True)
def own_state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    signal, turns = recording(4)
    write_wav(folder / MARKUP, signal)
    encode(folder / "faint.mp3", signal / 30, "libmp3lame", 44100)
    rows = [(name, start, end) for name in (MARKUP, "faint.mp3") for start, end, _ in turns]
    pd.DataFrame(rows, columns=["file", "start", "end"]).to_csv(folder / "turns.csv", index=False)
    scb_dask.label(MODEL, folder / "turns.csv", folder / "labels.csv", quiet=True)
    scb_dask.sample(folder / "labels.csv", out=folder / "sample.csv", count=COUNT)
    return folder


@pytest.fixture
def answers(sampled, tmp_path):
    """A table with no answers yet."""
    return shutil.copyfile(sampled / "sample.csv", sampled / f"{tmp_path.name}.csv")


@pytest.fixture
def served(answers):
    with scb_dask.review(answers, no_browser=True) as page:
        yield page


def on_disk(answers):
    return pd.read_csv(answers, keep_default_na=False, dtype=str)["label"].tolist()


def data(page, name, **arguments):
    return json.load(fetch(f"{page.url}data/{name}?{urlencode(arguments)}"))


def send(page, key, after, before=""):
    return json.load(
        fetch(f"{page.url}data/answer", urlencode({"key": key, "before": before, "after": after}).encode())
    )


def refusal(request, *arguments):
    with pytest.raises(HTTPError) as caught:
        request(*arguments)
    with caught.value as error:
        return error.code, error.read().decode()


def keys(page):
    return [segment["key"] for segment in data(page, "sheet")["segments"]]


def test_the_page_learns_nothing_of_the_models_labels(served):
    sheet = data(served, "sheet")
    assert [kind["name"] for kind in sheet["classes"]] == sorted(LABELS) and len(sheet["segments"]) == COUNT
    assert {*sheet["segments"][0]} == {"key", "name", "answer", "start", "end", "channel"}
    assert not any(label in json.dumps(sheet | {"classes": []}) for label in LABELS)
    assert refusal(fetch, f"{served.url}data/timeline")[0] == 404


def test_an_answer_is_on_disk_when_the_reply_comes(served, answers):
    first, second, third = keys(served)[:3]
    assert send(served, first, "ANGER")["saved"] and send(served, second, "=my own")["saved"]
    assert send(served, third, "Not speech")["sheet"]["classes"][-1]["name"] == "=my own"
    assert on_disk(answers)[:4] == ["anger", "'=my own", "not speech", ""]
    assert served.table["label"].tolist()[:2] == ["anger", "=my own"]
    assert send(served, first, "", before="anger")["saved"] and on_disk(answers)[0] == ""
    assert "at most 40" in refusal(send, served, first, "x" * 41)[1]


def test_what_a_spreadsheet_saves_meanwhile_is_kept(served, answers):
    first, second = keys(served)[:2]
    table = pd.read_csv(answers).assign(label=["Sadness", *[""] * (COUNT - 1)], remark="loud")
    table[::-1].to_csv(answers, sep=";", index=False)
    assert not send(served, first, "anger")["saved"] and send(served, second, "neutral")["saved"]
    saved = pd.read_csv(answers, sep=";")
    assert saved["label"].tolist()[-2:] == ["neutral", "Sadness"] and set(saved["remark"]) == {"loud"}
    assert send(served, first, "anger", before="sadness")["saved"]


def test_only_the_token_and_only_the_tables_segments_give_audio(served, answers, sampled):
    address, key = urlsplit(served.url), keys(served)[0]
    listening = [link.laddr for link in psutil.Process().net_connections() if link.status == "LISTEN"]
    assert [ip for ip, port in listening if port == address.port] == ["127.0.0.1"]
    for path in "", "wrong/", "wrong/data/sheet", f"wrong/audio/{key}", f"audio/{key}":
        assert refusal(fetch, f"http://{address.netloc}/{path}")[0] == 403
    assert fetch(f"{served.url}audio/{key}").read(4) == b"RIFF"
    assert refusal(fetch, f"{served.url}audio/0")[0] == refusal(fetch, f"{served.url}server.py")[0] == 404
    write_wav(other := sampled / "private.wav", recording(4)[0])
    table = pd.read_csv(answers)
    table.loc[0, "file"] = str(other)
    table.to_csv(answers, index=False)
    assert len(keys(served)) == COUNT - 1
    with scb_dask.review(answers, no_browser=True) as again:
        assert "Left out 1 row that the labels lack: 2." in again.text and again.url == served.url


def test_bad_input_is_refused_in_one_line(sampled, answers, tmp_path):
    with pytest.raises(ScbError, match="does not exist"):
        scb_dask.review(tmp_path / "none.csv")
    with pytest.raises(ScbError, match="scb sample"):
        scb_dask.review(sampled / "turns.csv")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ScbError, match="Give another --port"):
        scb_dask.review(answers, port=taken.getsockname()[1])


def test_a_token_is_not_used_again_once_another_program_has_had_its_port(answers):
    with scb_dask.review(answers, no_browser=True) as page:
        first = urlsplit(page.url)
    with socket.create_server(("127.0.0.1", first.port)), scb_dask.review(answers, no_browser=True) as page:
        assert urlsplit(page.url).path != first.path
    with scb_dask.review(answers, no_browser=True) as page:
        assert urlsplit(page.url).path != first.path


def test_a_token_is_private_and_expires(answers, tmp_path):
    with scb_dask.review(answers, no_browser=True) as page:
        first = urlsplit(page.url)
    (kept,) = (tmp_path / "state/scb-dask/review").iterdir()
    assert kept.stat().st_mode & 0o077 == 0
    os.utime(kept, (0, 0))
    with scb_dask.review(answers, no_browser=True) as page:
        assert urlsplit(page.url).path != first.path and urlsplit(page.url).port == first.port


def test_a_segment_is_played_from_its_own_channel_at_a_comfortable_level(tmp_path):
    time = np.arange(10 * RATE) / RATE
    tones = np.stack([0.9 * np.sin(2 * np.pi * 300 * time), 0.002 * np.sin(2 * np.pi * 700 * time)], axis=1)
    soundfile.write(path := tmp_path / "call.flac", tones, RATE)
    for channel, pitch in (1, 300), (2, 700):
        played = soundfile.read(io.BytesIO(sound(Clip(str(path), 2, 3, channel)).wav))[0]
        assert len(played) == RATE and np.abs(np.fft.rfft(played)).argmax() == pitch
        assert played.std() == pytest.approx(0.125, rel=0.05)
    wider = sound(Clip(str(path), 2, 7), around=4)
    assert wider.lead == 2 and soundfile.info(io.BytesIO(wider.wav)).duration == 10
    with pytest.raises(ScbError, match=r"Cannot play .*call\.flac: no such track"):
        sound(Clip(str(path), 2, 3, track=2))


def test_browsing_finds_recordings_timelines_and_the_strongest_moments(sampled):
    labels = pd.read_csv(sampled / "labels.csv")
    with scb_dask.review(sampled / "labels.csv", no_browser=True) as page:
        classes = [kind["name"] for kind in data(page, "run")["classes"]]
        (found,) = data(page, "recordings", search="FAINT")["recordings"]
        assert found["name"] == "faint.mp3" and sum(found["seconds"]) == pytest.approx(6, abs=0.01)
        segments = data(page, "timeline", recording=found["id"])["segments"]
        assert [classes[segment["label"]] for segment in segments] == labels["label"][4:].tolist()
        for position, name in enumerate(classes):
            expected = labels["confidence"][labels["label"] == name].sort_values(ascending=False).tolist()
            assert [moment["confidence"] for moment in data(page, "strongest", **{"class": position})] == expected
        assert refusal(fetch, f"{page.url}audio/8")[0] == 404
        assert "no such recording" in refusal(fetch, f"{page.url}data/timeline?recording=2")[1]


@contextmanager
def running(table):
    """The command, and the address that it prints."""
    with started(command("review", table, "--no-browser"), stdout=subprocess.PIPE) as process:
        yield process, next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))


def reads(tab, part, text):
    tab.locator(part).filter(has_text=text).wait_for()


def hear(tab):
    """Wait until sound reaches the speakers, and return its length."""
    return tab.evaluate("""async () => {
        const audio = document.querySelector("audio");
        if (!window.meter) {
            const context = new AudioContext();
            window.meter = context.createAnalyser();
            context.createMediaElementSource(audio).connect(meter).connect(context.destination);
        }
        const samples = new Float32Array(meter.fftSize);
        for (const began = Date.now(); Date.now() - began < 15000; await new Promise(done => setTimeout(done, 10))) {
            meter.getFloatTimeDomainData(samples);
            if (!audio.paused && audio.currentTime > 0.05 && Math.max(...samples) > 0.05) return audio.duration;
        }
        throw new Error("nothing was heard");
    }""")


def answer(tab, key, number):
    reads(tab, "#position", f"segment {number}")
    tab.keyboard.press("Space")
    hear(tab)
    tab.keyboard.press(key)


@pytest.mark.services
def test_a_listener_answers_by_keyboard_and_undoes(tab, served, answers):
    requests, names = [], set()
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(served.url)
    answer(tab, "1", 1)
    reads(tab, "#count", f"1 of {COUNT}")
    assert on_disk(answers)[:2] == ["anger", ""]
    tab.keyboard.press("u")
    reads(tab, "#count", f"0 of {COUNT}")
    assert on_disk(answers)[0] == "" and hear(tab) == pytest.approx(1.5, abs=0.01)
    tab.keyboard.press("c")
    tab.wait_for_function("() => document.querySelector('audio').duration > 6")
    for number, key in enumerate(["4", "x", "n", "+", "5", "3"], 1):
        answer(tab, key, number)
        names.add(tab.inner_text("#where").partition(" · ")[0])
        if key == "+":
            tab.keyboard.type("<b>unsure 1\n")
    reads(tab, "#finished", "needs 20 answers with a class, and there are 4. Next: scb sample")
    assert on_disk(answers) == ["sadness", "can't tell", "not speech", "<b>unsure 1", "<b>unsure 1", "neutral"]
    assert names == {MARKUP, "faint.mp3"} and tab.locator("img, b").count() == 0
    assert all(url.startswith((served.url, "blob:")) for url in requests)


@pytest.mark.services
def test_the_open_page_goes_on_after_the_server_was_killed(tab, answers):
    with running(answers) as (process, url):
        tab.goto(url)
        answer(tab, "1", 1)
        reads(tab, "#position", "segment 2")
        hear(tab)
        process.kill()
        reads(tab, "#trouble", "Run the same command again")
    tab.keyboard.press("2")
    reads(tab, "#trouble", "will be saved then")
    assert on_disk(answers)[:2] == ["anger", ""] and tab.inner_text("#position") == "segment 2"
    with running(answers) as (process, _):
        answer(tab, "3", 3)
        reads(tab, "#count", f"3 of {COUNT}")
        assert on_disk(answers)[:4] == ["anger", "happiness", "neutral", ""] and tab.is_hidden("#trouble")
        process.send_signal(signal.SIGINT)
        assert f"3 of {COUNT}" in process.stdout.read() and process.wait(30) == 0


@pytest.mark.services
def test_answers_that_a_spreadsheet_saved_over_are_restored(tab, served, answers):
    older = pd.read_csv(answers).assign(label=[*[""] * (COUNT - 1), "sadness"])
    tab.goto(served.url)
    answer(tab, "1", 1)
    reads(tab, "#count", f"1 of {COUNT}")
    older.to_csv(answers, index=False)
    reads(tab, "#count", f"2 of {COUNT}")
    assert on_disk(answers) == ["anger", *[""] * (COUNT - 2), "sadness"]


@contextmanager
def tunnel(port):
    """Another local port that leads to this one, as `ssh -L` makes."""

    def pass_on(source, target):
        with suppress(OSError):
            while content := source.recv(2**16):
                target.sendall(content)
            target.shutdown(socket.SHUT_RDWR)

    class Forward(BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as far:
                threading.Thread(target=pass_on, args=[far, self.request], daemon=True).start()
                pass_on(self.request, far)

    with ThreadingTCPServer(("127.0.0.1", 0), Forward) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@pytest.mark.services
def test_a_narrow_page_works_through_a_tunnel(tab, served, answers):
    address = urlsplit(served.url)
    tab.set_viewport_size({"width": 360, "height": 700})
    with tunnel(address.port) as port:
        tab.goto(f"http://localhost:{port}{address.path.rstrip('/')}")
        answer(tab, "2", 1)
        reads(tab, "#count", f"1 of {COUNT}")
    assert on_disk(answers)[0] == "happiness" and tab.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.services
@pytest.mark.parametrize("width", [1280, 360])
def test_browsing_plays_any_segment(tab, sampled, width):
    labels = pd.read_csv(sampled / "labels.csv")
    tab.set_viewport_size({"width": width, "height": 700})
    with scb_dask.review(sampled / "labels.csv", no_browser=True) as page:
        tab.goto(page.url)
        reads(tab, "#recording", MARKUP)
        tab.click("#recordings button:has-text('faint.mp3')")
        reads(tab, "#recording", "faint.mp3")
        for row in 4, 5:
            tab.keyboard.press("ArrowRight")
            reads(tab, "#where", f"faint.mp3 · 0:{int(labels['start'][row]):02}")
            assert hear(tab) == pytest.approx(1.5, abs=0.01) and tab.inner_text("#playing b") == labels["label"][row]
        tab.click(f"#kinds button:has-text('{labels['label'][0]}')")
        tab.click("#moments button[value='0']")
        reads(tab, "#recording", MARKUP)
        assert hear(tab) and tab.get_attribute(".lane [aria-current=true]", "value") == "0"
    assert tab.locator("img").count() == 0 and tab.evaluate("document.documentElement.scrollWidth") <= width
