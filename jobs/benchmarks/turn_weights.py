"""Fit the weights in scb_dask/audio/turns.py, on conversations built from CREMA-D, BanglaSER, EmoDB and read speech."""

import numpy as np
import pandas as pd
from conversations import VOICES, conversations
from sklearn.linear_model import LogisticRegression

from scb_dask.audio.hearing import FRAME_SECONDS, Frames, analyse_frames
from scb_dask.audio.speech import find_speech_regions
from scb_dask.audio.turns import SHORTEST_TURN, Cues, find_dips

# labeling_quality.py measures on other seeds.
SEEDS = range(4)
# A dip this close to a gap between utterances belongs to it, in seconds.
NEAR = 0.2
# Acted sentences are short and seldom hold a pause. Without more weight on read ones, every pause would be cut.
READ_SPEECH_WEIGHT = 4


def examples(frames: Frames, truth: pd.DataFrame) -> pd.DataFrame:
    """The cues of each dip that could be cut, and whether the speaker or the emotion changes at it."""
    if not (stretches := find_speech_regions(frames.probability)):
        return pd.DataFrame()
    dips, cues = find_dips(frames, stretches)
    times, changes = (dips + 0.5) * FRAME_SECONDS, np.zeros(len(dips))
    for before, after in zip(truth.itertuples(), truth[1:].itertuples(), strict=False):
        first, last = sorted([before.end, after.start])
        near = np.flatnonzero((times > first - NEAR) & (times < last + NEAR))
        # A gap's other dips teach nothing, nor does one between two sentences that are alike.
        changes[near] = np.nan
        if len(near) and (before.speaker, before.label) != (after.speaker, after.label):
            changes[near[frames.level[dips[near]].argmin()]] = 1
    from_edge = np.abs(dips[:, None] - np.ravel(stretches)).min(axis=1) * FRAME_SECONDS
    weight = READ_SPEECH_WEIGHT if (truth["label"] == "read").all() else 1
    return pd.DataFrame(cues._asdict()).assign(change=changes, weight=weight)[from_edge >= SHORTEST_TURN].dropna()


def fitted(table: pd.DataFrame) -> tuple[dict[str, float], float]:
    cues = table.drop(columns=["change", "weight"])
    model = LogisticRegression(solver="newton-cholesky").fit(cues, table["change"], table["weight"])
    return dict(zip(cues, model.coef_[0].round(3).tolist(), strict=True)), round(float(model.intercept_[0]), 3)


if __name__ == "__main__":
    talks = (talk for name in VOICES for seed in SEEDS for talk in conversations(name, seed))
    weights, bias = fitted(pd.concat(examples(analyse_frames(signal), truth) for _, signal, truth in talks))
    print(f"WEIGHTS = {Cues(**weights)}\nBIAS = {bias}")
