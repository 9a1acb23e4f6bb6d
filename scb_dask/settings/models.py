"""The settings of the commands that apply a saved model."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    Field,
    model_validator,
)

from scb_dask import limits
from scb_dask.settings.common import Computing, CorpusSettings, Logging, Reading, Settings, Writing, option
from scb_dask.settings.values import (
    Count,
    Location,
    Many,
    Renamings,
    Sources,
)


class Score(Computing, CorpusSettings, Writing):
    """Score a saved model on a labelled corpus."""

    positional: ClassVar[tuple[str, ...]] = ("model", "corpus")
    model: Location = option(..., "model file")
    out: Location = option(..., "folder for the results")
    store: Location | None = option(None, "feature store (default: store.zarr in the results)")


class Choosing(Settings):
    """Which labels a model may give."""

    merge_labels: Renamings = option({}, "add up the probabilities of the model's classes, as in calm=neutral")
    keep_labels: Many[str] | None = option(None, "choose only among these classes, after merging")
    min_confidence: Annotated[float, Field(ge=0, le=1)] = option(0, "give no label under this probability")


class Label(Computing, Reading, Choosing, Writing):
    """Label audio with a saved model."""

    positional: ClassVar[tuple[str, ...]] = ("model", "inputs")
    model: Location = option(..., "model file")
    inputs: Sources = option(..., "audio files, folders or tables, or one store")
    out: Location = option(..., "table to write: .csv, .tsv, .parquet or .jsonl")
    segment: Literal["auto", "speech", "fixed"] = option(
        "auto", "auto (cut long recordings at turns), speech (cut all at turns) or fixed (windows)"
    )
    window: Annotated[float, Field(ge=0.5, le=60)] = option(4, "seconds in a fixed window, from 0.5 to 60")
    segments: Location | None = option(None, "your own segments: a TextGrid or RTTM file, or a folder of them")
    tier: Many[str] | None = option(None, "the TextGrid tiers to use")
    split_channels: bool = option(False, "label each channel apart")
    assume_speech: bool = option(False, "label short files, windows and given segments even if they hold no speech")
    also: Many[Literal["subclips", "textgrid", "audacity"]] | None = option(
        None, "more outputs: subclips (the evidence), textgrid, audacity"
    )
    store: Location | None = option(None, "also keep the segments' features in this store")

    @model_validator(mode="after")
    def _one_channel_rule(self) -> Self:
        if self.channel and self.split_channels:
            raise ValueError("--channel picks one channel and --split-channels labels all. Give one of them.")
        return self


class Sample(Logging):
    """Draw the segments worth hearing, or add more to their table."""

    positional: ClassVar[tuple[str, ...]] = ("labels",)
    labels: Location = option(..., "table that scb label or scb adapt wrote")
    out: Location = option(..., "table of answers to write or add to: .csv or .tsv")
    count: Annotated[Count, Field(le=limits.MOST_ANSWERS)] = option(100, "how many segments to add")
    seed: Annotated[int, Field(ge=0)] = option(0, "seed of the draw")


class Adapt(Computing, Writing):
    """Fit to a listener's answers, label again, and estimate shares and accuracy."""

    positional: ClassVar[tuple[str, ...]] = ("labels",)
    labels: Location = option(..., "table that scb label or scb adapt wrote")
    answers: Location = option(..., "table that scb sample wrote, with answers in its column label")
    out: Location = option(..., "table to write: .csv, .tsv, .parquet or .jsonl")
    new_labels: Many[str] | None = option(None, "classes of your own that might be taken for a slip")
    model: Location | None = option(None, "the model that gave the labels, if it has moved")
