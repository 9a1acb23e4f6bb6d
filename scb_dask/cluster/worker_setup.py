"""Runs in each local worker as it starts."""

import gc
import signal

from scb_dask.cluster.head_start import GC_THRESHOLD

# What has been imported stays for good. A forked worker that searched it for garbage would copy its pages.
gc.freeze()


def dask_setup(worker: object) -> None:
    gc.set_threshold(GC_THRESHOLD)
    # Ctrl-C reaches the whole process group. The client ends the workers, which would otherwise print tracebacks.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
