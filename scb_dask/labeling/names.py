"""Recordings' names as a page shows them."""

from posixpath import commonprefix

import pandas as pd


def shared_folder(names: pd.Index | pd.Series) -> str:
    """The folder, with its slash, that all these lie in. Showing it would only push their own names out of sight."""
    shared = commonprefix([names.min(), names.max()]) if len(names) else ""
    return shared[: shared.rfind("/") + 1]
