"""A short way to a late place in an MP3 file.

The file has no exact index, so FFmpeg seeks by parsing every frame before that place. Here the frames are counted
once, and FFmpeg gets the file with most of them left out. The first ones stay, as they say what to trim at either end.
"""

import re
import struct
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import cache, lru_cache
from typing import NamedTuple

from scb_dask.audio.clip import Seconds
from scb_dask.audio.view import View

# Frames are counted in groups, by one match of a pattern for each.
GROUP = 100
READ_BYTES = 2**20
# Before this, FFmpeg's own way is as quick.
EARLIEST: Seconds = 120.0
# So much stays before the place: for the decoder to settle, and for FFmpeg to trust the file's header.
MARGIN: Seconds = 30.0
# A header that is further off than a closing tag explains is that of a file that was cut or joined.
MOST_TAG_BYTES = 1024
MOST_REMEMBERED = 64
# By the version bits of a frame's header.
MPEG_1, MPEG_2, MPEG_2_5 = 3, 2, 0
RATES = {MPEG_1: (44100, 48000, 32000), MPEG_2: (22050, 24000, 16000), MPEG_2_5: (11025, 12000, 8000)}
MPEG_1_KILOBITS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
LATER_KILOBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
# The header of a variable or constant rate, with the flags that say that counts of frames and bytes follow.
XING = re.compile(rb"(?:Xing|Info)\x00\x00\x00[\x03\x07\x0b\x0f]")
XING_WITHIN = 48


class FrameKind(NamedTuple):
    """What all the frames of a stream share."""

    group: re.Pattern[bytes]
    group_seconds: Fraction


class Shortened(NamedTuple):
    view: View
    left_out: Fraction


def shortened(view: View, start: Seconds, identify: Callable[[], object]) -> Shortened | None:
    """None where there is nothing to gain, or the file is unusual. `identify` gives a value that changes with it."""
    if start < EARLIEST:
        return None
    first = _past_tags(view)
    header = view.read_at(first, 3)
    kind = _kind(header[1] & 0xFE, header[2] & 0x0C) if len(header) == 3 else None
    if kind is None:
        return None
    wanted = int((start - MARGIN) / kind.group_seconds)
    borders = _borders(view, kind, _known_borders(identify(), first), wanted)
    last = min(wanted, len(borders) - 1)
    if last < 2:
        return None
    opening, left_out_bytes = bytearray(view.read_at(first, borders[1] - first)), borders[last] - borders[1]
    if xing := XING.search(opening, 0, XING_WITHIN):
        frames, size = struct.unpack_from(">II", opening, xing.end())
        if abs(first + size - view.size) > MOST_TAG_BYTES or frames <= last * GROUP or size <= left_out_bytes:
            return None
        struct.pack_into(">II", opening, xing.end(), frames - (last - 1) * GROUP, size - left_out_bytes)
    rest = view.cut(first + left_out_bytes, view.size)
    return Shortened(replace(rest, patch=bytes(opening)), (last - 1) * kind.group_seconds)


def _past_tags(view: View) -> int:
    offset = 0
    while len(tag := view.read_at(offset, 10)) == 10 and tag.startswith(b"ID3"):
        size = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(reversed(tag[6:])))
        has_footer = tag[5] & 0x10
        offset += size + (20 if has_footer else 10)
    return offset


@cache
def _kind(second_byte: int, rate_bits: int) -> FrameKind | None:
    """From a frame's header. None unless it is of Layer III."""
    version, rate_index = second_byte >> 3 & 3, rate_bits >> 2
    if second_byte & 0xE6 != 0xE2 or version not in RATES or rate_index == 3:
        return None
    rate = RATES[version][rate_index]
    samples, kilobits = (1152, MPEG_1_KILOBITS) if version == MPEG_1 else (576, LATER_KILOBITS)
    # The third byte gives the frame's length. The last bit of that byte, and of the second, may be either.
    endings = []
    for rate_code, bit_rate in enumerate(kilobits, 1):
        for padding in 0, 1:
            third_byte, length = rate_code << 4 | rate_bits | padding << 1, samples * bit_rate * 125 // rate + padding
            endings.append(rb"[\x%02x\x%02x].{%d}" % (third_byte, third_byte | 1, length - 3))
    frame = rb"\xff[\x%02x\x%02x](?:%b)" % (second_byte, second_byte | 1, b"|".join(endings))
    return FrameKind(re.compile(rb"(?:%b){%d}+" % (frame, GROUP), re.DOTALL), Fraction(GROUP * samples, rate))


@lru_cache(MOST_REMEMBERED)
def _known_borders(identity: object, first: int) -> list[int]:
    """Where a file's groups start, as far as they have been counted. `_borders` adds to it."""
    return [first]


def _borders(view: View, kind: FrameKind, known: list[int], wanted: int) -> list[int]:
    """Count on to the start of group `wanted`, or to the end of the file, or to anything that is not such a frame."""
    borders = known.copy()  # Another thread may be counting too.
    while len(borders) <= wanted:
        offset, place = borders[-1], 0
        block = view.read_at(offset, READ_BYTES)
        while found := kind.group.match(block, place):
            place = found.end()
            borders.append(offset + place)
        if not place:
            break
    known[:] = borders
    return borders
