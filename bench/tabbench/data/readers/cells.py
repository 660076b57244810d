"""Cells and column names as text, whatever type they came in."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tabbench.errors import InputError, suggest

# These are gaps among numbers, dates and booleans. Among other words they are categories.
GAP_WORDS = (
    *("na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "none", "missing", "\\n"),
    *("-", "--", "\N{EN DASH}", "\N{EM DASH}", "."),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)


def as_text(cells: pd.Series, missing: Sequence[str] = ()) -> pa.Array:
    """Cells without the spaces around them. Empty ones, `?` and those in `missing` are null."""
    text = pc.utf8_trim(_spell(cells), " \t\r\n\0\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}")
    return blank_out(text, pc.is_in(text, pa.array(["", "?", *missing])))


def without_gap_words(text: pa.Array) -> pa.Array:
    return blank_out(text, pc.is_in(pc.ascii_lower(text), pa.array(GAP_WORDS)))


def blank_out(text: pa.Array, where: pa.Array) -> pa.Array:
    return pc.if_else(where, None, text) if where.true_count else text


def as_categories(text: pa.Array) -> pd.Categorical:
    """Categories in alphabetical order, with accents in one form however they were typed."""
    encoded = text.dictionary_encode()
    names = [unicodedata.normalize("NFC", name) for name in encoded.dictionary.to_pylist()]
    codes, levels = pd.factorize(pd.array(names, dtype="string"), sort=True)
    positions = encoded.indices.fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(np.append(codes, -1)[positions], pd.Index(levels))


def cell_text(value: Any) -> str:
    """One value as its owner would write it: a spreadsheet's 3.0 is 3."""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def tidy_name(name: Any) -> str:
    return " ".join(unicodedata.normalize("NFC", cell_text(name)).split())


def unique_names(names: Iterable[Any]) -> list[str]:
    """Tidy column names. Blank and repeated ones are renamed as pandas would rename them."""
    tidy = [tidy_name(name) or f"Unnamed: {position}" for position, name in enumerate(names)]
    taken, copies, unique = set(tidy), dict.fromkeys(tidy, 0), []
    for name in tidy:
        renamed = name
        while copies[name] and renamed in taken:
            renamed = f"{name}.{copies[name]}"
            copies[name] += renamed in taken
        copies[name] += 1
        taken.add(renamed)
        unique.append(renamed)
    return unique


def is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__", name))


def match_column(name: str, columns: pd.Index) -> str | None:
    """The column of this name, or the only one that has it in another letter case."""
    name = tidy_name(name)
    if name in columns:
        return name
    matches = [column for column in columns if column.casefold() == name.casefold()]
    return matches[0] if len(matches) == 1 else None


def find_column(name: str, columns: pd.Index, key: str) -> str:
    """The column that the setting `key` names."""
    if (column := match_column(name, columns)) is None:
        hint = suggest(name, columns)
        if sum(bool(re.fullmatch(r"-?[\d.,]+", name)) for name in columns) > len(columns) / 2:
            hint += " If the file has no header, dataset.header=0 numbers its columns from 1."
        raise InputError(f"{key}={name}: there is no such column. {hint}")
    return column


def _spell(cells: pd.Series) -> pa.Array:
    if isinstance(cells.dtype, pd.StringDtype):
        text = pa.array(cells, pa.large_string())
        return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    if cells.dtype == object:  # not factorized, since lists have no hash and True equals 1
        gaps = cells.isna().to_numpy()
        return pa.array(list(map(cell_text, cells)), pa.large_string(), mask=gaps)
    codes, distinct = pd.factorize(cells)
    spellings = pa.array(list(map(cell_text, distinct)), pa.large_string())
    return spellings.take(pa.array(codes, mask=codes < 0))
