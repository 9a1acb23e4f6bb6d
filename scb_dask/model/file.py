"""Write a model to its file, and read it back. docs/model-file.md describes the format."""

import errno
import textwrap
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from pydantic import ValidationError

from scb_dask import files
from scb_dask.errors import ScbError
from scb_dask.learners.forms import require
from scb_dask.model.archive import Archive, as_archive
from scb_dask.model.checks import check_model
from scb_dask.model.schema import ModelSchema
from scb_dask.model.trained import Model
from scb_dask.model.versions import FORMAT, FORMAT_VERSION, migrate_format_1, migrate_sensitivity

# What zipfile, json, numpy's header parser and the checks raise for bad content.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
    ValueError,
    LookupError,
    TypeError,
    OverflowError,
)


class Saved(NamedTuple):
    model: Model
    # The command that wrote the file. Format 1 does not say.
    command: str | None


def save_model(model: Model, location: str, command: str) -> None:
    """The same model always gives the same bytes."""
    with files.atomic_write(location) as file:
        file.write(as_archive(model_document(model, command)))


def model_document(model: Model, command: str) -> dict[str, Any]:
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "command": command}
    return header | ModelSchema.from_model(model).model_dump()


def is_model(location: str) -> bool:
    """Whether the file says that it is a model. Its arrays are not read."""
    try:
        with _opened(location) as archive:
            return bool(archive.document()["format"] == FORMAT)
    except ScbError, OSError:
        return False


def read_model(location: str) -> Model:
    return read_saved(location).model


def read_saved(location: str) -> Saved:
    with _opened(location) as archive:
        archive.refuse_growth()
        document = archive.document()
        require(type(version := document["format_version"]) is int, "'format_version' is not an integer")
        if version > FORMAT_VERSION:
            raise ScbError(f"{location} was written by a newer scb-dask. Upgrade to use it.")
        require(document["format"] == FORMAT and version >= 1, "its format is another")
        require(version == 1 or archive.is_sealed(), "it has changed since scb wrote it")
        document = archive.with_arrays(document)
        if version == 1:
            document = migrate_format_1(document)
        model = ModelSchema.from_document(migrate_sensitivity(document)).to_model()
        check_model(model)
        return Saved(model, document.get("command"))


@contextmanager
def _opened(location: str) -> Iterator[Archive]:
    system, path = files.filesystem(location)
    # `isfile` alone would take missing credentials for a missing file.
    if not (system.exists(path) and system.isfile(path)):
        raise ScbError(f"There is no model file at {location}. Give the model.scb that search or train wrote.")
    with files.open_binary(location) as file:
        try:
            yield Archive(file)
        except (*DAMAGE, OSError) as error:
            # A damaged offset makes zipfile seek before the file's start. Other such errors are not the file's fault.
            if isinstance(error, OSError) and error.errno != errno.EINVAL:
                raise
            cause = f"missing or unknown: {error}" if isinstance(error, KeyError) else str(error)
            if isinstance(error, ValidationError):
                cause = f"'{'.'.join(map(str, error.errors()[0]['loc']))}': {error.errors()[0]['msg']}"
            raise ScbError(
                f"{location} is not a model file, or is damaged ({textwrap.shorten(cause, 160)}). "
                "Copy the model.scb that search or train wrote again, or train it anew."
            ) from None
