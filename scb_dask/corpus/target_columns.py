"""Which of a table's columns say what to predict: --target, --raters and --votes."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from scb_dask import limits
from scb_dask.corpus.columns import LABEL_NAMES
from scb_dask.corpus.numbers import THOUSANDS, as_numbers, is_number, validate_decimal_mark
from scb_dask.corpus.sheets import NO_VALUE, SPREADSHEET_ERRORS, column_key, find_column
from scb_dask.corpus.spelling import brief, did_you_mean, listed
from scb_dask.errors import ScbError
from scb_dask.settings import CorpusSettings

# Before a target's name: the column that holds, for each row, a list of the cells that give it.
SAID = "said:"
RATER = "rater"
LABEL = "label"
RATES = "(rater|annotator|listener|judge|coder|evaluator|labell?er)"
RATER_OF_A_ROW = re.compile(f"{RATES}(id|name|no|nr|number)?")
ONE_RATERS_COLUMN = re.compile(rf"{RATES}(\d+|[a-z])")
VOTES_COLUMN = re.compile(r"votes?[\W_]+\w.*|.*\w[\W_]+votes", re.IGNORECASE)
TOTAL_WORDS = frozenset(("total", "sum", "all", "count", "num", "number", "overall", "gesamt", "summe"))
# Fewer rows can add up by chance.
MIN_ROWS_FOR_SUM = 5
# In the name of a column that is computed from the raters' columns.
AGGREGATE_WORDS = TOTAL_WORDS | {"mean", "avg", "average", "median", "majority", "consensus", "sd", "std", "agreement"}


def read_targets(
    location: str, sheet: pd.DataFrame, settings: CorpusSettings, notes: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """A column SAID + name for each target, with any column RATER, and the names of the columns that were read.

    It has no columns for a plain table, whose one column of labels has a name for each clip.
    """
    distinct_columns = sheet.loc[:, ~sheet.columns.duplicated()]
    targets, names = _select_targets(location, distinct_columns, settings, notes)
    for name in names:
        if len(sheet[[name]].columns) > 1 and (sheet[[name]].nunique(axis=1) > 1).any():
            raise ScbError(f"{location} has several columns named '{brief(name)}'. Give each a name of its own.")
    if (settings.target or settings.raters or settings.target_kind) and settings.target_kind != "classes":
        validate_decimal_mark(location, distinct_columns, names)
    return targets, names


def _select_targets(
    location: str, sheet: pd.DataFrame, settings: CorpusSettings, notes: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    raters = _drop_aggregates(_matching(sheet, settings.raters or [], "--raters"), settings.raters or [], notes)
    votes = _matching(sheet, settings.votes or [], "--votes")
    has_label = settings.label_column or any(column_key(name) in map(column_key, LABEL_NAMES) for name in sheet.columns)
    if not (raters or votes):
        raters = _named_like(sheet, RATER_OF_A_ROW)[:1]
        if not (has_label or settings.target):
            raters = _named_like(sheet, ONE_RATERS_COLUMN)
            votes = [] if raters else [name for name in sheet.columns if VOTES_COLUMN.fullmatch(name)]
    if len(votes) > 1:
        return pd.DataFrame({SAID + LABEL: _from_counts(location, sheet[votes], settings.votes or [], notes)}), votes
    if settings.votes:
        raise ScbError(f"--votes needs a column of counts for each class, and found only {listed(votes)}.")
    if len(raters) > 1:
        if settings.target and len(settings.target) > 1:
            raise ScbError("With a column for each rater, --target only names what they rated. Give one name.")
        return pd.DataFrame({SAID + (settings.target or [LABEL])[0]: _cells(sheet[raters])}), raters
    if not (settings.target or settings.target_kind or (raters and has_label)):
        return pd.DataFrame(index=sheet.index), []
    if settings.target:
        found = [find_column(sheet, [], name, "--target") for name in settings.target]
    else:
        found = [find_column(sheet, LABEL_NAMES, settings.label_column, "--label-column")]
    names = list(dict.fromkeys(str(column.name) for column in found if column is not None))
    targets = {SAID + name: _cells(sheet[[name]]) for name in names}
    if raters:
        targets[RATER] = sheet[raters[0]]
    return pd.DataFrame(targets, sheet.index), names + raters


def _matching(sheet: pd.DataFrame, wanted: Sequence[str], option: str) -> list[str]:
    """A * in a name stands for any text."""
    found: list[str] = []
    for entry in wanted:
        if "*" in entry:
            matches = [name for name in sheet.columns if fnmatchcase(name.casefold(), entry.casefold())]
        elif entry in sheet.columns:
            matches = [entry]
        else:
            matches = [name for name in sheet.columns if column_key(name) == column_key(entry)]
        if not matches:
            raise ScbError(f"{option}: the table has no column '{entry}'. {did_you_mean(entry, sheet.columns)}")
        found += matches
    return list(dict.fromkeys(found))


def _named_like(sheet: pd.DataFrame, rule: re.Pattern[str]) -> list[str]:
    return [name for name in sheet.columns if rule.fullmatch(column_key(name))]


def _is_blank(cells: pd.Series) -> pd.Series:
    return cells.str.lower().isin(NO_VALUE + SPREADSHEET_ERRORS)


def _cells(columns: pd.DataFrame) -> pd.Series:
    filled = columns.mask(columns.apply(_is_blank), "")
    return pd.Series([list(filter(None, row)) for row in filled.to_numpy().tolist()], columns.index, object)


def _shared_words(names: Sequence[str]) -> int:
    """The length of the whole words, with their separators, that all the names begin with."""
    ends = (gap.end() for gap in re.finditer(r"[\W_]+", names[0]))
    return max((end for end in ends if len({name[:end].lower() for name in names}) == 1), default=0)


def _get_distinctive_words(names: Sequence[str]) -> dict[str, set[str]]:
    """Return each name's words, without those that all the names have."""
    words = {name: set(re.split(r"[\W_]+", name.lower())) for name in names}
    common_words = set.intersection(*words.values()) if words else set()
    return {name: name_words - common_words for name, name_words in words.items()}


