"""The encoder cache on file systems where flock fails, as on NFS and Lustre mounted without locks."""

import errno
import fcntl
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import started
from whisper_helpers import (  # noqa: F401
    compute_features,
    isolated_caches,
    matches_reference,
    serving,
    use_hub,
    write_whisper,
)

from scb_dask import ScbError, locking
from scb_dask.features.encoders import cache

pytestmark = pytest.mark.usefixtures("isolated_caches")
ACQUIRE_GPU = """
import errno, fcntl
from scb_dask import locking
from scb_dask.features.encoders import gpu

def fail_flock(*arguments):
    raise OSError(errno.ENOLCK, "No locks available")

fcntl.flock, locking.HEARTBEAT_SECONDS, gpu.count = fail_flock, 0.1, lambda: 2
print(gpu.claim(), flush=True)
input()
"""


def disable_flock(monkeypatch, error_number=errno.ENOLCK, heartbeat_seconds=0.02):
    def fail_flock(*arguments):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(fcntl, "flock", fail_flock)
    monkeypatch.setattr(locking, "HEARTBEAT_SECONDS", heartbeat_seconds)


@pytest.mark.parametrize(
    ("error_number", "has_ranges"), [(errno.ENOLCK, True), (errno.ENOSYS, True), (errno.EOPNOTSUPP, False)]
)
def test_hub_encoder_downloads_and_builds_without_flock(tmp_path, monkeypatch, error_number, has_ranges):
    disable_flock(monkeypatch, error_number)
    with serving(write_whisper(tmp_path / "whisper")) as hub:
        hub.has_ranges = has_ranges
        use_hub(monkeypatch, hub.url)
        assert matches_reference(compute_features("some/whisper"))


@pytest.mark.slow
def test_concurrent_callers_build_entry_once_without_flock(monkeypatch):
    def build_entry():
        builds.append(1)
        time.sleep(1)
        return b"content"

    builds = []
    disable_flock(monkeypatch, heartbeat_seconds=0.5)
    with ThreadPoolExecutor(4) as pool:
        contents = set(pool.map(lambda _: cache.ensure("a/b", build_entry).read_bytes(), range(4)))
    assert (builds, contents) == ([1], {b"content"})


def test_stale_lease_does_not_block_cache(monkeypatch):
    disable_flock(monkeypatch)
    monkeypatch.setattr(locking, "STALE_SECONDS", 0.05)
    (cache.writable_folder("a") / "b.lock-lease").write_bytes(b"token of a killed process")
    assert cache.ensure("a/b", lambda: b"content").read_bytes() == b"content"


@pytest.mark.parametrize("has_flock", [True, False])
def test_cache_lock_times_out_while_held(monkeypatch, has_flock):
    if not has_flock:
        disable_flock(monkeypatch)
    monkeypatch.setattr(cache, "LOCK_TIMEOUT_SECONDS", 0.05)
    with pytest.raises(ScbError, match="Another process is still writing"):
        cache.ensure("a/b", lambda: cache.ensure("a/b", bytes))


@pytest.mark.slow
def test_workers_get_distinct_gpus_without_flock():
    command, pipes = [sys.executable, "-c", ACQUIRE_GPU], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with started(command, **pipes) as first_worker:
        first_gpu = int(first_worker.stdout.readline())
        with started(command, **pipes) as second_worker:
            assert (first_gpu, int(second_worker.stdout.readline())) == (0, 1)
