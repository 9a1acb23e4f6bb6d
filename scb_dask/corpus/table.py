"""A table of clips: its rows, and where their files are."""

import os
import posixpath
import re
from collections import defaultdict

import pandas as pd

from scb_dask import files
from scb_dask.audio.clip import DEFAULT_TRACK, MIXED
from scb_dask.corpus.channels import read_channels, read_tracks
from scb_dask.corpus.columns import FILE_ID_NAMES, FILE_NAMES, LABEL_NAMES, file_column, id_column, speaker_column
from scb_dask.corpus.copies import copy_column
from scb_dask.corpus.folders import AUDIO_EXTENSIONS, extension, join, list_audio
from scb_dask.corpus.labels import label_key
from scb_dask.corpus.missing_values import find_unfilled_row
from scb_dask.corpus.pauses import find_pause_marks
from scb_dask.corpus.sheets import NO_VALUE, SPREADSHEET_ERRORS, column_key, find_column, read_sheet, source_name
from scb_dask.corpus.spelling import SHOWN_PATH, brief, composed, listed
from scb_dask.corpus.splits import split_column
from scb_dask.corpus.summary_rows import find_summary_rows
from scb_dask.corpus.target_columns import RATER, read_targets
from scb_dask.corpus.time_units import measure_duration, validate_time_unit
from scb_dask.corpus.times import read_times
from scb_dask.errors import ScbError, amount, some_of
from scb_dask.settings import CorpusSettings, Reading

SAMPLED_ROWS = 20
MEASURED_FILES = 5
LONGEST_PATH = 4096
# Before the name of a column that is passed on, to give shares or results by.
OTHER = "by:"
REGION_KEYS = ("start", "end", "labels")
NAME_THE_UNIT = (
    "Write seconds, or put the unit in the columns' names, as in start_ms and end_ms (or start_s and end_s)."
)


def read_clips(
    source: str | pd.DataFrame, reading: Reading, need_labels: bool, need_split: bool, notes: list[str]
) -> pd.DataFrame:
    """Return the fields of `Clip`, and file, label, speaker, split, id, copy_of and row (as the user counts it).

    The table's other columns follow, and those that `read_targets` gives.
    """
    location = source_name(source)
    marks = [reading.file_column] if reading.file_column else FILE_NAMES + FILE_ID_NAMES
    sheet = read_sheet(source, marks, reading.sheet)
    root = _root(source, reading.audio_root)
    sheet = sheet[~sheet.isin(("", "-", "NA", "NaN")).all(axis=1)]  # Empty rows, as programs write them.
    if len(sheet):
        sheet = _drop_summary_rows(location, sheet, file_column(sheet, reading.file_column), root, notes)
        sheet = _drop_pause_rows(location, sheet, reading, notes)
    if sheet.empty:
        raise ScbError(f"{location} has a header but no rows. Add a row for each audio file.")
    targets, of_targets = pd.DataFrame(index=sheet.index), list[str]()
    if need_labels and isinstance(reading, CorpusSettings):
        targets, of_targets = read_targets(location, sheet, reading, notes)
    columns = _text_columns(sheet, reading, need_labels, need_split, of_targets)
    table = pd.DataFrame(dict.fromkeys(["label", "speaker", "split", "id", "copy_of"], "") | columns)
    if (is_long := table["file"].str.len() > LONGEST_PATH).any():
        row = is_long.idxmax()
        raise ScbError(f"{location}, row {row}: '{brief(table['file'][row])}' is no path. List the audio files' paths.")
    if (table["file"] == "").any() and (unfilled_row := find_unfilled_row(table["file"])) is not None:
        raise ScbError(
            f"{location}, row {unfilled_row}: the file is written only once for each block of rows, as after merging "
            "cells. Write it on every row."
        )
    table["label"] = _without_placeholders(location, table["label"], notes)
    taken = [column.name for key, column in columns.items() if key != "id"] + of_targets
    times = read_times(location, sheet, reading.start_column, reading.end_column, taken)
    table["start"], table["end"], table["row"] = times.start, times.end, table.index
    table["uri"] = _uris(table["file"].tolist(), root)
    if not times.names and not reading.start_column:
        _refuse_embedded_regions(location, sheet)
    predicted = [*of_targets, *([columns["label"].name] if "label" in columns else [])]
    _add_channels(location, table, sheet.drop(columns=predicted), reading, notes)
    if times.assumes_seconds:
        validate_time_unit(location, table, NAME_THE_UNIT)
    # A study compares these itself, as it knows their spellings.
    compared = [columns[key].name for key in ("label", "speaker", "split") if key in columns and need_labels]
    if RATER not in targets or not sheet[of_targets[-1]].any():
        _refuse_untimed_repeats(location, table, sheet.drop(columns=columns["file"].name), compared)
    if times.lengths is not None:
        _require_whole_files(location, table, times.lengths)
    read = [*times.names, *(columns[key].name for key in ("file", "speaker", "label") if key in columns)]
    others = sheet.loc[:, ~sheet.columns.isin(read) & ~sheet.columns.duplicated() & (sheet.columns != "")]
    table = pd.concat([table, others.add_prefix(OTHER), targets], axis=1)
    table.attrs["columns"] = list(sheet.columns)
    return table


