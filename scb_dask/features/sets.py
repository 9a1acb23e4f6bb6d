"""Feature sets by name, and the extraction of every cell of several sets from one signal."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from scb_dask.audio.augment import Augmentation
from scb_dask.audio.prepare import PREPARATIONS, Preparation, Utterance, prepare
from scb_dask.errors import Reason, ScbError, UnusableAudio
from scb_dask.features import registry
from scb_dask.features.family import Extractor, Family, Weights
from scb_dask.features.subclips import Cell, windows
from scb_dask.files import token

# Raise this when a change to decoding, preparation, geometry or an extractor changes the numbers, so stores recompute.
RECIPE_REVISION = 1

_loaded: dict[tuple[FeatureSet, str], tuple[Family, Extractor]] = {}


@dataclass(frozen=True)
class FeatureSet:
    """Everything that decides a feature's value, apart from the audio and the cell.

    It is plain data, so a store opens even where one of its extractors is not registered.
    """

    name: str
    family: str
    source: str
    version: str
    settings_json: str = "{}"
    cut_first: bool = False
    revision: int = RECIPE_REVISION
    # A tuned encoder's, where a model file brought them. `version` is their digest.
    weights: Weights | None = field(default=None, compare=False, repr=False)
    preparation: Preparation = "none"
    # Where these are the features of a copy of each clip, for training.
    augmentation: Augmentation | None = None

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> FeatureSet:
        settings = dict(description)
        if "extractor" not in settings:
            settings |= _once_implied(settings)
            if settings["layer"] is None:
                del settings["layer"]
        name, family, source, version = (str(settings.pop(part)) for part in ("name", "extractor", "source", "version"))
        cut_first, revision = bool(settings.pop("cut_first")), int(settings.pop("revision"))
        preparation = settings.pop("preparation", "none")
        if preparation not in PREPARATIONS:
            raise ValueError("'preparation' is unknown")
        augmentation = settings.pop("augmentation", None)
        augmentation = augmentation and Augmentation.from_description(augmentation)
        own = json.dumps(settings, sort_keys=True)
        return cls(name, family, source, version, own, cut_first, revision, None, preparation, augmentation)

    @property
    def trims(self) -> bool:
        """Whether its features, and so its sub-clips, leave out the silence around an utterance."""
        return self.preparation != "none"

    @property
    def unprepared(self) -> FeatureSet:
        return replace(self, preparation="none")

    @property
    def settings(self) -> dict[str, Any]:
        """The extractor's own."""
        return json.loads(self.settings_json)

    @property
    def description(self) -> dict[str, Any]:
        """As stores and model files record it. One that names no preparation takes the audio as it is."""
        identity = {"name": self.name, "extractor": self.family, "source": self.source, "version": self.version}
        described = identity | self.settings | {"cut_first": self.cut_first, "revision": self.revision}
        if self.trims:
            described["preparation"] = self.preparation
        if self.augmentation:
            described["augmentation"] = self.augmentation.description
        return described

    @property
    def key(self) -> str:
        """What early descriptions left unsaid is left out, so that the features stored under them are still found."""
        described = {"layer": None} | self.description | {"name": None}
        implied = _once_implied(described).items()
        return token(dict(entry for entry in described.items() if entry not in implied))

    @property
    def rough_speed(self) -> float:
        """Times real time on one core, to within a small factor."""
        return registry.family(self.family).rough_speed(self)

    @property
    def extractor(self) -> Extractor:
        return self.extractor_on("cpu")

    def extractor_on(self, device: str) -> Extractor:
        """Loaded once in each process, and again if its name has been registered anew."""
        family = registry.family(self.family)
        key = replace(self.unprepared, augmentation=None), device
        if key not in _loaded or _loaded[key][0] is not family:
            _loaded[key] = family, family.load(self, device)
        return _loaded[key][1]

    def __reduce__(self) -> tuple[Any, ...]:
        """A user's registration travels with the set, as workers have not run it."""
        return _unpickle, ([getattr(self, part.name) for part in fields(self)], registry.packed(self.family))


def _unpickle(values: list[Any], registration: bytes | None) -> FeatureSet:
    chosen = FeatureSet(*values)
    if registration:
        registry.unpack(chosen.family, registration)
    return chosen


def _once_implied(description: Mapping[str, Any]) -> dict[str, str]:
    """The first stores and models name no extractor: those with a layer came from an encoder, in float32."""
    if description["layer"] is None:
        return {"extractor": "opensmile"}
    return {"extractor": "encoder", "precision": "float32"}


