"""Score a saved model on a labelled corpus: the rows that `label` would write, beside the true labels."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scb_dask.audio.clip import Clip
from scb_dask.cluster.runner import Runner
from scb_dask.corpus.labels import label_key
from scb_dask.corpus.load import Corpus, load_corpus
from scb_dask.errors import Reason, ScbError, amount, some_of
from scb_dask.evaluation.people import require_one_target_each
from scb_dask.evaluation.scoring import describe_target, of_clips, of_speakers
from scb_dask.evaluation.shared_audio import AudioSpans, add_file_ids
from scb_dask.features.heard import heard_notes
from scb_dask.features.measuring import Facts, columns_for
from scb_dask.features.sets import installed_now
from scb_dask.jobfile import job_text
from scb_dask.labeling.cutting import Cutter
from scb_dask.labeling.rows import OK
from scb_dask.model.file import read_model
from scb_dask.model.trained import Model
from scb_dask.outputs import SUMMARY, OutputFolder, write_json
from scb_dask.provenance import versions
from scb_dask.ready_made import locate_model
from scb_dask.report.wording import score_in_words
from scb_dask.settings import Score
from scb_dask.store.layout import Store
from scb_dask.tables import write_table
from scb_dask.targets.protocol import VALUE
from scb_dask.workflows.claiming import claimed
from scb_dask.workflows.extract import (
    SKIPPED_COLUMNS,
    audio_notes,
    identities,
    nothing_usable,
    set_aside,
    skipped_text,
    speaker_identities,
    stored_clips,
)
from scb_dask.workflows.keep_segments import keep_segments
from scb_dask.workflows.label_audio import audio_run
from scb_dask.workflows.label_stored import StoredJob, StoredRun
from scb_dask.workflows.outcome import Outcome, paragraphs, warnings_text

# What a row of labels adds to a segment of the corpus.
JUDGED = ["status", "probabilities", "unadapted", "values", "trust", "unfamiliar", "normalisation", "digest", "notes"]


class Scored(NamedTuple):
    summary: dict[str, Any]
    predictions: pd.DataFrame
    skipped: pd.DataFrame
    # Of a model of classes.
    confusion: pd.DataFrame | None
    # Of a model that decides for each speaker.
    speakers: pd.DataFrame | None


def score(settings: Score, runner: Runner) -> Outcome:
    model = read_model(locate_model(settings.model))
    reading: dict[str, Any] = {"target_kind": model.target.kind} if settings.target or settings.raters else {}
    if model.target.is_numeric:
        reading = {"target": settings.target or model.classes, "target_kind": model.target.kind}
    corpus = load_corpus(settings.model_copy(update=reading))
    with claimed(settings) as (folder, store):
        scored = score_corpus(model, corpus, store, folder, runner, settings.distinct_speakers)
        summary = scored.summary | {"versions": versions()}
        with folder.publishing() as scratch:
            write_table(str(scratch / "predictions.parquet"), [scored.predictions])
            if scored.confusion is not None:
                write_table(str(scratch / "confusion.csv"), [scored.confusion.reset_index(allow_duplicates=True)])
            if scored.speakers is not None:
                write_table(str(scratch / "speaker-predictions.parquet"), [scored.speakers])
            write_table(str(scratch / "skipped.csv"), [scored.skipped])
            (scratch / "job.toml").write_text(job_text(settings), "utf-8")
            write_json(scratch / SUMMARY, summary)
    confusion = None if scored.confusion is None else scored.confusion.to_string()
    parts = warnings_text(summary["notes"]), skipped_text(scored.skipped), confusion
    return Outcome(summary, paragraphs(*parts, score_in_words(summary), f"Wrote {settings.out}"), scored.predictions)


def score_corpus(
    model: Model,
    corpus: Corpus,
    store: str,
    folder: OutputFolder,
    runner: Runner,
    distinct_speakers: bool,
    training_clips: pd.DataFrame | None = None,
) -> Scored:
    """A model file recognises only identical clips. With `training_clips`, overlapping ones count as seen too."""
    table, unknown = (_with_its_numbers if model.target.is_numeric else _with_its_classes)(model, corpus)
    per_speaker = bool(model.per_speaker and not model.adaptation)
    if per_speaker:
        require_one_target_each(table)
    notes = list(corpus.notes)
    # Only segments and features are taken from the work in this folder, so any model can share it.
    judged = _judged_segments(model, table, store, folder / "work/scoring", runner, notes)
    is_judged = judged["status"] == OK
    clips = judged[is_judged].reset_index(drop=True)
    skipped = judged.assign(reason=judged["status"])[~is_judged]
    if clips.empty:
        raise nothing_usable(skipped)
    clips = add_file_ids(clips)
    is_seen = clips["digest"].isin(model.digests)
    if training_clips is not None:
        spans = AudioSpans.from_table(add_file_ids(pd.concat([clips, training_clips])))
        is_seen |= spans.find_shared(len(clips) + np.arange(len(training_clips)))[: len(clips)]
    skipped = pd.concat([unknown, skipped[SKIPPED_COLUMNS]], ignore_index=True)
    summary = {
        "clips": len(clips),
        "skipped": len(skipped),
        "seen_in_training": int(is_seen.sum()),
        "speakers_seen_in_training": 0 if distinct_speakers else _speakers_heard(model, clips),
        "unfamiliar": int(clips["unfamiliar"].sum()),
        "normalisation": dict(Counter(filter(None, clips["normalisation"].dropna()))),
        "notes": notes + audio_notes(clips) + heard_notes(model.sets, clips),
    }
    judged_clips = of_clips(model, clips)
    cases = of_speakers(model, clips) if per_speaker else judged_clips
    summary |= describe_target(cases.target, per_speaker) | cases.measures()
    if not model.target.is_numeric:
        summary["classes"] = [name for name in model.classes if name in set(clips["label"])]
    flags = {
        "unfamiliar": clips["unfamiliar"].astype(bool),
        "normalisation": clips["normalisation"].astype("str").fillna(""),
    }
    named = identities(clips).assign(end=clips["last_second"], **judged_clips.columns(), **flags)
    speakers = speaker_identities(cases.clips).assign(**cases.columns()) if per_speaker else None
    return Scored(summary, named, skipped, cases.confusion(), speakers)


def _with_its_classes(model: Model, corpus: Corpus) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The clips that the model could get right, in its own spelling, and the others."""
    spelling = {label_key(name): name for name in model.classes}
    labels = corpus.table["label"].map(
        {label: spelling.get(label_key(label), "") for label in set(corpus.table["label"])}
    )
    if (labels == "").all():
        raise ScbError(
            f"The model knows {some_of(model.classes, 10)}, and the corpus has "
            f"{some_of(corpus.table['label'].unique(), 10)}. Rename the corpus's labels with --merge-labels."
        )
    return set_aside(corpus.table.assign(label=labels), labels == "", "not a label of the model")


