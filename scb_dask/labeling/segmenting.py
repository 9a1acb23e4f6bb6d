"""The one path from a recording to segments to features, and how an input's parts come together again."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from scb_dask.audio import decode
from scb_dask.audio.clip import Clip
from scb_dask.errors import TRANSIENT, Reason
from scb_dask.features.measuring import NOTE_SEPARATOR, Column, Facts, columns_for, measure
from scb_dask.features.sets import FeatureSet
from scb_dask.features.subclips import Cell
from scb_dask.labeling.cutting import Cutter, Part, Reader
from scb_dask.labeling.rows import OK, Row, segment_row
from scb_dask.method.blocks import Blocks

# What became of a part: either {"parts": [...]}, or {"rows": [...], "seconds": ..., "notes": ...}.
type Record = dict[str, Any]


class Segmented(NamedTuple):
    record: Record
    # Of the rows whose status is OK.
    features: list[Blocks]

    @property
    def usable_rows(self) -> list[Row]:
        return [row for row in self.record.get("rows", ()) if row["status"] == OK]


@dataclass
class Segmenter:
    cutter: Cutter
    sets: Sequence[FeatureSet]
    cell: Cell
    device: str

    def __post_init__(self) -> None:
        if all(feature_set.trims for feature_set in self.sets):
            self.cutter = self.cutter.for_trimmed_audio()

    @cached_property
    def columns(self) -> list[Column]:
        return columns_for(self.sets, [self.cell])

    def __call__(self, part: Part, reader: Reader = decode) -> Segmented:
        """Raises UnusableAudio for a part that does not decode."""
        cut = self.cutter.cut(part, reader)
        if cut.parts:
            return Segmented({"parts": [[clip[1:], *flags] for clip, *flags in cut.parts]}, [])
        rows, features = [], []
        for segment in cut.segments:
            measured = measure(segment.audio, self.columns, self.device, is_speech=segment.has_speech)
            is_cut = part.is_piece or not segment.is_whole
            rows.append(segment_row(part.clip._replace(start=segment.start), measured.facts, measured.reason, is_cut))
            if not measured.reason:
                features.append(self._blocks(measured.features))
        return Segmented({"rows": rows, "seconds": cut.seconds, "notes": NOTE_SEPARATOR.join(cut.notes)}, features)

    def _blocks(self, features: Any) -> Blocks:
        windows = [[features[column] for column in self.columns if column[0] == entry] for entry in self.sets]
        return [np.concatenate(cells)[None] for cells in windows]


def stacked(features: Sequence[Blocks]) -> Blocks:
    return [np.concatenate(blocks) for blocks in zip(*features, strict=True)]


def failure(part: Part, reason: Reason) -> Record:
    return {"rows": [segment_row(part.clip, Facts(), reason, part.is_piece)], "transient": reason in TRANSIENT}


def smaller_parts(part: Part, record: Record) -> list[Part]:
    return [Part(Clip(part.clip.uri, *times), *flags) for times, *flags in record["parts"]]


def joined_rows(clip: Clip, parts: Iterable[tuple[Part, Record]]) -> list[Row]:
    """An input's rows in order of time. There is at least one for each channel."""
    by_channel = defaultdict(list)
    for part, record in parts:
        by_channel[part.clip.channel].append(record)
    joined = []
    for channel, records in by_channel.items():
        seconds = sum(record.get("seconds", 0.0) for record in records)
        rows = [row for record in records for row in record["rows"]]
        if not rows:
            facts = Facts(seconds, notes=records[0]["notes"])
            rows = [segment_row(clip._replace(channel=channel), facts, Reason.NO_SPEECH, channel != clip.channel)]
        for row in rows:
            row["recorded"] = max(clip.start + seconds, row["end"] or 0)
        joined += rows
    return sorted(joined, key=lambda row: (row["start"], row["channel"]))
