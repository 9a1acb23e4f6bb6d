"""A row for each segment, whatever its source: a plain dictionary that can be saved as JSON."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from scb_dask.audio.clip import RATE, Clip
from scb_dask.errors import Reason
from scb_dask.features.measuring import Facts
from scb_dask.model.trained import Model

# `segment_row` begins one, `add_predictions` completes it, and `with_input` says where it came from.
type Row = dict[str, Any]

OK = "ok"
# Far above the rounding error that depends on which clips are computed together.
DIGITS = 6


def segment_row(clip: Clip, facts: Facts, reason: str | None, cut: bool = False) -> Row:
    """`cut` says that the segment is not an input as the user gave it."""
    start = round(clip.start, DIGITS)
    end = clip.end if math.isnan(facts.seconds) else round(start + facts.seconds, DIGITS)
    row = {"start": start, "end": end, "channel": clip.channel, "cut": cut, "status": str(reason or OK)}
    return row | facts._asdict()


class Hearing(NamedTuple):
    """The little that rows need of a model, which is far too large to go with every task."""

    trims: bool
    knows_narrowband: bool

    @classmethod
    def of(cls, model: Model) -> Hearing:
        return cls(model.sets[0].trims, model.audio.narrowband)


def add_predictions(rows: Iterable[Row], predictions: np.ndarray, hearing: Hearing) -> None:
    """Complete the rows that have features, from what `predict` gave for them."""
    for row, predicted in zip(rows, prediction_rows(predictions), strict=True):
        if not hearing.trims:  # A store may have them from another model's features.
            row |= {"lead": 0, "trail": 0}
        is_too_narrow = row["source_rate"] < RATE and not hearing.knows_narrowband
        row["unfamiliar"] = predicted.pop("unfamiliar") or is_too_narrow
        if row["speechless"]:
            row["status"] = str(Reason.NO_SPEECH)
        else:
            row |= predicted


def with_input(rows: Sequence[Row], clip: Clip, file: str, speaker: str = "", user_id: str = "") -> list[Row]:
    """Add what is known of the input. One that was not cut is the clip that stores and predictions know."""
    described = []
    for row in rows:
        own = clip._replace(start=row["start"], end=row["end"], channel=row["channel"]) if row["cut"] else clip
        described.append(row | {"file": file, "speaker": speaker, "id": user_id, "clip": own})
    return described


def voice(row: Row) -> str:
    """Who a row is normalised with, or "" for nobody. Each side of a call has a voice of its own."""
    if row["speaker"] and row["status"] == OK:
        return f"{row['speaker']}\n{row['channel']}"
    return ""


def prediction_rows(predictions: np.ndarray) -> Iterator[Row]:
    fields = {name: predictions[name].tolist() for name in predictions.dtype.names or ()}
    for name in fields:
        if predictions.dtype[name].kind == "S":
            fields[name] = [text.decode() for text in fields[name]]
    return (dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True))
