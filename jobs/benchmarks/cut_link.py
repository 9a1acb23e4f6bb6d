"""A labeling job whose workers have network namespaces of their own, while one of them loses its link.

It needs Linux, root, `ip` and `unshare`. All its addresses exist only inside the namespaces that it makes.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
from harness import EMODB, made, run_parts, show
from material import clips, joined

SCHEDULER = "10.9.0.1"
# Dask gives up a silent connection after 30 s. So one worker comes back to its tasks, and one has lost them.
CUT_SECONDS = 10, 45
RECORDINGS = 6


def _run(command: str) -> None:
    subprocess.run(command.split(), check=True)


def _wait_until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not holds():
        if time.monotonic() > deadline:
            raise SystemExit("The cluster did not come up.")
        time.sleep(0.1)


@contextmanager
def _started(*command: object) -> Iterator[subprocess.Popen]:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **quiet) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def _cluster(file: Path) -> Iterator[None]:
    """Worker n's link to the scheduler's bridge is called `linkn`."""
    dask, dashboard = [sys.executable, "-m", "dask"], ["--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as running:
        for command in "link add bridge0 type bridge", f"addr add {SCHEDULER}/24 dev bridge0", "link set bridge0 up":
            _run(f"ip {command}")
        running.callback(_run, "ip link delete bridge0")
        running.enter_context(_started(*dask, "scheduler", "--host", SCHEDULER, "--scheduler-file", file, *dashboard))
        for number in 2, 3:
            holder = running.enter_context(_started("unshare", "--net", "sleep", "infinity")).pid
            _wait_until(lambda holder=holder: psutil.Process(holder).name() == "sleep")
            _run(f"ip link add link{number} type veth peer name eth0 netns {holder}")
            running.callback(_run, f"ip link delete link{number}")
            _run(f"ip link set link{number} master bridge0 up")
            inside, host = f"nsenter --target {holder} --net", f"10.9.0.{number}"
            for command in f"addr add {host}/24 dev eth0", "link set eth0 up", "link set lo up":
                _run(f"{inside} ip {command}")
            worker = [*dask, "worker", "--scheduler-file", file, "--host", host, "--nthreads", 1, *dashboard]
            running.enter_context(_started(*inside.split(), *worker))
        yield


def _recordings(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for index in range(RECORDINGS):
        joined(folder / f"{index}.wav", clips(EMODB)["uri"].sample(frac=0.7, random_state=index))


def _label(folder: Path, cut_seconds: float) -> dict[str, bytes]:
    """The files that the job writes."""
    folder.mkdir()
    out, file = folder / "labels.csv", folder / "scheduler.json"
    command = [sys.executable, "-m", "scb_dask", "label", "general", EMODB, made("cut-link", _recordings)]
    with _cluster(file):
        _wait_until(file.exists)
        options = ["--out", out, "--scheduler", file, "--verbose"]
        with subprocess.Popen([*command, *options], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as job:
            if cut_seconds:
                _wait_until(lambda: len(list(folder.glob("*.run/work/*/done/*.jsonl"))) >= 6)
                _run("ip link set link2 down")
                time.sleep(cut_seconds)
                show("jobs that were still running when the link came back", job.poll() is None, least=1)
                _run("ip link set link2 up")
            log = job.communicate()[0]
    if job.returncode:
        raise SystemExit(log)
    print("Workers over time:", *(line.split()[-1] for line in log.splitlines() if "Worker threads" in line))
    written = [out, *folder.glob("*.run/shares/*"), folder / "labels.csv.run/summary.html"]
    return {path.name: path.read_bytes() for path in written}


def cut_link(scratch: Path) -> None:
    """`general` on EmoDB's clips and on long recordings of them"""
    os.unshare(os.CLONE_NEWNET)
    _run("ip link set lo up")
    expected = _label(scratch / "undisturbed", 0)
    show("rows", expected["labels.csv"].count(b"\n") - 1)
    for seconds in CUT_SECONDS:
        found = _label(scratch / str(seconds), seconds)
        differing = sum(found.get(name) != content for name, content in expected.items())
        show(f"cut for {seconds} s: of {len(expected)} outputs, those that differ in any byte", differing, most=0)


if __name__ == "__main__":
    run_parts(cut_link)
