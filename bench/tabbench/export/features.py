"""From the user's own columns, as a graph's inputs, to a table's features."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tabbench.data.categories import Levels, to_indices
from tabbench.data.columns.clock import DAY
from tabbench.data.columns.familiarity import PANDAS_GAPS, respelt
from tabbench.data.columns.kinds import ways_to_read
from tabbench.data.columns.layout import Layout
from tabbench.data.columns.notation import Notation
from tabbench.export.graph import Graph, Value
from tabbench.specs import DatasetSpec

_DAYS_IN_400_YEARS = 146_097
_MARCH_OF_YEAR_0 = -719_468  # in days since 1970


@dataclass(frozen=True)
class Words:
    """A column of categories. `code` is a row's position among `read`, whose last is unseen."""

    code: Value
    read: pd.Series


class GraphFeatures:
    """Adds an input for each of the layout's columns. `levels` are all that any member knows."""

    def __init__(self, graph: Graph, layout: Layout, levels: Mapping[str, set[str]]) -> None:
        self.graph = graph
        self._words: dict[str, Words] = {}
        self.matrices: dict[str, Any] = {}  # the preprocessor behind each matrix, by its name
        spec = DatasetSpec(source="frame", missing=layout["settings"]["missing"])
        plain: dict[str, Value] = {}
        parts: dict[str, Value] = {}
        for column in layout["columns"]:
            name, is_words = column["name"], column["kind"] == "categorical"
            given = graph.input(name, object if is_words else np.float64)
            if is_words:
                self._words[name] = _words(given, column, levels.get(name, set()), spec)
            elif column["kind"] == "date":
                of_date = _date_parts(given.reshape(0, 1))
                parts |= {feature: of_date[part] for feature, part in column["parts"].items()}
            else:
                plain[name] = given.reshape(0, 1)
        blocks = [_without_codes(graph.side_by_side([*plain.values()]), spec)] if plain else []
        self._names = [*plain, *parts]
        self._numbers = graph.side_by_side([*blocks, *parts.values()]) if self._names else None

    def numbers(self, names: Sequence[str]) -> Value:
        assert self._numbers
        return self._numbers.columns([self._names.index(name) for name in names])

    def indices(self, columns: Sequence[tuple[str, Levels]]) -> Value:
        """What `to_indices` gives for each of these columns, side by side."""
        tables = [to_indices(self._words[name].read, levels) for name, levels in columns]
        codes = self.graph.side_by_side([self._words[name].code for name, _ in columns])
        return (codes + starts_of(tables)).looked_up_in(np.concatenate(tables))


def starts_of(tables: Sequence[np.ndarray]) -> np.ndarray:
    """Where each table starts once they are joined end to end."""
    return np.cumsum([0, *map(len, tables[:-1])])


def _words(given: Value, column: Mapping[str, Any], levels: set[str], spec: DatasetSpec) -> Words:
    """List each spelling that means something, with what `predict` would read it as."""
    others = *column.get("spellings", ()), *column.get("seen", ()), *PANDAS_GAPS, *spec.missing
    spellings = sorted({"", "?", *levels, *others})
    cells = pd.Series([*spellings, max(spellings, key=len) + " unseen"], dtype="string")
    (reading,) = ways_to_read(column["name"], cells, "categorical", spec, Notation())
    read = pd.Series(respelt(reading.values, column))
    return Words(given.position_among(spellings).reshape(0, 1), read)


def _without_codes(numbers: Value, spec: DatasetSpec) -> Value:
    """Infinite values, and those that `dataset.missing` names, are missing."""
    numbers = numbers.unless(abs(numbers).equals(np.inf), np.nan)
    for code in spec.missing:
        with suppress(ValueError):
            numbers = numbers.unless(numbers.equals(float(code)), np.nan)
    return numbers


def _date_parts(seconds: Value) -> dict[str, Value]:
    """The parts of `dates.PARTS`, by the arithmetic of a calendar whose years begin in March."""
    seconds = (seconds * 1e3).apply("Round") / 1e3
    days = seconds // DAY
    minute = (seconds - days * DAY) // 60
    era = (days - _MARCH_OF_YEAR_0) // _DAYS_IN_400_YEARS
    in_era = days - _MARCH_OF_YEAR_0 - era * _DAYS_IN_400_YEARS
    year = (in_era - in_era // 1460 + in_era // 36_524 - in_era // 146_096) // 365
    in_year = in_era - (365 * year + year // 4 - year // 100)
    from_march = (5 * in_year + 2) // 153
    is_next_year = (from_march >= 10).astype(np.float64)
    return {
        "days": seconds / DAY,
        "year": year + 400 * era + is_next_year,
        "month": from_march + 3 - 12 * is_next_year,
        "day": in_year - (153 * from_march + 2) // 5 + 1,
        "weekday": days + 3 - 7 * ((days + 3) // 7),
        "hour": minute // 60 + (minute - 60 * (minute // 60)) / 60,
    }
