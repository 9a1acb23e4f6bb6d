"""A small Whisper with random weights, and a hub on loopback that serves it."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import constants

from scb_dask.features import sets
from scb_dask.features.sets import extract, feature_set
from scb_dask.features.subclips import Cell

REVISION = "0123456789abcdef0123456789abcdef01234567"
CHIRP = (np.sin(np.arange(20011) ** 2 / 40000) * np.linspace(0, 0.5, 20011)).astype(np.float32)
CELL = Cell(2, 0.4)
# Every 16th feature of the chirp, as the release that ran Whisper on PyTorch computed them.
ON_PYTORCH = [
    [-0.772, -0.3921, -1.8778, -0.7105, 0.3125, 0.3277, 0.2519, 0.2966],
    [-0.6955, -0.1843, -1.9388, -0.4702, 0.2185, 0.4153, 0.2879, 0.4264],
]


@pytest.fixture
def isolated_caches(tmp_path, monkeypatch):
    """Empty caches. Its value is HF_HOME."""
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "user")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "home/hub"))
    return tmp_path / "home"


def use_hub(monkeypatch, url):
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")


def compute_features(name, precision="float32", samples=CHIRP):
    """As a new process would compute them."""
    sets._loaded.clear()
    encoder_set = feature_set(str(name), precision=precision)
    return extract(samples, {encoder_set: [CELL]})[encoder_set, CELL]


def matches_reference(features):
    return np.allclose(features[:, ::16], ON_PYTORCH, rtol=0, atol=1e-3)


def random_weights(width=64, layers=4, bands=80, seed=0):
    shapes = {"conv1": (width, bands, 3), "conv2": (width, width, 3), "embed_positions": (1500, width)}
    for layer in range(layers):
        parts = {f"self_attn.{part}_proj": (width, width) for part in ("q", "k", "v", "out")}
        parts |= {"fc1": (4 * width, width), "fc2": (width, 4 * width)}
        parts |= {"self_attn_layer_norm": (width,), "final_layer_norm": (width,)}
        shapes |= {f"layers.{layer}.{name}": shape for name, shape in parts.items()}
    random, weights = np.random.RandomState(seed), {"model.decoder.embed_tokens.weight": np.ones((5000, width))}
    for name, shape in shapes.items():
        weights[f"model.encoder.{name}.weight"] = random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        if not name.endswith(("k_proj", "positions")):
            weights[f"model.encoder.{name}.bias"] = random.normal(0, 0.1, shape[0])
    # Every value is exact in both 16-bit formats.
    return {name: (np.rint(values * 64).clip(-255, 255) / 64).astype(np.float32) for name, values in weights.items()}


def write_whisper(folder, dtype=np.float32, shards=1, bands=80, seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    config = {"model_type": "whisper", "d_model": 64, "encoder_layers": 4, "encoder_attention_heads": 2}
    config |= {"encoder_ffn_dim": 256, "num_mel_bins": bands, "max_source_positions": 1500}
    (folder / "config.json").write_text(json.dumps(config))
    weights = {name: values.astype(dtype) for name, values in random_weights(bands=bands, seed=seed).items()}
    homes = dict.fromkeys(weights, "model.safetensors")
    if shards > 1:
        homes = {name: f"model-{index % shards}-of-{shards}.safetensors" for index, name in enumerate(weights)}
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    for file in set(homes.values()):
        safetensors.numpy.save_file({name: weights[name] for name in homes if homes[name] == file}, folder / file)
    return folder


class Hub(BaseHTTPRequestHandler):
    """Serves one folder as every repository but `some/other`, and counts the bytes that it sends of each file.

    `server.faults` maps (method, file name) to the faults of its next requests: an HTTP status, "close" (no response),
    "truncate" (half of the body), or None (no fault).
    """

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        name = self.path.rpartition("/")[2]
        self.server.requests.append((self.command, self.path, self.headers))
        fault = next(self.server.faults.get((self.command, name), iter([])), None)
        if fault == "close":
            return
        if isinstance(fault, int):
            self.send_response(fault)
            for header, value in self.server.error_headers.items():
                self.send_header(header, value)
            self.end_headers()
            return
        content = self._start_reply()
        if self.command == "GET":
            content = content[: len(content) // 2] if fault == "truncate" else content
            self.server.sent[name] = self.server.sent.get(name, 0) + len(content)
            self.wfile.write(content)

    def _start_reply(self):
        path = self.server.folder / self.path.rpartition("/")[2]
        status, content = 404, b""
        if path.is_file() and "/resolve/" in self.path and "some/other" not in self.path:
            status, content = 200, path.read_bytes()
            if self.server.has_ranges and self.headers["Range"]:
                first, last = self.headers["Range"].removeprefix("bytes=").split("-")
                status, content = 206, content[int(first) : int(last or len(content)) + 1]
        etag = hashlib.sha256(content).hexdigest()
        self.send_response(status)
        for header, value in {"Content-Length": len(content), "X-Repo-Commit": REVISION, "ETag": etag}.items():
            self.send_header(header, str(value))
        self.end_headers()
        return content

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.sent, server.has_ranges = folder, {}, True
        server.requests, server.faults, server.error_headers = [], {}, {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        # A client that asked for a range hangs up on a whole file.
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
