"""A ticket says how its row was drawn and from which audio, however the table is then sorted, split or moved.

It is scrambled, as a segment's chance of being drawn would tell the listener what the model thinks of it.
"""

import base64
import hashlib
import struct
import zlib
from typing import NamedTuple

DIGEST_BYTES, RECORDING_HASH_BYTES = 7, 4
# The first layout has no `draw_index`, `digest` or `recording_hash`. Each fills whole base 32 groups with its checksum.
FIRST_LAYOUT = struct.Struct("<IIIHfff")
LAYOUT = struct.Struct(f"{FIRST_LAYOUT.format}I{DIGEST_BYTES}s{RECORDING_HASH_BYTES}s")
# A ticket starts with a letter, so that no spreadsheet takes it for a number, and then with this much of the clip's id.
LETTER, SALT = "t", 6


class Round(NamedTuple):
    """One call of `sample`. It raises each segment's chance from `before` to `after` times its appeal, up to 1."""

    # Checksums of the segments that could be drawn, and of their appeals.
    population: int
    design: int
    # The same for the rounds of one table.
    series: int
    size: int
    before: float
    after: float


class Ticket(NamedTuple):
    round: Round
    appeal: float
    # Sorts a table's rows into the order of the draw.
    draw_index: int | None = None
    # Hexadecimal hashes of the segment's decoded samples and of its recording's bytes. Empty if unknown.
    digest: str = ""
    recording_hash: str = ""


def format_digest(digest: int) -> str:
    """Return the part of an `Audio.digest` that a ticket holds, or "" for 0, which is an unknown digest."""
    return int(digest).to_bytes(8, signed=True)[:DIGEST_BYTES].hex() if digest else ""


def write_ticket(ticket: Ticket, clip_id: str) -> str:
    hashes = bytes.fromhex(ticket.digest), bytes.fromhex(ticket.recording_hash)
    content = LAYOUT.pack(*ticket.round, ticket.appeal, ticket.draw_index, *hashes)
    content += zlib.crc32(content).to_bytes(4)
    return LETTER + clip_id[:SALT] + base64.b32encode(_scrambled(content, clip_id[:SALT])).decode().lower()


def read_ticket(text: str) -> Ticket | None:
    try:
        content = _scrambled(base64.b32decode(text[1 + SALT :], casefold=True), text[1 : 1 + SALT].lower())
    except ValueError:
        return None
    content, checksum = content[:-4], content[-4:]
    if len(content) not in (FIRST_LAYOUT.size, LAYOUT.size) or zlib.crc32(content).to_bytes(4) != checksum:
        return None
    *drawn_in, appeal = FIRST_LAYOUT.unpack_from(content)
    if len(content) == FIRST_LAYOUT.size:
        return Ticket(Round(*drawn_in), appeal)
    draw_index, *hashes = LAYOUT.unpack(content)[-3:]
    return Ticket(Round(*drawn_in), appeal, draw_index, *(value.hex() if any(value) else "" for value in hashes))


def is_ticket_of(text: str, clip_id: str) -> bool:
    return text.lower().startswith(LETTER + clip_id[:SALT])


def _scrambled(content: bytes, salt: str) -> bytes:
    """Its own inverse."""
    mask = hashlib.shake_128(salt.encode()).digest(len(content))
    return bytes(one ^ other for one, other in zip(content, mask, strict=True))
