"""Rows that a table marks as copies of other rows, such as the same clip with noise added."""

import posixpath
from collections import defaultdict

import pandas as pd

from scb_dask.audio.clip import Clip
from scb_dask.corpus.folders import AUDIO_EXTENSIONS
from scb_dask.corpus.sheets import NO_VALUE, find_column
from scb_dask.corpus.spelling import SHOWN_PATH, brief, composed
from scb_dask.errors import ScbError

COPY_NAMES = ("copy_of", "augmented_from")


def copy_column(sheet: pd.DataFrame) -> pd.Series | None:
    column = find_column(sheet, COPY_NAMES, None, "one column named copy_of")
    return None if column is None else column.mask(column.str.lower().isin(NO_VALUE), "")


def find_originals(table: pd.DataFrame) -> dict[int, int]:
    """For each copy's position, that of the row it stems from. A row that names itself is an original."""
    if (table["copy_of"] == "").all():
        return {}
    rows = _Rows(table)
    named = {position: rows.named_by(position) for position, row in enumerate(rows.rows) if row["copy_of"]}
    parents = {copy: parent for copy, parent in named.items() if copy != parent}
    originals: dict[int, int] = {}
    for copy in parents:
        chain, position = set(), copy
        while position in parents and position not in originals:
            if position in chain:
                raise rows.error(copy, "which leads back to a copy. Leave the original's cell empty.")
            chain.add(position)
            position = parents[position]
        originals |= dict.fromkeys(chain, originals.get(position, position))
    for copy, original in originals.items():
        own, other = rows.rows[copy]["label"], rows.rows[original]["label"]
        if own and own != other:
            raise rows.error(copy, f"but is '{brief(own)}' and not '{brief(other)}'. Give both one label.")
    return originals


class _Rows:
    """Finds a row by its id, by its file, or by the end of its file's path, with or without the extension."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.rows = table.fillna({"end": -1.0}).to_dict("records")
        self._by_id, self._by_ending = defaultdict(list), defaultdict(list)
        wanted = set(map(_plain, table["copy_of"].unique()))
        for position, row in enumerate(self.rows):
            self._by_id[row["source"], row["id"]].append(position)
            steps = _plain(row["uri"]).split("/")
            endings = {_plain(row["file"]), *("/".join(steps[first:]) for first in range(len(steps)))}
            endings |= {posixpath.splitext(path)[0] for path in endings if path.lower().endswith(AUDIO_EXTENSIONS)}
            for ending in endings & wanted:
                self._by_ending[ending].append(position)

    def named_by(self, position: int) -> int:
        copy = self.rows[position]
        name = _plain(copy["copy_of"])
        found = self._by_id.get((copy["source"], copy["copy_of"])) or self._by_ending.get(name)
        if not found:
            raise self.error(position, "which no row has as its file or id. Add that row, or empty the cell.")
        # Several may fit, as where a folder of noisy copies keeps the originals' names, or a file has segments.
        for fits in (
            lambda row: _plain(row["file"]) == name,
            lambda row: not row["copy_of"],
            lambda row: (row["start"], row["end"]) == (copy["start"], copy["end"]),
            lambda row: row["channel"] == copy["channel"],
        ):
            found = [other for other in found if fits(self.rows[other])] or found
        if len({tuple(self.rows[other][name] for name in Clip._fields) for other in found}) > 1:
            raise self.error(position, "which could be several rows. Give its whole path, or give each row an id.")
        return position if position in found else found[0]

    def error(self, position: int, problem: str) -> ScbError:
        row = self.rows[position]
        name, original = brief(row["file"], SHOWN_PATH), brief(row["copy_of"], SHOWN_PATH)
        return ScbError(f"Row {row['row']} ({name}) is marked as a copy of '{original}', {problem}")


def _plain(path: str) -> str:
    return posixpath.normpath(composed(path).replace("\\", "/"))
