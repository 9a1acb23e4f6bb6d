"""Grouped folds and splits, in which no audio is used both to train a model and to score it."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from scb_dask.errors import ScbError, amount
from scb_dask.evaluation.checks import target_of
from scb_dask.evaluation.grouping import (
    CLIP,
    RECORDING,
    SPEAKER,
    choose_grouping,
    count_split_groups,
    find_speaker_problem,
    group_by_clip,
    group_by_recording,
    group_by_speaker,
)
from scb_dask.evaluation.parts import DEV, TRAIN, Division
from scb_dask.evaluation.people import require_one_target_each
from scb_dask.evaluation.plan import CORPORA, FoldPlan, find_clips_without_speaker, plan_folds
from scb_dask.evaluation.resampling import LEAST_GROUPS
from scb_dask.evaluation.shared_audio import AudioSpans, add_file_ids
from scb_dask.limits import MOST_FOLDS
from scb_dask.settings import Protocol

MEANINGS = {
    SPEAKER: "Each speaker stays in one fold, so scores are for speakers that the model has never heard.",
    RECORDING: (
        "Each recording stays in one fold, so scores are for new recordings. A speaker can be in both training and "
        "test: expect less on new speakers."
    ),
    CLIP: (
        "A speaker's clips can be in both training and test, so scores are for new clips of known speakers. "
        "Expect less on new speakers."
    ),
}
BY_CORPUS = "leave one corpus out"
NEW_CORPUS = "Each corpus is scored by models of the others. The intervals leave out how much corpora differ."


@dataclass
class Folds:
    """Of the clips on which candidates are compared: all, or a split corpus's dev part, or else its training part."""

    # Each clip's test fold, counting from 0, with one row for each repeat.
    assignment: np.ndarray
    names: list[str]
    # Clips with one number always share a fold, and are resampled together.
    groups: np.ndarray
    group_by: str
    scheme: str
    division: Division | None = None
    # The index labels of the rows that `make_folds` left out of its table.
    excluded_rows: tuple[int, ...] = ()

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def is_one_part(self) -> bool:
        return len(self.names) == 1

    def describe(self) -> dict[str, Any]:
        described = {
            "scheme": self.scheme,
            "folds": len(self.names),
            "repeats": len(self.assignment),
            "group_by": self.group_by,
            "groups": self.group_count,
            "meaning": MEANINGS[self.group_by],
        }
        if self.scheme == BY_CORPUS:
            described["leaves_out_corpora"] = True
            described["meaning"] = NEW_CORPUS + (" Some share speakers' ids." if self.group_by != SPEAKER else "")
        if self.division is None:
            return described
        last = self.division.parts[self.division.last]
        last_folds = part_folds(self.division, self.division.last)
        group_by, group_count = last_folds.group_by, last_folds.group_count
        if group_by != SPEAKER and self.division.has_new_speakers(self.division.last):
            group_by, group_count = SPEAKER, group_by_speaker(last).group_count
        return described | {
            "scheme": self.division.scheme(self.scheme),
            "group_by": group_by,
            "groups": group_count,
            "meaning": self.division.meaning(),
            "split": self.division.describe(),
        }


def make_folds(clips: pd.DataFrame, protocol: Protocol, repeats: int, notes: list[str]) -> Folds:
    """The folds that a study would use. `clips` is a corpus table with the further column `digest`."""
    plan, clips = plan_folds(clips, protocol, repeats, notes)
    is_excluded = find_clips_without_speaker(clips, plan, notes)
    folds = follow(plan, add_file_ids(clips[~is_excluded].reset_index(drop=True)), notes)
    folds.excluded_rows = tuple(clips.index[is_excluded])
    if plan.origin:
        described = folds.describe()
        notes.append(f"A study's protocol will be {described['scheme']}. {described['meaning']}")
    return folds


def follow(plan: FoldPlan, clips: pd.DataFrame, notes: list[str]) -> Folds:
    """`clips` are those that `plan_folds` returned, or some of them, with the columns `digest` and `file_id`."""
    if not plan.per_speaker:
        return _folds(plan, clips, notes)
    require_one_target_each(clips)
    folds = _folds(plan, clips, notes)
    parts = [part for part in plan.parts if part != TRAIN]
    if {folds.group_by, *(part_folds(folds.division, part).group_by for part in parts if folds.division)} != {SPEAKER}:
        raise ScbError(
            f"--per speaker needs folds or parts that keep speakers apart, with at least {LEAST_GROUPS} in a dev or "
            "test part. Give --folds a number."
        )
    return folds