def set_names(features: str) -> list[str]:
    """The sets that `A+B` joins, as the tables spell them."""
    return list(dict.fromkeys(registry.find(name.strip())[1] for name in features.split("+")))


def feature_sets(
    features: Sequence[str],
    cut_first: bool = False,
    precision: str | None = None,
    device: str = "cpu",
    preparation: Preparation = "none",
) -> dict[str, FeatureSet]:
    names = dict.fromkeys(name for entry in features for name in set_names(entry))
    return {name: feature_set(name, cut_first, precision, device, preparation) for name in names}


def feature_set(
    name: str,
    cut_first: bool = False,
    precision: str | None = None,
    device: str = "cpu",
    preparation: Preparation = "none",
) -> FeatureSet:
    """Pin the version that is installed or published now."""
    family, name = registry.find(name)
    source, version, settings = registry.family(family).pin(name, precision, device)
    return FeatureSet(
        name, family, source, version, json.dumps(settings, sort_keys=True), cut_first, preparation=preparation
    )


def installed_now(pinned: FeatureSet) -> FeatureSet:
    """The set that this installation computes in place of a model's."""
    version = registry.family(pinned.family).installed_version(pinned)
    return replace(pinned, version=version, revision=RECIPE_REVISION)


def make_ready(sets: Iterable[FeatureSet], device: str = "cpu", *, quiet: bool = False) -> None:
    """Fetch and build what is missing and check the device, so that workers need only read the cache."""
    families = {chosen: registry.family(chosen.family) for chosen in sets}
    if device != "cpu" and families and not any(family.can_use_gpu for family in families.values()):
        names = ", ".join(chosen.name for chosen in families)
        raise ScbError(f"Only pretrained encoders can use a GPU, and {names} cannot. Leave out --device {device}.")
    for chosen, family in families.items():
        family.make_ready(chosen, device, quiet)


def extract(
    signal: np.ndarray,
    wanted: Mapping[FeatureSet, Sequence[Cell]],
    device: str = "cpu",
    utterance: Utterance | None = None,
) -> dict[tuple[FeatureSet, Cell], np.ndarray]:
    """An array of shape (sub-clip, feature) for each wanted cell, from one pass for each set.

    Each set prepares the signal in its own way. A caller that has already found the utterance may pass it.
    """
    prepared = {kind: prepare(signal, kind, utterance) for kind in {chosen.preparation for chosen in wanted}}
    found: dict[tuple[FeatureSet, Cell], np.ndarray] = {}
    larger_sets = {chosen: registry.family(chosen.family).larger_set(chosen) for chosen in wanted}
    for chosen in sorted(wanted, key=lambda entry: larger_sets[entry] is not None):
        cells, larger = wanted[chosen], larger_sets[chosen]
        if larger and all((larger, cell) in found for cell in cells):
            columns = [larger.extractor.names.index(name) for name in chosen.extractor.names]
            found |= {(chosen, cell): found[larger, cell][:, columns] for cell in cells}
            continue
        signal = prepared[chosen.preparation]
        spans = np.concatenate([windows(len(signal), *cell) for cell in cells])
        if chosen.cut_first:
            cut = [_rows(chosen, device, signal[first:past], np.array([[0, past - first]])) for first, past in spans]
            rows = np.concatenate(cut)
        else:
            rows = _rows(chosen, device, signal, spans)
        parts = np.split(rows, np.cumsum([cell.n for cell in cells])[:-1])
        found |= {(chosen, cell): part for cell, part in zip(cells, parts, strict=True)}
    return found


def _rows(chosen: FeatureSet, device: str, signal: np.ndarray, spans: np.ndarray) -> np.ndarray:
    extractor = chosen.extractor_on(device)
    # Other sets read the same signal afterwards.
    signal = signal.view()
    signal.flags.writeable = False
    returned = extractor(signal, spans)
    expected = len(spans), len(extractor.names)
    remedy = f"It must return numbers of shape {expected}: a row for each window, and a column for each name."
    try:
        rows = np.array(returned, np.float32)
    except TypeError, ValueError:
        raise ScbError(f"The extractor '{chosen.name}' returned no array of numbers. {remedy}") from None
    if rows.shape != expected:
        raise ScbError(f"The extractor '{chosen.name}' returned shape {rows.shape}. {remedy}")
    if not np.isfinite(rows).all():
        raise UnusableAudio(Reason.INVALID_FEATURES)
    return rows
