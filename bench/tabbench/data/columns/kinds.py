"""What each column holds: numbers, booleans, dates or categories."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tabbench.data.columns.dates import parse_dates, to_seconds
from tabbench.data.columns.numbers import has_marks, parse_booleans, parse_numbers
from tabbench.data.readers.cells import as_categories, as_text, without_gap_words
from tabbench.data.table import Source
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec

Kind = Literal["numeric", "boolean", "date", "categorical"]
# For each kind, the setting that decides between two ways to read it.
CONVENTIONS: dict[Kind, str] = {"numeric": "decimal", "date": "day_first"}

_SAMPLE_SIZE = 500
_MOST_STRAYS = 0.1  # of a column's distinct values; with more, it holds categories
_QUESTIONS = {
    "numeric": "could have a decimal mark or a thousands separator. "
    "Set dataset.decimal=point or dataset.decimal=comma.",
    "date": "could have the day or the month first. "
    "Set dataset.day_first=true or dataset.day_first=false.",
}


@dataclass(frozen=True)
class Reading:
    """A column's values under each convention that suits it, or under None if that is moot.

    `strays` are the rows whose text is not of the column's kind. Their values are NaN.
    """

    kind: Kind
    ways: dict[Any, Any]
    strays: tuple[int, ...] = ()

    @property
    def values(self) -> Any:
        return next(iter(self.ways.values()))


def read_columns(
    source: Source,
    kinds: Mapping[str, Kind | None],
    spec: DatasetSpec,
    habits: Mapping[str, Any] | None = None,
) -> tuple[dict[str, Reading], dict[str, Any]]:
    """Read each column one way, as its kind or as what it seems. Also return the conventions.

    What a column leaves open is decided by the settings, else by the other columns, else by
    the `habits` of an earlier file.
    """
    readings = {name: _read(source.frame[name], kind, spec) for name, kind in kinds.items()}
    conventions = {}
    for kind, setting in CONVENTIONS.items():
        alike = {name: reading for name, reading in readings.items() if reading.kind == kind}
        shown = {next(iter(r.ways)) for r in alike.values() if len(r.ways) == 1} - {None}
        choice = getattr(spec, setting)
        if choice is None and len(shown) < 2:
            choice = shown.pop() if shown else (habits or {}).get(setting)
        conventions[setting] = choice
        for name, reading in alike.items():
            if len(reading.ways) > 1:
                way = _assume(source, name, reading) if choice is None else choice
                readings[name] = replace(reading, ways={way: reading.ways[way]})
    return readings, conventions


def describe_strays(source: Source, name: str, reading: Reading) -> str:
    row, *others = reading.strays
    held = {"numeric": "numbers", "boolean": "true and false", "date": "dates"}[reading.kind]
    more = f", and {len(others):,} more have other text" if others else ""
    return f"Column {name!r} holds {held}, but {_quote(source, name, row)}{more}."


def _quote(source: Source, name: str, row: int) -> str:
    return f"data row {row + 1:,} has {str(source.frame[name].iloc[row]).strip()[:40]!r}"


def _assume(source: Source, name: str, reading: Reading) -> str:
    """The decimal point is taken for granted except where a decimal comma is as usual."""
    one, other = reading.ways.values()
    row = int(np.argmax(np.nan_to_num(one) != np.nan_to_num(other)))
    has_comma = "," in str(source.frame[name].iloc[row])
    if reading.kind == "numeric" and not has_comma and source.separator in (None, ","):
        return "."
    raise InputError(
        f"Column {name!r} is ambiguous: {_quote(source, name, row)}, "
        f"which {_QUESTIONS[reading.kind]}"
    )


def _read(cells: pd.Series, kind: Kind | None, spec: DatasetSpec) -> Reading:
    if kind is None and isinstance(cells.dtype, pd.CategoricalDtype):
        kind = "categorical"
    typed = _read_typed(cells, spec)
    if typed and (kind in (None, typed.kind) or {kind, typed.kind} == {"numeric", "boolean"}):
        return typed
    text = as_text(cells, spec.missing)
    if kind != "categorical" and (reading := _read_text(without_gap_words(text), kind)):
        return replace(reading, ways={k: _without_codes(v, spec) for k, v in reading.ways.items()})
    # A gap makes pandas save the codes 1 and 2 as 1.0 and 2.0.
    text = pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")
    return Reading("categorical", {None: as_categories(text)})


def _read_typed(cells: pd.Series, spec: DatasetSpec) -> Reading | None:
    """The values of a column whose type leaves nothing to parse."""
    if cells.dtype.kind == "M":
        return Reading("date", {None: to_seconds(cells)})
    if cells.dtype.kind == "m":
        cells = cells.dt.total_seconds()
    if cells.dtype.kind not in "biuf":
        return None
    values = _without_codes(cells.to_numpy(np.float64, na_value=np.nan), spec)
    return Reading("boolean" if cells.dtype.kind == "b" else "numeric", {None: values})


def _without_codes(values: np.ndarray, spec: DatasetSpec) -> np.ndarray:
    """Turn numbers that stand for a gap, such as -999, into NaN."""
    if not spec.missing:
        return values
    codes = parse_numbers(pa.array(spec.missing), ".")
    return np.where(np.isin(values, codes), np.nan, values)


def _read_text(text: pa.Array, kind: Kind | None) -> Reading | None:
    filled = text.drop_null()
    sample = filled[:: len(filled) // _SAMPLE_SIZE + 1].unique()
    # True and false are numbers too, so that either can stand where training had the other.
    candidates: list[Kind] = ["numeric", "boolean", "date"]
    if kind:
        candidates = ["date"] if kind == "date" else ["numeric", "boolean"]
    hits = {}
    for candidate in candidates:
        ways = _best_ways(sample, candidate, _ways_of(candidate, sample))
        hits[candidate] = np.count_nonzero(~np.isnan(next(iter(ways.values())))), list(ways)
        if hits[candidate][0] == len(sample):
            break
    best = max(hits, key=lambda candidate: hits[candidate][0])
    count, open_ways = hits[best]
    if not kind and count < max(len(sample) / 2, 1):
        return None
    ways = _best_ways(text, best, _ways_of(best, text) if open_ways == [None] else open_ways)
    is_stray = np.isnan(next(iter(ways.values()))) & text.is_valid().to_numpy(False)
    if is_stray.any() and not kind:
        share = len(text.filter(is_stray).unique()) / len(filled.unique())
        if share > _MOST_STRAYS:
            return None
    return Reading(best, ways, tuple(np.flatnonzero(is_stray).tolist()))


def _ways_of(kind: Kind, text: pa.Array) -> list[Any]:
    if kind == "date":
        return [True, False]
    return [".", ","] if kind == "numeric" and has_marks(text) else [None]


def _best_ways(text: pa.Array, kind: Kind, conventions: list[Any]) -> dict[Any, np.ndarray]:
    """The values under the conventions that can read the most cells."""
    ways = {convention: _parse(text, kind, convention) for convention in conventions}
    gaps = {convention: np.isnan(values).sum() for convention, values in ways.items()}
    ways = {key: values for key, values in ways.items() if gaps[key] == min(gaps.values())}
    first, *others = ways.values()
    return {None: first} if others and np.array_equal(first, others[0], True) else ways


def _parse(text: pa.Array, kind: Kind, convention: Any) -> np.ndarray:
    if kind == "date":
        return parse_dates(text, convention)
    return parse_numbers(text, convention or ".") if kind == "numeric" else parse_booleans(text)
