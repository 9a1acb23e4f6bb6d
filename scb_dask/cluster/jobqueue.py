"""Workers as jobs of Slurm, PBS, SGE or LSF."""

import copy
import math
import os
import shlex
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from inspect import signature
from types import ModuleType
from typing import Any

import dask
from distributed import Status

from scb_dask.cluster.job_monitor import STATUS_QUERIES, JobMonitor
from scb_dask.cluster.job_options import convert_option, job_options
from scb_dask.errors import ScbError, require_extra, suggestion
from scb_dask.jobfile import normalise_keys
from scb_dask.settings import Computing

CLUSTER_OPTIONS = ("security", "scheduler_options", "host", "shared_temp_directory")
DASHBOARD_LINK = "distributed.dashboard.link"


@contextmanager
def job_cluster(settings: Computing) -> Iterator[tuple[Any, Callable[[], str | None]]]:
    """The cluster, and a function to call periodically that replaces ended jobs and returns the last failure."""
    kind = settings.cluster.kind
    library = _import_dask_jobqueue(kind)
    cluster_class = getattr(library, f"{kind.upper()}Cluster")
    job_class = cluster_class.job_cls
    user_options = normalise_keys(settings.cluster.model_extra or {}, "--cluster")
    known = [*signature(job_class).parameters, *signature(library.core.Job).parameters, *CLUSTER_OPTIONS]
    if kind == "sge":
        known.append("parallel_environment")
    for name in user_options:
        if name not in known:
            raise ScbError(f"Unknown {kind} option '{name}'. {suggestion(name, known)}")
    user_options = {name: convert_option(name, value) for name, value in user_options.items()}
    if not shutil.which(job_class.submit_command):
        raise ScbError(f"{job_class.submit_command} is not on the PATH. Run this on a {kind} login node.")
    with ExitStack() as resources:
        try:
            options = job_options(settings, user_options)
            # The run's TLS keys reach the jobs as private files on the shared disk.
            shared = os.path.abspath(os.path.expanduser(os.path.expandvars(options["shared_temp_directory"])))
            keys = tempfile.TemporaryDirectory(prefix=".scb-keys-", dir=shared)
            options["shared_temp_directory"] = resources.enter_context(keys)
            job_class = _mended(job_class, options.get("use_stdin", False))
            if kind == "lsf":
                options["use_stdin"] = False
            cluster = resources.enter_context(cluster_class(job_cls=job_class, silence_logs="critical", **options))
        except (ValueError, TypeError, KeyError, RuntimeError, OSError) as error:
            reason = str(error).rstrip(".")
            raise ScbError(f"Cannot start the {kind} cluster: {reason}. Check the cluster's options.") from None
        link = dask.config.get(DASHBOARD_LINK).replace("{host}", _dashboard_host(options))
        resources.enter_context(dask.config.set({DASHBOARD_LINK: link}))
        job_count = math.ceil((settings.workers or 1) / options["processes"])
        monitor = JobMonitor(cluster, job_count, STATUS_QUERIES[kind])
        monitor.submit_jobs()
        yield cluster, monitor.replace_ended_jobs


def _import_dask_jobqueue(kind: str) -> ModuleType:
    for module in ("dask_jobqueue", "cryptography"):
        require_extra(module, "hpc", f"A {kind} cluster")
    # Its import makes Ctrl-C exit with status 0, as if the run had finished.
    on_interrupt = signal.getsignal(signal.SIGINT)
    import dask_jobqueue

    if signal.getsignal(signal.SIGINT) is not on_interrupt:
        signal.signal(signal.SIGINT, on_interrupt)
    return dask_jobqueue


def _mended(job_class: Any, script_on_stdin: bool) -> Any:
    class Job(job_class):
        def __init__(self, *arguments: Any, security: Any = None, **options: Any) -> None:
            super().__init__(*arguments, security=_with_quoted_paths(security), **options)

        async def close(self) -> None:
            await super().close()
            # The cluster asserts this as it closes, of every job that an error's traceback keeps alive.
            self.status = Status.closed

    if script_on_stdin:
        # dask-jobqueue's own way, for LSF, throws away the reason for a refusal.
        Job.submit_command = shlex.join(["sh", "-c", f'exec {job_class.submit_command} < "$0"'])
    return Job


def _with_quoted_paths(security: Any) -> Any:
    """The keys' paths go into the job's script as they are, and the working directory may have a space in its name."""
    if not security:
        return security
    quoted = copy.copy(security)
    for name in ("tls_ca_file", "tls_worker_cert", "tls_worker_key"):
        if path := getattr(security, name):
            setattr(quoted, name, shlex.quote(path))
    return quoted


def _dashboard_host(options: dict[str, Any]) -> str:
    """Dask's link names the host that the workers connect to, where the dashboard may not listen."""
    host = options["scheduler_options"]["dashboard_address"].rpartition(":")[0]
    return "{host}" if host in ("", "0.0.0.0") else host
