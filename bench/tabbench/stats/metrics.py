"""Every metric with its direction: the one scorer for early stopping, tuning and results.

Targets are class indices or values. Predictions are (rows, classes) probabilities or values.
A score that the rows leave undefined, such as ROC AUC on a single class, is NaN.

A formula's weights are None, (rows,), or (rows, resamples) for a score on each resample. A
resample is how often each row was drawn, so a thousand cost a few matrix products and one sort.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tabbench.errors import InputError, suggest

Task = Literal["binary", "multiclass", "regression"]
Weights = np.ndarray | None


@dataclass(frozen=True)
class Metric:
    name: str
    formula: Callable[[np.ndarray, np.ndarray, Weights], np.ndarray]
    higher_is_better: bool
    for_regression: bool = False

    def __call__(
        self, target: np.ndarray, predictions: np.ndarray, weights: Weights = None
    ) -> float:
        return float(self.scores(target, predictions, weights))

    @np.errstate(divide="ignore", invalid="ignore")
    def scores(self, target: np.ndarray, predictions: np.ndarray, weights: Weights) -> np.ndarray:
        """One for each column of `weights`."""
        return self.formula(target, np.asarray(predictions, dtype=np.float64), weights)

    def error(self, score: float) -> float:
        """The score turned so that lower is better and a perfect model has 0."""
        return 1 - score if self.higher_is_better else score

    def sort_key(self, score: float) -> float:
        """Sorts the best score first and an undefined one last."""
        return math.inf if math.isnan(score) else self.error(score)

    def tiebreak(
        self, target: np.ndarray, predictions: np.ndarray, weights: Weights = None
    ) -> float:
        """On few rows accuracy and ROC AUC soon stop moving, while the loss still improves."""
        return float((_rmse if self.for_regression else _log_loss)(target, predictions, weights))


def _mean(values: np.ndarray, weights: Weights) -> np.ndarray:
    return values.sum() / values.size if weights is None else values @ weights / weights.sum(axis=0)


def _mean_over_classes(values: np.ndarray) -> np.ndarray:
    """A class that the rows lack is NaN, and is left out."""
    known = ~np.isnan(values)
    return np.add.reduce(values, where=known) / np.add.reduce(known)


def _totals(labels: np.ndarray, count: int, weights: Weights) -> np.ndarray:
    if weights is None:
        return np.bincount(labels, minlength=count)
    return (labels == np.arange(count)[:, None]) @ weights


def _class_totals(target: np.ndarray, proba: np.ndarray, weights: Weights) -> list[np.ndarray]:
    """Per class, the weight of its rows, of those predicted to be in it, and of the hits."""
    predicted, count = proba.argmax(axis=1), proba.shape[1]
    outcomes = _totals(2 * target + (predicted == target), 2 * count, weights)
    misses, hits = outcomes[0::2], outcomes[1::2]
    return [misses + hits, _totals(predicted, count, weights), hits]


def _accuracy(target: np.ndarray, proba: np.ndarray, weights: Weights) -> np.ndarray:
    return _mean(proba.argmax(axis=1) == target, weights)


def _balanced_accuracy(target: np.ndarray, proba: np.ndarray, weights: Weights) -> np.ndarray:
    actual, _, hits = _class_totals(target, proba, weights)
    return _mean_over_classes(hits / actual)


def _f1_macro(target: np.ndarray, proba: np.ndarray, weights: Weights) -> np.ndarray:
    actual, predicted, hits = _class_totals(target, proba, weights)
    return _mean_over_classes(2 * hits / (actual + predicted))


def _ascending(scores: np.ndarray, rows: np.ndarray, weights: Weights) -> list[np.ndarray]:
    """The scores and weights of `rows`, lowest score first."""
    scores = scores.compress(rows)
    if weights is None:  # at every epoch, and several times faster than `argsort`
        return [np.sort(scores), np.ones(len(scores), dtype=int)]
    order = np.argsort(scores)
    return [scores[order], weights[np.flatnonzero(rows)[order]]]


def _area_under_roc(is_positive: np.ndarray, scores: np.ndarray, weights: Weights) -> np.ndarray:
    """The share of (positive, negative) pairs that are ordered rightly; a tie counts half."""
    positive, positive_weights = _ascending(scores, is_positive, weights)
    negative, negative_weights = _ascending(scores, ~is_positive, weights)
    below = np.zeros((len(negative) + 1, *negative_weights.shape[1:]), negative_weights.dtype)
    negative_weights.cumsum(axis=0, out=below[1:])
    start = negative.searchsorted(positive)
    tied, end = np.append(negative, np.inf)[start] == positive, start.copy()
    end[tied] = negative.searchsorted(positive[tied], side="right")
    ordered = np.einsum("i...,i...", positive_weights, below[start] + below[end]) / 2
    return ordered / (positive_weights.sum(axis=0) * below[-1])


def _roc_auc(target: np.ndarray, proba: np.ndarray, weights: Weights) -> np.ndarray:
    if proba.shape[1] == 2:
        return _area_under_roc(target == 1, proba[:, 1], weights)
    areas = [_area_under_roc(target == c, proba[:, c], weights) for c in np.unique(target)]
    return _mean_over_classes(np.array(areas))


def _log_loss(target: np.ndarray, proba: np.ndarray, weights: Weights) -> np.ndarray:
    return abs(_mean(np.log(proba[np.arange(len(target)), target].clip(1e-15, 1)), weights))


def _brier(target: np.ndarray, proba: np.ndarray, weights: Weights) -> np.ndarray:
    misses = proba.copy()
    misses[np.arange(len(target)), target] -= 1
    return _mean(np.square(misses).sum(axis=1), weights) / (2 if proba.shape[1] == 2 else 1)


def _rmse(target: np.ndarray, values: np.ndarray, weights: Weights) -> np.ndarray:
    return np.sqrt(_mean(np.square(values - target), weights))


def _mae(target: np.ndarray, values: np.ndarray, weights: Weights) -> np.ndarray:
    return _mean(np.abs(values - target), weights)


def _r2(target: np.ndarray, values: np.ndarray, weights: Weights) -> np.ndarray:
    centred = target - _mean(target, weights).flat[0]
    squares = _mean(np.square(centred), weights)
    variance = squares - np.square(_mean(centred, weights))  # each resample has its own mean
    variance = np.where(variance > 1e-12 * squares, variance, np.nan)
    return 1 - _mean(np.square(values - target), weights) / variance


METRICS = {
    metric.name: metric
    for metric in (
        Metric("accuracy", _accuracy, higher_is_better=True),
        Metric("balanced_accuracy", _balanced_accuracy, higher_is_better=True),
        Metric("f1_macro", _f1_macro, higher_is_better=True),
        Metric("roc_auc", _roc_auc, higher_is_better=True),
        Metric("log_loss", _log_loss, higher_is_better=False),
        Metric("brier", _brier, higher_is_better=False),
        Metric("rmse", _rmse, higher_is_better=False, for_regression=True),
        Metric("mae", _mae, higher_is_better=False, for_regression=True),
        Metric("r2", _r2, higher_is_better=True, for_regression=True),
    )
}
DEFAULT_METRIC: dict[Task, str] = {
    "binary": "roc_auc",
    "multiclass": "log_loss",
    "regression": "rmse",
}


def get_metric(name: str) -> Metric:
    if name not in METRICS:
        raise InputError(f"There is no metric {name!r}. {suggest(name, METRICS)}")
    return METRICS[name]


def metrics_for(task: Task) -> list[Metric]:
    return [m for m in METRICS.values() if m.for_regression == (task == "regression")]


def metric_for(name: str, task: Task, dataset: str | None = None) -> Metric:
    metric, usable = get_metric(name), metrics_for(task)
    if metric not in usable:
        choices = ", ".join(metric.name for metric in usable)
        subject = f"{dataset}, a {task} task" if dataset else f"a {task} task"
        raise InputError(f"metric={name} does not suit {subject}. Choose from: {choices}.")
    return metric


def score_all(
    task: Task, target: np.ndarray, predictions: np.ndarray, weights: Weights = None
) -> dict[str, float]:
    """Every metric of the task that these rows define."""
    scores = {metric.name: metric(target, predictions, weights) for metric in metrics_for(task)}
    return {name: score for name, score in scores.items() if not math.isnan(score)}
