"""Whisper's path from a folder or a hub to features, with small random weights. test_encoders.py has the real ones."""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from helpers import free_port, started
from huggingface_hub import snapshot_download
from whisper_helpers import (  # noqa: F401
    CELL,
    CHIRP,
    REVISION,
    compute_features,
    isolated_caches,
    matches_reference,
    random_weights,
    serving,
    use_hub,
    write_whisper,
)

from scb_dask import ScbError
from scb_dask.features.encoders import cache, gpu, sessions, whisper, whisper_graph
from scb_dask.features.encoders.checkpoint import Checkpoint
from scb_dask.features.sets import FeatureSet, extract, feature_set, feature_sets, make_ready

pytestmark = pytest.mark.usefixtures("isolated_caches")


@pytest.fixture
def home(isolated_caches):  # noqa: F811
    return isolated_caches


@pytest.fixture
def folder(tmp_path):
    return write_whisper(tmp_path / "whisper")


@pytest.fixture
def hub(folder, monkeypatch):
    with serving(folder) as server:
        use_hub(monkeypatch, server.url)
        yield server


def unplug(monkeypatch):
    use_hub(monkeypatch, f"http://127.0.0.1:{free_port()}")


def python(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


@pytest.mark.parametrize(("dtype", "shards"), [(np.float32, 1), (np.float16, 3), (ml_dtypes.bfloat16, 1)])
def test_float32_gives_the_features_that_pytorch_gave(tmp_path, dtype, shards):
    assert matches_reference(compute_features(write_whisper(tmp_path / "whisper", dtype, shards)))


def test_int8_is_the_default_is_close_and_is_kept_apart(folder):
    default, exact = feature_set(str(folder)), feature_set(str(folder), precision="float32")
    assert default.description["precision"] == "int8-rotated" and default.key != exact.key
    assert FeatureSet.from_description(default.description) == default
    assert 1e-3 < np.abs(compute_features(folder, "int8") - compute_features(folder)).max() < 0.1
    assert default.rough_speed > exact.rough_speed


def test_a_description_from_before_precisions_is_todays_float32(folder):
    today = feature_set(str(folder), precision="float32")
    early = {"name": str(folder), "source": str(folder), "version": today.version, "layer": 2}
    assert FeatureSet.from_description(early | {"cut_first": False, "revision": 1}) == today


def test_a_folders_revision_is_the_one_that_stores_already_hold(tmp_path):
    weights = "model.safetensors", "model.fp32.safetensors", "pytorch_model.bin"
    for name in "config.json", "preprocessor_config.json", "README.md", *weights:
        (tmp_path / name).write_text(name)
    assert Checkpoint.latest(str(tmp_path)).revision == "59574c2eae54e15bb5a0"


def test_no_two_neighbouring_weights_can_saturate_16_bits():
    matrix = np.random.default_rng(0).normal(1, 1, (256, 500)).astype(np.float32)
    matrix[:, 0] = 0
    integers, scales = whisper_graph.quantise(matrix)
    assert 255 * np.abs(integers[:-1].astype(int) + integers[1:]).max() < 2**15
    assert (np.abs(integers * scales - matrix) <= scales * 0.501).all() and np.abs(integers).max() > 64


def test_plain_arrays_run_with_no_checkpoint(folder):
    def within(prefix):
        return {name.removeprefix(f"model.encoder.{prefix}"): values for name, values in random_weights().items()}

    stem_graph = whisper_graph.stem_graph(within(""), "int8-rotated")
    graphs = [stem_graph, whisper_graph.layer_graph(within("layers.0."), 2, "int8-rotated")]
    frames = whisper.encode(CHIRP, sessions.Chain(graphs, "cpu"), positions=1500)
    assert np.array_equal(frames, feature_set(f"{folder}@1").extractor.frames(CHIRP))


def test_a_clips_features_do_not_depend_on_the_clips_or_threads_around_it(folder):
    chosen = feature_set(str(folder))
    clips = [np.resize(CHIRP, samples) / divisor for samples, divisor in [(1600, 1), (16000 * 31, 9), (20011, 300)]]
    alone = [compute_features(folder, "int8", clip) for clip in clips]
    with ThreadPoolExecutor(3) as pool:
        together = pool.map(lambda clip: extract(clip, {chosen: [CELL]})[chosen, CELL], clips * 2)
    assert all(map(np.array_equal, together, alone * 2, strict=True))


def test_only_the_chosen_layers_are_downloaded_and_then_no_network_is_needed(hub, folder, home, monkeypatch, capsys):
    make_ready([feature_set("some/whisper")])
    assert "Built some/whisper" in capsys.readouterr().err
    unneeded = ("decoder", "layers.2", "layers.3")
    needed = sum(
        values.nbytes for name, values in random_weights().items() if not any(map(name.__contains__, unneeded))
    )
    assert needed < hub.sent["model.safetensors"] < needed + 20_000
    assert sum(path.lstat().st_size for path in home.rglob("*")) < (folder / "model.safetensors").stat().st_size / 2
    unplug(monkeypatch)
    assert matches_reference(compute_features("some/whisper")) and feature_set("some/whisper").version == REVISION
    make_ready([feature_set("some/whisper"), feature_set("some/whisper@1")])
    assert capsys.readouterr().err == ""
    for name in "some/whisper@3", "another/whisper":
        with pytest.raises(ScbError, match=r"^[^\n]*To fetch it, run[^\n]*HF_HOME[^\n]*$"):
            compute_features(name)


def test_a_mirror_that_serves_only_whole_files_works(hub):
    hub.has_ranges = False
    assert matches_reference(compute_features("some/whisper"))


def test_weights_in_the_hubs_own_cache_need_no_network(folder, home, monkeypatch):
    repository = home / "hub/models--some--whisper"
    shutil.copytree(folder, repository / "snapshots" / REVISION)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(REVISION)
    assert snapshot_download("some/whisper", local_files_only=True).endswith(REVISION)
    unplug(monkeypatch)
    assert matches_reference(compute_features("some/whisper")) and not list(home.rglob("weights-*"))


def test_a_hub_model_needs_no_preprocessor_file_and_its_other_variants_are_left_alone(hub, folder):
    (folder / "model.safetensors").rename(folder / "model.fp32-00001-of-00001.safetensors")
    write_whisper(folder, np.float16, shards=2)
    assert matches_reference(compute_features("some/whisper")) and not any("fp32" in name for name in hub.sent)


def test_wav2vec2_fetches_a_newer_processors_settings_and_one_variant(hub, folder, monkeypatch):
    (folder / "config.json").write_text(
        json.dumps({"model_type": "wav2vec2", "num_hidden_layers": 2, "hidden_size": 8})
    )
    for name in "processor_config.json", "model.fp32.safetensors", "pytorch_model.bin":
        (folder / name).write_text("{}")
    chosen = feature_set("some/wav2vec2")
    monkeypatch.setattr("scb_dask.errors.find_spec", lambda module: None)
    with pytest.raises(ScbError, match=r'pip install "\.\[encoders\]"'):
        make_ready([chosen])
    monkeypatch.setattr("scb_dask.errors.find_spec", lambda module: True)
    make_ready([chosen], quiet=True)
    assert set(hub.sent) == {"config.json", "processor_config.json", "model.safetensors"}
    assert chosen.settings == {"layer": 1, "precision": "float32"}


@pytest.mark.parametrize("pattern", ["float32-1*onnx", "*0*.crc", "config.json", "revision", "*-2.*"])
@pytest.mark.parametrize("cut", [True, False])
def test_a_damaged_cache_is_rebuilt(hub, home, pattern, cut):
    compute_features("some/whisper")
    paths = [path for path in (home / "assets").rglob(pattern) if path.stat().st_size]
    assert paths
    for path in paths:
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 0x40
        path.write_bytes(content[:5] if cut else content)
    assert matches_reference(compute_features("some/whisper"))


def test_an_entry_is_made_once_by_many_and_a_killed_maker_blocks_nobody():
    killed = (
        "import os; from scb_dask.features.encoders import cache; cache.ensure('a/b', lambda: os.kill(os.getpid(), 9))"
    )
    assert subprocess.run(python(killed), check=False).returncode == -signal.SIGKILL
    made = []
    with ThreadPoolExecutor(8) as pool:
        paths = set(pool.map(lambda _: cache.ensure("a/b", lambda: made.append(1) or bytes(10**7)), range(8)))
    assert made == [1] and paths.pop().read_bytes() == bytes(10**7)


def test_a_cache_that_cannot_be_written_gives_way_or_is_named(folder, home, tmp_path):
    home.write_text("not a folder")
    assert matches_reference(compute_features(folder))
    shutil.rmtree(tmp_path / "user")
    (tmp_path / "user").write_text("not a folder")
    with pytest.raises(ScbError, match=r"Cannot write to the cache.*HF_HOME"):
        compute_features(folder)


def test_a_cached_encoder_imports_nothing_that_only_building_needs(hub):
    compute_features("some/whisper", "int8")
    code = """import sys, numpy; from scb_dask.features import sets, subclips
sets.extract(numpy.ones(1600, "f"), {sets.feature_set("some/whisper"): [subclips.WHOLE]})
print(*{"onnx", "huggingface_hub", "torch", "safetensors", "onnxruntime"} & set(sys.modules))"""
    assert subprocess.check_output(python(code), env=os.environ | {"HF_ENDPOINT": hub.url}).split() == [b"onnxruntime"]


def test_a_folder_that_changed_is_not_built_under_its_old_revision(folder):
    pinned = feature_set(str(folder))
    write_whisper(folder, seed=1)
    with pytest.raises(ScbError, match="not the one that was pinned"):
        make_ready([pinned])
    assert feature_set(str(folder)).key != pinned.key


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.safetensors", lambda content: content[: len(content) // 2], "cut short"),
        ("model.safetensors", lambda content: b"version https://git-lfs", "Git LFS pointer"),
        ("model.safetensors", lambda content: content.replace(b"layers.1.fc2", b"layers.1.fc9"), "lack 'fc2.weight'"),
        ("config.json", lambda content: content[:20], "config.json is damaged"),
        ("config.json", lambda content: content.replace(b"whisper", b"bert"), "is a 'bert' model"),
        ("config.json", lambda content: content.replace(b"d_model", b"other"), "gives no d_model"),
        ("config.json", lambda content: content.replace(b": 64", b": 128"), "do not fit config.json"),
    ],
)
def test_a_damaged_folder_gets_one_line(folder, file, change, message):
    (folder / file).write_bytes(change((folder / file).read_bytes()))
    with pytest.raises(ScbError, match=message):
        compute_features(folder)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("./my.conf", "cannot be an openSMILE configuration"),
        ("my.conf", "cannot be an openSMILE configuration"),
        ("configs/missing.conf", "cannot be an openSMILE configuration"),
        ("whisper/model.safetensors", "names a file"),
        ("./missing", "There is no folder ./missing"),
        ("a/b/c", "There is no folder"),
        ("./", "holds no encoder"),
        ("whisper@5", "has no layer 5"),
        ("whisper@0", "has no layer 0"),
        ("some/other", "Check the name"),
        ("whisper-tin", "Did you mean 'whisper-tiny'"),
    ],
)
def test_a_name_that_is_no_feature_set_gets_its_cause(hub, tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my.conf").write_text("")
    with pytest.raises(ScbError, match=message):
        feature_sets([name])


def test_cuda_says_what_is_missing_and_never_computes_an_int8_set(folder, monkeypatch):
    def no_driver(name):
        raise OSError(name)

    chosen = feature_set(str(folder), device="cuda")
    assert chosen == feature_set(str(folder), precision="float32")
    with pytest.raises(ScbError, match="IS09 cannot"):
        make_ready([feature_set("IS09")], "cuda")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(ScbError, match="onnxruntime-gpu, which is not installed"):
        make_ready([chosen], "cuda")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [sessions.CUDA])
    monkeypatch.setattr(ctypes, "CDLL", no_driver)
    with pytest.raises(ScbError, match="NVIDIA driver"):
        make_ready([chosen], "cuda")
    monkeypatch.setattr(gpu, "count", lambda: 1)
    with pytest.raises(ScbError, match="--precision float32"):
        extract(CHIRP, {feature_set(str(folder)): [CELL]}, "cuda")


def test_workers_take_the_gpus_in_turn():
    code = "from scb_dask.features.encoders import gpu; gpu.count = lambda: 2; print(gpu.claim(), flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with started(python(code), **pipes) as a, started(python(code), **pipes) as b, started(python(code), **pipes) as c:
        assert sorted(int(worker.stdout.readline()) for worker in (a, b, c)) == [0, 0, 1]
