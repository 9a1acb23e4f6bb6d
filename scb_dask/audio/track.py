"""One audio track of a container, opened with FFmpeg."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import av
from av.stream import Disposition

from scb_dask.audio.clip import DEFAULT_TRACK, Seconds
from scb_dask.audio.headerless import AMBIGUOUS_EXTENSIONS, CONTAINER_SIGNATURE, RAW_FORMATS
from scb_dask.audio.view import View
from scb_dask.errors import Reason, UnusableAudio

# A playlist or reference file must not make FFmpeg open other files or hosts.
OPTIONS = {"protocol_whitelist": "none"}
# A WAV header says all there is to know, and probing would cost five times the decoding.
WAV_OPTIONS = OPTIONS | {"probesize": "4096", "analyzeduration": "1", "max_probe_packets": "1"}
# A broadcast stream says nothing of its sound until that starts.
PATIENT_OPTIONS = OPTIONS | {"probesize": str(2**28), "analyzeduration": str(3600 * av.time_base)}
# Some demuxers recognise a file by two bytes, and would take plain samples for their own format.
SELF_FRAMED_OPTIONS = OPTIONS | {"format_whitelist": "mp3,aac,ac3,eac3,mpegts"}
# Naming the format spares FFmpeg a try of every one that it knows.
FORMATS = {b"fLaC": "flac", b"OggS": "ogg"}


@dataclass(frozen=True)
class Track:
    view: View
    container: Any
    stream: Any
    # How much of the file's beginning the view leaves out. Times still count from the whole file's start.
    left_out: Fraction = Fraction(0)

    @property
    def number(self) -> int:
        return self.container.streams.audio.index(self.stream) + 1

    @property
    def first_stamp(self) -> int:
        return (self.stream.start_time or 0) - round(self.left_out / self.stream.time_base)

    @property
    def delay(self) -> Seconds:
        """From the start of the container to that of this track."""
        if self.stream.start_time is None or self.container.start_time is None:
            return 0.0
        return float(self.stream.start_time * self.stream.time_base) - self.container.start_time / av.time_base

    @property
    def stated_seconds(self) -> Seconds | None:
        return self.container.duration / av.time_base + self.left_out if self.container.duration else None

    @property
    def stores_floats(self) -> bool:
        """Whether the file holds float samples. A lossy decoder only produces them."""
        codec = self.stream.codec_context
        return codec.name.startswith("pcm_f") or (codec.name == "wavpack" and codec.format.name == "fltp")

    def packets(self) -> Iterator[Any]:
        try:
            yield from self.container.demux(self.stream)
        except av.InvalidDataError, av.EOFError:
            return  # The file was cut short. What came before is good.


@contextmanager
def open_track(view: View, number: int, left_out: Fraction = Fraction(0)) -> Iterator[Track]:
    demuxer, attempts, failure = _plan_opening(view)
    try:
        for options in attempts:
            with av.open(replace(view, position=0), "r", demuxer, container_options=dict(options)) as container:
                stream = _choose(container.streams.audio, number)
                if stream.codec_context is None or not stream.codec_context.sample_rate:
                    continue
                failure = Reason.CORRUPT
                yield Track(view, container, stream, left_out)
                return
    except av.FFmpegError:
        raise UnusableAudio(failure) from None
    raise UnusableAudio(failure)


def _plan_opening(view: View) -> tuple[str | None, list[dict[str, str]], Reason]:
    """Return the demuxer or None to probe, the options of each attempt, and the reason to give if all fail."""
    head = view.read_at(0, 12)
    if head[8:] == b"WAVE":
        return None, [WAV_OPTIONS], Reason.CORRUPT
    if CONTAINER_SIGNATURE.match(head):
        return FORMATS.get(head[:4]), [OPTIONS, PATIENT_OPTIONS], Reason.CORRUPT
    if raw_format := RAW_FORMATS.get(view.extension):
        return raw_format.demuxer, [OPTIONS | raw_format.options], Reason.NOT_AUDIO
    if view.extension in AMBIGUOUS_EXTENSIONS:
        return None, [SELF_FRAMED_OPTIONS], Reason.UNKNOWN_RAW_FORMAT
    return None, [OPTIONS, PATIENT_OPTIONS], Reason.NOT_AUDIO


def _choose(streams: tuple[Any, ...], number: int) -> Any:
    if not streams:
        raise UnusableAudio(Reason.NO_AUDIO_TRACK)
    if number > len(streams):
        raise UnusableAudio(Reason.NO_SUCH_TRACK)
    if number != DEFAULT_TRACK:
        return streams[number - 1]
    return next((stream for stream in streams if Disposition.default in stream.disposition), streams[0])