def _drop_summary_rows(
    location: str, sheet: pd.DataFrame, file_names: pd.Series, root: str, notes: list[str]
) -> pd.DataFrame:
    captions = file_names[find_summary_rows(sheet, file_names)]
    if captions.empty:
        return sheet
    uris = _uris(captions.tolist(), root)
    rows = [
        row for row, name, uri in zip(captions.index, captions, uris, strict=True) if not name or not files.exists(uri)
    ]
    if rows:
        notes.append(
            f"Read as a summary of other rows, and left out: row {some_of(rows)} of {posixpath.basename(location)}."
        )
    return sheet.drop(rows)


def _drop_pause_rows(location: str, sheet: pd.DataFrame, reading: Reading, notes: list[str]) -> pd.DataFrame:
    """Praat's "Down to Table" lists a TextGrid's pauses beside its speech."""
    if (
        not {"tmin", "tmax", "text"} <= set(sheet.columns)
        or not sheet.columns.is_unique
        or reading.label_column == "text"
    ):
        return sheet
    marks = find_pause_marks(sheet["text"].unique())
    is_pause = sheet["text"].isin(marks)
    if marks:
        notes.append(
            f"Left out as pauses: {amount(is_pause.sum(), 'rows')} of {posixpath.basename(location)} "
            f"({listed(sorted(marks))})."
        )
    return sheet[~is_pause]


def _add_channels(location: str, table: pd.DataFrame, sheet: pd.DataFrame, reading: Reading, notes: list[str]) -> None:
    """Set the columns channel and track of `table`. --channel and --track override those of `sheet`."""
    tracks = reading.track or read_tracks(sheet)
    table["track"] = DEFAULT_TRACK if tracks is None else tracks
    channels = reading.channel or read_channels(location, sheet, table, notes)
    table["channel"] = MIXED if channels is None else channels


def _refuse_embedded_regions(location: str, sheet: pd.DataFrame) -> None:
    """Label Studio's export has one row for each file, with all its regions as JSON in one cell."""
    for name, cells in sheet.head(SAMPLED_ROWS).items():
        for row, cell in cells.items():
            if cell.startswith("[{") and all(re.search(f"[\"']{key}[\"']:", cell) for key in REGION_KEYS):
                raise ScbError(
                    f"{location}, row {row}: '{brief(name)}' holds a list of regions, as Label Studio exports them. "
                    "Write a row with start and end for each region, or give --start-column none to use whole files."
                )


def _text_columns(
    sheet: pd.DataFrame, reading: Reading, need_labels: bool, need_split: bool, of_targets: list[str]
) -> dict[str, pd.Series]:
    names = file_column(sheet, reading.file_column)
    label = None
    if need_labels and not of_targets:
        label = find_column(sheet, LABEL_NAMES, reading.label_column, "--label-column")
    # With `--label-column patient`, that column is not the speakers.
    unclaimed = sheet
    if not reading.speaker_column:
        claimed = filter(None, [reading.label_column, *of_targets])
        unclaimed = sheet.loc[:, ~sheet.columns.map(column_key).isin(list(map(column_key, claimed)))]
    found = {"file": names, "label": label, "id": id_column(sheet, names, reading.id_column)}
    found["speaker"] = speaker_column(unclaimed, reading.speaker_column)
    found["copy_of"] = copy_column(sheet) if need_labels else None
    taken = [column.name for column in found.values() if column is not None] + of_targets
    try:
        found["split"] = split_column(sheet, reading.split_column, taken)
    except ScbError:
        if need_split or reading.split_column:
            raise
    return {key: column for key, column in found.items() if column is not None}


