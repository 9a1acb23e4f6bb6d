"""Repair the corrected tables among a command's inputs before it reads them."""

import logging

from scb_dask import files
from scb_dask.listening.annotation_log import get_log_location

logger = logging.getLogger("scb_dask")
TABLE_SETTINGS = ("corpus", "test", "inputs")


def synchronise_input_tables(settings: object) -> None:
    """A spreadsheet may have saved an older copy over the corrections since `review` ended."""
    for path in _list_table_paths(settings):
        if files.exists(get_log_location(path)):
            # Imported here, so that a command with no such input does not wait for it.
            from scb_dask.listening.suspects import synchronise_corrections

            for note in synchronise_corrections(files.locate(path)):
                logger.warning(note)


def _list_table_paths(settings: object) -> list[str]:
    values = [getattr(settings, name, None) for name in TABLE_SETTINGS]
    paths = [path for value in values for path in (value if isinstance(value, list) else [value])]
    return [path for path in paths if isinstance(path, str) and path.lower().endswith((".csv", ".tsv"))]
