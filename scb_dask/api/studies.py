"""The functions that fit models."""

from collections.abc import Mapping
from typing import Any, Literal

from scb_dask.api.keywords import DaskClient, OneOrMore, Path, Source, call, described
from scb_dask.workflows.outcome import Outcome


@described
def search(
    corpus: OneOrMore[Source],
    out: Path,
    *,
    store: Path | None = None,
    repeats: int = 1,
    nested: bool = False,
    by: OneOrMore[str] | None = None,
    learning_curve: bool = False,
    baselines: OneOrMore[str] | None = None,
    test: OneOrMore[Source] | None = None,
    features: OneOrMore[Path] = "IS10",
    n: OneOrMore[int] | None = None,
    overlap: OneOrMore[float] | None = None,
    precision: Literal["int8", "float32"] | None = None,
    prepare: Literal["full", "keep-level", "none"] | None = None,
    paper_exact: bool = False,
    classifier: OneOrMore[str] | None = None,
    oracle: OneOrMore[str] | None = None,
    strength: OneOrMore[str] | None = None,
    top: OneOrMore[int | Literal["all"]] | None = None,
    selector: OneOrMore[str] | None = None,
    weighting: OneOrMore[Literal["anova", "none"]] | None = None,
    c: OneOrMore[float] | None = None,
    gamma: OneOrMore[float] | None = None,
    class_weight: OneOrMore[Literal["balanced", "equal"]] | None = None,
    speaker_norm: bool = False,
    augment: OneOrMore[str] | None = None,
    copies: int | None = None,
    noise_folder: Path | None = None,
    room_folder: Path | None = None,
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
    """Cross-validate a grid of candidates, and write the results, the report and the best model.

    Returns:
        An `Outcome` whose `table` has a row for each candidate, and whose `summary` is that of summary.json.

    Raises:
        ScbError: If a setting is wrong, the corpus cannot be split into folds, or `out` holds something that may not
            be replaced.

    Examples:
        >>> found = scb_dask.search("corpus/labels.csv", "run", features="IS09", n=[1, 3], overlap=0.4, classifier="nb")
        >>> sorted(set(found.table["n"]))
        [1, 3]
    """
    return call("search", locals())


@described
def compare(
    corpus: OneOrMore[Source],
    out: Path,
    *,
    store: Path | None = None,
    repeats: int = 1,
    nested: bool = False,
    by: OneOrMore[str] | None = None,
    learning_curve: bool = False,
    base: str | None = None,
    features: OneOrMore[Path] = "emobase,IS09,GeMAPS,eGeMAPS",
    precision: Literal["int8", "float32"] | None = None,
    prepare: Literal["full", "keep-level", "none"] = "none",
    classifier: OneOrMore[str] = "mlp,smo,dt,rf,knn,log,mlr",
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
    """Compare feature sets and classifiers on whole clips.

    Returns:
        An `Outcome` whose `table` has a row for each feature set and classifier.

    Raises:
        ScbError: If a setting is wrong, the corpus cannot be split into folds, or `out` holds something that may not
            be replaced.

    Examples:
        >>> found = scb_dask.compare("corpus/labels.csv", "comparison", features="IS09", classifier=["knn", "nb"])
        >>> sorted(found.table["classifier"])
        ['knn', 'nb']
    """
    return call("compare", locals())


@described
def train(
    corpus: OneOrMore[Source],
    out: Path,
    *,
    store: Path | None = None,
    features: Path = "IS10",
    n: int | None = None,
    overlap: float | None = None,
    precision: Literal["int8", "float32"] | None = None,
    prepare: Literal["full", "keep-level", "none"] | None = None,
    paper_exact: bool = False,
    classifier: str | None = None,
    oracle: str | None = None,
    strength: str | None = None,
    top: int | Literal["all"] | None = None,
    selector: str | None = None,
    weighting: Literal["anova", "none"] | None = None,
    c: float | None = None,
    gamma: float | None = None,
    class_weight: Literal["balanced", "equal"] | None = None,
    speaker_norm: bool = False,
    augment: OneOrMore[str] | None = None,
    copies: int | None = None,
    noise_folder: Path | None = None,
    room_folder: Path | None = None,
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
    """Fit one model, cross-validate it to calibrate its confidence, and write it.

    Returns:
        An `Outcome` whose `table` has the model's cross-validated scores.

    Raises:
        ScbError: If a setting is wrong, the corpus has only one label, or `out` holds something that may not be
            replaced.

    Examples:
        >>> trained = scb_dask.train("corpus/labels.csv", "trained.scb", features="IS09", n=3)
        >>> trained.summary["clips"]
        96
    """
    return call("train", locals())
