"""From the cells that give a clip's target to its label: a class or numbers, from one rater or from several."""

import hashlib
import posixpath
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd

from scb_dask import limits
from scb_dask.audio.clip import Clip
from scb_dask.corpus.labels import choose_labels, label_key
from scb_dask.corpus.numbers import as_numbers, is_mostly_numeric, is_number, is_short_scale, read_numbers
from scb_dask.corpus.spelling import SHOWN_PATH, brief, comparable, listed, one_spelling
from scb_dask.corpus.target_columns import LABEL, RATER, SAID
from scb_dask.errors import ScbError, amount, some_of
from scb_dask.settings import CorpusSettings
from scb_dask.targets.protocol import RATINGS, VALUE

# Up to this many whole numbers could be classes as well as a scale.
MOST_STEPS = 10
CLIP = list(Clip._fields)


def is_numeric(table: pd.DataFrame) -> bool:
    return any(name.startswith(VALUE) for name in table.columns)


def settle_targets(
    table: pd.DataFrame, sources: Sequence[str], settings: CorpusSettings, notes: list[str]
) -> pd.DataFrame:
    """The table with one row for all of a clip's raters, and its `label`.

    Numbers add a column VALUE + name for each target, and several raters a column RATINGS + name.
    """
    if RATER in table:  # A row that is listed twice counts once.
        same = table[[*CLIP, RATER, *(name for name in table.columns if name.startswith(SAID))]]
        # Beside named raters, two rows with an empty rater cell are two votes.
        is_anonymous = (table[RATER] == "") & (table[RATER].fillna("") != "").any()
        table = table[~same.astype(str).duplicated() | table[RATER].isna() | is_anonymous].reset_index(drop=True)
    said = _what_was_said(table, sources, settings)
    if not said:
        return table
    table = table.drop(columns=[name for name in table.columns if name.startswith(SAID)])
    places = table["source"].map(dict(enumerate(sources))) + ", row " + table["row"].astype(str)
    are_numbers = _are_numbers(said, settings, notes)
    if are_numbers:
        said = {name: read_numbers(cells, name, places) for name, cells in said.items()}
        if settings.merge_labels or settings.keep_labels or settings.drop_labels:
            raise ScbError("--merge-labels, --keep-labels and --drop-labels need classes. Give --target-kind classes.")
    else:
        said = {name: one_spelling(cells, label_key, notes) for name, cells in said.items()}
    first_rows = _first_row_of_each_clip(table, places)
    table = table.loc[first_rows.unique()].drop(columns=RATER, errors="ignore")
    ratings = {name: _by_row(cells, first_rows, table.index) for name, cells in said.items()}
    for name, own in ratings.items():
        if own.map(len).max() > 1:
            table[RATINGS + (name if are_numbers else LABEL)] = own
    if are_numbers:
        return _with_numbers(table, ratings, places, notes).reset_index(drop=True)
    (given,) = ratings.values()
    return table.assign(label=_majorities(given, table)).reset_index(drop=True)


def choose_classes(table: pd.DataFrame, settings: CorpusSettings, lenient: bool, notes: list[str]) -> pd.DataFrame:
    """As `choose_labels`. Votes are merged before the majority is found. A clip that stays keeps all its votes."""
    if RATINGS + LABEL not in table or is_numeric(table):
        return choose_labels(table, settings, lenient)
    names = list(dict.fromkeys(chain.from_iterable(table[RATINGS + LABEL])))
    classes = pd.DataFrame({"given": names, "label": names})
    only_merging = settings.model_copy(update={"keep_labels": None, "drop_labels": None})
    merged = dict(choose_labels(classes, only_merging, lenient).to_numpy().tolist())
    kept = set(choose_labels(classes, settings, lenient)["label"])
    votes = table[RATINGS + LABEL].map(lambda own: [merged[name] for name in own])
    table = table.assign(label=_majorities(votes, table))
    table[RATINGS + LABEL] = votes
    table = table[table["label"].isin(kept if settings.keep_labels else {*kept, ""})].reset_index(drop=True)
    note = "Each clip's label is its raters' majority."
    if tied := sum(len(_leaders(own)) > 1 for own in table[RATINGS + LABEL]):
        note += f" For {amount(tied, 'clips')} that is tied, and drawn by lot."
    notes.append(note)
    return table


def _what_was_said(table: pd.DataFrame, sources: Sequence[str], settings: CorpusSettings) -> dict[str, pd.Series]:
    """For each target, its cells that are not blank, each under its row's index."""
    columns: dict[str, list[str]] = {}
    for column in (name for name in table.columns if name.startswith(SAID)):
        # Two tables may spell a column differently, or each have a name of its own for the labels.
        columns.setdefault(comparable(column) if settings.target else LABEL, []).append(column)
    said = {}
    for spellings in columns.values():
        name = spellings[0].removeprefix(SAID)
        said[name] = pd.concat([table[column].explode().dropna() for column in spellings]).astype(str)
    is_plain = table[list(chain(*columns.values()))].isna().all(axis=1)
    if is_plain.any() and (said or settings.target or settings.target_kind or settings.raters or settings.votes):
        if settings.raters or settings.votes or list(map(comparable, settings.target or [LABEL])) != [LABEL]:
            source = sources[table["source"][is_plain].iloc[0]]
            raise ScbError(f"--target, --raters and --votes name a table's columns, and {source} is no table.")
        name = next(iter(said), LABEL)
        said[name] = pd.concat([said.get(name), table["label"][is_plain & (table["label"] != "")]])
    return {name: cells.sort_index(kind="stable") for name, cells in said.items()}


