"""Rows as the tables that users get."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from scb_dask.audio.clip import RATE
from scb_dask.features.measuring import NOTE_SEPARATOR
from scb_dask.features.subclips import Cell, windows
from scb_dask.labeling.rows import DIGITS, Row

LEADING = {"file": "str", "start": float, "end": float, "label": "str", "confidence": float, "status": "str"}
TRAILING = {
    "unfamiliar": "boolean",
    "note": "str",
    "channel": "Int16",
    "speaker": "str",
    "normalisation": "str",
    "id": "str",
    "clip_id": "str",
}
# Only where a track was chosen.
TRACK = {"track": "Int16"}
SEGMENT = LEADING | TRAILING | {"uri": "str", "channel": "int16", "track": "int16"}
# In a table of segments, these prefixes keep users' names apart from ours.
PROBABILITY, UNADAPTED = "p:", "unadapted:"
SUBCLIPS = {
    "file": "str",
    "clip_id": "str",
    "subclip": int,
    "start": float,
    "end": float,
    "label": "str",
    "strength": float,
}


def label_table(rows: Sequence[Row], classes: Sequence[str]) -> pd.DataFrame:
    """From rows that a `Choice` has decided."""
    return as_labels(segment_table(rows, classes), classes, with_track=False)


def segment_table(rows: Sequence[Row], classes: Sequence[str]) -> pd.DataFrame:
    """The labels with all that names their audio. A channel or track that was not chosen is 0."""
    described = []
    for row in rows:
        clip = row["clip"]
        place = {"uri": clip.uri, "channel": clip.channel, "track": clip.track}
        described.append(row | place | {"clip_id": clip.id, "note": _note(row)})
    by_class = _spread(rows, "probabilities", [PROBABILITY + name for name in classes], "float64")
    return pd.DataFrame(_columns(described, SEGMENT) | by_class)


def adapting_table(rows: Sequence[Row], outputs: int) -> pd.DataFrame:
    """What `adapt` needs of each row: its embedding's location, its audio's digest and its unadapted probabilities."""
    columns = _columns(rows, {"embedding_file": "str", "embedding_row": "Int32", "digest": "int64"})
    return pd.DataFrame(columns | _spread(rows, "unadapted", unadapted_columns(outputs), "float32"))


def unadapted_columns(outputs: int) -> list[str]:
    return [f"{UNADAPTED}{position}" for position in range(outputs)]


def as_labels(segments: pd.DataFrame, classes: Sequence[str], with_track: bool) -> pd.DataFrame:
    """The columns that users get, from a `segment_table`."""
    numbers = {name: segments[name].astype("Int16").mask(segments[name] == 0) for name in ("channel", "track")}
    by_class = [PROBABILITY + name for name in classes]
    trailing = TRAILING | TRACK if with_track else TRAILING
    table = segments.assign(**numbers)[[*LEADING, *by_class, *trailing]]
    return table.set_axis([*LEADING, *class_columns(classes), *trailing], axis=1)


def class_columns(classes: Sequence[str], more: Sequence[str] = ()) -> list[str]:
    """A class may be named like one of the other columns."""
    if {*LEADING, *TRAILING, *TRACK, *more} & set(classes):
        return [f"p_{name}" for name in classes]
    return list(classes)


def subclip_table(rows: Sequence[Row], class_names: Sequence[str], cell: Cell) -> pd.DataFrame:
    described = []
    for row in (row for row in rows if "subclip_classes" in row):
        samples = round((row["end"] - row["start"]) * RATE) - row["lead"] - row["trail"]
        times = row["start"] + (row["lead"] + windows(samples, *cell)) / RATE
        evidence = zip(times.round(DIGITS).tolist(), row["subclip_classes"], row["subclip_strengths"], strict=True)
        for number, ((start, end), index, strength) in enumerate(evidence, 1):
            values = row["file"], row["clip"].id, number, start, end, class_names[index], round(strength, DIGITS)
            described.append(dict(zip(SUBCLIPS, values, strict=True)))
    return pd.DataFrame(_columns(described, SUBCLIPS))


def _note(row: Row) -> str:
    if 0 < row["source_rate"] < RATE:
        return NOTE_SEPARATOR.join(filter(None, ["narrowband", row["notes"]]))
    return row["notes"]


def _spread(rows: Sequence[Row], field: str, names: Sequence[str], kind: str) -> dict[str, np.ndarray]:
    """A field that holds a list, as a column for each entry."""
    unknown = [np.nan] * len(names)
    values = np.array([row.get(field, unknown) for row in rows], kind).reshape(len(rows), len(names))
    return dict(zip(names, values.T, strict=True))


def _columns(rows: Sequence[Row], types: dict[str, Any]) -> dict[str, pd.Series]:
    columns = {}
    for name, kind in types.items():
        values = (row.get(name) for row in rows)
        columns[name] = pd.Series([None if value == "" else value for value in values], dtype=kind)
    return columns
