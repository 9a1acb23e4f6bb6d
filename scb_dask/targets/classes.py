"""One class for each clip, from the corpus table's labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from scb_dask.errors import ScbError, some_of
from scb_dask.targets import intervals, metrics
from scb_dask.targets.intervals import Bounds, Jackknife
from scb_dask.targets.protocol import RATINGS, Ordering, described_names
from scb_dask.targets.raters import vote_counts

# Up to this many labels are taken for classes, however few clips each has.
FEW_CLASSES = 20


@dataclass(frozen=True)
class Classes:
    """A clip's label is encoded as its position among `names`."""

    names: tuple[str, ...]
    kind: ClassVar[str] = "classes"
    is_numeric: ClassVar[bool] = False
    criterion: ClassVar[str] = "uar"

    @classmethod
    def from_table(cls, clips: pd.DataFrame, in_order: Ordering) -> Self:
        names = in_order(set(clips["label"].unique()) - {""})
        if len(names) < 2:
            raise ScbError(f"Training needs two labels, and the usable clips have only: {some_of(names) or 'none'}.")
        if len(names) > max(len(clips) / 2, FEW_CLASSES):
            raise ScbError(
                f"Most clips have a label of their own ({some_of(names, 3)}), so these are not classes. "
                "Pick a column of categories with --label-column."
            )
        return cls(tuple(names))

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        return cls(described_names(description, "classes", least=2))

    @property
    def description(self) -> dict[str, Any]:
        return {"kind": self.kind, "names": self.outputs}

    @property
    def outputs(self) -> list[str]:
        return list(self.names)

    @property
    def stratum_count(self) -> int:
        return len(self.names)

    def covers(self, clips: pd.DataFrame) -> pd.Series:
        return clips["label"].isin(self.names)

    def encode(self, clips: pd.DataFrame) -> np.ndarray:
        return pd.Index(self.names).get_indexer(pd.Index(clips["label"]))

    def wanted_scores(self, clips: pd.DataFrame) -> np.ndarray:
        """1 for the clip's class or, where it has several raters, each class's share of their votes."""
        if RATINGS + "label" not in clips:
            return np.eye(len(self.names))[self.encode(clips)]
        counts = vote_counts(clips[RATINGS + "label"], self.names)
        return counts / counts.sum(axis=1, keepdims=True)

    def columns(self, scores: np.ndarray) -> dict[str, Any]:
        by_class = {f"score_{name}": column for name, column in zip(self.names, scores.T, strict=True)}
        return {"predicted": self.decode(self.decide(scores))} | by_class

    def decode(self, labels: np.ndarray) -> pd.api.extensions.ExtensionArray:
        return pd.array(self.outputs, "str").take(labels)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        # By spelling, so that a seed's folds do not depend on the order in which classes are shown.
        return np.argsort(np.argsort(self.names))[labels]

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return scores.argmax(axis=-1)

    def merit(self, labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return (predicted == labels)[..., None]

    def rates(self, sums: np.ndarray, totals: np.ndarray) -> dict[str, np.ndarray]:
        """A class with no clips is left out of the UAR, and has no recall."""
        hits = sums[..., 0]
        recalls = _compute_recalls(sums, totals)["recall"]
        found = {
            "accuracy": hits.sum(axis=-1) / np.maximum(totals.sum(axis=-1), 1e-12),
            "uar": recalls.sum(axis=-1) / np.maximum((totals > 0).sum(axis=-1), 1),
        }
        for measure, stratum in self._named_recalls.items():
            found[measure] = np.where(totals[..., stratum] > 0, recalls[..., stratum], np.nan)
        return found

    def compute_bounds(self, jackknife: Jackknife) -> dict[str, Bounds]:
        """Korn-Graubard intervals. The UAR's also contains the one that MOVER combines from the classes' recalls.

        The first allows for errors that a speaker's classes have in common. The second allows for a rare class whose
        few clips are all right or all wrong, which resampling takes for certainty.
        """
        stratum_sizes = jackknife.group_counts[:, 0]
        strata = np.flatnonzero(stratum_sizes.any(axis=0))
        by_recall = Jackknife(
            _compute_recalls,
            jackknife.group_sums[:, :, strata],
            stratum_sizes[:, None, strata],
            jackknife.variance_inflation,
        )
        recall_bounds = _bound_proportion(by_recall, "recall", stratum_sizes[:, strata])
        bounds = {name: _bound_proportion(jackknife, name, jackknife.group_sizes) for name in ("accuracy", "uar")}
        bounds["uar"] = bounds["uar"].enclose(intervals.combine_mover(by_recall.estimates["recall"], recall_bounds))
        limits = np.full((2, len(recall_bounds.low), self.stratum_count), np.nan)
        limits[..., strata] = recall_bounds
        return bounds | {measure: Bounds(*limits[..., stratum]) for measure, stratum in self._named_recalls.items()}

    def compute_gain_bounds(self, jackknife: Jackknife, squared_differences: np.ndarray, level: float) -> Bounds:
        """The jackknife's interval, widened to the one that MOVER combines from Bonett-Price intervals by class."""
        class_sizes = jackknife.group_counts.sum(axis=0)[0]
        strata = np.flatnonzero(class_sizes)
        hits, sizes = jackknife.group_sums.sum(axis=0)[:, strata, 0], class_sizes[strata]
        differences = (hits[0] - hits[1]) / sizes
        discordance, effective_sizes = squared_differences[strata, 0] / sizes, sizes / jackknife.variance_inflation
        by_class = intervals.compute_bonett_price(differences, discordance, effective_sizes, level)
        bounds = jackknife.compute_difference_bounds(self.criterion, level)
        return Bounds(*np.clip(bounds.enclose(intervals.combine_mover(differences, by_class)), -1, 1))

    @property
    def _named_recalls(self) -> dict[str, int]:
        """The stratum of each of two classes, by its measure. One class's sensitivity is the other's specificity."""
        if len(self.names) != 2:
            return {}
        strata = self.strata(np.arange(2)).tolist()
        return {f"sensitivity[{name}]": stratum for name, stratum in zip(self.names, strata, strict=True)}

    def tested(self, merit: np.ndarray) -> np.ndarray:
        return merit[..., 0]

    def metrics(self, labels: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
        counts = self.confusion(labels, predicted)
        strata = np.argsort(self.strata(np.arange(len(self.names))))
        rates = self.rates(counts.diagonal()[strata, None], counts.sum(axis=1)[strata])
        return metrics.headline(counts) | {measure: float(rates[measure]) for measure in self._named_recalls}

    def further_metrics(self, labels: np.ndarray, scores: np.ndarray) -> dict[str, float]:
        return metrics.detailed(labels, scores, self.names)

    def confusion(self, labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return metrics.confusion(labels, predicted, len(self.names))


def _compute_recalls(sums: np.ndarray, totals: np.ndarray) -> dict[str, np.ndarray]:
    """Return `recall` by (..., stratum). It is 0 for a class with no clips."""
    return {"recall": sums[..., 0] / np.maximum(totals, 1e-12)}


def _bound_proportion(jackknife: Jackknife, measure: str, group_sizes: np.ndarray) -> Bounds:
    variance = intervals.compute_jackknife_variance(jackknife.replicates[measure])
    return intervals.compute_korn_graubard(
        jackknife.estimates[measure], variance, group_sizes, jackknife.variance_inflation
    )
