"""Cells and column names as text, whatever type they came in."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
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
_SPACES = " \t\r\n\0\xa0\u2007\u202f\u200b\ufeff\N{IDEOGRAPHIC SPACE}"
THOUSANDS_POINTS = re.compile(r"\d\.\d{3}(,\d|\.\d{3})")  # as in 1.234,5 or 1.234.567
NO_BREAK_SPACE = re.compile("[\xa0\u2007\u202f]")
LARGEST_EXACT = 2**53  # beyond it, float64 cannot tell all whole numbers apart
_FEW_CATEGORIES = 20
_TEXT = pd.StringDtype("pyarrow")


def as_text(cells: pd.Series, missing: Sequence[str] = ()) -> pa.Array:
    return trimmed(_whole(_spell(cells)), missing)


def distinct_texts(cells: pd.Series, missing: Sequence[str] = ()) -> tuple[pa.Array, np.ndarray]:
    """The distinct cells as trimmed text, and each row's position among them.

    The last text is null, and stands for missing cells.
    """
    encoded = _whole(_spell(cells).dictionary_encode())
    texts = pa.concat_arrays([encoded.dictionary, pa.nulls(1, encoded.dictionary.type)])
    return trimmed(texts, missing), encoded.indices.fill_null(len(texts) - 1).to_numpy()


def trimmed(text: pa.Array, missing: Sequence[str] = ()) -> pa.Array:
    """Cells without the spaces around them. Empty ones, `?` and those in `missing` are null."""
    text = pc.utf8_trim(text, _SPACES)
    return blank_out(text, pc.is_in(text, _as_array("", "?", *missing)))


def without_gap_words(text: pa.Array) -> pa.Array:
    return blank_out(text, pc.is_in(pc.ascii_lower(text), _as_array(*GAP_WORDS)))


@cache
def _as_array(*words: str) -> pa.Array:
    return pa.array(words, pa.large_string())


def blank_out(text: pa.Array, where: pa.Array) -> pa.Array:
    return pc.if_else(where, None, text) if where.true_count else text


def as_categories(text: pa.Array, rows: np.ndarray | slice = slice(None)) -> pd.Categorical:
    """Turn the texts at `rows` into sorted categories, with accents and spaces normalised."""
    encoded = text.cast(pa.large_string()).dictionary_encode()
    names, codes = encoded.dictionary, np.arange(len(encoded.dictionary))
    if pc.string_is_ascii(names).false_count:
        merged = pa.array(map(one_form, names.to_pylist()), pa.large_string()).dictionary_encode()
        names, codes = merged.dictionary, merged.indices.to_numpy()
    order = pc.array_sort_indices(names).to_numpy()
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order))
    codes = np.append(ranks[codes], -1)[encoded.indices.fill_null(-1).to_numpy()]
    codes = codes.astype(np.min_scalar_type(-len(order) - 1))[rows]
    if len(names) <= _FEW_CATEGORIES:
        dtype = _shared_dtype(*sorted(names.to_pylist()))
    else:
        dtype = pd.CategoricalDtype(pd.Index(_TEXT.__from_arrow__(names.take(order))))
    return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)


@lru_cache
def _shared_dtype(*names: str) -> pd.CategoricalDtype:
    """A cached dtype. Making one is slow, and many columns of a wide table have the same."""
    return pd.CategoricalDtype(pd.Index(names, dtype=_TEXT))


def one_form(text: str) -> str:
    """Normalise text: accents become single characters, and no-break spaces become spaces."""
    return NO_BREAK_SPACE.sub(" ", unicodedata.normalize("NFC", text))


def loose_form(text: str) -> str:
    """Text without its letter case, letter width and final full stop, to find near matches."""
    return unicodedata.normalize("NFKC", text).casefold().removesuffix(".")


def cell_text(value: Any) -> str:
    """Write a value as text. A whole float loses its decimals, so 3.0 is 3."""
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


def with_unique_names(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(unique_names(frame.columns.tolist()), axis=1)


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
        raise InputError(f"{key}={name}: there is no such column. {suggest(name, columns)}")
    return column


def _whole(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _spell(cells: pd.Series) -> pa.Array | pa.ChunkedArray:
    if isinstance(cells.dtype, pd.StringDtype):
        return pa.array(cells, pa.large_string())
    if cells.dtype == object:  # not factorized, since lists have no hash and True equals 1
        gaps = cells.isna().to_numpy()
        return pa.array(list(map(cell_text, cells)), pa.large_string(), mask=gaps)
    codes, distinct = pd.factorize(cells)
    spellings = pa.array(list(map(cell_text, distinct)), pa.large_string())
    return spellings.take(pa.array(codes, mask=codes < 0))
