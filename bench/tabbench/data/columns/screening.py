"""What a table loses on the way in, and the notices that say so."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from tabbench.data.columns.kinds import Reading, describe_strays
from tabbench.data.columns.target import Target
from tabbench.data.readers.cells import is_unnamed
from tabbench.data.table import Source
from tabbench.errors import InputError
from tabbench.wording import as_override, counted, quoted

_FEWEST_ROWS = 10


def useless_columns(readings: dict[str, Reading], spared: Collection[str]) -> dict[str, str]:
    """The columns that say nothing about a row, each with the reason."""
    useless = {}
    for name, reading in readings.items():
        is_text = reading.kind == "categorical"
        values = reading.values.codes if is_text else reading.values
        if name in spared:
            continue
        if np.all(values == values[0]) or np.isnan(values).all():
            useless[name] = "constant"
        elif is_unnamed(name) and _is_index(name, values, is_text):
            useless[name] = "a saved index"
        elif reading.kind == "numeric" and _counts_rows(values):
            useless[name] = "a row counter"
    return useless


def _is_index(name: str, values: np.ndarray, is_text: bool) -> bool:
    may_repeat = name.startswith("Unnamed: 0") and not is_text  # as it does after a concat
    return _are_whole(values) and (may_repeat or len(pd.unique(values)) == len(values))


def _counts_rows(values: np.ndarray) -> bool:
    return np.array_equal(values, np.round(values[0]) + np.arange(len(values)))


def _are_whole(values: np.ndarray) -> bool:
    return bool(np.all(np.round(values) == values))


def drop_notices(useless: dict[str, str]) -> list[str]:
    return [
        f"Dropped as {reason}: {quoted([name for name in useless if useless[name] == reason])}."
        for reason in dict.fromkeys(useless.values())
    ]


def check_cells(source: Source, readings: dict[str, Reading], target_name: str) -> list[str]:
    """Tell of the cells read as missing. In the target that would be too much of a guess."""
    notices = []
    for name, reading in readings.items():
        as_codes = as_override("categorical", name)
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
