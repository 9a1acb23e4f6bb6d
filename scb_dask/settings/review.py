"""The settings of the page that plays segments."""

from typing import Annotated, ClassVar

from pydantic import Field

from scb_dask.settings.common import Logging, option
from scb_dask.settings.values import Location


class Review(Logging):
    """Listen and answer in a browser, or browse a run's labels."""

    positional: ClassVar[tuple[str, ...]] = ("table",)
    table: Location = option(
        ...,
        "the answers that scb sample wrote, the labels that scb label or scb adapt wrote, or a study's suspects.csv",
    )
    out: Location | None = option(None, "for suspects.csv: the corrected table to write or go on with, .csv or .tsv")
    port: Annotated[int, Field(ge=1, le=65535)] | None = option(
        None, "port on 127.0.0.1 (default: a free one, and the same as last time if it can)"
    )
    no_browser: bool = option(False, "only give the page's address, and do not open it")
