"""A candidate in a few words."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from scb_dask.method.recipe import NO_ORACLE

# Named only where two candidates would otherwise have one title.
MINOR_AXES = ("strength", "selector", "weighting", "class_weight", "paper_exact")


def title(row: Mapping[str, Any]) -> str:
    """`row` has a candidate's axes. A row of a study's results also has the title that `titles` gave it."""
    if "title" in row:
        return str(row["title"])
    words = [row["features"], "whole clip" if row["n"] == 1 else f"N = {row['n']}, overlap {row['overlap']:.12g}"]
    words.append(row["classifier"] if row["oracle"] == NO_ORACLE else f"{row['classifier']} + {row['oracle']}")
    if row["top"] != "all":
        words.append(f"top {row['top']}")
    for name, axis in ("C", "c"), ("gamma", "gamma"):
        if pd.notna(row[axis]):
            words.append(f"{name} {row[axis]:.12g}")
    if row["speaker_norm"]:
        words.append("speaker norm")
    return ", ".join(words)


def titles(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """Titles that tell these candidates apart."""
    found = list(map(title, rows))
    namesakes = defaultdict(list)
    for index, name in enumerate(found):
        namesakes[name].append(index)
    for group in namesakes.values():
        for axis in MINOR_AXES:
            if len({rows[index][axis] for index in group}) > 1:
                for index in group:
                    found[index] += f", {axis.replace('_', ' ')} {rows[index][axis]}"
    return found
