"""Fill a store with the features that it lacks."""

import errno
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from scb_dask import files
from scb_dask.audio.augment import Sounds
from scb_dask.audio.clip import LONGEST, Clip
from scb_dask.audio.decode import read
from scb_dask.cluster.runner import Runner
from scb_dask.corpus.load import clip_ids, clips_of, load_corpus
from scb_dask.errors import Reason, ScbError, UnusableAudio, amount, some_of
from scb_dask.features import sets
from scb_dask.features.measuring import Column, Measured, as_measured, columns_for, measure
from scb_dask.features.subclips import WHOLE, grid_cells
from scb_dask.locking import Busy
from scb_dask.settings import Compare, Export, Extract, LoadFeatures, Search, Train
from scb_dask.store import layout
from scb_dask.store.entries import Entry, file_version, find_rows, maybe_stored, new_entry
from scb_dask.store.layout import Store
from scb_dask.targets.protocol import VALUE
from scb_dask.workflows import storing
from scb_dask.workflows.outcome import Outcome, paragraphs, warnings_text
from scb_dask.workflows.probe import decoded
from scb_dask.workflows.storing import Slot

SKIPPED_COLUMNS = ["file", "start", "end", "reason"]
EXTRACTING = "Extracting features"


class Extraction(NamedTuple):
    """The usable clips, with their store row and what decoding showed, and the others, with a reason."""

    clips: pd.DataFrame
    skipped: pd.DataFrame
    computed: int


class Placed(NamedTuple):
    """Clips' rows in a store, and their statuses by (column, row)."""

    rows: np.ndarray
    status: np.ndarray
    computed: int = 0

    @property
    def is_complete(self) -> bool:
        return not np.isin(self.status, storing.RETRIED).any()


@dataclass
class ExtractJob:
    location: str
    columns: Sequence[Column]
    device: str
    sounds: Sounds | None = None

    @cached_property
    def store(self) -> Store:
        return Store(self.location, writable=True)

    def process(self, item: tuple[Slot, Clip]) -> Measured:
        slot, clip = item
        return measure(read(clip), slot.among(self.columns), self.device, sounds=self.sounds)

    def finish(self, items: Sequence[tuple[Slot, Clip]], results: Sequence[Measured | Reason]) -> list[float | Reason]:
        measured = list(map(as_measured, results))
        columns = [slot.among(self.columns) for slot, _ in items]
        self.store.write(np.array([slot.row for slot, _ in items]), columns, measured)
        return [result.reason or result.facts.seconds for result in measured]


def extract(settings: Extract, runner: Runner) -> Outcome:
    corpus = load_corpus(settings, need_labels=False)
    found = chosen_sets(settings.features, settings)
    columns = columns_for(found.values(), grid_cells(settings.n, settings.overlap))
    clips, skipped, computed = ensure_features(corpus.all_rows, columns, settings.store, runner)
    summary = {"clips": len(clips), "computed": computed, "skipped": len(skipped), "store": settings.store}
    held = f"{amount(len(columns), 'cells')} for {amount(len(clips), 'clips')}"
    text = f"{settings.store} holds {held}. This run computed {amount(computed, 'clips')}."
    return Outcome(
        summary, paragraphs(warnings_text([*corpus.notes, *audio_notes(clips)]), skipped_text(skipped), text), skipped
    )


def chosen_sets(
    features: Sequence[str], settings: Extract | Export | LoadFeatures | Search | Compare | Train
) -> dict[str, sets.FeatureSet]:
    return sets.feature_sets(features, settings.paper_exact, settings.precision, settings.device, settings.preparation)


def identities(clips: pd.DataFrame) -> pd.DataFrame:
    """The columns by which results can be joined to the corpus."""
    named = clips[["file", "start", "end", "id", "speaker", "label"]]
    numbers = {f"true_{name.removeprefix(VALUE)}": clips[name] for name in clips.columns if name.startswith(VALUE)}
    return (named.drop(columns="label") if numbers else named).assign(**numbers, clip_id=clip_ids(clips))


def speaker_identities(clips: pd.DataFrame) -> pd.DataFrame:
    """From a clip of each speaker."""
    return identities(clips).drop(columns=["file", "start", "end", "id", "clip_id"])


