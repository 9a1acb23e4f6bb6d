"""Read each kind of output into dictionaries, lists, scalars, arrays and `Prose`, with run-specific values masked."""

import base64
import csv
import io
import json
import re
import tomllib
import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet
import zarr

# The substrings that differ between two recordings of one revision, and their replacements.
MASKS = {
    r"127\.0\.0\.1:\d+/[0-9a-f]{32}\b": "127.0.0.1:<port>/<token>",
    r"127\.0\.0\.1:\d+": "127.0.0.1:<port>",
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[\d.]*(Z|[+-]\d\d:\d\d)?": "<timestamp>",
    r"\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d GMT": "<timestamp>",
    r"\b\d+:\d\d:\d\d \(\d[^()]*(real time|/s)\)": "<elapsed> (<speed>)",
    # A stage prints these progress lines only after 30 s.
    r"[A-Z][\w -]*: [\d,]+ of [\d,]+ [\w -]+, \d+:\d\d:\d\d \w+\\n": "",
    # `inspect` times the extractor.
    r"\d+ s(?= of (one|a) (CPU )?core)": "<elapsed>",
    r'(?<="extraction_seconds": )[\d.e-]+': '"<elapsed>"',
    # The annotation log's revisions are random. A marker's last six digits, the answer's checksum, stay.
    r'(\brev|"revision": ?")[0-9a-f]{8}': r"\1<random>",
    # The review page's version is a hash of modification times.
    r'(?<="version": ")[0-9a-f]{20}(?=")': "<version>",
}
# A SHA-256, or the prefix of the model's that names a run's work directory.
CHECKSUM_PREFIX_LENGTH = 20
CHECKSUM_PATTERN = re.compile(r"\b[0-9a-f]{64}\b|(?<=work/)[0-9a-f]{20}\b")
EMBEDDED_SVG_PATTERN = re.compile(r"data:image/svg\+xml;base64,([\w+/=]+)")
# JSON keys whose strings are sentences for a reader. All other strings are values.
PROSE_KEYS = {"stdout", "stderr", "text", "notes", "warning", "missing", "meaning", "scheme"}


@dataclass(frozen=True)
class Prose:
    """Text that may be reworded."""

    # What a reader sees.
    text: str
    # For HTML and SVG: the attribute values, which hold the geometry of charts, and the whole document.
    attributes: str = ""
    source: str = ""


class MarkupParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []
        self.attributes: list[str] = []

    def handle_starttag(self, tag: str, attributes: list[tuple[str, str | None]]) -> None:
        for name, value in attributes:
            (self.lines if name in ("title", "alt", "aria-label") else self.attributes).append(value or "")

    def handle_data(self, data: str) -> None:
        if data.strip() and self.cdata_elem not in ("script", "style"):
            self.lines.append(" ".join(data.split()))


def parse_markup(source: str) -> Prose:
    parser = MarkupParser()
    parser.feed(source)
    parser.close()
    return Prose("\n".join(parser.lines), "\n".join(parser.attributes), source)


def parse_html(source: str) -> dict[str, Any]:
    figures = [parse_markup(base64.b64decode(encoded).decode()) for encoded in EMBEDDED_SVG_PATTERN.findall(source)]
    return {"page": parse_markup(EMBEDDED_SVG_PATTERN.sub("<figure>", source)), "figures": figures}


def apply_masks(text: str, checksums: Collection[str]) -> str:
    """A checksum of another output is masked, as that output is compared by content and may be reworded."""
    for pattern, replacement in MASKS.items():
        text = re.sub(pattern, replacement, text)
    return CHECKSUM_PATTERN.sub(lambda match: "<valid checksum>" if match[0] in checksums else match[0], text)


def mark_prose(value: Any, key: str = "") -> Any:
    """Return a JSON value in which the strings under PROSE_KEYS are `Prose`."""
    match value:
        case dict():
            return {name: mark_prose(item, name) for name, item in value.items()}
        case list():
            return [mark_prose(item, key) for item in value]
        case str() if key == "html":
            return parse_html(value)
        case str() if key in PROSE_KEYS:
            return Prose(value)
    return value


