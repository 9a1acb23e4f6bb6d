"""Read some of a checkpoint's tensors, and none of the bytes of the others."""

import json
import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scb_dask.errors import require_extra
from scb_dask.features.encoders.checkpoint import Checkpoint

# NumPy has no bfloat16, which is the upper half of a float32.
DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}
LENGTH_BYTES = 8
# The safetensors format's own limit.
LONGEST_HEADER = 100_000_000


class Tensor(NamedTuple):
    """Where a tensor lies in a safetensors file."""

    file: str
    first: int
    past: int
    name: str
    dtype: str
    shape: list[int]


class TensorReader:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint

    def read(self, wanted: Callable[[str], bool], advance: Callable[[float], object]) -> dict[str, np.ndarray]:
        """The tensors with wanted names, as float32. `advance` is told the share that each downloaded piece is."""
        if not self.checkpoint.weight_files[0].endswith(".safetensors"):
            return self._read_pickled(wanted)
        tensors = sorted(tensor for tensor in self._table if wanted(tensor.name))
        total = sum(tensor.past - tensor.first for tensor in tensors)
        found = {}
        for run in _adjoining(tensors):
            file, first, past = run[0].file, run[0].first, run[-1].past
            content = memoryview(self.checkpoint.read(file, first, past, lambda size: advance(size / total)))
            for tensor in run:
                found[tensor.name] = self._array(tensor, content[tensor.first - first : tensor.past - first])
        return found

    @cached_property
    def _table(self) -> list[Tensor]:
        return [tensor for file in self.checkpoint.weight_files for tensor in self._header(file)]

    def _header(self, file: str) -> list[Tensor]:
        """A file starts with its header's length, then the header as JSON, then the data."""
        length = int.from_bytes(self.checkpoint.read(file, 0, LENGTH_BYTES), "little")
        damaged = self.checkpoint.damaged(f"{file} is damaged, or is only a Git LFS pointer")
        if not 0 < length <= LONGEST_HEADER:
            raise damaged
        data = LENGTH_BYTES + length
        tensors = []
        try:
            for name, entry in json.loads(self.checkpoint.read(file, LENGTH_BYTES, data)).items():
                if name != "__metadata__":
                    first, past = entry["data_offsets"]
                    tensors.append(Tensor(file, data + first, data + past, name, entry["dtype"], entry["shape"]))
        except ValueError, KeyError, TypeError, AttributeError:
            raise damaged from None
        return tensors

    def _array(self, tensor: Tensor, content: memoryview) -> np.ndarray:
        if tensor.dtype not in DTYPES:
            raise self.checkpoint.damaged(f"its weights are {tensor.dtype}, not one of {', '.join(DTYPES)}")
        dtype = np.dtype(DTYPES[tensor.dtype])
        if math.prod(tensor.shape) * dtype.itemsize != len(content):
            raise self.checkpoint.damaged(f"{tensor.file} is damaged")
        values = np.frombuffer(content, dtype).reshape(tensor.shape)
        if tensor.dtype == "BF16":
            return (values.astype(np.uint32) << 16).view(np.float32)
        return values.astype(np.float32)

    def _read_pickled(self, wanted: Callable[[str], bool]) -> dict[str, np.ndarray]:
        require_extra("torch", "encoders", f"{self.checkpoint.source} has no safetensors file, so reading it")
        import torch

        found: dict[str, np.ndarray] = {}
        for file in self.checkpoint.weight_files:
            path = self.checkpoint.fetch(file)
            try:
                tensors = torch.load(path, map_location="cpu", weights_only=True)
            except Exception:  # PyTorch's errors share no base class.
                raise self.checkpoint.damaged(f"{file} is damaged") from None
            found |= {name: values.float().numpy() for name, values in tensors.items() if wanted(name)}
        return found


def _adjoining(tensors: list[Tensor]) -> list[list[Tensor]]:
    """Runs of tensors that one request can fetch."""
    runs: list[list[Tensor]] = []
    for tensor in tensors:
        if runs and runs[-1][-1].file == tensor.file and runs[-1][-1].past == tensor.first:
            runs[-1].append(tensor)
        else:
            runs.append([tensor])
    return runs
