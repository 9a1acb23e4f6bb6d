"""A published encoder's files at one revision, on the hub or in a folder."""

import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from scb_dask.errors import ScbError
from scb_dask.features.encoders import cache as user_cache
from scb_dask.files import checksum, token

CONFIG = "config.json"
PROCESSOR_CONFIGS = ("preprocessor_config.json", "processor_config.json")
INDEX = ".index.json"
# In order of preference. Only an index says which shards are the model's: a repository may hold other variants too.
WEIGHTS = ("model.safetensors", f"model.safetensors{INDEX}", "pytorch_model.bin", f"pytorch_model.bin{INDEX}")
# A folder's revision is a digest of these, in this order. Stores and models hold such digests, so the list is fixed.
DIGESTED = (
    ("model*.safetensors", f"model.safetensors{INDEX}"),
    ("pytorch_model*.bin*",),
    (CONFIG, "preprocessor_config.json"),
)


@dataclass(frozen=True)
class Checkpoint:
    source: str
    revision: str

    @classmethod
    def latest(cls, source: str) -> Checkpoint:
        """A hub name stays at the revision that was first fetched, so that it needs no network again."""
        if os.path.isabs(source):
            return cls(source, _folder_revision(Path(source)))

        def ask() -> bytes:
            return _hub().fetch(source, None, CONFIG).parent.name.encode()

        return cls(source, user_cache.ensure(f"{_cache_folder(source)}/revision", ask).read_text())

    @property
    def is_folder(self) -> bool:
        return os.path.isabs(self.source)

    def cache_name(self, name: str) -> str:
        """Where the user's cache keeps something that is made from this checkpoint."""
        return f"{_cache_folder(self.source)}/{token(self.revision)}/{name}"

    @cached_property
    def config(self) -> dict[str, Any]:
        path = user_cache.ensure(self.cache_name(CONFIG), lambda: self.fetch(CONFIG).read_bytes())
        return self._parse(path)

    def number(self, setting: str) -> int:
        value = self.config.get(setting)
        if not isinstance(value, int) or value < 1:
            raise self.damaged(f"{CONFIG} gives no {setting}")
        return value

    @cached_property
    def weight_files(self) -> list[str]:
        name = self.first_of(WEIGHTS)
        if not name.endswith(INDEX):
            return [name]
        shards = self._parse(self.fetch(name)).get("weight_map")
        if not isinstance(shards, dict):
            raise self.damaged(f"{name} lists no weights")
        return sorted(set(map(str, shards.values())))

    def first_of(self, names: Sequence[str]) -> str:
        """The first of these files that the checkpoint has. One that is on disk wins, as it needs no network."""
        for name in names:
            if self.on_disk(name):
                return name
        for name in names:
            if not self.is_folder and _hub().has(self.source, self.revision, name):
                return name
        raise self.damaged(f"it has no {names[0]}")

    def on_disk(self, name: str) -> Path | None:
        if not self.is_folder:
            return _hub().on_disk(self.source, self.revision, name)
        if _folder_revision(Path(self.source)) != self.revision:
            raise ScbError(f"The encoder in {self.source} is not the one that was pinned. Restore it, or train again.")
        path = Path(self.source, name)
        return path if path.is_file() else None

    def fetch(self, name: str, quiet: bool = True) -> Path:
        if found := self.on_disk(name):
            return found
        if self.is_folder:
            raise self.damaged(f"it has no {name}")
        return _hub().fetch(self.source, self.revision, name, quiet)

    def read(self, name: str, first: int, past: int, advance: Callable[[int], object] = int) -> bytes | bytearray:
        """Part of a file, downloading no more than that. `advance` is told of the bytes as they come."""
        content: bytes | bytearray | None = None
        if not self.is_folder and not self.on_disk(name):
            content = _hub().read_range(self.source, self.revision, name, first, past, advance)
        if content is None:
            with self.fetch(name).open("rb") as file:
                file.seek(first)
                content = file.read(past - first)
        if len(content) != past - first:
            raise self.damaged(f"{name} is cut short")
        return content

    def damaged(self, problem: str) -> ScbError:
        remedy = "Save it again with save_pretrained."
        if not self.is_folder:
            remedy = "Check that it is a transformers model, or delete it from the Hugging Face cache."
        return ScbError(f"Cannot use the encoder {self.source}: {problem}. {remedy}")

    def _parse(self, path: Path) -> dict[str, Any]:
        try:
            return dict(json.loads(path.read_bytes()))
        except ValueError, TypeError:
            raise self.damaged(f"{path.name} is damaged") from None


def _hub() -> ModuleType:
    from scb_dask.features.encoders import hub

    return hub


def _cache_folder(source: str) -> str:
    readable = re.sub(r"[^\w-]+", "_", os.path.basename(source), flags=re.ASCII)[:60]
    return f"encoders/{readable}-{token(source)[:8]}"


def _folder_revision(folder: Path) -> str:
    *weights, settings = (sorted(path for each in patterns for path in folder.glob(each)) for patterns in DIGESTED)
    if not any(weights) or not (folder / CONFIG).is_file():
        raise ScbError(f"{folder} holds no encoder. It needs the {CONFIG} and weights that save_pretrained writes.")
    try:
        return token([_checksum(path, path.stat().st_ctime_ns) for group in (*weights, settings) for path in group])
    except OSError as error:
        raise ScbError(f"Cannot read {error.filename}: {error.strerror}. Check the encoder's folder.") from None


@cache
def _checksum(path: Path, changed: int) -> str:
    """Read again only once the file has changed."""
    return checksum(str(path))
