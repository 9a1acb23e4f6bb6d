"""Exclusive locks on any file system or object store. A killed process's lock does not block the next."""

import errno
import posixpath
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from scb_dask import files
from scb_dask.errors import ScbError, explaining_system_errors

LOCK = ".lock"
# How Lustre, NFS and FUSE say that they are mounted without locks.
NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
HEARTBEAT_SECONDS = 2.0
# A lease that stays unchanged for this long has no holder. No two clocks need to agree.
STALE_SECONDS = 15.0


class Busy(ScbError):
    """Another run holds the lock."""


def locked(directory: str, within: str = "") -> AbstractContextManager[None]:
    """Hold the write lock of an output directory, or raise Busy."""
    busy = Busy(f"Another run is writing to {directory}. Wait for it to end, or use another path.")
    return hold_lock(posixpath.join(directory, within, LOCK), busy)


@contextmanager
def hold_lock(location: str, busy: Busy, timeout: float = 0) -> Iterator[None]:
    """Hold the lock file at `location`. Raise `busy` if another holder still has it after `timeout` seconds."""
    with ExitStack() as held:
        if files.is_remote(location):
            held.enter_context(_lease(location, busy, timeout))
        else:
            try:
                held.enter_context(_system_lock(location, timeout))
            except filelock.Timeout:
                raise busy from None
            except OSError as error:
                if error.errno not in NO_FLOCK:
                    raise
                held.enter_context(_lease(f"{location}-lease", busy, timeout))
        yield


def _system_lock(location: str, timeout: float) -> filelock.BaseFileLock:
    path = Path(files.local_path(location))
    path.parent.mkdir(parents=True, exist_ok=True)
    # The library's own fallback is a marker file, which outlives a run that was killed on another node.
    return filelock.FileLock(path, timeout=timeout, thread_local=False, fallback_to_soft=False)


@contextmanager
def _lease(location: str, busy: Busy, timeout: float) -> Iterator[None]:
    """Object stores and some shared disks have no locks, so the holder keeps rewriting a small file."""
    deadline = time.monotonic() + timeout
    while not _try_acquire_lease(location):
        if time.monotonic() >= deadline:
            raise busy
    ended = threading.Event()

    def keep_alive() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            with suppress(ScbError), explaining_system_errors():
                _renew(location)

    heartbeat = threading.Thread(target=keep_alive, daemon=True)
    heartbeat.start()
    try:
        yield
    finally:
        ended.set()
        heartbeat.join()
        files.remove(location)


def _try_acquire_lease(location: str) -> bool:
    """Return whether this caller now holds the lease. Every attempt sleeps, so a loop needs no delay of its own."""
    if _is_being_renewed(location):
        return False
    token = _renew(location)
    # Of callers that write at the same moment, the last keeps the lease.
    time.sleep(HEARTBEAT_SECONDS / 2)
    return _content(location) == token


def _is_being_renewed(location: str) -> bool:
    first = _content(location)
    latest = first
    deadline = time.monotonic() + STALE_SECONDS
    while latest is not None and time.monotonic() < deadline:
        if latest != first:
            return True
        time.sleep(HEARTBEAT_SECONDS / 4)
        latest = _content(location)
    return False


def _renew(location: str) -> bytes:
    content = uuid.uuid4().bytes
    files.write_bytes(location, content)
    return content


def _content(location: str) -> bytes | None:
    system, path = files.filesystem(location)
    try:
        return system.cat_file(path)
    except FileNotFoundError:
        return None
