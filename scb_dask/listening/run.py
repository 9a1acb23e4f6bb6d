"""What `label` and `adapt` keep beside their table, so that listening needs neither the inputs nor the model."""

import json
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet

from scb_dask import files
from scb_dask.audio.clip import Clip
from scb_dask.corpus.table import OTHER
from scb_dask.errors import ScbError
from scb_dask.labeling.tables import PROBABILITY
from scb_dask.listening.relocation import Relocator, infer_original_directory
from scb_dask.outputs import is_being_replaced, write_json
from scb_dask.ready_made import GENERAL
from scb_dask.tables import write_table

SUFFIX = ".run"
SEGMENTS = "segments.parquet"
FACTS = "run.json"
# What a run of numbers has in place of those two.
MEANS = "means/by-recording.csv"
# Version 2 added `location` and `recording_hashes`.
FORMAT_VERSION = 2
ROWS_PER_PIECE = 20_000

# The table of segments is a `segment_table` of all the rows, in their order. It adds the input table's other columns,
# with the prefix OTHER, and where `label` wrote it, an `adapting_table`.
CLIP_COLUMNS = list(Clip._fields)
# These stay the same when the same recordings are labelled again, from any directory and with any model.
IDENTITY_COLUMNS = ["start", "end", "channel", "track"]