def _with_its_numbers(model: Model, corpus: Corpus) -> tuple[pd.DataFrame, pd.DataFrame]:
    columns = [name.removeprefix(VALUE) for name in corpus.table.columns if name.startswith(VALUE)]
    matches = _match_columns(columns, model.classes, corpus.notes)
    table = corpus.table.rename(columns={VALUE + column: VALUE + name for column, name in matches.items()})
    if (table["label"] == "").all():
        raise ScbError(f"No row has a value for {some_of(model.classes, 20)}. Fill them in, or give --target.")
    return set_aside(table, table["label"] == "", "no label")


def _match_columns(columns: Sequence[str], target_names: Sequence[str], corpus_notes: list[str]) -> dict[str, str]:
    """Return the model's target for each column: by name, and in order among those that match no name."""
    if len(columns) != len(target_names):
        raise ScbError(
            f"The model predicts {some_of(target_names, 20)}, and --target names {some_of(columns, 20)}. "
            "Give --target a column for each."
        )
    matches: dict[str, str] = {}
    for normalise in str, label_key:
        for column, name in product(columns, target_names):
            if normalise(column) == normalise(name) and column not in matches and name not in matches.values():
                matches[column] = name
    other_columns = [column for column in columns if column not in matches]
    other_names = [name for name in target_names if name not in matches.values()]
    for column, name in zip(other_columns, other_names, strict=True):
        mentioned = [other for other in other_names if label_key(other) in label_key(column)]
        if mentioned and name not in mentioned:
            raise ScbError(
                f"--target would score the model's '{name}' against the column '{column}'. Give the columns in the "
                f"model's order, or with its names: {some_of(target_names, 20)}."
            )
        matches[column] = name
        corpus_notes.append(f"The model's '{name}' is scored against the column '{column}'.")
    return matches


