"""Make a checkpoint's graphs in the user's cache. Part 0 is the stem, and part N is layer N."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy
from rich.console import Console
from rich.progress import Progress

from scb_dask.features.encoders import cache
from scb_dask.features.encoders.checkpoint import Checkpoint
from scb_dask.features.encoders.tensors import TensorReader
from scb_dask.features.encoders.whisper_graph import layer_graph, stem_graph

type Advance = Callable[[float], object]


def build(checkpoint: Checkpoint, missing: Mapping[int, str], precision: str, quiet: bool) -> dict[int, Path]:
    """`missing` gives each part's name in the cache. One part is in memory at a time."""
    activation = checkpoint.config.get("activation_function", "gelu")
    if activation != "gelu":
        raise checkpoint.damaged(f"it uses {activation}, where Whisper uses gelu")
    reader = TensorReader(checkpoint)
    built = {}
    console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, soft_wrap=True)
    with Progress(console=console, transient=True, disable=quiet or not console.is_terminal) as bar:
        task = bar.add_task("Fetching the encoder", total=len(missing))
        for part, name in missing.items():
            built[part] = cache.ensure(name, partial(_graph, reader, part, precision, partial(bar.advance, task)))
            bar.update(task, completed=len(built))
    console.print(f"Built {checkpoint.source} in {precision}, and kept it in {built[part].parent}")
    return built


def _graph(reader: TensorReader, part: int, precision: str, advance: Advance) -> bytes:
    checkpoint = reader.checkpoint
    weights = _weights(reader, part, advance)
    try:
        if part == 0:
            expected = checkpoint.number("max_source_positions"), checkpoint.number("d_model")
            if weights["embed_positions.weight"].shape != expected:
                raise checkpoint.damaged("the weights do not fit config.json")
            return stem_graph(weights, precision)
        return layer_graph(weights, checkpoint.number("encoder_attention_heads"), precision)
    except KeyError as error:
        raise checkpoint.damaged(f"the weights lack {error}") from None


def _weights(reader: TensorReader, part: int, advance: Advance) -> dict[str, np.ndarray]:
    """Downloads are kept, so that the other precision, or a damaged graph, needs no network."""
    checkpoint = reader.checkpoint
    name = checkpoint.cache_name(f"weights-{part}.safetensors")
    if not cache.find(name) and _is_on_disk(checkpoint):
        return _read(reader, part, advance)

    def download() -> bytes:
        return safetensors.numpy.save({key: _compact(values) for key, values in _read(reader, part, advance).items()})

    kept = safetensors.numpy.load_file(cache.ensure(name, download))
    return {key: values.astype(np.float32) for key, values in kept.items()}


def _is_on_disk(checkpoint: Checkpoint) -> bool:
    return all(map(checkpoint.on_disk, checkpoint.weight_files))


def _read(reader: TensorReader, part: int, advance: Advance) -> dict[str, np.ndarray]:
    within = r"(?=conv|embed_positions)" if part == 0 else rf"layers\.{part - 1}\."
    prefix = re.compile(rf"(model\.)?encoder\.{within}")
    found = reader.read(lambda name: bool(prefix.match(name)), advance)
    return {prefix.sub("", name, count=1): values for name, values in found.items()}


def _compact(values: np.ndarray) -> np.ndarray:
    """Whisper was trained in float16, so most checkpoints lose nothing at half the size."""
    with np.errstate(over="ignore"):
        halved = values.astype(np.float16)
    return halved if np.array_equal(halved, values) else values
