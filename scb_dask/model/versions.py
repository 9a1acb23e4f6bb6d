"""Migrate the JSON document of an earlier model file to the current schema."""

from functools import cache, partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field, conlist, create_model

from scb_dask.learners.forms import require
from scb_dask.model.schema import Number, RecipeSchema, Schema

FORMAT = "scb-dask model"
FORMAT_VERSION = 2


def migrate_sensitivity(document: dict[str, Any]) -> dict[str, Any]:
    """Return the document with `sensitivity[CLASS]` for both classes, where `about` names a `positive` class."""
    about = dict(document["about"])
    if (positive := about.pop("positive", None)) is None:
        return document
    (negative,) = set(document["target"]["names"]) - {positive}
    renamed = {
        old + ending: f"sensitivity[{name}]{ending}"
        for old, name in (("sensitivity", positive), ("specificity", negative))
        for ending in ("", "_low", "_high", "_interval")
    }
    for part in "best", "estimate":
        about[part] = about[part] and {renamed.get(key, key): value for key, value in about[part].items()}
    return document | {"about": about}


def migrate_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """Return the document in format 2. Format 1 has no checksum, so its redundant values must agree."""
    _build_format_1_schema().from_document(document)
    require(document["classes"] == sorted(document["classes"]), "'classes' are not in order")
    recipe, best = (document["normalised"] or document["plain"])["recipe"], document["about"]["best"]
    for axis in "features", "n", "classifier", "oracle", "speaker_norm", "paper_exact":
        require(recipe[axis] == best[axis], f"'{axis}' has two values")
    require(np.isclose(recipe["overlap"], best["overlap"]), "'overlap' has two values")
    require(all(entry["cut_first"] == recipe["paper_exact"] for entry in document["sets"]), "'cut_first' is wrong")
    for fitted in filter(None, [document["plain"], document["normalised"], document["explainer"]]):
        is_joint = fitted["recipe"]["classifier"] == "joint"
        require(fitted["space"]["joint"] is is_joint, "'joint' does not fit the classifier")
        del fitted["space"]["joint"]
    return document | {"target": {"kind": "classes", "names": document["classes"]}, "persons": np.empty(0, np.uint64)}


@cache
def _build_format_1_schema() -> type[Schema]:
    """Return the schema of the keys that `ModelSchema` does not validate. Loading a current file does not build it."""
    define: Any = partial(create_model, "Format1", __base__=Schema, __cls_kwargs__={"extra": "ignore"})
    interval = Annotated[list[Number | None], Field(min_length=2, max_length=2)]
    best = define(__base__=RecipeSchema, top=str, seed=(int, 0), accuracy=Number)
    estimate = define(accuracy=Number, uar=Number, accuracy_interval=interval, uar_interval=interval, rough=bool)
    protocol = define(scheme=str, repeats=int, group_by=str, groups=int, meaning=str)
    versions = define(**{"scb-dask": str})
    about = define(clips=int, speakers=int, best=best, estimate=estimate | None, protocol=protocol, versions=versions)
    return define(about=about, sets=conlist(define(layer=int | None)))