def _are_numbers(said: dict[str, pd.Series], settings: CorpusSettings, notes: list[str]) -> bool:
    if len(said) > limits.MOST_TARGETS:
        raise ScbError(f"--target names {len(said):,} columns, and the limit is {limits.MOST_TARGETS}. Give fewer.")
    if len(said) > 1:
        if settings.target_kind == "classes" or not all(
            cells.empty or is_mostly_numeric(cells) for cells in said.values()
        ):
            raise ScbError(f"Several targets in one run must all be numbers. Study one of {listed(said)} at a time.")
        return True
    if settings.target_kind:
        return settings.target_kind == "numbers"
    ((name, cells),) = said.items()
    # A column of labels is classes, whatever they are called.
    if not (settings.target or settings.raters) or not is_mostly_numeric(cells):
        return False
    numbers = as_numbers(cells[is_number(cells)])
    if len(numbers) <= len(cells) / 2 or not is_short_scale(numbers, MOST_STEPS):
        return True
    steps = some_of((f"{number:g}" for number in np.unique(numbers)), MOST_STEPS)
    is_scale = numbers.nunique() > 2
    taken, other = ("a scale", "classes") if is_scale else ("classes", "numbers")
    notes.append(f"'{brief(name)}' holds {steps}, which are taken as {taken}. Otherwise give --target-kind {other}.")
    return is_scale


def _first_row_of_each_clip(table: pd.DataFrame, places: pd.Series) -> pd.Series:
    """For each row, the row that stands for it: its own, unless it is one of several raters' rows."""
    first = table.index.to_series()
    if RATER not in table:
        return first
    rated = table[table[RATER].notna()]
    named = rated[rated[RATER] != ""]
    twice = named.assign(rater=named[RATER].map(comparable)).duplicated([*CLIP, RATER])
    if twice.any():
        row = twice.idxmax()
        raise ScbError(
            f"{places[row]}: the rater '{brief(table[RATER][row])}' has another row for "
            f"{brief(table['file'][row], SHOWN_PATH)}. Keep one of them, or give each a start and an end."
        )
    by_clip = rated.assign(position=rated.index).groupby(CLIP, dropna=False, sort=False)
    if len(mixed := rated.index[by_clip["speaker"].transform("first") != rated["speaker"]]):
        raise ScbError(f"{places[mixed[0]]}: another rater's row gives this clip another speaker. Correct one of them.")
    first[rated.index] = by_clip["position"].transform("first")
    return first


def _by_row(cells: pd.Series, first_rows: pd.Series, rows: pd.Index) -> pd.Series:
    lists: dict[int, list[object]] = {row: [] for row in rows}
    for row, cell in zip(first_rows[cells.index].tolist(), cells.tolist(), strict=True):
        lists[row].append(cell)
    return pd.Series(list(lists.values()), rows, object)


def _with_numbers(
    table: pd.DataFrame, ratings: dict[str, pd.Series], places: pd.Series, notes: list[str]
) -> pd.DataFrame:
    """`label` is the numbers as text, and is empty unless a clip has them all."""
    means = pd.DataFrame(
        {name: [sum(row) / len(row) if row else np.nan for row in own] for name, own in ratings.items()}
    )
    means = means.set_axis(table.index)
    is_blank = means.isna().any(axis=1)
    if is_blank.any():
        blank = places[table.index[is_blank]]
        notes.append(f"Left out for a blank target: {amount(len(blank), 'rows')} ({some_of(blank, 3)}).")
    text = pd.Series(["; ".join(f"{value:.10g}" for value in row) for row in means.to_numpy()], table.index, str)
    return pd.concat([table.assign(label=text.mask(is_blank, "")), means.add_prefix(VALUE)], axis=1)


def _leaders(votes: Sequence[str]) -> list[str]:
    counts = Counter(votes)
    return sorted(name for name, count in counts.items() if count == max(counts.values()))


def _majorities(votes: pd.Series, table: pd.DataFrame) -> pd.Series:
    """A tie is drawn from the clip's name, so that it favours no class and depends on no other row."""
    labels = []
    for own, file, start in zip(votes, table["file"], table["start"], strict=True):
        leaders = _leaders(own) or [""]
        name = posixpath.basename(file.replace("\\", "/"))
        lot = int.from_bytes(hashlib.blake2b(f"{name}:{start}".encode(), digest_size=8).digest())
        labels.append(leaders[lot % len(leaders)])
    return pd.Series(labels, table.index, str)
