"""Find the segment of a run that a table's row or a log's record refers to: by its audio, not by its file name."""

import posixpath
import zlib
from collections.abc import Callable, Hashable
from functools import cache, cached_property

import numpy as np
import pandas as pd

from scb_dask.audio.clip import Clip
from scb_dask.corpus.sheets import BLANKS
from scb_dask.corpus.spelling import comparable
from scb_dask.labeling.tables import UNADAPTED
from scb_dask.listening.annotation_log import SegmentReference
from scb_dask.listening.population import population_of
from scb_dask.listening.relocation import hash_recordings
from scb_dask.listening.run import Run
from scb_dask.listening.sampling import appeals, population_checksum
from scb_dask.listening.tickets import (
    DIGEST_BYTES,
    RECORDING_HASH_BYTES,
    Ticket,
    format_digest,
    is_ticket_of,
    read_ticket,
)

NO_SEGMENT = -1
# The run has a segment with the reference's file name and times, but with other audio.
OTHER_AUDIO = -2
# A spreadsheet may display, and so save, whole seconds.
TIME_TOLERANCE_SECONDS = 0.5001
PROBABILITY_TOLERANCE = 1e-3


def hash_recording(uri: str) -> str:
    """Return a ticket's `recording_hash`, or "" if the file cannot be read."""
    return hash_recordings([uri]).get(uri, "")[: 2 * RECORDING_HASH_BYTES]


