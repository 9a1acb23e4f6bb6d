"""A user's own extractor, as an entry in the registry."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from scb_dask.errors import ScbError
from scb_dask.features.family import Extractor, Family, Pinned

if TYPE_CHECKING:
    from scb_dask.features.sets import FeatureSet


@dataclass
class Custom(Family):
    name: str
    make: Callable[..., Extractor]
    version: str
    settings: dict[str, Any]
    speed: float
    names: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.names = [self.name]

    def pin(self, name: str, precision: str | None, device: str) -> Pinned:
        return Pinned(self.name, self.version, self.settings)

    def load(self, chosen: FeatureSet, device: str) -> Extractor:
        try:
            extractor = self.make(**chosen.settings)
        except TypeError as error:
            raise ScbError(
                f"The extractor '{self.name}' cannot be made with the settings {chosen.settings}: {error}. "
                "Register a class that takes these as keywords."
            ) from error
        names = list(getattr(extractor, "names", ()))
        if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise ScbError(
                f"The extractor '{self.name}' needs `names`: a list with one distinct text for each feature."
            )
        return extractor

    def make_ready(self, chosen: FeatureSet, device: str, quiet: bool) -> None:
        """Fail here in one line, where the same fault would fail later inside Dask."""
        chosen.extractor_on(device)
        _ = self.pickled

    def rough_speed(self, chosen: FeatureSet) -> float:
        return self.speed

    def installed_version(self, chosen: FeatureSet) -> str:
        return self.version

    @cached_property
    def pickled(self) -> bytes:
        """For workers. cloudpickle sends a class from a script or notebook whole, and one from a package by name."""
        import cloudpickle

        try:
            return cloudpickle.dumps(self)
        except Exception as error:  # Pickling runs the user's code, which may raise anything.
            raise ScbError(
                f"The extractor '{self.name}' cannot be sent to workers: {error}. "
                "Open files and models in its __init__, or put it in a package that the workers have."
            ) from error
