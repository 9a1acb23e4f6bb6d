"""Keep a number of worker jobs in a queue. dask-jobqueue submits jobs, but replaces none."""

import logging
import subprocess
import time
from itertools import count
from typing import Any, NamedTuple

from scb_dask.errors import ScbError, amount

log = logging.getLogger(__name__)

# A worker that crashed is back within this time. One that is not has lost its job.
GRACE_SECONDS = 10
# The queue is polled only while a job has not connected, at a quarter of the time since the last submission.
MIN_POLL_SECONDS, MAX_POLL_SECONDS = 2.0, 60.0
POLL_TIMEOUT_SECONDS = 10
# The delay before a resubmission doubles with each failure, until a new worker connects.
MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 2.0, 120.0


class StatusQuery(NamedTuple):
    """A command that prints a line for each of the user's jobs, which starts with the job's id."""

    command: tuple[str, ...]
    state_column: int
    final_states: frozenset[str]


SLURM_FINAL_STATES = frozenset({"BF", "CA", "CD", "DL", "F", "NF", "OOM", "PR", "TO"})
STATUS_QUERIES = {
    "slurm": StatusQuery(
        ("squeue", "--me", "--all", "--states=all", "--noheader", "--format=%i %t"), 1, SLURM_FINAL_STATES
    ),
    "pbs": StatusQuery(("qstat",), 4, frozenset({"C", "F"})),
    "sge": StatusQuery(("qstat",), 4, frozenset({"Eqw"})),
    "lsf": StatusQuery(("bjobs", "-a", "-w"), 2, frozenset({"DONE", "EXIT"})),
}


def query_job_states(query: StatusQuery) -> dict[str, str] | None:
    """Return the state of each job that the queue lists, by its id, or None if the queue does not answer."""
    try:
        result = subprocess.run(
            query.command, capture_output=True, text=True, errors="replace", timeout=POLL_TIMEOUT_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        log.info("Cannot query the queue: %s", error)
        return None
    rows = (line.split() for line in result.stdout.splitlines())
    # PBS appends its server's name to an id.
    return {row[0].partition(".")[0]: row[query.state_column] for row in rows if len(row) > query.state_column}


class JobMonitor:
    def __init__(self, cluster: Any, job_count: int, query: StatusQuery) -> None:
        self._cluster = cluster
        self._job_count = job_count
        self._query = query
        # No name is used twice: the cluster would take an ended job for the new one.
        self._numbers = count()
        # By a job's name, once one of its workers has connected.
        self._last_seen: dict[str, float] = {}
        # A job that the queue has never listed may be on another cluster, so its absence says nothing.
        self._listed_names: set[str] = set()
        self._last_submission = self._next_submission = self._next_poll = 0.0
        self._backoff_seconds = MIN_BACKOFF_SECONDS
        self._last_failure: str | None = None

    def submit_jobs(self) -> None:
        """Submit the missing jobs, and raise an ScbError if the queue refuses one. `scale` would only log that."""
        cluster = self._cluster

        async def add_jobs() -> None:
            while len(cluster.worker_spec) < self._job_count:
                cluster.worker_spec[f"worker{next(self._numbers)}"] = cluster.new_spec
            await cluster

        log.info("Submitting %s", amount(self._job_count - len(cluster.worker_spec), "jobs"))
        try:
            cluster.sync(add_jobs)
        except (RuntimeError, ValueError, OSError) as error:
            self._remove_jobs([name for name in list(cluster.worker_spec) if not self._get_job_id(name)])
            output = str(error).rpartition("stdout:")[2].replace("stderr:", "")
            reason = " ".join(output.split()).rstrip(".")
            raise ScbError(f"The queue refused a worker job: {reason}. Check the cluster's options.") from None
        finally:
            self._last_submission = self._next_poll = time.monotonic()

    def replace_ended_jobs(self) -> str | None:
        """Replace the jobs that have ended. Return the last failure since a new worker connected, if there was one."""
        self._record_workers()
        self._remove_jobs(self._find_disconnected_jobs())
        if failed_names := self._find_failed_jobs():
            job_id = self._get_job_id(failed_names[0])
            self._record_failure(f"Job {job_id} ended before its worker connected: its log says why.")
            self._remove_jobs(failed_names)
        if len(self._cluster.worker_spec) < self._job_count and time.monotonic() >= self._next_submission:
            try:
                self.submit_jobs()
            except ScbError as error:
                self._record_failure(str(error))
        return self._last_failure

    def _record_workers(self) -> None:
        for worker in list(self._cluster.scheduler.workers.values()):
            # The workers of a job with several are JOB-0, JOB-1 and so on.
            name = str(worker.name).partition("-")[0]
            if name not in self._last_seen:
                self._backoff_seconds, self._last_failure = MIN_BACKOFF_SECONDS, None
            self._last_seen[name] = time.monotonic()

    def _record_failure(self, description: str) -> None:
        log.info("%s Submitting again in %g s", description, self._backoff_seconds)
        self._last_failure = description
        self._next_submission = time.monotonic() + self._backoff_seconds
        self._backoff_seconds = min(2 * self._backoff_seconds, MAX_BACKOFF_SECONDS)

    def _find_disconnected_jobs(self) -> list[str]:
        return [name for name, seen in self._last_seen.items() if time.monotonic() - seen > GRACE_SECONDS]

    def _find_failed_jobs(self) -> list[str]:
        """Return the jobs that have left the queue, though none of their workers was seen."""
        names = [name for name in list(self._cluster.worker_spec) if name not in self._last_seen]
        now = time.monotonic()
        if not names or now < self._next_poll:
            return []
        states = query_job_states(self._query)
        interval = min(max((now - self._last_submission) / 4, MIN_POLL_SECONDS), MAX_POLL_SECONDS)
        self._next_poll = time.monotonic() + interval
        if states is None:
            return []
        failed_names = []
        for name in names:
            state = states.get(self._get_job_id(name))
            if state in self._query.final_states or (state is None and name in self._listed_names):
                failed_names.append(name)
            elif state is not None:
                self._listed_names.add(name)
        return failed_names

    def _get_job_id(self, name: str) -> str:
        """Return "" for a job that the queue refused, or that the cluster has already closed."""
        return getattr(self._cluster.workers.get(name), "job_id", None) or ""

    def _remove_jobs(self, names: list[str]) -> None:
        """The cluster cancels them at the next submission, or when it closes."""
        for name in names:
            log.info("The job of %s has ended", name)
            self._cluster.worker_spec.pop(name, None)
            self._last_seen.pop(name, None)
            self._listed_names.discard(name)
