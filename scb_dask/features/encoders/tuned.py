"""Whisper's first layers, tuned for emotion, as an entry in the registry. docs/general.md is their card."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from scb_dask.errors import ScbError
from scb_dask.features.encoders import sessions, tuned_weights, whisper
from scb_dask.features.encoders.pooling import pooled_names, pooled_windows
from scb_dask.features.family import Family, Pinned, Weights
from scb_dask.ready_made import GENERAL

if TYPE_CHECKING:
    from pandas import DataFrame

    from scb_dask.features.sets import FeatureSet

ROUGH_SPEED = {"int8": 200.0, "float32": 80.0}


class TunedEncoders(Family):
    names = (GENERAL,)
    can_use_gpu = True

    def pin(self, name: str, precision: str | None, device: str) -> Pinned:
        usual = "int8" if device == "cpu" else "float32"
        return Pinned(GENERAL, tuned_weights.packaged_digest(), {"precision": precision or usual})

    def load(self, chosen: FeatureSet, device: str) -> TunedWhisper:
        precision = chosen.settings.get("precision")
        if precision not in ROUGH_SPEED:
            raise ScbError(f"This release cannot compute {chosen.name} as its model asks. Upgrade, or train again.")
        return TunedWhisper(self.weights_to_carry(chosen), precision, device)

    def make_ready(self, chosen: FeatureSet, device: str, quiet: bool) -> None:
        whisper.check_device(device, chosen.settings["precision"])

    def rough_speed(self, chosen: FeatureSet) -> float:
        return ROUGH_SPEED[chosen.settings["precision"]]

    def weights_to_carry(self, chosen: FeatureSet) -> Weights:
        if chosen.weights:
            return chosen.weights
        if chosen.version != tuned_weights.packaged_digest():
            raise ScbError(
                "These features came from another release's general encoder. "
                "Install the same release of scb-dask on the client and the workers."
            )
        return tuned_weights.packaged()

    def was_trained_on(self, chosen: FeatureSet, clips: DataFrame) -> np.ndarray:
        return tuned_weights.has_heard(self.weights_to_carry(chosen), clips)


class TunedWhisper:
    """Its graphs are built in memory, in a fraction of a second, so it needs no cache."""

    def __init__(self, weights: Weights, precision: str, device: str) -> None:
        self._weights, self._precision, self._device = weights, precision, device
        self.names = pooled_names(len(weights["conv1.bias"]))

    def __call__(self, signal: np.ndarray, windows: np.ndarray) -> np.ndarray:
        frames = whisper.encode(signal, self._chain, tuned_weights.POSITIONS)
        return pooled_windows(frames, windows, len(signal))

    @cached_property
    def _chain(self) -> sessions.Chain:
        from scb_dask.features.encoders.whisper_graph import halving_graph, layer_graph, stem_graph

        layers, full_rate_layers, heads = self._weights[tuned_weights.SHAPE].tolist()
        graphs = [stem_graph(tuned_weights.stem(self._weights), self._precision)]
        for index in range(layers):
            if index == full_rate_layers:
                graphs.append(halving_graph())
            graphs.append(layer_graph(tuned_weights.layer(self._weights, index), heads, self._precision))
        return sessions.Chain(graphs, self._device)
