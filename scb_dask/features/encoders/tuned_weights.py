"""A tuned encoder as plain arrays, named as transformers names Whisper's. docs/model-file.md lists the others."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

import numpy as np

from scb_dask.features.family import Weights
from scb_dask.ready_made import ENCODER_FILE

if TYPE_CHECKING:
    from pandas import DataFrame

# The number of layers, of those that run before pairs of frames are averaged, and of attention heads.
SHAPE = "shape"
# A matrix is int8, with this beside it: the size of a step in each of its rows.
STEPS = "{}.steps"
# Only in the packaged file, so that naming the weights does not read them.
DIGEST = "digest"
POSITIONS = 1500
# Another codec changes a clip's length by less.
SAME_LENGTH = 0.08


def pack(encoder: Weights, shape: tuple[int, int, int], heard: DataFrame) -> dict[str, np.ndarray]:
    """`heard` has the `uri`, `seconds` and `digest` of each clip in the training corpora."""
    weights: dict[str, np.ndarray] = {SHAPE: np.array(shape, np.int64)}
    for name, values in encoder.items():
        if values.ndim == 1:
            weights[name] = values.astype(np.float32)
            continue
        steps = np.abs(values).max(axis=tuple(range(1, values.ndim)), keepdims=True) / np.float32(127)
        weights[name], weights[STEPS.format(name)] = np.rint(values / steps).astype(np.int8), steps
    names = _hashed_names(heard["uri"])
    order = np.argsort(names)
    weights["heard.names"], weights["heard.seconds"] = names[order], heard["seconds"].to_numpy(np.float32)[order]
    weights["heard.digests"] = np.unique(heard["digest"].to_numpy(np.int64))
    return weights


def digest(weights: Weights) -> str:
    total = hashlib.sha256()
    for name in sorted(weights):
        values = np.ascontiguousarray(weights[name])
        total.update(f"{name} {values.dtype.str} {values.shape}".encode())
        total.update(values)
    return total.hexdigest()


@cache
def packaged_digest() -> str:
    with np.load(ENCODER_FILE) as file:
        return str(file[DIGEST])


@cache
def packaged() -> Weights:
    with np.load(ENCODER_FILE) as file:
        return {name: file[name] for name in file if name != DIGEST}


def if_needed(weights: Weights | None, version: str) -> Weights | None:
    """A model file's weights, or None where the package has the same, which spares sending them to workers."""
    if weights is None:
        return None
    if digest(weights) != version:
        raise ValueError("an encoder's weights do not fit their digest")
    return None if version == packaged_digest() else weights


def stem(weights: Weights) -> Weights:
    return _as_floats(weights, "conv", "conv") | {"embed_positions.weight": _sinusoids(len(weights["conv1.bias"]))}


def layer(weights: Weights, index: int) -> Weights:
    return _as_floats(weights, f"layers.{index}.", "")


def has_heard(weights: Weights, clips: DataFrame) -> np.ndarray:
    """By their audio or, as a corpus comes in several codecs, by their name and length together."""
    known, names = weights["heard.names"], _hashed_names(clips["uri"])
    places = np.searchsorted(known, names).clip(max=len(known) - 1)
    is_as_long = np.abs(weights["heard.seconds"][places] - clips["seconds"].to_numpy(float)) < SAME_LENGTH
    return ((known[places] == names) & is_as_long) | np.isin(clips["digest"], weights["heard.digests"])


def _as_floats(weights: Weights, prefix: str, new_prefix: str) -> dict[str, np.ndarray]:
    found = {}
    for name, values in weights.items():
        if name.startswith(prefix) and not name.endswith(STEPS.format("")):
            found[new_prefix + name.removeprefix(prefix)] = values * weights.get(STEPS.format(name), 1)
    return found


def _sinusoids(width: int) -> np.ndarray:
    """Whisper's table of positions, which is not learnt. It was published in half precision."""
    angles = np.arange(POSITIONS)[:, None] * 10_000.0 ** -np.linspace(0, 1, width // 2)
    return np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float16).astype(np.float32)


def _hashed_names(uris: Iterable[str]) -> np.ndarray:
    stems = (PurePosixPath(uri).stem.lower().encode(errors="surrogatepass") for uri in uris)
    return np.array([int.from_bytes(hashlib.blake2b(stem, digest_size=8).digest()) for stem in stems], np.uint64)
