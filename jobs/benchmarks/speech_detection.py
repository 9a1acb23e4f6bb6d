"""Both errors of the speech detector: sounds that get a label, and utterances that lose theirs.

None of this audio is in the detector's training data.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from harness import EMODB, RAVDESS, SHARED, WORKERS, run_parts, scb, show
from material import clips, joined, listed, samples

from scb_dask.audio.clip import RATE, Clip
from scb_dask.audio.decode import read
from scb_dask.audio.speech import find_speech, has_speech

NOISE, NEMO = SHARED / "corpora/noise", SHARED / "corpora/nemo/clips.csv"
# ffmpeg filters. The whisper keeps each short window's magnitudes and randomises its phases.
VOICE_FILTERS = {
    "unchanged": "anull",
    "pitch x1.7": "rubberband=pitch=1.7",
    "whispered": "afftfilt=real='hypot(re,im)*cos(random(0)*6.283)':imag='hypot(re,im)*sin(random(1)*6.283)'"
    ":win_size=128:overlap=0.8,highpass=400",
    "telephone": "highpass=300,lowpass=3400,aresample=8000,aresample=16000",
}


def _filter_audio(signal: np.ndarray, audio_filter: str) -> np.ndarray:
    raw = ["-f", "f32le", "-ar", str(RATE), "-ac", "1"]
    command = ["ffmpeg", "-v", "error", *raw, "-i", "-", "-af", audio_filter, *raw, "-"]
    return np.frombuffer(subprocess.run(command, input=signal.tobytes(), capture_output=True, check=True).stdout, "f4")


def _measure_acceptance(signals: list[np.ndarray]) -> float:
    """Return the percentage of signals in which the detector finds speech."""
    return 100 * float(np.mean([has_speech(signal) for signal in signals]))


def decisions(scratch: Path) -> None:
    """the percentage of clips in which the detector finds speech"""
    signals = [samples(uri) for uri in clips(EMODB)["uri"][::3]]
    bounds = np.cumsum(list(map(len, signals)))[:-1]
    for name, audio_filter in VOICE_FILTERS.items():
        filtered = np.split(_filter_audio(np.concatenate(signals), audio_filter), bounds)
        show(f"EmoDB, {name}", _measure_acceptance(filtered), least=97)
    noises = [samples(str(path)) for path in sorted(NOISE.glob("audio/*"))]
    noisy = [
        signal + np.resize(noise, len(signal)) * signal.std() / noise.std() / 10 ** (5 / 20)
        for signal, noise in zip(signals, noises * 3, strict=False)
    ]
    show("EmoDB, recorded noise at 5 dB", _measure_acceptance(noisy), least=97)
    if directory := os.environ.get("SCB_MUSIC"):
        music = np.concatenate([samples(str(path)) for path in sorted(Path(directory).iterdir())])
        show("music, windows of 4 s", _measure_acceptance(np.array_split(music, len(music) // (4 * RATE))), most=5)
    if directory := os.environ.get("SCB_ESC50"):
        table = pd.read_csv(f"{directory}/meta/esc50.csv").query("~esc10 and fold <= 2")
        table["accepted"] = [100 * has_speech(samples(f"{directory}/audio/{name}")) for name in table["filename"]]
        show("ESC-50's 40 other classes", table["accepted"].mean())
        print(table.groupby("category")["accepted"].mean().loc[lambda percent: percent > 0].round().to_dict())


def commands(scratch: Path) -> None:
    """the percentage of clips that get a label from `scb label general`"""

    def label_input(source: Path) -> pd.DataFrame:
        scb("label", "general", source, "--out", out := scratch / f"{source.stem}.parquet", *WORKERS)
        return pd.read_parquet(out)

    show("noise", 100 * label_input(NOISE / "audio")["label"].notna().mean(), most=5)
    for name, corpus in {"RAVDESS": RAVDESS, "nEMO": NEMO}.items():
        rows = clips(corpus).sample(frac=1, random_state=0)
        is_labelled = label_input(listed(rows, scratch / f"{name}-clips.csv"))["label"].notna().to_numpy()
        times = joined(scratch / f"{name}.wav", rows["uri"])
        starts, ends = label_input(scratch / f"{name}.wav").dropna(subset="label")[["start", "end"]].to_numpy().T
        overlap = np.minimum(ends, times[["end"]].to_numpy()) - np.maximum(starts, times[["start"]].to_numpy())
        # More than a neighbour's margin can reach into a clip.
        is_covered = overlap.clip(0).sum(axis=1) > 0.7
        for emotion in sorted(set(rows["label"])):
            has_emotion = (rows["label"] == emotion).to_numpy()
            show(f"{name}, {emotion}: single files", 100 * is_labelled[has_emotion].mean(), least=99)
            show(f"{name}, {emotion}: joined", 100 * is_covered[has_emotion].mean(), least=99)


def calls(scratch: Path) -> None:
    """the percentage of turns that get a segment, among Harper Valley's held-out speakers in its first 300 calls"""
    directory, turns = Path(os.environ["SCB_HARPER_VALLEY"], "data"), []
    for path in sorted(directory.glob("transcript/*.json"))[:300]:
        metadata = json.loads((directory / "metadata" / path.name).read_bytes())
        for role, table in pd.read_json(path).groupby("speaker_role"):
            if metadata[role]["speaker_id"] % 4 == 0:
                signal = read(Clip(f"{directory}/audio/{role}/{path.stem}.wav"), limit=600).signal
                starts, ends = 1000 * np.reshape(find_speech(signal), (-1, 2)).T
                onsets, durations = table[["start_ms"]].to_numpy(), table[["duration_ms"]].to_numpy()
                overlap_ms = np.minimum(ends, onsets + durations) - np.maximum(starts, onsets)
                turns.append(table.assign(is_detected=(overlap_ms > 100).any(axis=1)))
    table = pd.concat(turns)
    for name, pattern in {"with words": r"\w.*", "of one word": r"\w+", "marked as noise": r"\[noise]"}.items():
        show(f"turns {name}", 100 * table["is_detected"][table["human_transcript"].str.fullmatch(pattern)].mean())


if __name__ == "__main__":
    run_parts(decisions, calls, commands)
