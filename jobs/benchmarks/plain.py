"""Sub-clip Classification Boosting with opensmile, scikit-learn and a process pool, and no thought for speed.

    python plain.py CLIPS.csv --n 3,5 --overlap 0,0.4 [--search]

The table lists 16 kHz mono audio in the column `file`. A search also needs `label` and `fold`. With no options this is
a bare pass: one openSMILE call for each clip. It imports nothing of scb-dask, and prints its figures as JSON.
"""

import os

# Before numpy loads. The pool already fills the cores.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import argparse
import json
import time
from itertools import product
from multiprocessing import get_context

import numpy as np
import opensmile
import pandas as pd
import soundfile

KEPT_FEATURES = 350
SMILE = opensmile.Smile(opensmile.FeatureSet.IS10, opensmile.FeatureLevel.Functionals)


def subclip_features(path: str, n: int, overlap: float) -> np.ndarray:
    samples, rate = soundfile.read(path, dtype="float32")
    length = len(samples) / (n - (n - 1) * overlap)
    firsts = np.linspace(0, len(samples) - length, n)
    return np.array([SMILE(samples[round(first) : round(first + length)], rate).ravel() for first in firsts])


def right_answers(features: np.ndarray, labels: np.ndarray, is_test: np.ndarray) -> list[int]:
    """For each classifier with each oracle: how many of the test clips it gets right."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.feature_selection import SelectFromModel
    from sklearn.multioutput import MultiOutputRegressor
    from sklearn.naive_bayes import GaussianNB
    from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC, SVR

    n, classes = features.shape[1], np.eye(labels.max() + 1)
    selection = SelectFromModel(RandomForestClassifier(random_state=0), threshold=-np.inf, max_features=KEPT_FEATURES)
    preparing, taught = make_pipeline(selection, StandardScaler()), labels[~is_test].repeat(n)
    train = preparing.fit_transform(np.vstack(features[~is_test]), taught)
    test = preparing.transform(np.vstack(features[is_test]))
    strength = np.ones((len(test), len(classes)))
    for regressor in MultiOutputRegressor(SVR()), KNeighborsRegressor():
        strength *= regressor.fit(train, classes[taught]).predict(test).clip(0, 1)
    counts, random = [], np.random.default_rng(0)
    for classifier in SVC(C=10), KNeighborsClassifier(), GaussianNB():
        votes = classes[classifier.fit(train, taught).predict(test)].reshape(-1, n, len(classes))
        # A sub-clip of no strength still counts for more than a class that none chose.
        strengths = votes * strength.reshape(votes.shape).clip(1e-9)
        for support in strengths.max(axis=1), strengths.sum(axis=1), votes.sum(axis=1):
            winners = (support + 1e-12 * random.random(support.shape)).argmax(axis=1)
            counts.append(np.sum(winners == labels[is_test]))
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=pd.read_csv)
    parser.add_argument("--n", type=lambda text: list(map(int, text.split(","))), default=[1])
    parser.add_argument("--overlap", type=lambda text: list(map(float, text.split(","))), default=[0])
    parser.add_argument("--search", action="store_true")
    parser.add_argument("--processes", type=int)
    given = parser.parse_args()
    with get_context("fork").Pool(given.processes) as pool:
        began = time.perf_counter()
        cells = [
            np.array(pool.starmap(subclip_features, product(given.table["file"], [n], [overlap]), chunksize=8))
            for n, overlap in product(given.n, given.overlap)
        ]
        figures = {"extraction_seconds": time.perf_counter() - began}
        if given.search:
            labels, folds = pd.factorize(given.table["label"])[0], given.table["fold"].to_numpy()
            fits = [(features, labels, folds == fold) for features in cells for fold in np.unique(folds)]
            right = np.array(pool.starmap(right_answers, fits, chunksize=1))
            figures["mean_accuracy"] = right.mean(axis=1).sum() / len(cells) / len(labels)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
