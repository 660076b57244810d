"""Writing CSV files that are safe to open in a spreadsheet."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from tabbench.store.outputs import write_file

# Text that a spreadsheet would run as a formula. Text that already has apostrophes before a formula
# matches too, so that `unguard` can always remove exactly one.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
# A signed number or a bare sign runs nothing, and both are common class labels.
_HARMLESS = re.compile(r"[+-]+|[+-][0-9., ]*[0-9]\.?([eE][+-]?[0-9]+)?%?")


def guard(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def csv_text(frame: pd.DataFrame, header: bool = True) -> str:
    guarded = frame.apply(_guarded)
    return guarded.rename(columns=guard).to_csv(index=False, header=header, lineterminator="\n")


def _guarded(column: pd.Series) -> pd.Series:
    if column.dtype.kind != "O":
        return column
    # `map` would turn whole numbers into floats in a column with missing values.
    return pd.Series([guard(cell) for cell in column], column.index, dtype=object)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    write_file(path, csv_text(frame))
