"""A study that is past a limit is refused before the slow imports."""

import subprocess
import sys

import psutil
import pytest
from helpers import started

from scb_dask.corpus.synthetic import utterance, write_wav

pytestmark = pytest.mark.slow
SLOW_LIBRARIES = {"sklearn", "scipy", "zarr", "distributed", "matplotlib"}


def join_range(count):
    return ",".join(map(str, range(1, count + 1)))


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("limits")
    for index in range(200):
        write_wav(directory / f"{index}.wav", utterance("anger", 0, 0, 0.2))
    for class_count in 100, 101:
        rows = "".join(f"{index}.wav,class{index % class_count}\n" for index in range(200))
        (directory / f"{class_count}.csv").write_text(f"file,label\n{rows}")
    return directory


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("search 101.csv --out o", "limit is 100 classes"),
        ("compare 101.csv --out o", "limit is 100 classes"),
        ("train 101.csv --out m.scb", "limit is 100 classes"),
        ("search 100.csv --out o --n 400,500", "sub-clips over all its cells"),
        ("extract 100.csv --store s --n 400,500", "sub-clips over all its cells"),
        (f"search 100.csv --out o --top {join_range(200)} --c {join_range(100)}", "10,000 candidates"),
        (f"search 100.csv --out o --top {join_range(200)} --c 1", "x 100 classes is past the limit"),
    ],
    ids=lambda value: value[:40],
)
def test_limit_is_refused_without_slow_imports(working_directory, arguments, message):
    script = "import sys, scb_dask.cli; scb_dask.cli.main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, *arguments.split()]
    result = subprocess.run(command, cwd=working_directory, capture_output=True, text=True, check=True)
    assert message in result.stderr
    assert not SLOW_LIBRARIES & set(result.stdout.split())


@pytest.mark.skipif(sys.platform != "linux", reason="the fork server is used only on Linux")
def test_fork_server_does_not_outlive_a_refused_command():
    """A caller that captures the output would wait for it."""
    script = """
from multiprocessing import forkserver
from scb_dask.cluster.head_start import start_fork_server
start_fork_server("scb_dask.workflows.search")
print(forkserver._forkserver._forkserver_pid, flush=True)
input()
"""
    with started([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        server = psutil.Process(int(process.stdout.readline()))
        server.suspend()  # As if its imports took forever.
        assert process.communicate("\n", timeout=20)[0] == ""
