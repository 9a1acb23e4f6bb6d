"""A user's own segments, from Praat TextGrids or a diarizer's RTTM, as rows of a table of clips."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from posixpath import basename, splitext
from typing import Any, NamedTuple

import pandas as pd

from scb_dask import files
from scb_dask.audio.clip import MIXED
from scb_dask.corpus import speaker_scope
from scb_dask.corpus.channels import count_channels, is_constant_default, parse_channels
from scb_dask.corpus.folders import extension, is_special, join, list_files
from scb_dask.corpus.load import Corpus
from scb_dask.corpus.missing_values import clear_missing_speakers
from scb_dask.corpus.pauses import find_pause_marks
from scb_dask.corpus.sheets import read_text
from scb_dask.corpus.spelling import brief, comparable, composed, did_you_mean, listed, one_spelling
from scb_dask.corpus.time_units import validate_time_unit
from scb_dask.errors import ScbError, amount, some_of
from scb_dask.settings import Reading

# The names of the recording and the speaker may hold spaces, so the times are found by the two words after them.
RTTM_LINE = re.compile(
    r"SPEAKER\s+(?P<recording>.*\S)\s+(?P<channel>\S+)\s+(?P<start>[\d.]\S*)\s+(?P<seconds>-?[\d.]\S*)"
    r"(\s+[^\s\d.]\S*){2}\s+(?P<speaker>\S.*?)(\s+(<NA>|-?\d*\.\d+)(\s+\S+)?)?"
)
LONGEST_LINE = 2000
# The tiers of `scb label --also textgrid`.
SCB_TIER = re.compile(r"emotion( \((?!channel \d+\))(?P<speaker>.+?)\))?( \(channel (?P<channel>\d{1,3})\))?\+*")


class Turn(NamedTuple):
    """A region of a recording, as a TextGrid or an RTTM file gives it."""

    start: float
    end: float
    speaker: str
    # As the file writes it. Its meaning depends on the other turns: see `_resolve_channels`.
    channel: str


class AnnotationFile(NamedTuple):
    # By the name of their recording. A recording with nothing but pauses has an empty list.
    turns: dict[str, list[Turn]]
    # The number of intervals that were left out for each pause mark.
    pause_counts: Counter[str]


def apply_segments(corpus: Corpus, source: str, tiers: Sequence[str] | None, reading: Reading | None = None) -> Corpus:
    """Replace each recording by its segments. Recordings are matched by file name, with or without the extension."""
    reading, notes = reading or Reading(), corpus.notes
    annotations = _read_annotation_files(source, tiers, notes)
    turns_by_recording, channels_by_recording = defaultdict[str, list[Turn]](list), defaultdict[str, set[str]](set)
    for annotation in annotations:
        file_channels = {turn.channel for turns in annotation.turns.values() for turn in turns}
        for name, turns in annotation.turns.items():
            turns_by_recording[name] += turns
            channels_by_recording[name] |= file_channels
    inputs = corpus.table.to_dict("records")
    if len(inputs) == len(turns_by_recording) == len(annotations) == 1:
        names = {0: list(turns_by_recording)}
    else:
        names = _names_of_inputs(corpus.table["uri"].tolist(), turns_by_recording)
    if not names:
        raise ScbError(
            f"--segments: it describes {listed(turns_by_recording) or 'nothing'}, but no input has such a name."
        )
    rows, unsegmented_files, turn_speakers = [], [], {}
    for index, row in enumerate(inputs):
        turns = sorted(turn for name in names.get(index, ()) for turn in turns_by_recording[name])
        if not turns:
            rows.append(row)
            unsegmented_files.append(row["file"])
            continue
        channel_cells = {cell for name in names[index] for cell in channels_by_recording[name]}
        channels = {} if reading.channel else _resolve_channels(channel_cells, row)
        for turn in turns:
            turn_speakers[len(rows)] = turn.speaker
            channel = channels.get(turn.channel, row["channel"])
            rows.append(row | {"start": turn.start, "end": turn.end, "channel": channel})
    if unsegmented_files:
        notes.append(f"No segments were given for {some_of(unsegmented_files)}, so these are cut as usual.")
    table = pd.DataFrame(rows)
    validate_time_unit("--segments", table.loc[list(turn_speakers)], "Write them in seconds.")
    _assign_speakers(table, pd.Series(turn_speakers, dtype=str), reading.speaker_scope, notes)
    return Corpus(table, corpus.layouts, notes)


def _read_annotation_files(source: str, tiers: Sequence[str] | None, notes: list[str]) -> list[AnnotationFile]:
    location = files.locate(source)
    paths = [join(location, path) for path in list_files(location)] if files.is_folder(location) else [location]
    paths = [path for path in paths if extension(path) in READERS and files.exists(path) and not is_special(path)]
    if not paths:
        raise ScbError(f"--segments: {source} holds no TextGrid or RTTM file. A table of segments is given as INPUT.")
    annotations = [READERS[extension(path)](path, tiers) for path in paths]
    if pause_counts := sum((annotation.pause_counts for annotation in annotations), Counter[str]()):
        notes.append(f"Left out as pauses: {amount(pause_counts.total(), 'intervals')} ({listed(pause_counts)}).")
    return annotations


def _resolve_channels(cells: Collection[str], row: dict[str, Any]) -> dict[str, int]:
    """Return the channel for each of the `cells` that selects one of the recording in `row`.

    `cells` are those of all the annotation files that describe the recording.
    """
    if is_constant_default(cells):
        return {}
    channels = {cell: channel for cell, channel in parse_channels(cells).items() if channel != MIXED}
    # The annotation of a two-channel call still fits its mono downmix.
    return channels if channels and count_channels(row["uri"], row["track"]) != 1 else {}


def _assign_speakers(table: pd.DataFrame, speakers: pd.Series, scope: str | None, notes: list[str]) -> None:
    """Set the speaker of the rows of `table` for which `speakers` names one."""
    speakers = clear_missing_speakers(speakers, notes)
    turns = table.loc[speakers.index[speakers != ""], ["uri"]].assign(speaker=speakers[speakers != ""])
    is_local = speaker_scope.find_local_speakers(turns, scope)
    local_turns, global_ids = turns[is_local], one_spelling(turns["speaker"][~is_local], comparable, notes)
    table.loc[local_turns.index, "speaker"] = speaker_scope.qualify_speakers(local_turns, notes)
    table.loc[global_ids.index, "speaker"] = global_ids
    table.loc[turns.index, "person"] = ""
    if scope:
        return
    if local_turns["uri"].nunique() > 1:
        notes.append(speaker_scope.describe_local_speakers(local_turns["speaker"]))
    recording_counts = turns["uri"][~is_local].groupby(global_ids).nunique()
    if len(shared_ids := recording_counts.index[recording_counts > 1]):
        notes.append(
            f"Counted once each: {amount(len(shared_ids), 'speakers')} with the same id in several recordings "
            f"({listed(shared_ids)}). If they are different people, give --speaker-scope recording."
        )


def _names_of_inputs(uris: Sequence[str], recordings: Collection[str]) -> dict[int, list[str]]:
    """The recordings' names that mean each input, by its position."""
    exact, loose = defaultdict(set), defaultdict(set)
    for position, uri in enumerate(uris):
        path = composed(files.printable(files.local_path(uri)))
        for form in path, splitext(path)[0]:
            parts = form.split("/")
            for first in range(len(parts)):
                ending = "/".join(parts[first:])
                exact[ending].add(position)
                loose[_loosely(ending)].add(position)
    names = defaultdict(list)
    named_exactly = {position for name in recordings for position in exact.get(name, ())}
    for name in recordings:
        positions = exact.get(name) or loose.get(_loosely(name), set()) - named_exactly
        if len(positions) > 1:
            raise ScbError(f"--segments: several inputs are named '{brief(name)}'. Use a table with start and end.")
        for position in positions:
            names[position].append(name)
    return names


