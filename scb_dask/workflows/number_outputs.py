"""The outputs of a labeling run with a model of numbers."""

from pathlib import Path

import pandas as pd

from scb_dask import files
from scb_dask.cluster.runner import Runner
from scb_dask.corpus.table import OTHER
from scb_dask.errors import ScbError
from scb_dask.labeling.numbers import Valuation, refuse_choices
from scb_dask.labeling.pieces import NumberTables
from scb_dask.labeling.tally import Tally
from scb_dask.model.trained import Model
from scb_dask.report.means_page import Means, write_means
from scb_dask.settings import Label
from scb_dask.workflows.label_outputs import LabelOutputs


class NumberOutputs(LabelOutputs):
    for_adapting = False

    def __init__(self, settings: Label, model: Model, runner: Runner) -> None:
        super().__init__(settings, model, runner)
        refuse_choices(settings)
        if self.with_evidence:
            raise ScbError("--also subclips gives classes and their strengths, and this model predicts numbers.")
        assert model.margins
        self._valuation = Valuation(model.classes, model.margins)
        self._means = Means(self._valuation.columns[::3])

    def _tables(self, has_tracks: bool) -> NumberTables:
        return NumberTables(self._valuation, has_tracks)

    def _summarise(
        self, scratch: Path, inputs: pd.DataFrame, segments: list[str], embeddings: str, tally: Tally, notes: list[str]
    ) -> None:
        others = inputs.columns[inputs.columns.str.startswith(OTHER)]
        for location in segments:
            with files.open_binary(location) as file:
                piece = pd.read_parquet(file)
            self._means.add(piece, piece[others].rename(columns=lambda name: name.removeprefix(OTHER)))
        write_means(scratch, self._means, self._model, tally, notes)

    def _in_a_few_words(self, tally: Tally) -> str:
        return ", ".join(f"mean {name} {value:.4g}" for name, value in self._means.overall().items())
