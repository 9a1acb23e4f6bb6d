"""From settings to a connected client."""

import logging
import os
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import dask
from distributed import Client, Security

from scb_dask.cluster.dashboard import block_external_resources
from scb_dask.cluster.head_start import ALLOCATOR
from scb_dask.cluster.local import local_cluster
from scb_dask.cluster.tls import independent_connections
from scb_dask.errors import ScbError
from scb_dask.settings import Computing

log = logging.getLogger(__name__)

CONNECT_SECONDS = 20
# Or the client, and the scheduler for each worker, would keep their last thousand messages with the tasks in them.
NO_MESSAGE_LOG = {"distributed.admin.low-level-log-length": 0}
OWN_CLUSTER = {
    **NO_MESSAGE_LOG,
    # The runner finds the file that kills workers, so the scheduler need not try a whole batch four times.
    "distributed.scheduler.allowed-failures": 1,
    "distributed.worker.profile.enabled": False,
    # At their default rates, these monitors take 3% of two cores.
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.system-monitor.gil.enabled": False,
    **{f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in ALLOCATOR.items()},
}


def no_upkeep() -> None:
    """Only a queue's jobs need replacing. Other clusters replace their own workers."""


def connect(settings: Computing, resources: ExitStack) -> tuple[Client, Callable[[], str | None]]:
    """The client, and a function that keeps its cluster supplied with workers. `resources` closes them."""
    kind = settings.cluster.kind
    upkeep: Callable[[], str | None] = no_upkeep
    if not settings.is_local:
        resources.enter_context(independent_connections())
    if settings.scheduler:
        resources.enter_context(dask.config.set(NO_MESSAGE_LOG))
        return resources.enter_context(_running_scheduler(settings, settings.scheduler)), upkeep
    resources.enter_context(dask.config.set(OWN_CLUSTER))
    resources.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", r"Port \d+ is already in use")  # Another is taken, and printed.
    log.info("Starting a %s cluster", kind)
    if kind == "local":
        if settings.cluster.model_extra:
            raise ScbError("A local cluster takes no options. Set its size with --workers, or name another kind.")
        cluster = resources.enter_context(local_cluster(settings))
    elif kind == "kubernetes":
        from scb_dask.cluster.kubernetes import pod_cluster

        cluster = resources.enter_context(pod_cluster(settings))
    else:
        from scb_dask.cluster.jobqueue import job_cluster

        cluster, upkeep = resources.enter_context(job_cluster(settings))
    client = Client(cluster, set_as_default=False)
    resources.callback(client.close)
    with suppress(ImportError):  # A scheduler without scb-dask is reported once the run starts.
        client.run_on_scheduler(block_external_resources)
    return client, upkeep


def _running_scheduler(settings: Computing, scheduler: str) -> Client:
    options: dict[str, Any] = {"timeout": min(CONNECT_SECONDS, settings.worker_timeout), "set_as_default": False}
    if settings.tls_ca_file:
        options["security"] = Security(
            tls_ca_file=settings.tls_ca_file,
            tls_client_cert=settings.tls_cert,
            tls_client_key=settings.tls_key,
            require_encryption=True,
        )
    is_file = os.path.isfile(scheduler)
    if not is_file and ":" not in scheduler:
        raise ScbError(f"--scheduler: {scheduler} is no scheduler file, and no address such as tcp://host:8786.")
    try:
        if is_file:
            return Client(scheduler_file=scheduler, **options)
        return Client(scheduler, **options)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ScbError(
            f"Cannot connect to the scheduler {scheduler}: {error}. Check that it runs, and, if it uses TLS, "
            "give --tls-ca-file, --tls-cert and --tls-key."
        ) from None
