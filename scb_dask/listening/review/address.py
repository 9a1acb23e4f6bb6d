"""A page's port and token. One server at a time holds them. A restarted one reuses them, for a page that is open."""

import json
import os
import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs
from tornado.netutil import bind_sockets

from scb_dask import files
from scb_dask.errors import ScbError
from scb_dask.locking import Busy, locked

LOOPBACK = "127.0.0.1"
ANY_FREE_PORT = 0
# A token is not given out again so many seconds after the last start with it.
LIFETIME = 24 * 3600
# How long to wait for the holder of the lock to record its address.
STARTUP_TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 0.1


class Address(NamedTuple):
    port: int
    token: str
    hostname: str
    process_id: int

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}/{self.token}/"


class AlreadyServing(Exception):
    """Another process serves the subject at `address`."""

    def __init__(self, address: Address) -> None:
        super().__init__(f"Process {address.process_id} on {address.hostname} holds the address.")
        self.address = address


@contextmanager
def bind_address(subject: str, port: int | None) -> Iterator[tuple[socket.socket, Address]]:
    """Yield a listening socket and its address for `subject`. Raise AlreadyServing if that has a server."""
    state_directory = platformdirs.user_state_path("scb-dask")
    address_path, lock_directory = (state_directory / name / files.token(subject) for name in ("review", "servers"))
    # The same content as `address_path`, but present only while the lock's holder serves.
    active_path = lock_directory / "address.json"
    with ExitStack() as stack:
        # With no writable home directory there is no stored address to take from an open page, so no lock is needed.
        with suppress(OSError):
            _acquire_lock(stack, active_path)
            active_path.unlink(missing_ok=True)
        listener, token = _bind_socket(address_path, port)
        stack.enter_context(listener)
        address = Address(listener.getsockname()[1], token, socket.gethostname(), os.getpid())
        with suppress(OSError):
            _write_private_file(address_path, address[:2])
            _write_private_file(active_path, address)
            stack.callback(active_path.unlink, missing_ok=True)
        yield listener, address


def _acquire_lock(stack: ExitStack, active_path: Path) -> None:
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(Busy):
            stack.enter_context(locked(files.escape(str(active_path.parent))))
            return
        # The holder may have only just acquired the lock, and not yet replaced a killed server's address.
        time.sleep(POLL_INTERVAL_SECONDS)
        with suppress(FileNotFoundError, ValueError, TypeError):
            raise AlreadyServing(Address(*json.loads(active_path.read_bytes())))
    raise ScbError(f"Another scb review of this table has not started in {STARTUP_TIMEOUT_SECONDS} s. Stop it first.")


def _bind_socket(address_path: Path, port: int | None) -> tuple[socket.socket, str]:
    last_port, token = _read_last_address(address_path)
    try:
        return bind_sockets(port or last_port, LOOPBACK)[0], token
    except OSError as error:
        if port:
            raise ScbError(f"Cannot listen on port {port}: {error.strerror}. Give another --port, or none.") from None
        # Whoever has that port now may have been sent the token, by a page that was left open.
        return bind_sockets(ANY_FREE_PORT, LOOPBACK)[0], _create_token()


def _read_last_address(path: Path) -> tuple[int, str]:
    with suppress(OSError, ValueError, TypeError):
        port, token = json.loads(path.read_bytes())
        if 0 < port < 2**16 and token:
            return int(port), str(token) if time.time() - path.stat().st_mtime < LIFETIME else _create_token()
    return ANY_FREE_PORT, _create_token()


def _write_private_file(path: Path, content: object) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        json.dump(content, file)


def _create_token() -> str:
    return secrets.token_hex(16)
