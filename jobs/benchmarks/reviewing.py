"""How soon `scb review` shows a large run, and plays from the end of a long recording. It needs Chromium."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pandas as pd
from harness import EMODB, HERE, made, run_parts, scb, show
from material import clips, samples
from playwright.sync_api import Page, sync_playwright

from scb_dask.audio.clip import RATE
from scb_dask.listening.run import open_run, write_run

MODEL = HERE.parents[1] / "tests/fixtures/model-1/svm.scb"
SEGMENTS, SECONDS = 1_000_000, 3 * 3600
# Of stereo at 44.1 kHz. The second is LAME's -V 2, on FFmpeg's scale.
MP3_OPTIONS = {"128 kbit/s": {"b": "128k"}, "variable rate": {"flags": "+qscale", "global_quality": str(2 * 118)}}
# Milliseconds from a click until the sound is under way, by the browser's own clock.
UNTIL_IT_PLAYS = """button => new Promise(resolve => {
    const began = performance.now();
    document.querySelector("audio").onplaying = () => resolve(performance.now() - began);
    button.click();
})"""


@contextmanager
def reviewed(table: Path) -> Iterator[tuple[Page, float]]:
    """The page of a new server, and when its command was started. The browser was running before."""
    with sync_playwright() as playwright:
        path = os.environ.get("CHROMIUM") or shutil.which("chromium")
        flags = ["--autoplay-policy=no-user-gesture-required"]
        page = playwright.chromium.launch(executable_path=path, args=flags).new_page()
        command, began = [sys.executable, "-m", "scb_dask", "review", str(table), "--no-browser"], time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                page.goto(next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line))))
                yield page, began
            finally:
                server.terminate()


def large_run(scratch: Path, recordings: int) -> Path:
    """A real run's rows, over and over. The recordings themselves are not needed."""
    scb("label", MODEL, *clips(EMODB)["uri"][::10], "--out", small := scratch / f"small-{recordings}.csv")
    run = open_run(str(small))
    real, numbers = run.segments(), np.arange(SEGMENTS) // (SEGMENTS // recordings)
    table = real.iloc[np.arange(SEGMENTS) % len(real)].reset_index(drop=True)
    table["file"] = "calls/" + pd.Series(numbers).astype(str).str.zfill(6) + ".wav"
    table["uri"] = f"{scratch}/" + table["file"]
    offsets = 4.0 * (np.arange(SEGMENTS) % (SEGMENTS // recordings))
    table = table.assign(start=offsets, end=offsets + np.minimum(table["end"], 3.5))
    write_run(scratch / f"{recordings}.csv.run", run.facts, [table])
    return scratch / f"{recordings}.csv"


def opening(scratch: Path) -> None:
    """from starting the command until the page is drawn, for a million segments"""
    for recordings in 1000, 100_000:
        labels = large_run(scratch, recordings)
        with reviewed(labels) as (page, began):
            for part in "#recordings button", "#moments button", ".lane button":
                page.wait_for_selector(part)
            show(f"{recordings:,} recordings: browsing, s", time.perf_counter() - began, most=5)
        scb("sample", labels, "--count", 100, "--out", answers := scratch / f"answers-{recordings}.csv")
        with reviewed(answers) as (page, began):
            page.wait_for_selector("#classes button")
            show(f"{recordings:,} recordings: answering, s", time.perf_counter() - began, most=5)


def long_mp3(name: str) -> Path:
    """Five minutes of speech are encoded, and their frames repeated."""

    def make(path: Path) -> None:
        speech = np.concatenate([samples(uri) for uri in clips(EMODB)["uri"][:120]])
        with av.open(str(path), "w", format="mp3") as output:
            stream = output.add_stream("libmp3lame", rate=44_100, layout="stereo", options=MP3_OPTIONS[name])
            frames = []
            for first in range(0, len(speech), RATE):
                second = av.AudioFrame.from_ndarray(speech[None, first : first + RATE], format="fltp", layout="mono")
                second.sample_rate, second.pts, second.time_base = RATE, first, Fraction(1, RATE)
                frames += map(bytes, stream.encode(second))
            for index in range(SECONDS * 44_100 // 1152 + 10):
                packet = av.Packet(frames[index % len(frames)])
                packet.stream, packet.time_base = stream, Fraction(1, 44_100)
                packet.pts = packet.dts = index * 1152
                output.mux(packet)

    return made(f"three-hours-{name.split()[0]}.mp3", make)


def playing(scratch: Path) -> None:
    """from a click until the sound, for the last seconds of a three-hour MP3 file that the server has not opened yet"""
    for index, name in enumerate(MP3_OPTIONS):
        ends = np.array([SECONDS - 100, SECONDS - 1])
        pd.DataFrame({"file": long_mp3(name), "start": ends - 4, "end": ends}).to_csv(scratch / "ends.csv", index=False)
        scb("label", MODEL, scratch / "ends.csv", "--out", labels := scratch / f"{index}.csv")
        with reviewed(labels) as (page, _):
            page.wait_for_selector(".lane button")
            buttons = page.locator(".lane button")
            show(f"{name}: the first segment, s", buttons.last.evaluate(UNTIL_IT_PLAYS) / 1000, most=0.5)
            show(f"{name}: another, s", buttons.first.evaluate(UNTIL_IT_PLAYS) / 1000, most=0.5)


if __name__ == "__main__":
    run_parts(opening, playing)
