"""The page that browses a run: its recordings, their timelines and each class's strongest moments."""

import posixpath
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scb_dask import files
from scb_dask.audio.clip import Clip
from scb_dask.errors import ScbError, UnusableAudio, explaining_system_errors
from scb_dask.labeling.aggregation import format_duration, format_percent, get_speech_mask
from scb_dask.labeling.names import shared_folder
from scb_dask.listening.label_table import open_unedited_run
from scb_dask.listening.review.server import Action
from scb_dask.listening.run import CLIP_COLUMNS, FACTS, SEGMENTS, SUFFIX, clip_of
from scb_dask.provenance import MARKER

COLUMNS = [*CLIP_COLUMNS, "clip_id", "file", "label", "confidence", "status", "speaker"]
# How much one request gets, so that the page is as light for a million segments as for a hundred.
RECORDINGS_AT_ONCE = 50
SEGMENTS_AT_ONCE = 4000
MOMENTS = 12
# Further moments of one recording are listed only if the other recordings have too few.
MOMENTS_OF_A_RECORDING = 3
NO_LABEL = -1

type Arguments = Mapping[str, str]


class BrowsingPage:
    """Serves the run as it is on disk, and loads it again after `label` or `adapt` has replaced it.

    Indices of classes, recordings and segments hold for one `version` of the run. A request that names another
    version gets null, and the page then reloads its data.
    """

    html = "browse.html"

    def __init__(self, labels: str, get_colours: Callable[[Sequence[str]], Mapping[str, str]]) -> None:
        """`labels` is a table that `label` or `adapt` wrote, or its run directory."""
        self._location, self._get_colours, self._lock = files.locate(labels), get_colours, threading.Lock()
        self.labels = self._location.removesuffix(SUFFIX)
        self.title = posixpath.basename(files.printable(files.local_path(self.labels)))
        # The version that was last examined, and why it could not be loaded, if so.
        self._examined_version, self._load_error = self._read_version(), ""
        self._snapshot = self._load_snapshot(self._examined_version)
        self.writers: Mapping[str, Action] = {}
        self.readers: Mapping[str, Action] = {
            "run": self._describe_run,
            "recordings": partial(self._query_snapshot, RunSnapshot.list_recordings),
            "timeline": partial(self._query_snapshot, RunSnapshot.get_timeline),
            "strongest": partial(self._query_snapshot, RunSnapshot.list_strongest_moments),
        }

    def clip(self, key: str) -> Clip | None:
        """`key` is a segment's index, then optionally a full stop and the version that the index is from."""
        snapshot, (index, _, version) = self._snapshot, key.partition(".")
        return snapshot.get_clip(index) if version in ("", snapshot.version) else None

    def _describe_run(self, arguments: Arguments) -> dict[str, Any]:
        return self._refresh_snapshot().description | {"title": self.title, "warning": self._load_error}

    def _query_snapshot(self, query: Callable[[RunSnapshot, Arguments], Any], arguments: Arguments) -> Any:
        snapshot = self._refresh_snapshot()
        return query(snapshot, arguments) if arguments.get("version", snapshot.version) == snapshot.version else None

    def _refresh_snapshot(self) -> RunSnapshot:
        with self._lock:
            # The files may change again while they are read.
            while (version := self._read_version()) != self._examined_version:
                try:
                    with explaining_system_errors():
                        snapshot, load_error = self._load_snapshot(version), ""
                except ScbError as error:
                    snapshot, load_error = self._snapshot, f"This page still shows the earlier labels. {error}"
                if self._read_version() == version:
                    self._examined_version, self._snapshot, self._load_error = version, snapshot, load_error
            return self._snapshot

    def _read_version(self) -> str:
        """Return a token that changes whenever the table or its run does. The marker is replaced last."""
        fingerprints = {}
        for location in self.labels, *(f"{self.labels}{SUFFIX}/{name}" for name in (FACTS, SEGMENTS, MARKER)):
            with suppress(UnusableAudio):
                fingerprints[location] = files.fingerprint(location)
        return files.token(fingerprints)

    def _load_snapshot(self, version: str) -> RunSnapshot:
        run = open_unedited_run(self._location)
        return RunSnapshot(version, run.segments(COLUMNS), self._get_colours(run.classes))


