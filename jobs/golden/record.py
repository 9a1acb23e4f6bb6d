"""Record scenarios into the working directory: `record.py TREE INPUTS NAME...`. check.py sets up the environment."""

import logging
import pkgutil
import sys
import tomllib
from pathlib import Path

from distributed import Client, LocalCluster
from scenarios import SCENARIOS
from session import Session

import scb_dask

# Batch sizes and a store's padding depend on this, so it does not follow the machine's core count.
WORKER_COUNT = 2


def record_scenarios(tree: Path, input_directory: Path, names: list[str]) -> None:
    if not Path(scb_dask.__file__).is_relative_to(tree):
        raise SystemExit(f"scb_dask was imported from {scb_dask.__file__}, which is outside {tree}.")
    project = tomllib.loads((tree / "pyproject.toml").read_text())["project"]
    entry_point = pkgutil.resolve_name(project["scripts"]["scb"])
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with (
        LocalCluster(n_workers=WORKER_COUNT, threads_per_worker=1, memory_limit=0, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        session = Session(SCENARIOS, input_directory, Path.cwd(), entry_point, client)
        for name in names:
            session.run_scenario(name)


if __name__ == "__main__":
    record_scenarios(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
