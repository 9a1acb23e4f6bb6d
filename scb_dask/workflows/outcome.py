"""What every command returns."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import pandas as pd


class Outcome:
    """`summary` holds the facts, `table` the main table where there is one, and `text` what the command prints."""

    def __init__(
        self, summary: dict[str, Any], text: str, table: pd.DataFrame | Callable[[], pd.DataFrame] | None = None
    ) -> None:
        self.summary, self.text, self._table = summary, text, table

    @cached_property
    def table(self) -> pd.DataFrame | None:
        """A table that may be very large is read only when it is asked for."""
        return self._table() if callable(self._table) else self._table

    def __repr__(self) -> str:
        return self.text


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def warnings_text(notes: Iterable[str]) -> str:
    return "\n".join(f"Note: {note}" for note in notes)
