"""Scores on resampled test rows.

A *unit* is what is drawn as a whole: a row, a group or a block of time. `units` holds each row's
unit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from tabbench.stats.metrics import Metric, Weights
from tabbench.stats.significance import ALPHA

_MOST_CELLS = 1_000_000
_FEWEST_BLOCKS = 8
# The other classification metrics weight a rare class as much as a common one.
_MEANS_OVER_ROWS = ("accuracy", "log_loss", "brier", "ece")


@dataclass(frozen=True)
class Resampled:
    """Scores as (predictions, resamples), with their standard error's degrees of `freedom`."""

    scores: np.ndarray
    units: int
    freedom: float

    def intervals(self) -> np.ndarray:
        """Return percentile intervals (predictions, 2), widened by Student's t for few units."""
        low, middle, high = np.quantile(self.scores, [ALPHA / 2, 0.5, 1 - ALPHA / 2], axis=1)
        widening = special.stdtrit(self.freedom, ALPHA / 2) / special.ndtri(ALPHA / 2)
        return (middle + widening * (np.array([low, high]) - middle)).T


def resample(
    metric: Metric,
    target: np.ndarray,
    predictions: Sequence[np.ndarray],
    units: np.ndarray | None = None,
    weights: Weights = None,
    thresholds: Sequence[float | None] | None = None,
    resamples: int | None = None,
) -> Resampled | None:
    """Score all sets of predictions on the same resamples, each at its own threshold.

    Returns None if there are too few rows.
    """
    unit_of = np.arange(len(target)) if units is None else np.unique_inverse(units).inverse_indices
    count = int(unit_of.max()) + 1
    if count < 2:
        return None
    random = np.random.RandomState(0)
    resamples = resamples or (1000 if len(target) <= 10_000 else 300)  # many rows vary little
    step = max(20, _MOST_CELLS // len(target))
    metrics = [metric.at(t) for t in thresholds] if thresholds else [metric] * len(predictions)
    blocks = []
    for start in range(0, resamples, step):
        size = min(step, resamples - start)
        cells = random.randint(count, size=(size, count)) * size + np.arange(size)[:, None]
        times = np.bincount(cells.ravel(), minlength=count * size).reshape(count, size)
        drawn = times[unit_of] * (1.0 if weights is None else weights[:, None])
        blocks.append(
            [m.scores(target, p, drawn) for m, p in zip(metrics, predictions, strict=True)]
        )
    scores = np.hstack(blocks)
    defined = np.isfinite(scores).all(axis=0)  # ROC AUC is undefined on a single class
    if defined.mean() < 0.5:
        return None
    return Resampled(scores[:, defined], count, _freedom(metric, target, unit_of, weights))


def time_blocks(times: np.ndarray) -> np.ndarray:
    """Assign each row to one of a few long blocks of time, which are nearly independent."""
    count = max(_FEWEST_BLOCKS, round(len(times) ** (1 / 3)))
    return np.searchsorted(np.sort(times), times) * count // len(times)


def _freedom(metric: Metric, target: np.ndarray, unit_of: np.ndarray, weights: Weights) -> float:
    """Return Satterthwaite's degrees of freedom, which fall when some units weigh more."""
    influence = np.ones(len(target)) if weights is None else weights
    if not metric.for_regression and metric.name not in _MEANS_OVER_ROWS:
        totals = np.bincount(target, influence)[target]
        # A class of one row has no spread.
        influence = influence / np.where(totals > influence, totals, np.inf)
    variances = np.square(np.bincount(unit_of, influence))
    if not variances.any():
        return 1.0
    return max(1.0, variances.sum() ** 2 / np.square(variances).sum() - 1)
