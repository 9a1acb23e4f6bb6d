"""Find each clip's row in a table of files and folds."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from scb_dask import files
from scb_dask.corpus.columns import FILE_ID_NAMES, FILE_NAMES, file_column
from scb_dask.corpus.folders import AUDIO_EXTENSIONS
from scb_dask.corpus.sheets import find_column, read_sheet, source_name
from scb_dask.corpus.spelling import brief, composed
from scb_dask.corpus.splits import split_column
from scb_dask.corpus.times import read_times
from scb_dask.errors import ScbError, some_of

# Times that differ by less were only rounded differently.
SAME_TIME = 0.006

# A path's folders, and then its file's name.
type Steps = tuple[str, ...]


def listed_folds(clips: pd.DataFrame, source: str | pd.DataFrame) -> pd.Series:
    """Each clip's fold, as the table spells it."""
    name = source_name(source)
    if isinstance(source, str) and not files.exists(source):
        raise ScbError(f"--folds: {name} does not exist. Give a number, loso, or a table with columns file, fold.")
    sheet = read_sheet(source, FILE_NAMES + FILE_ID_NAMES)
    listed = file_column(sheet)
    column = find_column(sheet, ["fold"], None, "one column named fold")
    if column is None:
        column = split_column(sheet, None, [listed.name])
    if column is None:
        raise ScbError(f"{name} has no column 'fold'. Its columns are: {some_of(map(brief, sheet.columns), 20)}.")
    folds = column.to_numpy()
    times = read_times(name, sheet, None, None, [listed.name, column.name])
    starts, ends = times.start.to_numpy(), times.end.to_numpy()
    has_times = starts.any() or not np.isnan(ends).all()
    rows_of = _rows_by_file(clips["uri"].unique().tolist(), listed.tolist())
    found, unclear = [], []
    for clip in clips.to_dict("records"):
        rows = rows_of[clip["uri"]]
        if has_times:
            rows = rows[_holding(clip["start"], clip["end"], starts[rows], ends[rows])]
        if len(set(folds[rows])) == 1:
            found.append(folds[rows[0]])
        else:
            unclear.append(clip["file"])
    if unclear:
        raise ScbError(
            f"{name} gives no fold, or several, for {len(unclear)} clips: {some_of(unclear, 3)}. List each file once, "
            "with enough of its path to tell it apart, or each segment once, with its start and end."
        )
    return pd.Series(found, clips.index)


def _holding(start: float, end: float, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Which of a file's rows are this segment or, if none is, contain it. An end of NaN is the file's end."""
    if start == 0 and np.isnan(end):
        return np.ones(len(starts), bool)  # A whole file has one fold only if all its rows agree.
    same = (abs(starts - start) < SAME_TIME) & ~(abs(ends - end) >= SAME_TIME)
    if same.any():
        return same
    return (starts < start + SAME_TIME) & (np.isnan(ends) | (ends > end - SAME_TIME))


def _rows_by_file(uris: Sequence[str], listed: Sequence[str]) -> dict[str, np.ndarray]:
    """A row names the file whose path ends in all of its own. A row that fits two files names neither."""
    paths, entries = list(map(_steps, uris)), list(map(_steps, listed))
    matches = _longest_matches(paths, _indexed(entries))
    if not any(matches):
        # The table was written where the corpus lay in another folder, so compare only what is below that.
        root = len(posixpath.commonprefix([path[:-1] for path in paths]))
        endings = [(row, entry[first:]) for row, entry in enumerate(entries) for first in range(len(entry))]
        index = _indexed([ending for _, ending in endings])
        matches = [[endings[found][0] for found in _lookup(path[root:], index)] for path in paths]
    claims = Counter(row for rows in matches for row in rows)
    return {
        uri: np.array([row for row in rows if claims[row] == 1], int) for uri, rows in zip(uris, matches, strict=True)
    }


def _longest_matches(paths: Sequence[Steps], index: dict[tuple[Steps, bool], list[int]]) -> list[list[int]]:
    matches = []
    for path in paths:
        found = (_lookup(path[first:], index) for first in range(len(path)))
        matches.append(next(filter(None, found), []))
    return matches


def _indexed(entries: Sequence[Steps]) -> dict[tuple[Steps, bool], list[int]]:
    """Positions by (path, whether it is spelt exactly so). The other spelling has no extension."""
    index = defaultdict(list)
    for position, entry in enumerate(entries):
        if entry:
            index[entry, True].append(position)
            index[_without_extension(entry), False].append(position)
    return dict(index)


def _lookup(path: Steps, index: dict[tuple[Steps, bool], list[int]]) -> list[int]:
    return index.get((path, True)) or index.get((_without_extension(path), False), [])


def _steps(path: str) -> Steps:
    steps = posixpath.normpath(composed(path).replace("\\", "/")).split("/")
    return tuple(step for step in steps if step not in ("", ".", "..", "~"))


def _without_extension(path: Steps) -> Steps:
    if path and path[-1].lower().endswith(AUDIO_EXTENSIONS):
        return *path[:-1], posixpath.splitext(path[-1])[0]
    return path
