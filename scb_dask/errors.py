"""The errors that users see. Each message names the cause and the remedy."""

import errno
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from enum import StrEnum
from importlib.util import find_spec

# In characters. A message may quote its input, which can be of any size.
LONGEST_MESSAGE = 700
LONGEST_WORD = 250
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# These report a failed request with errors of their own, which are no OSError.
REMOTE_LIBRARIES = ("botocore", "aiobotocore", "aiohttp")


class ScbError(Exception):
    """The root of every error that this package raises on purpose. Its text is one line: the cause and the remedy."""

    def __str__(self) -> str:
        return one_line(super().__str__())


def one_line(message: str) -> str:
    """Cut out the middle of what is too long, as a message starts with its cause and ends with its remedy."""
    lines = message.strip().splitlines()
    if len(lines) > 2:
        lines = [lines[0], "...", lines[-1]]
    words = [_shortened(word, LONGEST_WORD) for word in " ".join(lines).split(" ")]
    line = _shortened(" ".join(words), LONGEST_MESSAGE)
    # A terminal would obey control characters.
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", line.replace("\t", " "))


def _shortened(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}...{text[-length // 3 :]}"


@contextmanager
def explaining_system_errors() -> Iterator[None]:
    """Raise a failure of the disk, the memory or the network as an ScbError. This also serves as a decorator."""
    try:
        yield
    except MemoryError as error:
        raise ScbError("Out of memory. Use fewer workers, or a machine with 2 GB for each.") from error
    except Exception as error:
        remedy = _remedy(error)
        if remedy is None:
            raise
        raise ScbError(f"{str(error).rstrip('.') or type(error).__name__}. {remedy}") from error


def _remedy(error: Exception) -> str | None:
    if getattr(error, "errno", None) in DISK_FULL or getattr(error, "sqlite_errorname", None) == "SQLITE_FULL":
        return "Free some space, and the same command goes on."
    if isinstance(error, OSError):
        return "Check the path, and its permissions or credentials."
    if type(error).__module__.partition(".")[0] not in REMOTE_LIBRARIES:
        return None
    if "Credential" in type(error).__name__:
        return "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, here and for the workers."
    return "Check the address, the network and the credentials."


class Reason(StrEnum):
    """Why a clip has no features or no label. Stores hold the position in this list, so only append to it."""

    SILENT = "silent"
    TOO_SHORT = "too short"
    TOO_LONG = "too long"
    INVALID_SAMPLES = "invalid samples"
    NO_AUDIO_TRACK = "no audio track"
    EMPTY = "empty file"
    NOT_AUDIO = "not audio"
    CORRUPT = "corrupt"
    MISSING = "missing"
    UNREADABLE = "unreadable"
    CRASHED = "crashed its worker"
    NO_SUCH_CHANNEL = "no such channel"
    PAST_THE_END = "starts past the end"
    INVALID_FEATURES = "invalid features"
    NO_SPEECH = "no speech"
    NO_SUCH_TRACK = "no such track"
    NO_DURATION = "end not after start"
    UNKNOWN_RAW_FORMAT = "no header: convert to WAV"


# These say nothing about the file's content, so the next run tries again.
TRANSIENT = (Reason.MISSING, Reason.UNREADABLE)


class UnusableAudio(ScbError):
    """One clip cannot be used. Runs report the reason and go on."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about a name that is not among the known ones."""
    by_lower_case = {entry.lower(): entry for entry in known}
    if close := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[close[0]]}'?"
    return f"Choose from: {', '.join(by_lower_case.values())}."


def canonical[Entry](name: str, table: Mapping[str, Entry], kind: str) -> str:
    """The table's own spelling of a name given in any letter case."""
    for known in table:
        if known.lower() == name.strip().lower():
            return known
    raise ScbError(f"Unknown {kind} '{name}'. {suggestion(name, table)}")


def require_extra(module: str, extra: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise ScbError(
            f"{purpose} needs the optional extra '{extra}'. "
            f'Install it from a clone of scb-dask with: pip install ".[{extra}]"'
        )


def some_of(names: Iterable[object], most: int = 5) -> str:
    """A list short enough for a message."""
    listed = [str(name) for name in names]
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def amount(count: int, things: str) -> str:
    """A count with its noun, as in "1,200 clips" and "1 clip". The first word that ends in s is the plural."""
    if count == 1:
        return "1 " + re.sub(r"s\b", "", things, count=1)
    return f"{count:,} {things}"
