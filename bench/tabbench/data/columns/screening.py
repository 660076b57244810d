"""Checks on a typed table: which columns and cells are left out, and the notices about them."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from tabbench.data.columns.kinds import Kind, Reading, describe_strays, quote
from tabbench.data.columns.target import Target
from tabbench.data.readers.cells import is_unnamed
from tabbench.data.table import Source
from tabbench.errors import InputError
from tabbench.wording import as_override, counted, quoted

_FEWEST_ROWS = 10
_DASK_INDEX = "__null_dask_index__"


def useless_columns(
    readings: dict[str, Reading], spared: Collection[str], has_target: np.ndarray
) -> dict[str, str]:
    """The columns that say nothing about a row, each with the reason."""
    useless = {}
    may_be_empty = has_target.any() and not has_target.all()
    for name, reading in readings.items():
        is_text = reading.kind == "categorical"
        values = reading.values.codes if is_text else reading.values
        if name in spared:
            continue
        if _is_constant(values):
            useless[name] = "constant"
        elif may_be_empty and pd.isna(reading.values[has_target]).all():
            useless[name] = "empty in every row that has a target"
        elif name == _DASK_INDEX or (is_unnamed(name) and _is_index(name, values, is_text)):
            useless[name] = "a saved index"
        elif reading.kind == "numeric" and _counts_rows(values):
            useless[name] = "a row counter"
    return useless


def _is_constant(values: np.ndarray) -> bool:
    return bool(np.isnan(values).all() if np.isnan(values[0]) else (values == values[0]).all())


def _is_index(name: str, values: np.ndarray, is_text: bool) -> bool:
    may_repeat = name.startswith("Unnamed: 0") and not is_text  # as it does after a concat
    return _are_whole(values) and (may_repeat or len(pd.unique(values)) == len(values))


def _counts_rows(values: np.ndarray) -> bool:
    may_count = values[-1] - values[0] == len(values) - 1
    return may_count and np.array_equal(values, np.round(values[0]) + np.arange(len(values)))


def _are_whole(values: np.ndarray) -> bool:
    return bool(np.all(np.round(values) == values))


def drop_notices(useless: dict[str, str]) -> list[str]:
    return [
        f"Dropped as {reason}: {quoted([name for name in useless if useless[name] == reason])}."
        for reason in dict.fromkeys(useless.values())
    ]


def check_cells(source: Source, readings: dict[str, Reading], target_name: str) -> list[str]:
    """Notices about cells that are read as missing. In the target, such a cell is an error."""
    notices = []
    for name, reading in readings.items():
        as_codes = reading.strays and as_override("categorical", name)
        if reading.strays and name == target_name:
            raise InputError(
                f"{describe_strays(source, name, reading)} Correct such cells, name them in "
                f"dataset.missing, or set {as_codes} to make classes of them all."
            )
        if reading.strays:
            notices.append(
                f"{describe_strays(source, name, reading)} Such cells count as missing. "
                f"If the column holds codes, set {as_codes}."
            )
        if reading.kind == "numeric" and (count := np.isinf(reading.values).sum()):
            notices.append(f"Column {name!r} has infinite values ({count:,}): read as missing.")
    return notices


def check_chosen_kinds(
    source: Source, readings: dict[str, Reading], chosen: Mapping[str, Kind]
) -> None:
    """Refuse a type that the user has set if no value of the column fits it."""
    for name in chosen.keys() & readings.keys():
        if (strays := readings[name].strays) and np.isnan(readings[name].values).all():
            raise InputError(
                f"Column {name!r} is set to be {chosen[name]}, but none of its values can be read "
                f"so: {quote(source, name, strays[0])}. Save them in a usual form, such as 1234.5 "
                "or 2024-01-31 18:30, or leave the type out."
            )


def check_names(target_name: str, used: Collection[str]) -> list[str]:
    return [
        f"The name {target_name!r} is repeated. The first such column is the target and {name!r} "
        f"is a feature: dataset.target chooses, and {as_override('drop', name)} leaves it out."
        for name in used
        if name.startswith(target_name) and re.fullmatch(r"\.\d+", name[len(target_name) :])
    ]


def check_target(name: str, column: str, target: Target, as_given: bool) -> list[str]:
    lacking = int(np.count_nonzero(~target.known))
    if as_given:
        if lacking:
            raise InputError(f"The target is NaN or infinite in {lacking:,} rows. Drop them.")
        return []
    check_rows(name, len(target.values), f"rows with a value in {column!r}")
    if np.ptp(target.values) == 0:
        raise InputError(f"The target {column!r} is {target.values[0]:g} in every row.")
    return [f"Dropped {counted(lacking, 'row')} without a target."] if lacking else []


def check_rows(name: str, count: int, what: str) -> None:
    if count < _FEWEST_ROWS:
        raise InputError(
            f"{name} has too few {what}: {count}. "
            f"Training, validation and test need at least {_FEWEST_ROWS}."
        )
