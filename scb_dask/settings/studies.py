"""The settings of the commands that compute a corpus's features, and learn from them."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)

from scb_dask import limits
from scb_dask.settings.common import Computing, CorpusSettings, Settings, Writing, option
from scb_dask.settings.values import (
    Count,
    Factor,
    Location,
    Many,
    Name,
    Overlap,
    Source,
    Sources,
    SubclipCount,
    Top,
    lower_case,
)

FEATURES_HELP = (
    "IS10, IS09, emobase, GeMAPS, eGeMAPS, ComParE_2016, whisper-tiny, whisper-base, whisper-small, "
    "general, or an encoder's hub name or folder, with @LAYER if wanted; A+B uses both in one model"
)
PAPER_EXACT_HELP = "cut the audio before extraction and rank features on sub-clips, as the SCB paper does"
PREPARE_HELP = "full (trim silence, remove any DC offset and set the level), keep-level or none"
USUAL_COPIES = 2

Augment = Annotated[Literal["noise", "room", "telephone", "codec", "all"], BeforeValidator(lower_case)]
Prepare = Annotated[Literal["full", "keep-level", "none"], BeforeValidator(lower_case)]


class Protocol(Settings):
    """How to cross-validate."""

    usual_folds: ClassVar[int] = 5
    folds: Annotated[int, Field(ge=2)] | Source | None = Field(
        None,
        description="a number from 2, loso (leave one speaker out), corpus (leave one corpus out), or a file,fold "
        "table (default: the corpus's own split, or else 5, and 10 for compare)",
        union_mode="left_to_right",
    )
    group_by: Annotated[Literal["speaker", "clip"] | None, BeforeValidator(lower_case)] = option(
        None, "speaker or clip: what stays within one fold (default: speaker, where speakers are known)"
    )
    per: Annotated[Literal["clip", "speaker"], BeforeValidator(lower_case)] = option(
        "clip", "clip, or speaker for one decision from all of a speaker's clips, as for patient or control"
    )
    seed: Annotated[int, Field(ge=0, le=2**31 - 1)] = option(0, "seed for folds, forests and ties")

    @field_validator("folds")
    @classmethod
    def _not_a_bad_number(cls, value: Any) -> Any:
        if isinstance(value, int) and value > limits.MOST_FOLDS:
            raise ValueError(f"{value} is past the limit of {limits.MOST_FOLDS:,} folds")
        if isinstance(value, str) and value.lstrip("-").replace(".", "", 1).isdecimal():
            raise ValueError(f"There cannot be {value} folds")
        return value


class Encoding(Settings):
    """How encoders compute."""

    precision: Annotated[Literal["int8", "float32"] | None, BeforeValidator(lower_case)] = option(
        None, "Whisper's arithmetic: int8 or float32 (default: int8, and float32 on a GPU)"
    )


class Preparing(Settings):
    """How audio is treated before its features are computed."""

    prepare: Prepare | None = option(None, f"{PREPARE_HELP} (default: full, and none with --paper-exact)")
    paper_exact: bool = option(False, PAPER_EXACT_HELP)

    @property
    def preparation(self) -> Prepare:
        return self.prepare or ("none" if self.paper_exact else "full")


class Grid(Preparing, Encoding):
    """What to try. An axis that is left out takes the default grid's values."""

    features: Many[Name] = option("IS10", FEATURES_HELP)
    n: Many[SubclipCount] | None = option(None, "numbers of sub-clips; 1 is the whole clip")
    overlap: Many[Overlap] | None = option(None, "overlaps between sub-clips, from 0 to under 1")


class Method(Grid):
    """The method's axes. An axis that is left out takes each classifier's own default."""

    classifier: Many[str] | None = option(None, "svm, rf, knn, nb, ridge or joint")
    oracle: Many[str] | None = option(None, "max, cumulative, vote or mean")
    strength: Many[str] | None = option(None, "emotion strength: svr, libsvm, knn, ann, linear, or a product: svr*knn")
    top: Many[Top] | None = option(None, "features to keep from each set, or all")
    selector: Many[str] | None = option(None, "how to rank features: gini, extra-trees or anova")
    weighting: Many[Literal["anova", "none"]] | None = option(
        None, "anova (features count in distances by how well they separate the classes) or none"
    )
    c: Many[Factor] | None = option(None, "inverse of the penalty of svm, ridge and joint")
    gamma: Many[Factor] | None = option(None, "kernel width, in units of 1 / features")
    class_weight: Many[Literal["balanced", "equal"]] | None = option(None, "balanced (by class) or equal (by clip)")
    speaker_norm: bool = option(False, "standardise each speaker's features by that speaker's own clips")