@dataclass(frozen=True)
class RunFacts:
    classes: list[str]
    # The other columns of the input table, such as a site or a date.
    by: list[str]
    has_tracks: bool
    # As `locate_model` takes it.
    model: str
    model_checksum: str
    min_confidence: float = 0
    merge_labels: dict[str, str] = field(default_factory=dict)
    keep_labels: list[str] | None = None
    # A folder within the run's.
    embeddings: str = ""
    # Where `adapt` made this run: the labels that it began with, as `relative` gives them.
    source: str = ""
    # Where the run directory was written, and `hash_recordings` of its inputs. They locate files that moved with it.
    location: str = ""
    recording_hashes: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    folder: str
    facts: RunFacts
    # Set if the directory was moved. `facts` and the column `uri` then hold present locations. `clip_id` never changes.
    relocator: Relocator | None = field(default=None, compare=False)

    @property
    def labels(self) -> str:
        return self.folder.removesuffix(SUFFIX)

    @property
    def classes(self) -> list[str]:
        return self.facts.classes

    @property
    def probability_columns(self) -> list[str]:
        return [PROBABILITY + name for name in self.classes]

    @property
    def by_columns(self) -> dict[str, str]:
        """Each column that came from the input table, and its name there."""
        return {OTHER + name: name for name in self.facts.by}

    def segments(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Indexed by position, which is what names a segment within a run."""
        with self._opened() as table:
            return self._relocate(table.read(columns and list(columns)).to_pandas())

    def pieces(self, columns: Sequence[str] | None = None) -> Iterator[pd.DataFrame]:
        """The same, in memory that does not grow with the run."""
        first = 0
        with self._opened() as table:
            for batch in table.iter_batches(ROWS_PER_PIECE, columns=columns and list(columns)):
                yield self._relocate(batch.to_pandas()).set_axis(pd.RangeIndex(first, first + len(batch)))
                first += len(batch)

    def unadapted(self) -> Run:
        """The run that `label` made. Samples and fits always start from it, so that no answer counts twice."""
        if not self.facts.source:
            return self
        source_labels = resolved(self.facts.source, self.folder)
        if not files.exists(_folder(source_labels)):
            raise ScbError(
                f"{self.labels} was adapted from {source_labels}, and {_folder(source_labels)} is missing. "
                "Move that directory back, or give the table that scb label wrote."
            )
        source = open_run(source_labels)
        if source.facts.source or not source.segments(IDENTITY_COLUMNS).equals(self.segments(IDENTITY_COLUMNS)):
            raise ScbError(
                f"{self.labels} was adapted from {source_labels}, which has been replaced by a run of other segments. "
                "Give the table that scb label wrote."
            )
        return source

    def _relocate(self, segments: pd.DataFrame) -> pd.DataFrame:
        if self.relocator and "uri" in segments:
            segments["uri"] = self.relocator.locate_recordings(segments["uri"])
        return segments

    @contextmanager
    def _opened(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        try:
            with files.open_binary(f"{self.folder}/{SEGMENTS}") as file:
                yield pyarrow.parquet.ParquetFile(file, pre_buffer=False)
        except pyarrow.ArrowException, FileNotFoundError:
            raise _damaged(self.folder) from None


def is_run(labels: str) -> bool:
    return files.exists(f"{_folder(labels)}/{FACTS}")


def open_run(labels: str) -> Run:
    """From the path of a table that `label` or `adapt` wrote, or of the folder beside it."""
    folder = _folder(labels)
    if not is_run(labels):
        if files.exists(f"{folder}/{MEANS}"):
            raise ScbError(
                f"{labels} holds numbers, and listening needs classes. Give the labels of a model of classes."
            )
        if files.exists(folder):
            raise ScbError(f"{folder} is unfinished, or from an earlier release. Run the same scb label command again.")
        if not files.exists(files.locate(labels)):
            raise ScbError(f"{labels} does not exist. Give the table that scb label wrote.")
        raise ScbError(f"There is no folder {folder}. Give a table that scb label wrote, with that folder beside it.")
    if is_being_replaced(folder):
        raise ScbError(f"{folder} is being replaced. Wait for that command to end, or run it again if it was killed.")
    try:
        content = dict(json.loads(files.read_bytes(f"{folder}/{FACTS}")))
        if content.pop("format_version") > FORMAT_VERSION:
            raise ScbError(f"{folder} was written by a newer scb-dask. Upgrade to use it.")
        facts = RunFacts(**content)
    except ValueError, KeyError, TypeError:
        raise _damaged(folder) from None
    return _relocate_run(Run(folder, facts if facts.location else _migrate_facts(Run(folder, facts))))


def _migrate_facts(run: Run) -> RunFacts:
    """Return the facts of format 1 with a `location`."""
    if run.facts.source:
        # `adapt` stored its model in the run directory.
        return replace(run.facts, location=posixpath.dirname(run.facts.model))
    return replace(run.facts, location=infer_original_directory(run.folder, run.segments(["uri"])["uri"]))


def _relocate_run(run: Run) -> Run:
    facts = run.facts
    if facts.location == run.folder:
        return run
    relocator, model, source = Relocator(facts.location, run.folder, facts.recording_hashes), facts.model, facts.source
    if model != GENERAL:
        moved_models = filter(files.exists, relocator.list_candidates(model)[:-1])
        model = next((path for path in moved_models if _has_checksum(path, facts.model_checksum)), model)
    if source and (sources := list(filter(is_run, relocator.list_candidates(resolved(source, facts.location))))):
        source = relative(sources[0], run.folder)
    hashes = {relocator.locate_recording(uri): content_hash for uri, content_hash in facts.recording_hashes.items()}
    facts = replace(facts, model=model, source=source, location=run.folder, recording_hashes=hashes)
    return Run(run.folder, facts, relocator)


def _has_checksum(location: str, checksum: str) -> bool:
    return not files.is_folder(location) and files.checksum(location) == checksum


def write_run(folder: Path, facts: RunFacts, pieces: Iterable[pd.DataFrame]) -> Run:
    write_table(str(folder / SEGMENTS), pieces)
    return describe_run(folder, facts)


def describe_run(folder: Path, facts: RunFacts) -> Run:
    """For a folder that has its table of segments."""
    write_json(folder / FACTS, {"format_version": FORMAT_VERSION} | asdict(facts))
    return Run(str(folder), facts)


def clip_of(segment: Mapping[str, Any] | pd.Series) -> Clip:
    """From a row with CLIP_COLUMNS."""
    end = None if np.isnan(segment["end"]) else float(segment["end"])
    return Clip(segment["uri"], float(segment["start"]), end, int(segment["channel"]), int(segment["track"]))


def relative(location: str, folder: str) -> str:
    """A location as seen from a folder, so that the two can move together."""
    if files.is_remote(location) or files.is_remote(folder):
        return location
    return files.escape(posixpath.relpath(files.local_path(location), files.local_path(folder)))


def resolved(path: str, folder: str) -> str:
    if files.is_remote(path) or files.is_remote(folder):
        return path
    return files.locate(posixpath.join(files.local_path(folder), files.local_path(path)))


def _folder(labels: str) -> str:
    return files.locate(labels).removesuffix(SUFFIX) + SUFFIX


def _damaged(folder: str) -> ScbError:
    return ScbError(f"{folder} is damaged. Run the command that wrote it again, with --overwrite.")
