"""The one decimal mark that makes sense of a sheet of scores."""

import math
from pathlib import Path

import pandas as pd
import pyarrow as pa

from tabbench.data.columns.numbers import parse_numbers
from tabbench.data.readers.cells import GAP_WORDS
from tabbench.errors import InputError

_BLANKS = {"", *GAP_WORDS}


def read_numbers(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Cells such as 1,234.5 or 1.234,5 or 85% as numbers. Blanks are NaN."""
    texts = [text for text in pd.unique(cells.to_numpy().ravel()) if text.casefold() not in _BLANKS]
    dot = _parse(texts, ".")
    comma = _parse(texts, ",") if "," in "".join(texts) else dot
    values = min(dot, comma, key=lambda reading: list(reading.values()).count(None))
    if unreadable := [text for text in texts if values[text] is None]:
        mark = "point" if values is dot else "comma"
        raise InputError(
            f"{_locate(unreadable[0], cells, path)} is not a number with a decimal {mark}. "
            "Correct it, or leave the cell empty."
        )
    # 1.234 is how we write numbers ourselves, but 1,234 alone could be either.
    if None not in comma.values() and (doubtful := [t for t in texts if "," in t and dot[t]]):
        text = doubtful[0]
        if values is dot:
            raise InputError(
                f"{_locate(text, cells, path)} could mean {dot[text]:g} or {comma[text]:g}. "
                "Save the numbers with a decimal point and no thousands separator."
            )
    return cells.map(values.get).astype(float)


def _parse(texts: list[str], decimal: str) -> dict[str, float | None]:
    values = parse_numbers(pa.array(texts, pa.string()), decimal).tolist()
    return {text: None if math.isnan(v) else v for text, v in zip(texts, values, strict=True)}


def _locate(text: str, cells: pd.DataFrame, path: Path) -> str:
    line, column = cells.eq(text).stack().idxmax()
    return f"{path}, line {line}, column {column}: {text!r}"
