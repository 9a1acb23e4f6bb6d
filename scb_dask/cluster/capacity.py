"""How many local workers a user may ask for. It is checked before Dask is imported."""

import os

from scb_dask.errors import ScbError

MOST_WORKERS_PER_CORE = 16
# About what a worker takes before it does any work.
IDLE_WORKER_BYTES = 250 * 10**6


def most_local_workers() -> int:
    most = MOST_WORKERS_PER_CORE * (os.process_cpu_count() or 1)
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        most = min(most, memory // IDLE_WORKER_BYTES)
    return most


def refuse_too_many_workers(workers: int | None) -> None:
    if workers and workers > most_local_workers():
        raise ScbError(
            f"--workers: {workers:,} is past this machine's limit of {most_local_workers():,} "
            f"({MOST_WORKERS_PER_CORE} for each core, and {IDLE_WORKER_BYTES // 10**6} MB of memory for each worker). "
            "Ask for fewer, or use more machines with --cluster."
        )
