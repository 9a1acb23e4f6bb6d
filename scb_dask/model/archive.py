"""The container of a model file: a zip of one JSON document and plain arrays, sealed with a checksum.

Reading raises ValueError, or whatever zipfile does, for damage. It allocates no more than the file's size allows.
"""

import hashlib
import io
import json
import math
import zipfile
from typing import IO, Any

import numpy as np

from scb_dask.limits import MOST_MODEL_DOCUMENT_BYTES, MOST_MODEL_GROWTH_BYTES

DOCUMENT = "model.json"
ARRAY = "$array"
# The zip's comment, and so the file's last bytes: this, then the SHA-256 of all before it, in hexadecimal.
SEAL = b"sha256:"
SEAL_BYTES = len(SEAL) + 64
BLOCK_BYTES = 2**20


def as_archive(document: dict[str, Any]) -> memoryview:
    """The same document always gives the same bytes."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:

        def put_array(array: np.ndarray) -> dict[str, str]:
            name = f"arrays/{len(archive.filelist)}.npy"
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)
            return {ARRAY: name}

        archive.writestr(zipfile.ZipInfo(DOCUMENT), json.dumps(document, default=put_array))
        archive.comment = bytes(SEAL_BYTES)
    file.write(_seal_due(file))
    return file.getbuffer()


def _seal_due(file: IO[bytes]) -> bytes:
    """Leaves the file at the place of its seal."""
    digest = hashlib.sha256()
    sealed = file.seek(0, io.SEEK_END) - SEAL_BYTES
    file.seek(0)
    for first in range(0, sealed, BLOCK_BYTES):
        digest.update(file.read(min(sealed - first, BLOCK_BYTES)))
    return SEAL + digest.hexdigest().encode()


class Archive:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._size = file.seek(0, io.SEEK_END)
        self._zip = zipfile.ZipFile(file)
        if len({entry.header_offset for entry in self._zip.infolist()}) < len(self._zip.infolist()):
            raise ValueError("its members overlap")

    def document(self) -> Any:
        """With the names of the arrays, which `with_arrays` reads."""
        if self._zip.getinfo(DOCUMENT).file_size > MOST_MODEL_DOCUMENT_BYTES:
            raise ValueError(f"{DOCUMENT} is past the limit of {MOST_MODEL_DOCUMENT_BYTES >> 20} MiB")
        with self._open(DOCUMENT) as member:
            return json.loads(member.read(self._zip.getinfo(DOCUMENT).file_size + 1))

    def is_sealed(self) -> bool:
        return _seal_due(self._file) == self._file.read(SEAL_BYTES)

    def refuse_growth(self) -> None:
        expanded = sum(member.file_size for member in self._zip.infolist())
        if expanded > self._size + MOST_MODEL_GROWTH_BYTES:
            raise ValueError(
                f"it expands to {expanded >> 20:,} MiB, and the limit is {MOST_MODEL_GROWTH_BYTES >> 20} MiB "
                "more than its own size"
            )

    def with_arrays(self, document: Any) -> Any:
        read: set[str] = set()

        def filled(value: Any) -> Any:
            if isinstance(value, list):
                return [filled(item) for item in value]
            if not isinstance(value, dict):
                return value
            if ARRAY not in value:
                return {key: filled(item) for key, item in value.items()}
            if value[ARRAY] in read:
                raise ValueError(f"{value[ARRAY]} is used twice")
            read.add(value[ARRAY])
            return self._array(value[ARRAY])

        return filled(document)

    def _open(self, name: str) -> IO[bytes]:
        entry = self._zip.getinfo(name)
        # zipfile expands the other methods without a bound, whatever size a member claims.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} is compressed by a method other than deflate")
        return self._zip.open(entry)

    def _array(self, name: str) -> np.ndarray:
        with self._open(name) as member:
            if np.lib.format.read_magic(member) != (1, 0):
                raise ValueError(f"{name} is not a plain array")
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            header_bytes = member.tell()
        if dtype.kind not in "biuf":
            raise ValueError(f"{name} does not hold numbers")
        # numpy allocates what the header claims before it reads anything.
        if header_bytes + math.prod(shape) * dtype.itemsize != self._zip.getinfo(name).file_size:
            raise ValueError(f"{name} claims another size than it has, and its own size is the limit")
        with self._open(name) as member:
            return np.lib.format.read_array(member, allow_pickle=False)
