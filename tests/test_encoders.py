"""With the real whisper-tiny. The other architectures are built small, with random weights."""

import json
import os
import platform
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from helpers import program, scb

import scb_dask
from scb_dask import ScbError
from scb_dask.corpus.synthetic import utterance
from scb_dask.features.sets import extract, feature_set, make_ready
from scb_dask.features.subclips import WHOLE, Cell

pytestmark = pytest.mark.services
SIGNAL = utterance("anger", 0, 0)
EXTRACT = """
import numpy as np
from scb_dask.features.sets import feature_set
signal = np.load("signal.npy")
np.save("elsewhere.npy", feature_set("whisper-tiny").extractor(signal, np.array([[0, len(signal)]]))[0])
"""


def pooled(hidden):
    import torch

    frames = torch.nn.functional.layer_norm(hidden[0], hidden.shape[-1:]).detach().numpy()
    return np.r_[frames.mean(axis=0), frames.std(axis=0)]


def whole(chosen, signal):
    return extract(signal, {chosen: [WHOLE]})[chosen, WHOLE][0]


def transformers_whisper(folder, signal, layer):
    """transformers' own encoder, with its table of positions cut to the signal, which it would otherwise pad."""
    import torch
    import transformers

    encoder = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32).encoder
    preprocessor = transformers.WhisperFeatureExtractor(feature_size=encoder.config.num_mel_bins)
    mel = preprocessor(signal, sampling_rate=16000, padding="longest", return_tensors="pt").input_features
    positions = encoder.config.max_source_positions = mel.shape[-1] // 2
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(encoder.embed_positions.weight[:positions])
    return pooled(encoder(mel, output_hidden_states=True).hidden_states[layer])


@pytest.mark.parametrize("seconds", [1.5, 30])
def test_whisper_gives_transformers_own_middle_layer(seconds):
    signal = np.resize(SIGNAL, int(16000 * seconds))
    found = whole(feature_set("whisper-tiny", precision="float32"), signal)
    assert np.allclose(found, transformers_whisper("openai/whisper-tiny", signal, 2), rtol=0, atol=1e-3)


@pytest.mark.parametrize("layout", ["sharded", "pickled"])
def test_a_saved_whisper_with_128_bands_and_16_bit_weights(tmp_path, layout):
    import torch
    import transformers

    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    config = transformers.WhisperConfig(num_mel_bins=128, d_model=32, decoder_layers=1, init_std=0.2, **heads)
    model = transformers.WhisperModel(config).half()
    if layout == "sharded":
        model.save_pretrained(tmp_path, max_shard_size="200KB")
    else:
        config.save_pretrained(tmp_path)
        torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    found = whole(feature_set(f"{tmp_path}@3", precision="float32"), SIGNAL)
    assert np.allclose(found, transformers_whisper(tmp_path, SIGNAL, 3), rtol=0, atol=1e-3)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 saturates")
def test_int8_gives_the_same_features_with_avx2_alone(tmp_path):
    """valgrind's processor has AVX2, and neither VNNI nor AVX-512."""
    np.save(tmp_path / "signal.npy", signal := np.tile(SIGNAL, 2))
    np.save(tmp_path / "here.npy", whole(feature_set("whisper-tiny"), signal))
    command = [program("valgrind"), "--tool=none", "-q", sys.executable, "-c", EXTRACT]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=600, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    assert np.array_equal(np.load(tmp_path / "here.npy"), np.load(tmp_path / "elsewhere.npy"))


@pytest.mark.parametrize("samples", [1600, 16000 * 45])
def test_whisper_takes_the_shortest_and_longer_clips(samples):
    chosen = feature_set("whisper-tiny@1")
    assert extract(np.resize(SIGNAL, samples), {chosen: [Cell(9, 0.0)]})[chosen, Cell(9, 0.0)].shape == (9, 768)


@pytest.mark.parametrize("kind", ["wav2vec2", "hubert", "wavlm"])
@pytest.mark.parametrize("stable", [False, True])
def test_a_local_folder_gives_the_chosen_layer_and_is_pinned(tmp_path, kind, stable):
    import transformers

    sizes = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.AutoConfig.for_model(kind, conv_dim=[16] * 7, do_stable_layer_norm=stable, **sizes)
    model, preprocessor = transformers.AutoModel.from_config(config).eval(), transformers.Wav2Vec2FeatureExtractor()
    model.encoder.layer_norm.weight.data.uniform_()
    model.save_pretrained(tmp_path)
    if stable:
        preprocessor.save_pretrained(tmp_path)
    else:
        (tmp_path / "processor_config.json").write_text(json.dumps({"feature_extractor": preprocessor.to_dict()}))
    chosen, inputs = feature_set(f"{tmp_path}@3"), preprocessor(SIGNAL, sampling_rate=16000, return_tensors="pt")
    expected = pooled(model(inputs.input_values, output_hidden_states=True).hidden_states[3])
    assert np.allclose(whole(chosen, SIGNAL), expected, atol=1e-4)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    with pytest.raises(ScbError, match="not the one that was pinned"):
        make_ready([chosen])
    with pytest.raises(ScbError, match="no layer 9"):
        feature_set(f"{tmp_path}@9")


def test_a_model_pins_its_encoder_and_labels_offline_whatever_the_batch(corpus, few, on, tmp_path):
    trained = scb_dask.train(corpus, model := tmp_path / "model.scb", features="whisper-tiny+IS09", **on)
    pinned = json.loads(zipfile.ZipFile(model).read("model.json"))["sets"][0]
    assert trained.summary["estimate"]["uar"] > 0.7 and len(pinned["version"]) == 40
    assert pinned["layer"] == 2 and pinned["precision"] == "int8"
    result = scb(
        "label", model, few, "--out", tmp_path / "l.csv", "--workers", 2, env=os.environ | {"HF_HUB_OFFLINE": "1"}
    )
    assert result.returncode == 0, result.stderr
    table, labeler = pd.read_csv(tmp_path / "l.csv"), scb_dask.load_model(model)
    assert np.allclose(
        labeler.label(few.parent / table["file"][5])[labeler.classes], table[labeler.classes][5:6], atol=1e-4
    )
