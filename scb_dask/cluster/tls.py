"""Keep one broken TLS connection from breaking the others of its thread.

After a broken pipe or a reset, Python's ssl module leaves the error in OpenSSL's queue, which a thread's connections
share. The next one to wait for data then fails with it, so a worker that left would cut the client off its scheduler.
"""

import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any


def _forgetting_errors(operation: Callable[..., Any]) -> Callable[..., Any]:
    def method(socket: ssl.SSLSocket, *arguments: Any, **options: Any) -> Any:
        try:
            return operation(socket, *arguments, **options)
        except ConnectionError:
            # No function empties the queue, but this failure does.
            with suppress(ssl.SSLError):
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no such cipher list")
            raise

    return method


class _Socket(ssl.SSLSocket):
    read = _forgetting_errors(ssl.SSLSocket.read)
    send = _forgetting_errors(ssl.SSLSocket.send)
    do_handshake = _forgetting_errors(ssl.SSLSocket.do_handshake)


@contextmanager
def independent_connections() -> Iterator[None]:
    original = ssl.SSLContext.sslsocket_class
    ssl.SSLContext.sslsocket_class = _Socket
    try:
        yield
    finally:
        ssl.SSLContext.sslsocket_class = original
