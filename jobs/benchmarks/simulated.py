"""The processes of a simulated cluster. `large_cluster.py` starts them, and says what is real in it."""

import asyncio
import copy
import json
import logging
import os
import pickle
import sys
import time
from pathlib import Path

import dask
import numpy as np
from distributed import Client, LocalCluster, SchedulerPlugin, Worker
from harness import peak_megabytes

import scb_dask
from scb_dask.cluster.connect import OWN_CLUSTER
from scb_dask.labeling import job, segmenting

# A real worker spends this on a node of its own.
NO_MONITORS = {
    "distributed.admin.tick.interval": "1h",
    "distributed.admin.tick.cycle": "1h",
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.worker.memory.monitor-interval": "1h",
}


def workers(address: str, count: str, recorded: str) -> None:
    """Dask workers in one process. In place of its work on audio, each sleeps and gives what the real work gave."""
    seconds, segmented, predicted = pickle.loads(Path(recorded).read_bytes())

    def segment(self: object, part: object) -> segmenting.Segmented:
        time.sleep(seconds)
        return segmenting.Segmented(copy.deepcopy(segmented.record), [[np.zeros((1, 1, 1), np.float32)]])

    def predict(model: object, features: list, **options: object) -> np.ndarray:
        table = predicted.repeat(len(features))
        # Or all batches of one size would share a file of embeddings.
        table["embedding"][0] = np.random.default_rng().normal(size=table["embedding"].shape[1])
        return table

    async def serve() -> None:
        options = {"nthreads": 1, "memory_limit": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        started = [await Worker(address, silence_logs=logging.ERROR, **options) for _ in range(int(count))]
        await asyncio.gather(*(worker.finished() for worker in started))

    segmenting.Segmenter.__call__, job.predict = segment, predict
    # The scheduler and the client would have a node to themselves.
    os.nice(10)
    with dask.config.set(OWN_CLUSTER | NO_MONITORS):
        asyncio.run(serve())


class Stopwatch(SchedulerPlugin):
    """Keeps the length of each task, as its worker measured it."""

    def __init__(self) -> None:
        self.seconds: list[float] = []

    def transition(self, key: object, start: str, finish: str, *others: object, **details: object) -> None:
        if (start, finish) == ("processing", "memory"):
            self.seconds += [own["stop"] - own["start"] for own in details["startstops"] if own["action"] == "compute"]


def client(count: str, model: str, inputs: str, scratch: str) -> None:
    """The scheduler and the client in one process, as `--cluster slurm` has them."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
    with dask.config.set(OWN_CLUSTER), LocalCluster(n_workers=0, **options) as cluster, Client(cluster) as connected:
        cluster.scheduler.add_plugin(stopwatch := Stopwatch())
        Path(scratch, "address").write_text(cluster.scheduler_address + "\n")
        while len(cluster.scheduler.workers) < int(count):
            time.sleep(1)
        began = time.process_time()
        time.sleep(5)
        idle = (time.process_time() - began) / 5
        began, busy = time.perf_counter(), time.process_time()
        outcome = scb_dask.label(model, inputs, Path(scratch, "labels.csv"), client=connected)
        figures = {"seconds": time.perf_counter() - began, "processor": time.process_time() - busy, "idle": idle}
        figures["megabytes"] = peak_megabytes(os.getpid())
        figures |= {"tasks": stopwatch.seconds, "labelled": outcome.summary["labelled"]}
        Path(scratch, "figures.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    logging.disable(logging.ERROR)  # Every worker reports the end of its scheduler.
    {"workers": workers, "client": client}[sys.argv[1]](*sys.argv[2:])
