"""Serve one page on loopback, from a thread of its own.

Every path starts with a token. The page's own addresses are relative, so it works under any port of a tunnel.
"""

import asyncio
import json
import logging
import secrets
import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import ExitStack, suppress
from importlib.resources import files as package_files
from posixpath import splitext
from typing import Any, Protocol

from tornado.httpserver import HTTPServer
from tornado.web import Application, HTTPError, RequestHandler

from scb_dask.audio.clip import Clip, Seconds
from scb_dask.errors import ScbError, explaining_system_errors
from scb_dask.listening.review.address import Address, bind_address
from scb_dask.listening.review.sound import sound

log = logging.getLogger("scb_dask")
STATIC = {entry.name: entry for entry in (package_files("scb_dask.listening.review") / "static").iterdir()}
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src blob:; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    # Recordings of people should not linger in a browser's cache.
    "Cache-Control": "no-store",
}
AROUND: Seconds = 4.0
LARGEST_REQUEST_BYTES = 2**16

# From a request's arguments to what is sent back as JSON. It may block, and raise an ScbError for the page to show.
type Action = Callable[[Mapping[str, str]], Any]


class Page(Protocol):
    """What a server shows."""

    # The name of its file in static/.
    html: str
    # By name: those for GET, and those for POST.
    readers: Mapping[str, Action]
    writers: Mapping[str, Action]

    def clip(self, key: str) -> Clip | None:
        """The only way to audio: a request names a key, and never a file or a time."""


class Server:
    def __init__(self, page: Page, subject: str, port: int | None) -> None:
        """`subject` is what the page is about. Raise AlreadyServing if another process serves it."""
        self._stop_requested, bound_address = Future[None](), Future[Address]()
        self._thread = threading.Thread(target=self._run, args=[page, subject, port, bound_address], daemon=True)
        self._thread.start()
        self.address = bound_address.result()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def close(self) -> None:
        """An answer that is being written is finished first."""
        with suppress(InvalidStateError):
            self._stop_requested.set_result(None)
        self._thread.join()

    def _run(self, page: Page, subject: str, port: int | None, bound_address: Future[Address]) -> None:
        # The address is bound here because its lock belongs to a thread, and any thread may call `close`.
        with ExitStack() as stack:
            try:
                listener, address = stack.enter_context(bind_address(subject, port))
            except Exception as error:
                bound_address.set_exception(error)
                return
            bound_address.set_result(address)
            asyncio.run(self._serve(page, listener, address.token))

    async def _serve(self, page: Page, listener: socket.socket, token: str) -> None:
        routes: Any = [
            (f"/([^/]*){pattern}", handler, {"page": page, "token": token})
            for pattern, handler in (("/audio/([^/]+)", _Audio), ("/data/([^/]+)", _Data), ("(/.*|)", _Static))
        ]
        # Tornado's own log of requests would hold the token.
        application = Application(routes, log_function=lambda handler: None)
        server = HTTPServer(application, max_body_size=LARGEST_REQUEST_BYTES)
        server.add_socket(listener)
        await asyncio.wrap_future(self._stop_requested)
        server.stop()
        await server.close_all_connections()


class _Handler(RequestHandler):
    def initialize(self, page: Page, token: str) -> None:
        self.page, self._token = page, token

    def set_default_headers(self) -> None:
        for name, value in HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        if not secrets.compare_digest(self.path_args[0].encode(), self._token.encode()):
            raise HTTPError(403)

    def write_error(self, status_code: int, **details: Any) -> None:
        """One line of text, which the page shows."""
        error = details["exc_info"][1] if "exc_info" in details else None
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        if isinstance(error, ScbError):
            self.set_status(422)
            self.write(str(error).encode(errors="backslashreplace"))
        elif status_code == 403:
            self.write("This address lacks the right token. Open the whole address that scb review printed.")
        elif status_code == 500:
            self.write(f"scb review failed with {type(error).__name__}. With --verbose it shows where.")
        else:
            self.write(f"{self._reason}.")

    def log_exception(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        log.debug("A request failed", exc_info=error)

    async def off_the_loop[Result](self, work: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.to_thread(explaining_system_errors()(work), *arguments)


class _Static(_Handler):
    def get(self, token: str, path: str) -> None:
        name = path[1:] or self.page.html
        if not path:
            self.redirect(f"{token}/?{self.request.query}".removesuffix("?"))
        elif name in STATIC:
            self.set_header("Content-Type", f"{TYPES[splitext(name)[1]]}; charset=utf-8")
            self.write(STATIC[name].read_bytes())
        else:
            raise HTTPError(404)


class _Data(_Handler):
    async def get(self, token: str, name: str) -> None:
        await self._reply(self.page.readers.get(name))

    async def post(self, token: str, name: str) -> None:
        await self._reply(self.page.writers.get(name))

    async def _reply(self, action: Action | None) -> None:
        if action is None:
            raise HTTPError(404)
        arguments = {name: self.decode_argument(values[-1]) or "" for name, values in self.request.arguments.items()}
        self.set_header("Content-Type", "application/json")
        self.write(json.dumps(await self.off_the_loop(action, arguments), allow_nan=False))


class _Audio(_Handler):
    async def get(self, token: str, key: str) -> None:
        clip = await self.off_the_loop(self.page.clip, key)
        if clip is None:
            raise HTTPError(404, reason="There is no such segment")
        played = await self.off_the_loop(sound, clip, AROUND if "around" in self.request.arguments else 0.0)
        self.set_header("Content-Type", "audio/wav")
        self.set_header("Segment-Lead", str(played.lead))
        self.write(played.wav)
