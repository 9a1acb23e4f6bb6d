"""The stored keys, as literals: a rename that leaks into a stored format fails here.

A deliberate change to these literals is a format change, and needs a migration of existing data.
"""

import json
import zipfile
from dataclasses import dataclass, fields, is_dataclass, replace
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet
import pytest
from answer_helpers import LOG, MODEL, PageClient, draw_sample, fill_true_labels, run_adapt
from pydantic import Field

import scb_dask
from scb_dask.audio.augment import Augmentation
from scb_dask.corpus.synthetic import write_corpus
from scb_dask.features.sets import FeatureSet
from scb_dask.learners.forms import FORMS
from scb_dask.method.mix import MixModel
from scb_dask.model import schema
from scb_dask.model.calibration import Fading
from scb_dask.model.file import read_model, save_model
from scb_dask.model.margins import Margins
from scb_dask.model.trained import PerSpeaker

RECIPE_KEYS = (
    "features n overlap classifier oracle strength top selector weighting c gamma class_weight speaker_norm "
    "paper_exact seed"
)
MIX_KEYS = "columns mean scale projection centres shares offset_variance usual_offset usual_variance usual_lean"


def join_keys(mapping):
    return " ".join(mapping)


def read_json(path):
    return json.loads(path.read_text())


def read_model_document(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"))


@pytest.fixture(scope="module")
def directory(tmp_path_factory, on):
    """A labeling run with a store, an annotation log and an adapted run."""
    directory = tmp_path_factory.mktemp("stored-schemas")
    table = write_corpus(directory / "audio", range(1), 5)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        patch.setenv("XDG_STATE_HOME", str(directory / "state"))
        scb_dask.label(MODEL, table, "labels.csv", store="store.zarr", **on)
        draw_sample(count=20)
        PageClient().post_answer(0, "anger")
        fill_true_labels()
        run_adapt()
    return directory


@pytest.fixture(scope="module")
def feature_group(directory):
    """The name has a hash of the feature set's description, and so of the openSMILE version."""
    (group,) = (directory / "store.zarr").glob("GeMAPSv01b-*")
    return group


def test_store_root_has_pinned_attributes(directory):
    attributes = read_json(directory / "store.zarr/zarr.json")["attributes"]
    assert attributes.keys() == {"format", "format_version", "created_with", "silero_row_count", "seal"}
    assert (attributes["format"], attributes["format_version"]) == ("scb-dask store", 2)


def test_store_has_pinned_arrays_and_types(directory):
    nodes = {path.parent.name: read_json(path) for path in directory.glob("store.zarr/*/zarr.json")}
    assert {name: node["data_type"] for name, node in nodes.items() if node["node_type"] == "array"} == {
        **dict.fromkeys(["uri", "speaker", "content", "key", "notes"], "string"),
        **dict.fromkeys(["start", "end", "seconds"], "float64"),
        **dict.fromkeys(["cut", "replaced", "speechless"], "bool"),
        **dict.fromkeys(["channel", "track"], "int16"),
        **dict.fromkeys(["source_rate", "lead", "trail"], "int32"),
        "digest": "int64",
    }


def test_feature_group_has_pinned_attributes(feature_group):
    attributes = read_json(feature_group / "zarr.json")["attributes"]
    assert attributes.keys() == {"name", "extractor", "source", "version", "cut_first", "revision"}


def test_feature_group_has_pinned_arrays(feature_group):
    arrays = {path.parent.name: read_json(path) for path in feature_group.glob("*/zarr.json")}
    layout = {name: (array["data_type"], array["dimension_names"]) for name, array in arrays.items()}
    assert layout == {
        "feature": ("string", ["feature"]),
        "n1_overlap0.0": ("float32", ["clip", "subclip_of_1", "feature"]),
        "n1_overlap0.0_status": ("uint8", ["clip"]),
        "n2_overlap0.5": ("float32", ["clip", "subclip_of_2", "feature"]),
        "n2_overlap0.5_status": ("uint8", ["clip"]),
    }
    assert arrays["n2_overlap0.5"]["attributes"] == {"cell": {"n": 2, "overlap": 0.5}}


def test_status_array_has_pinned_codes(feature_group):
    meanings = read_json(feature_group / "n2_overlap0.5_status/zarr.json")["attributes"]["meanings"]
    assert "|".join(meanings) == (
        "pending|done|silent|too short|too long|invalid samples|no audio track|empty file|not audio|corrupt|missing|"
        "unreadable|crashed its worker|no such channel|starts past the end|invalid features|no speech|no such track|"
        "end not after start|no header: convert to WAV"
    )


def test_augmented_feature_set_has_pinned_description_and_group_key():
    augmentation = Augmentation(("noise",), 3, 2, "abc", "1")
    feature_set = FeatureSet("IS09", "opensmile", "IS09", "2.6.0", "{}", False, 1, None, "full", augmentation)
    assert feature_set.description == {
        "name": "IS09",
        "extractor": "opensmile",
        "source": "IS09",
        "version": "2.6.0",
        "cut_first": False,
        "revision": 1,
        "preparation": "full",
        "augmentation": {"kinds": ["noise"], "seed": 3, "copy": 2, "sounds": "abc", "version": "1"},
    }
    assert feature_set.key == "b931f577c7179d8e33b3"


@pytest.mark.parametrize("run_name", ["labels.csv.run", "adapted.csv.run"])
def test_run_json_has_pinned_keys(directory, run_name):
    assert join_keys(read_json(directory / run_name / "run.json")) == (
        "format_version classes by has_tracks model model_checksum min_confidence merge_labels keep_labels embeddings "
        "source location recording_hashes"
    )


def test_segment_table_has_pinned_columns_and_types(directory):
    columns = pyarrow.parquet.read_schema(directory / "labels.csv.run/segments.parquet")
    text_columns = ["file", "label", "status", "note", "speaker", "normalisation", "id", "clip_id", "uri"]
    assert {column.name: str(column.type) for column in columns} == {
        **dict.fromkeys([*text_columns, "embedding_file", "by:label"], "large_string"),
        **dict.fromkeys(["start", "end", "confidence", "p:anger", "p:happiness", "p:neutral", "p:sadness"], "double"),
        **dict.fromkeys(["unadapted:0", "unadapted:1", "unadapted:2", "unadapted:3"], "float"),
        **dict.fromkeys(["channel", "track"], "int16"),
        "unfamiliar": "bool",
        "embedding_row": "int32",
        "digest": "int64",
    }


def test_annotation_log_has_pinned_draw_keys(directory):
    record = json.loads((directory / LOG).read_text().splitlines()[0])
    assert join_keys(record) == "format_version time annotator revision type creates_table rows"
    assert (record["type"], join_keys(record["rows"][0])) == ("draw", "file start end label labels ticket")


def test_annotation_log_has_pinned_answer_keys(directory):
    records = [json.loads(line) for line in (directory / LOG).read_text().splitlines()[1:]]
    assert {(record["type"], record["source"]) for record in records} == {("answer", "page"), ("answer", "table")}
    for record in records:
        assert join_keys(record) == "format_version time annotator revision type label source base segment"
        assert join_keys(record["segment"]) == "file start end channel track digest clip_id ticket"


def test_adapted_model_has_pinned_keys(directory):
    document = read_model_document(directory / "adapted.csv.run/model.scb")
    assert join_keys(document) == (
        "format format_version command about target shares sets weights feature_names audio digests persons novelty "
        "fading plain normalised mix explainer adaptation margins per_speaker"
    )
    assert join_keys(document["target"]) == "kind names"
    assert join_keys(document["audio"]) == "longest lead trail narrowband"
    assert join_keys(document["novelty"]) == "mean scale components threshold median"
    assert join_keys(document["plain"]) == "recipe space seen classifier strengths sharpness"
    assert join_keys(document["plain"]["recipe"]) == RECIPE_KEYS
    assert join_keys(document["plain"]["space"]) == "columns bounds mean scale weights reference step"
    assert join_keys(document["plain"]["classifier"]) == "kind arrays"
    assert join_keys(document["adaptation"]) == "classes arrays"
    assert join_keys(document["adaptation"]["arrays"]) == (
        "weights offsets sharpness heard_embeddings heard_probabilities heard_classes grouping"
    )


def test_optional_model_parts_have_pinned_keys(tmp_path):
    array = np.zeros(1)
    margins, mix = Margins(array, array), MixModel([array], *[array] * 5, 1.0, 1.0, 1.0, 1.0)
    parts = {"margins": margins, "per_speaker": PerSpeaker(1.0, margins), "mix": mix, "fading": Fading(1.0, 2.0)}
    save_model(replace(read_model(str(MODEL)), **parts), str(tmp_path / "model.scb"), "train")
    document = read_model_document(tmp_path / "model.scb")
    assert {key: join_keys(document[key]) for key in parts} == {
        "margins": "errors span",
        "per_speaker": "sharpness margins",
        "mix": MIX_KEYS,
        "fading": "start half",
    }


def test_learners_have_pinned_array_keys():
    assert {kind: join_keys(sorted(forms)) for kind, forms in FORMS.items()} == {
        "kernel": "gamma intercept weights",
        "pairwise": "gamma intercept pairs weights",
        "neighbours": "by_rank targets",
        "bayes": "means priors variances",
        "forest": "children features roots thresholds values",
        "forest_of_numbers": "children features roots thresholds values",
        "neighbours_mean": "targets",
        "linear": "intercept weights",
        "networks": "hidden hidden_bias intercept weights",
    }


def test_schemas_map_every_attribute():
    """An attribute that has a default and no field would be lost on saving."""
    schema_types = [value for value in vars(schema).values() if getattr(value, "object_type", None)]
    assert len(schema_types) >= 10
    for schema_type in schema_types:
        object_type = schema_type.object_type
        attributes = {field.name for field in fields(object_type)} if is_dataclass(object_type) else object_type._fields
        mapped_attributes = {field.alias or key for key, field in schema_type.model_fields.items()}
        # A space's kind comes from the recipe.
        assert set(attributes) - mapped_attributes == ({"kind"} if schema_type is schema.SpaceSchema else set())


def test_alias_keeps_stored_key_of_renamed_attribute():
    @dataclass
    class Calibration:
        inverse_temperature: float

    class CalibrationSchema(schema.Schema, object_type=Calibration):
        sharpness: float = Field(alias="inverse_temperature")

    class ParentSchema(schema.Schema, object_type=SimpleNamespace):
        per_speaker: CalibrationSchema = Field(alias="speaker_calibration")

    source = SimpleNamespace(speaker_calibration=Calibration(2.0))
    document = ParentSchema.from_object(source).model_dump()
    assert document == {"per_speaker": {"sharpness": 2.0}}
    assert ParentSchema.from_document(document).to_object() == source
