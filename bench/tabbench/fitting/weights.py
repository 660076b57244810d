"""How much each row counts in a fit: its own weight, and in training also its class's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tabbench.data.columns.target import class_index
from tabbench.data.encoded import Rows
from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.errors import InputError, UnsupportedError
from tabbench.specs.settings import ClassWeight


def weigh(
    train: Rows, val: Rows, table: Table, split: Split, class_weight: ClassWeight
) -> tuple[Rows, Rows]:
    """A split's training and validation rows with their weights, if there are any."""
    weights = table.weights_of(split.train)
    if class_weight:
        if not table.classes:
            raise UnsupportedError("class_weight has no effect on a regression task.")
        y = table.target[split.train]
        if class_weight == "balanced":
            totals = np.bincount(y, weights)
            factors = totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, 1)
        else:
            factors = weights_by_class(table.classes, class_weight)
        weights = factors[y] * (1 if weights is None else weights)
    # A refit stops on nothing, and the few rows that stand in for validation may all weigh 0.
    val_weights = None if split.kind == "refit" else table.weights_of(split.val)
    for part, given in {"training": weights, "validation": val_weights}.items():
        if given is not None and not given.any():
            raise InputError(
                f"Every {part} row of {table.name}, fold {split.fold}, has a weight of zero. "
                "Leave out the rows that do not count, or choose another split."
            )
    return replace(train, weights=weights), replace(val, weights=val_weights)


def weights_by_class(classes: Sequence[str], named: dict[str, float]) -> np.ndarray:
    """A class that is not named has the weight 1."""
    factors = np.ones(len(classes))
    for label, weight in named.items():
        factors[class_index(classes, label, "class_weight.")] = weight
    return factors
