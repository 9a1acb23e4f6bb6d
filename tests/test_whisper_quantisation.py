"""The error of int8 features where activations have outliers, and the features of earlier int8 models."""

import numpy as np
import pytest
import safetensors.numpy
from whisper_helpers import CELL, CHIRP, compute_features, isolated_caches, random_weights, write_whisper  # noqa: F401

from scb_dask.corpus.synthetic import STYLES, utterance
from scb_dask.features.encoders.sessions import Chain
from scb_dask.features.encoders.whisper import Whisper
from scb_dask.features.encoders.whisper_graph import INPUT, Graph
from scb_dask.features.sets import FeatureSet, extract, feature_set, installed_now
from scb_dask.features.subclips import WHOLE

# Every 16th feature of the chirp's first sub-clip, as releases before int8-rotated computed them.
PLAIN_INT8_FEATURES = [-0.81672, -0.38966, -1.89659, -0.63557, 0.3102, 0.3226, 0.2467, 0.29846]


def apply_linear(frames, precision):
    """Return the output of a random linear layer, of shape (frame, 64)."""
    random, graph = np.random.default_rng(1), Graph(precision)
    weight, bias = random.normal(size=(64, frames.shape[1])), random.normal(size=64)
    output = graph.linear(INPUT, np.float32(weight), np.float32(bias))
    return Chain([graph.serialised(output)], "cpu")(np.float32(frames))


def compute_linear_error(frames, precision):
    return apply_linear(frames, precision) - apply_linear(frames, "float32")


@pytest.fixture
def frames():
    return np.random.default_rng(0).normal(size=(400, 256))


def test_rotated_linear_isolates_outlier_frame(frames):
    frames[0] *= 100
    plain_error, rotated_error = (compute_linear_error(frames, name)[1:].std() for name in ("int8", "int8-rotated"))
    assert rotated_error < plain_error / 20


def test_rotated_linear_spreads_outlier_channel(frames):
    frames[:, 7] = 60
    errors = (compute_linear_error(frames, name).std(axis=0).mean() for name in ("int8", "int8-rotated"))
    plain_error, rotated_error = errors
    assert rotated_error < plain_error / 1.3


def test_rotated_linear_corrects_bias_of_mean_frame(frames):
    frames += np.random.default_rng(2).normal(0, 3, frames.shape[1])
    errors = (compute_linear_error(frames, name).mean(axis=0).std() for name in ("int8", "int8-rotated"))
    plain_error, rotated_error = errors
    assert rotated_error < plain_error / 8


@pytest.mark.parametrize("input_size", [240, 33])
def test_rotated_linear_returns_bias_for_zero_frames_of_any_size(input_size):
    assert np.abs(compute_linear_error(np.zeros((1, input_size)), "int8-rotated")).max() < 1e-6


@pytest.mark.usefixtures("isolated_caches")
def test_default_int8_tolerates_massive_activation_in_one_frame(tmp_path):
    """As in Whisper's attention sinks, the first frame alone drives one unit of the MLP to a huge value."""
    directory, weights = write_whisper(tmp_path / "whisper"), random_weights()
    weights["model.encoder.embed_positions.weight"][0, 0] = 1000
    layer = {name.removeprefix("model.encoder.layers.0."): values for name, values in weights.items()}
    layer["final_layer_norm.weight"][0] = 1
    layer["fc1.weight"][0], layer["fc1.bias"][0] = 100 * np.eye(64)[0], -600
    safetensors.numpy.save_file(weights, directory / "model.safetensors")
    error = compute_features(directory, None) - compute_features(directory, "float32")
    assert np.sqrt(np.mean(error**2)) < 0.005


@pytest.mark.usefixtures("isolated_caches")
def test_recorded_plain_int8_keeps_its_features_and_its_own_key(tmp_path):
    current_set = feature_set(str(write_whisper(tmp_path / "whisper")))
    recorded_set = installed_now(FeatureSet.from_description(current_set.description | {"precision": "int8"}))
    features = extract(CHIRP, {recorded_set: [CELL]})[recorded_set, CELL]
    assert np.allclose(features[0, ::16], PLAIN_INT8_FEATURES, rtol=0, atol=1e-4)
    assert recorded_set.key != current_set.key


def test_general_keeps_its_key():
    assert feature_set("general").key == "6a22a8a3c00327db7ae3"


@pytest.mark.parametrize(
    ("source", "layer", "expected"),
    [
        ("openai/whisper-small", 6, "int8"),
        ("openai/whisper-small", 7, "int8-rotated"),
        ("openai/whisper-large-v3-turbo", 1, "int8-rotated"),
        ("openai/whisper-large-v3-turbo", 22, "int8-rotated"),
        ("openai/whisper-large-v3-turbo", 23, "float32"),
        ("/models/whisper-small", 1, "int8-rotated"),
    ],
)
def test_int8_request_selects_precision_by_model_and_layer(source, layer, expected):
    assert Whisper.select_precision(source, layer, "int8") == expected


@pytest.mark.services
def test_top_layer_of_whisper_tiny_in_int8_is_close_to_float32():
    signals = [utterance(label, speaker, 0) for label in STYLES for speaker in range(4)]
    feature_sets = [feature_set("whisper-tiny@4", precision=precision) for precision in ("float32", "int8")]
    reference, quantised = (
        np.concatenate([extract(signal, {entry: [WHOLE]})[entry, WHOLE] for signal in signals])
        for entry in feature_sets
    )
    assert np.sqrt(np.mean((quantised - reference) ** 2) / reference.var(axis=0).mean()) < 0.15