def _loosely(name: str) -> str:
    """Diarizers write a space in a name as an underscore."""
    return re.sub(r"\s", "_", name.casefold().replace("\\", "/").removeprefix("./"))


def _read_rttm(location: str, tiers: Sequence[str] | None) -> AnnotationFile:
    turns = defaultdict(list)
    for number, line in enumerate(read_text(location).splitlines(), 1):
        if line.split()[:1] == ["SPEAKER"]:
            try:
                recording, turn = _parse_rttm_line(line.strip())
            except ValueError:
                raise ScbError(f"{location}, line {number}: expected SPEAKER file 1 start duration _ _ name.") from None
            turns[recording].append(turn)
    return AnnotationFile(turns, Counter())


def _parse_rttm_line(line: str) -> tuple[str, Turn]:
    fields = RTTM_LINE.fullmatch(line) if len(line) <= LONGEST_LINE else None
    if fields is None:
        raise ValueError
    start = float(fields["start"])
    duration = float(fields["seconds"])
    end = round(start + duration, 6) if duration else start
    if not math.isfinite(end):
        raise ValueError
    speaker = "" if fields["speaker"] == "<NA>" else composed(fields["speaker"])
    return composed(fields["recording"]), Turn(start, end, speaker, fields["channel"])


def _read_textgrid(location: str, tiers: Sequence[str] | None) -> AnnotationFile:
    intervals_by_tier = _parse_interval_tiers(location)
    if not tiers and len(intervals_by_tier) > 1:
        names = some_of(map(brief, intervals_by_tier), 10)
        raise ScbError(f"{location} has several tiers: {names}. Pick those to label with --tier.")
    turns, pause_counts = [], Counter[str]()
    for name in map(composed, tiers or intervals_by_tier):
        if name not in intervals_by_tier:
            raise ScbError(f"{location} has no interval tier '{name}'. {did_you_mean(name, intervals_by_tier)}")
        speaker, channel = name if len(tiers or ()) > 1 else "", ""
        if scb_tier := SCB_TIER.fullmatch(name):
            # With its prefix, a lone channel 1 is not taken for a diarizer's default.
            speaker, channel = (
                scb_tier["speaker"] or "",
                f"channel {scb_tier['channel']}" if scb_tier["channel"] else "",
            )
        pause_marks = find_pause_marks(label for _, _, label in intervals_by_tier[name])
        for start, end, label in intervals_by_tier[name]:
            if label in pause_marks:
                pause_counts[label] += 1
            else:
                turns.append(Turn(start, end, speaker, channel))
    recording = splitext(basename(files.printable(files.local_path(location))))[0]
    return AnnotationFile({composed(recording): turns}, pause_counts)


