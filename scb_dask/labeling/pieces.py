"""What a worker makes of a share: its pieces of a run's tables, and its part of the run's sums."""

from dataclasses import dataclass
from itertools import chain
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from scb_dask.corpus.table import OTHER
from scb_dask.features.subclips import Cell
from scb_dask.labeling.choice import Choice
from scb_dask.labeling.numbers import Valuation
from scb_dask.labeling.people import Sums, speaker_sums
from scb_dask.labeling.rows import Row
from scb_dask.labeling.shares import Share
from scb_dask.labeling.tables import adapting_table, as_labels, segment_table, subclip_table
from scb_dask.labeling.tally import Tally
from scb_dask.model.trained import Model
from scb_dask.tables import write_piece

# The table that users get, the one that summaries and listening read, and the evidence.
LABELS, SEGMENTS, SUBCLIPS = "labels", "segments", "subclips"


@dataclass
class ClassTables:
    choice: Choice
    has_tracks: bool
    # Those of the model's target, as they are now called. Sub-clips are judged before any adaptation.
    outputs: list[str]
    # Given where the evidence is wanted.
    cell: Cell | None

    @property
    def classes(self) -> list[str]:
        return self.choice.classes

    def decide(self, row: Row) -> Row:
        return self.choice.decide(row)

    def of(self, rows: list[Row], others: pd.DataFrame) -> dict[str, pd.DataFrame]:
        segments = segment_table(rows, self.classes)
        tables = {
            LABELS: as_labels(segments, self.classes, self.has_tracks),
            SEGMENTS: pd.concat([segments, adapting_table(rows, len(self.outputs)), others], axis=1),
        }
        if self.cell:
            tables[SUBCLIPS] = subclip_table(rows, self.outputs, self.cell)
        return tables


@dataclass
class NumberTables:
    valuation: Valuation
    has_tracks: bool
    classes: ClassVar[list[str]] = []

    def decide(self, row: Row) -> Row:
        return self.valuation.decide(row)

    def of(self, rows: list[Row], others: pd.DataFrame) -> dict[str, pd.DataFrame]:
        table = self.valuation.table(rows, self.has_tracks)
        return {LABELS: table, SEGMENTS: pd.concat([table, others], axis=1)}


class Written(NamedTuple):
    tally: Tally
    speakers: dict[str, Sums]


@dataclass
class PieceJob:
    tables: ClassTables | NumberTables
    folder: str
    suffix: str
    # Given where it decides for each speaker.
    model: Model | None

    def location(self, table: str, number: int) -> str:
        return f"{self.folder}/{table}-{number}{'.parquet' if table == SEGMENTS else self.suffix}"

    def write(self, task: tuple[int, Share]) -> Written:
        number, share = task
        inputs, tally = list(share.rows()), Tally(self.tables.classes)
        speakers = speaker_sums(chain(*inputs), self.model) if self.model else {}
        decided = [list(map(self.tables.decide, rows)) for rows in inputs]
        for rows in decided:
            tally.add(rows)
        others = share.inputs.loc[:, share.inputs.columns.str.startswith(OTHER)].astype("str")
        others = others.iloc[np.repeat(np.arange(len(inputs)), list(map(len, inputs)))].reset_index(drop=True)
        for name, table in self.tables.of(list(chain(*decided)), others).items():
            write_piece(self.location(name, number), table, is_first=number == 0)
        return Written(tally, speakers)
