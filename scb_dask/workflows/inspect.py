"""Describe a corpus, a store or a model, before any heavy work."""

import time
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from scb_dask import files
from scb_dask.audio import decode
from scb_dask.audio.clip import RATE
from scb_dask.cluster.runner import Runner
from scb_dask.corpus.folders import is_special
from scb_dask.corpus.groupings import CORPUS
from scb_dask.corpus.labels import in_order, require_few_classes
from scb_dask.corpus.load import clips_of, load_corpus
from scb_dask.corpus.spelling import brief
from scb_dask.corpus.table import OTHER
from scb_dask.corpus.targets import is_numeric
from scb_dask.errors import ScbError, amount, some_of
from scb_dask.evaluation.checks import study_warnings, target_of
from scb_dask.evaluation.folds import make_folds
from scb_dask.features.sets import extract, feature_sets
from scb_dask.features.subclips import grid_cells
from scb_dask.model.file import is_model, read_model
from scb_dask.ready_made import locate_model
from scb_dask.report.wording import NO_FORECAST, duration, expectation, title
from scb_dask.settings import Inspect
from scb_dask.store import layout
from scb_dask.targets.protocol import VALUE
from scb_dask.workflows.extract import SKIPPED_COLUMNS, skipped_text
from scb_dask.workflows.outcome import Outcome, counted, paragraphs, warnings_text
from scb_dask.workflows.probe import probe

TIMED_CLIPS = 5
LISTED_SPEAKERS = 40
LISTED_LABELS = 20
READY_MADE = (
    "It is Whisper's first layers, tuned on the acted speech of CREMA-D, EmoDB and BanglaSER. See docs/general.md.",
    NO_FORECAST,
)


def inspect(settings: Inspect, runner: Runner) -> Outcome:
    first = settings.corpus[0]
    if not isinstance(first, str) or is_special(files.locate(first)):
        return _corpus(settings, runner)
    location = files.locate(first) if files.exists(files.locate(first)) else locate_model(first)
    if layout.is_store(location):
        return _store(layout.Store(location))
    return _model(location) if is_model(location) or location.endswith(".scb") else _corpus(settings, runner)


def _store(store: layout.Store) -> Outcome:
    rows = store.clips().index.to_numpy()
    table = pd.DataFrame(
        {"features": entry.name, "version": entry.version[:12], "paper_exact": entry.cut_first, **cell._asdict()}
        | {"prepare": entry.preparation, "copy": entry.augmentation.copy if entry.augmentation else 0}
        | {"done": int((status == layout.DONE).sum()), "skipped": int((status > layout.DONE).sum())}
        for entry, cell in store.columns()
        for status in [store.status((entry, cell), rows)]
    )
    made = store.attributes["created_with"]
    lead = f"A feature store of format version {store.attributes['format_version']}, with {len(rows):,} clips."
    cells = None if table.empty else table.to_string(index=False)
    text = paragraphs(f"{lead}\nCreated by scb-dask {made['scb-dask']}.", cells)
    return Outcome(store.attributes | {"clips": len(rows), "cells": table.to_dict("records")}, text, table)


def _model(location: str) -> Outcome:
    model = read_model(location)
    about, made = model.about, model.about["versions"]
    selected = {
        entry.name: [names[index] for index in kept]
        for entry, names, kept in zip(model.sets, model.feature_names, model.columns, strict=True)
    }
    lines = [
        f"A model: {title(about['best'])}",
        f"{'Numbers' if model.target.is_numeric else 'Classes'}: {', '.join(in_order(model.classes))}",
        "Features: "
        + ", ".join(f"{len(selected[entry.name]):,} of {entry.name} ({entry.version})" for entry in model.sets),
        f"Audio: --prepare {model.sets[0].preparation}",
        f"Trained on {about['clips']:,} clips of {about['speakers']} speakers by scb-dask {made['scb-dask']}.",
        *(READY_MADE if "ready_made" in about else expectation(about)),
    ]
    facts = {"classes": model.classes, "selected_features": selected, "preparation": model.sets[0].preparation}
    return Outcome(about | facts, "\n".join(lines))


