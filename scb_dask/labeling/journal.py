"""The work that a labeling run has finished, by the key of each unit.

A file holds one batch: a line that lists what follows, and then a line for each record. Workers write the records and
read them back. The client reads only the first lines.
"""

import hashlib
import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from scb_dask import files
from scb_dask.errors import ScbError
from scb_dask.labeling.embeddings import EMBEDDINGS
from scb_dask.labeling.segmenting import Record

# Raise this when records change their shape or meaning. Earlier work is then done again.
JOURNAL_REVISION = 5
DONE, SUFFIX = "done", ".jsonl"
# An object store answers many requests in the time of one.
READERS = 16
INDEX_CACHE_KILOBYTES = 16_000


class Contents(NamedTuple):
    """A file's first line."""

    keys: list[str]
    # The records of units that were divided into parts.
    divided: dict[str, Record]
    # Failures that the next run tries again.
    transient: list[str]
    # The files of the batch's embeddings and kept features, where it has them.
    embeddings: str
    features: str


class JournalFile(NamedTuple):
    name: str
    contents: Contents


def save_records(folder: str, records: Mapping[str, Record], embeddings: str = "", features: str = "") -> JournalFile:
    """The file appears whole or not at all. A batch that runs twice writes the same one."""
    divided = {key: record for key, record in records.items() if "parts" in record}
    transient = [key for key, record in records.items() if record.get("transient")]
    contents = Contents(list(records), divided, transient, embeddings, features)
    content = "\n".join(map(json.dumps, [contents, *records.values()])).encode()
    name = _name(content)
    files.write_bytes(f"{folder}/{DONE}/{name}", content)
    return JournalFile(name, contents)


def read_records(folder: str, places: Mapping[str, str]) -> dict[str, Record]:
    """`places` gives the name of the file for each key."""
    wanted, records = defaultdict(list), dict[str, Record]()
    for key, name in places.items():
        wanted[name].append(key)
    for name, keys in wanted.items():
        content = _read_whole(folder, name)
        if not content:
            raise ScbError(f"The work in {folder} was deleted or damaged. Run the same command, which does it again.")
        first, *lines = content.split(b"\n")
        by_key = dict(zip(Contents(*json.loads(first)).keys, lines, strict=True))
        records |= {key: json.loads(by_key[key]) for key in keys}
    return records


def _name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32] + SUFFIX


def _read_whole(folder: str, name: str) -> bytes:
    """Empty for a file that is gone or damaged."""
    try:
        content = files.read_bytes(f"{folder}/{DONE}/{name}")
    except FileNotFoundError:
        return b""
    return content if _name(content) == name else b""


class Journal:
    """Where each finished unit's record is. The index is a temporary file, so memory does not grow with the run."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.divided: dict[str, Record] = {}
        self._files: list[tuple[str, str]] = []
        self._index = sqlite3.connect("")
        self._index.execute(f"PRAGMA cache_size = -{INDEX_CACHE_KILOBYTES}")
        self._index.execute("CREATE TABLE places (key TEXT PRIMARY KEY, file INTEGER) WITHOUT ROWID")
        embeddings = {"", *files.names_in(f"{folder}/{EMBEDDINGS}")}
        names = [name for name in files.names_in(f"{folder}/{DONE}") if name.endswith(SUFFIX)]
        with ThreadPoolExecutor(READERS) as readers:
            for name, contents in zip(names, readers.map(self._contents, names, buffersize=READERS), strict=True):
                if contents and contents.embeddings in embeddings:
                    transient = set(contents.transient)
                    lasting = [key for key in contents.keys if key not in transient]
                    self.add(JournalFile(name, contents._replace(keys=lasting)))

    def __contains__(self, key: str) -> bool:
        return bool(self._files and self._index.execute("SELECT 1 FROM places WHERE key = ?", [key]).fetchone())

    def has_any(self, prefix: str) -> bool:
        query = "SELECT 1 FROM places WHERE key >= ? AND key < ? LIMIT 1"
        return bool(self._files and self._index.execute(query, [prefix, f"{prefix}~"]).fetchone())

    def add(self, saved: JournalFile) -> None:
        places = ((key, len(self._files)) for key in saved.contents.keys)
        self._index.executemany("INSERT OR REPLACE INTO places VALUES (?, ?)", places)
        self._files.append((saved.name, saved.contents.features))
        self.divided |= saved.contents.divided

    def forget(self, keys: Iterable[str]) -> None:
        self._index.executemany("DELETE FROM places WHERE key = ?", ([key] for key in keys))

    def file(self, key: str) -> str:
        return self._files_of(key)[0]

    def features_file(self, key: str) -> str:
        return self._files_of(key)[1]

    def close(self) -> None:
        self._index.close()

    def _files_of(self, key: str) -> tuple[str, str]:
        return self._files[self._index.execute("SELECT file FROM places WHERE key = ?", [key]).fetchone()[0]]

    def _contents(self, name: str) -> Contents | None:
        content = _read_whole(self.folder, name)
        return Contents(*json.loads(content.partition(b"\n")[0])) if content else None
