"""The ready-made model, and its encoder as a feature set. Its accuracy is in jobs/benchmarks/general.py."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import REPOSITORY, recording

import scb_dask
from scb_dask import ScbError, ready_made
from scb_dask.corpus.synthetic import write_wav
from scb_dask.features.encoders import tuned_weights
from scb_dask.features.encoders.tuned import TunedWhisper
from scb_dask.model.file import read_model, save_model

EMOTIONS = ["anger", "disgust", "fear", "happiness", "neutral", "sadness"]
LABELS_OFFLINE = """
import sys
from scb_dask.cli import main
def refuse(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo"), arguments
sys.addaudithook(refuse)
sys.modules["torch"] = sys.modules["huggingface_hub"] = None
sys.argv = ["scb", "label", "general", "talk.wav", "--out", "labels.csv"]
sys.exit(main())
"""


def with_other_encoder(model, weights):
    version = tuned_weights.digest(weights)
    return replace(model, sets=[replace(model.sets[0], weights=weights, version=version)])


@pytest.fixture(scope="module")
def built_on_it(corpus, store, on, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.scb"
    trained = scb_dask.train(corpus, path, store=store, features="general", n=1, **on)
    assert trained.summary["estimate"]["uar"] > 0.8
    assert not any("trained on" in note for note in trained.summary["notes"])
    return path


def test_it_labels_with_no_network_pytorch_or_cache(tmp_path):
    write_wav(tmp_path / "talk.wav", recording(8)[0])
    (home := tmp_path / "home").mkdir()
    environment = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home), "HF_HOME": str(home)}
    subprocess.run([sys.executable, "-c", LABELS_OFFLINE], cwd=tmp_path, env=environment, check=True)
    labels = pd.read_csv(tmp_path / "labels.csv")
    assert len(labels) == 8
    assert labels.columns[6:12].tolist() == EMOTIONS
    assert np.allclose(labels[EMOTIONS].sum(axis=1), 1, atol=1e-4)
    assert not list(home.rglob("*.onnx"))
    assert 'model = "general"' in (tmp_path / "labels.csv.run/job.toml").read_text()


def test_the_packaged_weights_are_small_and_are_those_that_the_model_names():
    assert ready_made.ENCODER_FILE.stat().st_size + ready_made.MODEL_FILE.stat().st_size < 20e6
    (chosen,) = scb_dask.load_model("general").model.sets
    assert chosen.version == tuned_weights.packaged_digest() == tuned_weights.digest(tuned_weights.packaged())
    assert chosen.preparation == "full"


def test_a_users_own_file_called_general_comes_first(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert scb_dask.inspect("general").summary["classes"] == EMOTIONS
    shutil.copy(model, "general")
    assert scb_dask.load_model("general").classes == scb_dask.load_model(model).classes != EMOTIONS


@pytest.mark.filterwarnings("error:Sending large graph")
def test_a_model_outlives_the_encoder_that_it_was_built_on(built_on_it, few, on, tmp_path):
    """Workers have only the packaged encoder, so the other must come from the file."""
    assert built_on_it.stat().st_size > ready_made.ENCODER_FILE.stat().st_size
    model, packaged = read_model(str(built_on_it)), tuned_weights.packaged()
    renamed = with_other_encoder(model, {**packaged, "heard.digests": np.array([1])})
    changed = with_other_encoder(model, {**packaged, "conv1.bias": packaged["conv1.bias"] + 0.5})
    confidences = []
    for name, variant in {"packaged": model, "renamed": renamed, "changed": changed}.items():
        save_model(variant, str(path := tmp_path / f"{name}.scb"), "train")
        confidences.append(scb_dask.score(path, few, tmp_path / name, **on).table.filter(like="score_").to_numpy())
    assert np.allclose(confidences[0], confidences[1])
    assert not np.allclose(confidences[0], confidences[2], atol=0.01)


def test_weights_that_do_not_fit_their_digest_are_refused(built_on_it, tmp_path):
    model = read_model(str(built_on_it))
    weights = {**tuned_weights.packaged(), "conv1.bias": np.zeros(512, np.float32)}
    save_model(replace(model, sets=[replace(model.sets[0], weights=weights)]), str(tmp_path / "model.scb"), "train")
    with pytest.raises(ScbError, match="do not fit their digest"):
        scb_dask.load_model(tmp_path / "model.scb")


def test_a_study_and_a_score_say_when_the_encoder_was_trained_on_the_corpus(corpus, on, tmp_path):
    """A clip of EmoDB's name and length stands for that clip in another codec. The name alone does not."""
    rows = pd.read_csv(corpus).groupby(["speaker", "label"]).head(1).reset_index(drop=True)
    rows["file"] = [str(corpus.parent / name) for name in rows["file"]]
    rows["label"] = rows["label"].map(dict(zip(rows["label"].unique(), EMOTIONS, strict=False)))
    speech = recording(2)[0][int(1.5 * 16000) :]
    for index, (name, seconds) in enumerate([("03a01Fa", 1.9), ("03a01Nc", 2.5)]):
        write_wav(path := tmp_path / f"{name}.wav", speech[: int(seconds * 16000)])
        rows.loc[index, "file"] = str(path)
    studied = scb_dask.train(rows, tmp_path / "model.scb", features="general", n=1, **on)
    scored = scb_dask.score("general", rows, tmp_path / "scores", **on)
    for outcome in studied, scored:
        notes = " ".join(outcome.summary["notes"])
        assert "1 of the 32 clips are from a corpus that the general encoder was trained on" in notes


@pytest.mark.services
@pytest.mark.parametrize("samples", [16000, 16320])
def test_the_graphs_compute_what_the_training_job_does(samples, monkeypatch):
    import torch
    from whisper_helpers import random_weights

    monkeypatch.syspath_prepend(REPOSITORY / "jobs/general")
    from disturbing import Spectrogram
    from network import Network

    whisper = {name.removeprefix("model.encoder."): values for name, values in random_weights(width=128).items()}
    encoder = {name: values for name, values in whisper.items() if name.startswith(("conv", "layers"))}
    weights = tuned_weights.pack(encoder, (4, 2, 2), pd.DataFrame({"uri": ["a"], "seconds": [1], "digest": [1]}))
    shipped = dict(tuned_weights.stem(weights))
    for index in range(4):
        shipped |= {f"layers.{index}.{name}": values for name, values in tuned_weights.layer(weights, index).items()}
    assert all(np.abs(shipped[name] - encoder[name]).max() < 0.005 for name in encoder)
    signal = recording(1)[0][20000 : 20000 + samples]
    expected = Network(shipped, 4, 2, 6)(Spectrogram("cpu").plain(torch.as_tensor(signal)[None]))[1].detach()
    found = TunedWhisper(weights, "float32", "cpu")(signal, np.array([[0, samples]]))
    assert np.abs(found - expected.numpy()).max() < 1e-3
