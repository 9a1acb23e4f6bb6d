"""The outputs of a labeling run with a model of classes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from scb_dask.cluster.runner import Runner
from scb_dask.corpus.table import OTHER
from scb_dask.labeling.choice import Choice
from scb_dask.labeling.pieces import ClassTables
from scb_dask.labeling.tally import Tally
from scb_dask.listening.relocation import hash_recordings
from scb_dask.listening.run import SEGMENTS, Run, RunFacts, describe_run
from scb_dask.model.trained import Model
from scb_dask.ready_made import GENERAL, is_ready_made, locate_model
from scb_dask.report.labels_page import write_summary
from scb_dask.report.speech_time import READ_BY_SUMMARY
from scb_dask.settings import Label
from scb_dask.tables import join_pieces
from scb_dask.workflows.label_outputs import LabelOutputs
from scb_dask.workflows.outcome import counted


class ClassOutputs(LabelOutputs):
    for_adapting = True
    _choice: Choice

    def __init__(self, settings: Label, model: Model, runner: Runner) -> None:
        super().__init__(settings, model, runner)
        self._choice = Choice(model.classes, settings.min_confidence, settings.merge_labels, settings.keep_labels)

    def _tables(self, has_tracks: bool) -> ClassTables:
        renamed = dict(zip(self._model.classes, self._choice.names, strict=True))
        outputs = [renamed.get(name, name) for name in self._model.target.outputs]
        return ClassTables(self._choice, has_tracks, outputs, self._model.recipe.cell if self.with_evidence else None)

    def _summarise(
        self, scratch: Path, inputs: pd.DataFrame, segments: list[str], embeddings: str, tally: Tally, notes: list[str]
    ) -> None:
        join_pieces(str(scratch / SEGMENTS), segments, ".parquet")
        summarise(describe_run(scratch, self._facts(inputs, embeddings)), scratch, self._model, notes)

    def _in_a_few_words(self, tally: Tally) -> str:
        return counted(tally.labels)

    def _facts(self, inputs: pd.DataFrame, embeddings: str) -> RunFacts:
        settings = self._settings
        return RunFacts(
            classes=self._choice.classes,
            by=[name.removeprefix(OTHER) for name in inputs.columns if name.startswith(OTHER)],
            has_tracks=bool(inputs["track"].any()),
            model=GENERAL if is_ready_made(settings.model) else locate_model(settings.model),
            model_checksum=self.model_checksum,
            min_confidence=settings.min_confidence,
            merge_labels=dict(settings.merge_labels),
            keep_labels=settings.keep_labels,
            embeddings=embeddings.removeprefix(self.folder / ""),
            location=self.folder.location,
            recording_hashes=hash_recordings(inputs["uri"]),
        )


def summarise(
    run: Run, scratch: Path, model: Model, notes: Sequence[str], checked: Mapping[str, Any] | None = None
) -> None:
    pieces = run.pieces([*READ_BY_SUMMARY, *run.by_columns])
    write_summary(scratch, pieces, run.classes, model, by=run.by_columns, notes=notes, checked=checked)
