"""Scores of predicted classes."""

from collections.abc import Sequence

import numpy as np

CALIBRATION_BINS = 10
# Of every interval in a study.
LEVEL = 0.95


def confusion(labels: np.ndarray, predicted: np.ndarray, class_count: int) -> np.ndarray:
    """Counts by (true class, predicted class). `predicted` may have a row for each repeat."""
    pairs = (labels * class_count + predicted).ravel()
    return np.bincount(pairs, minlength=class_count**2).reshape(class_count, class_count)


def f_scores(counts: np.ndarray) -> np.ndarray:
    return 2 * counts.diagonal() / np.maximum(counts.sum(axis=0) + counts.sum(axis=1), 1)


def headline(counts: np.ndarray) -> dict[str, float]:
    """Averages are over the classes that have clips."""
    present = counts.sum(axis=1) > 0
    return {
        "accuracy": float(counts.trace() / counts.sum()),
        "uar": float((counts.diagonal()[present] / counts.sum(axis=1)[present]).mean()),
        "macro_f1": float(f_scores(counts)[present].mean()),
    }


def detailed(labels: np.ndarray, scores: np.ndarray, classes: Sequence[str]) -> dict[str, float]:
    """The comparison paper's further measures. Weighted ones weigh each class by its number of clips."""
    from sklearn.metrics import average_precision_score, cohen_kappa_score, matthews_corrcoef, roc_auc_score

    labels, scores = np.broadcast_to(labels, scores.shape[:-1]).ravel(), scores.reshape(-1, len(classes)).clip(0)
    shares = scores / scores.sum(axis=1, keepdims=True)
    predicted, truth = shares.argmax(axis=1), np.eye(len(classes))[labels]
    counts, weights = confusion(labels, predicted, len(classes)), truth.mean(axis=0)
    # The tiny lead that settles a tie is no evidence, and must not order the clips.
    ranked = truth[:, weights > 0], shares[:, weights > 0].round(3)
    has_two = (weights > 0).sum() > 1
    return {
        "precision_weighted": float(weights @ (counts.diagonal() / np.maximum(counts.sum(axis=0), 1))),
        "recall_weighted": float(weights @ (counts.diagonal() / np.maximum(counts.sum(axis=1), 1))),
        "f1_weighted": float(weights @ f_scores(counts)),
        "auc_weighted": float(roc_auc_score(*ranked, average="weighted")) if has_two else np.nan,
        "auprc_weighted": float(average_precision_score(*ranked, average="weighted")) if has_two else np.nan,
        "mcc": float(matthews_corrcoef(labels, predicted)) if has_two else np.nan,
        "kappa": float(cohen_kappa_score(labels, predicted)) if has_two else np.nan,
        "rmse": float(np.sqrt(((shares - truth) ** 2).mean())),
    } | {f"f1[{name}]": float(score) for name, score in zip(classes, f_scores(counts), strict=True)}


def calibration(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """The expected calibration error, over bins of equal count, and the log loss."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    bins = np.array_split(np.argsort(confidence, kind="stable"), CALIBRATION_BINS)
    return {
        "calibration_error": float(sum(abs((confidence - right)[clips].sum()) for clips in bins) / len(labels)),
        "log_loss": float(-np.log(probabilities[np.arange(len(labels)), labels].clip(1e-12)).mean()),
    }