def set_aside(table: pd.DataFrame, unwanted: pd.Series, reason: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    return table[~unwanted].reset_index(drop=True), table[unwanted].assign(reason=reason)[SKIPPED_COLUMNS]


def skipped_text(skipped: pd.DataFrame) -> str | None:
    if skipped.empty:
        return None
    by_reason = skipped.groupby("reason")["file"]
    lines = [f"  {reason}{_limit(reason)}: {len(names):,} ({some_of(names, 3)})" for reason, names in by_reason]
    return "\n".join([f"Skipped {amount(len(skipped), 'clips')}:", *lines])


def _limit(reason: object) -> str:
    if reason == Reason.TOO_LONG:
        return f" (the limit is {LONGEST:g} s; cut it with a table's start and end)"
    return ""


def audio_notes(clips: pd.DataFrame) -> list[str]:
    """What decoding remarked on, with the files."""
    remarks = clips[clips["notes"] != ""].groupby("notes")["file"].unique()
    return [f"{some_of(names, 3)}: {note}." for note, names in remarks.items()]


def ensure_features(table: pd.DataFrame, columns: Sequence[Column], store: str, runner: Runner) -> Extraction:
    found, computed = stored_clips(table, columns, files.locate(store), runner)
    is_usable = found["reason"] == ""
    skipped = found[~is_usable][SKIPPED_COLUMNS].reset_index(drop=True)
    if not is_usable.any():
        raise nothing_usable(skipped)
    return Extraction(found[is_usable].drop(columns="reason").reset_index(drop=True), skipped, computed)


def nothing_usable(skipped: pd.DataFrame) -> ScbError:
    return ScbError(
        f"No clip is usable. Check the files, or a table's paths and --audio-root.\n{skipped_text(skipped)}"
    )


def stored_clips(
    table: pd.DataFrame,
    columns: Sequence[Column],
    location: str,
    runner: Runner,
    sounds: Sounds | None = None,
    stage: str = EXTRACTING,
) -> tuple[pd.DataFrame, int]:
    """The table with each clip's store row, facts and `reason` ("" if usable), and how many clips were extracted."""
    layout.check_usable(location)
    reasons, entries = np.full(len(table), "", object), {}
    for position, clip in enumerate(clips_of(table)):
        try:
            entries[position] = new_entry(clip, file_version(files.fingerprint(clip.uri)))
        except UnusableAudio as problem:
            reasons[position] = str(problem.reason)
            runner.progress.skip(problem.reason)
    if not entries:
        return table.assign(reason=reasons), 0
    wanted, present = list(dict.fromkeys(entries.values())), list(entries)
    placed = _rows_with_features(wanted, ExtractJob(location, columns, runner.device, sounds), runner, stage)
    index_of = {entry: index for index, entry in enumerate(wanted)}
    indices = [index_of[entry] for entry in entries.values()]
    rows, worst = placed.rows[indices], placed.status.max(axis=0)[indices]
    reasons[present] = [str(layout.REASONS.get(code, "")) for code in worst.tolist()]
    facts = Store(location).facts(rows, worst == layout.DONE).assign(row=rows).set_axis(present)
    # Clips that could not even be looked for take the first one's facts, so that the columns keep their types.
    facts = facts.loc[[position if position in entries else present[0] for position in range(len(table))]]
    described = table.reset_index(drop=True).drop(columns="row", errors="ignore").assign(reason=reasons)
    return pd.concat([described, facts.reset_index(drop=True)], axis=1), placed.computed


def _rows_with_features(wanted: Sequence[Entry], job: ExtractJob, runner: Runner, stage: str) -> Placed:
    if not layout.is_store(job.location):
        return _fill(wanted, {}, job, runner, stage)
    store = Store(job.location)
    store.verify()

    def as_stored(rows: Sequence[int]) -> Placed:
        return Placed(np.array(rows), storing.statuses(store, np.array(rows), job.columns))

    keys = store.current_keys()
    if (placed := as_stored([keys.get(entry.key, -1) for entry in wanted])).is_complete:
        return placed
    stored = store.entries()
    checked = decoded(maybe_stored(stored, wanted), runner, storing.CHECKING)
    wanted = [
        entry._replace(digest=checked[entry.clip].facts.digest) if entry.clip in checked else entry for entry in wanted
    ]
    try:
        return _fill(wanted, checked, job, runner, stage)
    except (Busy, OSError) as error:
        # A run that only reads needs no right to write, though it must then check the same files again next time.
        may_not_write = isinstance(error, Busy | PermissionError) or error.errno == errno.EROFS
        if may_not_write and (placed := as_stored(find_rows(stored, wanted))).is_complete:
            return placed
        raise


def _explain_second_extraction(store: Store, columns: Sequence[Column], runner: Runner) -> None:
    names = [
        chosen.name
        for chosen, cell in columns
        if cell == WHOLE
        and not chosen.augmentation
        and not store.has((chosen, cell))
        and store.has((chosen.unprepared, cell))
    ]
    if names:
        runner.progress.say(
            f"Note: {store.location} holds {some_of(names)} for the audio as it is. They are extracted once more from "
            "prepared audio, so that silence, level and a DC offset do not change a label. The earlier features stay, "
            "and --prepare none uses them."
        )


def _fill(
    wanted: Sequence[Entry], checked: Mapping[Clip, Measured], job: ExtractJob, runner: Runner, stage: str
) -> Placed:
    columns = job.columns
    with layout.writing(job.location) as store:
        rows = storing.place(store, wanted, runner, has_speakers=False, uses_workers=True)
        _explain_second_extraction(store, columns, runner)
        store.add_columns(columns)
        # The check has already shown these clips' facts, or why they have no features.
        known = [position for position, entry in enumerate(wanted) if entry.clip in checked]
        results = [checked[wanted[position].clip] for position in known]
        store.write(rows[known], [columns if result.reason else [] for result in results], results)
        missing = [(slot, wanted[slot.position].clip) for slot in storing.slots(store, rows, columns)]
        if missing:
            sets.make_ready({feature_set for feature_set, _ in columns}, runner.device_here, quiet=runner.quiet)
            needed = [missing[0][1].uri, job.location, *(own[0].uri for own in (job.sounds or {}).values())]
            with runner.stage(stage, len(missing), "clips"):
                for items, outcomes in runner.batches("extract", job, storing.in_whole_chunks(missing, runner), needed):
                    for (_, clip), outcome in zip(items, outcomes, strict=True):
                        runner.count(clip.uri, outcome)
        storing.retire_others(store, rows, runner, is_whole_recordings=False)
    return Placed(rows, storing.statuses(Store(job.location), rows, columns), len(missing))
