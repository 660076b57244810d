"""The weighted formula of each metric. `Metric` prepares the arguments.

Targets are class indices or values. A formula about the positive class takes that to be class 1. A
score that the rows leave undefined, such as ROC AUC on a single class, is NaN.

Weights are None, (rows,), or (rows, resamples) for a score on each resample. A resample is given as
the number of times each row was drawn, so a thousand cost a few matrix products and one sort.
"""

import numpy as np

Weights = np.ndarray | None
CALIBRATION_BINS = 10


def _mean(values: np.ndarray, weights: Weights) -> np.ndarray:
    return values.sum() / values.size if weights is None else values @ weights / weights.sum(axis=0)


def _mean_over_classes(values: np.ndarray) -> np.ndarray:
    """Average over the classes, skipping the NaN of any class that the rows lack."""
    known = ~np.isnan(values)
    return np.add.reduce(values, where=known) / np.add.reduce(known)


def _totals(labels: np.ndarray, count: int, weights: Weights) -> np.ndarray:
    if weights is None:
        return np.bincount(labels, minlength=count)
    return (labels == np.arange(count)[:, None]) @ weights


def _class_totals(target: np.ndarray, labels: np.ndarray, weights: Weights) -> list[np.ndarray]:
    """Return each class's total weight of actual, predicted and correctly predicted rows."""
    count = max(target.max(initial=1), labels.max(initial=1)) + 1
    outcomes = _totals(2 * target + (labels == target), 2 * count, weights).astype(float)
    misses, hits = outcomes[0::2], outcomes[1::2]
    return [misses + hits, _totals(labels, count, weights).astype(float), hits]


def accuracy(target: np.ndarray, labels: np.ndarray, weights: Weights) -> np.ndarray:
    return _mean(labels == target, weights)


def balanced_accuracy(target: np.ndarray, labels: np.ndarray, weights: Weights) -> np.ndarray:
    actual, _, hits = _class_totals(target, labels, weights)
    return _mean_over_classes(hits / actual)


def f1_macro(target: np.ndarray, labels: np.ndarray, weights: Weights) -> np.ndarray:
    actual, predicted, hits = _class_totals(target, labels, weights)
    return _mean_over_classes(2 * hits / (actual + predicted))


def f1(target: np.ndarray, labels: np.ndarray, weights: Weights) -> np.ndarray:
    actual, predicted, hits = _class_totals(target, labels, weights)
    return 2 * hits[1] / (actual[1] + predicted[1])


def precision(target: np.ndarray, labels: np.ndarray, weights: Weights) -> np.ndarray:
    """Precision for class 1. It is 0 if that is never predicted, so such a model ranks last."""
    _, predicted, hits = _class_totals(target, labels, weights)
    return np.where(predicted[1] > 0, hits[1] / predicted[1], 0)


def recall(target: np.ndarray, labels: np.ndarray, weights: Weights) -> np.ndarray:
    actual, _, hits = _class_totals(target, labels, weights)
    return hits[1] / actual[1]


def mcc(target: np.ndarray, labels: np.ndarray, weights: Weights) -> np.ndarray:
    """The correlation of the one-hot targets and labels, and 0 if either is constant."""
    actual, predicted, hits = _class_totals(target, labels, weights)
    covariance = hits.sum(axis=0) * actual.sum(axis=0) - (actual * predicted).sum(axis=0)
    variances = [
        (totals * (totals.sum(axis=0) - totals)).sum(axis=0) for totals in (actual, predicted)
    ]
    scale = np.sqrt(variances[0] * variances[1])
    return np.where(scale > 0, covariance / scale, 0)


def _ascending(scores: np.ndarray, rows: np.ndarray, weights: Weights) -> list[np.ndarray]:
    """The scores and weights of `rows`, lowest score first."""
    scores = scores.compress(rows)
    if weights is None:  # runs every epoch, and `sort` is several times faster than `argsort`
        return [np.sort(scores), np.ones(len(scores), dtype=int)]
    order = np.argsort(scores)
    return [scores[order], weights[np.flatnonzero(rows)[order]]]


def _running_totals(weights: np.ndarray) -> np.ndarray:
    """Return cumulative sums, in which entry i is the weight of the first i rows."""
    totals = np.zeros((len(weights) + 1, *weights.shape[1:]), weights.dtype)
    weights.cumsum(axis=0, out=totals[1:])
    return totals


def _area_under_roc(is_positive: np.ndarray, scores: np.ndarray, weights: Weights) -> np.ndarray:
    """The share of (positive, negative) pairs that are ordered rightly; a tie counts half."""
    positive, positive_weights = _ascending(scores, is_positive, weights)
    negative, negative_weights = _ascending(scores, ~is_positive, weights)
    below = _running_totals(negative_weights)
    start = negative.searchsorted(positive)
    tied, end = np.append(negative, np.inf)[start] == positive, start.copy()
    end[tied] = negative.searchsorted(positive[tied], side="right")
    ordered = np.einsum("i...,i...", positive_weights, below[start] + below[end]) / 2
    return ordered / (positive_weights.sum(axis=0) * below[-1])


