"""The one runner behind every command: it starts a cluster when first needed, retries, and isolates a crashing file."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, Self

from scb_dask import files
from scb_dask.cluster.batches import Batches
from scb_dask.cluster.progress import Progress
from scb_dask.errors import Reason, ScbError, UnusableAudio, amount
from scb_dask.settings import Computing

if TYPE_CHECKING:
    from distributed import Client

    from scb_dask.cluster.sharing import Handle
    from scb_dask.cluster.tasks import Tasks

log = logging.getLogger(__name__)

ATTEMPTS = 3


class BatchJob(Protocol):
    """Work on files, any of which may be unusable or crash its worker."""

    def process(self, item: Any) -> Any:
        """Decode and extract one item, with no lasting effect."""

    def finish(self, items: Sequence[Any], results: Sequence[Any]) -> Any:
        """Save a batch, where a result may be a Reason. It may run twice."""


def _run_batch(job: BatchJob, task: tuple[Sequence[Any], set[int]]) -> tuple[Any, float]:
    """With the seconds that it took."""
    items, crashing, began = *task, time.monotonic()
    results = [Reason.CRASHED if index in crashing else _process(job, item) for index, item in enumerate(items)]
    return job.finish(items, results), time.monotonic() - began


def _process(job: BatchJob, item: Any) -> Any:
    try:
        return job.process(item)
    except UnusableAudio as problem:
        return problem.reason


def _probe(job: BatchJob, item: Any) -> None:
    _process(job, item)


def _numbered(function: Callable[[Any, Any], Any], context: object, task: tuple[int, Any]) -> Any:
    return function(context, task[1])


def require_missing(uri: str) -> None:
    """For a file that a worker did not find."""
    if files.exists(uri):
        raise ScbError(f"A worker cannot see {uri}, which is there on this machine. Put it on a shared disk.")


class Runner:
    def __init__(
        self, settings: Computing, client: Client | None = None, head_start: Callable[[], None] | None = None
    ) -> None:
        """`head_start` is called as soon as it is known that workers are needed."""
        self._settings = settings
        self._client = client
        self._head_start = head_start
        self._resources = ExitStack()
        self._state = "running"
        self._tasks: Tasks | None = None
        self.progress = Progress(settings.quiet)
        # A folder of this run's that all workers see. A large context reaches other machines through it.
        self.shared_folder: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        with self._resources:
            self._state = "stopped" if kind else "finished"
            if self._tasks:
                self._tasks.close()

    @property
    def device(self) -> str:
        """Where encoders run."""
        return self._settings.device

    @property
    def device_here(self) -> str:
        """The device that this machine must have. Workers elsewhere check their own."""
        return self.device if self._is_own_machine else "cpu"

    @property
    def _is_own_machine(self) -> bool:
        return self._settings.is_local and not self._client

    @property
    def quiet(self) -> bool:
        return self._settings.quiet

    @property
    def is_cluster_wanted(self) -> bool:
        """Whether the user chose where to run, or a cluster is up already."""
        return bool(self._settings.workers or not self._settings.is_local or self._client or self._tasks)

    @property
    def tasks(self) -> Tasks:
        """The cluster, which starts on first use."""
        if self._tasks is None:
            self._tasks = self._start()
        return self._tasks

    def _start(self) -> Tasks:
        if self._head_start:
            self._head_start()
        # Imported here, so that a run with nothing to compute does not wait for Dask.
        from scb_dask.cluster.connect import connect, no_upkeep
        from scb_dask.cluster.tasks import Tasks

        client, upkeep = (self._client, no_upkeep) if self._client else connect(self._settings, self._resources)
        log.info("Running on %s", client)
        tasks = Tasks(client, upkeep, self._settings.worker_timeout, self._snapshot)
        if self._settings.dashboard != "off":
            self.progress.say(f"Dashboard: {tasks.page}")
        tasks.await_workers(self.progress.say)
        return tasks

    @property
    def threads(self) -> int:
        """How many tasks the cluster runs at a time."""
        return max(self.tasks.threads, 1)

    def in_batches[Item](
        self,
        items: Iterable[Item],
        total: float,
        least: float,
        cost: Callable[[Item], float] = lambda item: 1,
        together: Callable[[Item], object] | None = None,
    ) -> Batches[Item]:
        return Batches(items, total, least, lambda: self.threads if self._tasks else 1, cost, together)

    def stage(self, name: str, total: int, unit: str, in_process: bool = False) -> AbstractContextManager[None]:
        """Show progress. The cluster starts first, so that the wait for workers is not counted as work."""
        if not in_process:
            _ = self.tasks
        log.info("%s: %s, %s", name, amount(total, unit), "in this process" if in_process else "on the workers")
        return self.progress.stage(name, total, unit)

    def count(self, uri: str, result: float | Reason) -> None:
        """Record one finished item: its seconds of audio, or why it was skipped."""
        if result is Reason.MISSING:
            require_missing(uri)
        if isinstance(result, Reason):
            log.debug("Skipped %s: %s", uri, result)
            self.progress.skip(result)
            self.progress.advance()
        else:
            self.progress.advance(audio_seconds=result)

    def map[Context, Task, Result](
        self,
        name: str,
        function: Callable[[Context, Task], Result],
        context: Context,
        tasks: Iterable[Task],
        needed: Sequence[str] = (),
        in_process: bool = False,
    ) -> Iterator[tuple[Task, Result]]:
        """Each task with `function(context, task)`, as they finish. Workers must be able to see all of `needed`."""
        if in_process:
            yield from ((task, function(context, task)) for task in tasks)
            return
        with self._sharing(context, needed) as shared:
            yield from self._retrying(name, function, shared, tasks)

    def in_order[Context, Task, Result](
        self,
        name: str,
        function: Callable[[Context, Task], Result],
        context: Context,
        tasks: Iterable[Task],
        needed: Sequence[str] = (),
        in_process: bool = False,
    ) -> Iterator[Result]:
        """As `map`, with the results alone and in the order of the tasks."""
        early, turn = {}, 0
        numbered = partial(_numbered, function)
        for (number, _), result in self.map(name, numbered, context, enumerate(tasks), needed, in_process):
            early[number] = result
            while turn in early:
                yield early.pop(turn)
                turn += 1

    def batches(
        self,
        name: str,
        job: BatchJob,
        batches: Batches[Any],
        needed: Sequence[str] = (),
        in_process: bool = False,
    ) -> Iterator[tuple[Sequence[Any], Any]]:
        """Each batch with what `job.finish` returns for it."""
        tasks = ((batch, set[int]()) for batch in batches)
        if in_process:
            yield from ((task[0], _run_batch(job, task)[0]) for task in tasks)
            return
        from scb_dask.cluster.tasks import WORKER_DIED

        with self._sharing(job, needed) as shared:
            suspects = []
            for (batch, _), result in self.tasks.stream(name, _run_batch, shared, tasks):
                if result is WORKER_DIED:
                    suspects.append(batch)
                else:
                    batches.took(batch, result[1])
                    yield batch, result[0]

            def crashes_alone(item: Any) -> bool:
                log.info("Trying one item of a crashed batch alone")
                [(_, result)] = self.tasks.stream("isolate", _probe, shared, [item])
                return result is WORKER_DIED

            # A task can be blamed for its neighbour's crash, so a file is judged only when nothing else runs.
            judged = [(batch, {i for i, item in enumerate(batch) if crashes_alone(item)}) for batch in suspects]
            yield from ((task[0], result[0]) for task, result in self._retrying(name, _run_batch, shared, judged))

    def _sharing(self, context: object, needed: Sequence[str]) -> AbstractContextManager[Handle]:
        return self.tasks.sharing(context, needed, None if self._is_own_machine else self.shared_folder)

    def _retrying(
        self, name: str, function: Callable[[Any, Any], Any], shared: Handle, tasks: Iterable[Any]
    ) -> Iterator[tuple[Any, Any]]:
        from scb_dask.cluster.tasks import WORKER_DIED

        for _ in range(ATTEMPTS):
            failed = []
            for task, result in self.tasks.stream(name, function, shared, tasks):
                if result is WORKER_DIED:
                    failed.append(task)
                else:
                    yield task, result
            if not failed:
                return
            log.info("Retrying %s of the step '%s'", amount(len(failed), "tasks"), name)
            tasks = failed
        raise ScbError(f"Workers keep dying in the step '{name}'. Give each at least 2 GB of memory, and more time.")

    def _snapshot(self) -> dict[str, Any]:
        return {"command": type(self._settings).__name__.lower(), "state": self._state} | self.progress.snapshot()
