"""Find what ruins a study before it is run."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from scb_dask.corpus.labels import in_order
from scb_dask.corpus.targets import is_numeric
from scb_dask.errors import ScbError, some_of
from scb_dask.evaluation.parts import DEV, TRAIN, Division
from scb_dask.evaluation.people import is_of_speakers
from scb_dask.targets import Classes, Numbers, Target

if TYPE_CHECKING:
    from scb_dask.evaluation.folds import Folds

# How much of the error of always guessing the commonest label may vanish when the speaker is known.
CONFOUNDED = 0.5
LEAST_CLIPS_PER_SPEAKER = 3
# Candidates x repeats x clips x classes: 2 GB of scores.
MOST_SCORES = 500_000_000
# Candidates x classes. Resampling holds a few hundred numbers for each.
MOST_CANDIDATE_CLASSES = 200_000
# A comparison tests every pair.
MOST_COMPARED = 300


def target_of(clips: pd.DataFrame) -> Target:
    return (Numbers if is_numeric(clips) else Classes).from_table(clips, in_order)


def require_room(candidates: int, repeats: int, clips: int, outputs: int, nested_folds: int) -> None:
    """A nested estimate keeps one more value of each candidate and clip for each of its folds."""
    if candidates * outputs > MOST_CANDIDATE_CLASSES:
        raise ScbError(
            f"{candidates:,} candidates x {outputs} classes is past the limit of {MOST_CANDIDATE_CLASSES:,}. "
            "Give fewer values, or run several searches with one --store."
        )
    scores = candidates * clips * (repeats * outputs + nested_folds)
    if scores > MOST_SCORES:
        raise ScbError(
            f"Candidates x repeats x clips x classes is {candidates:,} x {repeats} x {clips:,} x {outputs}. That needs "
            f"{scores:,} scores, and the limit is {MOST_SCORES:,}. Use fewer --repeats or values, or no --nested."
        )


def study_warnings(clips: pd.DataFrame, folds: Folds, per_speaker: bool = False) -> list[str]:
    parts = folds.division.parts if folds.division else {TRAIN: clips.drop(list(folds.excluded_rows))}
    train, found = parts[TRAIN], _identical_audio(pd.concat(parts.values()))
    if not per_speaker and is_of_speakers(train):
        found.append(
            "Labels are confounded with speakers: the target never varies within a speaker. So the speakers are the "
            "evidence, and not their clips. Give --per speaker for one decision each."
        )
    elif not per_speaker and not is_numeric(train):
        found += _confounding(train)
    if DEV not in parts and not is_numeric(train):
        found += _thin_classes(train, folds)
    return found + (_uneven_parts(folds.division) if folds.division else [])


def _uneven_parts(division: Division) -> list[str]:
    found = [
        f"Left out as {reason}: {len(clips):,} ({some_of(clips['file'], 3)})."
        for reason, clips in division.unused.groupby("reason")
    ]
    for part, clips in division.parts.items():
        if not is_numeric(clips) and (missing := set(division.parts[TRAIN]["label"]) - set(clips["label"])):
            found.append(f"The {part} part has no clip of {some_of(in_order(missing))}, so its UAR leaves that out.")
    return found


def _identical_audio(clips: pd.DataFrame) -> list[str]:
    copies = clips[clips.duplicated("digest", keep=False)].groupby("digest", sort=False)
    found = []
    if copies.ngroups:
        listed = some_of((" = ".join(names) for names in copies["file"].agg(list)), 3)
        found.append(f"Identical audio is listed under several names, which are kept in one fold: {listed}.")
    disputed = copies["label"].nunique() > 1
    if disputed.any():
        found.append(f"Identical audio has different labels: {some_of(copies['file'].first()[disputed], 3)}.")
    return found


def _confounding(clips: pd.DataFrame) -> list[str]:
    known = clips[clips["speaker"] != ""]
    counts = known.groupby(["speaker", "label"]).size()
    speakers = known["speaker"].nunique()
    if speakers < 2 or len(known) < LEAST_CLIPS_PER_SPEAKER * speakers:
        return []
    by_speaker = counts.groupby("speaker").max().sum()
    by_prior = known["label"].value_counts().max()
    if by_speaker - by_prior > CONFOUNDED * (len(known) - by_prior):
        return [
            f"Labels are confounded with speakers: the speaker alone gives {by_speaker / len(known):.0%} of the "
            "labels, so a model may learn voices instead of emotions."
        ]
    lonely = counts.groupby("label").size().loc[lambda speakers: speakers == 1].index
    return [f"Confounded with a speaker, as only one has them: {some_of(lonely)}."] if len(lonely) else []


def _thin_classes(clips: pd.DataFrame, folds: Folds) -> list[str]:
    found = []
    sizes = clips["label"].value_counts().sort_index()
    small = sizes[sizes < min(len(folds.names), 10)]
    if len(small):
        listed = some_of(f"{label} ({size})" for label, size in small.items())
        found.append(f"These classes are too small for {len(folds.names)} folds: {listed}. Merge or drop them.")
    in_one_fold = [pd.Series(row).groupby(clips["label"].to_numpy()).nunique() == 1 for row in folds.assignment]
    missing = sizes.index[np.any(in_one_fold, axis=0)]
    if len(missing):
        found.append(
            f"Missing from a training fold, as all their clips are in one test fold: {some_of(missing)}. "
            "They cannot be recognised there, which lowers every score."
        )
    return found
