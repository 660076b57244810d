"""Scores on resampled test rows.

A resample is a column of weights: how often each row was drawn. With the metrics written for
weights, a thousand resamples cost a few matrix operations and one sort.
"""

from collections.abc import Callable, Sequence

import numpy as np

_MOST_CELLS = 1_000_000


def bootstrap_scores(
    metric: str, target: np.ndarray, predictions: Sequence[np.ndarray]
) -> np.ndarray:
    """(len(predictions), resamples). Every set of predictions meets the same resamples."""
    random, count = np.random.RandomState(0), len(target)
    resamples = 1000 if count <= 10_000 else 300  # on many rows the intervals are narrow anyway
    step = max(20, _MOST_CELLS // count)
    blocks = []
    for start in range(0, resamples, step):
        draws = random.randint(count, size=(min(step, resamples - start), count))
        weights = np.stack([np.bincount(d, minlength=count) for d in draws], axis=1, dtype=float)
        blocks.append([weighted_scores(metric, target, p, weights) for p in predictions])
    return np.hstack(blocks)


def weighted_scores(
    metric: str, target: np.ndarray, predictions: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """A score for each column of `weights`; NaN where the drawn rows do not define one."""
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = _FORMULAS[metric](target, predictions.astype(float), weights)
    return np.where(np.isfinite(scores), scores, np.nan)


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return values @ weights / len(values)  # a resample has as many rows as the original


def _mean_over_classes(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0)


def _class_counts(target: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    classes = np.arange(proba.shape[1])[:, None]
    actual, predicted = target == classes, proba.argmax(axis=1) == classes
    return [rows @ weights for rows in (actual, predicted, actual & predicted)]


def _balanced_accuracy(target: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> np.ndarray:
    actual, _, hits = _class_counts(target, proba, weights)
    return _mean_over_classes(hits / actual)


def _f1_macro(target: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> np.ndarray:
    actual, predicted, hits = _class_counts(target, proba, weights)
    return _mean_over_classes(2 * hits / (actual + predicted))


def _area_under_roc(is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    negatives = np.flatnonzero(~is_positive)
    negatives = negatives[np.argsort(scores[negatives])]
    below = np.zeros((len(negatives) + 1, weights.shape[1]))
    np.cumsum(weights[negatives], axis=0, out=below[1:])
    left = np.searchsorted(scores[negatives], scores[is_positive], side="left")
    right = np.searchsorted(scores[negatives], scores[is_positive], side="right")
    positives = weights[is_positive]
    ordered = np.einsum("ij,ij->j", positives, below[left] + below[right]) / 2
    return ordered / (positives.sum(axis=0) * below[-1])


def _roc_auc(target: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> np.ndarray:
    classes = [1] if proba.shape[1] == 2 else np.unique(target)
    areas = [_area_under_roc(target == c, proba[:, c], weights) for c in classes]
    return _mean_over_classes(np.array(areas))


def _log_loss(target: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return _mean(-np.log(proba[np.arange(len(target)), target].clip(1e-15, 1)), weights)


def _brier(target: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> np.ndarray:
    losses = np.square(proba - (target[:, None] == np.arange(proba.shape[1]))).sum(axis=1)
    return _mean(losses / 2 if proba.shape[1] == 2 else losses, weights)


def _r2(target: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    centred = target - target.mean()
    variance = _mean(np.square(centred), weights) - np.square(_mean(centred, weights))
    variance[variance < 1e-12 * np.var(target)] = np.nan
    return 1 - _mean(np.square(values - target), weights) / variance


_FORMULAS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]] = {
    "accuracy": lambda target, proba, weights: _mean(proba.argmax(axis=1) == target, weights),
    "balanced_accuracy": _balanced_accuracy,
    "f1_macro": _f1_macro,
    "roc_auc": _roc_auc,
    "log_loss": _log_loss,
    "brier": _brier,
    "rmse": lambda target, values, weights: np.sqrt(_mean(np.square(values - target), weights)),
    "mae": lambda target, values, weights: _mean(np.abs(values - target), weights),
    "r2": _r2,
}
