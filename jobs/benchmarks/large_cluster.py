"""Labeling on hundreds of workers, simulated on one machine.

The scheduler, the client, the Dask workers and their connections are real, and so are the listing of files, the plan,
the journal and the outputs. Decoding, the encoder and the prediction are replaced by a sleep of their measured length.
"""

import json
import os
import pickle
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import numpy as np
import soundfile
from harness import EMODB, HERE, made, run_parts, show, timed
from labeling_speed import whisper_model
from material import clips, samples

from scb_dask.audio.clip import RATE, Clip
from scb_dask.labeling.cutting import Cutter, Part
from scb_dask.labeling.segmenting import Segmenter
from scb_dask.method.blocks import InMemory
from scb_dask.model.file import read_model
from scb_dask.model.prediction import predict

DISTINCT_CLIPS, FILES_PER_FOLDER = 20, 1000
MILLION = 1_000_000
JOB_SECONDS = 600
WORKERS_PER_PROCESS = 125


def _million_files(clip_seconds: int) -> Path:
    """Links to a few clips that are joined from EmoDB's."""

    def make(folder: Path) -> None:
        speech, size = np.concatenate([samples(uri) for uri in clips(EMODB)["uri"][:200]]), clip_seconds * RATE
        for index in range(MILLION):
            path = f"{folder}/{index // FILES_PER_FOLDER}/{index}.wav"
            if not index % FILES_PER_FOLDER:
                os.makedirs(os.path.dirname(path))
            if index < DISTINCT_CLIPS:
                soundfile.write(path, speech[index * size :][:size], RATE)
            else:
                os.link(f"{folder}/0/{index % DISTINCT_CLIPS}.wav", path)

    return made(f"million-files-{clip_seconds}", make)


def _record_real_work(archive: Path, recorded: Path) -> float:
    """Save what it gives for a file, and return the processor seconds that it takes."""
    model, times = read_model(str(whisper_model("whisper-small"))), []
    segmenter = Segmenter(Cutter(model.audio), model.sets, model.recipe.cell, "cpu")
    for index in range(DISTINCT_CLIPS):
        began = time.thread_time()
        segmented = segmenter(Part(Clip(f"{archive}/0/{index}.wav")))
        predicted = predict(model, InMemory(segmented.features[0]), for_adapting=True)
        times.append(time.thread_time() - began)
    recorded.write_bytes(pickle.dumps((median(times), segmented, predicted)))
    return median(times)


def _simulate(scratch: Path, workers: int, inputs: Path, recorded: Path) -> tuple[dict, float]:
    """The figures of `simulated.client`, and its peak memory in MB."""
    most_sockets = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_sockets, most_sockets))
    script, address = [sys.executable, HERE / "simulated.py"], scratch / "address"
    with ThreadPoolExecutor() as pool, ExitStack() as processes:
        running = pool.submit(timed, *script, "client", workers, whisper_model("whisper-small"), inputs, scratch)
        while not running.done() and not (address.exists() and address.read_text().endswith("\n")):
            time.sleep(0.2)
        for _ in range(0 if running.done() else workers // WORKERS_PER_PROCESS):
            command = [*script, "workers", address.read_text().strip(), str(WORKERS_PER_PROCESS), recorded]
            processes.callback(processes.enter_context(subprocess.Popen(command)).kill)
        timing = running.result()
    print(timing.output, end="")
    return json.loads((scratch / "figures.json").read_text()), timing.client_peak


def _busy(scratch: Path, workers: int, clip_seconds: int, files: int | None, least_busy: float | None) -> None:
    """With no number of `files`, there are as many as give each worker JOB_SECONDS of work."""
    archive, inputs = _million_files(clip_seconds), scratch / "archive"
    each = _record_real_work(archive, scratch / "recorded")
    show("whisper-small, times real time on one core", clip_seconds / each)
    files = files or min(int(round(workers * JOB_SECONDS / each, -3)), MILLION)
    inputs.mkdir()
    for number in range(files // FILES_PER_FOLDER):
        (inputs / str(number)).symlink_to(archive / str(number))
    figures, megabytes = _simulate(scratch, workers, inputs, scratch / "recorded")
    seconds, tasks = figures["seconds"], figures["tasks"]
    show("files labelled", figures["labelled"], least=files)
    show("hours of audio", files * clip_seconds / 3600)
    show("the whole call, s", seconds)
    show("tasks", len(tasks))
    show("the longest, s", max(tasks), most=60)
    show("the workers' time in tasks, %", 100 * sum(tasks) / workers / seconds, least=least_busy)
    show("their time on audio alone, %", 100 * files * each / workers / seconds)
    show("client and scheduler: share of a core, %", 100 * figures["processor"] / seconds)
    show("the same with idle workers, %", 100 * figures["idle"])
    show("client and scheduler, MB", figures["megabytes"], most=1000)
    show("the same with the cluster's shutdown, MB", megabytes)


def five_hundred(scratch: Path) -> None:
    """workers, with ten minutes of work for each, in files of 18 s"""
    _busy(scratch, 500, 18, None, least_busy=90)


def thousand(scratch: Path) -> None:
    """workers, with a million files of 12 s"""
    _busy(scratch, 1000, 12, MILLION, least_busy=None)


if __name__ == "__main__":
    run_parts(five_hundred, thousand)
