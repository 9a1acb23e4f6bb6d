"""Shares of speech time, as the CSV files in a run's folder."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from scb_dask.report.speech_time import NO_LABEL, Groups, SpeechTime

DIGITS = 4
LONGEST_NAME = 40
ROWS_PER_PIECE = 20_000


def whole_table(time: SpeechTime, checked: Mapping[str, Any] | None) -> pd.DataFrame:
    """A row for each class. The checked share and its interval are empty until there are answers."""
    table = pd.DataFrame({"segments": time.segments, "seconds": time.seconds}, time.classes)
    table["share"] = table["seconds"] / (table["seconds"].sum() or 1)
    if not time.segments[-1]:
        table = table.drop(NO_LABEL)
    estimates = checked["shares"] if checked else {}
    # Listeners may have named a class too rarely for any segment to get it.
    table = table.reindex(list(dict.fromkeys([*time.classes[:-1], *estimates, *table.index])), fill_value=0)
    for column, key in ("checked_share", "estimate"), ("checked_low", "low"), ("checked_high", "high"):
        table[column] = [estimates[name][key] if name in estimates else np.nan for name in table.index]
    return table.round(DIGITS).reset_index(names="label")


def group_table(groups: Groups, heading: str, classes: pd.Index) -> Iterator[pd.DataFrame]:
    """A row for each group, in pieces."""
    for first in range(0, len(groups.names), ROWS_PER_PIECE):
        yield _group_rows(groups[first : first + ROWS_PER_PIECE], heading, classes)


def _group_rows(groups: Groups, heading: str, classes: pd.Index) -> pd.DataFrame:
    with np.errstate(invalid="ignore"):
        guessed = groups.guessed_seconds / groups.speech
    shares = dict(zip([*(f"share_{name}" for name in classes[:-1]), "no_label"], groups.shares.T, strict=True))
    table = pd.DataFrame({"segments": groups.segments, "seconds": groups.speech, **shares, "guessed": guessed})
    table.insert(0, f"input_{heading}" if heading in table else heading, groups.names)
    return table.round(DIGITS)


def file_names(headings: Iterable[str], prefix: str = "by-") -> list[str]:
    """A different name for each, which any file system allows, whatever a user's column is called."""
    names: list[str] = []
    for heading in headings:
        name = stem = re.sub(r"\W+", "-", heading.casefold())[:LONGEST_NAME].strip("-") or "column"
        if name in names:
            name = next(numbered for n in range(2, len(names) + 2) if (numbered := f"{stem}-{n}") not in names)
        names.append(name)
    return [f"{prefix}{name}.csv" for name in names]
