"""The registry of extractors: the built-in families, and those that users add."""

import json
import pickle
import re
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from scb_dask.errors import ScbError, suggestion
from scb_dask.features.custom import Custom
from scb_dask.features.encoders.entry import Encoders
from scb_dask.features.encoders.tuned import TunedEncoders
from scb_dask.features.family import Extractor, Family
from scb_dask.features.smile_sets import SmileSets

ENTRY_POINT_GROUP = "scb_dask.extractors"
# A description holds these beside the extractor's settings.
RESERVED_SETTINGS = ("name", "extractor", "source", "version", "cut_first", "revision", "preparation", "augmentation")

BUILT_IN: dict[str, Family] = {"opensmile": SmileSets(), "encoder": Encoders(), "tuned": TunedEncoders()}
_custom: dict[str, Custom] = {}


def register_extractor(
    name: str,
    extractor: Callable[..., Extractor],
    *,
    version: str = "1",
    settings: Mapping[str, Any] | None = None,
    rough_speed: float = 100.0,
) -> None:
    """Offer your own features under a name, wherever `features` is accepted.

    Args:
        name: Letters, digits, `_` and `-`. Registering a name again replaces the earlier extractor.
        extractor: A class. An instance has `names`, with one text for each feature. It is called with a signal
            (mono, float32, 16 kHz) and an array of windows as (first, past the last) sample, and returns an
            array of shape (window, feature).
        version: Change it whenever the values change, so that stores compute them again.
        settings: Keywords for the class, as JSON can hold them. Stores and model files record them.
        rough_speed: Times real time on one core. It decides only whether a small job starts workers.

    Raises:
        ScbError: The name is built in or malformed, or the settings cannot be recorded.

    Example:
        >>> class Level:
        ...     names = ["rms"]
        ...
        ...     def __call__(self, signal, windows):
        ...         return [[signal[first:past].std()] for first, past in windows]
        >>> scb_dask.register_extractor("level", Level)
    """
    if not re.fullmatch(r"\w[\w-]*", name, re.ASCII):
        raise ScbError(f"'{name}' cannot name an extractor. Use letters, digits, _ and -.")
    taken = [*BUILT_IN, *_listed_names()]
    if name not in _custom and name.lower() in map(str.lower, taken):
        raise ScbError(f"The name '{name}' is taken. Register the extractor under another.")
    if not rough_speed > 0:
        raise ScbError(f"rough_speed must be above 0, not {rough_speed}.")
    _custom[name] = Custom(name, extractor, str(version), _recordable(settings or {}), rough_speed)


def family(name: str) -> Family:
    """The entry that a store or model names. Only installed entry points are imported, never the name itself."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    if name not in _custom:
        _load_plugin(name)
    if name not in _custom:
        raise ScbError(
            f"The extractor {name[:80]!r} is not registered. Install the package that provides it, "
            "or call scb_dask.register_extractor for it first."
        )
    return _custom[name]


def find(name: str) -> tuple[str, str]:
    """The family of a feature set that a user names, and the set's name as tables spell it."""
    if listed := _find_listed(name):
        return listed
    _load_plugin(name)
    if listed := _find_listed(name):
        return listed
    for family_name, entry in BUILT_IN.items():
        if entry.accepts(name):
            return family_name, name
    raise ScbError(f"Unknown feature set '{name}'. {suggestion(name, [*_listed_names(), *_plugins()])}")


def packed(name: str) -> bytes | None:
    """What a process that never ran a registration needs, to `unpack` it."""
    if name in _custom:
        return _custom[name].pickled
    return None


def unpack(name: str, pickled: bytes) -> None:
    # Every task brings the registration, and a long-lived worker may be sent a changed one.
    if packed(name) == pickled:
        return
    try:
        _custom[name] = pickle.loads(pickled)
    except ImportError:
        return  # `family` then names the remedy. An error here would be lost in Dask's own.
    _custom[name].pickled = pickled


def _find_listed(name: str) -> tuple[str, str] | None:
    for family_name, entry in (BUILT_IN | _custom).items():
        for known in entry.names:
            if known.lower() == name.lower():
                return family_name, known
    return None


def _listed_names() -> list[str]:
    return [name for entry in (BUILT_IN | _custom).values() for name in entry.names]


def _recordable(settings: Mapping[str, Any]) -> dict[str, Any]:
    for setting in settings:
        if setting in RESERVED_SETTINGS:
            raise ScbError(f"An extractor's setting cannot be called '{setting}'. Rename it.")
    try:
        return json.loads(json.dumps(dict(settings), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise ScbError(f"An extractor's settings must be numbers, texts or lists of them: {error}.") from None


@cache
def _plugins() -> dict[str, EntryPoint]:
    return {plugin.name.lower(): plugin for plugin in entry_points(group=ENTRY_POINT_GROUP)}


def _load_plugin(name: str) -> None:
    plugin = _plugins().get(name.lower())
    if plugin is None:
        return
    try:
        plugin.load()
    except Exception as error:  # Importing runs another package's code, which may raise anything.
        raise ScbError(f"The extractor '{name}' fails to load from {plugin.value}: {error}. Reinstall it.") from error
    if not _find_listed(name):
        raise ScbError(
            f"{plugin.value} is installed as the extractor '{name}', but must call register_extractor for it."
        )
