"""The rule for outputs, for the lone file that `train` writes. The file itself says who wrote it."""

import json
import posixpath

from scb_dask import files
from scb_dask.errors import ScbError
from scb_dask.model.file import is_model, read_saved
from scb_dask.outputs import real_location
from scb_dask.provenance import MARKER
from scb_dask.settings import Train
from scb_dask.workflows.claiming import InputFiles

COMMAND = "train"
NEW_NAME = "Give --out a new name, such as model.scb"


def check_replaceable(settings: Train, store: str) -> None:
    location = files.locate(settings.out)
    if f"{_real(location)}/".startswith(f"{_real(store)}/"):
        raise ScbError(f"{settings.out} is the feature store, or lies in it. {NEW_NAME}.")
    if not files.exists(location):
        return
    system, path = files.filesystem(location)
    if not system.isfile(path):
        raise ScbError(f"{settings.out} exists, and is not a plain file. {NEW_NAME}.")
    input_files = InputFiles(settings)
    # A recording may have any extension, but a model is none, and listing the recordings can take long.
    if location in input_files or (not is_model(location) and input_files.has_recording(location)):
        raise ScbError(f"{settings.out} is an input, and is never replaced. {NEW_NAME}.")
    if settings.overwrite:
        return
    objection = _objection(location)
    if objection:
        raise ScbError(f"{settings.out} {objection}. {NEW_NAME}, or add --overwrite.")


def _objection(location: str) -> str | None:
    try:
        command = read_saved(location).command
    except ScbError:
        return "exists and is not a model file as this scb writes it"
    if command is None and _is_among_results(location):
        return "belongs to the results of scb search"
    if command not in (None, COMMAND):
        return f"was written by scb {command}"
    return None


def _is_among_results(location: str) -> bool:
    folder, name = posixpath.split(location)
    if not files.exists(f"{folder}/{MARKER}"):
        return False
    try:
        return name in json.loads(files.read_bytes(f"{folder}/{MARKER}"))["files"]
    except ValueError, KeyError, TypeError:
        return True  # A damaged marker may have listed it.


def _real(path: str) -> str:
    return real_location(files.locate(path))
