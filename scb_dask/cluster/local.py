"""A cluster of processes on this machine."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from typing import Any

import dask
import dask.system
import distributed
import distributed.system
from distributed.utils import silence_logging_cmgr

from scb_dask.settings import Computing

MEMORY_PER_WORKER = 2 * 2**30
LOOPBACK = "127.0.0.1"


def allotted_workers() -> int:
    """Dask reads container limits and CPU affinity. Slurm may state its allotment only in the environment."""
    variables = os.environ
    cores = dask.system.CPU_COUNT
    cores = min(cores, int(variables.get("SLURM_CPUS_PER_TASK") or variables.get("SLURM_CPUS_ON_NODE") or cores))
    megabytes = int(variables.get("SLURM_MEM_PER_NODE", 0)) or cores * int(variables.get("SLURM_MEM_PER_CPU", 0))
    memory = min(distributed.system.MEMORY_LIMIT, megabytes * 2**20 or sys.maxsize)
    return max(min(cores, memory // MEMORY_PER_WORKER), 1)


def dashboard_options(settings: Computing) -> dict[str, Any]:
    """A scheduler serves HTTP even with no dashboard, and on every interface unless it is given a host."""
    if settings.dashboard == "off":
        return {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    host, _, port = settings.dashboard.rpartition(":")
    return {"dashboard": True, "dashboard_address": f"{host or LOOPBACK}:{port}"}


@contextmanager
def local_cluster(settings: Computing) -> Iterator[distributed.LocalCluster]:
    # The cluster's own silence ends a moment before its last messages to the workers fail.
    with _main_not_imported_again(), silence_logging_cmgr(logging.CRITICAL):
        cluster = distributed.LocalCluster(
            n_workers=settings.workers or allotted_workers(),
            threads_per_worker=1,
            host=LOOPBACK,
            # Tasks hold no results to spill, so a limit could only pause a worker for good.
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            scheduler_kwargs=dashboard_options(settings),
            preload=["scb_dask.cluster.worker_setup"],
        )
        try:
            yield cluster
        finally:
            # Every write is atomic, so there is nothing to wait for in a task that is still running.
            for nanny in list(cluster.workers.values()):
                nanny.status = distributed.Status.closing_gracefully
                if nanny.process and nanny.process.is_alive():
                    cluster.sync(nanny.process.process.kill)
            cluster.close()


@contextmanager
def _main_not_imported_again() -> Iterator[None]:
    """A spawned worker would run the user's script again, unless the script's module is named `__main__`."""
    main = sys.modules["__main__"]
    original = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = original
