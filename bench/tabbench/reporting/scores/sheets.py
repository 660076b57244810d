"""Reading a CSV file of scores, however a spreadsheet has saved it."""

import math
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

import pandas as pd
import pyarrow as pa

from tabbench.data.columns.kinds import open_ways
from tabbench.data.readers.cells import GAP_WORDS, one_form
from tabbench.data.readers.delimited import open_delimited
from tabbench.data.readers.opening import DAMAGE, unpack
from tabbench.data.readers.outline import Wanted
from tabbench.errors import InputError
from tabbench.reporting.render.output import unguard
from tabbench.specs import DatasetSpec

_BLANKS = {"", *GAP_WORDS}


def tidy(name: str) -> str:
    """Normalise a name, so that names that look the same are equal."""
    return one_form(name.strip().rstrip("\0"))


def column_key(title: str) -> str:
    """Normalise a header: `Mean Rank` becomes `mean_rank`."""
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", title).strip(" .").casefold())


def read_sheet(path: Path, landmarks: Collection[str]) -> pd.DataFrame:
    """Read cells as text, indexed by line. The header is the row with the most `landmarks`."""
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
    """Parse cells such as 1,234.5 or 1.234,5 or 85% as numbers. Blanks become NaN."""
    texts = [text for text in pd.unique(cells.to_numpy().ravel()) if text.casefold() not in _BLANKS]
    ways = open_ways(pa.array(texts, pa.string()), "numeric")
    mark, values = next(iter(ways.items()))
    others = ways.get(",", values)
    for text, value, other in zip(texts, values, others, strict=True):
        if math.isnan(value):
            raise InputError(
                f"{_locate(text, cells, path)} is not a number with a decimal "
                f"{'comma' if mark == ',' else 'point'}. Correct it, or leave the cell empty."
            )
        # A lone 1.234 is read as we write it, but a lone 1,234 is ambiguous.
        if "," in text and value != other and not math.isnan(other):
            raise InputError(
                f"{_locate(text, cells, path)} could mean {value:g} or {other:g}. "
                "Save the numbers with a decimal point and no thousands separator."
            )
    return cells.map(dict(zip(texts, values.tolist(), strict=True)).get).astype(float)


def _locate(text: str, cells: pd.DataFrame, path: Path) -> str:
    line, column = cells.eq(text).stack().idxmax()
    return f"{path}, line {line}, column {column}: {text!r}"
