"""Segments' embeddings, which workers keep so that `adapt` needs no audio. A file holds one batch's."""

import hashlib
import io

import numpy as np

from scb_dask import files
from scb_dask.errors import ScbError
from scb_dask.model.adaptation import as_bytes

EMBEDDINGS = "embeddings"
PLACE = [("embedding_file", "S20"), ("embedding_row", "i4")]


def with_places(columns: np.dtype) -> np.dtype:
    return np.dtype([*(column for column in columns.descr if column[0] != "embedding"), *PLACE])


def keep_embeddings(folder: str, predictions: np.ndarray) -> np.ndarray:
    """Save those of a table from `predict`, and give the table with their places instead."""
    buffer = io.BytesIO()
    np.save(buffer, as_bytes(predictions["embedding"]))
    name = _name(buffer.getvalue())
    files.write_bytes(f"{folder}/{name}", buffer.getvalue())
    table = np.zeros(len(predictions), with_places(predictions.dtype))
    for column in set(table.dtype.names or ()) & set(predictions.dtype.names or ()):
        table[column] = predictions[column]
    table["embedding_file"], table["embedding_row"] = name, np.arange(len(table))
    return table


def read_embeddings(folder: str, name: str) -> np.ndarray:
    """As `as_bytes` gives them."""
    location = f"{folder}/{name}"
    try:
        content = files.read_bytes(location)
    except FileNotFoundError:
        content = b""
    if _name(content) != name:
        files.remove(location)
        raise ScbError(f"The work in {folder} was deleted or damaged. Run the same scb label command, which mends it.")
    return np.load(io.BytesIO(content))


def _name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]
