"""Which columns of new rows have moved most from what they held in training."""

import numpy as np
import pandas as pd

from tabbench.data.columns.layout import Layout
from tabbench.data.columns.summaries import shares_of

_LEAST_MOVE = 0.05


def moved_columns(features: pd.DataFrame, layout: Layout) -> dict[str, float]:
    """The columns that have moved by more than chance, the furthest first.

    Each has the share of its values that would have to change for it to look as in training: the
    total variation distance. Dates, which always move, and free text are left out.
    """
    moved = {}
    for column in (column for column in layout["columns"] if "shares" in column):
        cells = features[column["name"]]
        values = cells.array if column["kind"] == "categorical" else cells.to_numpy(float)
        old = _with_gaps(np.array(column["shares"]), column["missing"])
        new = _with_gaps(shares_of(values, column), cells.isna().mean())
        # Twice the distance that the sampling of so few rows would give on average.
        chance = np.sqrt(2 / np.pi * old * (1 - old) / len(cells)).sum()
        if (distance := float(abs(new - old).sum() / 2)) > _LEAST_MOVE + chance:
            moved[column["name"]] = round(distance, 3)
    return dict(sorted(moved.items(), key=lambda item: -item[1]))


def _with_gaps(shares: np.ndarray, missing: float) -> np.ndarray:
    return np.append(shares * (1 - missing), missing)
