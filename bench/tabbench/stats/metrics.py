"""Every metric with its direction: the one scorer for early stopping, tuning and results.

Targets are class indices or values. Predictions are (rows, classes) probabilities or values.
A score that the rows leave undefined, such as ROC AUC on a single class, is NaN.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tabbench.errors import InputError, suggest

Task = Literal["binary", "multiclass", "regression"]


@dataclass(frozen=True)
class Metric:
    name: str
    formula: Callable[[np.ndarray, np.ndarray], float]
    higher_is_better: bool
    for_regression: bool = False

    def __call__(self, target: np.ndarray, predictions: np.ndarray) -> float:
        return float(self.formula(target, np.asarray(predictions, dtype=np.float64)))

    def error(self, score: float) -> float:
        """The score turned so that lower is better and a perfect model has 0."""
        return 1 - score if self.higher_is_better else score

    def sort_key(self, score: float) -> float:
        """Sorts the best score first and an undefined one last."""
        return math.inf if math.isnan(score) else self.error(score)

    def tiebreak(self, target: np.ndarray, predictions: np.ndarray) -> float:
        """On few rows accuracy and ROC AUC soon stop moving, while the loss still improves."""
        return float((_rmse if self.for_regression else _log_loss)(target, predictions))


def _class_counts(target: np.ndarray, proba: np.ndarray) -> tuple[np.ndarray, ...]:
    """Per class: its rows, the rows predicted to be in it, and those rightly so."""
    predicted = proba.argmax(axis=1)
    groups = target, predicted, target[predicted == target]
    return tuple(np.bincount(group, minlength=proba.shape[1]) for group in groups)


def _accuracy(target: np.ndarray, proba: np.ndarray) -> float:
    return np.mean(proba.argmax(axis=1) == target)


def _balanced_accuracy(target: np.ndarray, proba: np.ndarray) -> float:
    actual, _, hits = _class_counts(target, proba)
    return np.mean(hits[actual > 0] / actual[actual > 0])


def _f1_macro(target: np.ndarray, proba: np.ndarray) -> float:
    actual, predicted, hits = _class_counts(target, proba)
    total = actual + predicted
    return np.mean(2 * hits[total > 0] / total[total > 0])


def _area_under_roc(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """The share of (positive, negative) pairs that are ordered rightly; a tie counts half."""
    positive, negative = (np.sort(scores.compress(rows)) for rows in (is_positive, ~is_positive))
    below = np.searchsorted(negative, positive, side="left").sum()
    not_above = np.searchsorted(negative, positive, side="right").sum()
    return (below + not_above) / (2 * len(positive) * len(negative))


def _roc_auc(target: np.ndarray, proba: np.ndarray) -> float:
    if target.min() == target.max():
        return math.nan
    if proba.shape[1] == 2:
        return _area_under_roc(target == 1, proba[:, 1])
    return float(np.mean([_area_under_roc(target == c, proba[:, c]) for c in np.unique(target)]))


def _log_loss(target: np.ndarray, proba: np.ndarray) -> float:
    return abs(np.mean(np.log(proba[np.arange(len(target)), target].clip(1e-15, 1))))


def _brier(target: np.ndarray, proba: np.ndarray) -> float:
    gaps = proba.copy()
    gaps[np.arange(len(target)), target] -= 1
    total = np.square(gaps).sum(axis=1).mean()
    return total / 2 if proba.shape[1] == 2 else total


def _rmse(target: np.ndarray, values: np.ndarray) -> float:
    return math.sqrt(np.mean(np.square(values - target)))


def _mae(target: np.ndarray, values: np.ndarray) -> float:
    return np.mean(np.abs(values - target))


def _r2(target: np.ndarray, values: np.ndarray) -> float:
    variance = np.var(target)
    return 1 - np.mean(np.square(values - target)) / variance if variance else math.nan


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


def score_all(task: Task, target: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
    """Every metric of the task that these rows define."""
    scores = {metric.name: metric(target, predictions) for metric in metrics_for(task)}
    return {name: score for name, score in scores.items() if not math.isnan(score)}
