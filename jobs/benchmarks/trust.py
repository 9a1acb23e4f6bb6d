"""Whether confidence, statuses and speaker normalisation hold, on the training corpus and away from it."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile
from conversations import NOISES, VOICES
from harness import FOLDS, RAVDESS, SHARED, WORKERS, made, run_parts, scb, show
from material import PAPERS_MODEL, clips, listed, samples, store, trained
from scipy.signal import butter, fftconvolve, sosfilt

import scb_dask
from scb_dask.audio.clip import RATE
from scb_dask.labeling.choice import GUESS, Choice
from scb_dask.labeling.rows import OK
from scb_dask.method.blocks import InMemory
from scb_dask.method.row_layout import as_blocks
from scb_dask.method.speakers import SpeakerNormalised
from scb_dask.model.file import read_model
from scb_dask.model.prediction import predict
from scb_dask.targets.metrics import calibration

# The rules were derived on these. RAVDESS only checks them.
DEVELOPMENT = ("EmoDB", "CREMA-D", "BanglaSER")
CORPORA = {name: VOICES[name] for name in DEVELOPMENT} | {"RAVDESS": RAVDESS}
MOST_SPEAKERS = {"CREMA-D": 12, "BanglaSER": 18}
FOUR = ["anger", "happiness", "neutral", "sadness"]
CHANGES, CHANGED_CLIPS = ("noise", "room", "telephone"), 90
DEFAULT_MODEL = {"classifier": "joint", "top": "all", "weighting": "anova", "c": 30.0, "gamma": 0.3}
SPEAKERS_TRIED = 8


class Judged(NamedTuple):
    where: str
    classes: list[str]
    truth: np.ndarray
    # As `predict` gives them.
    table: np.ndarray


@cache
def _clips(name: str) -> pd.DataFrame:
    """A third of the speakers have each value of `third`."""
    rows = clips(CORPORA[name])
    if name in MOST_SPEAKERS:
        chosen = np.random.default_rng(0).choice(sorted(set(rows["speaker"])), MOST_SPEAKERS[name], replace=False)
        rows = rows[rows["speaker"].isin(chosen)]
    return rows.assign(third=pd.factorize(rows["speaker"], sort=True)[0] % 3).reset_index(drop=True)


def _changed(name: str, change: str) -> pd.DataFrame:
    """Some clips of the first third, as if recorded in another way."""
    rows = _clips(name).query("third == 0").sample(CHANGED_CLIPS, random_state=0)

    def make(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        random = np.random.default_rng(0)
        for index, uri in enumerate(rows["uri"]):
            signal = _recorded(samples(uri), change, random)
            soundfile.write(folder / f"{index}.wav", 0.7 * signal / np.abs(signal).max(), RATE)

    folder = made(f"trust-{name}-{change}", make)
    return rows.assign(uri=[str(folder / f"{index}.wav") for index in range(len(rows))])


def _recorded(signal: np.ndarray, change: str, random: np.random.Generator) -> np.ndarray:
    if change == "telephone":
        return sosfilt(butter(6, [300, 3400], "bandpass", fs=RATE, output="sos"), signal)
    if change == "room":
        echo = samples(str(random.choice(sorted(SHARED.glob("corpora/rooms/*.flac")))))
        return fftconvolve(signal, echo[: 3 * RATE // 4])[: len(signal)]
    noise = np.resize(samples(str(NOISES.parent / random.choice(pd.read_csv(NOISES)["file"]))), len(signal))
    return signal + noise / (noise.std() + 1e-6) * signal.std() * 10 ** (-random.uniform(5, 25) / 20)


def _loaded(scratch: Path, name: str, rows: pd.DataFrame, features: str, n: int) -> list[np.ndarray]:
    """X, the labels and the speakers."""
    table = listed(rows[["uri", "label", "speaker"]], scratch / "rows.csv")
    found = scb_dask.load_features(table, store(CORPORA[name])[1], features=features, n=n, overlap=0.4, quiet=True)
    return list(map(np.asarray, found[:3]))


def _judged(scratch: Path, features: str) -> Iterator[Judged]:
    """For a default model of two thirds of each corpus: the last third, as it is and changed, and the other corpora."""
    for home in DEVELOPMENT:
        training = _clips(home).query("third != 0").drop(columns="third")
        model = read_model(str(trained(scratch / "m.scb", CORPORA[home], "--features", features, rows=training)))
        tests = [("new speakers", home, _clips(home).query("third == 0"))]
        tests += [("new speakers, changed", home, _changed(home, change)) for change in CHANGES]
        for other in (name for name in DEVELOPMENT if name != home):
            tests += [("another corpus", other, _clips(other))]
            tests += [("another corpus, changed", other, _changed(other, change)) for change in CHANGES]
        for where, name, rows in tests:
            X, truth, _ = _loaded(scratch, name, rows, features, model.recipe.n)
            blocks = as_blocks(X, model.recipe.n, [len(model.feature_names[0])])
            yield Judged(where, model.classes, truth, predict(model, InMemory(blocks)))


def _figures(judged: Judged) -> dict[str, object]:
    """On another corpus, among the four emotions that all have."""
    choice = Choice(judged.classes, 0, {}, FOUR if judged.where.startswith("another") else None)
    is_known = np.isin(judged.truth, choice.classes)
    table, truth = judged.table[is_known], judged.truth[is_known]

    def decided(probabilities: np.ndarray, trust: np.ndarray) -> pd.DataFrame:
        pairs = zip(probabilities.tolist(), trust.tolist(), strict=True)
        return pd.DataFrame([choice.decide({"status": OK, "probabilities": own, "trust": t}) for own, t in pairs])

    rows, unfaded = decided(table["probabilities"], table["trust"]), decided(table["unadapted"], np.ones(len(table)))
    is_right, is_guess = rows["label"] == truth, rows["status"] == GUESS
    assert rows["label"].equals(unfaded["label"])
    return {
        "where": judged.where,
        "accuracy": is_right.mean(),
        "confidence": rows["confidence"].mean(),
        "unfaded": unfaded["confidence"].mean(),
        "miss": abs(rows["confidence"].mean() - is_right.mean()),
        "unfaded miss": abs(unfaded["confidence"].mean() - is_right.mean()),
        "unfamiliar": table["unfamiliar"].mean(),
        "guess": is_guess.mean(),
        "right if ok": (is_right & ~is_guess).mean(),
        "right if guess": (is_right & is_guess).mean(),
    }


def away(scratch: Path) -> None:
    """mean confidence against accuracy, and how often rows of each status are right, as means over the test sets"""
    for features in "IS10", "eGeMAPS", "whisper-tiny":
        means = pd.DataFrame(map(_figures, _judged(scratch, features))).groupby("where", sort=False).mean()
        means["right if ok"] /= 1 - means["guess"]
        means["right if guess"] /= means["guess"]
        print(means.rename_axis(features).round(2).to_string(), flush=True)


def at_home(scratch: Path) -> None:
    """models refitted without each of EmoBox's RAVDESS folds, scored on that fold"""
    rows, listing = clips(RAVDESS), pd.read_csv(FOLDS / "ravdess-emobox.csv")
    fold_of = {Path(name).stem: fold for name, fold in zip(listing["file"], listing["fold"], strict=True)}
    folds = rows["uri"].map(lambda uri: fold_of[Path(uri).stem])
    for name, options in ("the paper's model", PAPERS_MODEL), ("the default model", ()):
        parts = []
        for fold in folds.unique():
            model = trained(scratch / "m.scb", RAVDESS, *options, rows=rows[folds != fold])
            test = listed(rows[folds == fold], scratch / "test.csv")
            scb("score", model, test, "--out", scratch / "scored", *store(RAVDESS), *WORKERS)
            parts.append(pd.read_parquet(scratch / "scored/predictions.parquet"))
        table = pd.concat(parts)
        measured = calibration(pd.factorize(table["label"], sort=True)[0], table.filter(like="score_").to_numpy())
        show(f"{name}: expected calibration error", measured["calibration_error"], most=0.08)
        show(f"{name}: log loss", measured["log_loss"])


