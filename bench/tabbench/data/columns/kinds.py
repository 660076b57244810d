"""What a column holds: numbers, booleans, durations, dates or categories."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tabbench.data.columns.centuries import USUAL_LAST_YEAR, choose_last_year
from tabbench.data.columns.clock import check_zones, parse_durations
from tabbench.data.columns.dates import parse_dates, to_seconds
from tabbench.data.columns.money import LETTERS, check_currencies, may_be_codes, without_currency
from tabbench.data.columns.notation import Notation
from tabbench.data.columns.numbers import (
    are_long_codes,
    parse_booleans,
    parse_numbers,
    possible_marks,
)
from tabbench.data.columns.periods import MONTH_STARTS, are_months, may_lack_years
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
from tabbench.wording import as_override

Kind = Literal["numeric", "boolean", "duration", "date", "categorical", "text"]
# Each gives one number a row, so that any of them can stand where training had another.
NUMBERS: tuple[Kind, ...] = "numeric", "boolean", "duration"

_SAMPLE_SIZE = 500
_MOST_STRAYS = 0.1  # of a column's distinct values; with more, it holds categories
_HELD = {"numeric": "numbers", "boolean": "true and false", "duration": "times", "date": "dates"}
# Numbers, dates and durations begin with a digit, a sign, a currency, a month or a weekday.
_MAY_BE_A_VALUE = re.compile(
    r"(?i)(?![a-z]).*\d|(true|false)$|[+-]?inf|pt?-?\d|"
    r"[^年]+年|(?=.*\d)(?:"
    rf"{MONTH_STARTS}|mon|tue|wed|thu|fri|sat|sun|t[1-4]\D|q[1-4]|qtr|quarter|fy|"
    rf"[a-z]{{1,3}} ?[$£¥€]|(?-i:{LETTERS})[\s(+-]*\d)"
)
_STORED_NUMBERS = "integer", "floating", "mixed-integer-float", "decimal"


@dataclass(frozen=True)
class Reading:
    """One way to read a column.

    `strays` are the rows whose text is not of the column's kind. Their values are NaN.
    `convention` is the decimal mark, or whether the day comes first, or None if that makes no
    difference. `notices` tell the user what is doubtful about this reading.
    """

    kind: Kind
    values: Any
    strays: tuple[int, ...] = ()
    convention: str | bool | None = None
    notation: Notation = field(default_factory=Notation)
    notices: tuple[str, ...] = ()
    has_per_cent: bool = False  # then its values were divided by 100


def ways_to_read(
    name: str,
    cells: pd.Series | np.ndarray,
    kind: Kind | None,
    spec: DatasetSpec,
    notation: Notation,
) -> list[Reading]:
    """Read a column as `kind`, or detect its kind if that is None.

    There are two readings if the cells allow both decimal marks, or both orders of day and month.
    """
    ways = _read_as(name, cells, kind, spec, notation)
    if kind is not None or ways[0].kind != "numeric":
        return ways
    if ways[0].convention != "," and are_months(ways[0].values):
        return _read_as(name, cells, "date", spec, notation)
    if isinstance(cells, pd.Series) and are_long_codes(cells, ways[0].values):
        notice = (
            f"Column {name!r} is read as categories, because its values have too many digits to "
            f"be told apart as numbers. If they are amounts, set {as_override('numeric', name)}."
        )
        (codes,) = _read_as(name, cells, "categorical", spec, notation)
        return [replace(codes, notices=(notice,))]
    return ways


def _read_as(
    name: str,
    cells: pd.Series | np.ndarray,
    kind: Kind | None,
    spec: DatasetSpec,
    notation: Notation,
) -> list[Reading]:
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
        if ways := _read_text(name, *values, kind, spec, notation):
            return ways
    if pc.ends_with(text, ".0").true_count:  # as pandas saves the code 1 beside a missing value
        text = trimmed(pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1"), spec.missing)
    return [Reading("categorical", as_categories(text, rows))]


def describe_strays(source: Source, name: str, reading: Reading) -> str:
    row, *others = reading.strays
    more = f", and {len(others):,} more have other text" if others else ""
    return f"Column {name!r} holds {_HELD[reading.kind]}, but {quote(source, name, row)}{more}."


def quote(source: Source, name: str, row: int) -> str:
    cell = str(source.frame[name].iloc[row]).strip()
    return f"data row {source.first_row + row + 1:,} has {cell[:40]!r}"


def _read_typed(cells: pd.Series, spec: DatasetSpec) -> Reading | None:
    """Read a column whose dtype needs no parsing. None for any other column."""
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
    """Write a stored number without a decimal mark, so that it is not ambiguous: 1234e-3."""
    if not isinstance(cell, float | np.floating | Decimal):
        return cell
    sign, digits, exponent = Decimal(str(cell)).as_tuple()
    return (
        f"{'-' if sign else ''}{''.join(map(str, digits))}e{exponent}"
        if isinstance(exponent, int)
        else cell
    )


def _without_codes(values: np.ndarray, spec: DatasetSpec) -> np.ndarray:
    """Turn numbers that stand for a missing value, such as -999, into NaN."""
    if not spec.missing:
        return values
    codes = parse_numbers(pa.array(spec.missing), ".")
    return np.where(np.isin(values, codes), np.nan, values)


def _read_text(
    name: str,
    text: pa.Array,
    rows: np.ndarray,
    kind: Kind | None,
    spec: DatasetSpec,
    notation: Notation,
) -> list[Reading]:
    """Parse each distinct text once. The list is empty for a column of categories."""
    text = without_gap_words(text)
    is_filled = text.is_valid().to_numpy(False)
    if not kind and len(text) <= _SAMPLE_SIZE and not _may_hold_values(text):
        return []
    text = _with_plain_spaces(text)
    filled = rows[is_filled[rows]]
    sample = text.take(filled[:: len(filled) // _SAMPLE_SIZE + 1]).unique()
    if not kind and not _may_hold_values(sample):
        return []
    if not kind and (may_lack_years(sample.to_pylist()) or may_be_codes(sample.to_pylist())):
        notation = replace(notation, is_extended=False)
    candidates = ("date",) if kind == "date" else NUMBERS if kind else (*NUMBERS, "date")
    best, hits = _likeliest(sample, candidates, notation)
    if not kind and hits < max(len(sample) / 2, 1):
        return []
    notation = replace(notation, last_year=spec.last_year or notation.last_year)
    dates = parse_dates(text, notation) if best == "date" else None
    ways = _best_ways(text, dates.ways if dates else _all_ways(text, best, notation))
    fewest = min(len(text.filter(np.isnan(v) & is_filled).unique()) for v in ways.values())
    if fewest and not kind and fewest > _MOST_STRAYS * len(text.drop_null().unique()):
        return []
    if dates:
        notices = check_zones(name, dates.zones, notation.is_extended)
        if dates.has_padded_months:
            notation = replace(notation, has_padded_months=True)
        if dates.short_years and not notation.last_year:
            last_year = choose_last_year(name, dates.short_years)
            notation = replace(notation, last_year=last_year)
            if last_year != USUAL_LAST_YEAR:
                ways = _best_ways(text, parse_dates(text, notation).ways)
    else:
        notices = check_currencies(name, text) if best == "numeric" and notation.is_extended else ()
    return [
        Reading(
            best,
            _without_codes(values, spec)[rows],
            tuple(np.flatnonzero((np.isnan(values) & is_filled)[rows]).tolist()),
            convention,
            notation,
            notices,
            best == "numeric" and 2 * pc.ends_with(text, "%").true_count > int(is_filled.sum()),
        )
        for convention, values in ways.items()
    ]


def _may_hold_values(text: pa.Array) -> bool:
    return any(_MAY_BE_A_VALUE.match(cell) for cell in text.to_pylist() if cell)


def _likeliest(
    sample: pa.Array, candidates: Iterable[Kind], notation: Notation
) -> tuple[Kind, int]:
    """The kind that can read the most cells, and how many."""
    hits: dict[Kind, int] = {}
    for kind in candidates:
        ways = _all_ways(sample, kind, notation).values()
        hits[kind] = max(int(np.sum(~np.isnan(values))) for values in ways)
        if hits[kind] == len(sample):
            break
    return max(hits.items(), key=lambda item: item[1])


def _with_plain_spaces(text: pa.Array) -> pa.Array:
    if pc.string_is_ascii(text).false_count:
        return pc.replace_substring_regex(text, NO_BREAK_SPACE.pattern, " ")
    return text


def _all_ways(text: pa.Array, kind: Kind, notation: Notation) -> dict[Any, np.ndarray]:
    if kind == "date":
        return parse_dates(text, notation).ways
    if kind != "numeric":
        return {None: parse_booleans(text) if kind == "boolean" else parse_durations(text)}
    text = without_currency(text) if notation.is_extended else text
    return {mark: parse_numbers(text, mark or ".") for mark in possible_marks(text)}


def open_ways(text: pa.Array, kind: Kind) -> dict[Any, np.ndarray]:
    """The values under each convention that can read the most cells."""
    text = _with_plain_spaces(text)
    return _best_ways(text, _all_ways(text, kind, Notation()))


def _best_ways(text: pa.Array, ways: dict[Any, np.ndarray]) -> dict[Any, np.ndarray]:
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
