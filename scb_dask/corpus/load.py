"""Join folders, tables and audio files into one table of clips."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import NamedTuple

import numpy as np
import pandas as pd

from scb_dask import files
from scb_dask.audio.clip import DEFAULT_TRACK, MIXED, Clip
from scb_dask.corpus import layouts, speaker_scope, speakers, splits
from scb_dask.corpus.copies import find_originals
from scb_dask.corpus.folders import extension, is_special, join, list_audio
from scb_dask.corpus.groupings import CORPUS
from scb_dask.corpus.labels import label_key, label_notes, require_few_classes
from scb_dask.corpus.missing_values import clear_missing_speakers, find_unfilled_row
from scb_dask.corpus.sheets import READERS, source_name
from scb_dask.corpus.spelling import SHOWN_PATH, brief, one_spelling
from scb_dask.corpus.table import OTHER, read_clips
from scb_dask.corpus.target_columns import RATER, SAID
from scb_dask.corpus.targets import choose_classes, is_numeric, settle_targets
from scb_dask.errors import ScbError, amount, some_of
from scb_dask.settings import CorpusSettings, Protocol, Reading
from scb_dask.settings.values import Source

# `file` is the name that the user knows and `uri` the place to read. `speaker` names a person within this corpus,
# and `person` is a key that also holds between corpora. An empty label, speaker, person, split or id is unknown.
COLUMNS = ["file", "uri", "start", "end", "channel", "track", "label", "speaker", "person", "split", "id"]
CLIP_COLUMNS = list(Clip._fields)
EMODB_CLIPS = 535
TABLE = "table"
PATHS_AT_ONCE = 50_000


@dataclass
class Corpus:
    table: pd.DataFrame
    layouts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Rows that only serve training, and are not in `table`. `original` is the id of the clip that each one copies.
    copies: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def is_numeric(self) -> bool:
        return is_numeric(self.table)

    @property
    def all_rows(self) -> pd.DataFrame:
        if self.copies.empty:
            return self.table
        return pd.concat([self.table, self.copies.drop(columns="original")], ignore_index=True)


class Needs(NamedTuple):
    """What the caller will use, and so what must be unambiguous."""

    study: bool = False
    labels: bool = False
    split: bool = False
    speaker_folds: bool = False


class Listing(NamedTuple):
    """The clips of one folder or table."""

    source: str
    name: str
    layout: str
    table: pd.DataFrame


def clips_of(table: pd.DataFrame) -> Iterator[Clip]:
    for uri, start, end, channel, track in table[CLIP_COLUMNS].itertuples(index=False, name=None):
        yield Clip(uri, start, None if math.isnan(end) else end, channel, track)


def clip_ids(table: pd.DataFrame) -> list[str]:
    return [clip.id for clip in clips_of(table)]


def load_inputs(sources: Sequence[Source], reading: Reading) -> Corpus:
    """Everything that the sources name, for labeling: no file is left out."""
    corpus = _load(sources, reading, Needs())
    corpus.table = corpus.table.drop(columns=["source", "copy_of", CORPUS])
    return corpus


def load_corpus(settings: CorpusSettings, need_labels: bool = True, lenient: bool = False) -> Corpus:
    """Each clip once, with the labels that the settings ask for.

    With `lenient`, the settings were meant for another corpus, and may name labels that this one lacks.
    """
    makes_folds = isinstance(settings, Protocol) and settings.folds is None and not lenient
    groups_by_speaker = isinstance(settings, Protocol) and settings.group_by != "clip"
    needs = Needs(study=True, labels=need_labels, split=makes_folds, speaker_folds=need_labels and groups_by_speaker)
    corpus = _load(settings.corpus, settings, needs)
    table, copies = _apart_from_copies(corpus.table)
    table = _without_repeats(table, corpus.notes, needs).drop(columns=["source", "copy_of"])
    if not isinstance(settings, Protocol):
        table = table.drop(columns=[CORPUS, *(name for name in table.columns if name.startswith(OTHER))])
    corpus.table = choose_classes(table, settings, lenient, corpus.notes)
    if len(copies):
        corpus.copies = copies[copies["original"].isin(clip_ids(corpus.table))].reset_index(drop=True)
        corpus.notes.append(
            f"Marked as copies of other rows: {amount(len(copies), 'rows')}. They serve only to train, in the fold of "
            "their original, and are not scored, exported or counted as clips."
        )
    if corpus.is_numeric:
        return corpus
    if need_labels:
        require_few_classes(corpus.table["label"])
    corpus.notes += label_notes(corpus.table["label"])
    return corpus


def _apart_from_copies(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    originals = find_originals(table)
    copies = table.iloc[list(originals)].assign(original=clip_ids(table.iloc[list(originals.values())]))
    others = table.drop(copies.index).reset_index(drop=True)
    return others, copies.sort_index().drop_duplicates(CLIP_COLUMNS).drop(columns=["source", "copy_of"])


def _load(sources: Sequence[Source], reading: Reading, needs: Needs) -> Corpus:
    notes: list[str] = []
    listings = list(_listings(sources, reading, needs, notes))
    if not listings:
        raise ScbError(f"{notes[0]} Save its audio or table as a file, and give that.")
    defaults = {"start": 0.0, "end": np.nan, "id": "", "split": "", "copy_of": "", "row": 0}
    defaults |= {"channel": reading.channel or MIXED, "track": reading.track or DEFAULT_TRACK}
    names = _distinct_names([listing.name for listing in listings])
    tables = []
    for position, listing in enumerate(listings):
        table = _with_pattern(listing.table, reading.pattern)
        if needs.labels and (table["label"] == "").all() and not table.columns.str.startswith(SAID).any():
            raise _no_labels(listing.source, table)
        table[CORPUS] = names[position]
        table = table.assign(source=position, **{name: value for name, value in defaults.items() if name not in table})
        if listing.layout == TABLE:
            _check_speaker_blocks(listing.source, table, needs, notes)
        if not reading.split_column and splits.is_split(names) and (table["split"] == "").all():
            table["split"] = listing.name
        tables.append(table)
    table = pd.concat(tables, ignore_index=True)
    typed = [position for position, listing in enumerate(listings) if listing.layout == TABLE]
    table["speaker"] = clear_missing_speakers(table["speaker"], notes)
    local_speakers = _qualify_local_speakers(table, reading, needs, notes)
    table.loc[local_speakers.index, "speaker"] = ""
    table[["speaker", "person"]] = speakers.identify(table, names, typed, reading.distinct_speakers, notes)
    table.loc[local_speakers.index, "speaker"] = table.loc[local_speakers.index, "person"] = local_speakers
    table["label"] = one_spelling(table["label"], label_key, notes)
    further = [name for name in table.columns if name.startswith((OTHER, SAID)) or name == RATER]
    table = table[[*COLUMNS, "row", "source", "copy_of", CORPUS, *further]]
    if needs.study and isinstance(reading, CorpusSettings):
        table = settle_targets(
            table, [os.path.basename(_shown(listing.source)) for listing in listings], reading, notes
        )
    return Corpus(table, [listing.layout for listing in listings], notes)


def _check_speaker_blocks(source: str, table: pd.DataFrame, needs: Needs, notes: list[str]) -> None:
    """A speaker that is written once for each block stops a study. Work that needs no labels notes it, and goes on."""
    originals = table[table["copy_of"] == ""]  # A copy takes its original's speaker.
    index = find_unfilled_row(originals["speaker"])
    if index is None:
        return
    problem = (
        f"{source}, row {table['row'][index]}: the speaker is written only once for each block of rows, as after "
        "merging cells, so the other rows have none. Write it on every row, and 'unknown' where it is not known."
    )
    if needs.labels:
        raise ScbError(problem)
    notes.append(problem)


def _qualify_local_speakers(table: pd.DataFrame, reading: Reading, needs: Needs, notes: list[str]) -> pd.Series:
    """Return `RECORDING/ID` for the rows whose speaker id is valid only within its recording."""
    local_rows = table[speaker_scope.find_local_table_speakers(table, reading.speaker_scope)]
    if len(local_rows) and not reading.speaker_scope:
        if needs.speaker_folds:
            raise speaker_scope.make_scope_error(local_rows["speaker"])
        notes.append(speaker_scope.describe_local_speakers(local_rows["speaker"]))
    return speaker_scope.qualify_speakers(local_rows, notes)


def _listings(sources: Sequence[Source], reading: Reading, needs: Needs, notes: list[str]) -> Iterator[Listing]:
    """Each folder and table once, and then the single files together."""
    seen, loose = set(), {}
    for source in sources:
        if isinstance(source, pd.DataFrame):
            table = read_clips(source, reading, needs.study, needs.split, notes)
            yield Listing(source_name(source), "table", TABLE, table)
            continue
        location = files.locate(source)
        if location in seen:
            continue
        seen.add(location)
        name = os.path.splitext(os.path.basename(location))[0]
        if is_special(location):
            notes.append(f"Skipped {_shown(source)}: it is a pipe, socket or device, and not a file.")
        elif files.is_folder(location):
            table, layout = _from_folder(source, location, reading, needs.study, notes)
            yield Listing(source, name, layout, table)
        elif extension(location) in READERS:
            yield Listing(source, name, TABLE, read_clips(location, reading, needs.study, needs.split, notes))
        elif files.exists(location) or (len(sources) > 1 and not needs.study):
            loose[location] = _shown(source)
        else:
            raise ScbError(f"{source} does not exist. Check the path.")
    if loose:
        table = pd.DataFrame({"file": list(loose.values()), "uri": list(loose), "label": "", "speaker": ""})
        yield Listing(table["file"][0], "files", "files", table)


def _shown(path: str) -> str:
    return files.printable(files.local_path(path))


def _from_folder(
    source: str, location: str, reading: Reading, for_study: bool, notes: list[str]
) -> tuple[pd.DataFrame, str]:
    if not (paths := list_audio(location, notes)):
        raise ScbError(f"{source} holds no audio files. Point at the folder that does, or at a table of files.")
    shown = list(map(files.printable, paths))
    named = layouts.recognise(shown, os.path.basename(location), reading.layout, notes if for_study else [])
    left_out = layouts.redundant(shown, named, notes) if for_study and not reading.pattern else set()
    split = [""] * len(paths) if reading.split_column else splits.folder_splits(shown)
    prefix = _shown(source).rstrip("/") + "/"
    # Column by column, as a million rows of Python's own strings and tuples would take most of a gigabyte.
    table = pd.DataFrame({"file": prefix + pd.Series(shown, dtype="str")})
    table["uri"] = pd.concat(
        pd.Series([join(location, path) for path in some], dtype="str")
        for some in batched(paths, PATHS_AT_ONCE, strict=False)
    ).array
    table["label"], table["speaker"] = [own.label for own in named], [own.speaker for own in named]
    table["split"] = pd.Series(split).mask(table["label"] == split, "")
    table = table.drop(list(left_out)).reset_index(drop=True)
    layout = layouts.describe(named)
    if layout == "emodb" and len(table) > EMODB_CLIPS and for_study:
        notes.append(
            f"EmoDB's usual set has {EMODB_CLIPS} clips. Release 2.0 adds ambiguous ones, which are used here."
        )
    return table, layout


def _with_pattern(table: pd.DataFrame, pattern: str | None) -> pd.DataFrame:
    if pattern:
        found = table["uri"].astype(object).str.extract(layouts.compile_pattern(pattern))
        if found.isna().all(axis=None):
            first = brief(table["uri"].iloc[0], SHOWN_PATH)
            raise ScbError(f"--pattern '{pattern}' matches no file. It must match the end of {first}.")
        for column in {"label", "speaker"} & set(found.columns):
            table[column] = found[column].fillna("").astype(str)
    return table


def _no_labels(source: str, table: pd.DataFrame) -> ScbError:
    if columns := table.attrs.get("columns"):
        names = some_of((brief(name, 30) for name in columns), 20)
        return ScbError(
            f"{source} has no labels. Its columns are: {names}. "
            "Pick one with --label-column, or with --target for numbers."
        )
    return ScbError(
        f"Found no labels for {source}. Use a folder per label (--layout folders), a table with columns file and "
        f"label, or --pattern, as in '{{speaker}}/{{label}}_*.wav'. The first file is {table['file'].iloc[0]}."
    )


def _distinct_names(names: list[str]) -> list[str]:
    return [name if names.count(name) == 1 else f"{name}-{index + 1}" for index, name in enumerate(names)]


def _without_repeats(table: pd.DataFrame, notes: list[str], needs: Needs) -> pd.DataFrame:
    """Rows that disagree about one clip stop a study. Work that needs no labels notes them, and goes on."""
    repeated = table[table.duplicated(CLIP_COLUMNS, keep=False) & (table["file"] != "")]
    if repeated.empty:
        return table
    # Two sources may each have a name of their own for one speaker.
    conflict = _conflict(repeated, "label", CLIP_COLUMNS) or _conflict(repeated, "speaker", [*CLIP_COLUMNS, "source"])
    if needs.split and not conflict:
        conflict = _conflict(repeated[repeated["split"] != ""], "split", CLIP_COLUMNS)
    if conflict and needs.labels:
        raise ScbError(conflict)
    copies = repeated.index[repeated.duplicated(CLIP_COLUMNS)]
    example = brief(table["file"][copies[0]], SHOWN_PATH)
    notes.append(conflict or f"Used once each: {len(copies)} clips that are listed again, such as {example}.")
    return table.drop(copies).reset_index(drop=True)


def _conflict(repeated: pd.DataFrame, column: str, same: list[str]) -> str | None:
    distinct = repeated.drop_duplicates([*same, column])
    clashes = distinct[distinct.duplicated(same, keep=False)].sort_values(same, kind="stable")
    if clashes.empty:
        return None
    values = [
        f"'{brief(value)}' in row {row}" if row else f"'{brief(value)}' by its path"
        for value, row in zip(clashes[column][:2], clashes["row"][:2], strict=True)
    ]
    return (
        f"{brief(clashes['file'].iloc[0], SHOWN_PATH)} has two {column}s: {' and '.join(values)}. "
        "Keep one of the rows, or give each a start and an end."
    )
