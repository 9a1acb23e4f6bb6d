"""Find the audio files in a folder."""

import mimetypes
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from posixpath import splitext
from typing import Literal

from scb_dask import files
from scb_dask.audio.headerless import AMBIGUOUS_EXTENSIONS, CONTAINER_SIGNATURE, RAW_FORMATS
from scb_dask.errors import ScbError, UnusableAudio, amount, some_of

# In order of preference, where a corpus holds one recording in several forms.
AUDIO_EXTENSIONS = (
    *(".wav", ".flac", ".aiff", ".aif", ".aifc", ".wave", ".w64", ".rf64", ".sph", ".au", ".caf"),
    *(".mp3", ".ogg", ".oga", ".opus", ".m4a", ".m4b", ".aac", ".wma", ".amr", ".mka"),
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".flv", ".wmv", ".mpg", ".mpeg", ".3gp"),
    *(".wv", ".ape", ".tta", ".bwf", ".mp2", ".mpga", ".m4r", ".spx", ".weba", ".ac3", ".eac3", ".dts", ".awb"),
    *(".3ga", ".gsm", ".dss", ".voc", ".ra", ".ts", ".mts", ".m2ts", ".m2t", ".vob", ".mxf", ".ogv", ".3g2"),
    *(".asf", ".f4v", ".qt", ".dv", ".rm", ".rmvb"),
    *(".wav49", ".m4p", ".aax", ".qcp", ".shn", ".tak", ".mpc", ".oma", ".snd", ".nist", ".adts", ".mpa", ".ogx"),
    *RAW_FORMATS,
    # These seldom decode. They are listed so that each gets a row with its reason.
    *AMBIGUOUS_EXTENSIONS,
    *(".ds2", ".dvf", ".msv", ".nmf", ".silk", ".arf", ".wrf", ".trm", ".aup3"),
)
# Binary files that often lie beside recordings. Those that `mimetypes` knows need no entry.
NON_AUDIO_EXTENSIONS = frozenset(
    {".scb", ".parquet", ".npy", ".npz", ".pkl", ".pt", ".mat", ".h5", ".db", ".sqlite", ".textgrid", ".pk", ".pyc"}
)
NON_AUDIO_TYPES = re.compile(r"^(text|image|font)/|json|pdf|/zip|msword|ms-excel|document")
# For each unknown extension: how many files are given to FFmpeg, and how many are checked for a container's signature.
MAX_DECODED_FILES, MAX_SNIFFED_FILES = 3, 1000
HEAD_BYTES = 512
# Text in a legacy encoding has some bytes that are invalid as UTF-8. Audio has far more.
MAX_NON_TEXT_FRACTION = 0.1


def extension(path: str) -> str:
    return splitext(path)[1].lower()


def is_special(location: str) -> bool:
    """Whether this is a named pipe, a socket or a device. Opening one may never return."""
    if files.is_remote(location):
        return False
    path = files.local_path(location)
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def join(folder: str, relative: str) -> str:
    """The location of a file that `list_files` found."""
    return files.escape(f"{files.local_path(folder).rstrip('/')}/{relative}")


def list_audio(directory: str, notes: list[str] | None = None) -> list[str]:
    """Return relative paths, sorted. An unknown extension counts as audio if one of its files is.

    Binary files of any other unknown extension may still be recordings, so they are named in `notes`.
    """
    by_extension = defaultdict(list)
    for path in list_files(directory):
        by_extension[extension(path)].append(path)
    paths_by_kind: dict[str, list[str]] = defaultdict(list)
    for suffix, paths in by_extension.items():
        paths_by_kind[_classify_files(directory, suffix, paths)] += paths
    if notes is not None and (unknown := paths_by_kind["unknown"]):
        notes.append(
            f"Ignored {amount(len(unknown), 'files')} of no known audio format in {files.printable(directory)}: "
            f"{some_of(map(files.printable, unknown), 3)}. Convert any recordings among them to WAV."
        )
    return sorted(paths_by_kind["audio"])


def list_files(directory: str) -> list[str]:
    """Relative paths with forward slashes, sorted, without hidden files, stores, pipes and devices."""
    if not files.is_remote(directory):
        return sorted(_walk(files.local_path(directory), "", frozenset()))
    system, root = files.filesystem(directory)
    relative = (path.removeprefix(root).lstrip("/") for path in system.find(root) if not path.endswith("/"))
    return sorted(path for path in relative if not any(map(_is_ignored, path.split("/"))))


def _is_ignored(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX" or name.endswith(".zarr")


def _walk(directory: str, prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
    if (real := os.path.realpath(directory)) in ancestors:
        return  # A link back to a directory above.
    try:
        entries = [entry for entry in os.scandir(directory) if not _is_ignored(entry.name)]
    except PermissionError:
        raise ScbError(f"No permission to list {directory}. Grant it, or name the files in a table.") from None
    for entry in entries:
        if os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
        elif entry.is_file(follow_symlinks=False) or not is_special(entry.path):  # A broken link is reported later.
            yield prefix + entry.name


def _classify_files(directory: str, suffix: str, paths: list[str]) -> Literal["audio", "not audio", "unknown"]:
    """Return what the files with one extension are."""
    if suffix in AUDIO_EXTENSIONS:
        return "audio"
    if suffix in NON_AUDIO_EXTENSIONS or NON_AUDIO_TYPES.search(mimetypes.types_map.get(suffix, "")):
        return "not audio"
    binary_count = 0
    for path in paths[:MAX_SNIFFED_FILES]:
        head = _read_head(location := join(directory, path))
        if head is not None and CONTAINER_SIGNATURE.match(head):
            return "audio"
        if head is None or not _is_text(head):
            binary_count += 1
            if binary_count <= MAX_DECODED_FILES and _decodes(location):
                return "audio"
    return "unknown" if binary_count else "not audio"


def _read_head(location: str) -> bytes | None:
    """Return None for a file that cannot be read."""
    system, path = files.filesystem(location)
    try:
        return system.cat_file(path, start=0, end=HEAD_BYTES)
    except OSError:
        return None


def _is_text(head: bytes) -> bool:
    non_text = re.findall(r"[\x00-\x08\x0e-\x1f\x7f\ufffd]", head.decode(errors="replace"))
    return len(non_text) <= MAX_NON_TEXT_FRACTION * len(head)


def _decodes(uri: str) -> bool:
    from scb_dask.audio.decode import header

    try:
        header(uri)
    except UnusableAudio:
        return False
    return True
