"""Typed values, from a workbook, Parquet, JSON or a DataFrame, as the text that a CSV file would hold."""

import os
from typing import Any

import pandas as pd

from scb_dask import files

# Stands for the bytes or samples of a recording, as Hugging Face's datasets hold them.
EMBEDDED = "(embedded audio)"


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value if value.isascii() else _storable(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, int):
        return str(value)
    if isinstance(value, os.PathLike):
        return cell_text(os.fspath(value))
    if isinstance(value, bytes):
        return EMBEDDED if b"\0" in value else value.decode(errors="replace")
    if isinstance(value, dict) and value.keys() & {"path", "bytes", "array"}:
        holds_audio = value.get("bytes") is not None or value.get("array") is not None
        return EMBEDDED if holds_audio else cell_text(value.get("path"))
    if pd.isna(value) is True:  # For a list, the answer is an array.
        return ""
    return str(value)


def _storable(text: str) -> str:
    """pandas refuses surrogates, which a file name that is not UTF-8 holds, and so does JSON with half an emoji."""
    try:
        return files.escape(text)
    except UnicodeEncodeError:
        return text.encode(errors="replace").decode()


def column_text(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if isinstance(column.dtype, pd.StringDtype):
        return column
    if column.dtype == "float32":
        column = column.astype(str).astype(float)  # 0.1, and not 0.10000000149.
    return pd.Series([cell_text(value) for value in column.tolist()], column.index, dtype=str)
