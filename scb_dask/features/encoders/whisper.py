"""Whisper's encoder on ONNX Runtime, on a clip's own length where transformers would pad it to 30 s."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from scb_dask.errors import ScbError
from scb_dask.features.encoders import cache, sessions
from scb_dask.features.encoders.pooling import PooledEncoder
from scb_dask.features.encoders.spectrum import HOP, power_spectrum

# Raise this when the graphs change, so that caches build them again. If values change, raise RECIPE_REVISION too.
GRAPH_REVISION = 1
# Times real time on one core, for one layer of width 1. The stem costs about half a layer.
UNIT_SPEED = {"int8": 3.5e8, "int8-rotated": 2.6e8, "float32": 1.3e8}
# Up to these layers, plain per-tensor int8 matches float32's UAR (jobs/benchmarks/quantisation.py), and is faster.
# Higher layers and larger models have activation outliers, which need int8-rotated.
MAX_PLAIN_INT8_LAYER = {"openai/whisper-tiny": 2, "openai/whisper-base": 3, "openai/whisper-small": 6}
# Above this layer, large-v3-turbo amplifies the rounding errors enough to move UAR by up to 2 points in either int8.
MAX_INT8_LAYER = 22


class Whisper(PooledEncoder):
    LAYER_COUNT = "encoder_layers"
    WIDTH = "d_model"
    PRECISIONS = ("int8", "int8-rotated", "float32")

    @classmethod
    def select_precision(cls, source: str, layer: int, requested_precision: str) -> str:
        if requested_precision == "float32" or layer > MAX_INT8_LAYER:
            return "float32"
        return "int8" if layer <= MAX_PLAIN_INT8_LAYER.get(source, 0) else "int8-rotated"

    @property
    def rough_speed(self) -> float:
        return UNIT_SPEED[self.precision] / (self.width**2 * (self.layer + 0.5))

    def make_ready(self, quiet: bool) -> None:
        self.graphs(quiet)

    def frames(self, signal: np.ndarray) -> np.ndarray:
        return encode(signal, self._chain, self.checkpoint.number("max_source_positions"))

    @cached_property
    def _chain(self) -> sessions.Chain:
        return sessions.Chain(self.graphs(quiet=True), self.device)

    def graphs(self, quiet: bool) -> Sequence[Path]:
        """The stem's, then each layer's. Apart, they serve any choice of layer and stay under ONNX's 2 GB."""
        check_device(self.device, self.precision)
        parts = range(self.layer + 1)
        names = [self.checkpoint.cache_name(f"{self.precision}-{part}.v{GRAPH_REVISION}.onnx") for part in parts]
        paths = [cache.find(name) for name in names]
        missing = {part: names[part] for part in parts if paths[part] is None}
        built = {}
        if missing:
            from scb_dask.features.encoders.whisper_build import build

            built = build(self.checkpoint, missing, self.precision, quiet)
        return [paths[part] or built[part] for part in parts]


def check_device(device: str, precision: str) -> None:
    if device != "cpu":
        sessions.check_gpu()
        if precision != "float32":
            raise ScbError(
                "A GPU computes float32 features, which would change some labels of an int8 model. "
                "Use --device cpu, or train with --precision float32."
            )


def encode(signal: np.ndarray, chain: sessions.Chain, positions: int) -> np.ndarray:
    """Shape (frame, unit). A signal that outlasts the table of positions is encoded in equal pieces."""
    longest = positions * 2 * HOP
    if len(signal) <= longest:
        return chain(power_spectrum(signal))
    pieces = np.array_split(signal, math.ceil(len(signal) / longest))
    return np.concatenate([chain(power_spectrum(piece)) for piece in pieces])