def parse_delimited(text: str, delimiter: str) -> dict[str, Any]:
    """Cells stay strings, so a change of number format is a difference."""
    header, *rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)) or [[]]
    names = [name if header.count(name) == 1 else f"{name}#{index}" for index, name in enumerate(header)]
    columns = {name: [row[index] if index < len(row) else None for row in rows] for index, name in enumerate(names)}
    return {"header": header, "columns": columns, "row_lengths": sorted({*map(len, rows)}), "crlf": "\r\n" in text}


def read_parquet(path: Path) -> dict[str, Any]:
    table = pyarrow.parquet.read_table(path)
    dtypes = pd.read_parquet(path).dtypes
    columns = {
        field.name: {"type": str(field.type), "dtype": str(dtypes.get(field.name)), "values": column.to_pylist()}
        for field, column in zip(table.schema, table.columns, strict=True)
    }
    content: dict[str, Any] = {"column_order": table.column_names, "columns": columns}
    if "embedding_file" in columns:
        # These two columns depend on how the work was batched. The embeddings that they refer to do not.
        references = zip(*(columns[name].pop("values") for name in ("embedding_file", "embedding_row")), strict=True)
        batches = {batch.name: np.load(batch) for batch in path.parent.glob("work/*/embeddings/*")}
        content["embeddings"] = [batches[name][row] if name in batches else None for name, row in references]
    return content


def read_model(path: Path) -> Any:
    """Return the model's document with its arrays inlined, so that the order of keys and members has no effect."""
    with zipfile.ZipFile(path) as archive:

        def load_array(value: dict[str, Any]) -> Any:
            return np.load(io.BytesIO(archive.read(value["$array"]))) if "$array" in value else value

        return mark_prose(json.loads(archive.read("model.json"), object_hook=load_array))


def read_store(path: Path) -> dict[str, Any]:
    """Return the metadata, including attributes, of each group and array, and each array's values."""
    root = zarr.open_group(path, mode="r")
    nodes = {
        name: {"metadata": json.loads((path / name / "zarr.json").read_text())}
        | ({"values": node[...]} if isinstance(node, zarr.Array) else {})
        for name, node in [(".", root), *root.members(max_depth=None)]
    }
    # A key hashes the clip's modification time, and `demo` writes its clips anew in each recording.
    if path.match("demo/run/store.zarr") and "key" in nodes:
        nodes["key"]["values"] = nodes["key"]["values"] != ""
    return nodes


def read_output(path: Path, checksums: Collection[str] = ()) -> Any:
    """Return the comparable content of a file or store. `checksums` are those of its recording's files."""
    match path.suffix:
        case ".zarr":
            return read_store(path)
        case ".scb" if zipfile.is_zipfile(path):
            return read_model(path)
        case ".parquet":
            return read_parquet(path)
    try:
        text = apply_masks(path.read_bytes().decode(), checksums)
    except UnicodeDecodeError:
        return np.frombuffer(path.read_bytes(), np.uint8)
    match path.suffix:
        case ".json":
            return mark_prose(json.loads(text))
        case ".jsonl":
            records = [json.loads(line) for line in text.splitlines()]
            return {"key_orders": sorted({",".join(record) for record in records}), "records": records}
        case ".toml":
            return tomllib.loads(text)
        # The report's tables/ have prose headings.
        case ".csv" | ".tsv" if path.parent.name != "tables":
            return parse_delimited(text, "," if path.suffix == ".csv" else "\t")
        case ".html":
            return parse_html(text)
        case ".svg":
            return parse_markup(text)
        case ".csv" | ".tex" | ".bib":
            return Prose(text)
    return Prose(text) if path.name == "methods.txt" else text.splitlines(keepends=True)
