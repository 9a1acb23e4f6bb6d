"""The functions that run ready-made work."""

from collections.abc import Mapping
from typing import Any, Literal

from scb_dask.api import execute
from scb_dask.api.keywords import DaskClient, Path, Source, call, described
from scb_dask.jobfile import read_job
from scb_dask.workflows.outcome import Outcome


@described
def demo(
    out: Path = "scb-demo",
    *,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: Path | None = None,
    cluster: str | Mapping[str, Any] = "local",
    tls_ca_file: Path | None = None,
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
    dashboard: str = "127.0.0.1:8787",
    worker_timeout: float = 600,
    device: Literal["cpu", "cuda"] = "cpu",
    quiet: bool = False,
    verbose: bool = False,
    client: DaskClient | None = None,
) -> Outcome:
    """Search, label and adapt on a small synthetic corpus. It needs no download.

    Returns:
        An `Outcome` whose `table` is the labels of two new voices.

    Raises:
        ScbError: If `out` holds something that may not be replaced.

    Examples:
        >>> len(scb_dask.demo("scb-demo").table)
        16
    """
    return call("demo", locals())


def run(job: Path, *arguments: Source, client: DaskClient | None = None, **options: Any) -> Outcome:
    """Run a job file.

    Args:
        job: a TOML file with a command and its settings
        arguments: the command's arguments that the file leaves open
        client: your own Dask client to run on
        options: keywords of the command's own function, which override the file

    Returns:
        What the command's own function returns.

    Raises:
        ScbError: If the file cannot be read or has an unknown key, or the command fails.

    Examples:
        >>> labelled = scb_dask.run("jobs/bulk-label.toml", "model.scb", "recordings", out="calls.csv")
        >>> labelled.summary["inputs"]
        1
    """
    found = read_job(job)
    return execute(found.command, found.completed(arguments, options), client)
