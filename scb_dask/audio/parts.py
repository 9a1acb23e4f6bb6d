"""Files that are several recordings end to end, such as a chained Ogg stream or the result of `cat`.

Timestamps start again in each part, or change their unit. So each part is read as a file of its own.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from scb_dask.audio import mp4_parts, timeline
from scb_dask.audio.chunks import find_sound
from scb_dask.audio.clip import Seconds
from scb_dask.audio.mp4_parts import Boundary
from scb_dask.audio.track import Track, open_track
from scb_dask.audio.view import View, find_headers, scan_once
from scb_dask.errors import UnusableAudio

# A part with no sound and at most so many bytes was cut off before it had any.
HEADERS_ONLY = 8192
# A broadcast stream's timestamps that step back by more have started again.
RESTART: Seconds = 1.0
MATROSKA_SEGMENT = b"\x18\x53\x80\x67"


class FilePart(NamedTuple):
    first_byte: int
    past_byte: int
    start: Seconds
    # Zero for a part that is damaged or lacks the track.
    seconds: Seconds = 0.0
    # The byte range of an earlier header that also applies to this part.
    initialization: tuple[int, int] | None = None

    def view(self, whole: View) -> View:
        if self.initialization:
            start, stop = self.initialization
            header = whole.read_at(start, stop - start)
            return replace(whole.cut(self.first_byte - len(header), self.past_byte), patch=header)
        view = whole.cut(self.first_byte, self.past_byte)
        sound = find_sound(view)
        return view if sound is None else sound.mended


def find_parts(track: Track, identify: Callable[[], object]) -> list[FilePart]:
    """Empty for an ordinary file. `identify` gives a value that changes with the file."""
    find_borders = BORDER_FINDERS.get(track.container.format.name)
    if find_borders is None:
        return []

    def scan() -> list[FilePart]:
        return _measure_parts(track.view, track.number, list(map(Boundary, find_borders(track))))

    return scan_once(track.view, identify, ("parts", track.number), scan)


def find_mp4_parts(view: View, track_number: int, identify: Callable[[], object]) -> list[FilePart]:
    """As `find_parts`, but before the file is opened, since FFmpeg can refuse concatenated MP4 files as a whole."""
    if not mp4_parts.is_mp4(view):
        return []

    def scan() -> list[FilePart]:
        return _measure_parts(view, track_number, mp4_parts.find_boundaries(view))

    return scan_once(view, identify, ("mp4 parts", track_number), scan)


def _measure_parts(view: View, track_number: int, boundaries: list[Boundary]) -> list[FilePart]:
    if not boundaries:
        return []
    parts: list[FilePart] = []
    start = 0.0
    for (first, initialization), (past, _) in pairwise([Boundary(0), *boundaries, Boundary(view.size)]):
        part = FilePart(first, past, start, initialization=initialization)
        try:
            with open_track(part.view(view), track_number) as opened:
                seconds = timeline.measure(opened)
        except UnusableAudio:
            seconds = 0.0
        if seconds or past - first > HEADERS_ONLY:
            parts.append(part._replace(seconds=seconds))
        start += seconds
    return parts


def _find_signatures(signature: bytes, rest: bytes, track: Track) -> Iterator[int]:
    return find_headers(track.view, signature, rest)


def _find_chunked_files(rest: bytes, track: Track) -> Iterator[int]:
    """The chunk sizes of WAV and its relatives tell whether another file follows, which spares most a search."""
    sound = find_sound(track.view)
    if sound is not None and sound.has_sequel:
        yield from find_headers(track.view, track.view.read_at(0, 4), rest)


def _matroska_borders(track: Track) -> Iterator[int]:
    head = track.view.read_at(0, 128)
    size_offset = head.find(MATROSKA_SEGMENT) + len(MATROSKA_SEGMENT)
    # Muxers leave eight bytes for the segment's size, of which the first gives that width.
    stated = int.from_bytes(head[size_offset + 1 : size_offset + 8])
    if size_offset + 8 + stated != track.view.size:
        yield from find_headers(track.view, b"\x1a\x45\xdf\xa3", rb".{0,40}(matroska|webm)")


def _adts_borders(track: Track) -> Iterator[int]:
    """FFmpeg times every packet by the first one's sample rate."""
    with open_track(track.view, track.number) as scanned:
        rates = ((packet.pos, memoryview(packet)[2] & 0x3C) for packet in scanned.packets() if packet.size > 2)
        yield from (offset for (_, before), (offset, rate) in pairwise(rates) if rate != before)


def _broadcast_borders(track: Track) -> Iterator[int]:
    tick = float(track.stream.time_base)
    with open_track(track.view, track.number) as scanned:
        stamps = (
            (packet.pos, packet.pts * tick) for packet in scanned.packets() if None not in (packet.pos, packet.pts)
        )
        for (_, before), (offset, stamp) in pairwise(stamps):
            if not -RESTART < stamp - before <= timeline.LONGEST_GAP:
                yield offset


BORDER_FINDERS: dict[str, Callable[[Track], Iterator[int]]] = {
    "ogg": partial(_find_signatures, b"OggS\x00\x02", b""),
    "flac": partial(_find_signatures, b"fLaC", rb"[\x00\x80]\x00\x00\x22"),
    "asf": partial(_find_signatures, bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c"), b""),
    "flv": partial(_find_signatures, b"FLV\x01", rb".\x00\x00\x00\x09"),
    "rm": partial(_find_signatures, b".RMF\x00\x00\x00\x12", b""),
    "tta": partial(_find_signatures, b"TTA1\x01\x00", rb".\x00.\x00"),
    "voc": partial(_find_signatures, b"Creative Voice File\x1a", b""),
    # Every block has a header. This is that of the first channels at sample 0.
    "wv": partial(_find_signatures, b"wvpk", rb".{5}\x04.{6}\x00{4}.{5}[\x08-\x0f\x18-\x1f]"),
    "wav": partial(_find_chunked_files, rb"....WAVE"),
    "w64": partial(_find_chunked_files, rb"\x2e\x91\xcf\x11"),
    "aiff": partial(_find_chunked_files, rb"....AIF[FC]"),
    "caf": partial(_find_chunked_files, rb"\x00\x01\x00\x00desc"),
    "matroska,webm": _matroska_borders,
    "aac": _adts_borders,
    "mpegts": _broadcast_borders,
    "mpeg": _broadcast_borders,
}
