"""Choosing generated features: those that explain what a small booster gets wrong.

No model is trained for a candidate feature. Its values divide the rows into groups, and it is
scored by how well the other rows of a group predict each row's residual.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import KFold, cross_val_predict
from threadpoolctl import threadpool_limits

from tabbench.data.generated import ARITHMETIC, Generated, hashed
from tabbench.data.scaling import Arrays

# Limits on the cost of the search.
_ROWS = 20_000
_SCREENED_COLUMNS = 100
_COLUMNS = 20  # numeric columns to combine, and as many key columns
_CLASSES = 4
_MOST = {"arithmetic": 40, "gap": 8, "cross": 16}
_SHORT_CROSS, _LONGEST_CROSS = 3, 8
_GAIN_OF_A_LONGER_CROSS = 1.1

_FEWEST_ROWS = 100
_BINS = 16
_ROWS_PER_VALUE = 20  # with this many rows per value, a number is also tried as a category
_LEAST_EVIDENCE = 2.0  # in standard deviations under chance


def as_targets(y: np.ndarray, is_regression: bool) -> np.ndarray:
    """Return the target as columns: its value, or 0 and 1 for each of the commonest classes."""
    if is_regression:
        return y[:, None].astype(float)
    classes, counts = np.unique(y, return_counts=True)
    commonest = classes[np.argsort(-counts, kind="stable")]
    return (y[:, None] == commonest[: min(len(classes) - 1, _CLASSES)]).astype(float)


def choose_features(numbers: Arrays, codes: Arrays, targets: np.ndarray) -> list[Generated]:
    if len(targets) < _FEWEST_ROWS or not numbers | codes:
        return []
    rows = np.random.RandomState(0).permutation(len(targets))[:_ROWS]
    columns = {name: values[rows] for name, values in (numbers | codes).items()}
    centred = targets[rows] - targets[rows].mean(axis=0)
    groups = {name: _binned(v) if name in numbers else v.astype(int) for name, v in columns.items()}
    useful = sorted(columns, key=lambda name: -_evidence(groups[name], centred))[:_SCREENED_COLUMNS]
    residuals = _residuals(np.column_stack([columns[name] for name in useful]), centred)
    distinct = {name: len(np.unique(columns[name])) for name in useful}
    operands = [name for name in useful if name in numbers and distinct[name] > 2][:_COLUMNS]
    keys = [n for n in useful if n in codes or distinct[n] * _ROWS_PER_VALUE <= len(rows)]

    def evidence(feature: Generated) -> float:
        return _evidence(_binned(feature.fit(columns, centred)[1]), residuals)

    arithmetic = [
        max((Generated(operator, pair) for operator in ARITHMETIC), key=evidence)
        for pair in combinations(operands, 2)
    ]
    pairs = product(operands, [key for key in keys if key in codes][:_COLUMNS])
    gaps = [Generated("gap", (number,), (key,)) for number, key in pairs]
    chosen = [
        feature
        for kind, features in (("arithmetic", arithmetic), ("gap", gaps))
        for feature in _best({feature: evidence(feature) for feature in features}, _MOST[kind])
    ]
    for cross in _best(dict(_crosses(columns, keys[:_COLUMNS], residuals)), _MOST["cross"]):
        chosen += [Generated("target", (), cross.keys, n) for n in range(targets.shape[1])]
        chosen.append(cross)
    return chosen


def _crosses(
    columns: Arrays, keys: Sequence[str], residuals: np.ndarray
) -> Iterator[tuple[Generated, float]]:
    """Score crosses of columns by beam search: extend the best of each length by every key.

    Longer crosses are tried only while each added key raises the evidence enough. That happens, for
    example, where many columns together identify a person.
    """
    beam: list[Sequence[str]] = [()]
    best = _LEAST_EVIDENCE
    for length in range(1, _LONGEST_CROSS + 1):
        longer = sorted({tuple(sorted({*own, key})) for own in beam for key in keys} - {*beam})
        scored = {
            own: _evidence(np.unique_inverse(hashed(columns, own)).inverse_indices, residuals)
            for own in longer
        }
        yield from ((Generated("count", (), own), score) for own, score in scored.items())
        beam = [*sorted(scored, key=lambda own: -scored[own])[:_COLUMNS]]
        earlier, best = best, max([best, *scored.values()])
        if length >= _SHORT_CROSS and best < _GAIN_OF_A_LONGER_CROSS * earlier:
            return


def _best(scored: dict[Generated, float], most: int) -> list[Generated]:
    ranked = sorted(scored, key=lambda feature: -scored[feature])[:most]
    return [feature for feature in ranked if scored[feature] > _LEAST_EVIDENCE]


def _residuals(x: np.ndarray, targets: np.ndarray) -> np.ndarray:
    booster = HistGradientBoostingRegressor(
        learning_rate=0.15, max_iter=40, max_leaf_nodes=16, early_stopping=False
    )
    x = np.where(np.isnan(x).mean(axis=0) > 0.95, np.isnan(x), x)  # a fold might have no value
    with threadpool_limits(1):  # so that the sums are the same on every machine
        predicted = [cross_val_predict(booster, x, target, cv=KFold(3)) for target in targets.T]
    return targets - np.column_stack(predicted)


def _binned(values: np.ndarray) -> np.ndarray:
    """Return each value's quantile bin. Missing values get a last bin of their own."""
    ordered = np.sort(values[~np.isnan(values)][:2000])
    edges = ordered[np.arange(1, _BINS) * len(ordered) // _BINS] if len(ordered) else ordered
    return np.append(edges, np.inf).searchsorted(values)


def _evidence(group_of: np.ndarray, residuals: np.ndarray) -> float:
    """Measure how alike the residuals within groups are, in standard deviations under chance."""
    damping = np.bincount(group_of) + _ROWS_PER_VALUE
    total = variance = 0.0
    for column in residuals.T:
        squared = column * column
        sums, squares, fourths = (np.bincount(group_of, v) for v in (column, squared, squared**2))
        total += ((sums**2 - squares) / damping).sum()
        variance += (2 * (squares**2 - fourths) / damping**2).sum()
    return total / variance**0.5 if variance > 0 else 0.0
