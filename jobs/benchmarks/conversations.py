"""Conversations of two speakers, built from a corpus's clips, and how well segments follow their turns."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd
import soundfile
import soxr
from harness import CREMA_D, EMODB, SHARED
from material import clips, samples
from scipy.signal import butter, fftconvolve, sosfilt

from scb_dask.audio.clip import RATE, Seconds

READ_SPEECH, NOISES = SHARED / "corpora/read-speech/clips.csv", SHARED / "corpora/noise/clips.csv"
VOICES = {
    "CREMA-D": CREMA_D,
    "BanglaSER": SHARED / "corpora/banglaser/clips.csv",
    "EmoDB": EMODB,
    "read speech": READ_SPEECH,
}
CONDITIONS = ("clean", "noise", "room", "telephone")
STEADY_NOISES = ("rain", "sea_waves", "helicopter", "fire_crackling")
LENGTH: Seconds = 100.0
STEP = RATE // 100
# A segment holds a speaker who talks for longer than this in it.
PRESENT: Seconds = 0.5

# Samples, speaker and label.
type Turn = tuple[np.ndarray, str, str]


@cache
def voices(name: str) -> pd.DataFrame:
    if VOICES[name] != READ_SPEECH:
        return clips(VOICES[name])
    rows = pd.read_csv(READ_SPEECH)
    return rows.assign(uri=[str(READ_SPEECH.parent / file) for file in rows["file"]], label="read")


def conversations(name: str, seed: int) -> Iterator[tuple[str, np.ndarray, pd.DataFrame]]:
    """One in each condition, with each utterance's start, end, speaker and label."""
    rows, random = voices(name), np.random.default_rng([seed, list(VOICES).index(name)])
    for condition in CONDITIONS:
        speakers = random.permutation(rows["speaker"].unique())
        signal, truth = _talk([_turns(rows, seat, random) for seat in np.array_split(speakers, 2)], random)
        yield condition, _recorded(signal, condition, random), truth


def _turns(rows: pd.DataFrame, speakers: np.ndarray, random: np.random.Generator) -> Iterator[Turn]:
    """One side of a conversation. A speaker who runs out of clips gives way to the next."""
    for speaker in speakers:
        own = rows[rows["speaker"] == speaker].sample(frac=1, random_state=random)
        # All speakers are about equally loud, which is the hard case.
        level = np.median([_trimmed(uri).std() for uri in own["uri"][:6]])
        yield from ((_trimmed(clip.uri) / level, str(speaker), clip.label) for clip in own.itertuples())


def _talk(sides: list[Iterator[Turn]], random: np.random.Generator) -> tuple[np.ndarray, pd.DataFrame]:
    signal, truth, start, turn = np.zeros(round((LENGTH + 60) * RATE)), [], 1.0, 0
    while start < LENGTH:
        voice, speaker, label = next(sides[turn])
        signal[round(start * RATE) :][: len(voice)] += voice
        truth.append((start, end := start + len(voice) / RATE, speaker, label))
        # Half the gaps are under 0.25 s, one in six is an overlap, and a few last 2 s.
        gap = min(random.lognormal(np.log(0.5), 0.7) - 0.25, 2)
        if random.random() < 0.75:
            start, turn = end + gap, 1 - turn
        else:
            start = end + max(gap, 0.2)
    return signal[: round((end + 1) * RATE)], pd.DataFrame(truth, columns=["start", "end", "speaker", "label"])


def _trimmed(uri: str) -> np.ndarray:
    """To the sound that stands out from the clip's own background, so that a gap is as short as it is said to be."""
    signal = samples(uri) - samples(uri).mean()
    levels = signal[: len(signal) // STEP * STEP].reshape(-1, STEP).std(axis=1)
    least = np.clip(3 * np.quantile(levels, 0.1), 0.03 * levels.max(), 0.15 * levels.max())
    sustained = np.flatnonzero(np.convolve(levels >= least, np.ones(5), "same") >= 3)
    return signal[sustained[0] * STEP : (sustained[-1] + 1) * STEP] if len(sustained) else signal


def _recorded(signal: np.ndarray, condition: str, random: np.random.Generator) -> np.ndarray:
    if condition == "room":
        echo, rate = soundfile.read(random.choice(sorted(SHARED.glob("corpora/rooms/*.flac"))), always_2d=True)
        echo = soxr.resample(echo[:, 0], rate, RATE)
        signal = fftconvolve(signal, echo[np.abs(echo).argmax() :])[: len(signal)]
    background, decibels = sosfilt(butter(1, 800, fs=RATE, output="sos"), random.normal(size=len(signal))), 30
    if condition == "noise":
        file = random.choice(pd.read_csv(NOISES).query("label in @STEADY_NOISES")["file"])
        background, decibels = np.resize(samples(str(NOISES.parent / file)), len(signal)), 12
    signal = signal + background * signal.std() / background.std() * 10 ** (-decibels / 20)
    if condition == "telephone":
        signal = sosfilt(butter(4, [300, 3400], "bandpass", fs=RATE, output="sos"), signal)
    return (0.7 * signal / np.abs(signal).max()).astype(np.float32)


def judged(times: np.ndarray, truth: pd.DataFrame, **facts: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each segment's length and whether it holds two speakers; each utterance's length and the seconds covered."""
    starts, ends = np.reshape(times, (-1, 2)).T
    shared = np.minimum(ends[:, None], truth["end"].to_numpy()) - np.maximum(starts[:, None], truth["start"].to_numpy())
    shared = shared.clip(min=0)
    by_speaker = shared @ pd.get_dummies(truth["speaker"]).to_numpy()
    segments = pd.DataFrame(
        {"seconds": ends - starts, "speech": shared.sum(axis=1), "mixed": (by_speaker > PRESENT).sum(axis=1) > 1}
    )
    utterances = truth.assign(seconds=truth["end"] - truth["start"], covered=shared.sum(axis=0))
    return segments.assign(**facts), utterances.assign(**facts)
