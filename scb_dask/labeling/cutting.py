"""Cut a recording into segments, or into parts that workers can cut apart from each other."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from scb_dask.audio import decode, speech
from scb_dask.audio.clip import LONGEST, MIXED, RATE, SHORTEST, Audio, Clip, Seconds
from scb_dask.audio.crosstalk import detect_crosstalk
from scb_dask.audio.silero import FRAME
from scb_dask.errors import Reason, UnusableAudio
from scb_dask.model.trained import TrainingAudio

# A file up to this long, or as long as the model's longest training clip, is one clip.
SHORT: Seconds = 20.0
# A long recording is worked on in spans of about this length, which bounds memory and spreads it over workers.
SPAN: Seconds = 120.0
# How far a border between spans may move to find a pause.
REACH: Seconds = 4.0


class Reader(Protocol):
    """Where audio comes from: the module `decode` for files, or samples in memory."""

    def read(self, clip: Clip, limit: Seconds = ...) -> Audio: ...

    def measure_seconds(self, uri: str, track: int = ...) -> Seconds: ...


class Part(NamedTuple):
    """A clip to cut. A loose border is shared with a neighbouring span, and moves to the nearest pause."""

    clip: Clip
    # Whether it is a channel or a span of an input, and not the input itself.
    is_piece: bool = False
    is_span: bool = False
    loose_start: bool = False
    loose_end: bool = False


class Segment(NamedTuple):
    start: Seconds
    audio: Audio
    has_speech: bool
    # Whether it is all of its part.
    is_whole: bool = False


class Cut(NamedTuple):
    """Either segments, with the seconds that they were found in and the decoder's notes, or smaller parts."""

    segments: list[Segment]
    seconds: Seconds = 0.0
    notes: tuple[str, ...] = ()
    parts: tuple[Part, ...] = ()


@dataclass(frozen=True)
class Cutter:
    training: TrainingAudio
    mode: str = "auto"
    window: Seconds = 4.0
    split_channels: bool = False
    assume_speech: bool = False

    def for_trimmed_audio(self) -> Cutter:
        """Features that leave out the silence around speech do not need as much of it as the training clips had."""
        return replace(self, training=self.training._replace(lead=speech.MARGIN, trail=speech.MARGIN))

    def longest_single(self, is_users_segment: bool) -> Seconds:
        return LONGEST if is_users_segment else max(SHORT, self.training.longest)

    def cut(self, part: Part, reader: Reader) -> Cut:
        clip = part.clip
        if part.is_span:
            return self._cut_span(part, reader)
        if self.split_channels and clip.channel == MIXED:
            channels = range(1, decode.header(clip.uri, clip.track).channels + 1)
            if len(channels) > 1:
                return Cut([], parts=tuple(Part(clip._replace(channel=number), is_piece=True) for number in channels))
        limit = self.longest_single(clip.end is not None)
        audio, is_crosstalk = self._read_audio(part, limit, reader)
        if audio.seconds <= limit:
            if self.mode == "auto":
                segment = Segment(clip.start, audio, self._has_speech(audio, is_crosstalk), is_whole=True)
                return Cut([segment], audio.seconds, audio.notes)
            return self._cut_audio(audio.check(), is_crosstalk, clip.start)
        end = min(clip.end or math.inf, reader.measure_seconds(clip.uri, clip.track))
        spans = self._spans(part, end - clip.start)
        return Cut([], parts=spans) if len(spans) > 1 else self._cut_span(spans[0], reader)

    def _cut_span(self, part: Part, reader: Reader) -> Cut:
        clip = part.clip
        start = _pause_near(clip, clip.start, reader) if part.loose_start else clip.start
        end = _pause_near(clip, clip.end, reader) if part.loose_end and clip.end else clip.end
        span = part._replace(clip=clip._replace(start=start, end=end))
        audio, is_crosstalk = self._read_audio(span, 2 * SPAN, reader)
        if audio.seconds > 2 * SPAN:  # The file is longer than its packets said.
            return Cut([], parts=self._spans(part, audio.seconds))
        return self._cut_audio(audio, is_crosstalk, start)

    def _read_audio(self, part: Part, limit: Seconds, reader: Reader) -> tuple[Audio, np.ndarray | None]:
        """Return a part's audio and, for a channel that was split off, which of its frames are crosstalk."""
        clip = part.clip
        if not (self.split_channels and part.is_piece and clip.channel != MIXED):
            return reader.read(clip, limit), None
        channels = decode.read_channels(clip, limit)
        if clip.channel > len(channels):
            raise UnusableAudio(Reason.NO_SUCH_CHANNEL)
        return channels[clip.channel - 1], detect_crosstalk([audio.signal for audio in channels], clip.channel - 1)

    def _has_speech(self, audio: Audio, is_crosstalk: np.ndarray | None) -> bool:
        return self.assume_speech or speech.has_speech(audio.signal, is_crosstalk)

    def _cut_audio(self, audio: Audio, is_crosstalk: np.ndarray | None, offset: Seconds) -> Cut:
        if self.mode == "fixed":
            segments = []
            for index in range(math.ceil((audio.seconds - SHORTEST) / self.window)):
                window = audio.cut(start := index * self.window, start + self.window)
                start_frame, frame_count = round(start * RATE) // FRAME, len(window.signal) // FRAME
                window_mask = None if is_crosstalk is None else is_crosstalk[start_frame : start_frame + frame_count]
                segments.append(Segment(offset + start, window, self._has_speech(window, window_mask)))
        else:
            utterances = speech.find_speech(audio.signal, is_crosstalk)
            times = speech.with_margins(utterances, self.training.lead, self.training.trail, audio.seconds)
            segments = [Segment(offset + start, audio.cut(start, end), has_speech=True) for start, end in times]
        return Cut(segments, audio.seconds, audio.notes)

    def _spans(self, part: Part, seconds: Seconds) -> tuple[Part, ...]:
        clip, is_loose = part.clip, self.mode != "fixed"
        length = SPAN if is_loose else self.window * (SPAN // self.window)
        borders = [*(clip.start + index * length for index in range(max(round(seconds / length), 1))), clip.end]
        return tuple(
            Part(
                clip._replace(start=start or 0.0, end=end),
                is_piece=True,
                is_span=True,
                loose_start=part.loose_start if start == clip.start else is_loose,
                loose_end=is_loose and end != clip.end,
            )
            for start, end in pairwise(borders)
        )


def _pause_near(clip: Clip, border: Seconds, reader: Reader) -> Seconds:
    """Both neighbours decode the same seconds around their border, so they agree on where it moves."""
    try:
        around = reader.read(clip._replace(start=border - REACH, end=border + REACH))
    except UnusableAudio as problem:
        if problem.reason is Reason.UNREADABLE:
            raise
        return border
    return round(border - REACH + speech.quietest_moment(around.signal), 3)
