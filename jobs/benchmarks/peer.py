"""Side by side with Nkululeko. NKULULEKO_PYTHON names the Python of a separate environment that has it."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from general import FOUR, NEMO
from harness import AS_IT_IS, CORES, EMODB, RAVDESS, WORKERS, run_parts, scb, show, timed
from material import clips, listed, samples

from scb_dask.audio.clip import RATE

EXPERIMENT = """
[EXP]
root = {folder}
name = experiment
res_name = result
save = True
[DATA]
databases = ['emodb']
emodb = {table}
emodb.type = csv
emodb.audio_path = /
emodb.split_strategy = speaker_split
target = emotion
[FEATS]
type = ['{extractor}']
set = eGeMAPSv02
scale = standard
[MODEL]
type = svm
n_jobs = {cores}
save = True
"""
ACROSS = """
[EXP]
root = {folder}
name = {extractor}
[DATA]
databases = ['training', 'test']
training = {training}
training.type = csv
training.audio_path = /
training.split_strategy = train
test = {test}
test.type = csv
test.audio_path = /
test.split_strategy = test
target = label
[FEATS]
type = ['{extractor}']
set = eGeMAPSv02
scale = standard
[MODEL]
type = svm
"""
RUNS = 2
CLIPS_PER_CLASS = 40


def nkululeko(scratch: Path) -> None:
    """eGeMAPS and an SVM on EmoDB's whole clips, with no cache: the better of two"""
    table, runs = listed(clips(EMODB).rename(columns={"label": "emotion"}), scratch / "emodb.csv"), []
    python, recipe = os.environ["NKULULEKO_PYTHON"], ["--features", "eGeMAPS", "--n", 1, "--classifier", "svm"]
    for index in range(RUNS):
        (folder := scratch / str(index)).mkdir()
        os.chdir(folder)
        # Its training and its labeling know openSMILE by different names.
        for name, extractor in ("train.ini", "os"), ("label.ini", "opensmile"):
            Path(name).write_text(EXPERIMENT.format(folder=folder, table=table, cores=CORES, extractor=extractor))
        predict = ["--type", "model", "--folder", EMODB, "--outfile", "theirs.csv"]
        runs.append(
            {
                "Nkululeko, training": timed(python, "-m", "nkululeko.nkululeko", "--config", "train.ini"),
                "scb, training": scb("train", table, "--out", "model.scb", *recipe, *AS_IT_IS, *WORKERS),
                "Nkululeko, labeling": timed(python, "-m", "nkululeko.predict", "--config", "label.ini", *predict),
                "scb, labeling": scb("label", "model.scb", EMODB, "--out", "ours.csv", *WORKERS),
            }
        )
        assert pd.read_csv("theirs.csv")["predicted"].count() == pd.read_csv("ours.csv")["label"].count()
    best = {name: min(run[name].seconds for run in runs) for name in runs[0]}
    for name, seconds in best.items():
        show(f"{name}, s", seconds)
    for step, least in ("training", 1), ("labeling", 2):
        show(f"{step}, times faster", best[f"Nkululeko, {step}"] / best[f"scb, {step}"], least=least)


def across_corpora(scratch: Path) -> None:
    """learn four emotions from EmoDB, and label RAVDESS and nEMO: UAR, with each tool's own SVM or default model"""
    four = {name: rows[rows["label"].isin(FOUR)] for name, rows in map(_named, (EMODB, RAVDESS, NEMO))}
    training = listed(four.pop("emodb"), scratch / "training.csv")
    tested = pd.concat([rows.groupby("label").sample(CLIPS_PER_CLASS, random_state=0) for rows in four.values()])
    corpora = np.repeat(list(four), CLIPS_PER_CLASS * len(FOUR))
    # Nkululeko needs further programs to read Opus.
    copies = [str(scratch / f"{index}.wav") for index in range(len(tested))]
    for uri, copy in zip(tested["uri"], copies, strict=True):
        soundfile.write(copy, samples(uri), RATE)
    tested["uri"] = copies
    test = listed(tested.assign(speaker=corpora + tested["speaker"]), scratch / "test.csv")

    def report(name: str, predicted: pd.Series) -> None:
        """`predicted` is indexed by file."""
        is_right = predicted.reindex(tested["uri"]).to_numpy() == tested["label"].to_numpy()
        for corpus in four:
            show(f"{name}, on {corpus}: UAR, %", 100 * is_right[corpora == corpus].mean())

    os.chdir(scratch)
    for name, extractor in ("eGeMAPS", "os"), ("whisper-tiny", "whisper-tiny"):
        Path("across.ini").write_text(ACROSS.format(folder=scratch, training=training, test=test, extractor=extractor))
        timed(os.environ["NKULULEKO_PYTHON"], "-m", "nkululeko.nkululeko", "--config", "across.ini")
        (predictions,) = Path(extractor, "results").rglob("pred_*.csv")
        report(f"Nkululeko, {name}", pd.read_csv(predictions, index_col="file")["predicted"])
        scb("train", training, "--out", f"{name}.scb", "--features", name, *WORKERS)
    for model in "eGeMAPS.scb", "whisper-tiny.scb", "general":
        scb("label", model, test, "--out", f"{model}.csv", "--keep-labels", ",".join(FOUR), *WORKERS)
        report(f"scb, {model.removesuffix('.scb')}", pd.read_csv(f"{model}.csv", index_col="file")["label"])


def _named(corpus: Path) -> tuple[str, pd.DataFrame]:
    return (corpus.parent if corpus.suffix else corpus).name, clips(corpus)


if __name__ == "__main__":
    run_parts(nkululeko, across_corpora)
