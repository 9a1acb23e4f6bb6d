"""A loaded model, which labels files and arrays in this process, with no cluster."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from scb_dask import files
from scb_dask.audio import decode
from scb_dask.errors import ScbError, UnusableAudio, explaining_system_errors
from scb_dask.features.sets import installed_now, make_ready
from scb_dask.labeling.audio_inputs import Sound, is_sound_list, open_input
from scb_dask.labeling.choice import Choice
from scb_dask.labeling.cutting import Cutter, Part, Reader
from scb_dask.labeling.numbers import Valuation, refuse_choices
from scb_dask.labeling.rows import Hearing, Row, add_predictions, voice, with_input
from scb_dask.labeling.segmenting import Segmented, Segmenter, failure, joined_rows, smaller_parts, stacked
from scb_dask.labeling.tables import label_table, subclip_table
from scb_dask.method.blocks import Blocks, InMemory
from scb_dask.model.file import read_model
from scb_dask.model.prediction import predict
from scb_dask.model.trained import Model
from scb_dask.ready_made import locate_model
from scb_dask.settings import Choosing

INPUT_INDEX = "input_index"


class Labeler:
    """A loaded model, as `load_model` returns it. `classes` lists its labels, or the numbers that it predicts.

    Its methods take a sound or a list of them. A sound is a path, encoded bytes, a binary file object, the audio of a
    Hugging Face dataset, or an array of samples with its `rate`: of shape (samples,), or with channels on either axis.
    For a list, a table has one more column, `input_index`: the position of each row's sound in that list.
    All of a call's features are in memory at once, so use `label` for an archive.
    """

    def __init__(self, model: Model, device: str = "cpu", assume_speech: bool = False) -> None:
        self.model, self.classes = model, model.classes
        sets = list(map(installed_now, model.sets))
        make_ready(sets, device)
        self._segmenter = Segmenter(Cutter(model.audio, assume_speech=assume_speech), sets, model.recipe.cell, device)

    def label(
        self,
        sound: Sound | Iterable[Sound],
        rate: int | None = None,
        *,
        speakers: Sequence[str] | None = None,
        min_confidence: float = 0.0,
        keep_labels: Sequence[str] | None = None,
        merge_labels: Mapping[str, str] | str | None = None,
    ) -> pd.DataFrame:
        """The rows that `scb label` writes. `speakers` names each sound's, and the other keywords are its flags."""
        given = Choosing.parse(
            {"min_confidence": min_confidence, "keep_labels": keep_labels, "merge_labels": merge_labels or {}}
        )
        if self.model.margins:
            refuse_choices(given)
            valuation = Valuation(self.classes, self.model.margins)
            inputs = self._rows(sound, rate, speakers, with_evidence=False)
            table = valuation.table([valuation.decide(row) for rows in inputs for row in rows])
        else:
            choice = Choice(self.classes, given.min_confidence, given.merge_labels, given.keep_labels)
            inputs = self._rows(sound, rate, speakers, with_evidence=False)
            table = label_table([choice.decide(row) for rows in inputs for row in rows], choice.classes)
        return _add_input_index(table, list(map(len, inputs))) if is_sound_list(sound) else table

    def predict_proba(
        self, sound: Sound | Iterable[Sound], rate: int | None = None, *, speakers: Sequence[str] | None = None
    ) -> np.ndarray:
        """Shape (sound, class): the mean of a sound's segments by duration, or NaN if none has a label."""
        self._require_classes()
        inputs = self._rows(sound, rate, speakers, with_evidence=False)
        means = np.full((len(inputs), len(self.classes)), np.nan)
        for position, rows in enumerate(inputs):
            judged = [row for row in rows if "probabilities" in row]
            if judged:
                seconds = [row["seconds"] for row in judged]
                means[position] = np.average([row["probabilities"] for row in judged], axis=0, weights=seconds)
        return means

    def subclips(
        self, sound: Sound | Iterable[Sound], rate: int | None = None, *, speakers: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """The evidence: each sub-clip's times, label and emotion strength."""
        self._require_classes()
        inputs = self._rows(sound, rate, speakers, with_evidence=True)
        table = subclip_table(
            [row for rows in inputs for row in rows], self.model.target.outputs, self.model.recipe.cell
        )
        subclip_counts = [sum(len(row.get("subclip_classes", ())) for row in rows) for rows in inputs]
        return _add_input_index(table, subclip_counts) if is_sound_list(sound) else table

    def _require_classes(self) -> None:
        if self.model.target.is_numeric:
            raise ScbError("This model predicts numbers, which have no probabilities or strengths. Use its label().")

    @explaining_system_errors()
    def _rows(
        self, sound: Sound | Iterable[Sound], rate: int | None, speakers: Sequence[str] | None, with_evidence: bool
    ) -> list[list[Row]]:
        sounds = list(sound) if is_sound_list(sound) else [sound]  # type: ignore[arg-type]
        names = [""] * len(sounds) if speakers is None else list(map(str, speakers))
        if len(names) != len(sounds):
            raise ScbError(f"There are {len(names)} speakers for {len(sounds)} sounds. Give one for each.")
        inputs, features = [], list[Blocks]()
        for entry, speaker in zip(sounds, names, strict=True):
            with open_input(entry, rate) as (file, clip, readable_clip, reader):
                parts = list(self._segmented(Part(readable_clip), reader))
            for _, found in parts:
                for row, blocks in zip(found.usable_rows, found.features, strict=True):
                    row["place"] = len(features)
                    features.append(blocks)
            inputs.append(
                with_input(joined_rows(clip, ((part, found.record) for part, found in parts)), clip, file, speaker)
            )

        def label(rows: list[Row], voices: list[str]) -> None:
            if rows:
                chosen = InMemory(stacked([features[row["place"]] for row in rows]))
                add_predictions(rows, predict(self.model, chosen, voices, with_evidence), Hearing.of(self.model))

        usable = [row for rows in inputs for row in rows if "place" in row]
        label(usable, [])
        if self.model.normalised:
            named = [row for row in usable if voice(row)]
            label(named, list(map(voice, named)))
        return inputs

    def _segmented(self, part: Part, reader: Reader) -> Iterator[tuple[Part, Segmented]]:
        try:
            if reader is decode:
                files.fingerprint(part.clip.uri)  # Opening a pipe would wait for good.
            found = self._segmenter(part, reader)
        except UnusableAudio as problem:
            found = Segmented(failure(part, problem.reason), [])
        if "parts" not in found.record:
            yield part, found
            return
        for smaller in smaller_parts(part, found.record):
            yield from self._segmented(smaller, reader)


def _add_input_index(table: pd.DataFrame, row_counts: Sequence[int]) -> pd.DataFrame:
    """Return `table` with a last column that holds each row's position in the caller's list of sounds."""
    name = INPUT_INDEX
    while name in table:  # A class or target may have this name.
        name += "_"
    return table.assign(**{name: np.repeat(np.arange(len(row_counts)), row_counts)})


@explaining_system_errors()
def load_model(path: str | os.PathLike[str], *, device: str = "cpu", assume_speech: bool = False) -> Labeler:
    """Open a model file, to label in this process. This never runs code from the file.

    Args:
        path: The file that `search`, `train` or `adapt` wrote, or "general".
        device: Where encoders run: cpu or cuda.
        assume_speech: Label a short sound even if it holds no speech.

    Returns:
        A `Labeler`.

    Raises:
        ScbError: The file is missing, damaged or from a newer release, or its extractor is not at hand.

    Example:
        >>> model = scb_dask.load_model("model.scb")
        >>> model.predict_proba(["recordings/interview.wav"]).shape == (1, len(model.classes))
        True
    """
    return Labeler(read_model(locate_model(os.fspath(path))), device, assume_speech)
