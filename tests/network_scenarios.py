"""Commands that test_network_isolation.py traces: python network_scenarios.py SCENARIO CORPUS_TABLE

This script imports nothing from scb_dask, so the commands inherit no opt-out variable from it.
"""

import re
import signal
import subprocess
import sys
from urllib.request import urlopen

SCB, DASK = [sys.executable, "-m", "scb_dask"], [sys.executable, "-m", "dask"]
TIMEOUT_SECONDS = 60


def run_on_workers(*arguments):
    result = subprocess.run([*SCB, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0 and "Dashboard: " in result.stderr, result.stderr


def load_review_page(table):
    with subprocess.Popen([*SCB, "review", table, "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(match[0] for line in server.stdout if (match := re.search(r"http://\S+/", line)))
            with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
                assert b"<html" in response.read()
        finally:
            server.send_signal(signal.SIGTERM)
            server.communicate(timeout=TIMEOUT_SECONDS)


def run_local_cluster(corpus):
    grid = ["--features", "general+IS09", "--n", "1", "--classifier", "ridge", "--top", "all"]
    run_on_workers("search", corpus, "--out", "run", *grid, "--workers", "2")
    run_on_workers("label", "general", corpus, "--segment", "speech", "--out", "labels.csv", "--workers", "2")
    load_review_page("labels.csv")


def run_existing_scheduler(corpus):
    options = ["--scheduler-file", "scheduler.json", "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    with (
        subprocess.Popen([*DASK, "scheduler", *options]) as scheduler,
        subprocess.Popen([*DASK, "worker", *options, "--nthreads", "1", "--no-nanny", "--no-dashboard"]) as worker,
    ):
        try:
            run_on_workers("label", "general", corpus, "--out", "labels.csv", "--scheduler", "127.0.0.1:8786")
        finally:
            worker.kill()
            scheduler.kill()


if __name__ == "__main__":
    {"local_cluster": run_local_cluster, "existing_scheduler": run_existing_scheduler}[sys.argv[1]](sys.argv[2])
