"""The kinds of model, and what each name that `--classifier` takes stands for."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from scb_dask.method.blocks import subclips_of

type Axes = Mapping[str, Sequence[Any]]

PAPER_STRENGTH = "svr*knn"


class Kind(NamedTuple):
    """How a model sees a clip."""

    name: str
    # From one feature set's block to the parts of the learner's rows. The parts' kernels are averaged.
    parts: Callable[[np.ndarray], list[np.ndarray]]
    # From N to the rows that one clip becomes.
    rows_per_clip: Callable[[int], int]
    # Whether an oracle turns the rows' scores into the clip's.
    has_oracle: bool
    # The N that `train` takes where none is given.
    usual_n: int
    # For a kind that judges no single sub-clip: the axes of a second model, which gives the evidence.
    explainer: Mapping[str, Any] | None = None


def _each_subclip(block: np.ndarray) -> list[np.ndarray]:
    return [subclips_of(block).reshape(-1, block.shape[2])]


def _whole_then_subclips(block: np.ndarray) -> list[np.ndarray]:
    if block.shape[1] == 1:
        return [block[:, 0]]
    return [block[:, 0], block[:, 1:].reshape(len(block), -1)]


def _one_for_each_subclip(n: int) -> int:
    return n


def _one(n: int) -> int:
    return 1


SUBCLIPS = Kind("subclips", _each_subclip, rows_per_clip=_one_for_each_subclip, has_oracle=True, usual_n=5)
JOINT = Kind(
    "joint",
    _whole_then_subclips,
    rows_per_clip=_one,
    has_oracle=False,
    usual_n=3,
    explainer={"classifier": "ridge", "oracle": "mean"},
)


class Classifier(NamedTuple):
    kind: Kind
    # Its name in learners.classifiers.LEARNERS, which is not imported here because labeling needs no scikit-learn.
    learner: str
    # Values for the axes that a user leaves out. `train` takes the first of each.
    defaults: Axes
    # The classifier that gives the same model at N = 1.
    twin_on_whole_clips: str | None = None


PAPER_AXES: Axes = {
    "oracle": ("max", "cumulative", "vote"),
    "strength": (PAPER_STRENGTH,),
    "top": (350,),
    "selector": ("gini",),
    "weighting": ("none",),
    "c": (10.0,),
    "gamma": (1.0,),
    "class_weight": ("equal",),
}
RIDGE_AXES: Axes = {
    **PAPER_AXES,
    "oracle": ("mean",),
    "top": ("all", 700),
    "weighting": ("anova",),
    "c": (30.0, 10.0),
    "gamma": (0.3, 0.6),
    "class_weight": ("balanced",),
}
CLASSIFIERS = {
    "svm": Classifier(SUBCLIPS, "svm", PAPER_AXES),
    "rf": Classifier(SUBCLIPS, "rf", PAPER_AXES),
    "knn": Classifier(SUBCLIPS, "knn", PAPER_AXES),
    "nb": Classifier(SUBCLIPS, "nb", PAPER_AXES),
    "ridge": Classifier(SUBCLIPS, "ridge", RIDGE_AXES),
    "joint": Classifier(JOINT, "ridge", RIDGE_AXES, twin_on_whole_clips="ridge"),
}
