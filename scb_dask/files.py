"""Locations: absolute local paths and fsspec URLs, read and written the same way."""

import hashlib
import json
import os
import shutil
import stat
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import quote, unquote_to_bytes, urlsplit

import fsspec

from scb_dask.errors import Reason, ScbError, UnusableAudio, require_extra

# Marks a path whose bytes are not UTF-8. Tables and stores cannot hold such a name unescaped.
ESCAPED = "file://"
SAMPLED_BLOCKS, BLOCK_BYTES = 16, 4096


def is_remote(location: str) -> bool:
    return "://" in location and not location.startswith((ESCAPED, "/"))


def locate(path: str) -> str:
    """The location that means the same on every worker, whatever its working directory."""
    if is_remote(path):
        refuse_credentials(path)
        return path.rstrip("/")
    return escape(os.path.abspath(os.path.expanduser(local_path(path))))


def refuse_credentials(url: str) -> None:
    parts = urlsplit(url)
    if parts.password or (parts.query and parts.scheme.startswith("http")):
        raise ScbError(
            f"A {parts.scheme}:// address holds a password or token, which would be copied into the results. "
            "Give credentials through the environment, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )


def escape(path: str) -> str:
    if printable(path) == path:
        return path
    return ESCAPED + quote(os.fsencode(path))


def printable(name: str) -> str:
    if name.isascii():
        return name
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def local_path(location: str) -> str:
    if location.startswith(ESCAPED):
        return os.fsdecode(unquote_to_bytes(location.removeprefix(ESCAPED)))
    # In the C locale, as batch jobs may have it, Python cannot encode a name that came from a table.
    if sys.getfilesystemencoding() == "ascii":
        return os.fsdecode(location.encode(errors="surrogateescape"))
    return location


def filesystem(location: str) -> tuple[Any, str]:
    """The fsspec file system that holds a location, and the path within it."""
    if not is_remote(location):
        return fsspec.filesystem("file"), local_path(location)
    if location.startswith("s3://"):
        require_extra("s3fs", "s3", "An s3:// address")
    try:
        # Other processes write while this one runs, so listings must not be cached.
        return fsspec.core.url_to_fs(location, use_listings_cache=False)
    except (ValueError, ImportError) as error:
        raise ScbError(f"Cannot open {location}: {error}. Check the address.") from None


def exists(location: str) -> bool:
    system, path = filesystem(location)
    return bool(system.exists(path))


def is_folder(location: str) -> bool:
    system, path = filesystem(location)
    return bool(system.isdir(path))


def names_in(folder: str) -> list[str]:
    """The entries directly inside a folder, or none if there is no such folder."""
    system, path = filesystem(folder)
    if not system.isdir(path):
        return []
    entries = {entry.rstrip("/") for entry in system.ls(path, detail=False)} - {path}
    return sorted(os.path.basename(entry) for entry in entries)


def remove(location: str) -> None:
    system, path = filesystem(location)
    with suppress(FileNotFoundError):
        if system.isdir(path):
            system.rm(path, recursive=True)
        else:
            system.rm_file(path)


def open_binary(location: str) -> IO[bytes]:
    if not is_remote(location):
        return open(local_path(location), "rb")
    system, path = filesystem(location)
    return system.open(path, "rb", block_size=2**20)


def read_bytes(location: str) -> bytes:
    with open_binary(location) as file:
        return file.read()


@contextmanager
def atomic_write(location: str) -> Iterator[IO[bytes]]:
    """A file that appears under its name only once it is complete."""
    if is_remote(location):
        system, remote = filesystem(location)
        with tempfile.TemporaryDirectory() as folder:
            staged = os.path.join(folder, "upload")
            with open(staged, "wb") as file:
                yield file
            system.put_file(staged, remote)
        return
    path = Path(local_path(location))
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(location: str, content: bytes) -> None:
    with atomic_write(location) as file:
        file.write(content)


def copy(source: str, target: str) -> None:
    with open_binary(source) as original, atomic_write(target) as file:
        shutil.copyfileobj(original, file)


def checksum(location: str) -> str:
    digest = hashlib.sha256()
    with open_binary(location) as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def token(*parts: object) -> str:
    """A short, stable name for JSON-like values."""
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=10).hexdigest()


def hash_sampled_content(location: str) -> str:
    """Return a hash of the size and of evenly spaced blocks, which recognises a large file under another name."""
    system, path = filesystem(location)
    size = system.size(path)
    starts = [max(size - BLOCK_BYTES, 0) * index // (SAMPLED_BLOCKS - 1) for index in range(SAMPLED_BLOCKS)]
    ends = [min(start + BLOCK_BYTES, size) for start in starts]
    blocks = system.cat_ranges([path] * SAMPLED_BLOCKS, starts, ends, on_error="raise") if size else []
    return token(size, [block.hex() for block in blocks])


class Fingerprint(NamedTuple):
    """Changes whenever the file does."""

    size: int
    stamp: str


def fingerprint(location: str) -> Fingerprint:
    try:
        if is_remote(location):
            system, path = filesystem(location)
            info = system.info(path)
            return Fingerprint(info["size"] or 0, str(info.get("ETag") or system.ukey(path)))
        path = local_path(location)
        status = os.stat(path)
    except FileNotFoundError, NotADirectoryError, ValueError:
        raise UnusableAudio(Reason.MISSING) from None
    except OSError:
        raise UnusableAudio(Reason.UNREADABLE) from None
    if not (stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK)):
        raise UnusableAudio(Reason.UNREADABLE)
    # The change time catches a rewrite that keeps the size and restores the modification time, as `cp -p` does.
    return Fingerprint(status.st_size, f"{status.st_mtime_ns}-{status.st_ctime_ns}")
