"""The store's arrays, and how rows are added, written and read. docs/formats.md describes the format."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from scb_dask import files
from scb_dask.audio.clip import Clip
from scb_dask.errors import Reason, ScbError
from scb_dask.features.measuring import Column, Facts, Measured
from scb_dask.features.sets import FeatureSet
from scb_dask.features.subclips import Cell
from scb_dask.locking import locked
from scb_dask.provenance import versions
from scb_dask.store import seal
from scb_dask.store.arrays import ROWS, Arrays
from scb_dask.store.entries import Entries, Entry

FORMAT = "scb-dask store"
FORMAT_VERSION = 2
# One task owns a chunk. Two writers on one chunk would silently lose rows.
CHUNK_ROWS = 32
# A chunk costs its full size and time to write, however few rows it holds.
LEAST_ROWS = 8
INDEX_CHUNK_ROWS = 4096
SILERO_ROW_COUNT = "silero_row_count"

PENDING, DONE = 0, 1
REASON_CODES = {reason: code for code, reason in enumerate(Reason, 2)}
REASONS = {code: reason for reason, code in REASON_CODES.items()}

# The client writes the index, `key` last: a row with no key does not exist.
INDEX: dict[str, Any] = {
    "uri": str,
    "start": "float64",
    "end": "float64",
    "channel": "int16",
    "track": "int16",
    "cut": "bool",
    "speaker": str,
    "content": str,
    "replaced": "bool",
    "key": str,
}
# Workers write what they learn by decoding.
FACTS: dict[str, Any] = {
    "seconds": "float64",
    "source_rate": "int32",
    "digest": "int64",
    "speechless": "bool",
    "notes": str,
    "lead": "int32",
    "trail": "int32",
}
# What a store of format 1, which lacks these arrays, holds in them.
SINCE_FORMAT_2 = {"track": 0, "cut": False, "speaker": "", "content": "", "replaced": False}
SINCE_FORMAT_2 |= {"speechless": False, "notes": "", "lead": 0, "trail": 0}


def is_store(location: str) -> bool:
    try:
        if seal.read_attributes(location)["format"] == FORMAT:
            return True
    except OSError, ValueError, KeyError, TypeError:
        pass
    if all(files.exists(f"{location}/{name}/{seal.METADATA}") for name in ("key", "source_rate")):
        raise seal.damaged(location, f"its {seal.METADATA} is missing or unreadable")
    return False


def check_usable(location: str) -> None:
    """Refuse a path that holds anything but a store."""
    if files.exists(location) and not is_store(location):
        foreign = [name for name in files.names_in(location) if not name.endswith(".partial")]
        if foreign or not files.is_folder(location):
            raise ScbError(f"{location} exists and is not a feature store. Give --store a new path.")


@contextmanager
def writing(location: str) -> Iterator[Store]:
    """Create the store if need be, or bring it to the current format, and hold it for one run."""
    if not is_store(location):
        check_usable(location)
        seal.write_unsealed(location, {"format": FORMAT, "format_version": FORMAT_VERSION, "created_with": versions()})
    # Inside an array, as zarr warns every reader of a stray file in a group.
    with locked(location, "key"):
        store = Store(location, writable=True)
        store.verify()
        attributes = store.attributes | {"format_version": FORMAT_VERSION, SILERO_ROW_COUNT: store.silero_row_count}
        seal.write_unsealed(location, attributes)
        yield store
        seal.write_sealed(location, attributes)


class Store:
    """An open store. It holds array shapes, so open it again after another process has added rows."""

    def __init__(self, location: str, writable: bool = False) -> None:
        if not is_store(location):
            raise ScbError(f"{location} is not a feature store. Create one with scb extract.")
        self.location, self.attributes = location, seal.read_attributes(location)
        self.attributes.pop(seal.SEAL, None)
        if self.attributes.get("format_version") not in range(1, FORMAT_VERSION + 1):
            raise ScbError(f"{location} was written by a newer scb-dask. Upgrade, or give --store a new path.")
        self._arrays = Arrays(location, writable)

    def verify(self) -> None:
        """Refuse a store that has lost a file. One process does so in a run, and not each worker."""
        if seal.check_seal(self.location):
            return
        if "key" not in self._arrays and not files.names_in(f"{self.location}/uri/c"):
            return  # No row was ever added.
        # In this order, as another run may be adding rows, and writes their keys first.
        digests = self._arrays.read("digest")
        has_key = self._arrays.read("key") != ""
        if digests[: len(has_key)][~has_key[: len(digests)]].any():
            raise seal.damaged(self.location, "key lacks a chunk")

    def current_keys(self) -> dict[str, int]:
        rows = self._rows[~self._read("replaced", self._rows)]
        return dict(zip(self._read("key", rows).tolist(), rows.tolist(), strict=True))

    def entries(self) -> dict[int, Entry]:
        """Every row, also those that others have replaced."""
        columns = {name: self._read(name, self._rows).tolist() for name in [*INDEX, "digest"]}
        if not all(columns["uri"]) or any(map(math.isnan, columns["start"])):
            raise seal.damaged(self.location, "uri or start lacks a chunk")
        columns["end"] = [None if math.isnan(end) else end for end in columns["end"]]
        clips = map(Clip, *(columns[name] for name in Clip._fields), strict=True)
        entries = map(Entry, clips, *(columns[name] for name in Entry._fields[1:]), strict=True)
        return dict(zip(self._rows.tolist(), entries, strict=True))

    def clips(self) -> pd.DataFrame:
        """Each recording's current segments with their speakers, indexed by row."""
        self.verify()
        current = {row: entry for row, entry in self.entries().items() if not entry.replaced}
        if not current:
            raise ScbError(f"{self.location} holds no clips yet. Fill it with scb extract.")
        described = [(*entry.clip, entry.speaker, entry.cut) for entry in current.values()]
        table = pd.DataFrame(described, list(current), [*Clip._fields, "speaker", "cut"]).astype({"end": float})
        table = table.drop_duplicates(list(Clip._fields), keep="last")
        # Segments that kept their rows when their recording changed lie apart from the new ones.
        position = table.index.to_series()
        position = position.mask(table["cut"], position.groupby(table["uri"]).transform("min"))
        return table.iloc[np.lexsort([table["channel"], table["start"], position])].drop(columns="cut")

    def facts(self, rows: np.ndarray, have_features: np.ndarray) -> pd.DataFrame:
        facts = pd.DataFrame({name: self._read(name, rows).tolist() for name in FACTS})
        for name in "seconds", "source_rate", "digest":
            if (facts[name][have_features].fillna(0) == 0).any():
                raise seal.damaged(self.location, f"{name} lacks a chunk")
        return facts

    def columns(self) -> list[Column]:
        found = [
            (FeatureSet.from_description(described), Cell(**attributes["cell"]))
            for described, _, attributes in self._arrays.in_groups()
            if "cell" in attributes
        ]
        return sorted(found, key=lambda column: (column[0].name, column[1]))

    def has(self, column: Column) -> bool:
        return _status(column) in self._arrays

    def feature_names(self, feature_set: FeatureSet) -> list[str]:
        names = self._arrays.read(_names(feature_set)).tolist()
        if not any(names):
            raise seal.damaged(self.location, f"{_names(feature_set)} lacks a chunk")
        return names

    def status(self, column: Column, rows: np.ndarray) -> np.ndarray:
        """PENDING, DONE or a reason's code for each row. Row -1 stands for a clip that is not in the store."""
        status = np.full(len(rows), PENDING, np.uint8)
        if self.has(column):
            known = (rows >= 0) & (rows < self._arrays.length(_status(column)))
            status[known] = self._arrays.read(_status(column), rows[known])
        return status

    def features(self, column: Column, rows: np.ndarray) -> np.ndarray:
        """Shape (clip, sub-clip, feature)."""
        values = self._arrays.read(_features(column), rows)
        if np.isnan(values[:, 0, 0]).any():  # A lost chunk reads as the fill value.
            raise seal.damaged(self.location, f"{_features(column)} lacks a chunk")
        return values

    def append(self, entries: Sequence[Entry], writers: int) -> np.ndarray:
        """Add rows, starting a new chunk, and return their numbers. `writers` tasks will fill them at a time."""
        first, offsets = self._size, _shared_out(len(entries), writers)
        for name, dtype in (FACTS | INDEX).items():
            self._arrays.require(name, dtype, {ROWS: first}, INDEX_CHUNK_ROWS if name in INDEX else CHUNK_ROWS)
        # A killed run may have left the arrays at different sizes.
        for name in [*(name for _, name, _ in self._arrays.in_groups()), *FACTS, *INDEX]:
            self._arrays.resize(name, first + len(np.unique(offsets // CHUNK_ROWS)) * CHUNK_ROWS)
        self.update(dict(zip((first + offsets).tolist(), entries, strict=True)))
        return first + offsets

    def update(self, entries: Entries) -> None:
        """Write rows of the index."""
        rows = sorted(entries)
        for name in INDEX:
            owners = (entries[row].clip if name in Clip._fields else entries[row] for row in rows)
            self._arrays.write(name, np.array(rows), [getattr(owner, name) for owner in owners])
        vars(self).pop("_rows", None)

    def add_columns(self, columns: Iterable[Column]) -> None:
        for column in (column for column in columns if not self.has(column)):
            feature_set, cell = column
            names = feature_set.extractor.names
            self._arrays.require_group(_group(feature_set), feature_set.description)
            self._arrays.require(_names(feature_set), str, {"feature": len(names)}, len(names))
            self._arrays.write(_names(feature_set), np.arange(len(names)), names)
            sizes = {ROWS: self._size, f"subclip_of_{cell.n}": cell.n, "feature": len(names)}
            self._arrays.require(_features(column), "float32", sizes, CHUNK_ROWS, {"cell": cell._asdict()})
            meanings = {"meanings": ["pending", "done", *Reason]}
            self._arrays.require(_status(column), "uint8", {ROWS: self._size}, CHUNK_ROWS, meanings)

    def write(self, rows: np.ndarray, columns: Sequence[Sequence[Column]], results: Sequence[Measured]) -> None:
        """Write rows, each for its own columns. A status is written after the data that it vouches for."""
        for name, unknown in Facts()._asdict().items():
            # Left alone, as another feature set may have succeeded, and as each write costs a millisecond.
            known = [i for i, result in enumerate(results) if _is_known(getattr(result.facts, name), unknown)]
            self._arrays.write(name, rows[known], [getattr(results[i].facts, name) for i in known])
        codes = [REASON_CODES[result.reason] if result.reason else DONE for result in results]
        for column in dict.fromkeys(column for wanted in columns for column in wanted):
            asked = [i for i, wanted in enumerate(columns) if column in wanted]
            done = [i for i in asked if codes[i] == DONE]
            self._arrays.write(_features(column), rows[done], [results[i].features[column] for i in done])
            self._arrays.write(_status(column), rows[asked], [codes[i] for i in asked])

    @property
    def silero_row_count(self) -> int:
        """How many leading rows have a `speechless` that Silero decided alone, without the speech network."""
        return self.attributes.get(SILERO_ROW_COUNT, self._size)

    @property
    def _size(self) -> int:
        return self._arrays.length("key") if "key" in self._arrays else 0

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.flatnonzero(self._arrays.read("key") != "") if self._size else np.empty(0, np.int64)

    def _read(self, name: str, rows: np.ndarray) -> np.ndarray:
        if not len(rows) or (name in SINCE_FORMAT_2 and name not in self._arrays):
            return np.full(len(rows), SINCE_FORMAT_2.get(name, 0))
        return self._arrays.read(name, rows)


def _is_known(value: object, unknown: object) -> bool:
    return value != unknown and not pd.isna(value)


def _shared_out(count: int, writers: int) -> np.ndarray:
    """Rows for new clips. The last round of chunks is partly filled, so that the writers finish together."""
    in_full_chunks = max((count - 1) // (CHUNK_ROWS * writers), 0) * CHUNK_ROWS * writers
    rest = np.arange(count - in_full_chunks)
    each = max(-(-len(rest) // (2 * writers)), LEAST_ROWS)
    return np.r_[:in_full_chunks, in_full_chunks + rest // each * CHUNK_ROWS + rest % each]


def _group(feature_set: FeatureSet) -> str:
    readable = re.sub(r"[^\w-]+", "_", feature_set.source.rsplit("/", 1)[-1], flags=re.ASCII)
    return f"{readable}-{feature_set.key[:12]}"


def _names(feature_set: FeatureSet) -> str:
    return f"{_group(feature_set)}/feature"


def _features(column: Column) -> str:
    return f"{_group(column[0])}/n{column[1].n}_overlap{column[1].overlap!r}"


def _status(column: Column) -> str:
    return f"{_features(column)}_status"
