"""A short cut for a service that predicts a row at a time.

Typing a column costs far more than predicting for one cell of it. Where every cell is a usual
number, an ISO date, a category as training spelt it or a usual gap, there is nothing to type, and
nothing to warn of.
"""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any, cast

import numpy as np
import pandas as pd

from tabbench.data.columns.dates import date_parts
from tabbench.data.columns.familiarity import PANDAS_GAPS, is_many_more
from tabbench.data.columns.layout import Layout, source_columns
from tabbench.data.columns.summaries import usual_range

_MOST_ROWS = 16
_NUMBERS = int, float, np.int64, np.float64
_ISO = re.compile(r"\d{4}-\d{2}-\d{2}([T ]\d{2}:\d{2}(:\d{2})?)?", re.ASCII)


class _NotPlainError(Exception):
    """A cell needs typing."""


class FewRows(dict[str, np.ndarray]):
    """Features by name, with as much of a DataFrame as predicting uses. It is far quicker."""

    def __len__(self) -> int:
        return len(next(iter(self.values())))

    @property
    def index(self) -> range:
        return range(len(self))


class PlainRows:
    def __init__(self, layout: Layout) -> None:
        self.columns, names = layout["columns"], source_columns(layout)
        self.repeats = {f"{name}.1" for name in names} - {*layout.get("header", ())}
        self.readers = list(map(_reader_of, self.columns))
        self.has_codes_for_gaps = bool(layout["settings"]["missing"])

    def features(self, rows: Any) -> pd.DataFrame | None:
        """The rows in a form that a `Predictor` accepts, or None if any cell needs typing."""
        records = _records(rows)
        are_usual = (isinstance(r, Mapping) and self.repeats.isdisjoint(r) for r in records)
        if self.has_codes_for_gaps or not records or not all(are_usual):
            return None
        features, gaps = FewRows(), np.zeros(len(records), int)
        with suppress(_NotPlainError, KeyError):
            for column, read in zip(self.columns, self.readers, strict=True):
                cells = [record[column["name"]] for record in records]
                is_gap = [c is None or (isinstance(c, float) and math.isnan(c)) for c in cells]
                if any(is_gap):
                    _require_usual_gaps(column, sum(is_gap), len(cells))
                    gaps += is_gap
                values = [None if gap else read(c) for c, gap in zip(cells, is_gap, strict=True)]
                features.update(_features_of(column, values))
            return cast(pd.DataFrame, features) if gaps.max() < len(self.columns) else None
        return None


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


def _reader_of(column: Mapping[str, Any]) -> Callable[[Any], Any]:
    """The function that gives a plain cell's number, seconds or category."""
    (low, high), kind = usual_range(column), column["kind"]
    categories = {*column.get("seen", ())} - {*column.get("spellings", ())}

    def category(cell: Any) -> str:
        name = str(cell) if type(cell) is int else cell
        if type(name) is not str or name not in categories:
            raise _NotPlainError
        return name

    def number(cell: Any) -> float:
        if kind == "date":
            cell = _seconds(cell)
        elif kind == "boolean" and type(cell) is bool:
            cell = int(cell)
        if not (type(cell) in _NUMBERS and abs(cell) < 1e300 and low <= cell <= high):
            raise _NotPlainError
        return cell

    return category if kind in ("categorical", "text") else number


def _seconds(cell: Any) -> float | None:
    if type(cell) is date or (type(cell) is str and _ISO.fullmatch(cell)):
        with suppress(ValueError):
            cell = datetime.fromisoformat(str(cell))
    if not isinstance(cell, datetime) or cell is pd.NaT:
        return None
    return (cell if cell.tzinfo else cell.replace(tzinfo=UTC)).timestamp()


def _require_usual_gaps(column: Mapping[str, Any], count: int, size: int) -> None:
    may_be_a_word = column["kind"] == "text" or not {*PANDAS_GAPS}.isdisjoint(
        column.get("seen", ())
    )
    if may_be_a_word or is_many_more(count, size, column.get("missing", 0)):
        raise _NotPlainError


def _features_of(column: Mapping[str, Any], values: list[Any]) -> dict[str, np.ndarray]:
    if column["kind"] == "date":
        parts = date_parts(np.array(values, float), column["parts"].values())
        return {feature: parts[part] for feature, part in column["parts"].items()}
    return {column["name"]: np.array(values, object if column["kind"] == "categorical" else float)}
