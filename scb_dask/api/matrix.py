"""The function that reads features into memory. It has a module of its own, as its result's is slow to import."""

from collections.abc import Mapping
from typing import Any, Literal

from scb_dask.api.keywords import DaskClient, OneOrMore, Path, Source, call, described
from scb_dask.workflows.load_features import Features


@described
def load_features(
    corpus: OneOrMore[Source],
    store: Path,
    *,
    features: OneOrMore[Path] = "IS10",
    n: int = 5,
    overlap: float = 0.4,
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
) -> Features:
    """Read a corpus's features as `SCBClassifier` takes them. What the store lacks is computed first.

    Returns:
        `X`, `y` and `speakers`, with a row for each usable, labelled clip; `widths`, the number of features
        in each set; and `clips`, the table of those clips.

    Raises:
        ScbError: If a setting is wrong, or the corpus cannot be read.

    Examples:
        >>> data = scb_dask.load_features("other/labels.csv", "store.zarr", features="IS09", n=3)
        >>> data.X.shape, data.widths
        ((12, 1536), [384])
    """
    return call("load_features", locals())
