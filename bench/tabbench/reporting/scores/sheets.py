"""Reading a CSV file of scores, however a spreadsheet has saved it."""

import math
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

import pandas as pd
import pyarrow as pa

from tabbench.data.columns.numbers import parse_numbers
from tabbench.data.readers.cells import GAP_WORDS
from tabbench.data.readers.delimited import open_delimited
from tabbench.data.readers.opening import DAMAGE, unpack
from tabbench.data.readers.outline import Wanted
from tabbench.errors import InputError
from tabbench.reporting.render.output import unguard
from tabbench.specs import DatasetSpec

_BLANKS = {"", *GAP_WORDS}


def tidy(name: str) -> str:
    """One spelling for names that look the same."""
    return unicodedata.normalize("NFC", name.strip())


def column_key(title: str) -> str:
    """A header as we spell it: `Mean Rank` is `mean_rank`."""
    return re.sub(r"[\s-]+", "_", title.strip().casefold())


def read_sheet(path: Path, landmarks: Collection[str]) -> pd.DataFrame:
    """The cells as text, indexed by line number. The header is the row with most `landmarks`."""
    spec, wanted = DatasetSpec(), Wanted(landmarks, of_scores=True)
    try:
        text = open_delimited(unpack(path, spec), spec, wanted)
        rows = dict(text.rows())
    except DAMAGE as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Could not read {path}: {cause}.") from error
    except UnicodeError:
        raise InputError(f'{path} is not CSV text. Save it as "CSV UTF-8".') from None
    sheet = pd.DataFrame(list(rows.values()), list(rows), text.outline.header, dtype=str)
    return sheet.map(_unguarded).rename(columns=_unguarded)


def _unguarded(cell: str) -> str:
    return unguard(tidy(cell))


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