def _corpus(settings: Inspect, runner: Runner) -> Outcome:
    corpus = load_corpus(settings, need_labels=False)
    is_pipe = corpus.table["uri"].map(is_special)
    if is_pipe.all():
        raise ScbError("The table lists only pipes, sockets or devices. Save their audio as files, and list those.")
    if is_pipe.any():
        corpus.notes.append(f"Skipped, as a pipe, socket or device: {some_of(corpus.table['file'][is_pipe], 3)}.")
    listed = corpus.table[~is_pipe].reset_index(drop=True)
    table = pd.concat([listed, probe(listed, runner)], axis=1)
    clips, skipped = table[table["reason"] == ""], table[table["reason"] != ""][SKIPPED_COLUMNS]
    notes = [*corpus.notes, *_study_notes(clips[clips["label"] != ""].reset_index(drop=True), len(clips), settings)]
    narrow = clips["file"][clips["rate"] < RATE]
    if len(narrow):
        notes.append(f"Narrowband, recorded under 16 kHz: {amount(len(narrow), 'clips')} ({some_of(narrow, 3)}).")
    sizes = {} if corpus.is_numeric else clips["label"][clips["label"] != ""].value_counts().to_dict()
    summary: dict[str, Any] = {
        "layouts": corpus.layouts,
        "clips": len(clips),
        "hours": float(table["seconds"].sum() / 3600),
        "speakers": len(set(clips["speaker"]) - {""}),
        "labels": {label: sizes[label] for label in in_order(sizes)},
        "rates": dict(sorted(Counter(clips["rate"]).items())),
        "skipped": len(skipped),
        "notes": notes,
    }
    lines = [
        f"Layout: {', '.join(corpus.layouts)}",
        f"{amount(len(clips), 'usable clips')}, {duration(table['seconds'].sum())} of audio, "
        + amount(summary["speakers"], "speakers"),
        "Sample rates: " + counted({f"at {rate:,} Hz": count for rate, count in summary["rates"].items()}),
    ]
    cost = None
    if len(clips):
        summary |= _cost(clips, settings)
        cost = (
            f"Extracting {', '.join(settings.features)} for the default grid will take about "
            f"{duration(summary['extraction_seconds'])} of one core, and {summary['store_bytes'] / 1e6:,.0f} MB."
        )
    text = paragraphs("\n".join(lines), _labels_by_speaker(clips), skipped_text(skipped), warnings_text(notes), cost)
    return Outcome(
        summary,
        text,
        table.drop(columns=["row", "digest", CORPUS, *(name for name in table.columns if name.startswith(OTHER))]),
    )


def _study_notes(labelled: pd.DataFrame, usable: int, settings: Inspect) -> list[str]:
    if labelled.empty:
        remedy = "Name a table's column with --label-column, or take labels from the paths with --pattern."
        return [f"No clip has a label, so this can be extracted and labelled, but not trained on. {remedy}"]
    notes = []
    if usable > len(labelled):
        notes.append(f"There is no label for {amount(usable - len(labelled), 'clips')}.")
    try:
        if not is_numeric(labelled):
            require_few_classes(labelled["label"])
        target_of(labelled)
        folds = make_folds(labelled, settings, 1, notes)
    except ScbError as error:
        return [*notes, str(error)]
    return notes + study_warnings(labelled, folds, settings.per == "speaker")


def _labels_by_speaker(clips: pd.DataFrame) -> str | None:
    if not clips["label"].any():
        return None
    if is_numeric(clips):
        values = clips.loc[:, clips.columns.str.startswith(VALUE)].rename(columns=lambda name: name.removeprefix(VALUE))
        return values.describe().T.rename(index=brief).to_string(float_format="%.4g")
    speakers, labels = clips["speaker"].replace("", "unknown"), clips["label"].replace("", "no label")
    # Only what is shown is counted: a column of transcripts taken for labels would make a table of gigabytes.
    rows, columns = in_order(speakers.unique()), in_order(labels.unique())
    shown_rows, shown_columns = rows[:LISTED_SPEAKERS], columns[:LISTED_LABELS]
    is_shown = speakers.isin(shown_rows) & labels.isin(shown_columns)
    counts = pd.crosstab(speakers[is_shown], labels[is_shown])
    counts = counts.reindex(index=shown_rows, columns=shown_columns, fill_value=0)
    totals = labels.value_counts()[shown_columns].to_frame("all speakers").T
    lines = [pd.concat([counts, totals]).rename(index=brief, columns=brief).rename_axis(columns=None).to_string()]
    if len(rows) > LISTED_SPEAKERS:
        lines.append(f"({len(rows) - LISTED_SPEAKERS:,} more speakers)")
    if len(columns) > LISTED_LABELS:
        lines.append(f"({len(columns) - LISTED_LABELS:,} more labels)")
    return "\n".join(lines)


def _cost(clips: pd.DataFrame, settings: Inspect) -> dict[str, float]:
    """Measured on a few of the clips, on this machine."""
    wanted = dict.fromkeys(
        feature_sets(settings.features, precision=settings.precision).values(), grid_cells(None, None)
    )
    sample = clips.iloc[np.unique(np.linspace(0, len(clips) - 1, TIMED_CLIPS).astype(int))]
    signals = [decode.read(clip).signal for clip in clips_of(sample)]
    size = sum(features.nbytes for features in extract(signals[0], wanted).values())
    began = time.process_time()
    for signal in signals:
        extract(signal, wanted)
    per_second = (time.process_time() - began) / sample["seconds"].sum()
    return {"extraction_seconds": float(per_second * clips["seconds"].sum()), "store_bytes": size * len(clips)}
