"""A corpus of ordinary size, numbers, raters, people and mislabelled clips. docs/results.md has the figures."""

from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client
from harness import (
    AS_IT_IS,
    CORES,
    CREMA_D,
    EMODB,
    RAVDESS,
    WORKERS,
    first_release,
    run_parts,
    scb,
    show,
    summary,
)
from material import clips, listed, store
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import scb_dask

TINY = ("--features", "whisper-tiny")
INTENSITY = "rated_intensity"
TRIALS, TRIAL_SPEAKERS, TRIAL_CLIPS = 50, 40, 6
FLIPPED_SHARE = 0.05


def _search(corpus: Path, out: Path, *options: object, features_of: Path = CREMA_D) -> tuple[dict, float]:
    seconds = scb("search", corpus, "--out", out, *store(features_of), *options, *WORKERS).seconds
    return summary(out), seconds


def _against_the_first_release(scratch: Path, corpus: Path) -> None:
    """Both read the same features, which the first release extracts. It needs transformers and beautifulsoup4."""
    common = corpus, *TINY, "--store", scratch / "store.zarr", *WORKERS
    first_release("extract", *common)
    before = first_release("search", *common, "--out", scratch / "before").seconds
    scb("extract", *common, "--precision", "float32", *AS_IT_IS)
    now = scb("search", *common, "--out", scratch / "now", "--precision", "float32", *AS_IT_IS).seconds
    then, uar = (100 * summary(scratch / name)["estimate"]["uar"] for name in ("before", "now"))
    show(f"{before:.0f} s against {now:.0f} s, times as fast", before / now)
    show(f"estimated UAR {then:.1f} against {uar:.1f}, points lost", then - uar, most=1)


def ravdess_speed(scratch: Path) -> None:
    """the default search with whisper-tiny on RAVDESS, from the store, against the first release's"""
    _against_the_first_release(scratch, RAVDESS)


def crema_d_speed(scratch: Path) -> None:
    """the same on CREMA-D, which takes the first release a quarter of an hour"""
    _against_the_first_release(scratch, CREMA_D)


def shuffled(scratch: Path) -> None:
    """the default search on RAVDESS with shuffled labels"""
    rows = clips(RAVDESS)
    table = listed(rows.assign(label=np.random.default_rng(0).permutation(rows["label"])), scratch / "shuffled.csv")
    found, chance = _search(table, scratch / "run", *TINY, features_of=RAVDESS)[0], 100 / rows["label"].nunique()
    low, high = (100 * bound for bound in found["estimate"]["uar_interval"])
    show("estimated UAR, %", 100 * found["estimate"]["uar"])
    show("its lower bound", low, most=chance)
    show("its upper bound", high, least=chance)


def _ccc(truth: np.ndarray, predicted: np.ndarray) -> float:
    spread = truth.var() + predicted.var() + (truth.mean() - predicted.mean()) ** 2
    return 2 * np.cov(truth, predicted, bias=True)[0, 1] / spread


def _plain_svr(run: Path) -> float:
    """The CCC of an SVR on eGeMAPS in the run's folds, with C tuned within each."""
    data = scb_dask.load_features(CREMA_D, store(CREMA_D)[1], features="eGeMAPS", n=1, prepare="none", quiet=True)
    folds = pd.read_parquet(run / "predictions.parquet").groupby("file")["fold"].first()
    names = data.clips["file"]
    used = names.isin(folds.index).to_numpy()
    X, speakers, folds = data.X[used], np.asarray(data.speakers)[used], names[used].map(folds).to_numpy()
    truth = names[used].map(pd.read_csv(CREMA_D).set_index("file")[INTENSITY]).to_numpy()
    truth, predicted = (truth - truth.mean()) / truth.std(), np.zeros(len(truth))
    for fold in np.unique(folds):
        tuned = GridSearchCV(
            make_pipeline(StandardScaler(), SVR()),
            {"svr__C": [0.3, 1, 3]},
            scoring=lambda model, rows, values: _ccc(values, model.predict(rows)),
            cv=GroupKFold(3),
            n_jobs=-1,
        )
        tuned.fit(X[folds != fold], truth[folds != fold], groups=speakers[folds != fold])
        predicted[folds == fold] = tuned.predict(X[folds == fold])
    return _ccc(truth, predicted)


def intensity(scratch: Path) -> None:
    """CREMA-D's rated intensity on speakers never heard, by the default search"""
    reached, seconds = {}, {}
    for features in "IS10", "whisper-small":
        scb("extract", CREMA_D, *store(CREMA_D), "--features", features, *WORKERS)
        found, seconds[features] = _search(CREMA_D, scratch / features, "--features", features, "--target", INTENSITY)
        reached[features] = found["estimate"]["ccc"]
        show(f"{features}: CCC, in {np.round(found['estimate']['ccc_interval'], 3)}", reached[features])
    show("a plain SVR on eGeMAPS: CCC", plain := _plain_svr(scratch / "IS10"))
    show("the better one's lead", max(reached.values()) - plain, least=0.02)
    for_classes = _search(CREMA_D, scratch / "classes")[1]
    show(f"IS10: times as long as {for_classes:.0f} s for classes", seconds["IS10"] / for_classes, most=1.5)


