"""Run a command from its options. The functions that users call are in this package's other modules."""

import sys
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from scb_dask.api.logs import logged
from scb_dask.cluster.capacity import refuse_too_many_workers
from scb_dask.cluster.head_start import start_fork_server
from scb_dask.errors import explaining_system_errors
from scb_dask.settings import COMMANDS, Compare, Computing, Grid, LoadFeatures

if TYPE_CHECKING:
    from distributed import Client

# Each has a function of its name in the module of its name under workflows.
WORKFLOWS = COMMANDS | {"load_features": LoadFeatures}
# These need workers however little is left to do.
ALWAYS_ON_WORKERS = ("demo", "search", "compare", "train")


def execute(command: str, options: Mapping[str, Any], client: Client | None = None, owns_process: bool = False) -> Any:
    """`owns_process` says that this process does nothing else, so that its workers can be forked."""
    settings = WORKFLOWS[command].parse(options)
    module = f"scb_dask.workflows.{command}"
    with logged(command, settings), explaining_system_errors():
        from scb_dask.workflows.corrections import synchronise_input_tables

        synchronise_input_tables(settings)
        if not isinstance(settings, Computing):
            return getattr(import_module(module), command)(settings)
        head_start = None
        if settings.is_local and client is None:
            refuse_too_many_workers(settings.workers)
            if owns_process:
                head_start = partial(start_fork_server, module)
        if head_start and command in ALWAYS_ON_WORKERS:
            head_start()
        if issubclass(WORKFLOWS[command], Grid | Compare) and module not in sys.modules:
            from scb_dask.workflows.limit_checks import validate_limits

            validate_limits(settings)
        from scb_dask.cluster.runner import Runner

        with Runner(settings, client, head_start) as runner:
            return getattr(import_module(module), command)(settings, runner)
