"""Writing CSV files that are safe to open in a spreadsheet."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from tabbench.store.outputs import write_file

# What a spreadsheet would run as a formula. Apostrophes before it count, so that the guard can be
# undone.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
# A signed number or a bare sign runs nothing, and both are common class labels.
_HARMLESS = re.compile(r"[+-]+|[+-][0-9., ]*[0-9]\.?([eE][+-]?[0-9]+)?%?")


def guard(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def csv_text(frame: pd.DataFrame) -> str:
    guarded = frame.apply(_guarded)
    return guarded.rename(columns=guard).to_csv(index=False, lineterminator="\n")


def _guarded(column: pd.Series) -> pd.Series:
    if column.dtype.kind != "O":
        return column
    # Not by `map`, which makes floats of whole numbers that stand beside a missing value.
    return pd.Series([guard(cell) for cell in column], column.index, dtype=object)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    write_file(path, csv_text(frame))
