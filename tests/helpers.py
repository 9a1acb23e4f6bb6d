import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import psutil
import pytest

from scb_dask.corpus.synthetic import STYLES, utterance

REPOSITORY = Path(__file__).resolve().parents[1]
SHARED = REPOSITORY.parent / "shared"
needs_shared = pytest.mark.skipif(not (SHARED / "corpora").is_dir(), reason="needs the corpora in ../shared")
LABELS = list(STYLES)
SMALL_GRID = {"features": "IS09", "n": [1, 3], "overlap": 0.4, "classifier": ["svm", "ridge"], "top": 60}
ONE_CANDIDATE = {"features": "IS09", "n": 1, "classifier": "ridge", "top": "all", "c": 10, "gamma": 0.5}


def command(*arguments):
    return [sys.executable, "-m", "scb_dask", *map(str, arguments)]


def scb(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=240, check=False, **options)


@contextmanager
def started(arguments, **options):
    """A process in a group of its own, which is gone when the block ends."""
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    with subprocess.Popen(list(map(str, arguments)), start_new_session=True, text=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def kill_a_worker(process):
    """Of a command's children, only workers listen on a port."""
    children = psutil.Process(process.pid).children(recursive=True)
    workers = [child for child in children if any(link.status == "LISTEN" for link in child.net_connections())]
    assert len(workers) == 2
    workers[0].kill()


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def encode(path, samples, codec, rate, container=None):
    with av.open(str(path), "w", format=container) as output:
        stream = output.add_stream(codec, rate=rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.float32(samples)[None], format="fltp", layout="mono")
        frame.sample_rate, frame.pts, frame.time_base = 16000, 0, Fraction(1, 16000)
        output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path


def recording(count, speaker=3):
    """Utterances between noisy pauses, and each one's (start, end, label)."""
    random, parts, truth, position = np.random.default_rng(0), [], [], 0.0
    for index in range(count):
        pause, label = random.normal(0, 0.002, int(16000 * random.uniform(1, 2))), LABELS[index % len(LABELS)]
        parts += [pause, utterance(label, speaker, 100 + index)]
        position += len(pause) / 16000
        truth.append((position, position + 1.5, label))
        position += 1.5
    return np.concatenate([*parts, pause]).astype(np.float32), truth


def planted(speakers=12, takes=6, classes=3, n=3, width=20, signal=1.0, seed=0):
    """X, y and speakers, with a class effect, a speaker effect and noise."""
    random = np.random.default_rng(seed)
    y = np.tile(np.arange(classes), speakers * takes)
    who = np.repeat(np.arange(speakers), classes * takes)
    centres = signal * np.eye(classes, width)[y] * 2 + 0.5 * random.normal(size=(speakers, width))[who]
    X = centres[:, None] + random.normal(size=(len(y), n + (n > 1), width))
    return X.reshape(len(y), -1).astype(np.float32), y, who


def program(name):
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    assert path, f"{name} is needed on the PATH; .ci/run shows how to install it"
    return path


def certificate(folder):
    """A self-signed certificate for loopback, and its key."""
    cert, key = folder / "cert.pem", folder / "key.pem"
    request = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=scb"]
    subprocess.run(
        [*request, "-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key],
        check=True,
        capture_output=True,
    )
    return cert, key


def small_grid_flags():
    return [part for name, value in SMALL_GRID.items() for part in (f"--{name}", ",".join(map(str, np.ravel(value))))]
