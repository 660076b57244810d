"""Which of a table's features a fit uses, and what it makes of their dates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabbench.data.generated import DAYS_A_YEAR, Generated
from tabbench.data.readers.cells import find_column
from tabbench.data.table import Table
from tabbench.errors import InputError

_CYCLE_DAYS = {"day": 30.4, "weekday": 7, "hour": 1}
_FEWEST_CYCLES = 1.5  # in fewer, a line cannot tell a cycle from the trend
_HARMONICS = 3


@dataclass(frozen=True)
class ColumnPlan:
    """`left_out` features are not used, and no generated feature is made of the `ordered` ones.

    `times` are the days of each date, and a time split's own feature.
    """

    left_out: frozenset[str] = frozenset()
    ordered: frozenset[str] = frozenset()
    times: frozenset[str] = frozenset()
    seasons: tuple[Generated, ...] = ()


def plan_columns(
    table: Table, training: pd.DataFrame, is_scaled: bool, directions: Mapping[str, int]
) -> ColumnPlan:
    """Plan a fit on the `training` features. Trees take their inputs unscaled."""
    left_out, times, seasons = {table.exposure} - {None}, set(), []
    for column in (c for c in table.layout.get("columns", ()) if c["kind"] == "date"):
        feature_of = {part: feature for feature, part in column["parts"].items()}
        times.add(days := feature_of.pop("days"))
        span = np.nan_to_num(training[days].max() - training[days].min())
        if days in directions:  # any other part would fall back as time goes on
            left_out |= set(feature_of.values())
        elif is_scaled:
            cycles = {part: span / _CYCLE_DAYS.get(part, np.inf) for part in feature_of}
            left_out |= {feature_of[part] for part in cycles if cycles[part] < _FEWEST_CYCLES}
            seasons += _waves(days) if span >= _FEWEST_CYCLES * DAYS_A_YEAR else []
        elif span > DAYS_A_YEAR:
            seasons.append(Generated("season", (days,)))
    times |= {table.time_feature} if table.time_feature else set()
    return ColumnPlan(
        frozenset(map(str, left_out)), frozenset(directions), frozenset(times), tuple(seasons)
    )


def _waves(days: str) -> list[Generated]:
    harmonics = range(1, _HARMONICS + 1)
    return [Generated(wave, (days,), harmonic=n) for n in harmonics for wave in ("sin", "cos")]


def directions_of(table: Table, monotone: Sequence[tuple[str, int]]) -> dict[str, int]:
    """For each constrained feature, whether the model's output must rise (1) or fall (−1)."""
    directions, columns = {}, {column["name"]: column for column in table.layout.get("columns", ())}
    for asked, sign in monotone:
        name = find_column(asked, pd.Index(table.layout["header"]), "monotone")
        if name not in columns or name == table.exposure:
            raise InputError(
                f"monotone={{{asked}: {sign}}}: the models do not learn from {name!r}."
            )
        if columns[name]["kind"] in ("categorical", "text"):
            raise InputError(
                f"monotone={{{asked}: {sign}}}: {name!r} holds words, which have no order. It "
                "must hold numbers or dates."
            )
        # The libraries constrain the second class's probability.
        directions[feature_in_order(columns[name])] = -sign if table.positive == 0 else sign
    return directions


def feature_in_order(column: Mapping[str, object]) -> str:
    """The feature that keeps the order of a layout's column: for a date, its days."""
    parts = column.get("parts")
    return next(iter(parts)) if isinstance(parts, dict) else str(column["name"])
