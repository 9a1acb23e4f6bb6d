"""The functions that apply a saved model."""

from collections.abc import Mapping
from typing import Any, Literal

from scb_dask.api.keywords import DaskClient, OneOrMore, Path, Source, call, described
from scb_dask.workflows.outcome import Outcome


@described
def label(
    model: Path,
    inputs: OneOrMore[Source],
    out: Path,
    *,
    segment: Literal["auto", "speech", "fixed"] = "auto",
    window: float = 4,
    segments: Path | None = None,
    tier: OneOrMore[str] | None = None,
    split_channels: bool = False,
    assume_speech: bool = False,
    merge_labels: Mapping[str, str] | str = {},
    keep_labels: OneOrMore[str] | None = None,
    min_confidence: float = 0,
    also: OneOrMore[Literal["subclips", "textgrid", "audacity"]] | None = None,
    store: Path | None = None,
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
    """Label audio files, folders, tables or a store with a saved model.

    Returns:
        An `Outcome` whose `summary` counts the labels and statuses, and whose `table` is the labels.

    Raises:
        ScbError: If the model is damaged, no input can be labelled, or `out` holds something that may not be
            replaced.

    Examples:
        >>> labelled = scb_dask.label("model.scb", "other/labels.csv", "labels.csv", min_confidence=0.5)
        >>> labelled.summary["inputs"]
        12
    """
    return call("label", locals())


@described
def sample(labels: Path, out: Path, *, count: int = 100, seed: int = 0, verbose: bool = False) -> Outcome:
    """Draw the segments worth hearing into a table of answers, or add more to one.

    Returns:
        An `Outcome` whose `table` is the table of answers, and whose `summary` counts its rows.

    Raises:
        ScbError: If `labels` has no run beside it, or `out` is some other table.

    Examples:
        >>> _ = scb_dask.label("model.scb", "other/labels.csv", "labels.csv")
        >>> len(scb_dask.sample("labels.csv", "to-hear.csv", count=5).table)
        5
    """
    return call("sample", locals())


@described
def adapt(
    labels: Path,
    answers: Path,
    out: Path,
    *,
    new_labels: OneOrMore[str] | None = None,
    model: Path | None = None,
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
    """Fit to a listener's answers on top of the model, and label the archive again without reading its audio.

    Returns:
        An `Outcome` whose `table` is the new labels, and whose `summary` has each class's share of the speech time and
        the accuracy, with 95% intervals.

    Raises:
        ScbError: If answers are unknown, conflict or are too few, or `out` holds something that may not be replaced.

    Examples:
        >>> _ = scb_dask.label("model.scb", "corpus/labels.csv", "heard.csv")
        >>> rows = scb_dask.sample("heard.csv", "answers.csv", count=30).table
        >>> rows.assign(label="neutral").to_csv("answers.csv", index=False)  # In place of listening.
        >>> scb_dask.adapt("heard.csv", "answers.csv", "adapted.csv").summary["answers"]
        30
    """
    return call("adapt", locals())


@described
def score(
    model: Path,
    corpus: OneOrMore[Source],
    out: Path,
    *,
    store: Path | None = None,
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
    """Score a saved model on a labelled corpus.

    Returns:
        An `Outcome` whose `table` has each clip's prediction, and whose `summary` has the metrics.

    Raises:
        ScbError: If the model is damaged or knows none of the corpus's labels, or `out` holds something that may not
            be replaced.

    Examples:
        >>> scored = scb_dask.score("model.scb", "other/labels.csv", "scores")
        >>> len(scored.table)
        12
    """
    return call("score", locals())
