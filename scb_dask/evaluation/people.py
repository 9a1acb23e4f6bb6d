"""One decision for each speaker, from all their clips."""

import numpy as np
import pandas as pd

from scb_dask.corpus.spelling import brief
from scb_dask.errors import ScbError, amount, some_of
from scb_dask.targets.protocol import VALUE

# With fewer clips for each speaker, a target may be constant within speakers by chance, and nothing is gained.
LEAST_MEAN_CLIPS = 2


def pool(scores: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The mean of each owner's scores, in the owners' order. The clips are the last axis but one."""
    order = np.argsort(owners, kind="stable")
    _, firsts, counts = np.unique(owners[order], return_index=True, return_counts=True)
    return np.add.reduceat(scores[..., order, :], firsts, axis=-2, dtype=np.float64) / counts[:, None]


def owners_of(clips: pd.DataFrame) -> np.ndarray:
    """Each clip's speaker, counting from 0."""
    return pd.factorize(clips["speaker"])[0]


def first_clips(owners: np.ndarray) -> np.ndarray:
    return np.unique(owners, return_index=True)[1]


def require_one_target_each(clips: pd.DataFrame) -> None:
    if len(unnamed := clips["file"][clips["speaker"] == ""]):
        raise ScbError(
            f"A decision for each speaker needs every clip's speaker, and there is none for "
            f"{amount(len(unnamed), 'clips')}: {some_of(unnamed, 3)}. Name them with --speaker-column or --pattern."
        )
    if len(mixed := _speakers_who_vary(clips)):
        own = clips[clips["speaker"] == mixed[0]].drop_duplicates(_target_columns(clips))
        shown = " and ".join(f"'{brief(row.label)}' for {row.file}" for row in own[:2].itertuples())
        raise ScbError(
            f"A decision for each speaker needs one target for each, and '{brief(mixed[0])}' has {shown}. "
            "Correct the table, or decide for each clip."
        )


def is_of_speakers(clips: pd.DataFrame) -> bool:
    """Whether the target never varies within a speaker."""
    known = clips[clips["speaker"] != ""]
    speakers = known["speaker"].nunique()
    return speakers > 1 and len(known) >= LEAST_MEAN_CLIPS * speakers and not len(_speakers_who_vary(known))


def _target_columns(clips: pd.DataFrame) -> list[str]:
    return [name for name in clips.columns if name.startswith(VALUE)] or ["label"]


def _speakers_who_vary(clips: pd.DataFrame) -> pd.Index:
    varies = (clips.groupby("speaker", sort=False)[_target_columns(clips)].nunique() > 1).any(axis=1)
    return varies.index[varies]
