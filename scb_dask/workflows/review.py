"""Serve the page that takes answers, or the one that browses a run."""

import os
import socket
import sys
import time
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from html import escape
from threading import Thread
from typing import NamedTuple, Self

import pandas as pd

from scb_dask import files
from scb_dask.errors import ScbError, amount, explaining_system_errors, some_of
from scb_dask.listening.review.address import LOOPBACK, Address, AlreadyServing
from scb_dask.listening.review.answering import AnsweringPage, Questions
from scb_dask.listening.review.browsing import BrowsingPage
from scb_dask.listening.review.sampled import SampledQuestions
from scb_dask.listening.review.server import Server
from scb_dask.listening.review.suspected import SuspectedQuestions
from scb_dask.listening.run import SUFFIX, open_run
from scb_dask.listening.suspects import SUSPECTS, is_suspects
from scb_dask.outputs import real_location
from scb_dask.report.colours import class_colours
from scb_dask.settings.review import Review
from scb_dask.workflows.outcome import Outcome, paragraphs, warnings_text

# The servers of this process, by their table.
_servers: dict[str, Server] = {}


class Endpoint(NamedTuple):
    address: Address
    # None if another process serves the page.
    server: Server | None


class ReviewPage(Outcome):
    """A page that is being served at `url`. Leaving a `with` block closes it, unless another process serves it."""

    def __init__(
        self, endpoint: Endpoint, text: str, read_table: Callable[[], pd.DataFrame], progress: Callable[[], str]
    ) -> None:
        self._address, self._server = endpoint
        super().__init__({"url": self._address.url, "port": self._address.port}, text)
        self.url, self._read_table, self._progress = self._address.url, read_table, progress

    @property
    def table(self) -> pd.DataFrame:
        """The answers as they are now, or the labels."""
        return self._read_table()

    def wait(self) -> str:
        """Serve until Ctrl-C, and then say how far the answers have come."""
        if self._server is None:
            return f"Process {self._address.process_id} already serves this table, so no second server was started."
        with suppress(KeyboardInterrupt):
            while self._server.is_running:
                time.sleep(0.2)
        self.close()
        with suppress(ScbError), explaining_system_errors():
            return f"Stopped. {self._progress()}".strip()
        return "Stopped."

    def close(self) -> None:
        """Stop serving."""
        if self._server:
            self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _repr_html_(self) -> str:
        link = f'<a href="{self.url}" target="_blank" rel="noreferrer">{self.url}</a>'
        return f"<pre>{escape(self.text).replace(self.url, link)}</pre>"


def review(settings: Review) -> ReviewPage:
    location = files.locate(settings.table)
    if is_suspects(location):
        page = _take_corrections(settings)
    elif settings.out:
        raise ScbError(f"--out is for a study's {SUSPECTS}. Answers go into the table that scb sample wrote.")
    elif location.endswith(SUFFIX) or files.exists(location + SUFFIX):
        page = _browse(settings)
    else:
        page = _take_answers(settings)
    if not settings.no_browser and _has_a_desktop():
        # Starting some browsers does not return until they end.
        Thread(target=webbrowser.open, args=[page.url], daemon=True).start()
    return page


def _browse(settings: Review) -> ReviewPage:
    page = BrowsingPage(settings.table, class_colours)
    endpoint = _serve(page, page.labels, settings)
    text = _invitation(endpoint, f"Browse {page.title} at")
    return ReviewPage(endpoint, text, lambda: open_run(page.labels).segments(), lambda: "")


def _take_answers(settings: Review) -> ReviewPage:
    questions = SampledQuestions(settings.table)
    page = AnsweringPage(questions, class_colours)
    progress = partial(_progress, page, questions)
    if not page.progress()[1]:
        raise ScbError(
            f"No row of {settings.table} is a segment of {questions.sheet.run.labels}. Draw a table with scb sample."
        )
    notes = []
    if strays := questions.strays:
        notes.append(f"Left out {amount(len(strays), 'rows')} that the labels lack: {some_of(strays)}.")
    endpoint = _serve(page, questions.sheet.location, settings)
    text = paragraphs(warnings_text(notes), progress(), _invitation(endpoint, "Listen at"))
    return ReviewPage(endpoint, text, lambda: questions.sheet.read()[["file", "start", "end", "label"]], progress)


def _take_corrections(settings: Review) -> ReviewPage:
    if not settings.out:
        raise ScbError("Corrections go into a new table, and the corpus stays as it is. Name it: --out corrected.csv")
    questions = SuspectedQuestions(settings.table, settings.out)
    page = AnsweringPage(questions, class_colours)
    progress, endpoint = partial(_progress, page, questions), _serve(page, questions.corrections.location, settings)
    return ReviewPage(
        endpoint, paragraphs(progress(), _invitation(endpoint, "Listen at")), questions.corrections.table, progress
    )


def _progress(page: AnsweringPage, questions: Questions) -> str:
    answered, count = page.progress()
    state = f"{questions.title} has answers for {answered:,} of {amount(count, 'segments')}."
    return f"{state} Next: {questions.afterwards}" if answered == count else state


def _serve(page: AnsweringPage | BrowsingPage, location: str, settings: Review) -> Endpoint:
    """A table has one server and one address. A notebook's cell that is run again replaces the server."""
    subject = real_location(location)
    if (earlier := _servers.get(subject)) and earlier.is_running:
        _validate_running_address(earlier.address, settings)
        earlier.close()
    try:
        server = _servers[subject] = Server(page, subject, settings.port)
    except AlreadyServing as running:
        _validate_running_address(running.address, settings)
        return Endpoint(running.address, None)
    return Endpoint(server.address, server)


def _validate_running_address(address: Address, settings: Review) -> None:
    """Raise ScbError unless the server that is running at `address` can stand in for the requested one."""
    if address.hostname != socket.gethostname() or settings.port not in (None, address.port):
        raise ScbError(
            f"Process {address.process_id} on {address.hostname} already serves this table, at {address.url} "
            "Use that address, or stop that server first."
        )


def _invitation(endpoint: Endpoint, lead: str) -> str:
    lines, port = [f"{lead} {endpoint.address.url}"], endpoint.address.port
    if "SSH_CONNECTION" in os.environ:
        lines.append(f"From your own computer, first run: ssh -N -L {port}:{LOOPBACK}:{port} THIS_MACHINE")
    return "\n".join(lines)


def _has_a_desktop() -> bool:
    """Without one, Python would start a text browser in the terminal."""
    if "SSH_CONNECTION" in os.environ:
        return False
    return sys.platform in ("darwin", "win32") or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