def _chosen_predictions(run: Path) -> pd.DataFrame:
    rows = pd.read_parquet(run / "predictions.parquet")
    return rows[rows["candidate"] == summary(run)["best"]["candidate"]].set_index("file")


def votes(scratch: Path) -> None:
    """the majority of CREMA-D's listeners, predicted by models of their votes and of the acted label"""
    options = *TINY, "--classifier", "ridge", "--n", 1
    found = _search(CREMA_D, scratch / "votes", *options, "--votes", "votes_*", "--by", "sex,age")[0]
    voted = _chosen_predictions(scratch / "votes")
    # A fold table must list the clips that turn out to be unusable too.
    voted["fold"].reindex(pd.read_csv(CREMA_D)["file"]).ffill().to_csv(scratch / "folds.csv")
    _search(CREMA_D, scratch / "acted", *options, "--folds", scratch / "folds.csv")
    acted = _chosen_predictions(scratch / "acted").reindex(voted.index)
    is_right = pd.DataFrame({"acted": acted["predicted"], "votes": voted["predicted"]}).eq(voted["label"], axis=0)
    (raters,) = found["raters"]
    show("Krippendorff's alpha", raters["alpha"])
    for measure, scores in ("accuracy", is_right.mean()), ("uar", is_right.groupby(voted["label"]).mean().mean()):
        show(f"{measure}, %: trained on the acted label", 100 * scores["acted"])
        show(f"{measure}, %: trained on the votes", 100 * scores["votes"], least=100 * scores["acted"])
        show(f"{measure}, %: one listener against the others", single := 100 * raters["single_rater"][measure])
        show(f"{measure}, %: the model against those others", 100 * raters["model"][measure], least=single)
    equal = _search(CREMA_D, scratch / "equal", *options, "--votes", "votes_*", "--class-weight", "equal")[0]
    for measure, score in equal["raters"][0]["model"].items():
        show(f"{measure}, %: the model against those others, with --class-weight equal", 100 * score)
    for column, groups in found["by"].items():
        for name, own in groups.items():
            show(
                f"{column} {name}: UAR, %, in {100 * own['uar_low']:.1f} to {100 * own['uar_high']:.1f}",
                100 * own["uar"],
            )


def people(scratch: Path) -> None:
    """one decision for each of CREMA-D's speakers: their sex, and then labels drawn by lot"""
    options = *TINY, "--n", 1, "--per", "speaker"
    found = _search(CREMA_D, scratch / "sex", *options, "--target", "sex", "--classifier", "ridge")[0]
    show("sex: UAR over speakers, %", 100 * found["estimate"]["uar"], least=95)
    rows, estimates = clips(CREMA_D).groupby("speaker").sample(TRIAL_CLIPS, random_state=0), []
    settings = {"features": "whisper-tiny", "n": 1, "per": "speaker", "store": store(CREMA_D)[1], "quiet": True}
    with Client(n_workers=CORES, threads_per_worker=1, dashboard_address=None) as client:
        for trial in range(TRIALS):
            speakers = np.random.default_rng(trial).choice(rows["speaker"].unique(), TRIAL_SPEAKERS, replace=False)
            labels = rows["speaker"].map(dict(zip(speakers, cycle(["patient", "control"]))))
            table = listed(rows.assign(label=labels).dropna(), scratch / "lot.csv")
            estimates.append(scb_dask.search(table, scratch / "lot", client=client, **settings).summary["estimate"])
    show(f"labels by lot: mean UAR of {TRIALS} trials, %", 100 * np.mean([own["uar"] for own in estimates]))
    holds = [own["uar_interval"][0] <= 0.5 <= own["uar_interval"][1] for own in estimates]
    show("intervals that hold chance, %", 100 * np.mean(holds), least=90)


def flipped(scratch: Path) -> None:
    """EmoDB with 5% of its labels flipped, by the default search with whisper-tiny"""
    rows, random = clips(EMODB).copy(), np.random.default_rng(0)
    wrong, classes = rows.sample(frac=FLIPPED_SHARE, random_state=0), set(rows["label"])
    rows.loc[wrong.index, "label"] = [random.choice(sorted(classes - {label})) for label in wrong["label"]]
    _search(listed(rows, scratch / "flipped.csv"), scratch / "run", *TINY, features_of=EMODB)
    suspects = pd.read_csv(scratch / "run/suspects.csv")["file"]
    share = 100 * wrong["uri"].isin(suspects).mean()
    show(f"of {len(wrong)} flipped labels, among the {len(suspects)} suspects, %", share, least=80)


if __name__ == "__main__":
    run_parts(ravdess_speed, crema_d_speed, shuffled, intensity, votes, people, flipped)
