"""The groups of rows that share a fold and are resampled together: speakers, recordings or clips.

Every table here has the columns that `AudioSpans.from_table` needs, and `speaker`.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from scb_dask.errors import ScbError, amount, some_of
from scb_dask.evaluation.checks import CONFOUNDED, target_of
from scb_dask.evaluation.resampling import LEAST_GROUPS
from scb_dask.evaluation.shared_audio import AudioSpans, link_groups

SPEAKER, RECORDING, CLIP = "speaker", "recording", "clip"
# A fold with more of the clips than this leaves too few to train on.
MAX_GROUP_PROPORTION = 0.5


class Grouping(NamedTuple):
    # SPEAKER, RECORDING or CLIP.
    unit: str
    # Each row's group, counting from 0.
    groups: np.ndarray

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1


def group_by_clip(clips: pd.DataFrame) -> Grouping:
    """Return clips, joined wherever they are identical or overlap."""
    return Grouping(CLIP, AudioSpans.from_table(clips).group_overlaps())


def group_by_recording(clips: pd.DataFrame) -> Grouping:
    """Return recordings. Where each file is one clip, or all clips are of one recording, return clips."""
    recordings = AudioSpans.from_table(clips).group_recordings()
    if recordings.any() and clips["file_id"].duplicated().any():
        return Grouping(RECORDING, recordings)
    return group_by_clip(clips)


def group_by_speaker(clips: pd.DataFrame) -> Grouping:
    """Return speakers, joined by the widest link that leaves enough groups: recording, overlap or identical audio."""
    spans = AudioSpans.from_table(clips)
    speakers = link_groups(pd.factorize(clips["speaker"], sort=True)[0], spans.digest_indices)
    max_group_size = max(MAX_GROUP_PROPORTION * len(clips), int(np.bincount(speakers).max()))
    for links in spans.group_recordings(), spans.group_overlaps():
        groups = link_groups(speakers, links)
        if groups.max() + 1 >= LEAST_GROUPS and np.bincount(groups).max() <= max_group_size:
            return Grouping(SPEAKER, groups)
    return Grouping(SPEAKER, speakers)


def choose_grouping(clips: pd.DataFrame, requested_unit: str | None, notes: list[str]) -> Grouping:
    """Return the groups from which folds are made. `requested_unit` is None unless an option demands one."""
    if requested_unit == CLIP:
        return group_by_clip(clips)
    if problem := find_speaker_problem(clips):
        if requested_unit == SPEAKER:
            raise ScbError(
                f"{problem}, so folds cannot keep speakers apart. Name them with --speaker-column or --pattern."
            )
        grouping = group_by_recording(clips)
        notes.append(f"{problem}, so folds are by {grouping.unit}, and scores will be higher than on new speakers.")
        return grouping
    by_speaker, by_recording = group_by_speaker(clips), group_by_recording(clips)
    split_recording_count = count_split_groups(AudioSpans.from_table(clips).group_recordings(), by_speaker.groups)
    if split_recording_count:
        conflict = "The speakers share so many recordings that folds cannot keep both apart"
        can_use_recordings = requested_unit is None and by_recording.unit == RECORDING
        if can_use_recordings and _needs_recording_folds(clips, by_speaker, by_recording):
            notes.append(f"{conflict}. Folds by speaker would leak the target or the audio, so folds are by recording.")
            return by_recording
        notes.append(f"{conflict}. Folds are by speaker, and divide {amount(split_recording_count, 'recordings')}.")
    _note_speaker_groups(clips, by_speaker.groups, notes)
    return by_speaker


def choose_resampling_groups(clips: pd.DataFrame) -> np.ndarray:
    """Return each row's group where there are no folds: by speaker if there are several, and else by recording."""
    return (group_by_speaker if clips["speaker"].nunique() > 1 else group_by_recording)(clips).groups


def find_speaker_problem(clips: pd.DataFrame) -> str | None:
    """Return why speakers cannot be kept apart, or None if they can."""
    speaker_count = clips["speaker"][clips["speaker"] != ""].nunique()
    if speaker_count >= 2:
        return None
    return "There is only one speaker" if speaker_count else "There is no speaker information"


def count_split_groups(groups: np.ndarray | pd.Series, partition: np.ndarray | pd.Series) -> int:
    """Return how many of `groups` have rows with different values in `partition`."""
    return int((pd.Series(np.asarray(partition)).groupby(np.asarray(groups)).nunique() > 1).sum())


def _needs_recording_folds(clips: pd.DataFrame, by_speaker: Grouping, by_recording: Grouping) -> bool:
    """Return whether the recording determines the target, or nearly every clip overlaps another speaker's."""
    speakers_per_overlap = pd.Series(by_speaker.groups).groupby(group_by_clip(clips).groups).transform("nunique")
    if len(np.unique(by_speaker.groups[speakers_per_overlap == 1])) < 2:
        return True
    targets = pd.DataFrame(target_of(clips).wanted_scores(clips))
    speaker_r_squared = _compute_adjusted_r_squared(targets, by_speaker)
    return _compute_adjusted_r_squared(targets, by_recording) > max(speaker_r_squared, CONFOUNDED)


def _compute_adjusted_r_squared(targets: pd.DataFrame, grouping: Grouping) -> float:
    """Return the proportion of the variance of `targets`, of shape (clip, output), that the groups explain."""
    residual_degrees = len(targets) - grouping.group_count
    if not residual_degrees:
        return 0.0
    residuals = targets - targets.groupby(grouping.groups).transform("mean")
    return float(1 - ((residuals**2).sum() / residual_degrees / targets.var()).mean())


def _note_speaker_groups(clips: pd.DataFrame, groups: np.ndarray, notes: list[str]) -> None:
    if unnamed_count := (clips["speaker"] == "").sum():
        notes.append(f"{unnamed_count} clips have no speaker, so they are kept in one fold.")
    if groups.max() + 1 < clips["speaker"].nunique():
        members = clips["speaker"].replace("", "unknown").groupby(groups).unique()
        listed = some_of(" and ".join(speakers) for speakers in members if len(speakers) > 1)
        notes.append(f"These speakers share a recording or identical audio, so they are kept in one fold: {listed}.")