def _mixes(labels: np.ndarray, random: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    """Selections of one speaker's clips. A clip is repeated where the speaker has too few of an emotion."""

    def draw(is_wanted: np.ndarray, count: int) -> np.ndarray:
        return np.resize(random.permutation(np.flatnonzero(is_wanted)), count)

    emotions = np.unique(labels)
    yield "all clips", np.arange(len(labels))
    yield "14 of any", random.permutation(len(labels))[:14]
    other = random.choice(np.setdiff1d(emotions, ["neutral", "anger"]))
    for name, is_mood in ("neutral", labels == "neutral"), ("anger", labels == "anger"), ("other", labels == other):
        yield f"only {name}", draw(is_mood, 12)
        yield f"half {name}", np.r_[draw(is_mood, 12), draw(~is_mood, 12)]
        for count in 16, 40:
            yield f"mostly {name}", np.r_[draw(is_mood, count * 3 // 4), draw(~is_mood, count // 4)]
    for _ in range(2):
        yield "two emotions", np.concatenate([draw(labels == one, 10) for one in random.choice(emotions, 2, False)])


def _gains(training: list[np.ndarray], tests: dict[str, list[np.ndarray]], width: int) -> Iterator[tuple]:
    """For each test and mix, the points of accuracy over the plain model: as blended, and if always normalised."""
    model = scb_dask.SCBClassifier(1, **DEFAULT_MODEL, class_weight="balanced", widths=[width], speaker_norm=True)
    model.fit(*training)
    random = np.random.default_rng(0)
    for where, (X, labels, speakers) in tests.items():
        plain = model.classes_[model.plain_.classify([X[:, None]]).argmax(axis=1)]
        for speaker in random.permutation(np.unique(speakers))[:SPEAKERS_TRIED]:
            own = np.flatnonzero((speakers == speaker) & np.isin(labels, model.classes_))
            mixes, chosen = zip(*_mixes(labels[own], random), strict=True)
            rows, names = own[np.concatenate(chosen)], np.repeat(np.arange(len(mixes)), list(map(len, chosen)))
            standardised = SpeakerNormalised(InMemory([X[rows, None]]), names).take(np.arange(len(rows)))
            found = model.predict(X[rows], names), model.classes_[model.fitted_.classify(standardised).argmax(axis=1)]
            changes = [100.0 * (one == labels[rows]) - 100.0 * (plain == labels)[rows] for one in found]
            for number, mix in enumerate(mixes):
                yield where, mix, *(change[names == number].mean() for change in changes)


def speaker_norm(scratch: Path) -> None:
    """points of accuracy over no normalisation, for the default model on whole clips, by a speaker's mix of emotions"""
    for features in "IS10", "whisper-tiny":
        loaded = {name: _loaded(scratch, name, _clips(name), features, 1) for name in CORPORA}
        results = []
        for name, arrays in loaded.items():
            width, thirds = arrays[0].shape[1], pd.factorize(arrays[2], sort=True)[0] % 3
            for third in range(3):
                training, test = ([array[own] for array in arrays] for own in (thirds != third, thirds == third))
                results += _gains(training, {name: test}, width)
            if name in DEVELOPMENT:
                others = {f"{name[0]} to {other[0]}": test for other, test in loaded.items() if other != name}
                results += _gains(arrays, others, width)
        table = pd.DataFrame(results, columns=["where", "mix", "blended", "always"])
        is_across = table["where"].str.contains(" to ")
        pooled = table.assign(where=np.where(is_across, "across corpora", "within a corpus"))
        for shown, column in (table, "blended"), (table, "always"), (pooled, ["blended", "always"]):
            means = shown.pivot_table(column, "mix", "where", sort=False)
            print(f"{features}, {column}\n{means.round(1).to_string()}", flush=True)
        worst = pooled.groupby(["where", "mix"])["blended"].mean().min()
        show(f"{features}: the worst mix, within or across corpora", worst, least=-2)


if __name__ == "__main__":
    run_parts(away, at_home, speaker_norm)