class SegmentMatcher:
    def __init__(self, run: Run, open_source_run: Callable[[], Run | None] = lambda: None) -> None:
        """`open_source_run` returns the run that the table was drawn from, if that is another one than `run`."""
        self.run, self._open_source_run = run, open_source_run
        self.segments = run.segments(["file", "start", "end", "channel", "track", "uri", "clip_id", "digest"])
        # A run of an earlier release has no digests.
        self._digests = self.segments.get("digest", pd.Series(0, self.segments.index)).to_numpy(np.int64)
        self._numbers = {name: self.segments[name].to_numpy() for name in ("start", "end", "channel", "track")}
        self.find_segment = cache(self._find_segment)
        self._hash_recording = cache(hash_recording)

    def get_digest(self, segment: int) -> str:
        return format_digest(self._digests[segment])

    def describe_segment(self, segment: int, ticket: str) -> SegmentReference:
        values = self.segments.loc[segment, ["file", "start", "end", "channel", "track"]].to_dict()
        return SegmentReference(**values, digest=self.get_digest(segment), ticket=ticket)

    def _find_segment(self, reference: SegmentReference) -> int:
        """Return an index into the run's segments, NO_SEGMENT or OTHER_AUDIO."""
        ticket, candidates = read_ticket(reference.ticket), self._list_candidates(reference)
        digest = reference.digest or (ticket.digest if ticket else "")
        for segment in candidates:
            if digest and self.get_digest(segment) == digest:
                return segment
        if same_audio := self._find_digest(digest):
            return self._choose_by_audio(reference, same_audio, candidates)
        for segment in candidates:
            if self._has_same_audio(reference, ticket, digest, segment):
                return segment
        return OTHER_AUDIO if candidates else NO_SEGMENT

    def _list_candidates(self, reference: SegmentReference) -> list[int]:
        """Return the segments with the reference's file name, times, channel and track, the best match first."""
        name = reference.file if reference.file in self._by_file else self._spellings.get(_normalise(reference.file))
        segments = self._by_file.get(name, np.zeros(0, int))
        distances = self._measure_distances(reference, segments)
        is_candidate = distances <= TIME_TOLERANCE_SECONDS
        for column, number in ("channel", reference.channel), ("track", reference.track):
            if number is not None:
                is_candidate &= self._numbers[column][segments] == number
        candidates = segments[is_candidate][np.argsort(distances[is_candidate], kind="stable")].tolist()
        # Two input tables may each list a file of this name, or two channels may speak at once.
        return sorted(candidates, key=lambda segment: not self._has_ticket_location(reference, segment))

    def _measure_distances(self, reference: SegmentReference, segments: np.ndarray) -> np.ndarray:
        """Return the larger difference of start and end for each segment, in seconds. NaN if a time is missing."""
        times = np.array([reference.start, reference.end], float)
        return np.abs(np.column_stack([self._numbers[name][segments] for name in ("start", "end")]) - times).max(axis=1)

    def _find_digest(self, digest: str) -> list[int]:
        if not digest:
            return []
        return np.flatnonzero(self._digest_prefixes == int.from_bytes(bytes.fromhex(digest), signed=True)).tolist()

    def _choose_by_audio(self, reference: SegmentReference, same_audio: list[int], candidates: list[int]) -> int:
        """For a reference whose audio the run has under another file name, or at other times."""

        def has_same_basename(segment: int) -> bool:
            names = reference.file, self.segments["file"].iloc[segment]
            return len({posixpath.basename(_normalise(name)) for name in names}) == 1

        unmoved = [segment for segment in same_audio if self._has_ticket_location(reference, segment)]
        if not unmoved:
            return max(same_audio, key=has_same_basename)
        # Saving as Windows-1252 turns other scripts into question marks.
        is_same_name = has_same_basename(unmoved[0]) or "?" in reference.file
        if is_same_name and self._measure_distances(reference, np.array(unmoved))[0] <= TIME_TOLERANCE_SECONDS:
            return unmoved[0]
        # The recording is where it was, so the user changed the row to name another segment.
        return candidates[0] if candidates else NO_SEGMENT

    def _has_same_audio(self, reference: SegmentReference, ticket: Ticket | None, digest: str, segment: int) -> bool:
        """For a candidate that equal digests do not confirm."""
        uri = self.segments["uri"].iloc[segment]
        recording_hash = self._hash_recording(uri) if ticket and ticket.recording_hash else ""
        if ticket and recording_hash and recording_hash == ticket.recording_hash:
            # The same file, cut or decoded differently.
            return True
        if self.get_digest(segment) and (digest or recording_hash):
            return False
        if self._has_ticket_location(reference, segment) or (ticket and _was_cut_from(reference, uri)):
            return True
        if recording_hash:
            return False
        if self._source and (source_segment := self._source.find_segment(reference)) >= 0:
            return self._matches_source_segment(segment, self._source, source_segment)
        return self._has_same_population(ticket) if ticket else True

    def _has_ticket_location(self, reference: SegmentReference, segment: int) -> bool:
        """Return whether the segment was labelled from the path and times that the ticket was drawn for."""
        return is_ticket_of(reference.ticket, self.segments["clip_id"].iloc[segment])

    def _matches_source_segment(self, segment: int, source: SegmentMatcher, source_segment: int) -> bool:
        row, source_row = self.segments.loc[segment], source.segments.loc[source_segment]
        digests = self.get_digest(segment), source.get_digest(source_segment)
        is_recut = (row["start"], row["end"]) != (source_row["start"], source_row["end"])
        if all(digests) and not is_recut:
            return digests[0] == digests[1]
        if row["uri"] == source_row["uri"]:
            return True
        return self.run.facts.model_checksum == source.run.facts.model_checksum and np.allclose(
            self._probabilities[segment], source._probabilities[source_segment], atol=PROBABILITY_TOLERANCE, rtol=0
        )

    def _has_same_population(self, ticket: Ticket) -> bool:
        """Return whether the ticket's checksums identify this run's audio. That of uniform values identifies none."""
        return self._checksums in ((ticket.round.population, ticket.round.design), (ticket.round.population, None))

    @cached_property
    def _checksums(self) -> tuple[int, int | None] | None:
        """The population's and, unless the durations alone identify the audio, the design's."""
        population = population_of(self.run)
        seconds = population.seconds[population.members].round(3)
        if 2 * len(np.unique(seconds)) > len(seconds):
            return population_checksum(population), None
        if len(np.unique(population.probabilities[population.members].argmax(axis=1))) > 1:
            return population_checksum(population), zlib.crc32(appeals(population).tobytes())
        return None

    @cached_property
    def _source(self) -> SegmentMatcher | None:
        run = self._open_source_run()
        return SegmentMatcher(run) if run else None

    @cached_property
    def _probabilities(self) -> np.ndarray:
        """The model's, of shape (segment, output), whichever classes the run merged or kept."""
        segments = self.run.segments()
        return segments.loc[:, segments.columns.str.startswith(UNADAPTED)].to_numpy()

    @cached_property
    def _digest_prefixes(self) -> np.ndarray:
        return self._digests >> 8 * (8 - DIGEST_BYTES)

    @cached_property
    def _by_file(self) -> dict[Hashable, np.ndarray]:
        return self.segments.groupby("file", sort=False).indices

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """A spreadsheet reads 007 as 7, and another system spells accents in its own way."""
        return {_normalise(name): name for name in self.segments["file"].dropna().unique()}


def _normalise(name: str) -> str:
    return comparable(name.strip(BLANKS).replace("\\", "/"))


def _was_cut_from(reference: SegmentReference, uri: str) -> bool:
    """Return whether the ticket was drawn for the file at `uri`: all of it, or the reference's times."""
    return any(
        is_ticket_of(reference.ticket, Clip(uri, start, end, reference.channel or 0, reference.track or 0).id)
        for start, end in ((0.0, None), (reference.start or 0.0, reference.end))
    )