class Augmenting(Settings):
    """Copies of the training clips to learn from as well."""

    augment: Many[Augment] | None = option(
        None, "also train on copies of each clip with any of noise, room, telephone and codec, or all"
    )
    copies: Annotated[Count, Field(le=limits.MOST_COPIES)] | None = option(
        None, f"augmented copies of each clip (default: {USUAL_COPIES})"
    )
    noise_folder: Location | None = option(None, "augment with the noise recordings here, and not generated noise")
    room_folder: Location | None = option(None, "augment with the impulse responses here, and not generated rooms")

    @property
    def augment_kinds(self) -> list[str]:
        """A folder asks for its kind too."""
        named = {*(self.augment or ()), self.noise_folder and "noise", self.room_folder and "room"}
        return [kind for kind in ("noise", "room", "telephone", "codec") if kind in named or "all" in named]

    @property
    def copy_count(self) -> int:
        return self.copies or USUAL_COPIES

    @model_validator(mode="after")
    def _copies_need_a_kind(self) -> Self:
        if self.copies and not self.augment_kinds:
            raise ValueError("--copies counts augmented copies. Say what to add to them, as in --augment noise,room.")
        return self


class StudySettings(Computing, Protocol, CorpusSettings, Encoding, Writing):
    """What to write."""

    out: Location = option(..., "folder for the results")
    store: Location | None = option(None, "feature store (default: store.zarr in the results)")
    repeats: Annotated[Count, Field(le=limits.MOST_REPEATS)] = option(
        1, "times to repeat the cross-validation, with new folds"
    )
    nested: bool = option(False, "estimate by fully nested cross-validation")
    by: Many[Name] | None = option(None, "a table's columns to give results by, as in sex,age")
    learning_curve: bool = option(False, "also train the best candidate on fewer speakers, to see if more would help")


class Inspect(Computing, Protocol, CorpusSettings, Encoding):
    """Describe a corpus, a store or a model."""

    corpus: Sources = option(..., "folders or tables, a store, or a model file")
    features: Many[Name] = option("IS10", "feature sets to estimate time and size for")


class Extract(Computing, Grid, CorpusSettings):
    """Compute features into a store."""

    store: Location = option(..., "feature store to create or add to")


class Search(Augmenting, Method, StudySettings):
    """Cross-validate a grid of candidates and keep the best."""

    baselines: Many[str] | None = option(None, "whole-clip classifiers to show beside the grid: any of compare's")
    test: Sources | None = option(None, "another corpus to score the best model on")


class Compare(StudySettings):
    """Compare feature sets and classifiers on whole clips."""

    features: Many[Name] = option("emobase,IS09,GeMAPS,eGeMAPS", FEATURES_HELP)
    classifier: Many[str] = option(
        "mlp,smo,dt,rf,knn,log,mlr", "mlp, smo, dt, rf, knn, log, mlr, svm, nb, adaboost, stacking or scb"
    )
    base: str | None = option(None, "classifier that the paired t-tests compare with (default: smo, or the first)")
    prepare: Prepare = option("none", PREPARE_HELP)
    usual_folds: ClassVar[int] = 10
    paper_exact: ClassVar[bool] = False

    @property
    def preparation(self) -> Prepare:
        return self.prepare


class Train(Computing, Protocol, Augmenting, Method, CorpusSettings, Writing):
    """Fit one model, and cross-validate it to calibrate its confidence."""

    out: Location = option(..., "model file to write")
    store: Location | None = option(None, "feature store (default: beside the model)")

    @model_validator(mode="after")
    def _one_value_each(self) -> Self:
        for name in Method.model_fields:
            values = getattr(self, name)
            if isinstance(values, list) and len(values) > 1:
                raise ValueError(f"train takes one value for {self.flag(name)}. Use search to try several.")
        return self


class Export(Computing, Grid, CorpusSettings, Writing):
    """Write a corpus's features as a table."""

    store: Location = option(..., "feature store; what it lacks is computed first")
    out: Location = option(..., "table to write: .parquet, .csv or .arff")


class LoadFeatures(Computing, Preparing, Encoding, CorpusSettings):
    """Read a corpus's features into memory. This is a function, and no command."""

    store: Location = option(..., "feature store; what it lacks is computed first")
    features: Many[Name] = option("IS10", FEATURES_HELP)
    n: SubclipCount = option(5, "number of sub-clips; 1 is the whole clip")
    overlap: Overlap = option(0.4, "overlap between sub-clips, from 0 to under 1")