def _folds(plan: FoldPlan, clips: pd.DataFrame, notes: list[str]) -> Folds:
    if plan.parts:
        division = _divide(plan, clips)
        folds = part_folds(division, DEV) if DEV in plan.parts else _dealt(plan, division.parts[TRAIN], notes)
        if not folds.is_one_part:
            _validate_purging(folds, division.parts[TRAIN], notes)
        return replace(folds, division=division)
    folds = _given(plan, clips, notes) if plan.origin else _dealt(plan, clips, notes)
    if len(folds.names) > MOST_FOLDS:
        raise ScbError(
            f"That makes {len(folds.names):,} folds, and the limit is {MOST_FOLDS:,}. Give --folds a number."
        )
    _validate_purging(folds, clips, notes)
    return folds


def _validate_purging(folds: Folds, clips: pd.DataFrame, notes: list[str]) -> None:
    """Where overlapping clips are in different folds, a fold's training omits those that overlap its test clips."""
    spans = AudioSpans.from_table(clips)
    overlap_groups, is_purged = spans.group_overlaps(), np.zeros(len(clips), bool)
    for assignment in folds.assignment:
        if not count_split_groups(overlap_groups, assignment):
            continue
        for fold, name in enumerate(folds.names):
            is_shared = spans.find_shared(assignment == fold)
            if is_shared.all():
                raise ScbError(
                    f"With {folds.scheme}, every training clip of fold {name} shares audio with a test clip. "
                    "Use the default folds, or give segments that do not overlap."
                )
            is_purged |= is_shared & (assignment != fold)
    if is_purged.any():
        notes.append(
            f"{amount(is_purged.sum(), 'clips')} overlap a clip of another fold, and are left out of the training for "
            "that fold."
        )


def part_folds(division: Division, part: str) -> Folds:
    """A dev or test part as one fold. Its groups are the first with enough of: new speakers, recordings, clips."""
    clips = division.parts[part]
    groupings = [group_by_speaker(clips)] if division.has_new_speakers(part) else []
    groupings.append(group_by_recording(clips))
    group_by, groups = next((entry for entry in groupings if entry.group_count >= LEAST_GROUPS), group_by_clip(clips))
    return Folds(np.zeros((1, len(clips)), np.int64), [part], groups, group_by, part)


def _dealt(plan: FoldPlan, clips: pd.DataFrame, notes: list[str]) -> Folds:
    requested_unit = SPEAKER if plan.fold_count is None or plan.per_speaker else plan.group_by
    group_by, groups = choose_grouping(clips, requested_unit, notes)
    group_count = int(groups.max()) + 1
    if group_count < 2:
        raise ScbError(
            f"All clips form one group by {group_by}, as they are linked by identical or overlapping audio, and "
            "cross-validation needs two. Add recordings, or give segments that do not overlap."
        )
    if plan.fold_count is None:
        names = clips["speaker"].groupby(groups).agg(lambda speakers: "+".join(sorted(set(speakers))) or "unknown")
        return Folds(groups[None], names.tolist(), groups, group_by, "leave one speaker out")
    count = min(plan.fold_count, group_count)
    if count < plan.fold_count:
        notes.append(
            f"There are fewer {group_by}s ({count}) than folds ({plan.fold_count}), so {count} folds are used."
        )
    target = target_of(clips)
    strata = target.strata(target.encode(clips))
    assignment = np.stack([deal(strata, groups, count, plan.seed + repeat) for repeat in range(plan.repeats)])
    return Folds(assignment, [str(fold + 1) for fold in range(count)], groups, group_by, f"{count} folds by {group_by}")


