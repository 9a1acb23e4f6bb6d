"""What all encoders share: one layer's frames, normalised and pooled over each window."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from scb_dask.features.encoders.checkpoint import Checkpoint
from scb_dask.features.subclips import to_frames

NORM_EPSILON = 1e-5


class PooledEncoder(ABC):
    """Runs one clip at a time with no padding, so that features never depend on a batch.

    Making one is cheap: the weights are loaded at the first call.
    """

    # The entries of config.json that hold these numbers.
    LAYER_COUNT: ClassVar[str]
    WIDTH: ClassVar[str]
    # Those that a store or model may record.
    PRECISIONS: ClassVar[tuple[str, ...]]

    def __init__(self, checkpoint: Checkpoint, layer: int, precision: str, device: str) -> None:
        self.checkpoint = checkpoint
        self.layer = layer
        self.precision = precision
        self.device = device
        self.width = checkpoint.number(self.WIDTH)
        self.names = pooled_names(self.width)

    @classmethod
    def select_precision(cls, source: str, layer: int, requested_precision: str) -> str:
        """Return the member of PRECISIONS in which new features are computed for a `--precision` value."""
        return "float32"

    @property
    @abstractmethod
    def rough_speed(self) -> float: ...

    @abstractmethod
    def make_ready(self, quiet: bool) -> None: ...

    @abstractmethod
    def frames(self, signal: np.ndarray) -> np.ndarray:
        """The chosen layer's output, of shape (frame, unit)."""

    def __call__(self, signal: np.ndarray, windows: np.ndarray) -> np.ndarray:
        return pooled_windows(self.frames(signal), windows, len(signal))


def pooled_names(width: int) -> list[str]:
    return [f"{statistic}_{index}" for statistic in ("mean", "std") for index in range(width)]


def pooled_windows(frames: np.ndarray, windows: np.ndarray, samples: int) -> np.ndarray:
    return pool(frames, to_frames(windows, samples, len(frames)))


def pool(frames: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """The mean and deviation of each range of layer-normalised frames. Overwrites `frames`.

    Nothing here calls BLAS, whose sums may follow its number of threads.
    """
    frames -= frames.mean(axis=1, keepdims=True)
    variances = np.einsum("fu,fu->f", frames, frames) / frames.shape[1]
    frames /= np.sqrt(variances + NORM_EPSILON)[:, None]
    pooled = np.empty((len(ranges), 2, frames.shape[1]), np.float32)
    for row, (first, past) in zip(pooled, ranges, strict=True):
        row[0] = frames[first:past].mean(axis=0)
        centred = frames[first:past] - row[0]
        row[1] = np.sqrt(np.einsum("fu,fu->u", centred, centred) / len(centred))
    return pooled.reshape(len(ranges), -1)
