"""The rows that exist only for training: augmented copies, and those that a table marks as copies."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from scb_dask import files
from scb_dask.audio.augment import NOISE, ROOM, Augmentation, Sound, Sounds, augmentations, read_sound
from scb_dask.audio.clip import SILENT_RANGE
from scb_dask.cluster.runner import Runner
from scb_dask.corpus.folders import join, list_audio
from scb_dask.corpus.load import COLUMNS, clip_ids
from scb_dask.errors import Reason, ScbError, UnusableAudio, amount, some_of
from scb_dask.evaluation.copies import Copies
from scb_dask.evaluation.shared_audio import AudioSpans, add_file_ids
from scb_dask.features.measuring import Column
from scb_dask.limits import MOST_SOUNDS
from scb_dask.settings.studies import Augmenting
from scb_dask.workflows.extract import stored_clips


class Augmenter(NamedTuple):
    augmentations: Sequence[Augmentation] = ()
    sounds: Sounds | None = None


def plan_augmentation(settings: Augmenting, seed: int, runner: Runner, notes: list[str]) -> Augmenter:
    if not settings.augment_kinds:
        return Augmenter()
    folders = {NOISE: settings.noise_folder, ROOM: settings.room_folder}
    sounds = {kind: _sounds(folder, f"--{kind}-folder", runner, notes) for kind, folder in folders.items() if folder}
    return Augmenter(augmentations(settings.augment_kinds, settings.copy_count, seed, sounds), sounds)


def _sounds(folder: str, flag: str, runner: Runner, notes: list[str]) -> list[Sound]:
    """Each recording once, in an order that does not depend on names."""
    location = files.locate(folder)
    if not files.is_folder(location):
        raise ScbError(f"{flag}: {folder} is not a folder. Check the path.")
    paths = list_audio(location)
    if len(paths) > MOST_SOUNDS:
        raise ScbError(f"{flag}: {len(paths):,} files are past the limit of {MOST_SOUNDS:,}. Give a smaller folder.")
    found, unusable = {}, []
    with runner.stage(f"Reading {flag}", len(paths), "files", True):
        for path in paths:
            try:
                sound = _sound(join(location, path))
                found[sound.digest] = sound
            except UnusableAudio as problem:
                unusable.append(f"{files.printable(path)} ({problem.reason})")
            runner.progress.advance(1)
    if not found:
        raise ScbError(f"{flag}: {folder} holds no usable audio. Point at a folder that does, or leave it out.")
    if unusable:
        notes.append(f"Left out of {flag}: {some_of(unusable, 3)}.")
    return sorted(found.values())


def _sound(uri: str) -> Sound:
    audio = read_sound(uri)
    if not len(audio.signal) or audio.signal.max() - audio.signal.min() <= SILENT_RANGE:
        raise UnusableAudio(Reason.SILENT)
    return Sound(audio.digest, uri)


def gather_copies(
    train: pd.DataFrame,
    all_clips: pd.DataFrame,
    marked: pd.DataFrame,
    augmenter: Augmenter,
    columns: Sequence[Column],
    store: str,
    runner: Runner,
    notes: list[str],
) -> list[Copies]:
    """The copies of the training clips, with their features in the store."""
    location, train = files.locate(store), train.reset_index(drop=True)
    found = []
    if len(marked):
        found.append(_marked_copies(train, all_clips, marked, columns, location, runner, notes))
    if augmenter.augmentations:
        wanted = [
            (replace(chosen, augmentation=augmentation), cell)
            for augmentation in augmenter.augmentations
            for chosen, cell in columns
        ]
        notes.append(
            f"Training also uses augmented copies ({', '.join(augmenter.augmentations[0].kinds)}), "
            f"{len(augmenter.augmentations)} of each clip. The scores are for the audio as recorded."
        )
        stage = "Extracting augmented copies"
        stored, _ = stored_clips(train[COLUMNS], wanted, location, runner, augmenter.sounds, stage)
        usable = _usable(stored, "Not augmented, as a copy cannot be used", notes)
        found += [Copies(usable.index.to_numpy(), usable["row"].to_numpy(), each) for each in augmenter.augmentations]
    return [copies for copies in found if len(copies.sources)]


def _marked_copies(
    train: pd.DataFrame,
    all_clips: pd.DataFrame,
    marked: pd.DataFrame,
    columns: Sequence[Column],
    location: str,
    runner: Runner,
    notes: list[str],
) -> Copies:
    sources = marked["original"].map(dict(zip(clip_ids(train), train.index, strict=True)))
    if unused := int(sources.isna().sum()):
        notes.append(f"Left out: {amount(unused, 'rows')} that copy a clip which is not trained on.")
    wanted = marked.assign(source=sources).dropna(subset="source").astype({"source": int})
    stored, _ = stored_clips(wanted, columns, location, runner, stage="Extracting the table's copies")
    if "digest" in stored:
        # It would carry that other clip into the training of its own fold.
        is_another = stored["digest"].isin(all_clips["digest"]) & (
            stored["digest"] != stored["source"].map(train["digest"])
        )
        stored.loc[is_another & (stored["reason"] == ""), "reason"] = "identical to a clip other than its original"
        is_leak = _overlaps_other_clips(stored, all_clips)
        stored.loc[is_leak & (stored["reason"] == ""), "reason"] = "overlaps a clip other than its original"
    usable = _usable(stored, "Copies left out", notes)
    return Copies(usable["source"].to_numpy(), usable["row"].to_numpy())


def _overlaps_other_clips(copies: pd.DataFrame, clips: pd.DataFrame) -> np.ndarray:
    """Return a mask of the `copies` that share audio with a clip outside their original's overlap group."""
    clip_groups = pd.Series(AudioSpans.from_table(clips).group_overlaps(), clip_ids(clips))
    rows = add_file_ids(pd.concat([clips, copies]))
    joint_groups = AudioSpans.from_table(rows).group_overlaps()
    # A copy counts in its original's group.
    groups = pd.Series(np.r_[clip_groups, clip_groups[copies["original"]]])
    return (groups.groupby(joint_groups).transform("nunique") > 1).to_numpy()[len(clips) :]


def _usable(stored: pd.DataFrame, heading: str, notes: list[str]) -> pd.DataFrame:
    is_usable = stored["reason"] == ""
    if not is_usable.all():
        named = stored["file"][~is_usable] + " (" + stored["reason"][~is_usable] + ")"
        notes.append(f"{heading}: {some_of(named, 3)}.")
    return stored[is_usable]
