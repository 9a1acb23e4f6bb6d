"""Place a track's decoded frames at the times that a player shows, counted from the container's start.

Frames follow each other with no gap while their timestamps roughly agree. Where the timestamps move away and
stay away, they are believed: a gap is silence, and an overlap is heard once.
"""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import av
import numpy as np

from scb_dask.audio.clip import Block, Seconds
from scb_dask.audio.track import Track, open_track
from scb_dask.errors import Reason, UnusableAudio

# Lossy decoders need some audio before their output is right. The longer ones are for seeks that fail or land late.
PRE_ROLLS: tuple[Seconds, ...] = (0.5, 30.0, 600.0)
# Encoders' delays put an ordinary track's first frames off by less than this.
START_TOLERANCE: Seconds = 0.1
# At either end of a track, so many frames may bear the marks of padding.
EDGE_FRAMES = 3
TOLERANCE: Seconds = 0.04
# Timestamps that come back within so many frames were jitter or damage.
LOOK_AHEAD = 300
# A longer jump is a clock that was set, not a pause.
LONGEST_GAP: Seconds = 3 * 3600.0
MOST_DAMAGE = 0.1
# WMA's is 0.128 s at 8 kHz. A later first frame follows a gap.
MAX_DECODER_DELAY: Seconds = 0.3


class Decoded(NamedTuple):
    # A frame may have no timestamp.
    stamp: Seconds | None
    seconds: Seconds
    # The length of the damaged packets just before it.
    lost: Seconds
    frame: Any


class FrameRun(NamedTuple):
    """Frames of one kind that follow each other, with the times of the first and the last."""

    frames: list[Any]
    start: Seconds
    last_start: Seconds


class Timeline:
    """Reads a track once, from about `start` on."""

    def __init__(self, track: Track, start: Seconds) -> None:
        self.track = track
        self.start = start
        self.delay = track.delay if START_TOLERANCE <= track.delay <= LONGEST_GAP else 0.0
        self.decoder_delay = _measure_decoder_delay(track)
        self.overlapped: Seconds = 0.0
        self.good: Seconds = 0.0
        self.lost: Seconds = 0.0
        self.lost_at_end: Seconds = 0.0

    def blocks(self, end: Seconds) -> Iterator[Block]:
        """The samples from the start up to `end`, or up to the end of the track."""
        reached = self.start
        for run in _runs(self.frames(), self.start, end):
            rate, samples = run.frames[0].sample_rate, _samples(run.frames)
            first = round((reached - run.start) * rate)
            last = samples.shape[1] - run.frames[-1].samples + round((end - run.last_start) * rate)
            if first < 0:
                yield from _silence(rate, len(samples), min(last, 0) - first)
            if max(first, 0) < min(last, samples.shape[1]):
                yield Block(rate, samples[:, max(first, 0) : last])
            reached = max(reached, run.last_start + run.frames[-1].samples / rate)
        if self.lost > MOST_DAMAGE * self.good or self.lost_at_end > self.good:
            raise UnusableAudio(Reason.CORRUPT)

    def frames(self) -> Iterator[tuple[Seconds, Any]]:
        """Each frame with its time."""
        pre_rolls = [pre_roll for pre_roll in PRE_ROLLS if self.start - self.delay > pre_roll]
        for pre_roll in pre_rolls:
            decoded = self._decode(self.track) if self._seek(self.start - pre_roll) else iter(())
            first = next(decoded, None)
            if first is not None and first.stamp is not None and first.stamp <= self.start:
                yield from self._place(chain([first._replace(lost=0.0)], decoded), first.stamp)
                return
            if first is None and self.start - pre_roll > (self.track.stated_seconds or math.inf):
                return
        if pre_rolls:
            with open_track(self.track.view, self.track.number, self.track.left_out) as rewound:
                yield from self._place(self._decode(rewound), self.delay + rewound.left_out)
        else:
            yield from self._place(self._decode(self.track), self.delay)

    def _seek(self, time: Seconds) -> bool:
        stream = self.track.stream
        try:
            self.track.container.seek(
                int((time - self.delay) / stream.time_base) + self.track.first_stamp, stream=stream
            )
        except av.FFmpegError, OverflowError:
            return False
        return True

    def _decode(self, track: Track) -> Iterator[Decoded]:
        first_stamp, time_base = track.first_stamp, track.stream.time_base
        numerator, denominator = time_base.numerator, time_base.denominator
        self.lost_at_end = lost = 0.0
        for packet in track.packets():
            try:
                frames = packet.decode()
            except av.FFmpegError:
                lost += (packet.duration or 0) * numerator / denominator
                continue
            for frame in frames:
                stamp = frame.pts
                if stamp is not None:
                    stamp = self.delay - self.decoder_delay + (stamp - first_stamp) * numerator / denominator
                yield Decoded(stamp, frame.samples / frame.sample_rate, lost, frame)
                lost = 0.0
        self.lost_at_end = lost

    def _place(self, decoded: Iterator[Decoded], position: Seconds) -> Iterator[tuple[Seconds, Any]]:
        ahead = deque[Decoded]()
        # How far timestamps are ahead of the timeline: by the jumps that were closed, and by an encoder's delay.
        closed = settled = 0.0
        for index, current in enumerate(_queued_first(ahead, decoded)):
            position += current.lost
            drift = 0.0 if current.stamp is None else current.stamp - closed - settled - position
            if index < EDGE_FRAMES and abs(settled + drift) < START_TOLERANCE:
                settled += drift
            elif abs(drift) > TOLERANCE:
                ahead.extend(islice(decoded, LOOK_AHEAD - len(ahead)))
                jump = _lasting_jump(drift, ahead, closed + settled + position + current.seconds)
                if abs(jump) > LONGEST_GAP:
                    closed += jump
                elif jump:
                    position += jump + settled
                    settled = 0.0
                    self.overlapped -= min(jump, 0)
            self.good += current.seconds
            self.lost += current.lost
            yield position, current.frame
            position += current.seconds


