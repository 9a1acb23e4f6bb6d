"""The function that serves the listening page."""

from scb_dask.api.keywords import Path, call, described
from scb_dask.workflows.review import ReviewPage


@described
def review(
    table: Path, *, out: Path | None = None, port: int | None = None, no_browser: bool = False, verbose: bool = False
) -> ReviewPage:
    """Serve a page that plays a sample's segments and takes the answers, or that browses a run's labels.

    It returns at once, and serves in the background until the result is closed or Python ends. If another process
    already serves `table`, the result has that server's `url`, and `wait()` and `close()` do nothing.

    Returns:
        A `ReviewPage`: an `Outcome` with the page's `url`, `wait()` and `close()`. Its `table` is the answers as they
        are now, or the labels.

    Raises:
        ScbError: If `table` is not from `sample`, `label` or `adapt`, its run is gone, its labels were edited, or
            `port` is in use.

    Examples:
        >>> labelled = scb_dask.label("model.scb", "recordings", "labels.csv")
        >>> with scb_dask.review("labels.csv", no_browser=True) as page:
        ...     page.url.startswith("http://127.0.0.1:")
        True
    """
    return call("review", locals())
