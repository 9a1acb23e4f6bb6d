"""The functions that fetch and describe a corpus, and compute its features."""

from collections.abc import Mapping
from typing import Any, Literal

from scb_dask.api.keywords import DaskClient, OneOrMore, Path, Source, call, described
from scb_dask.workflows.outcome import Outcome


@described
def inspect(
    corpus: OneOrMore[Source],
    *,
    features: OneOrMore[Path] = "IS10",
    precision: Literal["int8", "float32"] | None = None,
    folds: int | Source | None = None,
    group_by: Literal["speaker", "clip"] | None = None,
    per: Literal["clip", "speaker"] = "clip",
    seed: int = 0,
    layout: str | None = None,
    pattern: str | None = None,
    audio_root: Path | None = None,
    file_column: str | None = None,
    label_column: str | None = None,
    speaker_column: str | None = None,
    start_column: str | None = None,
    end_column: str | None = None,
    split_column: str | None = None,
    id_column: str | None = None,
    sheet: str | None = None,
    channel: int | Literal["left", "right"] | None = None,
    track: int | None = None,
    distinct_speakers: bool = False,
    speaker_scope: str | None = None,
    target: OneOrMore[str] | None = None,
    target_kind: Literal["classes", "numbers"] | None = None,
    raters: OneOrMore[str] | None = None,
    votes: OneOrMore[str] | None = None,
    merge_labels: Mapping[str, str] | str = {},
    keep_labels: OneOrMore[str] | None = None,
    drop_labels: OneOrMore[str] | None = None,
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
    """Describe a corpus, a store or a model.

    Returns:
        An `Outcome` whose `summary` holds what was found.

    Raises:
        ScbError: If a setting is wrong, or the corpus cannot be read.

    Examples:
        >>> scb_dask.inspect("other/labels.csv", features="IS09").summary["clips"]
        12
    """
    return call("inspect", locals())


@described
def extract(
    corpus: OneOrMore[Source],
    store: Path,
    *,
    features: OneOrMore[Path] = "IS10",
    n: OneOrMore[int] | None = None,
    overlap: OneOrMore[float] | None = None,
    precision: Literal["int8", "float32"] | None = None,
    prepare: Literal["full", "keep-level", "none"] | None = None,
    paper_exact: bool = False,
    layout: str | None = None,
    pattern: str | None = None,
    audio_root: Path | None = None,
    file_column: str | None = None,
    label_column: str | None = None,
    speaker_column: str | None = None,
    start_column: str | None = None,
    end_column: str | None = None,
    split_column: str | None = None,
    id_column: str | None = None,
    sheet: str | None = None,
    channel: int | Literal["left", "right"] | None = None,
    track: int | None = None,
    distinct_speakers: bool = False,
    speaker_scope: str | None = None,
    target: OneOrMore[str] | None = None,
    target_kind: Literal["classes", "numbers"] | None = None,
    raters: OneOrMore[str] | None = None,
    votes: OneOrMore[str] | None = None,
    merge_labels: Mapping[str, str] | str = {},
    keep_labels: OneOrMore[str] | None = None,
    drop_labels: OneOrMore[str] | None = None,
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
    """Compute the features that a store lacks.

    Returns:
        An `Outcome` whose `summary` counts the clips.

    Raises:
        ScbError: If a setting is wrong, the corpus cannot be read, or another run is writing to the store.

    Examples:
        >>> scb_dask.extract("other/labels.csv", "store.zarr", features="IS09", n=3, overlap=0.4).summary["clips"]
        12
    """
    return call("extract", locals())


@described
def export(
    corpus: OneOrMore[Source],
    store: Path,
    out: Path,
    *,
    features: OneOrMore[Path] = "IS10",
    n: OneOrMore[int] | None = None,
    overlap: OneOrMore[float] | None = None,
    precision: Literal["int8", "float32"] | None = None,
    prepare: Literal["full", "keep-level", "none"] | None = None,
    paper_exact: bool = False,
    layout: str | None = None,
    pattern: str | None = None,
    audio_root: Path | None = None,
    file_column: str | None = None,
    label_column: str | None = None,
    speaker_column: str | None = None,
    start_column: str | None = None,
    end_column: str | None = None,
    split_column: str | None = None,
    id_column: str | None = None,
    sheet: str | None = None,
    channel: int | Literal["left", "right"] | None = None,
    track: int | None = None,
    distinct_speakers: bool = False,
    speaker_scope: str | None = None,
    target: OneOrMore[str] | None = None,
    target_kind: Literal["classes", "numbers"] | None = None,
    raters: OneOrMore[str] | None = None,
    votes: OneOrMore[str] | None = None,
    merge_labels: Mapping[str, str] | str = {},
    keep_labels: OneOrMore[str] | None = None,
    drop_labels: OneOrMore[str] | None = None,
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
    """Write a corpus's features as Parquet, CSV or ARFF. What the store lacks is computed first.

    Returns:
        An `Outcome` whose `summary` counts what was written.

    Raises:
        ScbError: If a setting is wrong, the corpus cannot be read, or `out` holds something that may not be replaced.

    Examples:
        >>> import pandas as pd
        >>> exported = scb_dask.export("other/labels.csv", "store.zarr", "features.csv", features="IS09", n=1)
        >>> len(pd.read_csv("features.csv"))
        12
    """
    return call("export", locals())


@described
def download(
    name: str,
    out: Path | None = None,
    *,
    url: Path | None = None,
    verbose: bool = False,
) -> Outcome:
    """Fetch a public corpus and verify it.

    Returns:
        An `Outcome` whose `summary` has the `folder` and the number of `clips`.

    Raises:
        ScbError: If the download fails or is not the published archive, or the folder is not empty.

    Examples:
        >>> scb_dask.download("emodb").summary["folder"].endswith("emodb")
        True
    """
    return call("download", locals())
