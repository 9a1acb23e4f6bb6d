"""What an entry in the registry of extractors provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

if TYPE_CHECKING:
    from pandas import DataFrame

    from scb_dask.features.sets import FeatureSet

type Weights = Mapping[str, np.ndarray]


class Extractor(Protocol):
    @property
    def names(self) -> Sequence[str]:
        """One name for each feature."""

    def __call__(self, signal: np.ndarray, windows: np.ndarray) -> np.ndarray:
        """Features of shape (window, feature), for windows given as (first, past the last) sample."""


class Pinned(NamedTuple):
    """What a name stands for today. Each part goes into the key of the stored features."""

    source: str
    version: str
    settings: dict[str, Any]


class Family(ABC):
    """Feature sets that one kind of extractor computes. Only `load` and `make_ready` may be slow."""

    names: Sequence[str]
    can_use_gpu = False

    def accepts(self, name: str) -> bool:
        """Whether a name that no family lists is one of this family's."""
        return False

    @abstractmethod
    def pin(self, name: str, precision: str | None, device: str) -> Pinned: ...

    @abstractmethod
    def load(self, chosen: FeatureSet, device: str) -> Extractor: ...

    @abstractmethod
    def rough_speed(self, chosen: FeatureSet) -> float:
        """Times real time on one core."""

    def installed_version(self, chosen: FeatureSet) -> str:
        """The version that this installation computes when `chosen` is asked for."""
        return chosen.version

    def make_ready(self, chosen: FeatureSet, device: str, quiet: bool) -> None:
        """Fetch and build what `load` needs, or say why it cannot work."""
        return

    def weights_to_carry(self, chosen: FeatureSet) -> Weights | None:
        """What a model file must hold, as a later release may no longer have it."""
        return None

    def was_trained_on(self, chosen: FeatureSet, clips: DataFrame) -> np.ndarray:
        """For each clip, whether the extractor learnt emotions from its corpus."""
        return np.zeros(len(clips), bool)

    def larger_set(self, chosen: FeatureSet) -> FeatureSet | None:
        """A set that holds all of this one's features, so that one pass serves both."""
        return None
