"""The audio channel of each row of a table or an RTTM file, counted from 1 as in `Clip`."""

import re
from collections.abc import Collection, Iterable

import pandas as pd

from scb_dask import limits
from scb_dask.audio.clip import DEFAULT_TRACK, MIXED
from scb_dask.corpus.folders import extension, is_special
from scb_dask.corpus.sheets import NO_VALUE, column_key, find_column
from scb_dask.corpus.spelling import SHOWN_PATH, brief
from scb_dask.errors import ScbError, UnusableAudio

CHANNEL_COLUMN = re.compile(r"(audio)?(channel|chan|chnl|ch|kanal)(id|index|idx|no|nr|num|number|tag)?")
# Lhotse and Label Studio write a list where a segment may have several channels.
CHANNEL_NUMBER = re.compile(r"\[?\s*((channel|chan|ch)[\s_-]*)?(?P<number>[0-9]{1,9})([.,]0+)?\s*\]?", re.IGNORECASE)
CHANNEL_LIST = re.compile(r"\[\s*\d+([,\s]+\d+)+\s*\]")
CHANNEL_NAMES = {"left": 1, "l": 1, "a": 1, "right": 2, "r": 2, "b": 2}
MIX_NAMES = (*NO_VALUE, "mix", "mixed", "both", "all", "stereo", "mono")
SAMPLED_FILE_COUNT = 100


def parse_channels(cells: Collection[str], first_number: int | None = None) -> dict[str, int]:
    """Return the channel that each cell names, or MIXED. Cells that name no channel are left out.

    Numbers count from `first_number`. By default that is 0 if any cell is 0, and else 1.
    """
    numbers = {cell: int(match["number"]) for cell in cells if (match := CHANNEL_NUMBER.fullmatch(cell))}
    if first_number is None:
        first_number = 0 if 0 in numbers.values() else 1
    channels = {cell: number - first_number + 1 for cell, number in numbers.items()}
    for cell in cells:
        if cell.lower() in CHANNEL_NAMES:
            channels[cell] = CHANNEL_NAMES[cell.lower()]
        elif cell.lower() in MIX_NAMES or CHANNEL_LIST.fullmatch(cell):
            channels[cell] = MIXED
    return channels


def is_constant_default(cells: Iterable[str]) -> bool:
    """Return whether all cells are 1, or all are 0, which is what diarizers write after mixing the channels."""
    return {cell for cell in cells if cell.lower() not in NO_VALUE} in ({"0"}, {"1"})


def count_channels(uri: str, track: int) -> int:
    """Return the channel count in the file's header, or 0 for a file that the run will report as unusable."""
    from scb_dask.audio.decode import header

    try:
        return 0 if is_special(uri) else header(uri, track).channels
    except UnusableAudio:
        return 0


def read_tracks(sheet: pd.DataFrame) -> pd.Series | None:
    """Return the audio track of each row of scb's own output. In other tables, `track` means something else."""
    if not _is_scb_output(sheet) or (cells := find_column(sheet, ["track"], None, "one column named track")) is None:
        return None
    tracks = pd.to_numeric(cells, errors="coerce")
    return tracks.where(tracks.between(1, limits.MOST_TRACKS), DEFAULT_TRACK).astype("int64")


def read_channels(location: str, sheet: pd.DataFrame, clips: pd.DataFrame, notes: list[str]) -> pd.Series | None:
    """Return each row's channel, or None if no column of `sheet` holds channels of the audio.

    `clips` has the columns file, uri, track and speaker, with the index of `sheet`.
    """
    names = [name for name, cells in sheet.items() if _may_hold_channels(str(name), cells)]
    cells = find_column(sheet, names, None, "one column named channel")
    if cells is None:
        return None
    first_number = 1 if _is_scb_output(sheet) else 0 if _is_lhotse_manifest(location, sheet) else None
    values = cells.unique().tolist()
    if first_number is None and is_constant_default(values) and ("0" in values or _has_dialogue(clips)):
        return None
    channel_by_value = parse_channels(values, first_number)
    channels = cells.map(channel_by_value).astype(float)
    channel_counts = _sample_channel_counts(clips[channels != MIXED], cells)
    if not (channel_counts > 1).any():
        return None
    is_invalid = channels.isna() | (channels > limits.MOST_CHANNELS)
    is_invalid[channel_counts.index] |= (channel_counts > 1) & (channels[channel_counts.index] > channel_counts)
    if is_invalid[channel_counts.index[channel_counts > 1]].all():
        notes.append(f"The column '{brief(cells.name)}' names no channel that the files have, so channels are mixed.")
        return None
    if is_invalid.any():
        row = is_invalid.idxmax()
        raise ScbError(
            f"{location}, row {row}: '{brief(cells[row])}' under '{brief(cells.name)}' is not a channel of "
            f"{brief(clips['file'][row], SHOWN_PATH)}. Correct the cell, or rename the column if it does not hold "
            "audio channels."
        )
    if (channel_counts == 1).any():  # Some recordings were mixed down, and only their headers say which.
        channels[_count_row_channels(clips) == 1] = MIXED
    row = (channels != MIXED).idxmax()
    notes.append(
        f"Each row is read from the audio channel under '{brief(cells.name)}', where '{brief(cells[row])}' is "
        f"channel {channels[row]:.0f}. If that column means something else, rename it."
    )
    return channels.astype("int64")


def _may_hold_channels(name: str, cells: pd.Series) -> bool:
    if not CHANNEL_COLUMN.fullmatch(column_key(name)):
        return False
    filled = cells[~cells.str.lower().isin(NO_VALUE)]
    return bool(len(filled)) and filled.isin(parse_channels(filled.unique().tolist())).mean() > 0.5


def _is_scb_output(sheet: pd.DataFrame) -> bool:
    return {"clip_id", "status"} <= set(sheet.columns)


def _is_lhotse_manifest(location: str, sheet: pd.DataFrame) -> bool:
    return extension(location) == ".jsonl" and {"id", "recording_id", "start", "duration"} <= set(sheet.columns)


def _has_dialogue(clips: pd.DataFrame) -> bool:
    return not clips.drop_duplicates(["uri", "speaker"])["uri"].is_unique


def _sample_channel_counts(clips: pd.DataFrame, cells: pd.Series) -> pd.Series:
    """Return the channel counts for all rows of evenly spaced files, and of the first file with each value."""
    uris = clips["uri"].drop_duplicates()
    first_uris = clips["uri"][~cells[clips.index].duplicated()].head(SAMPLED_FILE_COUNT)
    sampled_uris = {*uris.iloc[:: len(uris) // SAMPLED_FILE_COUNT + 1], *first_uris}
    return _count_row_channels(clips[clips["uri"].isin(sampled_uris)])


def _count_row_channels(clips: pd.DataFrame) -> pd.Series:
    streams = list(zip(clips["uri"].tolist(), clips["track"].tolist(), strict=True))
    counts = {stream: count_channels(*stream) for stream in set(streams)}
    return pd.Series([counts[stream] for stream in streams], clips.index, "int64")
