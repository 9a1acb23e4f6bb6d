"""Import what local workers need once, while the command is still importing its own modules."""

import atexit
import os
import signal
import sys
from contextlib import suppress
from functools import cache
from multiprocessing import forkserver

# Dask's default hands every freed array back to the system, and a quarter of a search goes to page faults.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(128 * 2**20), "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20)}
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
# At Python's default, much of an import's time goes to looking for garbage.
GC_THRESHOLD = 20_000
# The last freezes what the others imported.
MODULES = ["scb_dask.cluster.tasks", "scb_dask.features.smile", "onnx", "onnxruntime", "scb_dask.cluster.worker_setup"]


@cache
def start_fork_server(workflow_module: str) -> None:
    """Workers are then forked from it. It keeps the environment of this moment, so this suits only one command."""
    if sys.platform != "linux":
        return
    afterwards = dict(os.environ)
    os.environ.update(ALLOCATOR | ONE_THREAD, PYTHONSAFEPATH="1")
    forkserver.set_forkserver_preload([workflow_module, *MODULES])
    with suppress(OSError):  # A long TMPDIR leaves no room for its socket's name. Workers then start as usual.
        forkserver.ensure_running()
        atexit.register(_stop_fork_server)
        afterwards["DASK_DISTRIBUTED__WORKER__MULTIPROCESSING_METHOD"] = "forkserver"
    os.environ.clear()
    os.environ.update(afterwards)


def _stop_fork_server() -> None:
    """The server holds this command's stdout and stderr, and notices its exit only after the last of its imports."""
    # multiprocessing has no public way to stop it, and its private one waits for those imports too.
    if pid := getattr(forkserver._forkserver, "_forkserver_pid", None):  # type: ignore[attr-defined]
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
