"""The `scb` command: parse, call a workflow, print."""

import atexit
import gc
import logging
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from scb_dask.errors import ScbError

INTERRUPTED = 130


class _OnlyOurLogger(logging.Logger):
    """Dask logs a traceback for every lost connection, to a handler of its own. What ends a run gets one message."""

    def isEnabledFor(self, level: int) -> bool:
        is_ours = self.name.partition(".")[0] == "scb_dask"
        return (is_ours or level >= logging.CRITICAL) and super().isEnabledFor(level)


def main(arguments: Sequence[str] | None = None) -> int:
    """With no arguments, this is the command itself, and has the process to itself."""
    owns_process = arguments is None
    if owns_process:
        _set_up_process()
    from scb_dask.api import execute
    from scb_dask.cli.parser import parse

    try:
        command, options = parse(sys.argv[1:] if arguments is None else arguments)
        outcome = execute(command, options, owns_process=owns_process)
    except KeyboardInterrupt:
        return _fail("Interrupted. Finished work is kept, and the same command goes on from it.", INTERRUPTED)
    except ScbError as error:
        return _fail(str(error))
    _say(outcome.text)
    if command == "review":
        _say(outcome.wait())  # It serves until Ctrl-C, which is its ordinary end.
    return 0


def _say(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    with suppress(BrokenPipeError):
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def _set_up_process() -> None:
    from scb_dask.cluster.head_start import GC_THRESHOLD

    # A queue or a container ends a job with SIGTERM. That too must cancel the workers' jobs.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Python would spend a second, at the start and at exit, looking for garbage among the imported modules.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    logging.setLoggerClass(_OnlyOurLogger)
    # With no handler at all, Python prints what reaches the root logger.
    logging.getLogger().addHandler(logging.NullHandler())


def _fail(message: str, status: int = 1) -> int:
    print(f"scb: {message}", file=sys.stderr)
    return status
