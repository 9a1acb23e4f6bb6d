"""A bounded stream of tasks on a Dask client."""

import logging
import pickle
import queue
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, suppress
from importlib.metadata import version
from typing import Any, NamedTuple

from distributed import Client, Future, KilledWorker
from distributed.protocol.pickle import dumps

from scb_dask.cluster import dashboard
from scb_dask.cluster.sharing import Handle, Plugins, check_version, shared_context
from scb_dask.errors import ScbError
from scb_dask.provenance import versions

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
# While results are waiting, new tasks go out only once there is room for one in so many threads.
REFILLS = 20
# Dask warns of a call of over 10 MB.
BYTES_PER_CALL = 2 * 2**20
# The client and the scheduler each hold a task until it ends, so only so many large ones are out at a time.
LARGE_TASK_BYTES, BULK_IN_FLIGHT = 2**18, 24 * 2**20
WORKER_DIED = object()


class Packed(NamedTuple):
    task: Any
    content: bytes

    @property
    def bulk(self) -> int:
        return len(self.content) if len(self.content) > LARGE_TASK_BYTES else 0


def _call(packed: bytes) -> Any:
    function, shared, task = pickle.loads(packed)
    return function(shared_context(shared), task)


class Tasks:
    def __init__(
        self,
        client: Client,
        upkeep: Callable[[], str | None],
        worker_timeout: float,
        snapshot: Callable[[], dict[str, Any]],
    ) -> None:
        self.client = client
        self._upkeep = upkeep
        self._worker_timeout = worker_timeout
        self._snapshot = snapshot
        self._plugins = Plugins(client)
        self._run = uuid.uuid4().hex
        self.threads = 0
        self._polled_at = 0.0
        self._had_workers_at = time.monotonic()

    @property
    def page(self) -> str:
        return self.client.dashboard_link.removesuffix("/status") + dashboard.ROUTE

    def await_workers(self, say: Callable[[str], None]) -> None:
        """Wait for the first worker. The check needs only Python, so it also works where this package is missing."""
        if not self._count_threads():
            waiting = f"Waiting up to {self._worker_timeout:g} s for a worker."
            say(f"{waiting} If none comes, look at the queue and its logs.")
        while not self._count_threads():
            time.sleep(POLL_SECONDS / 5)
        for worker, found in self.client.run(version, "scb-dask", on_error="return").items():
            check_version(worker, "scb-dask", found, versions()["scb-dask"])
        try:
            self.publish()
        except ImportError:
            raise ScbError("The scheduler has no scb-dask. Install the same version there as here.") from None

    def publish(self) -> None:
        self.client.run_on_scheduler(dashboard.publish, self._run, self._snapshot())

    def sharing(self, context: object, needed: Sequence[str], folder: str | None) -> AbstractContextManager[Handle]:
        """By which workers find `context` meanwhile. They must be able to see all of `needed`."""
        return self._plugins.sharing(context, needed, folder)

    def close(self) -> None:
        self._plugins.close()
        if self.client.status == "running":
            with suppress(OSError):
                self.publish()

    def stream(
        self, name: str, function: Callable[[Any, Any], Any], shared: Handle, tasks: Iterable[Any]
    ) -> Iterator[tuple[Any, Any]]:
        """Each task with its result or WORKER_DIED, as they finish. Two tasks for each thread are in flight."""
        # As bytes, or the client and the scheduler would each walk through every item of a task.
        waiting = (Packed(task, dumps((function, shared, task))) for task in tasks)
        running: dict[Future, Packed] = {}
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._had_workers_at = time.monotonic()
        try:
            while True:
                self._poll()
                room = 2 * max(self.threads, 1) - len(running)
                # One call for several costs the scheduler less, so the results that are waiting come first.
                if finished.empty() or room >= self.threads // REFILLS:
                    for future, packed in self._submit(name, waiting, room, running.values()):
                        running[future] = packed
                        future.add_done_callback(finished.put)
                if not running:
                    return
                try:
                    future = finished.get(timeout=POLL_SECONDS)
                    result = self._result(future)
                except queue.Empty:
                    continue
                except _ResultLost:
                    future.add_done_callback(finished.put)
                    continue
                task = running.pop(future).task
                future.release()
                yield task, result
        except CancelledError:
            raise _scheduler_lost() from None
        finally:
            for future in running:
                future.release()

    def _submit(
        self, name: str, waiting: Iterator[Packed], room: int, running: Iterable[Packed]
    ) -> Iterator[tuple[Future, Packed]]:
        held = sum(packed.bulk for packed in running)
        while True:
            group, sent = list[Packed](), 0
            while len(group) < room and sent < BYTES_PER_CALL and held < BULK_IN_FLIGHT:
                if not (packed := next(waiting, None)):
                    break
                group.append(packed)
                sent, held = sent + len(packed.content), held + packed.bulk
            if not group:
                return
            keys, room = [f"{name}-{uuid.uuid4().hex}" for _ in group], room - len(group)
            yield from zip(self.client.map(_call, [packed.content for packed in group], key=keys), group, strict=True)

    def compute(self, collection: Any) -> Any:
        """A Dask collection's value, with the same watch over the workers as `stream` keeps."""
        future: Any = self.client.compute(collection)
        while not future.done():
            self._poll()
            time.sleep(POLL_SECONDS / 50)
        return future.result()

    def _result(self, future: Future) -> Any:
        try:
            return future.result(timeout=10 * POLL_SECONDS)
        except KilledWorker:
            log.info("A worker died in the task %s", future.key)
            return WORKER_DIED
        except TimeoutError:
            if future.status == "error":
                raise
            log.info("The result of %s went with its worker, so the task runs again", future.key)
            raise _ResultLost from None

    def _poll(self) -> None:
        if time.monotonic() - self._polled_at >= POLL_SECONDS:
            self._polled_at = time.monotonic()
            self._count_threads()
            self.publish()

    def _count_threads(self) -> int:
        if self.client.status != "running":
            raise _scheduler_lost()
        last_failure = self._upkeep()
        try:
            threads = sum(self.client.nthreads().values())
        except OSError:
            raise _scheduler_lost() from None
        if threads != self.threads:
            log.info("Worker threads: %d", threads)
        self.threads = threads
        if self.threads:
            self._had_workers_at = time.monotonic()
        elif time.monotonic() - self._had_workers_at > self._worker_timeout:
            remedy = last_failure or "Look at the workers' logs and the queue, or raise --worker-timeout."
            raise ScbError(
                f"There has been no worker for {self._worker_timeout:g} s. {remedy} "
                "Finished work is kept, and the same command goes on from it."
            )
        return self.threads


class _ResultLost(Exception):
    """A finished task's result went with its worker. The scheduler runs the task again."""


def _scheduler_lost() -> ScbError:
    return ScbError("The scheduler is gone. Finished work is kept: start it again, and run the same command.")
