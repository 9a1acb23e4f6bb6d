"""HTTP downloads that retry transient errors with exponential backoff, and resume where a connection dropped."""

import logging
import re
import time
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus

import httpx2

log = logging.getLogger(__name__)

# The delays before each retry. Their count is the limit on consecutive failures.
RETRY_DELAYS_SECONDS = (1.0, 2.0, 4.0, 8.0, 8.0)
# The Hugging Face hub's rate limits have a window of five minutes.
MAX_RETRY_DELAY_SECONDS = 300
TRANSIENT_STATUS_CODES = (408, 429, 500, 502, 503, 504)
CONNECT_ERRORS = (httpx2.ConnectError, httpx2.ConnectTimeout)
CONNECTION_ERRORS = (httpx2.TimeoutException, httpx2.NetworkError, httpx2.RemoteProtocolError)


class RangeNotSupportedError(Exception):
    """The server answered a request for a byte range with the whole file."""


def get_status_code(error: BaseException) -> int | None:
    """Return the HTTP status that caused `error`, or None if there was no response."""
    response = getattr(error, "response", None)
    return None if response is None else response.status_code


def is_transient(error: BaseException) -> bool:
    """Return whether a request that raised `error` may succeed if it is repeated."""
    return isinstance(error, CONNECTION_ERRORS) or get_status_code(error) in TRANSIENT_STATUS_CODES


def call_with_retries[Result](send_request: Callable[[], Result]) -> Result:
    """Return the result of `send_request`, repeating it after transient errors.

    A first attempt that cannot connect is not repeated, so that a machine with no network fails at once.
    """
    failure_count = 0
    while True:
        try:
            return send_request()
        except httpx2.HTTPError as error:
            if failure_count == 0 and isinstance(error, CONNECT_ERRORS):
                raise
            _wait_or_raise(error, failure_count)
            failure_count += 1


def stream_download(
    client: httpx2.Client,
    url: str,
    timeout: float,
    headers: Mapping[str, str] | None = None,
    byte_range: range | None = None,
    is_reachable: bool = False,
) -> Iterator[bytes]:
    """Yield the bytes of `url`, or only those in `byte_range`. `timeout` is the seconds that one read may take.

    A failure to connect is retried only once the server has answered, or `is_reachable` says that it did earlier.

    Raises:
        RangeNotSupportedError: `byte_range` is given, and the server ignores it.
        httpx2.HTTPError: The error is permanent, or every retry failed without receiving a new byte.
    """
    offset, last_byte = (byte_range.start, str(byte_range.stop - 1)) if byte_range else (0, "")
    failure_count = 0
    while True:
        # Offsets count the file's own bytes, so the response must not be compressed.
        request_headers = {**(headers or {}), "Accept-Encoding": "identity"}
        if offset or byte_range:
            request_headers["Range"] = f"bytes={offset}-{last_byte}"
        try:
            with client.stream("GET", url, headers=request_headers, timeout=timeout, follow_redirects=True) as response:
                is_reachable = True
                response.raise_for_status()
                is_partial = response.status_code == HTTPStatus.PARTIAL_CONTENT
                if byte_range and not is_partial:
                    raise RangeNotSupportedError(url)
                position = offset if is_partial else 0
                for block in response.iter_bytes():
                    position += len(block)
                    # A server that cannot resume repeats the bytes before `offset`.
                    if position > offset:
                        yield block[offset - position :]
                        offset, failure_count = position, 0
                return
        except httpx2.HTTPError as error:
            if not is_reachable and isinstance(error, CONNECT_ERRORS):
                raise
            _wait_or_raise(error, failure_count)
            failure_count += 1


def _wait_or_raise(error: httpx2.HTTPError, failure_count: int) -> None:
    """Sleep until the next retry is due. Raise `error` if it is permanent, or if no retry is left."""
    if not is_transient(error) or failure_count >= len(RETRY_DELAYS_SECONDS):
        raise error
    delay = max(RETRY_DELAYS_SECONDS[failure_count], min(_get_requested_delay(error), MAX_RETRY_DELAY_SECONDS))
    log.info("Retrying a download in %g s after %s", delay, type(error).__name__)
    time.sleep(delay)


def _get_requested_delay(error: httpx2.HTTPError) -> int:
    """Return the seconds that the response's Retry-After or exhausted RateLimit header asks for, or 0."""
    response = getattr(error, "response", None)
    if response is None:
        return 0
    match = re.fullmatch(r"(\d+)", response.headers.get("Retry-After", ""))
    match = match or re.search(r"\br=0;\s*t=(\d+)", response.headers.get("RateLimit", ""))
    return int(match[1]) if match else 0
