"""What each predictor's arrays must be like, so that those from a file are checked before they are used.

Every check raises ValueError.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from scb_dask.learners.distances import NEIGHBOURS
from scb_dask.learners.predictors import TREES, Learned

# Within single precision, so that no product of a few values overflows in double precision.
LARGEST = float(np.finfo(np.float32).max)
LEAST_POSITIVE = 1 / LARGEST


class Form(NamedTuple):
    # A length, or a name that stands for the same length wherever it occurs.
    shape: tuple[int | str, ...]
    types: tuple[str, ...] = ("float32", "float64")
    least: float = -LARGEST
    most: float = LARGEST


def indices(*shape: int | str, least: int = 0, most: float = LARGEST) -> Form:
    return Form(shape, ("int32", "int64"), least, most)


def require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def check_arrays(arrays: Mapping[str, object], forms: Mapping[str, Form], lengths: Mapping[str, int]) -> None:
    """`lengths` are those of the named dimensions that are known already."""
    found = dict(lengths)
    for name, form in forms.items():
        array = arrays[name]
        if not isinstance(array, np.ndarray) or array.dtype.name not in form.types:
            raise ValueError(f"'{name}' is not an array of {' or '.join(form.types)}")
        require(array.ndim == len(form.shape), f"'{name}' has the wrong shape")
        for dimension, length in zip(form.shape, array.shape, strict=True):
            expected = found.setdefault(dimension, length) if isinstance(dimension, str) else dimension
            require(length == expected, f"'{name}' has the wrong shape")
        # NaN fails both comparisons.
        is_in_range = array.size == 0 or form.least <= array.min().item() <= array.max().item() <= form.most
        require(is_in_range, f"'{name}' has a value out of range")


GAMMA = Form((), least=np.finfo(float).smallest_subnormal, most=np.finfo(float).max)
NODES = {
    "roots": indices(TREES),
    "children": indices("node", 2, least=-1),
    "features": indices("node", least=-2),
    "thresholds": Form(("node",)),
}
FORMS = {
    "kernel": {"gamma": GAMMA, "weights": Form(("reference", "class")), "intercept": Form(("class",))},
    "pairwise": {
        "pairs": indices("pair", 2),
        "gamma": GAMMA,
        "weights": Form(("reference", "pair")),
        "intercept": Form(("pair",)),
    },
    "neighbours": {
        "targets": Form(("reference", "class"), least=0),
        "by_rank": Form((NEIGHBOURS,), least=1, most=2),
    },
    "bayes": {
        "means": Form(("class", "column")),
        "variances": Form(("class", "column"), least=LEAST_POSITIVE),
        "priors": Form(("class",), least=LEAST_POSITIVE, most=1),
    },
    "forest": NODES | {"values": Form(("node", "class"), least=0, most=1)},
    "forest_of_numbers": NODES | {"values": Form(("node", "class"))},
    "neighbours_mean": {"targets": Form(("reference", "class"))},
    "linear": {"weights": Form(("column", "class")), "intercept": Form(("class",))},
    "networks": {
        "hidden": Form(("class", "column", "unit")),
        "hidden_bias": Form(("class", "unit")),
        "weights": Form(("class", "unit", 1)),
        "intercept": Form(("class", 1)),
    },
}


def check_learned(model: Learned, reference_rows: int, columns: int, classes: int) -> None:
    arrays = model.arrays
    require(model.kind in FORMS and arrays.keys() == FORMS[model.kind].keys(), "a learner is of no known kind")
    check_arrays(arrays, FORMS[model.kind], {"reference": reference_rows, "column": columns, "class": classes})
    if model.kind == "pairwise":
        require(np.array_equal(arrays["pairs"], list(combinations(range(classes), 2))), "'pairs' are not the classes'")
    elif model.kind == "neighbours":
        require((np.count_nonzero(arrays["targets"], axis=1) == 1).all(), "a neighbour does not have one class")
    elif model.kind in ("forest", "forest_of_numbers"):
        _check_forest(arrays["roots"], arrays["children"], arrays["features"], columns)


def _check_forest(roots: np.ndarray, children: np.ndarray, features: np.ndarray, columns: int) -> None:
    splits = np.flatnonzero((children != -1).any(axis=1))
    reached = np.sort(np.concatenate([roots, children[splits].ravel()]))
    is_each_reached_once = np.array_equal(reached, np.arange(len(children)))
    require(is_each_reached_once and (children[splits] > splits[:, None]).all(), "a forest's nodes do not form trees")
    require(((features[splits] >= 0) & (features[splits] < columns)).all(), "a tree reads a column that is not there")
