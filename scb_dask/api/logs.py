"""The logger "scb_dask", and `--verbose`."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from scb_dask.errors import one_line, some_of
from scb_dask.settings import Cluster, Settings
from scb_dask.settings.values import is_data_frame

log = logging.getLogger("scb_dask")


@contextmanager
def logged(command: str, settings: Settings) -> Iterator[None]:
    """Log a run's start and end. With `verbose`, the package's log goes to standard error meanwhile."""
    with ExitStack() as afterwards:
        if getattr(settings, "verbose", False):
            handler = logging.StreamHandler()
            handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
            afterwards.callback(log.removeHandler, handler)
            afterwards.callback(log.setLevel, log.level)
            log.addHandler(handler)
            log.setLevel(logging.DEBUG)
        if log.isEnabledFor(logging.INFO):
            from scb_dask.provenance import versions  # Too slow to import for `scb --help`.

            log.info("Versions: %s", ", ".join(f"{name} {version}" for name, version in versions().items()))
            given = [f"{name}={_shown(value)}" for name, value in settings if value is not None]
            log.info("Running %s with %s", command, "; ".join(given))
        began = time.monotonic()
        try:
            yield
        except Exception:
            log.debug("%s failed", command, exc_info=True)
            raise
        log.info("%s finished in %.1f s", command, time.monotonic() - began)


def _shown(value: object) -> str:
    if isinstance(value, Cluster):
        # Their values can hold secrets.
        return ",".join([value.kind, *(f"{name}=..." for name in value.model_extra or {})])
    if isinstance(value, list):
        return some_of(map(_shown, value))
    if is_data_frame(value):
        return "a DataFrame"
    return one_line(str(value))
