"""Find a machine's GPUs, and spread its workers over them."""

import atexit
import ctypes
import itertools
import socket
from contextlib import ExitStack, suppress
from functools import cache

from scb_dask import files
from scb_dask.errors import ScbError
from scb_dask.features.encoders import cache as user_cache
from scb_dask.locking import Busy, hold_lock


def count() -> int:
    """The GPUs that CUDA_VISIBLE_DEVICES leaves visible: at least one."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise ScbError("--device cuda needs an NVIDIA driver, and this machine has none. Use --device cpu.") from None
    found = ctypes.c_int(0)
    if driver.cuInit(0) != 0 or driver.cuDeviceGetCount(ctypes.byref(found)) != 0 or found.value == 0:
        raise ScbError("--device cuda finds no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device cpu.")
    return found.value


def claim() -> int:
    """This process's GPU."""
    return _acquire_worker_index() % count()


@cache
def _acquire_worker_index() -> int:
    """Return the lowest index that no other live process on this machine holds, and hold it until this one exits."""
    directory, locks = user_cache.writable_folder("workers"), ExitStack()
    atexit.register(locks.close)
    for index in itertools.count():
        location = files.escape(str(directory / f"{socket.gethostname()}-{index}.lock"))
        with suppress(Busy):
            locks.enter_context(hold_lock(location, Busy()))
            break
    return index
