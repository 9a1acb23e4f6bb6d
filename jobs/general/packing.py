"""Write a tuned network as the two files that the package ships."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from corpora import as_speech
from disturbing import through_channels
from network import HEAD_WIDTH, Network
from sklearn.linear_model import Ridge
from speech import CLASSES

from scb_dask import targets
from scb_dask.features.encoders import tuned_weights
from scb_dask.features.encoders.tuned import TunedWhisper
from scb_dask.features.sets import FeatureSet
from scb_dask.learners.predictors import learned
from scb_dask.method.fitted import Fitted
from scb_dask.method.recipe import Recipe
from scb_dask.method.space import Space, standardise
from scb_dask.model.archive import as_archive
from scb_dask.model.calibration import Fading
from scb_dask.model.file import model_document
from scb_dask.model.novelty import fit_novelty
from scb_dask.model.trained import Calibrated, Model, TrainingAudio, hash_persons
from scb_dask.provenance import versions
from scb_dask.ready_made import ENCODER_FILE, GENERAL, MODEL_FILE

RECIPE = Recipe(GENERAL, 1, 0.0, "ridge", "mean", strength="linear", top=None, selector=None, c=None, gamma=None)
# Of each corpus, for what is fitted on the finished encoder's features.
SAMPLED_CLIPS = 400
# The threshold for unfamiliar audio comes from whole corpora left out, so only what lies beyond another corpus fades.
FADING = Fading(start=1.0, half=2.0)


def write_model(network: Network, sharpness: float, prior: np.ndarray, clips: pd.DataFrame, folder: Path) -> None:
    state = {name: values.cpu().numpy() for name, values in network.state_dict().items()}
    encoder = {name: values for name, values in state.items() if name.startswith(("conv", "layers"))}
    shape = len(network.layers), network.full_rate_layers, network.width // HEAD_WIDTH
    weights = tuned_weights.pack(encoder, shape, clips)
    digest = tuned_weights.digest(weights)
    np.savez_compressed(folder / ENCODER_FILE.name, **weights, **{tuned_weights.DIGEST: digest})

    trained = clips[clips["label"].isin(CLASSES)]
    sample = as_speech(trained.sample(frac=1, random_state=0).groupby("corpus").head(SAMPLED_CLIPS))
    extractor = TunedWhisper(weights, "int8", "cpu")
    features = _features(extractor, sample.signals)
    digests = np.unique(trained["digest"].to_numpy(np.int64))
    # With its corpus's name, or a speaker 7 in anyone's table would count as heard.
    persons = list(set(trained["corpus"] + "/" + trained["speaker"]))
    model = Model(
        target=targets.from_description({"kind": "classes", "names": CLASSES}),
        shares=prior,
        sets=[
            FeatureSet(GENERAL, "tuned", GENERAL, digest, '{"precision": "int8"}', weights=weights, preparation="full")
        ],
        feature_names=[extractor.names],
        plain=Calibrated(_fitted(state, np.log(prior) / sharpness, features, sample.votes), sharpness),
        normalised=None,
        explainer=None,
        novelty=fit_novelty(features, sample.corpora),
        audio=TrainingAudio(float(trained["seconds"].max()), lead=0.0, trail=0.0, narrowband=True),
        digests=digests,
        persons=np.sort(hash_persons(persons, digests)),
        about={
            "ready_made": GENERAL,
            "best": {"title": "the ready-made model general"},
            "clips": len(trained),
            "speakers": len(persons),
            "versions": versions(),
        },
        fading=FADING,
    )
    # The encoder's file ships beside it.
    (folder / MODEL_FILE.name).write_bytes(as_archive(model_document(model, "train") | {"weights": [None]}))


def _features(extractor: TunedWhisper, signals: np.ndarray) -> np.ndarray:
    """Every second clip is disturbed, as the encoder knows such audio too."""
    torch.manual_seed(0)
    rows = []
    for index, signal in enumerate(signals):
        if index % 2:
            signal = through_channels(torch.as_tensor(signal)[None])[0].numpy()
        rows.append(extractor(signal, np.array([[0, len(signal)]])))
    return np.concatenate(rows)


def _fitted(state: dict[str, np.ndarray], shift: np.ndarray, features: np.ndarray, votes: np.ndarray) -> Fitted:
    """The network's own head, and for the emotion strength a ridge regression of the listeners' votes."""
    width, classes = features.shape[1], len(CLASSES)
    # A linear model measures no distances to its reference rows.
    reference = np.zeros((classes, width), np.float32)
    columns, bounds, ones = [np.arange(width)], np.array([0, width]), np.ones(width, np.float32)
    space = Space(columns, RECIPE.kind, bounds, state["mean"], state["scale"], ones, reference)
    head = learned("linear", weights=state["head.weight"].T.copy(), intercept=state["head.bias"] + shift)
    ridge = Ridge(alpha=len(features)).fit(standardise(features, space.mean, space.scale, np.float64), votes)
    strength = learned("linear", weights=ridge.coef_.T.copy(), intercept=ridge.intercept_)
    return Fitted(RECIPE, space, np.ones(classes, bool), head, [strength])
