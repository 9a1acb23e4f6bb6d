"""Names that people type in several ways, and that mean one label or one speaker."""

import re
import unicodedata
from collections.abc import Callable, Iterable

import pandas as pd

from scb_dask.errors import some_of, suggestion

LEADING_ZEROS = re.compile(r"(?<![\d.])0+(?=\d)")
WHOLE_NUMBER = re.compile(r"-?\d+\.0+")
MOST_QUOTED = 60
SHOWN_PATH = 200


def comparable(name: str) -> str:
    """A name without letter case, Unicode composition or zero padding. Models keep hashes of it: never change it."""
    text = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    if WHOLE_NUMBER.fullmatch(text):
        text = text.partition(".")[0]
    return LEADING_ZEROS.sub("", text)


def composed(name: str) -> str:
    """macOS and Windows spell accented letters differently."""
    return unicodedata.normalize("NFC", name)


def brief(text: object, most: int = MOST_QUOTED) -> str:
    """A user's text as a message may quote it: on one line, and short."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text)[: most + 1])
    return line if len(line) <= most else line[:most] + "…"


def listed(names: Iterable[object], most: int = 5) -> str:
    return some_of((f"'{brief(name, MOST_QUOTED // 2)}'" for name in names), most)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name, short however many and long the user's own names are."""
    choices = [brief(entry) for entry in known]
    advice = suggestion(name, choices)
    return advice if len(advice) <= 2 * MOST_QUOTED else f"Choose from: {listed(choices, 10)}."


def one_spelling(values: pd.Series, key: Callable[[str], str], notes: list[str]) -> pd.Series:
    """Values of one key are one: in lower case if it occurs, then the shortest, then as most rows spell it."""
    counts = values.value_counts().to_dict()
    chosen: dict[str, str] = {}
    renamed = {}
    for value in sorted(counts, key=lambda text: (not text.islower(), len(text), -counts[text], text)):
        spelling = chosen.setdefault(key(value), value)
        if spelling != value:
            renamed[value] = spelling
    if not renamed:
        return values
    notes.append(f"Read {some_of(_renaming(old, new) for old, new in renamed.items())}.")
    return values.map(renamed).fillna(values).astype(str)


def _renaming(old: str, new: str) -> str:
    if composed(old) == composed(new):
        return f"two Unicode spellings of '{brief(new)}' as one"
    return f"'{brief(old)}' as '{brief(new)}'"
