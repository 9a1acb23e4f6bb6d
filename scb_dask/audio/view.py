"""A stretch of a file, presented as a file of its own."""

import os
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import IO, Any

SEARCH_BLOCK_BYTES = 2**20
# The first pages of an Ogg file's streams lie closer together than this, and no recording is shorter.
MIN_HEADER_DISTANCE = 256
# A smaller file is scanned faster than its fingerprint is fetched from an object store.
MIN_CACHED_BYTES = 2**20
MAX_CACHED_SCANS = 1024

_scan_results: dict[Hashable, Any] = {}


@dataclass
class View:
    """Each view keeps its own position, so several can read one open file in turn."""

    file: IO[bytes]
    first: int
    size: int
    # Bytes that are read in place of those at `patch_offset`.
    patch: bytes = b""
    patch_offset: int = 0
    position: int = 0
    # Of the file's name, in lower case with its dot. It gives the format of a file with no header.
    extension: str = ""

    def cut(self, first: int, past: int) -> View:
        return View(self.file, self.first + first, past - first)

    def read_at(self, offset: int, count: int) -> bytes:
        if offset >= self.size:
            return b""
        self.file.seek(self.first + offset)
        data = self.file.read(min(count, self.size - offset))
        place = self.patch_offset - offset
        if self.patch and -len(self.patch) < place < len(data):
            patched = data[: max(place, 0)] + self.patch[max(-place, 0) :] + data[place + len(self.patch) :]
            return patched[: len(data)]
        return data

    def read(self, count: int, /) -> bytes:
        data = self.read_at(self.position, count)
        self.position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        base = {os.SEEK_SET: 0, os.SEEK_CUR: self.position, os.SEEK_END: self.size}[whence]
        self.position = max(base + offset, 0)
        return self.position

    def tell(self) -> int:
        return self.position


def find_headers(view: View, signature: bytes, rest: bytes = b"") -> Iterator[int]:
    """Yield the offset of each header but the first. `rest` is a pattern for what follows the signature."""
    previous = None
    for offset in range(0, view.size, SEARCH_BLOCK_BYTES):
        block = view.read_at(offset, SEARCH_BLOCK_BYTES + MIN_HEADER_DISTANCE)
        index = block.find(signature)
        while 0 <= index < SEARCH_BLOCK_BYTES:
            if re.compile(rest, re.DOTALL).match(block, index + len(signature)):
                if previous is not None and offset + index - previous >= MIN_HEADER_DISTANCE:
                    yield offset + index
                previous = offset + index
            index = block.find(signature, index + 1)


def scan_once[T](view: View, identify: Callable[[], object], scan_key: Hashable, scan: Callable[[], T]) -> T:
    """Return `scan()`, cached in this process, since a long file is read in many spans.

    `identify` returns a value that changes with the file, and `scan_key` distinguishes the scans of one file.
    """
    if view.size <= MIN_CACHED_BYTES:
        return scan()
    key = identify(), scan_key
    result = _scan_results.get(key)
    if result is None:
        if len(_scan_results) >= MAX_CACHED_SCANS:
            _scan_results.clear()
        result = _scan_results[key] = scan()
    return result
