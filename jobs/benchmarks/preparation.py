"""Whether the same voice gets the same label, what preparation costs, and what augmentation gains.

`SCB_MODEL` names a model file, or `general`, for `invariance` to test in place of the default IS10 models.
"""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from accuracy import PROTOCOLS
from harness import EMODB, SHARED, WORKERS, made, run_parts, scb, show, summary
from material import CORPORA, clips, listed, samples, store, trained

from scb_dask.audio import effects
from scb_dask.audio.clip import FULL_SCALE, RATE
from scb_dask.audio.prepare import find_utterance
from scb_dask.corpus.folders import list_audio

type Change = Callable[[np.ndarray, np.random.Generator], np.ndarray]

TESTED_CLIPS = 300
QUIETER = 10 ** (-16 / 20)
OFFSET = 0.02


def in_silence(signal: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return np.pad(signal, random.integers(RATE // 4, 2 * RATE, 2))


def in_room_noise(signal: np.ndarray, random: np.random.Generator) -> np.ndarray:
    before, after = random.normal(0, find_utterance(signal).level / 100, (2, RATE))
    return np.concatenate([before[random.integers(RATE // 2) :], signal, after])


# name -> the change, how the file is saved, and the least share of labels that must stay
SAME_VOICE: dict[str, tuple[Change, str, int | None]] = {
    "added silence": (in_silence, "PCM_16", 95),
    "16 dB less": (lambda signal, _: signal * QUIETER, "FLOAT", 95),
    "16 dB less, in 16 bits": (lambda signal, _: signal * QUIETER, "PCM_16", 95),
    "a DC offset": (lambda signal, _: signal + OFFSET, "PCM_16", 95),
    "all three, in 16 bits": (lambda signal, random: in_silence(signal * QUIETER, random) + OFFSET, "PCM_16", 95),
    "noise around it, 40 dB down": (in_room_noise, "PCM_16", None),
}


@cache
def sounds(name: str) -> list[np.ndarray]:
    folder = SHARED / "corpora" / name
    return [np.trim_zeros(samples(str(folder / path))) for path in list_audio(str(folder))]


def in_noise(signal: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return effects.with_noise(signal, sounds("noise")[random.integers(len(sounds("noise")))], 15)


def in_room(signal: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return effects.in_room(signal, sounds("rooms")[random.integers(len(sounds("rooms")))])


CONDITIONS: dict[str, Change] = {
    "as recorded": lambda signal, _: signal,
    "noise at 15 dB": in_noise,
    "a room": in_room,
    "a noisy room": lambda signal, random: in_noise(in_room(signal, random), random),
    "the telephone band": lambda signal, _: effects.telephone(signal),
    "Opus at 8 kbps": lambda signal, _: effects.through_codec(signal, "opus"),
}


def changed(name: str, uris: pd.Series, change: Change, subtype: str = "PCM_16") -> pd.Series:
    """The paths of the changed clips."""

    def make(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for index, uri in uris.items():
            signal = change(samples(uri), np.random.default_rng(index)).clip(-1, FULL_SCALE)
            # libsndfile's own conversion would alter samples that the change has not.
            exact = np.rint(signal * 32768).astype(np.int16) if subtype == "PCM_16" else signal
            soundfile.write(folder / f"{index}.wav", exact, RATE, subtype)

    folder = made(name.replace(",", "").replace(" ", "-"), make)
    return pd.Series([str(folder / f"{index}.wav") for index in uris.index], uris.index)


def labels_of(model: object, groups: dict[str, pd.Series], scratch: Path) -> pd.DataFrame:
    """A column of labels for each group of files. A clip that gets none has ""."""
    uris = pd.concat(groups)
    table = listed(uris.to_frame("uri"), scratch / "inputs.csv")
    scb("label", model, table, "--out", scratch / "labels.csv", *WORKERS)
    labels = pd.read_csv(scratch / "labels.csv").set_index("file")["label"].fillna("")
    return uris.map(labels).unstack(0)


def invariance(scratch: Path) -> None:
    """labels that stay the same, on clips of speakers that the model has not heard"""
    for name, corpus in CORPORA.items():
        rows = clips(corpus)
        is_tested = rows["speaker"].isin(sorted(set(rows["speaker"]))[::3])
        model = os.environ.get("SCB_MODEL") or trained(scratch / "model.scb", corpus, rows=rows[~is_tested])
        uris = rows["uri"][is_tested].sample(frac=1, random_state=0)[:TESTED_CLIPS]
        groups = {title: changed(f"{name} {title}", uris, *how) for title, (*how, _) in SAME_VOICE.items()}
        labels = labels_of(model, groups | {"original": uris}, scratch)
        for title, (_, _, least) in SAME_VOICE.items():
            unchanged = 100 * (labels[title] == labels["original"]).mean()
            show(f"{name}, {len(uris)} clips, {title}: labels unchanged, %", unchanged, least=least)


def cost(scratch: Path) -> None:
    """the default IS10 search's estimate, with and without preparation"""
    losses = []
    for name, corpus in CORPORA.items():
        uar = {}
        for kind in "none", "full":
            options = ["--folds", PROTOCOLS[name], "--prepare", kind]
            scb("search", corpus, "--out", scratch, *store(corpus), *options, *WORKERS)
            uar[kind] = 100 * summary(scratch)["estimate"]["uar"]
            show(f"{name}, --prepare {kind}: UAR, %", uar[kind])
        losses.append(uar["none"] - uar["full"])
    show("points that preparation loses on average", sum(losses) / len(losses), most=1.5)


def augmentation(scratch: Path) -> None:
    """train's default model on half of EmoDB's speakers, tested on the others in real noise and rooms, and back"""
    rows = clips(EMODB)
    groups = {title: changed(f"EmoDB {title}", rows["uri"], change) for title, change in CONDITIONS.items()}
    in_first_half = rows["speaker"].isin(sorted(set(rows["speaker"]))[::2])
    for options in [], ["--augment", "all"]:
        halves = []
        for is_tested in in_first_half, ~in_first_half:
            model = trained(scratch / "model.scb", EMODB, *options, rows=rows[~is_tested])
            halves.append(labels_of(model, {title: uris[is_tested] for title, uris in groups.items()}, scratch))
        labels = pd.concat(halves).sort_index()
        for title in CONDITIONS:
            uar = 100 * (labels[title] == rows["label"]).groupby(rows["label"]).mean().mean()
            show(f"{' '.join(options) or 'no augmentation'}, {title}: UAR, %", uar)


if __name__ == "__main__":
    run_parts(invariance, cost, augmentation)