def deal(strata: np.ndarray, groups: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each clip's fold, with whole groups in each and the strata spread evenly."""
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    first_clips = np.unique(groups, return_index=True)[1]
    if (strata[first_clips][groups] == strata).all():
        # Groups of one stratum each can be dealt like cards, in linear time.
        order = np.lexsort([np.random.default_rng(seed).permutation(len(first_clips)), strata[first_clips]])
        return (np.argsort(order) % count)[groups]
    splitters = [GroupKFold(count, shuffle=True, random_state=seed)]
    if np.bincount(strata).max() >= count:
        splitters.insert(0, StratifiedGroupKFold(count, shuffle=True, random_state=seed))
    folds = np.zeros(len(strata), np.int64)
    for splitter in splitters:
        with warnings.catch_warnings(action="ignore"):  # The study's own checks report a small class.
            for fold, (_, test) in enumerate(splitter.split(strata, strata, groups)):
                folds[test] = fold
        if len(np.unique(folds)) == count:  # Stratifying can leave a fold empty.
            break
    return folds


def _given(plan: FoldPlan, clips: pd.DataFrame, notes: list[str]) -> Folds:
    fold_names = _move_shared_audio(clips)
    if moved_count := (fold_names != clips["fold"]).sum():
        notes.append(f"{moved_count} clips were moved to the fold of a clip that they overlap or are identical to.")
    names = sorted(set(fold_names), key=lambda name: (len(name), name))
    if len(names) < 2:
        raise ScbError(f"All clips are in one fold in {plan.origin}. Cross-validation needs at least two.")
    if not find_speaker_problem(clips) and not count_split_groups(clips["speaker"], fold_names):
        grouping = group_by_speaker(clips)
    elif plan.group_by == SPEAKER:
        raise ScbError(f"The folds in {plan.origin} do not keep speakers apart. Leave out --group-by speaker.")
    elif count_split_groups(clips["file_id"], fold_names):
        grouping = group_by_clip(clips)
    else:
        grouping = group_by_recording(clips)
    assignment = fold_names.map({name: fold for fold, name in enumerate(names)}).to_numpy(np.int64)
    scheme = BY_CORPUS if plan.origin == CORPORA else f"{len(names)} folds from {plan.origin}"
    return Folds(assignment[None], names, grouping.groups, grouping.unit, scheme)


def _move_shared_audio(clips: pd.DataFrame) -> pd.Series:
    """Return the column `fold`, with identical or overlapping clips in the fold of the first of them.

    Where moving overlapping clips would empty a fold or divide a speaker, they stay, and training purges them.
    """
    by_digest = clips.groupby("digest")["fold"].transform("first")
    by_overlap = clips["fold"].groupby(group_by_clip(clips).groups).transform("first")
    empties_fold = by_overlap.nunique() < by_digest.nunique()
    speakers = clips["speaker"]
    divides_speaker = count_split_groups(speakers, by_overlap) and not count_split_groups(speakers, by_digest)
    return by_digest if empties_fold or divides_speaker else by_overlap


def _divide(plan: FoldPlan, clips: pd.DataFrame) -> Division:
    # Of shared audio in two parts the later stays, so that a published test set is scored whole.
    order = clips["part"].map(plan.parts.index)
    is_copy = order < order.groupby(clips["digest"]).transform("max")
    spans, is_shared = AudioSpans.from_table(clips), np.zeros(len(clips), bool)
    for index in range(1, len(plan.parts)):
        is_shared |= spans.find_shared((order == index).to_numpy()) & (order < index).to_numpy()
    train = clips[~is_shared & (clips["part"] == TRAIN)]
    if is_shared.any() and train.empty:
        raise ScbError(
            f"Every clip of the train part in {plan.origin} shares audio with a dev or test clip. Put each recording "
            "in one part, or give a number with --folds to cross-validate over all clips."
        )
    reasons = np.select(
        [is_copy, is_shared, ~target_of(train).covers(clips)],
        ["identical to a dev or test clip", "overlaps a dev or test clip", "not a label of the training part"],
        "",
    )
    parts = {part: clips[(reasons == "") & (clips["part"] == part)].reset_index(drop=True) for part in plan.parts}
    for part, own in parts.items():
        if part != TRAIN and own["digest"].nunique() < LEAST_GROUPS:
            raise ScbError(
                f"The {part} part in {plan.origin} has {amount(own['digest'].nunique(), 'usable clips')} with a label "
                f"of the training part, and needs {LEAST_GROUPS}. Check its files and labels, or give --folds a number."
            )
    division = Division(parts, clips.assign(reason=reasons)[reasons != ""], plan.origin)
    if plan.group_by == SPEAKER and (division.shared or division.has_unnamed):
        raise ScbError(
            f"The parts in {plan.origin} do not keep speakers apart. Leave out --group-by speaker, or give a number "
            "with --folds to cross-validate over all clips."
        )
    return division
