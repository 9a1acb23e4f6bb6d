"""Which rows of a store stand for which clips, and which are out of date."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from posixpath import basename
from typing import NamedTuple

from scb_dask import files
from scb_dask.audio.clip import MIXED, Clip

# Raise this when some files decode to other samples. Stored clips are then decoded once more, and those whose
# samples are the same keep their features.
DECODING_REVISION = 3


class Entry(NamedTuple):
    """A row of the index."""

    clip: Clip
    key: str
    # Of the audio, or 0 where it is unknown or unusable.
    digest: int = 0
    # Whether scb chose the clip's times.
    cut: bool = False
    speaker: str = ""
    # For a part of a file: a hash that recognises the file under another name.
    content: str = ""
    replaced: bool = False


type Entries = Mapping[int, Entry]


def file_version(fingerprint: files.Fingerprint) -> str:
    """Changes whenever the samples that a file decodes to may have."""
    return files.token(*fingerprint, DECODING_REVISION)


def new_entry(clip: Clip, version: str, digest: int = 0, cut: bool = False) -> Entry:
    """Its key changes with the file. A segment that was cut from decoded audio can differ from one decoded alone."""
    return Entry(clip, files.token(clip.id, version, digest if cut else None), digest, cut)


def with_contents(entries: Sequence[Entry]) -> list[Entry]:
    content = cache(files.hash_sampled_content)
    return [entry if entry.clip.end is None else entry._replace(content=content(entry.clip.uri)) for entry in entries]


def maybe_stored(stored: Entries, wanted: Iterable[Entry]) -> list[Clip]:
    """The clips whose keys are new though their audio may not be: the file was touched, or its folder moved."""
    keys, is_gone = {entry.key for entry in stored.values()}, cache(_is_gone)
    namesakes = defaultdict(set)
    for entry in stored.values():
        namesakes[_by_name(entry.clip)].add(entry.clip.uri)
    has_moved = cache(lambda name: any(map(is_gone, namesakes[name])))
    return [
        entry.clip
        for entry in wanted
        if entry.key not in keys
        and (entry.clip.uri in namesakes[_by_name(entry.clip)] or has_moved(_by_name(entry.clip)))
    ]


def find_rows(stored: Entries, wanted: Sequence[Entry]) -> list[int]:
    """Each entry's row, or -1: the row with its key, or else one with its audio that no other file has a claim to."""
    by_key, is_gone = {entry.key: row for row, entry in stored.items()}, cache(_is_gone)
    by_clip = {(entry.clip, entry.digest): row for row, entry in stored.items() if entry.digest}
    rows = [by_key.get(entry.key, by_clip.get((entry.clip, entry.digest), -1)) for entry in wanted]
    unclaimed = defaultdict(list)
    for row in sorted(stored.keys() - set(rows)):
        if stored[row].digest:
            unclaimed[stored[row].digest].append(row)
    for position, entry in enumerate(wanted):
        if rows[position] < 0:
            moved = next((row for row in unclaimed[entry.digest] if is_gone(stored[row].clip.uri)), None)
            if moved is not None:
                unclaimed[entry.digest].remove(moved)
                rows[position] = moved
    return rows


def outdated(others: Entries, written: Sequence[Entry], is_whole_recordings: bool) -> list[int]:
    """The rows that a reader should no longer see beside those just written.

    Where these are the segments of whole recordings, they replace all that the recordings had. Otherwise they replace
    the same clips, and the segments that scb had cut from the same stretch.
    """
    clips, is_gone = {entry.clip for entry in written}, cache(_is_gone)
    by_uri, channels = defaultdict(list), defaultdict(set)
    for clip in clips:
        by_uri[clip.uri].append(clip)
        channels[clip.uri, clip.track].add(clip.channel)
    digests, contents = {entry.digest for entry in written} - {0}, {entry.content for entry in written} - {""}
    names = set(map(basename, by_uri))

    def is_outdated(entry: Entry) -> bool:
        clip = entry.clip
        if clip.uri not in by_uri:
            has_no_audio_and_same_name = not entry.digest and basename(clip.uri) in names
            is_repeated = entry.digest in digests or entry.content in contents or has_no_audio_and_same_name
            return is_repeated and is_gone(clip.uri)
        if is_whole_recordings:
            return any(_share_sound(clip.channel, channel) for channel in channels[clip.uri, clip.track])
        return clip in clips or (entry.cut and any(_overlap(clip, other) for other in by_uri[clip.uri]))

    return [row for row, entry in others.items() if is_outdated(entry)]


def _share_sound(channel: int, other: int) -> bool:
    return channel == other or MIXED in (channel, other)


def _overlap(one: Clip, other: Clip) -> bool:
    in_time = one.start < (other.end or math.inf) and other.start < (one.end or math.inf)
    return in_time and one.track == other.track and _share_sound(one.channel, other.channel)


def _by_name(clip: Clip) -> Clip:
    return clip._replace(uri=basename(clip.uri))


def _is_gone(uri: str) -> bool:
    return not files.exists(uri)