class RunSnapshot:
    """One version of a run, in memory."""

    def __init__(self, version: str, segments: pd.DataFrame, colours: Mapping[str, str]) -> None:
        """`segments` has COLUMNS, and `colours` has each class, in order."""
        self.version, self._segments, self._class_count = version, segments, len(colours)
        self._recording = pd.factorize(segments["uri"], use_na_sentinel=False)[0]
        self._paths = _number_duplicates(segments["file"].iloc[np.unique(self._recording, return_index=True)[1]])
        self._label = pd.Index(list(colours)).get_indexer(segments["label"])
        is_speech = get_speech_mask(segments)
        self._seconds = np.where(is_speech, segments["end"] - segments["start"], 0)
        self._directory = shared_folder(self._paths[np.bincount(self._recording, self._seconds) > 0])
        unlabelled_seconds = self._seconds[self._label == NO_LABEL].sum()
        self.description = {
            "version": version,
            "classes": [{"name": name, "colour": colour} for name, colour in colours.items()],
            "recordings": len(self._paths),
            "segments": int(is_speech.sum()),
            "duration": format_duration(self._seconds.sum()),
            "unlabelled_duration": format_duration(unlabelled_seconds) if unlabelled_seconds else None,
        }

    def get_clip(self, index: str) -> Clip | None:
        if not (index.isdecimal() and int(index) < len(self._segments)):
            return None
        return clip_of(self._segments.iloc[int(index)])

    def list_recordings(self, arguments: Arguments) -> dict[str, Any]:
        """Return those whose names hold `search`, in the run's order or by their time in the class `most`."""
        matches = np.arange(len(self._paths))
        if search := arguments.get("search"):
            matches = np.flatnonzero(self._paths.str.contains(search, case=False, regex=False))
        if arguments.get("most"):
            is_in_class = self._label == _parse_index(arguments, "most", self._class_count)
            seconds = np.bincount(self._recording, self._seconds * is_in_class)
            matches = matches[np.argsort(-seconds[matches], kind="stable")]
        offset = _parse_index(arguments, "first", len(self._paths))
        recordings = matches[offset : offset + RECORDINGS_AT_ONCE]
        rows = np.flatnonzero(np.isin(self._recording, recordings))
        listed = [self._describe_recording(index, rows[self._recording[rows] == index]) for index in recordings]
        return {"count": len(matches), "recordings": listed}

    def get_timeline(self, arguments: Arguments) -> dict[str, Any]:
        """Return one part of a recording's segments: `part`, or that which holds the segment `clip_id`.

        The recording is given by its `path`, or by its index as `recording`. These arguments come from the page's
        URL, which may be older than the run, so a `path`, `part` or `clip_id` that the run lacks selects the first.
        """
        recording = _parse_index(arguments, "recording", len(self._paths))
        if "path" in arguments:
            recording = int(np.argmax(self._paths == arguments["path"]))
        rows = np.flatnonzero(self._recording == recording)
        rows = rows[np.argsort(self._segments["start"].to_numpy()[rows], kind="stable")]
        part_count, part = -(-len(rows) // SEGMENTS_AT_ONCE), 0
        with suppress(ScbError):
            part = _parse_index(arguments, "part", part_count)
        if len(matches := np.flatnonzero(self._segments["clip_id"].iloc[rows] == arguments.get("clip_id", ""))):
            part = int(matches[0]) // SEGMENTS_AT_ONCE
        segments = self._describe_segments(rows[part * SEGMENTS_AT_ONCE :][:SEGMENTS_AT_ONCE])
        return self._get_names(recording) | {"id": recording, "part": part, "parts": part_count, "segments": segments}

    def list_strongest_moments(self, arguments: Arguments) -> list[dict[str, Any]]:
        rows = np.flatnonzero(self._label == _parse_index(arguments, "class", self._class_count))
        rows = rows[np.argsort(-self._segments["confidence"].to_numpy()[rows], kind="stable")]
        is_further = pd.Series(rows).groupby(self._recording[rows]).cumcount().to_numpy() >= MOMENTS_OF_A_RECORDING
        rows = rows[np.sort(np.argsort(is_further, kind="stable")[:MOMENTS])]
        return [segment | self._get_names(segment["recording"]) for segment in self._describe_segments(rows)]

    def _describe_recording(self, recording: int, rows: np.ndarray) -> dict[str, Any]:
        """`seconds` and `percents` have an entry for each class, and a last one for speech with no label."""
        bin_count = self._class_count + 1
        seconds = np.bincount(self._label[rows] % bin_count, self._seconds[rows], bin_count)
        total = seconds.sum()
        return self._get_names(recording) | {
            "id": int(recording),
            "seconds": seconds.tolist(),
            "percents": [format_percent(part / (total or 1)) for part in seconds],
            "duration": format_duration(total) if total else None,
            "status": self._segments["status"].iloc[rows[0]],
        }

    def _get_names(self, recording: int) -> dict[str, Any]:
        return {"path": self._paths[recording], "name": self._paths[recording].removeprefix(self._directory)}

    def _describe_segments(self, rows: np.ndarray) -> list[dict[str, Any]]:
        segments = self._segments.iloc[rows].drop(columns=["file", "uri"])
        segments = segments.assign(key=rows, recording=self._recording[rows], label=self._label[rows])
        return segments.astype(object).where(segments.notna(), None).to_dict("records")


def _number_duplicates(paths: pd.Series) -> pd.Series:
    """Return distinct names, indexed from 0. Two input tables may each list a file of one name."""
    paths = paths.astype("str").fillna("(no file)").reset_index(drop=True)
    if paths.is_unique:
        return paths
    occurrence = paths.groupby(paths).cumcount() + 1
    return paths.mask(occurrence > 1, paths + " (" + occurrence.astype("str") + ")")


def _parse_index(arguments: Arguments, name: str, count: int) -> int:
    text = arguments.get(name, "0")
    if not (text.isdecimal() and int(text) < count):
        raise ScbError(f"This run has no such {name}. Load the page again.")
    return int(text)