def roc_auc(target: np.ndarray, proba: np.ndarray, weights: Weights) -> np.ndarray:
    if proba.shape[1] == 2:
        return _area_under_roc(target == 1, proba[:, 1], weights)
    areas = [_area_under_roc(target == c, proba[:, c], weights) for c in np.unique(target)]
    return _mean_over_classes(np.array(areas))


def average_precision(target: np.ndarray, proba: np.ndarray, weights: Weights) -> np.ndarray:
    """The mean, over the positive rows, of the precision among rows that score at least as high."""
    positive, positive_weights = _ascending(-proba[:, 1], target == 1, weights)
    negative, negative_weights = _ascending(-proba[:, 1], target != 1, weights)
    hits = _running_totals(positive_weights)[positive.searchsorted(positive, side="right")]
    alarms = _running_totals(negative_weights)[negative.searchsorted(positive, side="right")]
    precisions = np.where(hits > 0, hits / (hits + alarms), 0)
    return np.einsum("i...,i...", positive_weights, precisions) / positive_weights.sum(axis=0)


def ece(target: np.ndarray, proba: np.ndarray, weights: Weights) -> np.ndarray:
    """Expected calibration error, of class 1 or, with more classes, of the likeliest one."""
    claimed = proba.argmax(axis=1) if proba.shape[1] > 2 else np.ones(len(proba), dtype=int)
    confidence = proba[np.arange(len(proba)), claimed]
    bins = np.searchsorted(np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS, confidence)
    excess = (bins == np.arange(CALIBRATION_BINS)[:, None]) * (confidence - (claimed == target))
    return np.abs([_mean(in_bin, weights) for in_bin in excess]).sum(axis=0)


def log_loss(target: np.ndarray, proba: np.ndarray, weights: Weights) -> np.ndarray:
    return abs(_mean(np.log(proba[np.arange(len(target)), target].clip(1e-15, 1)), weights))


def brier(target: np.ndarray, proba: np.ndarray, weights: Weights) -> np.ndarray:
    misses = proba.copy()
    misses[np.arange(len(target)), target] -= 1
    return _mean(np.square(misses).sum(axis=1), weights) / (2 if proba.shape[1] == 2 else 1)


def rmse(target: np.ndarray, values: np.ndarray, weights: Weights) -> np.ndarray:
    return np.sqrt(_mean(np.square(values - target), weights))


def mae(target: np.ndarray, values: np.ndarray, weights: Weights) -> np.ndarray:
    return _mean(np.abs(values - target), weights)


def r2(target: np.ndarray, values: np.ndarray, weights: Weights) -> np.ndarray:
    centred = target - _mean(target, weights).flat[0]
    squares = _mean(np.square(centred), weights)
    variance = squares - np.square(_mean(centred, weights))  # each resample has its own mean
    variance = np.where(variance > 1e-12 * squares, variance, np.nan)
    return 1 - _mean(np.square(values - target), weights) / variance


def rmsle(target: np.ndarray, values: np.ndarray, weights: Weights) -> np.ndarray:
    """The RMSE of log(1 + y). A negative prediction counts as 0."""
    logged = np.log1p(np.where(target < 0, np.nan, target))
    return rmse(logged, np.log1p(values.clip(min=0)), weights)


def mape(target: np.ndarray, values: np.ndarray, weights: Weights) -> np.ndarray:
    return _mean(np.abs((values - target) / np.where(target == 0, np.nan, target)), weights)


def tweedie_deviance(
    target: np.ndarray, values: np.ndarray, weights: Weights, power: float = 1.5
) -> np.ndarray:
    """The mean deviance: Poisson's at a `power` of 1, and the gamma distribution's at 2."""
    is_possible = target > 0 if power == 2 else target >= 0
    y, mean = np.where(is_possible, target, np.nan), np.where(values > 0, values, np.nan)
    if power == 1:
        halves = y * np.log(np.where(y > 0, y, 1) / mean) - y + mean
    elif power == 2:
        halves = np.log(mean / y) + y / mean - 1
    else:
        rise, fall = 2 - power, 1 - power
        halves = y**rise / (fall * rise) - y * mean**fall / fall + mean**rise / rise
    return 2 * _mean(halves, weights)


def pinball(
    target: np.ndarray, values: np.ndarray, weights: Weights, quantile: float = 0.5
) -> np.ndarray:
    return _mean((target - values) * (quantile - (target < values)), weights)


def gini(target: np.ndarray, values: np.ndarray, weights: Weights) -> np.ndarray:
    """How well the predictions order the rows, as a share of what the target's own order gives."""
    counted = np.ones(len(target)) if weights is None else weights

    def concentration(key: np.ndarray) -> np.ndarray:
        order = np.argsort(key)
        running = _running_totals(counted[order])
        below, up_to = (running[key[order].searchsorted(key, side)] for side in ("left", "right"))
        return target @ (counted * (below + up_to - running[-1]))

    return concentration(values) / np.where(np.ptp(target), concentration(target), np.nan)