def _measure_decoder_delay(track: Track) -> Seconds:
    """Return how far a track's timestamps are ahead of its samples, where the container does not account for that.

    These decoders drop their first samples. A read from the start would not notice, but one after a seek would.
    """
    codec_name = track.stream.codec_context.name
    if not (codec_name.startswith("wma") or (codec_name == "vorbis" and track.container.format.name != "ogg")):
        return 0.0
    with open_track(track.view, track.number) as rewound, suppress(av.FFmpegError):
        frames = list(islice((frame for packet in rewound.packets() for frame in packet.decode()), EDGE_FRAMES))
        timed_indices = [index for index, frame in enumerate(frames) if frame.pts is not None]
        if timed_indices:
            index = timed_indices[-1]
            timestamp = float((frames[index].pts - rewound.first_stamp) * rewound.stream.time_base)
            delay = timestamp - sum(frame.samples / frame.sample_rate for frame in frames[:index])
            return delay if abs(delay) < MAX_DECODER_DELAY else 0.0
    return 0.0


def _runs(frames: Iterator[tuple[Seconds, Any]], start: Seconds, end: Seconds) -> Iterator[FrameRun]:
    """A frame is too little to be worth a call to NumPy, so they are gathered for about a second."""
    gathered: list[Any] = []
    run_kind = None
    run_start = last_start = past = 0.0
    for position, frame in frames:
        kind = frame.sample_rate, frame.format.name, frame.layout.name
        if gathered and (position != past or kind != run_kind or past - run_start >= 1):
            yield FrameRun(gathered, run_start, last_start)
            gathered = []
        past = position + frame.samples / frame.sample_rate
        if past <= start:
            continue
        if not gathered:
            run_start, run_kind = position, kind
        gathered.append(frame)
        last_start = position
        if past >= end:
            break
    if gathered:
        yield FrameRun(gathered, run_start, last_start)


def _samples(frames: list[Any]) -> np.ndarray:
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None  # Or the queue would insist on exact timestamps.
        queue.write(frame)
    joined: Any = queue.read()
    samples = joined.to_ndarray()
    return samples if joined.format.is_planar else samples.reshape(joined.samples, -1).T


def _silence(rate: int, channels: int, length: int) -> Iterator[Block]:
    second = np.zeros((channels, rate), np.float32)
    return (Block(rate, second[:, : length - offset]) for offset in range(0, length, rate))


def _queued_first(queue: deque[Decoded], rest: Iterator[Decoded]) -> Iterator[Decoded]:
    for entry in rest:
        yield entry
        while queue:
            yield queue.popleft()


def _lasting_jump(drift: Seconds, ahead: deque[Decoded], expected: Seconds) -> Seconds:
    """The part of a drift that all the frames ahead share, or 0. The first of them is expected at the given stamp."""
    if len(ahead) < EDGE_FRAMES:
        return 0.0
    direction = math.copysign(1, drift)
    least = abs(drift)
    for later in ahead:
        expected += later.lost
        if later.stamp is not None:
            least = min(least, direction * (later.stamp - expected))
        if least <= TOLERANCE:
            return 0.0
        expected += later.seconds
    return direction * least


def measure(track: Track) -> Seconds:
    """Where the timeline ends. The packets lead there, so only the last moments are decoded."""
    tick, first_stamp = float(track.stream.time_base), track.first_stamp
    last: Seconds = 0.0
    for packet in track.packets():
        if packet.pts is not None:
            stamp = (packet.pts - first_stamp) * tick
            if abs(stamp - last) > LONGEST_GAP:
                break
            last = stamp
    with open_track(track.view, track.number) as rewound:
        timeline = Timeline(rewound, last)
        return max((position + frame.samples / frame.sample_rate for position, frame in timeline.frames()), default=0.0)
