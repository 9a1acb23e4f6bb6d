"""Pretrained speech encoders, as an entry in the registry. `MODEL` or `MODEL@LAYER` names one."""

import os
import re
from typing import TYPE_CHECKING

from scb_dask.errors import ScbError
from scb_dask.features.encoders.checkpoint import CONFIG, Checkpoint
from scb_dask.features.encoders.pooling import PooledEncoder
from scb_dask.features.encoders.wav2vec2 import Wav2Vec2
from scb_dask.features.encoders.whisper import Whisper
from scb_dask.features.family import Family, Pinned

if TYPE_CHECKING:
    from scb_dask.features.sets import FeatureSet

WHISPER_SIZES = ("tiny", "base", "small", "medium", "large-v3", "large-v3-turbo")
SHORT_NAMES = {f"whisper-{size}": f"openai/whisper-{size}" for size in WHISPER_SIZES}
ARCHITECTURES: dict[str, type[PooledEncoder]] = {
    "whisper": Whisper,
    "wav2vec2": Wav2Vec2,
    "hubert": Wav2Vec2,
    "wavlm": Wav2Vec2,
}
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


class Encoders(Family):
    names = tuple(SHORT_NAMES)
    can_use_gpu = True

    def accepts(self, name: str) -> bool:
        model = _split(name)[0]
        is_folder = os.path.isfile(os.path.join(model, CONFIG))
        return model.lower() in SHORT_NAMES or "/" in model or is_folder or _is_file(model)

    def pin(self, name: str, precision: str | None, device: str) -> Pinned:
        model, layer = _split(name)
        checkpoint = Checkpoint.latest(_source(model))
        architecture = _architecture(checkpoint)
        layers = checkpoint.number(architecture.LAYER_COUNT)
        if layer is None:
            # The top layers encode the words, which inflates scores where sentences differ by emotion.
            layer = max(layers // 2, 1)
        _check_layer(checkpoint, layer)
        default_precision = "int8" if device == "cpu" else "float32"
        precision = architecture.select_precision(checkpoint.source, layer, precision or default_precision)
        return Pinned(checkpoint.source, checkpoint.revision, {"layer": layer, "precision": precision})

    def load(self, chosen: FeatureSet, device: str) -> PooledEncoder:
        checkpoint = Checkpoint(chosen.source, chosen.version)
        architecture = _architecture(checkpoint)
        layer, precision = chosen.settings.get("layer"), chosen.settings.get("precision")
        if not isinstance(layer, int) or precision not in architecture.PRECISIONS:
            raise ScbError(f"This release cannot compute {chosen.name} as its model asks. Upgrade, or train again.")
        _check_layer(checkpoint, layer)
        return architecture(checkpoint, layer, precision, device)

    def make_ready(self, chosen: FeatureSet, device: str, quiet: bool) -> None:
        self.load(chosen, device).make_ready(quiet)

    def rough_speed(self, chosen: FeatureSet) -> float:
        return self.load(chosen, "cpu").rough_speed


def _split(name: str) -> tuple[str, int | None]:
    model, separator, layer = name.rpartition("@")
    if separator and layer.isdecimal():
        return model, int(layer)
    return name, None


def _is_file(model: str) -> bool:
    return model.lower().endswith((".conf", ".inc")) or os.path.isfile(model)


def _source(model: str) -> str:
    """A hub name, or a folder's absolute path."""
    path = os.path.expanduser(model)
    is_short_name = model.lower() in SHORT_NAMES
    # A folder called whisper-tiny may as well hold results.
    if os.path.isfile(os.path.join(path, CONFIG)) or (os.path.isdir(path) and not is_short_name):
        return os.path.abspath(path)
    if is_short_name:
        return SHORT_NAMES[model.lower()]
    if _is_file(path):
        raise ScbError(
            f"{model} names a file, but a feature set cannot be an openSMILE configuration or any other file. Give a "
            "set's name, such as IS10, or an encoder's folder, or wrap the file with scb_dask.register_extractor."
        )
    if not HUB_NAME.fullmatch(model):
        raise ScbError(
            f"There is no folder {model}, nor is that a hub name such as openai/whisper-tiny. Check the path."
        )
    return model


def _architecture(checkpoint: Checkpoint) -> type[PooledEncoder]:
    kind = str(checkpoint.config.get("model_type"))
    if kind not in ARCHITECTURES:
        raise ScbError(f"{checkpoint.source} is a '{kind}' model. Use one of: {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[kind]


def _check_layer(checkpoint: Checkpoint, layer: int) -> None:
    layers = checkpoint.number(_architecture(checkpoint).LAYER_COUNT)
    if not 1 <= layer <= layers:
        raise ScbError(f"{checkpoint.source} has no layer {layer}. Choose one from 1 to {layers}.")
