"""A short cut for a service that predicts a row at a time.

Typing a column costs far more than predicting for one cell of it. Where every cell is a usual
number or a category as training spelt it, there is nothing to type, and nothing to warn of.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tabbench.data.columns.layout import Layout, source_columns
from tabbench.data.columns.summaries import usual_range

_MOST_ROWS = 16
_NUMBERS = int, float, np.int64, np.float64


class PlainRows:
    def __init__(self, layout: Layout) -> None:
        columns = layout["columns"]
        self.names = source_columns(layout)
        self.index = pd.Index(self.names, dtype=object)
        self.repeats = {f"{name}.1" for name in self.names} - {*layout.get("header", ())}
        self.categories = [
            None if c["kind"] == "numeric" else {*c.get("seen", ())} - {*c.get("spellings", ())}
            for c in columns
        ]
        self.ranges = list(map(usual_range, columns))
        self.has_codes_for_gaps = bool(layout["settings"]["missing"])

    def features(self, rows: Any) -> pd.DataFrame | None:
        """The rows as a frame that a `Preprocessor` accepts, or None if any cell needs typing."""
        if self.has_codes_for_gaps:
            return None
        cells = []
        for record in _records(rows):
            if not isinstance(record, Mapping) or not self.repeats.isdisjoint(record):
                return None
            cells.append([record.get(name) for name in self.names])
            if not all(map(_is_plain, cells[-1], self.categories, self.ranges)):
                return None
        return pd.DataFrame(cells, columns=self.index, dtype=object) if cells else None


def _records(rows: Any) -> list[Any]:
    if isinstance(rows, Mapping):
        return [rows]
    if not isinstance(rows, pd.DataFrame | list) or len(rows) > _MOST_ROWS:
        return []
    if isinstance(rows, list):
        return rows
    if not rows.columns.is_unique:
        return []
    names, cells = rows.columns.tolist(), rows.to_numpy(object)
    return [dict(zip(names, row, strict=True)) for row in cells]


def _is_plain(cell: Any, categories: set[str] | None, usual: tuple[float, float]) -> bool:
    if categories is None:
        return type(cell) in _NUMBERS and abs(cell) < 1e300 and usual[0] <= cell <= usual[1]
    return type(cell) is str and cell in categories
