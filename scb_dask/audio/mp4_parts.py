"""Where recordings begin in MP4 files that were concatenated. FFmpeg reads only the first of them correctly."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from scb_dask.audio.view import View, find_headers

# A `moof` box starts with its `mfhd` box, which ends with the fragment's sequence number.
FRAGMENT_HEADER = struct.Struct(">12x4s4xI")


class Box(NamedTuple):
    name: bytes
    start: int
    stop: int


class Boundary(NamedTuple):
    offset: int
    # For fragments that start again without an initialization segment: the last one before them, as (start, stop).
    initialization: tuple[int, int] | None = None


def is_mp4(view: View) -> bool:
    return view.read_at(4, 4) == b"ftyp"


def find_boundaries(view: View) -> list[Boundary]:
    """Return the start of each recording but the first."""
    boxes = list(_read_boxes(view, 0, view.size))
    if boxes and boxes[-1].stop == view.size:
        starts = [box.start for box in boxes[1:] if box.name == b"ftyp"]
    else:  # A recording was cut short, so the size of its last box does not lead to the next.
        starts = [offset - 4 for offset in find_headers(view, b"ftyp", rb"[ -~]{4}....[ -~]{4}")]
        boxes = [
            box
            for start, stop in zip([0, *starts], [*starts, view.size], strict=True)
            for box in _read_boxes(view, start, stop)
        ]
    return sorted([*map(Boundary, starts), *_find_restarts(view, boxes)], key=lambda boundary: boundary.offset)


def _find_restarts(view: View, boxes: list[Box]) -> Iterator[Boundary]:
    start, initialization, previous_number = 0, None, 0
    for box in boxes:
        if box.name == b"ftyp":
            start, initialization, previous_number = box.start, None, 0
        elif box.name == b"moov":
            initialization = start, box.stop
        elif box.name == b"moof" and initialization:
            header = view.read_at(box.start, FRAGMENT_HEADER.size).ljust(FRAGMENT_HEADER.size)
            name, number = FRAGMENT_HEADER.unpack(header)
            if name == b"mfhd":
                if number < previous_number:
                    yield Boundary(box.start, initialization)
                previous_number = number


def _read_boxes(view: View, start: int, stop: int) -> Iterator[Box]:
    """Yield the top-level boxes up to the first that is invalid, or that has no size and so extends to the end."""
    while start + 8 <= stop:
        header = view.read_at(start, 16)
        size, name = struct.unpack_from(">I4s", header)
        if size == 1:
            size = int.from_bytes(header[8:])
        if size < 8 or not name.replace(b" ", b"").isalnum():
            return
        yield Box(name, start, start + size)
        start += size
