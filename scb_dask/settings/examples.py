"""The settings of the commands that give a user something to try."""

from typing import ClassVar

from scb_dask.settings.common import Computing, Logging, Writing, option
from scb_dask.settings.values import (
    Location,
)


class Download(Logging):
    """Fetch a public corpus and verify it."""

    positional: ClassVar[tuple[str, ...]] = ("name",)
    name: str = option(..., "emodb")
    out: Location | None = option(None, "folder to create (default: the corpus's name)")
    url: Location | None = option(None, "a mirror of the archive")


class Demo(Computing, Writing):
    """Search, label and adapt on a small synthetic corpus. Needs no download."""

    out: Location = option("scb-demo", "folder for the corpus and the results")
