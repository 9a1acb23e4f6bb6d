"""The settings that many commands share, and how a bad value is refused."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from scb_dask import limits
from scb_dask.errors import ScbError, suggestion
from scb_dask.settings.values import (
    Channel,
    Count,
    Location,
    Many,
    Name,
    Positive,
    Renamings,
    Sources,
    as_pairs,
    dashboard_address,
    lower_case,
)

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails


def option(default: Any, description: str) -> Any:
    return Field(default, description=description, validate_default=True)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True, coerce_numbers_to_str=True)
    positional: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate({name.replace("-", "_"): value for name, value in values.items()})
        except ValidationError as failure:
            error = min(failure.errors(), key=lambda entry: entry["type"] != "extra_forbidden")
        name = str(error["loc"][0]) if error["loc"] else ""
        if error["type"] == "extra_forbidden":
            raise ScbError(f"Unknown setting '{name}'. {suggestion(name, cls.model_fields)}")
        if not name:
            raise ScbError(str(error["ctx"]["error"]))
        raise ScbError(f"{cls.flag(name)}{_problem(error)}. Expected: {cls.model_fields[name].description}.")

    @classmethod
    def flag(cls, name: str) -> str:
        """A setting as the command line spells it."""
        if name in cls.positional:
            return name.upper()
        return "--" + name.replace("_", "-")


def _problem(error: ErrorDetails) -> str:
    match error["type"]:
        case "missing":
            return " is missing"
        case "less_than_equal":
            return f": {error['input']} is past the limit of {error['ctx']['le']:,.0f}"
        case "greater_than_equal" if error["ctx"]["ge"] == limits.SMALLEST_FACTOR:
            return f": {error['input']} is under the limit of {limits.SMALLEST_FACTOR:f}"
        case "too_long":
            return f" has more values than the limit of {error['ctx']['max_length']:,}"
    return ": " + error["msg"].removeprefix("Value error, ")


class Cluster(BaseModel):
    """A kind of cluster. All other keys go to dask-jobqueue, or shape the Kubernetes spec."""

    model_config = ConfigDict(extra="allow", defer_build=True)
    kind: Annotated[Literal["local", "slurm", "pbs", "sge", "lsf", "kubernetes"], BeforeValidator(lower_case)] = "local"

    @model_validator(mode="before")
    @classmethod
    def _from_flag(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        options = as_pairs(f"kind={value}")
        counts = {name: int(options[name]) for name in ("cores", "processes") if options.get(name, "").isdecimal()}
        return options | counts

    @model_validator(mode="after")
    def _a_possible_size(self) -> Self:
        for name in ("cores", "processes"):
            count = (self.model_extra or {}).get(name, 1)
            if not isinstance(count, int) or count < 1:
                raise ValueError(f"{name} must be a whole number from 1, not {count}")
            if count > limits.MOST_CORES:
                raise ValueError(f"{count} {name} are past the limit of {limits.MOST_CORES:,} for one job or pod")
        return self


class Logging(Settings):
    """What to log."""

    verbose: bool = option(False, "log each step and decision, and an error's traceback")


class Computing(Logging):
    """Where the work runs."""

    workers: Annotated[Count, Field(le=limits.MOST_WORKERS)] | None = option(
        None, "number of workers (default: one for each allotted core)"
    )
    scheduler: Location | None = option(None, "address or scheduler file of a running Dask scheduler")
    cluster: Cluster = option(
        "local", "local, slurm, pbs, sge, lsf or kubernetes, then any options: slurm,queue=short,memory=4GB"
    )
    tls_ca_file: Location | None = option(None, "certificate authority of a scheduler that uses TLS")
    tls_cert: Location | None = option(None, "this client's TLS certificate")
    tls_key: Location | None = option(None, "this client's TLS key")
    dashboard: Annotated[str, AfterValidator(dashboard_address)] = option(
        "127.0.0.1:8787", "address for the dashboard, or off"
    )
    worker_timeout: Annotated[Positive, Field(le=limits.LONGEST_WAIT)] = option(
        600, "seconds to wait while there is no worker"
    )
    device: Annotated[Literal["cpu", "cuda"], BeforeValidator(lower_case)] = option(
        "cpu", "where encoders run: cpu or cuda"
    )
    quiet: bool = option(False, "print no progress")

    @property
    def is_local(self) -> bool:
        return not self.scheduler and self.cluster.kind == "local"

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.scheduler and self.cluster.kind != "local":
            raise ValueError("--scheduler and --cluster each choose a cluster. Give one of them.")
        return self


class Reading(Settings):
    """How to read folders and tables."""

    layout: Name | None = option(None, "emodb, savee, rml, ravdess, crema-d, tess, folders or unlabelled")
    pattern: str | None = option(None, "take the speaker or label from the path, as in '{speaker}/{label}_*.wav'")
    audio_root: Location | None = option(None, "folder that a table's paths start from (default: the table's)")
    file_column: str | None = option(None, "a table's column of audio files")
    label_column: str | None = option(None, "a table's column of labels")
    speaker_column: str | None = option(None, "a table's column of speakers, or none")
    start_column: str | None = option(None, "a table's column of start times, or none")
    end_column: str | None = option(None, "a table's column of end times, or none")
    split_column: str | None = option(None, "a table's column that says train, dev, test or a fold, or none")
    id_column: str | None = option(None, "a table's column to carry into the results")
    sheet: str | None = option(None, "the sheet of a workbook")
    channel: Channel | None = option(None, "use one channel: left, right, or a number from 1 (default: mix them)")
    track: Annotated[Count, Field(le=limits.MOST_TRACKS)] | None = option(
        None, "use this audio track of each file, counting from 1 (default: the one that a player picks)"
    )
    distinct_speakers: bool = option(False, "speakers of different sources are different people, even with the same id")
    speaker_scope: Annotated[Literal["corpus", "recording"] | None, BeforeValidator(lower_case)] = option(
        None, "where a speaker id names one person: corpus (in all recordings) or recording (in its own only)"
    )


class CorpusSettings(Reading):
    """Which clips to use."""

    positional: ClassVar[tuple[str, ...]] = ("corpus",)
    corpus: Sources = option(..., "folders or tables")
    target: Many[Name] | None = option(
        None, "a table's column to predict, of classes or numbers, or several of numbers"
    )
    target_kind: Annotated[Literal["classes", "numbers"] | None, BeforeValidator(lower_case)] = option(
        None, "classes or numbers (default: as --target's cells suggest, and classes for a column of labels)"
    )
    raters: Many[Name] | None = option(
        None, "a table's columns with one rater's labels each, as in 'rater_*', or the one that names each row's rater"
    )
    votes: Many[Name] | None = option(None, "a table's columns that count the votes for each class, as in 'votes_*'")
    merge_labels: Renamings = option({}, "renamings, as in calm=neutral")
    keep_labels: Many[str] | None = option(None, "use only these labels, after merging")
    drop_labels: Many[str] | None = option(None, "leave these labels out, after merging")

    @model_validator(mode="after")
    def _one_source_of_labels(self) -> Self:
        if self.target and self.label_column:
            raise ValueError("--target and --label-column each name the column to predict. Give one of them.")
        if self.votes and (self.target or self.label_column or self.raters or self.target_kind == "numbers"):
            raise ValueError("--votes gives the classes. Leave out --target, --label-column and --raters.")
        return self


class Writing(Settings):
    """What may be replaced."""

    overwrite: bool = option(False, "replace outputs that were edited, or that this command did not write")
