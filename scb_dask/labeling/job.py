"""What workers do in a labeling run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scb_dask.audio.clip import Seconds
from scb_dask.errors import Reason
from scb_dask.labeling.embeddings import EMBEDDINGS, keep_embeddings
from scb_dask.labeling.journal import JournalFile, save_records
from scb_dask.labeling.kept import KeptFeatures, Place, save_features
from scb_dask.labeling.rows import OK, Hearing, add_predictions, prediction_rows
from scb_dask.labeling.segmenting import Record, Segmented, Segmenter, failure, stacked
from scb_dask.labeling.units import Unit
from scb_dask.method.blocks import InMemory
from scb_dask.model.prediction import predict
from scb_dask.model.trained import Model


class Voice(NamedTuple):
    """All the segments of one speaker. The key changes with any of them."""

    key: str
    places: list[Place]


class Finished(NamedTuple):
    """What the client learns of a batch."""

    saved: JournalFile
    seconds: Seconds
    # The units that gave one row and no label, by their keys.
    failures: dict[str, Reason]


@dataclass
class LabelJob:
    model: Model
    segmenter: Segmenter
    with_evidence: bool
    keeps_features: bool
    folder: str
    for_adapting: bool = False

    @property
    def embeddings(self) -> str:
        return f"{self.folder}/{EMBEDDINGS}"

    def process(self, unit: Unit) -> Segmented:
        return self.segmenter(unit.part)

    def finish(self, units: Sequence[Unit], results: Sequence[Segmented | Reason]) -> Finished:
        """Label a batch's segments as those of unknown speakers."""
        records, rows, features = {}, [], {}
        # An input that is listed twice has one key.
        for unit, result in dict(zip(units, results, strict=True)).items():
            if isinstance(result, Reason):
                records[unit.key] = failure(unit.part, result)
                continue
            records[unit.key] = result.record
            for position, row in enumerate(result.usable_rows):
                row["place"] = unit.key, position
                rows.append(row)
            if result.features:
                features[unit.key] = stacked(result.features)
        embeddings = kept = ""
        if features:
            batch = InMemory(stacked(list(features.values())))
            predictions = predict(self.model, batch, with_evidence=self.with_evidence, for_adapting=self.for_adapting)
            if self.for_adapting:
                predictions = keep_embeddings(self.embeddings, predictions)
                embeddings = predictions["embedding_file"][0].decode()
            add_predictions(rows, predictions, Hearing.of(self.model))
            if self.keeps_features:
                kept = save_features(self.folder, features)
        statuses = {key: [row["status"] for row in record.get("rows", ())] for key, record in records.items()}
        failures = {key: Reason(own[0]) for key, own in statuses.items() if len(own) == 1 and own[0] != OK}
        seconds = sum(record.get("seconds", 0.0) for key, record in records.items() if key not in failures)
        return Finished(save_records(self.folder, records, embeddings, kept), seconds, failures)

    def normalise(self, voices: Sequence[Voice]) -> JournalFile:
        """Label these speakers' segments again, now that all of them are known."""
        places = [place for voice in voices for place in voice.places]
        speakers = [voice.key for voice in voices for _ in voice.places]
        table = predict(
            self.model, KeptFeatures(self.folder, len(self.model.sets), places), speakers, self.with_evidence
        )
        records: dict[str, Record] = {}
        for speaker, place, predicted in zip(speakers, places, prediction_rows(table), strict=True):
            del predicted["unfamiliar"]
            records.setdefault(speaker + place.unit, {})[str(place.position)] = predicted
        return save_records(self.folder, records)
