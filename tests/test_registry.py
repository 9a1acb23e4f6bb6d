"""A user's own extractor, and the descriptions by which stores and models name any extractor."""

import json
import os
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import scb

import scb_dask
from scb_dask import ScbError
from scb_dask.corpus.synthetic import utterance
from scb_dask.features import registry
from scb_dask.features.registry import register_extractor
from scb_dask.features.sets import FeatureSet, extract, feature_set, installed_now, make_ready, set_names
from scb_dask.features.subclips import WHOLE, Cell

SIGNAL = utterance("anger", 0, 0)
PLUGIN = """
from scb_dask.features.registry import register_extractor

class Level:
    names = ["rms", "peak"]

    def __call__(self, signal, windows):
        return [[signal[first:past].std(), signal[first:past].max()] for first, past in windows]

register_extractor("level", Level)
"""


@pytest.fixture(autouse=True)
def no_registrations(monkeypatch):
    monkeypatch.setattr(registry, "_custom", {})


def register_bands(count=12, version="1"):
    """The class is local, so no worker can import it."""

    class Bands:
        def __init__(self, count):
            self.names = [f"band_{index}" for index in range(count)]

        def __call__(self, signal, windows):
            spectra = (np.abs(np.fft.rfft(signal[first:past])) for first, past in windows)
            return np.log([[band.mean() for band in np.array_split(each, len(self.names))] for each in spectra])

    register_extractor("bands", Bands, version=version, settings={"count": count})


def register_returning(result, names=("a", "b")):
    register_extractor("toy", type("Toy", (), {"names": names, "__call__": lambda *_: result}))
    return feature_set("toy")


def test_a_toy_extractor_runs_through_search_and_label_on_workers(corpus, on, tmp_path):
    register_bands()
    found = scb_dask.search(corpus, tmp_path / "run", features="Bands", n=[1, 3], overlap=0.4, classifier="ridge", **on)
    assert found.summary["estimate"]["uar"] > 0.6
    on["client"].run(lambda: sys.modules["scb_dask.features.registry"]._custom.clear())
    scb_dask.label(tmp_path / "run/model.scb", corpus, tmp_path / "labels.csv", **on)
    labels = pd.read_csv(tmp_path / "labels.csv").merge(pd.read_csv(corpus), on="file")
    assert len(labels) == 128 and (labels["label_x"] == labels["label_y"]).mean() > 0.7
    registry._custom.clear()
    with pytest.raises(ScbError, match=r"'bands' is not registered.*register_extractor"):
        scb_dask.label(tmp_path / "run/model.scb", corpus, tmp_path / "again.csv", **on)


def test_workers_follow_a_changed_registration(client):
    for value in 1, 2:
        chosen = register_returning([[value, value]])
        task = client.submit(extract, SIGNAL, {chosen: [WHOLE]}, workers=min(client.nthreads()), pure=False)
        assert task.result()[chosen, WHOLE].tolist() == [[value, value]]


@pytest.mark.slow
def test_the_command_finds_an_installed_extractor(few, tmp_path):
    (tmp_path / "level_plugin.py").write_text(PLUGIN)
    (tmp_path / "level-1.dist-info").mkdir()
    (tmp_path / "level-1.dist-info/METADATA").write_text("Name: level\nVersion: 1\n")
    (tmp_path / "level-1.dist-info/entry_points.txt").write_text("[scb_dask.extractors]\nlevel = level_plugin\n")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    store = tmp_path / "store.zarr"
    result = scb("extract", few, "--store", store, "--features", "level", "--workers", 1, env=environment)
    assert result.returncode == 0, result.stderr
    (described,) = store.glob("level-*/zarr.json")
    assert json.loads(described.read_text())["attributes"]["extractor"] == "level"


def test_settings_and_version_are_in_the_key_and_a_model_keeps_its_settings():
    register_bands(4)
    first = feature_set("bands")
    assert FeatureSet.from_description(json.loads(json.dumps(first.description))) == first
    register_bands(6)
    assert feature_set("bands").key != first.key
    register_bands(4, version="2")
    assert feature_set("bands").key != first.key
    register_bands(6, version="2")
    assert installed_now(first).version == "2" and len(installed_now(first).extractor.names) == 4
    assert pickle.loads(pickle.dumps(first)) == first


def test_a_description_imports_no_module_that_it_names(tmp_path, monkeypatch):
    (tmp_path / "named_by_a_model.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    named = dict.fromkeys(["name", "extractor", "source"], "named_by_a_model")
    chosen = FeatureSet.from_description(feature_set("IS09").description | named)
    for use in installed_now, lambda entry: make_ready([entry]), lambda entry: entry.extractor:
        with pytest.raises(ScbError, match="is not registered"):
            use(chosen)
    assert "named_by_a_model" not in sys.modules


@pytest.mark.parametrize("result", [np.zeros(2), np.zeros((2, 3)), np.zeros((3, 1)), None, [[1, 2], [3]], "text"])
def test_a_wrong_output_names_the_extractor_and_the_right_shape(result):
    with pytest.raises(ScbError, match=r"'toy' returned .* shape \(3, 2\)"):
        extract(SIGNAL, {register_returning(result): [Cell(3, 0.0)]})


@pytest.mark.parametrize("names", [(), ("a", "a"), (1, 2)])
def test_features_need_distinct_names(names):
    with pytest.raises(ScbError, match="needs `names`"):
        make_ready([register_returning(None, names)])


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("is10", {}, "taken"),
        ("encoder", {}, "taken"),
        ("a+b", {}, "cannot name"),
        ("toy", {"source": 1}, "cannot be called"),
        ("toy", {"window": np.hanning}, "must be numbers"),
    ],
)
def test_a_registration_that_cannot_work_is_refused(name, settings, message):
    with pytest.raises(ScbError, match=message):
        register_extractor(name, object, settings=settings)


def test_a_misspelt_name_suggests_a_registered_one():
    register_bands()
    with pytest.raises(ScbError, match="Did you mean 'bands'"):
        set_names("IS09+bnads")


@pytest.mark.parametrize(
    ("source", "version", "layer", "cut_first", "key"),
    [
        ("IS10", "2.6.0", None, False, "f9de7aaa2bdb294d4005"),
        ("IS09", "2.6.0", None, True, "e6ef0ec18a87940963a9"),
        ("openai/whisper-tiny", "169d4a4341b33bc18d8881c4b69c2e104e1cc0af", 2, False, "210fe2a7657323d4b3ce"),
    ],
)
def test_descriptions_of_the_first_release_keep_their_keys(source, version, layer, cut_first, key):
    early = {"name": "any", "source": source, "version": version, "layer": layer, "cut_first": cut_first, "revision": 1}
    chosen = FeatureSet.from_description(early)
    assert chosen.key == key and FeatureSet.from_description(chosen.description) == chosen
    if layer is None:
        today = feature_set(source, cut_first)
        assert installed_now(FeatureSet.from_description(early | {"name": source})) == today
    else:
        assert chosen.settings == {"layer": layer, "precision": "float32"}