def _judged_segments(
    model: Model, table: pd.DataFrame, store: str, work: str, runner: Runner, notes: list[str]
) -> pd.DataFrame:
    """A row for each segment, in the corpus's order."""
    sets, cutter = list(map(installed_now, model.sets)), Cutter(model.audio)
    clips, _ = stored_clips(table, columns_for(sets, [model.recipe.cell]), store, runner)
    is_unusable = ~clips["reason"].isin(["", Reason.TOO_LONG])
    if is_unusable.all():
        raise nothing_usable(clips)
    limits = clips["end"].notna().map(cutter.longest_single)
    is_long = ~is_unusable & ((clips["reason"] == Reason.TOO_LONG) | (clips["seconds"] > limits))
    segments = clips[~is_unusable & ~is_long]
    facts: pd.DataFrame | None = segments[list(Facts._fields)]
    if is_long.any():
        cut = _cut(model, cutter, clips[is_long], store, work, runner)
        segments, facts = pd.concat([segments, cut]), None
        notes.append(
            f"{amount(is_long.sum(), 'long recordings')} ({some_of(clips['file'][is_long], 3)}) gave "
            f"{amount(len(cut), 'segments')}, as in labeling. Each is scored against its recording's label."
        )
    run = StoredRun(StoredJob(model, store, sets, False), segments, work, runner, facts)
    rows = [row for (row,) in run.shares.rows()]
    judged = pd.DataFrame(rows, segments.index, [*JUDGED, "end"]).rename(columns={"end": "last_second"})
    judged = segments.assign(**{name: column.to_numpy() for name, column in judged.items()})
    unusable = clips.assign(status=clips["reason"], digest=0)[is_unusable]
    return pd.concat([judged, unusable]).sort_index(kind="stable").reset_index(drop=True)


def _cut(model: Model, cutter: Cutter, recordings: pd.DataFrame, store: str, work: str, runner: Runner) -> pd.DataFrame:
    """Their segments, in the store. Each has its recording's columns and index."""
    with audio_run(recordings.assign(speaker=""), model, cutter, work, runner, keeps_features=True) as run:
        by_recording = keep_segments(run, store, runner)
    stored = Store(store).entries()
    positions = [position for position, rows in by_recording.items() for _ in rows]
    rows = [row for own in by_recording.values() for row in own]
    times = pd.DataFrame([stored[row].clip for row in rows], columns=Clip._fields)[["start", "end"]].astype(float)
    return recordings.iloc[positions].assign(row=rows, start=times["start"].to_numpy(), end=times["end"].to_numpy())


def _speakers_heard(model: Model, clips: pd.DataFrame) -> int:
    """By their ids or, for a model that records none, by their clips that it was trained on."""
    is_heard = model.has_heard(clips["person"].tolist()) | clips["digest"].isin(model.digests)
    return len(set(clips["speaker"][is_heard]) - {""})
