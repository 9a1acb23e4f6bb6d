"""A table's start and end times: which columns hold them, in which unit, and their values in seconds."""

import re
from collections.abc import Collection, Sequence
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from scb_dask.corpus.numbers import find_grouped_numbers
from scb_dask.corpus.sheets import NO_VALUE, column_key, find_column, is_declined
from scb_dask.corpus.spelling import brief, listed
from scb_dask.errors import ScbError

type Role = Literal["start", "end", "offset", "duration"]

ROLES: dict[Role, str] = {
    "start": "start|begin(ning|n)?|onset|tbeg|[tx]min",
    "end": "ende?|stop|finish|[tx]max",
    "offset": "offset",
    "duration": "duration|t?dur",
}
# Seconds in each unit. Samples and frames need a rate, which a table does not give.
UNITS = {
    "s|secs?|seconds?|ssmsec|hhmmss(ms)?": 1.0,
    "ms|msecs?|millis|milliseconds?": 1e-3,
    "us|μs|microseconds?": 1e-6,
    "mins?|minutes?": 60.0,
    "samples?|frames?|pal|ntsc|hhmmssff.*|smpte.*": None,
}
UNIT = f"(in)?(?P<unit>{'|'.join(UNITS)})"
OF_A_CLIP = "(?P<of>seg(ment)?|utt(erance)?|clip|turn|interval|chunk|t|time|timestamp|sample|frame)"
TIME_NAME = re.compile(f"{OF_A_CLIP}?(?P<role>{'|'.join(ROLES.values())})(time(stamp)?s?|t|ts|at|pos)??({UNIT})?")
LENGTH_WORDS = ("duration", "dur", "length", "len")
# Words that may stand for a start and an end, in two names that are otherwise the same.
PAIRED_WORDS = [
    *product(("start", "begin", "onset"), ("end", "stop", "offset", "to", "until", *LENGTH_WORDS)),
    *(("offset", "duration"), ("from", "to"), ("from", "until"), ("in", "out"), ("t0", "t1"), ("t1", "t2")),
    *(("anfang", "ende"), ("anfangs", "end"), ("von", "bis"), ("début", "fin"), ("debut", "fin"), ("inicio", "fin")),
]
NOT_OF_TIME = re.compile(r"date|year|day|^age|age$|f0|pitch|hz|char|token")
CLOCK = r"(?:\d+ days?,? )?\d+:\d\d:\d\d(?:\.\d+)?"
LIKE_A_TIME = r"\d[\d.,:]* ?[a-z]{0,4}"
# Two columns that give the same times may round them differently.
ROUNDING = 0.011
OR_WHOLE = "or give --start-column none to use whole files."
IN_SECONDS = f"Write columns start and end in seconds, {OR_WHOLE}"
SAMPLED_ROWS = 100


class TimeColumn(NamedTuple):
    text: pd.Series
    role: Role | None
    unit: float | None
    # Of several columns with one role, those of the lowest rank are read.
    rank: int = 0


class Times(NamedTuple):
    start: pd.Series
    # NaN is the end of the file.
    end: pd.Series
    # A sample of a column of durations with no starts, which should be the files' own lengths.
    lengths: pd.Series | None = None
    # The names of the columns that hold times.
    names: tuple[object, ...] = ()
    # Whether a column was read as seconds only because its name gives no unit.
    assumes_seconds: bool = False


def read_times(
    location: str, sheet: pd.DataFrame, given_start: str | None, given_end: str | None, taken: Collection[object]
) -> Times:
    """`taken` are the names of the columns that hold something else."""
    start = end = pd.Series(np.nan, sheet.index)
    if is_declined(sheet, given_start) and not given_end:
        return Times(start.fillna(0.0), end)
    others = [column for name, column in sheet.items() if name not in taken]
    columns = [found for found in map(_by_name, others) if found.role and not _is_empty(found.text).all()]
    columns = _with_given(columns, sheet, given_start, "--start-column", ("start",))
    columns = _with_given(columns, sheet, given_end, "--end-column", ("end", "duration", "offset"))
    columns = _without_offsets(location, columns)
    roles, names = {column.role for column in columns}, tuple(column.text.name for column in columns)
    if "start" in roles:
        start = _of_role(location, columns, "start")
    if "end" in roles:
        end = _of_role(location, columns, "end")
        _refuse_other_units(location, columns, end - start.fillna(0.0))
    elif "duration" in roles and ("start" in roles or given_end):
        end = start.fillna(0.0) + _of_role(location, columns, "duration")
    elif not (given_start or given_end):
        _refuse_unknown_pairs(location, others)
        if "start" not in roles:
            return Times(start.fillna(0.0), end, _lengths(columns), names)
    start = start.fillna(0.0)
    # A run skips such a row and reports it. Where most rows are affected, the columns mean something else.
    if (backwards := end <= start).mean() > 0.5:
        row = backwards.idxmax()
        raise ScbError(
            f"{location}, row {row}: the end, {end[row]:g} s, is not after the start, {start[row]:g} s, as in most "
            "rows. Check whether the columns are swapped, or name a column of lengths 'duration'."
        )
    return Times(start, end, names=names, assumes_seconds=not all(map(_has_unit_in_name, names)))