def _without_placeholders(location: str, labels: pd.Series, notes: list[str]) -> pd.Series:
    is_placeholder = labels.str.lower().isin(NO_VALUE + SPREADSHEET_ERRORS) & (labels != "")
    if not is_placeholder.any():
        return labels
    notes.append(
        f"Read as no label: {listed(labels[is_placeholder].unique())}, in {amount(is_placeholder.sum(), 'rows')} of "
        f"{posixpath.basename(location)}. If that is a class, give it another name."
    )
    return labels.mask(is_placeholder, "")


def _root(source: str | pd.DataFrame, given: str | None) -> str:
    if not given:
        return os.path.dirname(source) if isinstance(source, str) else files.locate(".")
    if not files.is_folder(root := files.locate(given)):
        raise ScbError(f"--audio-root: {root} is not a folder. Check the path.")
    return root


def _refuse_untimed_repeats(location: str, table: pd.DataFrame, sheet: pd.DataFrame, compared: list[object]) -> None:
    """Rows that list one whole file and yet differ are probably its parts, with times in columns of unknown names."""
    uris = table["uri"][(table["start"] == 0) & table["end"].isna() & (table["file"] != "")]
    uris = uris[uris.duplicated(keep=False)]
    uris = uris + "\n" + table["channel"][uris.index].astype(str) + "\n" + table["track"][uris.index].astype(str)
    cells = sheet.drop(columns=compared, errors="ignore").loc[uris.index]
    cells.insert(0, None, uris)
    distinct = uris[~cells.duplicated()]
    if distinct.is_unique:
        return
    one, other = distinct.index[distinct == distinct[distinct.duplicated()].iloc[0]][:2]
    differing = sheet.columns[sheet.loc[one].to_numpy() != sheet.loc[other].to_numpy()]
    first, second = table["label"][one], table["label"][other]
    problem = f"is in rows {one} and {other}"
    if label_key(first) != label_key(second):
        problem = f"has two labels: '{brief(first)}' in row {one} and '{brief(second)}' in row {other}"
    raise ScbError(
        f"{location}: {brief(table['file'][one], SHOWN_PATH)} {problem}, with no times understood. The rows differ in "
        f"{listed(differing, 8)}. Name the times with --start-column and --end-column, or keep one row for each file."
    )


def _require_whole_files(location: str, table: pd.DataFrame, lengths: pd.Series) -> None:
    """A duration with no start is usually the file's length. One that is clearly shorter asks for something else."""
    for row, length in lengths.iloc[:: len(lengths) // MEASURED_FILES + 1].items():
        seconds = measure_duration(table["uri"][row], int(table["track"][row]))
        if length < 0.9 * seconds - 1:
            raise ScbError(
                f"{location}, row {row}: {listed([lengths.name])} is {length:g} s with no start, and the file lasts "
                f"{seconds:.1f} s. Add a column start, give --end-column {listed([lengths.name])} to use each file's "
                "beginning, or --end-column none to use whole files."
            )


def _uris(names: list[str], root: str) -> list[str]:
    scheme, separator, folder = files.local_path(root).rpartition("://")
    uris = [_uri(name.replace("\\", "/"), scheme + separator, folder) for name in names]
    # Many tables give a bare name or id, and leave out the extension or the folder.
    some_exist = any(map(files.exists, uris[:: max(len(uris) // SAMPLED_ROWS, 1)]))
    doubtful = [
        index
        for index, name in enumerate(names)
        if (not name.lower().endswith(AUDIO_EXTENSIONS) or not name.isascii() or (not some_exist and "/" not in name))
        and name
        and not files.exists(uris[index])
    ]
    if doubtful:
        by_name = _audio_by_name(root)
        for index in doubtful:
            found = by_name.get(composed(posixpath.normpath(names[index].replace("\\", "/"))), [])
            if len(found) > 1:
                raise ScbError(f"'{names[index]}' could be any of {some_of(found, 3)}. Give the path, or --audio-root.")
            uris[index] = join(root, found[0]) if found else uris[index]
    return uris


def _uri(name: str, scheme: str, folder: str) -> str:
    if "://" in name or name.startswith(("/", "~/")):
        return files.locate(name)
    path = f"{folder}/{name}"
    if "/." in path or "//" in path:
        path = posixpath.normpath(path)
    return files.escape(scheme + path)


def _audio_by_name(root: str) -> dict[str, list[str]]:
    by_name = defaultdict(list)
    for path in list_audio(root):
        stem = path[: len(path) - len(extension(path))]
        for name in {path, stem, posixpath.basename(path), posixpath.basename(stem)}:
            by_name[composed(name)].append(path)
    return by_name
