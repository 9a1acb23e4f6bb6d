"""Which protocol a study follows: the settings', a fold table's, or the corpus's own split."""

from posixpath import basename
from typing import NamedTuple

import pandas as pd

from scb_dask import files
from scb_dask.corpus import groupings
from scb_dask.corpus.sheets import NO_VALUE
from scb_dask.corpus.spelling import brief, comparable, one_spelling
from scb_dask.errors import ScbError, amount, some_of
from scb_dask.evaluation.fold_table import listed_folds
from scb_dask.evaluation.parts import DEV, PARTS, TRAIN, read_parts
from scb_dask.settings import Protocol

LOSO = "loso"
CORPUS, CORPORA = "the corpus", "the corpora"


class FoldPlan(NamedTuple):
    # The number of folds to deal, or None to leave one speaker out. Folds that are given need neither.
    fold_count: int | None
    repeats: int
    group_by: str | None
    seed: int
    # What gave each clip its fold or part, in words. Empty if nothing did.
    origin: str = ""
    parts: tuple[str, ...] = ()
    per_speaker: bool = False


def plan_folds(
    clips: pd.DataFrame, protocol: Protocol, repeats: int, notes: list[str]
) -> tuple[FoldPlan, pd.DataFrame]:
    """The plan, and the clips with the columns `fold` and `part`, which are empty where the plan gives none."""
    plan, asked = FoldPlan(protocol.usual_folds, repeats, protocol.group_by, protocol.seed), protocol.folds
    plan, clips = plan._replace(per_speaker=protocol.per == "speaker"), clips.assign(fold="", part="")
    has_split = "split" in clips and (clips["split"] != "").any()
    if asked is None:
        if has_split:
            plan, clips = _given(clips, clips["split"], plan._replace(origin=CORPUS), notes)
    elif isinstance(asked, int):
        plan = plan._replace(fold_count=asked)
    elif isinstance(asked, pd.DataFrame):
        plan, clips = _given(clips, listed_folds(clips, asked), plan._replace(origin="the table of folds"), notes)
    elif asked.lower() == LOSO:
        plan = plan._replace(fold_count=None)
    elif asked.lower() == groupings.CORPUS:
        plan, clips = plan._replace(origin=CORPORA), clips.assign(fold=_corpora(clips))
    else:
        location = files.locate(asked)
        plan, clips = _given(clips, listed_folds(clips, location), plan._replace(origin=basename(location)), notes)
    if has_split and asked is not None:
        notes.append("--folds overrides the corpus's own split, so these scores do not compare with scores on that.")
    _refuse_what_cannot_be_obeyed(plan, getattr(protocol, "nested", False))
    return plan, clips


def find_clips_without_speaker(clips: pd.DataFrame, plan: FoldPlan, notes: list[str]) -> pd.Series:
    """Return a mask of the clips to leave out of folds by speaker, because they may be a test speaker's.

    A corpus that names no speaker at all has other speakers than the rest, and stays.
    """
    is_named = clips["speaker"] != ""
    if plan.origin or plan.per_speaker or plan.group_by == "clip" or clips["speaker"][is_named].nunique() < 2:
        return pd.Series(False, clips.index)
    is_excluded = ~is_named
    if groupings.CORPUS in clips:
        is_excluded &= is_named.groupby(clips[groupings.CORPUS]).transform("any")
    if is_excluded.any():
        problem = (
            f"{is_excluded.sum():,} of {len(clips):,} clips have no speaker "
            f"({some_of(clips['file'][is_excluded], 3)}), and could be those of a test speaker."
        )
        remedy = "Fill in their speakers, give them one new id if they are other people, or give --group-by clip."
        if is_excluded.mean() > 0.5:
            raise ScbError(f"{problem} {remedy}")
        notes.append(f"{problem} They are left out. {remedy}")
    return is_excluded


def _corpora(clips: pd.DataFrame) -> pd.Series:
    names = groupings.grouping(clips, groupings.CORPUS, "--folds").astype(str)
    if names.nunique() < 2:
        raise ScbError("--folds corpus needs several corpora. Give several folders or tables, or a column 'corpus'.")
    if len(blank := clips["file"][names == groupings.UNKNOWN]):
        raise ScbError(
            f"The column 'corpus' is blank for {amount(len(blank), 'clips')}: {some_of(blank, 3)}. Fill it in."
        )
    return names


def _given(clips: pd.DataFrame, given: pd.Series, plan: FoldPlan, notes: list[str]) -> tuple[FoldPlan, pd.DataFrame]:
    blank = given.str.lower().isin(NO_VALUE)
    if blank.any():
        listed = some_of(clips["file"][blank], 3)
        raise ScbError(
            f"There is no part or fold in {plan.origin} for {amount(blank.sum(), 'clips')}: {listed}. "
            "Fill in every cell, or give a number with --folds to cross-validate over all clips."
        )
    given = one_spelling(given, comparable, [])
    names = given.unique().tolist()
    divides_nothing = len(names) == 1 and plan.origin == CORPUS
    parts = {} if divides_nothing else read_parts(names, plan.origin)
    if divides_nothing or set(parts.values()) == {TRAIN}:
        notes.append(f"Every labelled clip is '{brief(names[0])}' in {plan.origin}, so all are cross-validated.")
        return plan._replace(origin=""), clips
    if not parts:
        return plan, clips.assign(fold=given)
    present = tuple(part for part in PARTS if part in parts.values())
    return plan._replace(parts=present), clips.assign(part=given.map(parts))


def _refuse_what_cannot_be_obeyed(plan: FoldPlan, nested: bool) -> None:
    remedy = "Leave it out, or give a number with --folds to cross-validate over all clips."
    are_fixed = plan.fold_count is None or DEV in plan.parts or (plan.origin and not plan.parts)
    if plan.repeats > 1 and are_fixed:
        folds = f"those in {plan.origin}" if plan.origin else "these folds"
        raise ScbError(f"--repeats needs a number of folds: {folds} would be the same each time. {remedy}")
    if nested and DEV in plan.parts:
        raise ScbError(f"--nested needs folds, and the split in {plan.origin} selects on its dev part. {remedy}")
    if plan.per_speaker and plan.group_by == "clip":
        raise ScbError("--per speaker keeps each speaker in one fold. Leave out --group-by clip.")
    if plan.fold_count is None and plan.group_by == "clip":
        raise ScbError("--folds loso groups by speaker. Leave out --group-by clip, or give a number of folds.")
