"""Notice a store's lost or altered files. Chunks carry checksums, but zarr reads a lost one as empty.

A run that has finished writing records in the root what the store holds. A store has no seal while a run writes to it,
after that run was killed, or if it is of format 1.
"""

import json
import re
from collections import Counter
from typing import Any

from scb_dask import files
from scb_dask.errors import ScbError

METADATA = "zarr.json"
SEAL = "seal"
ROOT = "."
CHUNK = re.compile(r"(.+)/c(/\d+)+")


def damaged(location: str, problem: str) -> ScbError:
    return ScbError(f"The store {location} is damaged: {problem}. Delete it, and the next run rebuilds it.")


def read_attributes(location: str) -> dict[str, Any]:
    return dict(json.loads(files.read_bytes(f"{location}/{METADATA}"))["attributes"])


def write_unsealed(location: str, attributes: dict[str, Any]) -> None:
    _write_root(location, _without_seal(attributes))


def write_sealed(location: str, attributes: dict[str, Any]) -> None:
    _write_root(location, attributes | {SEAL: _contents(location, attributes)})


def check_seal(location: str) -> bool:
    """Whether the store has a seal. One that does not fit is an error."""
    attributes = read_attributes(location)
    if SEAL not in attributes:
        return False
    recorded, found = attributes[SEAL], _contents(location, attributes)
    if recorded == found:
        return True
    if read_attributes(location) != attributes:
        return False  # Another run has begun to write.
    changed = [name for name in found if not isinstance(recorded, dict) or recorded.get(name) != found[name]]
    name = (changed or sorted(recorded.keys() - found.keys()))[0]
    raise damaged(location, f"{METADATA if name == ROOT else name} lacks a chunk, or has been changed")


def _write_root(location: str, attributes: dict[str, Any]) -> None:
    root = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    files.write_bytes(f"{location}/{METADATA}", json.dumps(root, indent=2).encode())


def _without_seal(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name != SEAL}


def _contents(location: str, attributes: dict[str, Any]) -> dict[str, str]:
    """For each array and group, a hash of its metadata and its number of chunks."""
    system, root = files.filesystem(location)
    paths = [path.removeprefix(root).lstrip("/") for path in system.find(root)]
    chunks = Counter(match[1] for path in paths if (match := CHUNK.fullmatch(path)))
    names = sorted(path.removesuffix(f"/{METADATA}") for path in paths if path.endswith(f"/{METADATA}"))
    hashes = {name: files.token(files.checksum(f"{location}/{name}/{METADATA}"), chunks[name]) for name in names}
    return {ROOT: files.token(_without_seal(attributes))} | hashes
