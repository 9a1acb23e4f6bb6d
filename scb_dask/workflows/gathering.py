"""From a study's settings to its usable clips, with their features in the store and their folds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from scb_dask.cluster.runner import Runner
from scb_dask.corpus.groupings import groupings
from scb_dask.corpus.load import Corpus
from scb_dask.errors import ScbError
from scb_dask.evaluation.checks import require_room, study_warnings, target_of
from scb_dask.evaluation.copies import Copies, sources_of
from scb_dask.evaluation.engine import Candidate
from scb_dask.evaluation.folds import Folds, follow
from scb_dask.evaluation.parts import TRAIN
from scb_dask.evaluation.plan import find_clips_without_speaker, plan_folds
from scb_dask.evaluation.shared_audio import add_file_ids
from scb_dask.features.heard import heard_notes
from scb_dask.features.measuring import columns_for
from scb_dask.features.sets import FeatureSet
from scb_dask.method.recipe import Recipe
from scb_dask.method.speakers import LEAST_CLIPS
from scb_dask.method.training import KERNEL_LIMIT, LANDMARKS, is_past_limit
from scb_dask.settings import Compare, Search, Train
from scb_dask.workflows.copies import Augmenter, gather_copies, plan_augmentation
from scb_dask.workflows.extract import audio_notes, chosen_sets, ensure_features, set_aside


class Gathered(NamedTuple):
    clips: pd.DataFrame
    skipped: pd.DataFrame
    sets: dict[str, FeatureSet]
    folds: Folds
    layouts: list[str]
    notes: list[str]
    copies: list[Copies]


def gather(
    settings: Search | Compare | Train,
    candidates: Sequence[Candidate],
    store: str,
    runner: Runner,
    corpus: Corpus,
) -> Gathered:
    notes = list(corpus.notes)
    table, unlabelled = set_aside(corpus.table, corpus.table["label"] == "", "no label")
    normalises = any(candidate.speaker_norm for candidate in candidates)
    # Mistakes in the protocol show before any audio is read. Until it is, no two clips are known to be identical.
    outputs = len(target_of(table).outputs)
    plan, table = plan_folds(table, settings, getattr(settings, "repeats", 1), notes)
    table, without_speaker = set_aside(table, find_clips_without_speaker(table, plan, notes), "no speaker")
    draft = follow(plan._replace(repeats=1), table.assign(digest=np.arange(len(table)), file_id=table["uri"]), [])
    inner_folds = len(draft.names) if getattr(settings, "nested", False) else 0
    require_room(len(candidates), plan.repeats, len(table), outputs, inner_folds)
    groupings(table, getattr(settings, "by", None) or [])
    if normalises and plan.per_speaker:
        raise ScbError("--speaker-norm removes what tells speakers apart, which --per speaker needs. Leave it out.")
    if normalises:
        _without_thin_speakers(table)
    names = [candidate.features for candidate in candidates]
    sets = chosen_sets(names, settings)
    columns = dict.fromkeys(
        column
        for candidate in candidates
        for column in columns_for([sets[name] for name in candidate.features.split("+")], [candidate.cell])
    )
    augmenter = (
        Augmenter() if isinstance(settings, Compare) else plan_augmentation(settings, settings.seed, runner, notes)
    )
    clips, unusable, _ = ensure_features(table, list(columns), store, runner)
    skipped = [unlabelled, without_speaker, unusable]
    if normalises:
        clips, thin = _without_thin_speakers(clips)
        skipped.append(thin)
    target_of(clips)
    clips = add_file_ids(clips)
    folds = follow(plan, clips, notes)
    if folds.division:
        skipped.append(folds.division.unused[unusable.columns])
    train = folds.division.parts[TRAIN] if folds.division else clips
    copies = gather_copies(train, clips, corpus.copies, augmenter, list(columns), store, runner, notes)
    notes += [
        *audio_notes(clips),
        *heard_notes(sets.values(), clips),
        *study_warnings(clips, folds, plan.per_speaker),
        *_approximations(len(train) + len(sources_of(copies)), candidates),
    ]
    for note in notes:
        runner.progress.say(f"Note: {note}")
    return Gathered(clips, pd.concat(skipped, ignore_index=True), sets, folds, corpus.layouts, notes, copies)


def _without_thin_speakers(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    sizes = table.groupby(["part", "speaker"])["file"].transform("size")
    is_thin = (table["speaker"] == "") | (sizes < LEAST_CLIPS)
    for part, own in is_thin.groupby(table["part"]):
        if own.mean() > 0.5:
            where = f" in the {part} part" if part else ""
            raise ScbError(
                f"--speaker-norm needs named speakers with at least {LEAST_CLIPS} clips each, and {own.sum()} of "
                f"{len(own)} clips{where} have no such speaker. Name them with --speaker-column or --pattern, or "
                "leave it out."
            )
    return set_aside(table, is_thin, "too few clips of its speaker for --speaker-norm")


def _approximations(clips: int, candidates: Sequence[Candidate]) -> list[str]:
    large = [entry.n for entry in candidates if isinstance(entry, Recipe) and is_past_limit(clips, entry.n)]
    if not large:
        return []
    return [
        f"From N = {min(large)} on, the corpus has more than {KERNEL_LIMIT:,} sub-clips, so training takes the linear "
        f"path: kernel models become least-squares fits on {LANDMARKS:,} landmarks, and the others learn from those."
    ]
