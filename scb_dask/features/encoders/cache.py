"""Files that are made once for each user and machine, however many workers ask together or are killed."""

import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from scb_dask import files
from scb_dask.errors import ScbError
from scb_dask.locking import Busy, hold_lock

APPLICATION = "scb-dask"
LOCK_TIMEOUT_SECONDS = 1800
REMEDY = "Set HF_HOME to a folder that you can write to and that has room."


def roots() -> list[Path]:
    """HF_HOME comes first where it is set, as that is how workers with no network are given their models."""
    own = platformdirs.user_cache_path(APPLICATION)
    if hub_home := os.environ.get("HF_HOME"):
        return [Path(os.path.expandvars(hub_home), "assets", APPLICATION).expanduser(), own]
    return [own]


def find(name: str) -> Path | None:
    """The entry, if it is there and undamaged."""
    for root in roots():
        path = root / name
        with suppress(OSError):
            if _beside(path, "crc").read_bytes() == _checksum(path):
                return path
    return None


def ensure(name: str, make: Callable[[], bytes]) -> Path:
    """The entry, made first if it is missing or damaged."""
    if found := find(name):
        return found
    path = writable_folder(os.path.dirname(name)) / os.path.basename(name)
    busy = Busy(f"Another process is still writing {path} after {LOCK_TIMEOUT_SECONDS} s. Wait for it, or stop it.")
    try:
        with hold_lock(files.escape(str(_beside(path, "lock"))), busy, LOCK_TIMEOUT_SECONDS):
            return find(name) or _write(path, make())
    except OSError as error:
        raise ScbError(f"Cannot make {path}: {error.strerror or error}. {REMEDY}") from None


def writable_folder(name: str) -> Path:
    for root in roots():
        with suppress(OSError):
            (root / name).mkdir(parents=True, exist_ok=True)
            if os.access(root / name, os.W_OK):
                return root / name
    raise ScbError(f"Cannot write to the cache of encoders, {roots()[0]}. {REMEDY}")


def _write(path: Path, content: bytes) -> Path:
    """The lock's holder alone writes, so the next one simply overwrites what a killed one left."""
    partial = _beside(path, "partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    _beside(path, "crc").write_bytes(b"%08x" % zlib.crc32(content))
    return path


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f"{path.name}.{suffix}")


def _checksum(path: Path) -> bytes:
    value = 0
    with path.open("rb") as file:
        while block := file.read(2**16):
            value = zlib.crc32(block, value)
    return b"%08x" % value
