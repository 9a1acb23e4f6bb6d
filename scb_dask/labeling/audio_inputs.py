"""The forms in which a loaded model takes audio: paths, arrays, encoded bytes, and those of Hugging Face datasets."""

import os
import re
import uuid
from collections.abc import Buffer, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import IO, Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from scb_dask import files
from scb_dask.audio import decode
from scb_dask.audio.clip import DEFAULT_TRACK, LONGEST, Audio, Clip, Seconds
from scb_dask.errors import ScbError, some_of
from scb_dask.labeling.cutting import Reader


@runtime_checkable
class AudioDecoder(Protocol):
    """torchcodec's decoder, which `datasets` returns since version 4."""

    def get_all_samples(self) -> Any:
        """Return an object with `data`, a tensor of shape (channels, samples), and `sample_rate`."""


@runtime_checkable
class Tensor(Protocol):
    """An array of NumPy, PyTorch or JAX."""

    def __dlpack_device__(self) -> Any: ...


type Sound = str | os.PathLike[str] | Tensor | Buffer | IO[bytes] | Mapping[str, Any] | AudioDecoder


class AudioInput(NamedTuple):
    # For the column `file`. Empty if the input has no name.
    name: str
    # The clip that the rows name, which has no URI for audio in memory, and the one that `reader` is given.
    clip: Clip
    readable_clip: Clip
    reader: Reader


@dataclass
class ArrayReader:
    """Reads samples of shape (samples,) or (channels, samples) as `decode` reads a file."""

    samples: np.ndarray
    rate: int

    def read(self, clip: Clip, limit: Seconds = LONGEST) -> Audio:
        return self._audio.cut(clip.start, self._audio.seconds if clip.end is None else clip.end)

    def measure_seconds(self, uri: str, track: int = DEFAULT_TRACK) -> Seconds:
        return self._audio.seconds

    @cached_property
    def _audio(self) -> Audio:
        return decode.from_samples(self.samples, self.rate)


def is_sound_list(sound: object) -> bool:
    """Return whether `sound` is a collection of sounds. Most single sounds are iterable too."""
    if isinstance(sound, np.ndarray):
        return sound.dtype.kind in "UO" and sound.ndim > 0
    is_single = isinstance(sound, str | Buffer | Mapping | Tensor | AudioDecoder) or hasattr(sound, "read")
    return isinstance(sound, Iterable) and not is_single


@contextmanager
def open_input(sound: Any, rate: int | None) -> Iterator[AudioInput]:
    """Yield how to read one `Sound`. `rate` applies only to an array that does not come with its own."""
    name = ""
    if isinstance(sound, Mapping):
        sound, rate, name = _unpack_mapping(sound, rate)
    elif isinstance(sound, AudioDecoder):
        sound, rate = _run_decoder(sound)
    if isinstance(sound, str | os.PathLike):
        path = os.fsdecode(sound)
        clip = Clip(files.locate(path))
        yield AudioInput(files.printable(path), clip, clip, decode)
    elif isinstance(sound, Tensor):
        yield AudioInput(name, Clip(""), Clip(""), ArrayReader(_convert_samples(sound), _validate_rate(rate)))
    else:
        name = name or _get_name(getattr(sound, "name", None))
        with _create_memory_file(_read_content(sound), name) as uri:
            yield AudioInput(name, Clip(""), Clip(uri), decode)


def _unpack_mapping(audio: Mapping[str, Any], rate: int | None) -> tuple[Any, Any, str]:
    """Return the samples, bytes or path of a value of `datasets.Audio`, with its rate and its name."""
    name = _get_name(audio.get("path"))
    if (samples := audio.get("array")) is not None:
        return samples if isinstance(samples, Tensor) else np.asarray(samples), audio.get("sampling_rate", rate), name
    for key in "bytes", "path":
        if audio.get(key) is not None:
            return audio[key], rate, name
    raise ScbError(
        f"An audio dictionary needs a value for 'array', 'bytes' or 'path', but its keys are: {some_of(audio)}. "
        "For a row of a dataset, pass row['audio']."
    )


def _run_decoder(decoder: AudioDecoder) -> tuple[Any, int]:
    try:
        decoded = decoder.get_all_samples()
    except RuntimeError as error:
        raise ScbError(
            f"{type(decoder).__name__}.get_all_samples() failed: {error}. "
            "With Audio(decode=False), scb decodes the bytes and gives a bad file a row with its reason."
        ) from error
    return decoded.data, decoded.sample_rate


def _get_name(path: object) -> str:
    return files.printable(os.fsdecode(path)) if isinstance(path, str | os.PathLike) else ""


def _convert_samples(tensor: Any) -> np.ndarray:
    """Return an array of shape (samples,) or (channels, samples)."""
    samples = np.asarray(tensor.detach().cpu() if hasattr(tensor, "detach") else tensor)
    if samples.ndim not in (1, 2) or (samples.dtype.kind != "f" and samples.dtype not in (np.int16, np.int32)):
        raise ScbError(f"Samples are floats, int16 or int32 in one or two axes, not {samples.dtype} {samples.shape}.")
    # soundfile puts the channels last and librosa first. There are always fewer channels than samples.
    return samples.T if samples.shape[0] > samples.shape[-1] else samples


def _validate_rate(rate: Any) -> int:
    if isinstance(rate, Tensor) and np.asarray(rate).ndim == 0:  # A dataset's format also converts `sampling_rate`.
        rate = np.asarray(rate).item()
    if not (isinstance(rate, Real) and 1 <= float(rate) < 2**31):
        raise ScbError(f"An array needs its sample rate in Hz, but rate={rate!r}: model.label(samples, rate=16000).")
    return round(float(rate))


def _read_content(sound: Any) -> bytes:
    """Return all of a buffer or a binary file. A seekable file keeps its position, so it can be passed again."""
    if isinstance(sound, Buffer):
        return bytes(sound)
    if not hasattr(sound, "read"):
        raise ScbError(
            "A sound is a path, an array, encoded bytes, a binary file object, or the audio of a Hugging Face "
            f"dataset, not {type(sound).__name__}."
        )
    if getattr(sound, "closed", False) or not isinstance(sound.read(0), bytes):
        raise ScbError("A file object must be open in binary mode: open(path, 'rb').")
    if not (hasattr(sound, "seekable") and sound.seekable()):
        return sound.read()
    position = sound.tell()
    sound.seek(0)
    content = sound.read()
    sound.seek(position)
    return content


@contextmanager
def _create_memory_file(content: bytes, name: str) -> Iterator[str]:
    """Yield a URI for `content`. It has the extension of `name`, which gives the format of a headerless file."""
    extension = re.sub(r"[^\w.-]", "", os.path.splitext(name)[1])
    uri = f"memory://scb-{uuid.uuid4().hex}{extension}"
    system, path = files.filesystem(uri)
    system.pipe_file(path, content)
    try:
        yield uri
    finally:
        system.rm_file(path)
