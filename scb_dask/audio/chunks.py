"""Where the sound lies in a WAV file and its relatives.

A recorder that is interrupted, or that passes 4 GB, leaves a header that understates the sound.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from scb_dask.audio.view import View


class Dialect(NamedTuple):
    first_chunk: int
    size_format: str
    alignment: int
    sound_name: bytes = b"data"
    name_bytes: int = 4
    # Of the chunk's own header, the bytes that its size counts.
    counted: int = 0


WAVE = Dialect(12, "<I", 2)
DIALECTS = {
    b"RIFF": WAVE,
    b"RF64": WAVE,
    b"BW64": WAVE,
    b"RIFX": Dialect(12, ">I", 2),
    b"FORM": Dialect(12, ">I", 2, b"SSND"),
    b"caff": Dialect(8, ">Q", 1),
    b"riff": Dialect(40, "<Q", 8, name_bytes=16, counted=24),
}
RF64_SIZE_OFFSET = 28
CHUNK_NAME = re.compile(rb"[ -~]{4}")
METADATA_NAMES = re.compile(
    rb"LIST|list|id3 |ID3 |cue |smpl|inst|bext|iXML|axml|_PMX|JUNK|junk|PAD |FLLR|PEAK|levl|cart|acid|DISP|info"
    rb"|NAME|AUTH|ANNO|COMT|MARK|INST|APPL|\(c\) "
)
# Taggers append these to any file, outside its chunks.
TAG = re.compile(rb"ID3[\x02-\x04]\x00.[\x00-\x7f]{4}|APETAGEX|TAG(?=.{125}\Z)", re.DOTALL)
# Enough for a cover picture.
MOST_METADATA = 2**22
# Fewer stray bytes than this are padding, not sound.
PADDING = 512
MOST_CHUNKS = 1000


class Chunk(NamedTuple):
    name: bytes
    # Of its content.
    first: int
    size: int


class Sound(NamedTuple):
    """The bytes that hold samples, and the file with a header that tells the truth about them."""

    first: int
    past: int
    mended: View
    # A WAV file's `fmt ` chunk.
    wave_format: bytes = b""
    is_understated: bool = False
    has_sequel: bool = False


def find_sound(view: View) -> Sound | None:
    """None for a file of another kind."""
    head = view.read_at(0, 12)
    if head.startswith(b".snd") and len(head) == 12:
        first, size = struct.unpack(">II", head[4:])
        return _sound(view, Chunk(b"", min(first, view.size), size), Dialect(0, ">I", 1), 8, ">I")
    dialect = DIALECTS.get(head[:4])
    if dialect is None or (dialect.first_chunk == 12 and head[8:] not in (b"WAVE", b"AIFF", b"AIFC")):
        return None
    wave_format = b""
    for chunk in _chunks(view, dialect, dialect.first_chunk):
        if chunk.name == b"fmt " and dialect is WAVE:
            wave_format = view.read_at(chunk.first, min(chunk.size, 40))
        if chunk.name != dialect.sound_name:
            continue
        size_offset, size_format = chunk.first - struct.calcsize(dialect.size_format), dialect.size_format
        if head.startswith((b"RF64", b"BW64")):
            size_offset, size_format = RF64_SIZE_OFFSET, "<Q"
            chunk = chunk._replace(size=int.from_bytes(view.read_at(size_offset, 8), "little"))
        return _sound(view, chunk, dialect, size_offset, size_format)._replace(wave_format=wave_format)
    return None


def _sound(view: View, chunk: Chunk, dialect: Dialect, size_offset: int, size_format: str) -> Sound:
    stated_past = chunk.first + chunk.size
    if chunk.size and stated_past <= view.size:
        if view.size - stated_past < PADDING:
            return Sound(chunk.first, stated_past, view)
        # Not every writer pads a chunk of odd size.
        for after in {stated_past, stated_past + -chunk.size % dialect.alignment}:
            if any(later.name in DIALECTS for later in _chunks(view, dialect, after)):
                return Sound(chunk.first, stated_past, view, has_sequel=True)
            if _is_metadata(view, dialect, after) or METADATA_NAMES.match(view.read_at(after, 4)):
                return Sound(chunk.first, stated_past, view)
        if view.size - stated_past <= MOST_METADATA and not view.read_at(stated_past, MOST_METADATA).strip(b"\0"):
            return Sound(chunk.first, stated_past, view)
    past = _start_of_metadata(view, dialect, chunk.first)
    if past == view.size < stated_past:  # It was only cut short.
        return Sound(chunk.first, past, view)
    file_size = past
    if dialect.sound_name == b"SSND":
        past -= (past - chunk.first) % 2  # FFmpeg refuses an AIFF chunk of odd size that lacks its padding.
        # An AIFF file may describe its sound after it.
        file_size = past if file_size == view.size else view.size
    largest = 256 ** struct.calcsize(size_format) - 1
    patch = struct.pack(size_format, min(past - chunk.first + dialect.counted, largest))
    mended = replace(view, patch=patch, patch_offset=size_offset, size=file_size)
    return Sound(chunk.first, past, mended, is_understated=chunk.first < stated_past < past)


def _chunks(view: View, dialect: Dialect, offset: int) -> Iterator[Chunk]:
    header_bytes = dialect.name_bytes + struct.calcsize(dialect.size_format)
    for _ in range(MOST_CHUNKS):
        header = view.read_at(offset, header_bytes)
        if len(header) < header_bytes or not CHUNK_NAME.match(header):
            return
        size = max(struct.unpack(dialect.size_format, header[dialect.name_bytes :])[0] - dialect.counted, 0)
        yield Chunk(header[:4], offset + header_bytes, size)
        offset += header_bytes + size + -size % dialect.alignment


def _is_metadata(view: View, dialect: Dialect, offset: int) -> bool:
    """Whether chunks and tags lead from here to the end of the file. Samples do not do so by chance."""
    ends = [offset, *(chunk.first + chunk.size for chunk in _chunks(view, dialect, offset))]
    ends += [end + -(end - offset) % dialect.alignment for end in ends]
    return any(end == view.size or TAG.match(view.read_at(end, 129)) for end in ends)


def _start_of_metadata(view: View, dialect: Dialect, sound_first: int) -> int:
    first = max(sound_first, view.size - MOST_METADATA)
    tail = view.read_at(first, MOST_METADATA)
    candidates = sorted(first + match.start() for names in (METADATA_NAMES, TAG) for match in names.finditer(tail))
    return next((offset for offset in candidates[:MOST_CHUNKS] if _is_metadata(view, dialect, offset)), view.size)
