"""Made-up rows that are like a model's training rows, from the summaries in its layout.

Columns are drawn apart from one another, so no row of the training data comes back.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tabbench.data.columns.kinds import Reading
from tabbench.data.columns.layout import Layout, to_features
from tabbench.errors import InputError

UNSEEN = "(unseen)"
# For a column without a summary, which only the check of an export accepts.
_OF_ANY_SIZE = [0, *np.logspace(-2, 4, 13), *-np.logspace(-2, 4, 7)]


def typical_cells(layout: Layout, shares: np.ndarray) -> dict[str, np.ndarray]:
    """The value at each of the (rows, columns) `shares` of its column's distribution.

    Numbers and dates are float64, and categories are strings, with None for a gap.
    """
    pairs = zip(layout["columns"], shares.T, strict=True)
    filled = {layout.get("exposure"): {"missing": 0}}  # only rows without a target lacked it
    return {c["name"]: _cells_at(c | filled.get(c["name"], {}), own) for c, own in pairs}


def evenly_spread(count: int, columns: int, random: np.random.RandomState) -> np.ndarray:
    """Shares that cover each column evenly, in an order of its own: a Latin hypercube."""
    return (random.rand(count, columns).argsort(axis=0) + random.rand(count, columns)) / count


def require_summaries(layout: Layout) -> None:
    needed = {"categorical": "shares", "text": "kind"}
    if not all(needed.get(column["kind"], "typical") in column for column in layout["columns"]):
        raise InputError(
            "This model was saved without a summary of its training data. Repeat the command that "
            "made it, with force=true."
        )


def features_of(cells: Mapping[str, np.ndarray], layout: Layout) -> pd.DataFrame:
    readings = {
        name: Reading("categorical", pd.Categorical(pd.array(values, "string")))
        if values.dtype == object
        else Reading("numeric", values)
        for name, values in cells.items()
    }
    return to_features(readings, layout)


def _cells_at(column: Mapping[str, Any], shares: np.ndarray) -> np.ndarray:
    gaps = column.get("missing", 0)
    is_gap, among_rest = shares < gaps, ((shares - gaps) / (1 - gaps or 1)).clip(0, 1 - 1e-9)
    if column["kind"] == "text":
        return np.full(len(shares), None)
    if column["kind"] != "categorical":
        typical = np.array(column.get("typical", _OF_ANY_SIZE), float)
        return np.where(is_gap, np.nan, typical[(among_rest * len(typical)).astype(int)])
    *common, rest = column.get("shares", [1])
    rare = column.get("seen", [])[len(common) :] or [UNSEEN]
    names = np.array([*column.get("seen", [])[: len(common)], *rare], object)
    ends = np.cumsum([*common, *[rest / len(rare)] * len(rare)])
    cells = names[ends.searchsorted(among_rest * ends[-1], "right")]
    cells[is_gap] = None
    return cells
