"""Read the three training corpora, as scb itself decodes and prepares audio."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from speech import CLASSES, Speech

from scb_dask.audio.decode import read
from scb_dask.audio.prepare import prepare
from scb_dask.corpus.load import clips_of, load_corpus
from scb_dask.errors import UnusableAudio
from scb_dask.settings import CorpusSettings

TABLE = "clips.csv"
VOTES = [f"votes_{name}" for name in CLASSES]


def read_corpora(folders: Mapping[str, Path]) -> pd.DataFrame:
    """A row for each usable clip, of any emotion."""
    return pd.concat([_read(folder).assign(corpus=name) for name, folder in folders.items()], ignore_index=True)


def as_speech(clips: pd.DataFrame) -> Speech:
    clips = clips[clips["label"].isin(CLASSES)]
    labels = clips["label"].map(CLASSES.index).to_numpy()
    votes = clips.reindex(columns=VOTES).to_numpy(float)
    votes = np.where(np.isnan(votes), np.eye(len(CLASSES))[labels], votes)
    names = (clips[column].to_numpy(str) for column in ("corpus", "speaker"))
    return Speech(clips["signal"].to_numpy(), *names, labels, votes / votes.sum(axis=1, keepdims=True))


def _read(folder: Path) -> pd.DataFrame:
    has_table = (folder / TABLE).exists()
    table = load_corpus(CorpusSettings.parse({"corpus": folder / TABLE if has_table else folder})).table
    table = table[["file", "uri", "start", "end", "channel", "track", "label", "speaker"]]
    if has_table:
        table = table.merge(pd.read_csv(folder / TABLE).filter(["file", *VOTES]), on="file", validate="1:1")
    rows = []
    for row, clip in zip(table.to_dict("records"), clips_of(table), strict=True):
        try:
            audio = read(clip).check()
        except UnusableAudio:
            continue
        rows.append(row | {"seconds": audio.seconds, "digest": audio.digest, "signal": prepare(audio.signal)})
    return pd.DataFrame(rows)