def _parse_interval_tiers(location: str) -> dict[str, list[tuple[float, float, str]]]:
    """Return each interval tier's (start, end, label) for the intervals with a label. A repeated name gets `_2`."""
    # praatio's tier classes reject a whole file for one interval of zero length, so only its parser is used.
    from praatio.utilities.textgrid_io import parseTextgridStr

    text = re.sub(r"\r\n?", "\n", read_text(location)) + "\n"
    intervals_by_tier, name_counts = {}, Counter[str]()
    try:
        for tier in parseTextgridStr(text)["tiers"]:
            if tier["class"] == "IntervalTier":
                name_counts[name := composed(tier["name"])] += 1
                intervals = [(max(float(start), 0.0), float(end), label) for start, end, label in tier["entries"]]
                intervals_by_tier[name if name_counts[name] == 1 else f"{name}_{name_counts[name]}"] = intervals
    except Exception as error:  # praatio lets any parsing error through.
        raise ScbError(f"{location} is not a readable TextGrid ({brief(error)}). Save it from Praat as text.") from None
    if not intervals_by_tier:
        raise ScbError(f"{location} has no interval tier. Mark the segments as intervals, not points.")
    return intervals_by_tier


READERS = {".rttm": _read_rttm, ".textgrid": _read_textgrid}
