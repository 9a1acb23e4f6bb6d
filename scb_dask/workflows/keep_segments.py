"""Move the segments that labeling has cut and extracted into a store, in place of their recordings' earlier rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scb_dask.cluster.runner import Runner
from scb_dask.errors import Reason
from scb_dask.features.measuring import Column, Facts, Measured
from scb_dask.features.sets import FeatureSet
from scb_dask.features.subclips import WHOLE
from scb_dask.labeling.kept import KeptFeatures, Place
from scb_dask.store import layout
from scb_dask.store.entries import Entry, new_entry
from scb_dask.store.layout import Store
from scb_dask.workflows import storing
from scb_dask.workflows.label_audio import AudioRun
from scb_dask.workflows.storing import Slot

# Up to this many are written sooner than workers import zarr.
IN_PROCESS_SEGMENTS = 1000

# What is known of a segment, and where its features are or why it has none.
type Kept = tuple[Facts, Place | Reason]


@dataclass
class KeepJob:
    store: str
    folder: str
    sets: Sequence[FeatureSet]
    columns: Sequence[Column]

    def write(self, items: Sequence[tuple[Slot, Kept]]) -> None:
        places = [found for _, (_, found) in items if isinstance(found, Place)]
        blocks = KeptFeatures(self.folder, len(self.sets), places).take(np.arange(len(places)))
        by_segment, results = zip(*blocks, strict=True), []
        columns = [slot.among(self.columns) for slot, _ in items]
        for (_, (facts, found)), missing in zip(items, columns, strict=True):
            if isinstance(found, Reason):
                results.append(Measured(facts, {}, found))
            else:
                results.append(Measured(facts, self._by_column(next(by_segment), missing)))
        rows = np.array([slot.row for slot, _ in items])
        Store(self.store, writable=True).write(rows, columns, results)

    def _by_column(self, windows: Sequence[np.ndarray], columns: Sequence[Column]) -> dict[Column, np.ndarray]:
        by_set = dict(zip(self.sets, windows, strict=True))
        return {(entry, cell): by_set[entry][:1] if cell == WHOLE else by_set[entry][1:] for entry, cell in columns}


def keep_segments(run: AudioRun, location: str, runner: Runner) -> dict[int, list[int]]:
    """The store's rows for each input, by its position."""
    entries, segments, owners = dict[str, Entry](), [], []
    for position, rows in enumerate(run.shares.rows()):
        for row in (row for row in rows if row["version"]):  # A file that is missing has none.
            entry = new_entry(row["clip"], row["version"], row["digest"], row["cut"])
            owners.append((position, entry.key))
            if entry.key not in entries:
                entries[entry.key] = entry._replace(speaker=row["speaker"])
                segments.append((Facts(*(row[name] for name in Facts._fields)), row.get("place") or row["status"]))
    with layout.writing(location) as store:
        stored = storing.place(store, list(entries.values()), runner, has_speakers=True, uses_workers=False)
        _write(run, store, storing.slots(store, stored, run.job.segmenter.columns), segments, runner)
        storing.retire_others(store, stored, runner, is_whole_recordings=True)
    row_of, by_input = dict(zip(entries, stored.tolist(), strict=True)), dict[int, list[int]]()
    for position, key in owners:
        by_input.setdefault(position, []).append(row_of[key])
    return by_input


def _write(
    run: AudioRun, store: Store, slots: list[Slot], segments: list[tuple[Facts, str | tuple[str, int]]], runner: Runner
) -> None:
    if not slots:
        return
    wanted = [segments[slot.position] for slot in slots]
    places = iter(run.places(found for _, found in wanted if not isinstance(found, str)))
    located = [(facts, Reason(found) if isinstance(found, str) else next(places)) for facts, found in wanted]
    job = KeepJob(store.location, run.job.folder, run.job.segmenter.sets, run.job.segmenter.columns)
    in_process = len(slots) <= IN_PROCESS_SEGMENTS or not runner.is_cluster_wanted
    batches = storing.in_whole_chunks(zip(slots, located, strict=True), runner)
    with runner.stage("Storing features", len(slots), "segments", in_process):
        for batch, _ in runner.map("store", KeepJob.write, job, batches, [store.location], in_process):
            runner.progress.advance(len(batch))
