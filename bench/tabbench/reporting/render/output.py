"""Writing CSV files that are safe to open in a spreadsheet, and over nothing that is needed."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from tabbench.errors import InputError
from tabbench.store.files import write_text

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
    write_text(path, csv_text(frame))


def check_output(path: str | Path, inputs: Iterable[str | Path]) -> Path:
    """Refuse a place to write where that would destroy something."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if target.resolve() in {Path(source).expanduser().resolve() for source in inputs}:
        raise InputError(f"{path} is already read or written by this command. Choose another name.")
    return target
