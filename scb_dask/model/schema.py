"""The schema of model.json, and its mapping to the in-memory classes. `checks.py` validates shapes and ranges.

A field's name is the stored key, and the order of the fields is the stored order: never change either. The field maps
to the attribute of the same name, or to its alias: `sharpness: Number = Field(alias="inverse_temperature")`.
"""

from dataclasses import replace
from itertools import zip_longest
from typing import Annotated, Any, ClassVar, Self

from numpy import ndarray
from pydantic import AfterValidator, BaseModel, ConfigDict

from scb_dask import targets
from scb_dask.features import registry
from scb_dask.features.encoders import tuned_weights
from scb_dask.features.sets import FeatureSet
from scb_dask.learners.predictors import Learned
from scb_dask.method.fitted import Fitted
from scb_dask.method.mix import MixModel
from scb_dask.method.recipe import Recipe
from scb_dask.method.space import Space
from scb_dask.model.adaptation import Adaptation
from scb_dask.model.calibration import Fading
from scb_dask.model.margins import Margins
from scb_dask.model.novelty import Novelty
from scb_dask.model.trained import Calibrated, Model, PerSpeaker, TrainingAudio

# `float` alone would convert 10 to 10.0, and so change the file's bytes.
Number = float | int


class Schema(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", arbitrary_types_allowed=True, defer_build=True)
    object_type: ClassVar[Any]

    def __init_subclass__(cls, object_type: type | None = None, **config: Any) -> None:
        cls.object_type = object_type

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        return cls.model_validate(document, by_alias=False, by_name=True)

    @classmethod
    def from_object(cls, source: object, **values: Any) -> Self:
        """Return the stored form of `source`. `values` has the keys that are not plain attributes of it."""
        names = [field.alias or key for key, field in cls.model_fields.items() if key not in values]
        attributes = {name: getattr(source, name) for name in names}
        return cls.model_validate(attributes | values, strict=False, from_attributes=True, by_name=True)

    def to_object(self, **attributes: Any) -> Any:
        """Return an `object_type` from the fields, converted recursively, and from `attributes`."""
        return self.object_type(**self._convert_fields(), **attributes)

    def _convert_fields(self, *excluded_keys: str) -> dict[str, Any]:
        values = {type(self).model_fields[key].alias or key: value for key, value in self if key not in excluded_keys}
        return {name: value.to_object() if isinstance(value, Schema) else value for name, value in values.items()}


class TargetSchema(Schema, extra="allow"):
    kind: str
    names: list[str]


class FeatureSetSchema(Schema, extra="allow"):
    """`FeatureSet.description`, which stores share. The extra keys are the extractor's settings."""

    name: str
    extractor: str = ""
    source: str
    version: str
    cut_first: bool
    revision: int
    preparation: str = "none"


class RecipeSchema(Schema, object_type=Recipe):
    features: str
    n: int
    overlap: Number
    classifier: str
    oracle: str
    strength: str | None
    top: int | None
    selector: str | None
    weighting: str
    c: Number | None
    gamma: Number | None
    class_weight: str
    speaker_norm: bool
    paper_exact: bool
    seed: int


class SpaceSchema(Schema, object_type=Space):
    columns: list[ndarray]
    bounds: ndarray
    mean: ndarray
    scale: ndarray
    weights: ndarray
    reference: ndarray
    step: float = 0.0


class LearnerSchema(Schema, object_type=Learned):
    kind: str
    # `learners.forms.FORMS` names the keys for each kind.
    arrays: dict[str, ndarray]


class FittedSchema(Schema, extra="ignore"):
    recipe: RecipeSchema
    space: SpaceSchema
    seen: ndarray
    classifier: LearnerSchema
    strengths: list[LearnerSchema]

    def to_object(self, is_numeric: bool = False, **attributes: Any) -> Fitted:
        recipe, strengths = self.recipe.to_object(), [learner.to_object() for learner in self.strengths]
        space = self.space.to_object(kind=recipe.kind)
        return Fitted(recipe, space, self.seen, self.classifier.to_object(), strengths, is_numeric)


class CalibratedSchema(FittedSchema):
    sharpness: Number


class NoveltySchema(Schema, object_type=Novelty):
    mean: ndarray
    scale: ndarray
    components: ndarray
    threshold: Number
    median: Number | None = None


class TrainingAudioSchema(Schema, object_type=TrainingAudio):
    longest: Number
    lead: Number
    trail: Number
    narrowband: bool


class FadingSchema(Schema, object_type=Fading):
    start: Number
    half: Number


class MixSchema(Schema, object_type=MixModel):
    columns: list[ndarray]
    mean: ndarray
    scale: ndarray
    projection: ndarray
    centres: ndarray
    shares: ndarray
    offset_variance: Number
    usual_offset: Number
    usual_variance: Number
    usual_lean: Number


class AdaptationSchema(Schema, object_type=Adaptation):
    classes: list[str]
    # `Adaptation.check` names the keys.
    arrays: dict[str, ndarray]


class MarginsSchema(Schema, object_type=Margins):
    errors: ndarray
    span: ndarray


class PerSpeakerSchema(Schema, object_type=PerSpeaker):
    sharpness: Number
    margins: MarginsSchema | None


def _validate_feature_set(description: dict[str, Any]) -> dict[str, Any]:
    """Return `description` itself, as pydantic would move the extractor's settings to the end."""
    FeatureSetSchema.model_validate(description)
    return description


class ModelSchema(Schema, extra="ignore"):
    """The keys after `format`, `format_version` and `command`. A field has a default if older files lack its key."""

    about: dict[str, Any]
    target: TargetSchema
    shares: ndarray
    sets: list[Annotated[dict[str, Any], AfterValidator(_validate_feature_set)]]
    weights: list[dict[str, ndarray] | None] = []
    feature_names: list[list[str]]
    audio: TrainingAudioSchema
    digests: ndarray
    persons: ndarray
    novelty: NoveltySchema
    fading: FadingSchema | None = None
    plain: CalibratedSchema
    normalised: CalibratedSchema | None
    mix: MixSchema | None = None
    explainer: FittedSchema | None
    adaptation: AdaptationSchema | None = None
    margins: MarginsSchema | None = None
    per_speaker: PerSpeakerSchema | None = None

    @classmethod
    def from_model(cls, model: Model) -> Self:
        plain, normalised = (
            calibrated and CalibratedSchema.from_object(calibrated.fitted, sharpness=calibrated.sharpness)
            for calibrated in (model.plain, model.normalised)
        )
        sets = [feature_set.description for feature_set in model.sets]
        weights = [registry.family(feature_set.family).weights_to_carry(feature_set) for feature_set in model.sets]
        target = model.target.description
        return cls.from_object(model, target=target, sets=sets, weights=weights, plain=plain, normalised=normalised)

    def to_model(self) -> Model:
        sets = [
            replace(FeatureSet.from_description(entry), weights=tuned_weights.if_needed(weights, entry["version"]))
            for entry, weights in zip_longest(self.sets, self.weights)
        ]
        target = targets.from_description(self.target.model_dump())
        plain = Calibrated(self.plain.to_object(target.is_numeric), self.plain.sharpness)
        normalised = Calibrated(self.normalised.to_object(), self.normalised.sharpness) if self.normalised else None
        attributes = self._convert_fields("target", "sets", "weights", "plain", "normalised")
        return Model(target=target, sets=sets, plain=plain, normalised=normalised, **attributes)
