"""Give clips their rows in a store, and retire the rows that they replace. Extraction and labeling both do."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from scb_dask import files
from scb_dask.cluster.batches import Batches
from scb_dask.cluster.runner import Runner
from scb_dask.errors import TRANSIENT, Reason, UnusableAudio
from scb_dask.features.measuring import Column
from scb_dask.store import layout
from scb_dask.store.entries import Entry, file_version, find_rows, new_entry, outdated, with_contents
from scb_dask.store.layout import Store
from scb_dask.workflows.probe import decoded

# Labeling stores a long recording with no speech as one row, which it has not tried to extract.
RETRIED = [layout.PENDING, *(layout.REASON_CODES[reason] for reason in (*TRANSIENT, Reason.NO_SPEECH))]
CHECKING = "Checking which touched or moved files hold the same audio"


class Slot(NamedTuple):
    """A row with columns to fill."""

    # Among the entries that were placed.
    position: int
    row: int
    # Among the run's columns. These go to a worker once, as they can hold an encoder's weights.
    missing: list[int]

    def among(self, columns: Sequence[Column]) -> list[Column]:
        return [columns[index] for index in self.missing]


def statuses(store: Store, rows: np.ndarray, columns: Sequence[Column]) -> np.ndarray:
    """Shape (column, row)."""
    return np.stack([store.status(column, rows) for column in columns])


def place(
    store: Store, wanted: Sequence[Entry], runner: Runner, *, has_speakers: bool, uses_workers: bool
) -> np.ndarray:
    """Each entry's row. A row that already holds its audio is taken over, with its features."""
    stored = store.entries()
    rows, wanted = np.array(find_rows(stored, wanted), np.int64), with_contents(wanted)
    new = np.flatnonzero(rows < 0)
    writers = runner.threads if len(new) > layout.LEAST_ROWS and uses_workers else 1
    changed = {}
    for row, entry in zip(rows.tolist(), wanted, strict=True):
        if row >= 0:
            speaker = entry.speaker if has_speakers else stored[row].speaker
            now = entry._replace(speaker=speaker, digest=stored[row].digest)
            if now != stored[row]:
                changed[row] = now
    rows[new] = store.append([wanted[position] for position in new], writers)
    store.update(changed)
    return rows


def slots(store: Store, rows: np.ndarray, columns: Sequence[Column]) -> list[Slot]:
    """The rows in which some column's status is among RETRIED, in the store's order."""
    store.add_columns(columns)
    is_missing = np.isin(statuses(store, rows, columns), RETRIED)
    return [
        Slot(position, int(rows[position]), np.flatnonzero(is_missing[:, position]).tolist())
        for position in sorted(np.flatnonzero(is_missing.any(axis=0)).tolist(), key=rows.__getitem__)
    ]


def in_whole_chunks[Item](items: Iterable[tuple[Slot, Item]], runner: Runner) -> Batches[tuple[Slot, Item]]:
    """Batches, no two of which write to one chunk."""

    def chunk(item: tuple[Slot, Item]) -> int:
        return item[0].row // layout.CHUNK_ROWS

    listed = sorted(items, key=chunk)
    return runner.in_batches(listed, len(listed), len(listed) // len(set(map(chunk, listed))), together=chunk)


def retire_others(store: Store, rows: np.ndarray, runner: Runner, is_whole_recordings: bool) -> None:
    """Hide from readers what these rows replace, and the rest of a recording whose audio has changed."""
    stored, own = store.entries(), set(rows.tolist())
    written = [stored[row] for row in own]
    others = {row: entry for row, entry in stored.items() if row not in own and not entry.replaced}
    changes = {row: others.pop(row)._replace(replaced=True) for row in outdated(others, written, is_whole_recordings)}
    uris = {entry.clip.uri for entry in written}
    neighbours = {row: entry for row, entry in others.items() if entry.clip.uri in uris}
    store.update(changes | _checked(neighbours, runner))


def _checked(entries: Mapping[int, Entry], runner: Runner) -> dict[int, Entry]:
    """Those whose files have been touched: with a new key if the audio is the same, and otherwise as replaced."""
    fingerprint, keys = cache(files.fingerprint), {}
    for row, entry in entries.items():
        try:
            key = new_entry(entry.clip, file_version(fingerprint(entry.clip.uri)), entry.digest, entry.cut).key
        except UnusableAudio:
            continue
        if key != entry.key:
            keys[row] = key
    now = decoded([entries[row].clip for row in keys], runner, CHECKING)
    checked = {}
    for row, key in keys.items():
        is_same = now[entries[row].clip].facts.digest == entries[row].digest
        checked[row] = entries[row]._replace(key=key) if is_same else entries[row]._replace(replaced=True)
    return checked
