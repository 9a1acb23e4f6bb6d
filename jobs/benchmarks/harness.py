"""What the benchmarks share: time whole commands, and print figures beside their targets."""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

HERE = Path(__file__).resolve().parent
SHARED = Path(os.environ.get("SCB_SHARED", HERE.parents[2] / "shared"))
EMODB = Path(os.environ.get("SCB_EMODB", SHARED / "corpora/emodb")).resolve()
RAVDESS = SHARED / "corpora/ravdess"
CREMA_D = SHARED / "corpora/crema-d/clips.csv"
FOLDS = SHARED / "corpora/folds"
# Generated inputs, and the stores of runs that are not timed, stay here from one benchmark to the next.
KEPT = Path(os.environ.get("SCB_KEPT", Path(tempfile.gettempdir(), "scb-benchmarks")))
FIRST_RELEASE = "ec02149"
CORES = 2
WORKERS = ("--workers", CORES)
# Trimmed audio is shorter, so a ratio against other software on the same audio needs this.
AS_IT_IS = ("--prepare", "none")
# Shorter jobs are mostly the start of Python and the workers.
LONG_SECONDS, MOST_OUTSIDE = 120, 15

misses: list[str] = []


class Timing(NamedTuple):
    seconds: float
    # In MB: of the largest process, and of the first, which holds the client and the scheduler.
    peak: float
    client_peak: float
    # Processor time inside openSMILE, ONNX Runtime and scikit-learn's fits, divided by the cores.
    floor: float
    output: str


def peak_megabytes(pid: int) -> float:
    """From Linux's own count. getrusage would include the peak of the benchmark that started the command."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 2**10


def timed(*command: object) -> Timing:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryDirectory() as floor:
        path = os.pathsep.join(filter(None, [str(HERE / "floor"), os.environ.get("PYTHONPATH")]))
        measuring = {"PYTHONPATH": path, "FLOOR_FOLDER": floor} if any("scb_dask" in str(a) for a in command) else {}
        began, peaks = time.perf_counter(), dict[int, float]()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, env=os.environ | measuring)
        (waiter := threading.Thread(target=process.wait)).start()
        while waiter.is_alive():
            with suppress(psutil.Error, OSError, TypeError):
                for member in process, *psutil.Process(process.pid).children(recursive=True):
                    peaks[member.pid] = peak_megabytes(member.pid)
            # Looking costs the cores a few milliseconds, so a long run is looked at less often.
            waiter.join(min(0.02 + (time.perf_counter() - began) / 20, 1))
        seconds = time.perf_counter() - began
        output.seek(0)
        if process.returncode:
            raise SystemExit(f"{command} failed:\n{output.read()}")
        inside = sum(float(path.read_text() or 0) for path in Path(floor).iterdir())
        return Timing(seconds, max(peaks.values()), peaks[process.pid], inside / CORES, output.read())


def scb(*arguments: object) -> Timing:
    return timed(sys.executable, "-m", "scb_dask", *arguments)


def plain(*arguments: object) -> Timing:
    return timed(sys.executable, HERE / "plain.py", *arguments, "--processes", CORES)


def made(name: str, make: Callable[[Path], object]) -> Path:
    """A kept file or folder, which `make` writes on first use."""
    if not (path := KEPT / name).exists():
        make(unfinished := path.with_name(f"unfinished-{name}"))
        unfinished.rename(path)
    return path


def first_release(*arguments: object) -> Timing:
    """Its command, from the repository's history. With Whisper it needs transformers and beautifulsoup4."""

    def unpack(folder: Path) -> None:
        archive = folder.with_suffix(".zip")
        timed("git", "-C", HERE.parents[1], "archive", "--output", archive, FIRST_RELEASE, "scb_dask")
        timed(sys.executable, "-m", "zipfile", "--extract", archive, folder)
        timed(sys.executable, "-m", "compileall", folder)

    folder = made(FIRST_RELEASE, unpack)
    # It gets a cache of its own, as it would mistake today's partial download for the whole model.
    variables = f"PYTHONPATH={folder}", f"HF_HOME={folder}/hub"
    return timed("env", "-C", folder, *variables, sys.executable, "-m", "scb_dask", *arguments)


def summary(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "summary.json").read_bytes())


def show(name: str, value: float, least: float | None = None, most: float | None = None) -> None:
    bounds = [f"at least {least:g}"] if least is not None else []
    bounds += [f"at most {most:g}"] if most is not None else []
    # NaN meets no target.
    is_met = (least is None or value >= least) and (most is None or value <= most)
    print(f"{name:<84}{value:>10.3f}  {', '.join(bounds)}{'' if is_met else '  MISSED'}", flush=True)
    if not is_met:
        misses.append(name)


def show_timing(name: str, timing: Timing) -> None:
    outside = 100 * (1 - timing.floor / timing.seconds)
    figures = f"{timing.seconds:7.1f} s  floor {timing.floor:7.1f} s  outside {outside:3.0f}%  {timing.peak:5.0f} MB"
    print(f"{name:<56}{figures}", flush=True)
    if timing.seconds > LONG_SECONDS:
        show(f"{name}: outside the floor, %", outside, most=MOST_OUTSIDE)


def run_parts(*parts: Callable[[Path], None]) -> None:
    """Run the parts that the command line names, or all of them. Each gets an empty folder. A miss is a failure."""
    by_name = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - by_name.keys():
        raise SystemExit(f"Unknown part {unknown.pop()}. Choose from: {', '.join(by_name)}.")
    KEPT.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[1:] or by_name:
        print(f"\n{name}: {by_name[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            by_name[name](Path(folder))
    if misses:
        raise SystemExit(f"Missed: {'; '.join(misses)}")
