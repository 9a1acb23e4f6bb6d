"""An open file as one timeline of samples, whatever its kind."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from copy import copy
from functools import cached_property
from typing import NamedTuple

from scb_dask.audio import mp3, timeline
from scb_dask.audio.chunks import find_sound
from scb_dask.audio.clip import DEFAULT_TRACK, Block, Seconds
from scb_dask.audio.gain import apply_gain, compute_gain
from scb_dask.audio.parts import FilePart, find_mp4_parts, find_parts
from scb_dask.audio.pcm import as_pcm
from scb_dask.audio.track import Track, open_track
from scb_dask.audio.view import View, scan_once
from scb_dask.errors import Reason, UnusableAudio
from scb_dask.files import fingerprint

UNDERSTATED = "longer than its header says: read to the end"
OVERLAP = "timestamps overlap: the later audio was left out"
LOST_PART = "one of its joined recordings could not be read"
# Less than this in one read only corrects a clock that drifts.
NOTABLE_OVERLAP: Seconds = 0.25
# Longer than this, and with so few bytes a second that no codec is at work, a file has damaged timestamps.
DAY: Seconds = 24 * 3600.0
FEWEST_BYTES_PER_SECOND = 2


class Header(NamedTuple):
    """What a file says of itself. The length can be absent or wrong."""

    rate: int
    channels: int
    seconds: Seconds | None


class Source:
    def __init__(self, uri: str, view: View, track_number: int) -> None:
        if not view.size:
            raise UnusableAudio(Reason.EMPTY)
        sound = find_sound(view)
        self.uri = uri
        self.track_number = track_number
        self.view = view if sound is None else sound.mended
        self.pcm = as_pcm(sound) if track_number <= 1 else None
        self._stores_floats = self.pcm is not None and self.pcm.sample_type.kind == "f"
        # What reading has brought to light so far.
        self.notes: set[str] = set()
        if sound is not None and sound.is_understated:
            self.notes.add(UNDERSTATED)

    def header(self) -> Header:
        if self.pcm is not None:
            return Header(self.pcm.rate, self.pcm.channels, self.seconds())
        with self._open_track() as track:
            codec = track.stream.codec_context
            return Header(codec.sample_rate, codec.channels, track.stated_seconds)

    def seconds(self) -> Seconds:
        if self.pcm is not None:
            return self.pcm.length / self.pcm.rate
        with self._open_track() as track:
            parts = self._parts(track)
            seconds = sum(part.seconds for part in parts) if parts else timeline.measure(track)
        if seconds > max(DAY, self.view.size / FEWEST_BYTES_PER_SECOND):
            raise UnusableAudio(Reason.CORRUPT)
        return seconds

    def blocks(self, start: Seconds, end: Seconds) -> Iterator[Block]:
        """The samples from `start` to `end`. Those of a float file have the gain of the whole track."""
        for block in self._read_unscaled_blocks(start, end):
            yield apply_gain(block, self._gain) if self._stores_floats and block.samples.dtype.kind == "f" else block

    @cached_property
    def _gain(self) -> float:
        # With notes of its own, as those of the whole track do not apply to this clip.
        scanner = copy(self)
        scanner.notes = set()
        return scan_once(self.view, self._identity, ("gain", self.track_number), scanner._measure_gain)

    def _measure_gain(self) -> float:
        def read_decodable_blocks() -> Iterator[Block]:
            with suppress(UnusableAudio):  # Damage is reported by the clip that holds it.
                yield from self._read_unscaled_blocks(0.0, self.seconds())

        return compute_gain(block for block in read_decodable_blocks() if block.samples.dtype.kind == "f")

    def _read_unscaled_blocks(self, start: Seconds, end: Seconds) -> Iterator[Block]:
        if self.pcm is not None and self.pcm.is_on_samples(start, end):
            return self.pcm.blocks(start, end)
        return self._decoded_blocks(start, end)

    def _decoded_blocks(self, start: Seconds, end: Seconds) -> Iterator[Block]:
        with self._open_track() as track:
            self._stores_floats = track.stores_floats
            count = len(track.container.streams.audio)
            if count > 1 and self.track_number == DEFAULT_TRACK:
                self.notes.add(f"only audio track {track.number} of {count} was read: --track picks another")
            if track.container.format.name == "mp3" and (short := mp3.shortened(self.view, start, self._identity)):
                with open_track(short.view, track.number, short.left_out) as opened:
                    yield from self._track_blocks(opened, start, end)
                return
            parts = self._parts(track)
            if not parts:
                yield from self._track_blocks(track, start, end)
                return
            for part in parts:
                if not part.seconds:
                    self.notes.add(LOST_PART)
                elif part.start < end and start < part.start + part.seconds:
                    with open_track(part.view(self.view), track.number) as opened:
                        yield from self._track_blocks(opened, max(start - part.start, 0), end - part.start)

    def _track_blocks(self, track: Track, start: Seconds, end: Seconds) -> Iterator[Block]:
        line = timeline.Timeline(track, start)
        yield from line.blocks(end)
        if line.overlapped > NOTABLE_OVERLAP:
            self.notes.add(OVERLAP)

    def _open_track(self) -> AbstractContextManager[Track]:
        """Open the file or, of concatenated MP4 files, the first that decodes."""
        views = (part.view(self.view) for part in self._mp4_parts if part.seconds)
        return open_track(next(views, self.view), self.track_number)

    @cached_property
    def _mp4_parts(self) -> list[FilePart]:
        return find_mp4_parts(self.view, self.track_number, self._identity)

    def _parts(self, track: Track) -> list[FilePart]:
        return self._mp4_parts or find_parts(track, self._identity)

    def _identity(self) -> object:
        return self.uri, fingerprint(self.uri)
