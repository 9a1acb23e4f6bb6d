"""Give a command its output directory, and protect the files that the command reads or depends on."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from scb_dask import files
from scb_dask.corpus.folders import AUDIO_EXTENSIONS, extension, join, list_files
from scb_dask.corpus.load import load_inputs
from scb_dask.corpus.segments import READERS
from scb_dask.errors import ScbError
from scb_dask.jobfile import PATH_KEYS, SAVED_NAME, read_job
from scb_dask.listening.annotation_log import get_log_location
from scb_dask.listening.answers import AnswerSheet
from scb_dask.listening.run import SEGMENTS, Run, open_run
from scb_dask.outputs import OutputFolder, real_location
from scb_dask.ready_made import locate_model
from scb_dask.settings import Compare, Reading, Score, Search, Writing

INPUT_SETTINGS = [name for name in PATH_KEYS if name not in ("out", "store")]
RECORDING_SETTINGS = ("corpus", "inputs", "test", "noise_folder", "room_folder")
CHECKPOINT_SUFFIXES = ("config.json", ".safetensors", ".bin")

# A remote file's URL, or a local file's device and inode.
type FileIdentity = str | tuple[int, int]


class InputFiles:
    """The files that a command reads or depends on. `location in input_files` holds for every path to such a file."""

    def __init__(self, settings: Writing) -> None:
        self._settings = settings

    def __contains__(self, location: object) -> bool:
        assert isinstance(location, str)
        if _identify_file(location) in self._file_identities:
            return True
        return extension(location) in AUDIO_EXTENSIONS and self.has_recording(location)

    def has_recording(self, location: str) -> bool:
        """Return whether an input directory or table lists this file. The first call reads them all, which is slow."""
        return _identify_file(location) in self._recording_identities

    @cached_property
    def _file_identities(self) -> set[FileIdentity]:
        options = dict(self._settings)
        locations = list(_list_named_files(options))
        if scheduler := options.get("scheduler"):
            locations += [] if files.is_remote(scheduler) else [scheduler]
        for labels in _get_paths(options, "labels"):
            locations += _list_run_dependencies(open_run(labels))
        for answers in _get_paths(options, "answers"):
            locations.append(get_log_location(answers))
            # The table needs the run that it was drawn from, if that still exists.
            with suppress(ScbError):
                locations.append(f"{AnswerSheet(answers).run.folder}/{SEGMENTS}")
        return set(map(_identify_file, locations))

    @cached_property
    def _recording_identities(self) -> set[FileIdentity]:
        identities = set[FileIdentity]()
        for name in RECORDING_SETTINGS:
            if (sources := getattr(self._settings, name, None)) and isinstance(self._settings, Reading):
                reading = Reading() if name.endswith("_folder") else self._settings
                # The command itself reports a source that cannot be read.
                with suppress(ScbError):
                    corpus = load_inputs(sources if isinstance(sources, list) else [sources], reading)
                    identities.update(map(_identify_file, corpus.table["uri"].unique()))
        return identities


def output_folder(settings: Writing, location: str, table: str | None = None) -> OutputFolder:
    return OutputFolder(location, type(settings).__name__.lower(), settings.overwrite, InputFiles(settings), table)


@contextmanager
def claimed(settings: Search | Compare | Score) -> Iterator[tuple[OutputFolder, str]]:
    """The results folder and the store, which may lie inside it."""
    from scb_dask.store.layout import check_usable

    folder = output_folder(settings, files.locate(settings.out))
    store = files.locate(settings.store) if settings.store else folder / "store.zarr"
    if store == folder.location:
        raise ScbError("--out and --store are the same path. Leave out --store, or give it a path of its own.")
    check_usable(store)
    with folder.claim(beside=[store]):
        yield folder, store


def _list_named_files(options: Mapping[str, Any]) -> Iterator[str]:
    """Yield the files that a command's settings name, with those that it reads from a named directory, except audio."""
    for name in INPUT_SETTINGS:
        yield from map(locate_model if name == "model" else files.locate, _get_paths(options, name))
    for directory in filter(files.is_folder, map(files.locate, _get_paths(options, "segments"))):
        yield from (join(directory, path) for path in list_files(directory) if extension(path) in READERS)
    for feature_set in _get_paths(options, "features"):
        for encoder in (name.strip().rsplit("@", 1)[0] for name in feature_set.split("+") if "://" not in name):
            yield encoder
            yield from (f"{encoder}/{name}" for name in files.names_in(encoder) if name.endswith(CHECKPOINT_SUFFIXES))


def _list_run_dependencies(run: Run) -> Iterator[str]:
    """Yield a run's table, segments and model, the files that its job named, and the same for its source run."""
    for ancestor in [run, run.unadapted()] if run.facts.source else [run]:
        yield from (ancestor.labels, f"{ancestor.folder}/{SEGMENTS}", locate_model(ancestor.facts.model))
        with suppress(ScbError):
            options = read_job(files.local_path(f"{ancestor.folder}/{SAVED_NAME}")).options
            # An adapted run depends on its source run, and not on an earlier adaptation that `labels` may name.
            for location in _list_named_files(options | {"labels": None}):
                yield from ancestor.relocator.list_candidates(location) if ancestor.relocator else [location]


def _get_paths(options: Mapping[str, Any], name: str) -> list[str]:
    value = options.get(name)
    return [path for path in (value if isinstance(value, list) else [value]) if isinstance(path, str)]


def _identify_file(path: str) -> FileIdentity:
    """An inode also matches through a bind mount, and under another letter case where the file system ignores it."""
    location = files.locate(path)
    if not files.is_remote(location):
        with suppress(OSError, ValueError):
            status = os.stat(files.local_path(location))
            if status.st_ino:
                return status.st_dev, status.st_ino
    return location if "\0" in location else real_location(location)