def _is_named_explicitly(name: str, patterns: Sequence[str]) -> bool:
    return any("*" not in pattern and column_key(pattern) == column_key(name) for pattern in patterns)


def _drop_aggregates(names: list[str], patterns: Sequence[str], notes: list[str]) -> list[str]:
    """Return `names` without columns such as `rater_mean`, which a wildcard matches but which are no rater."""
    aggregates = [
        name
        for name, words in _get_distinctive_words(names).items()
        if words & AGGREGATE_WORDS and not _is_named_explicitly(name, patterns)
    ]
    if aggregates:
        notes.append(f"Not read as a rater: {listed(aggregates)}. If that is one, name it in --raters without a *.")
    return [name for name in names if name not in aggregates]


def _find_total_columns(counts: pd.DataFrame, patterns: Sequence[str]) -> list[str]:
    """Return the columns that count all of a row's votes. Their values must agree, whatever their name."""
    totals = []
    distinctive_words = _get_distinctive_words(list(counts.columns))
    for name, words in distinctive_words.items():
        other_names = [
            other for other in counts.columns if other != name and not distinctive_words[other] & TOTAL_WORDS
        ]
        other_votes = counts[other_names].sum(axis=1)
        # An empty or zero cell may be a total that was not filled in.
        if len(other_names) < 2 or not counts[name].any() or (counts[name] < other_votes)[counts[name] > 0].any():
            continue
        if words & TOTAL_WORDS:
            totals.append(name)
        elif not _is_named_explicitly(name, patterns):
            is_sum = (counts[name] == other_votes).all() and len(counts) >= MIN_ROWS_FOR_SUM
            # Among abbreviations such as `A` and `H`, `N` is the neutral class.
            is_n = words == {"n"} and all(len("".join(distinctive_words[other])) > 1 for other in other_names)
            if is_sum or (is_n and (counts[name] >= other_votes).all()):
                totals.append(name)
    return totals


def _parse_counts(location: str, cells: pd.Series) -> pd.Series:
    cells = cells.mask(cells.str.lower().isin(NO_VALUE), "0")
    counts = as_numbers(cells.where(is_number(cells), "-1"))
    # `1.000` is one in a column that is padded throughout, and may be a thousand beside `980`.
    is_grouped = cells.str.fullmatch(THOUSANDS) & cells[counts > 0].str.isdecimal().any()
    if (is_invalid := is_grouped | ~counts.between(0, limits.MOST_VOTES) | (counts % 1 != 0)).any():
        row = is_invalid.idxmax()
        raise ScbError(
            f"{location}, row {row}: '{brief(cells[row])}' under '{brief(cells.name)}' is not a count of votes, from 0 "
            f"to the limit of {limits.MOST_VOTES:,}. Correct the cell, or name the columns with --votes."
        )
    return counts.astype("int64")


def _from_counts(location: str, columns: pd.DataFrame, patterns: Sequence[str], notes: list[str]) -> pd.Series:
    """A column's class is its name without what all the names share, as `anger` in `votes_anger`."""
    counts = columns.apply(lambda cells: _parse_counts(location, cells))
    if totals := _find_total_columns(counts, patterns):
        notes.append(f"Read as the total of each row's votes, and not as a class: {listed(totals)}.")
    names = [name for name in counts.columns if name not in totals]
    before, after = _shared_words(names), _shared_words([name[::-1] for name in names])
    classes = np.array([name[before : len(name) - after] for name in names], object)
    return pd.Series([classes.repeat(row).tolist() for row in counts[names].to_numpy()], columns.index, object)
