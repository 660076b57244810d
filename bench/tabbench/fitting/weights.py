"""The weights of rows in a fit: their own, times their class's or their exposure's in training."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tabbench.data.columns.target import class_index
from tabbench.data.encoded import Rows
from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.errors import InputError, UnsupportedError
from tabbench.specs.settings import ClassWeight, Settings


def weigh(
    train: Rows, val: Rows, table: Table, split: Split, settings: Settings
) -> tuple[Rows, Rows]:
    """Give a split's training and validation rows their weights, if there are any."""
    weights, class_weight = table.weights_of(split.train), settings.class_weight
    if (by_exposure := exposure_factors(table, split.train, settings)) is not None:
        weights = by_exposure if weights is None else weights * by_exposure
    if weights is not None:
        weights = weights / _typical(weights)
        weights = None if (weights == 1).all() else weights  # even weights of 1 change a forest
    if class_weight:
        factors = class_factors(table, split, class_weight)
        weights = factors[table.target[split.train]] * (1 if weights is None else weights)
    # A refit does not stop early, and the few rows that stand in for validation may all weigh 0.
    val_weights = None if split.is_refit else table.weights_of(split.val)
    for part, given in {"training": weights, "validation": val_weights}.items():
        if given is not None and not given.any():
            raise InputError(
                f"Every {part} row of {table.name}, fold {split.fold}, has a weight of zero. "
                "Leave out the rows that do not count, or choose another split."
            )
    return replace(train, weights=weights), replace(val, weights=val_weights)


def exposure_factors(table: Table, rows: np.ndarray, settings: Settings) -> np.ndarray | None:
    """Weights under which the loss of the target per exposure is that of the target itself."""
    if not table.exposure or settings.preprocess.target == "log":
        return None
    return table.features[table.exposure].to_numpy()[rows] ** (2 - settings.objective.power)


def class_factors(table: Table, split: Split, class_weight: ClassWeight) -> np.ndarray:
    """Return the factor that `class_weight` gives each class."""
    if not table.classes:
        raise UnsupportedError("class_weight has no effect on a regression task.")
    y = table.target[split.train]
    if isinstance(class_weight, dict):
        factors = weights_by_class(table.classes, class_weight)
        return factors / _typical(factors[y])
    totals = np.bincount(y, table.weights_of(split.train), len(table.classes))
    mean = totals.sum() / max(np.count_nonzero(totals), 1)
    return np.divide(mean, totals, out=np.ones(len(totals)), where=totals > 0)


def _typical(weights: np.ndarray) -> float:
    """Return the weight to divide by, so that the weights' unit does not change any penalty.

    It is the median, because under the mean one huge weight would make all the others tiny.
    """
    return float(np.median(weights[weights > 0])) if weights.any() else 1.0


def weights_by_class(classes: Sequence[str], named: dict[str, float]) -> np.ndarray:
    """Return a weight for each class. A class that is not named gets 1."""
    factors = np.ones(len(classes))
    for label, weight in named.items():
        factors[class_index(classes, label, "class_weight.")] = weight
    return factors
