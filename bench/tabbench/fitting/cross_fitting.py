"""Cross-validating a blend's weights, so that its held-out score is not optimistic.

Weights are chosen five times, each without a fifth of the rows, and then predict that fifth. The
blend takes their mean, which is also steadier than one choice on all the rows.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tabbench.fitting.blend import greedy_weights, weighted_mean
from tabbench.stats.formulas import Weights
from tabbench.stats.metrics import Metric
from tabbench.store.predictions import UNIT_COLUMN

_FOLDS = 5
_ROUNDS = 16
_MOST_ROWS = 10_000
_LEAST_WEIGHT = 0.025
# A member with over this share of the prediction time or of the bytes must lower the error.
_DEAR_SHARE, _NO_GAIN = 0.25, 0.001


def folds_over(held_out: pd.DataFrame, split: str) -> np.ndarray:
    """Assign each held-out row to a fold. Groups stay whole, and times stay in order."""
    units = held_out[UNIT_COLUMN if UNIT_COLUMN in held_out else "row"].to_numpy()
    distinct, unit_of = np.unique_inverse(units)
    if split == "time":
        return unit_of * _FOLDS // len(distinct)
    return np.random.RandomState(0).permutation(len(distinct))[unit_of] % _FOLDS


def cross_fitted(
    target: np.ndarray,
    outputs: Sequence[np.ndarray],
    metric: Metric,
    row_weights: Weights,
    folds: np.ndarray,
    costs: np.ndarray,
    limit: float | None = None,
    sizes: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the blend's weights, and each row's prediction under weights chosen without it.

    The members' `costs` add up to at most `limit`, unless even the cheapest exceeds it.
    `sizes` are the bytes of their saved models.
    """
    sample = np.random.RandomState(0).permutation(len(target))[:_MOST_ROWS]

    def on(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, Weights]:
        own = np.array([output[rows] for output in outputs])
        return target[rows], own, None if row_weights is None else row_weights[rows]

    def by_fold(allowed: np.ndarray) -> np.ndarray:
        weights = np.zeros((folds.max() + 1, len(outputs)))
        for fold, own in enumerate(weights):
            others = sample[folds[sample] != fold]
            known, candidates, own_weights = on(others if len(others) else sample)
            own[allowed] = greedy_weights(
                known, [*candidates[allowed]], metric, own_weights, _ROUNDS
            )
        return weights

    def error(weights: np.ndarray) -> float:
        known, candidates, own_weights = on(sample)
        mean = weighted_mean([*candidates], [*weights / weights.sum()])
        return metric.sort_key(metric(known, mean, own_weights))

    most = max(limit or np.inf, costs.min())
    chosen = by_fold(costs <= most)
    kept = chosen.any(axis=0)
    if costs[kept].sum() > most:
        chosen = by_fold(_affordable(chosen.mean(axis=0), costs, most))
    mean = chosen.mean(axis=0)
    kept = mean >= min(_LEAST_WEIGHT, mean.max())
    tolerated = error(mean * kept) * (1 + _NO_GAIN)
    for burdens in (costs, costs if sizes is None else sizes):
        for member in np.argsort(-burdens):
            without = kept & (np.arange(len(kept)) != member)
            is_dear = kept[member] and burdens[member] > _DEAR_SHARE * burdens[kept].sum()
            if is_dear and without.any() and error(mean * without) <= tolerated:
                kept = without
    # Members were dropped by looking at every fold, so the predictions use the weights before that.
    crossed = sum((own.T * chosen[folds, n]).T for n, own in enumerate(outputs) if mean[n])
    return mean * kept / mean[kept].sum(), np.asarray(crossed)


def _affordable(weights: np.ndarray, costs: np.ndarray, most: float) -> np.ndarray:
    """Allow members in the order of their weights, each if its cost still fits."""
    allowed = np.zeros(len(weights), bool)
    for member in np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]:
        allowed[member] = costs[allowed].sum() + costs[member] <= most
    return allowed