def _has_unit_in_name(name: object) -> bool:
    match = TIME_NAME.fullmatch(column_key(str(name)))
    return bool(match["unit"] if match else re.fullmatch(UNIT, _get_last_word(name)))


def _get_last_word(name: object) -> str:
    return re.split(r"[\W_]+", str(name).casefold().rstrip(")] "))[-1]


def _is_empty(column: pd.Series) -> pd.Series:
    return column.str.lower().isin(NO_VALUE)


def _sample(column: pd.Series) -> pd.Series:
    return column.iloc[:: len(column) // SAMPLED_ROWS + 1]


def _numbers(column: pd.Series) -> pd.Series:
    return pd.to_numeric(column.str.replace(",", "."), errors="coerce").astype(float)


def _by_name(column: pd.Series) -> TimeColumn:
    name = TIME_NAME.fullmatch(column_key(str(column.name)))
    if not name:
        return TimeColumn(column, None, _unit(_get_last_word(column.name)))
    role = next(role for role, words in ROLES.items() if re.fullmatch(words, name["role"]))
    unit = _unit(name["unit"] or name["of"] or "")
    # Minutes rank with seconds, as `start_min` and `start_sec` may be two halves of one time.
    ranks = {1.0: 0, 60.0: 0, None: 4}
    return TimeColumn(column, role, unit, ranks.get(unit, 2) + bool(name["of"]))


def _unit(word: str) -> float | None:
    return next((seconds for words, seconds in UNITS.items() if re.fullmatch(words, word)), 1.0)


def _with_given(
    columns: list[TimeColumn], sheet: pd.DataFrame, given: str | None, option: str, replaces: Sequence[Role]
) -> list[TimeColumn]:
    """The user's column takes the place of those that were found by name."""
    if not given:
        return columns
    has_start = any(column.role == "start" for column in columns)
    kept = [column for column in columns if column.role not in replaces or (column.role == "offset" and not has_start)]
    if is_declined(sheet, given) or (text := find_column(sheet, [], given, option)) is None:
        return kept
    chosen = _by_name(text)
    role = "duration" if chosen.role == "duration" and "duration" in replaces else replaces[0]
    return [*(column for column in kept if column.text.name != text.name), chosen._replace(role=role)]


def _without_offsets(location: str, columns: list[TimeColumn]) -> list[TimeColumn]:
    """An offset is the end beside an onset, and the start beside a duration or an end, as in NeMo's manifests."""
    roles = {column.role for column in columns}
    offsets = [column for column in columns if column.role == "offset"]
    rest = [column for column in columns if column.role != "offset"]
    if not offsets or {"start", "end"} <= roles:
        return rest
    if "start" in roles:
        if "duration" in roles:
            start, offset, duration = (_of_role(location, columns, role) for role in ("start", "offset", "duration"))
            if ((start + duration - offset).abs() > 2 * ROUNDING).any():
                raise _each_could_be_meant(location, [column for column in columns if column.role != "start"], "end")
        return rest + [column._replace(role="end") for column in offsets]
    if roles == {"offset"} and _of_role(location, columns, "offset").any():
        raise ScbError(
            f"{location}: {_names(offsets)} alone could be the start or the end. "
            f"Name it with --start-column or --end-column, {OR_WHOLE}"
        )
    return rest + [column._replace(role="start") for column in offsets]


def _names(columns: Sequence[TimeColumn]) -> str:
    return listed(column.text.name for column in columns)


def _each_could_be_meant(location: str, columns: Sequence[TimeColumn], role: Role) -> ScbError:
    option = "--start-column" if role == "start" else "--end-column"
    return ScbError(f"{location}: {_names(columns)} differ, and each could be meant. Pick one with {option}.")


def _of_role(location: str, columns: Sequence[TimeColumn], role: Role) -> pd.Series:
    best = min(column.rank for column in columns if column.role == role)
    found = [column for column in columns if column.role == role and column.rank == best]
    first, *others = (_seconds(location, column) for column in found)
    if not all(np.allclose(first, other, rtol=0, atol=ROUNDING, equal_nan=True) for other in others):
        raise _each_could_be_meant(location, found, role)
    return first


def _lengths(columns: Sequence[TimeColumn]) -> pd.Series | None:
    """A sample of the durations that are plain numbers. Nothing is cut by them, so no value is an error."""
    for column in columns:
        if column.role == "duration" and column.unit:
            return _numbers(_sample(column.text)).loc[lambda values: values > 0] * column.unit
    return None


def _refuse_other_units(location: str, columns: Sequence[TimeColumn], spans: pd.Series) -> None:
    """SpeechBrain's tables count start and stop in samples, which only the duration beside them shows."""
    lengths = _lengths(columns)
    if lengths is not None and ((spans[lengths.index] / lengths) > 900).mean() > 0.5:
        raise ScbError(f"{location}: {_names(columns)} disagree, so the times are not in seconds. {IN_SECONDS}")


def _refuse_unknown_pairs(location: str, columns: Sequence[pd.Series]) -> None:
    by_key = {column_key(str(column.name)): column for column in columns}
    for key, first in by_key.items():
        for start_word, end_word in PAIRED_WORDS:
            second = by_key.get(key.replace(start_word, end_word, 1)) if start_word in key else None
            if second is None or NOT_OF_TIME.search(key):
                continue
            if _could_be_times(_sample(first), _sample(second), ordered=end_word not in LENGTH_WORDS):
                raise ScbError(
                    f"{location}: {listed([first.name, second.name])} look like times. Name them with --start-column "
                    f"and --end-column, {OR_WHOLE}"
                )


def _could_be_times(first: pd.Series, second: pd.Series, ordered: bool) -> bool:
    filled = ~_is_empty(first) & ~_is_empty(second)
    if not filled.any() or not pd.concat([first[filled], second[filled]]).str.fullmatch(LIKE_A_TIME).all():
        return False
    return not ordered or (_numbers(second[filled]) <= _numbers(first[filled])).mean() < 0.1


def _seconds(location: str, found: TimeColumn) -> pd.Series:
    column = found.text
    if found.unit is None:
        raise ScbError(f"{location}: the times in {_names([found])} are not in seconds. {IN_SECONDS}")

    def refuse(rows: pd.Series, problem: str) -> None:
        if rows.any():
            row = rows.idxmax()
            raise ScbError(f"{location}, row {row}: {brief(column.name)} '{brief(column[row])}' {problem}")

    text, has_comma = column, column.str.contains(r"\d,\d")
    if has_comma.any():
        is_grouped = column.str.fullmatch(r"[1-9]\d{0,2},\d{3}(\.\d+)?")
        if not (has_comma & ~is_grouped).any() or column.str.contains(".", regex=False).any():
            refuse(has_comma, "could have a decimal comma or a thousands separator. Write seconds as 1234.5.")
        text = column.str.replace(r"(\d),(\d)", r"\1.\2", regex=True)
    elif found.unit < 1:
        refuse(find_grouped_numbers(column, "."), "could have a thousands separator. Write times without one.")
    is_clock = text.str.fullmatch(CLOCK)
    numbers = pd.to_numeric(text.mask(is_clock, ""), errors="coerce").astype(float)
    # Dividing gives 1.9 for 1900 ms, where multiplying gives 1.9000000000000001.
    seconds = numbers / round(1 / found.unit) if found.unit < 1 else numbers * found.unit
    seconds[is_clock] = pd.to_timedelta(text[is_clock], errors="coerce").dt.total_seconds()
    is_open = _is_empty(text)
    if found.role == "end":
        is_open |= numbers == -1  # Kaldi's end of the file.
    is_valid = (np.isfinite(seconds) & ((seconds >= 0) | (found.role == "duration"))) | is_open
    refuse(~is_valid, f"is not a time. Write seconds from the start of the file, as 62.5 or 00:01:02.5, {OR_WHOLE}")
    return seconds.mask(is_open)
