"""What a column holds: numbers, booleans, durations, dates or categories."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tabbench.data.columns.clock import parse_durations
from tabbench.data.columns.dates import parse_dates, to_seconds
from tabbench.data.columns.numbers import parse_booleans, parse_numbers, possible_marks
from tabbench.data.readers.cells import (
    NO_BREAK_SPACE,
    THOUSANDS_POINTS,
    as_categories,
    distinct_texts,
    trimmed,
    without_gap_words,
)
from tabbench.data.table import Source
from tabbench.specs import DatasetSpec

Kind = Literal["numeric", "boolean", "duration", "date", "categorical", "text"]
# Each gives one number a row, so that any of them can stand where training had another.
NUMBERS: tuple[Kind, ...] = "numeric", "boolean", "duration"

_SAMPLE_SIZE = 500
_MOST_STRAYS = 0.1  # of a column's distinct values; with more, it holds categories
_HELD = {"numeric": "numbers", "boolean": "true and false", "duration": "times", "date": "dates"}
# Numbers, dates and durations begin with a digit, a sign, a month or a weekday.
_MAY_BE_A_VALUE = re.compile(
    r"(?i)(?![a-z]).*\d|(true|false)$|[+-]?inf|pt?-?\d|"
    r"(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun).*\d"
)
_STORED_NUMBERS = "integer", "floating", "mixed-integer-float", "decimal"


@dataclass(frozen=True)
class Reading:
    """One way to read a column.

    `strays` are the rows whose text is not of the column's kind. Their values are NaN.
    `convention` is the decimal mark, or whether the day comes first, or None if that is moot.
    """

    kind: Kind
    values: Any
    strays: tuple[int, ...] = ()
    convention: str | bool | None = None


def ways_to_read(
    cells: pd.Series | np.ndarray, kind: Kind | None, spec: DatasetSpec
) -> list[Reading]:
    """A column as its kind, or as what it seems: two ways, if its cells allow two conventions."""
    if isinstance(cells, np.ndarray) and kind in (None, *NUMBERS):
        return [Reading("numeric", _without_codes(cells, spec))]
    cells = pd.Series(cells) if isinstance(cells, np.ndarray) else cells
    if kind == "text" or (kind is None and isinstance(cells.dtype, pd.CategoricalDtype)):
        kind = "categorical"  # free text is read alike, and differs in the features that it gives
    typed = _read_typed(cells, spec) if kind != "categorical" else None
    if typed and (kind in (None, typed.kind) or (kind in NUMBERS and typed.kind in NUMBERS)):
        return [typed]
    text, rows = distinct_texts(cells, spec.missing)
    if kind != "categorical":
        is_mixed = cells.dtype == object and kind != "date"
        values = (
            distinct_texts(cells.map(_beyond_doubt), spec.missing) if is_mixed else (text, rows)
        )
        if ways := _read_text(*values, kind, spec):
            return ways
    if pc.ends_with(text, ".0").true_count:  # as pandas saves the code 1 beside a missing value
        text = trimmed(pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1"), spec.missing)
    return [Reading("categorical", as_categories(text, rows))]


def describe_strays(source: Source, name: str, reading: Reading) -> str:
    row, *others = reading.strays
    more = f", and {len(others):,} more have other text" if others else ""
    return f"Column {name!r} holds {_HELD[reading.kind]}, but {quote(source, name, row)}{more}."


def quote(source: Source, name: str, row: int) -> str:
    return f"data row {row + 1:,} has {str(source.frame[name].iloc[row]).strip()[:40]!r}"


def _read_typed(cells: pd.Series, spec: DatasetSpec) -> Reading | None:
    """The values of a column whose type leaves nothing to parse."""
    if cells.dtype == object:
        is_stored = pd.api.types.infer_dtype(cells) in _STORED_NUMBERS
        cells = (
            cells.mask(cells.isna(), np.nan).astype(float) if is_stored else cells.infer_objects()
        )
    code = cells.dtype.kind
    if code == "M":
        return Reading("date", to_seconds(cells))
    if code not in "biufm":
        return None
    cells = cells.dt.total_seconds() if code == "m" else cells
    is_plain = isinstance(cells.dtype, np.dtype)
    values = np.asarray(cells, float) if is_plain else cells.to_numpy(float, na_value=np.nan)
    kind: Kind = "boolean" if code == "b" else "duration" if code == "m" else "numeric"
    return Reading(kind, _without_codes(values, spec))


def _beyond_doubt(cell: Any) -> Any:
    """A cell that is stored as a number, spelt without a mark: 1.234 is 1234e-3."""
    if not isinstance(cell, float | np.floating | Decimal):
        return cell
    sign, digits, exponent = Decimal(str(cell)).as_tuple()
    return (
        f"{'-' * sign}{''.join(map(str, digits))}e{exponent}" if isinstance(exponent, int) else cell
    )


def _without_codes(values: np.ndarray, spec: DatasetSpec) -> np.ndarray:
    """Turn numbers that stand for a missing value, such as -999, into NaN."""
    if not spec.missing:
        return values
    codes = parse_numbers(pa.array(spec.missing), ".")
    return np.where(np.isin(values, codes), np.nan, values)


def _read_text(
    text: pa.Array, rows: np.ndarray, kind: Kind | None, spec: DatasetSpec
) -> list[Reading]:
    """Read each distinct text once. A column of words gives nothing."""
    text = without_gap_words(text)
    is_filled = text.is_valid().to_numpy(False)
    if not kind and len(text) <= _SAMPLE_SIZE and not _may_hold_values(text):
        return []
    filled = rows[is_filled[rows]]
    sample = text.take(filled[:: len(filled) // _SAMPLE_SIZE + 1]).unique()
    if not kind and not _may_hold_values(sample):
        return []
    candidates = ("date",) if kind == "date" else NUMBERS if kind else (*NUMBERS, "date")
    best, hits = _likeliest(sample, candidates)
    if not kind and hits < max(len(sample) / 2, 1):
        return []
    ways = open_ways(text, best)
    strays = {convention: np.isnan(values) & is_filled for convention, values in ways.items()}
    fewest = min(len(text.filter(is_stray).unique()) for is_stray in strays.values())
    if fewest and not kind and fewest > _MOST_STRAYS * len(text.drop_null().unique()):
        return []
    return [
        Reading(
            best,
            _without_codes(values, spec)[rows],
            tuple(np.flatnonzero(strays[convention][rows]).tolist()),
            convention,
        )
        for convention, values in ways.items()
    ]


def _may_hold_values(text: pa.Array) -> bool:
    return any(_MAY_BE_A_VALUE.match(cell) for cell in text.to_pylist() if cell)


def _likeliest(sample: pa.Array, candidates: Iterable[Kind]) -> tuple[Kind, int]:
    """The kind that can read the most cells, and how many."""
    hits: dict[Kind, int] = {}
    for kind in candidates:
        hits[kind] = max(int(np.sum(~np.isnan(v))) for v in _all_ways(sample, kind).values())
        if hits[kind] == len(sample):
            break
    return max(hits.items(), key=lambda item: item[1])


def _all_ways(text: pa.Array, kind: Kind) -> dict[Any, np.ndarray]:
    if pc.string_is_ascii(text).false_count:
        text = pc.replace_substring_regex(text, NO_BREAK_SPACE.pattern, " ")
    if kind == "date":
        return parse_dates(text)
    if kind != "numeric":
        return {None: parse_booleans(text) if kind == "boolean" else parse_durations(text)}
    return {mark: parse_numbers(text, mark or ".") for mark in possible_marks(text)}


def open_ways(text: pa.Array, kind: Kind) -> dict[Any, np.ndarray]:
    """The values under the conventions that can read the most cells."""
    ways = _all_ways(text, kind)
    first, *others = ways.values()
    if not others or np.array_equal(first, others[0], equal_nan=True):
        return {None: first} if others else ways
    unread = {convention: np.isnan(values).sum() for convention, values in ways.items()}
    best = {key: values for key, values in ways.items() if unread[key] == min(unread.values())}
    if list(best) == [","]:
        # A slip such as 1,5 does not turn more numerous values such as 1.826 into thousands.
        changed = np.count_nonzero(np.abs(ways[","]) > np.abs(ways["."]))
        is_shown = pc.match_substring_regex(text, THOUSANDS_POINTS.pattern).true_count
        if not is_shown and changed > unread["."] - unread[","]:
            return ways
    return best
