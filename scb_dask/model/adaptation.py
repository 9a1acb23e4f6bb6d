"""What listeners' answers add to a model: a second stage, on its probabilities and a compact form of its features."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from scb_dask import limits
from scb_dask.learners.forms import Form, check_arrays, indices, require
from scb_dask.learners.predictors import softmax
from scb_dask.method.blocks import Blocks

if TYPE_CHECKING:
    from scb_dask.model.trained import Model

WIDEST_EMBEDDING = 2048
# An embedding counts standard deviations in such steps, so that a byte holds each of its values exactly.
STEPS = 16
# Away from its training data, a model that is surer than this is no more often right.
LEAST_PROBABILITY = 1e-3

FORMS = {
    # Which of the target's classes make up each class. One that only listeners gave has none.
    "grouping": Form(("output", "class"), least=0, most=1),
    "sharpness": Form(()),
    "offsets": Form(("class",)),
    "weights": Form(("embedding", "class")),
    # The answers, from which a later `adapt` learns again.
    "heard_embeddings": Form(("answer", "embedding"), ("int8",)),
    "heard_probabilities": Form(("answer", "output"), least=0, most=1),
}


def embedding_width(model: Model) -> int:
    return min(len(model.novelty.mean), WIDEST_EMBEDDING)


def embed(model: Model, selected: Blocks) -> np.ndarray:
    """Each clip's standardised whole-clip features or, where there are too many, an even choice of them."""
    rows = (np.hstack([block[:, 0] for block in selected]) - model.novelty.mean) / model.novelty.scale
    chosen = np.linspace(0, rows.shape[1] - 1, embedding_width(model)).round().astype(int)
    return from_bytes(as_bytes(rows.take(chosen, axis=1)))


def as_bytes(embeddings: np.ndarray) -> np.ndarray:
    return np.rint(embeddings.astype(np.float64) * STEPS).clip(-127, 127).astype(np.int8)


def from_bytes(kept: np.ndarray) -> np.ndarray:
    return kept.astype(np.float32) / STEPS


def opinion(probabilities: np.ndarray, grouping: np.ndarray) -> np.ndarray:
    """The model's log-probability of each class, less their mean. Of a class that it does not know, it has none."""
    is_known = grouping.any(axis=0)
    # A run keeps them in single precision, and the saved model must give the same labels from audio.
    grouped = probabilities.astype(np.float32) @ grouping.astype(np.float64) + np.finfo(np.float32).tiny
    logs = np.log(grouped / grouped.sum(axis=1, keepdims=True) + LEAST_PROBABILITY)
    return np.where(is_known, logs - logs[:, is_known].mean(axis=1, keepdims=True), 0)


@dataclass(eq=False)
class Adaptation:
    # Those of the run that was adapted, after any merging and leaving out, and then the listeners' own.
    classes: list[str]
    arrays: dict[str, np.ndarray]

    def __call__(self, probabilities: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
        """From the unadapted model's probabilities to those of `classes`."""
        arrays = self.arrays
        learned = embeddings.astype(np.float64) @ arrays["weights"] + arrays["offsets"]
        return softmax(arrays["sharpness"] * opinion(probabilities, arrays["grouping"]) + learned)

    def check(self, model: Model) -> None:
        """Raises ValueError unless the arrays fit the model."""
        classes = self.classes
        are_names = isinstance(classes, list) and all(isinstance(name, str) and name for name in classes)
        require(are_names and 2 <= len(set(classes)) == len(classes) <= limits.MOST_CLASSES, "'classes' are no names")
        lengths = {"class": len(classes), "output": len(model.target.outputs), "embedding": embedding_width(model)}
        check_arrays(self.arrays, FORMS | {"heard_classes": indices("answer", most=len(classes) - 1)}, lengths)
        require(self.arrays["grouping"].any(), "'grouping' is empty")
