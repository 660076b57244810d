"""Dates as people write them, held as seconds since 1970 in UTC, and the features they give."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tabbench.data.columns.centuries import USUAL_LAST_YEAR, in_window
from tabbench.data.columns.clock import CLOCK, DAY, ZONE, in_utc, parse_times
from tabbench.data.columns.notation import Notation
from tabbench.data.columns.periods import has_padded_months, respell

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:\d{4}|\d{2})"
_DATES = (
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{4}-\d{2}|\d{8}",
    rf"\d{{1,2}}[-/]\d{{1,2}}[-/]{_YEAR}",
    r"\d{1,2}\.\d{1,2}\.\d{4}|\d{2}\.\d{2}\.\d{2}",  # but not a version such as 1.2.10
    rf"{_DAY}[-/ ]?{_MONTH}[-/, ]*{_YEAR}|{_MONTH}[-/ ]{_DAY}[-/, ]+{_YEAR}|{_MONTH}[- ]\d{{4}}",
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_MOMENT = (
    rf"(?i)^(?:{_WEEKDAY})?(?P<date>{'|'.join(_DATES)})(?:(?:[t:]|,? +)(?P<time>{CLOCK}{ZONE}))?$"
)
_YEAR_LAST = (
    rf"(?i)^(?:{_WEEKDAY})?({_MONTH}) +(\d{{1,2}}) ({CLOCK}{ZONE}) (\d{{4}})$"  # as Unix has it
)
_ISO = r"^\d{4}-\d{2}-\d{2}([T ]\d{2}:\d{2}(:\d{2}(\.\d+)?)?)?(Z|[+-]\d{2}:\d{2})?$"
_SHORT_YEAR = r"^(?P<start>\d{1,2}\D.*\D|\D.*\D|\d{1,2}\D+)(?P<year>\d\d)$"
_SERIAL = r"^[1-7]\d{4}(\.\d+)?$"  # what a spreadsheet shows for a date that lost its format
_SERIAL_OF_1970 = 25_569

# Each takes milliseconds since 1970, as datetime64.
PARTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "days": lambda moments: moments.astype(np.int64) / 1e3 / DAY,
    "year": lambda moments: _count(moments, "Y") + 1970,
    "month": lambda moments: _count(moments, "M") % 12 + 1,
    "day": lambda moments: _count(moments, "D") - _count(moments.astype("datetime64[M]"), "D") + 1,
    "weekday": lambda moments: (_count(moments, "D") + 3) % 7,
    "hour": lambda moments: _count(moments, "h") % 24 + _count(moments, "m") % 60 / 60,
}


@dataclass(frozen=True)
class Dates:
    """`ways` holds seconds since 1970, or NaN, keyed by whether the day comes first.

    The key is None if that makes no difference. `short_years` are those written with two digits.
    `zones` are the time zones that the cells name, with an empty one for an offset or none.
    """

    ways: dict[bool | None, np.ndarray]
    short_years: frozenset[int] = frozenset()
    zones: frozenset[str] = frozenset()
    has_padded_months: bool = False


def parse_dates(text: pa.Array, notation: Notation) -> Dates:
    if (seconds := _parse_iso(text)) is not None:
        return Dates({None: seconds})
    last_year = notation.last_year or USUAL_LAST_YEAR
    usual = _parse_usual(text, last_year)
    unread = np.isnan([*usual.ways.values()]).all(axis=0) & text.is_valid().to_numpy(False)
    if not (notation.is_extended and unread.any()):
        return usual
    is_padded = notation.has_padded_months or has_padded_months(text)
    respelt = [respell(cell, is_padded) for cell in text.filter(unread).to_pylist()]
    others = _parse_usual(pa.array(respelt, pa.large_string()), last_year)
    for seconds in usual.ways.values():
        seconds[unread] = next(iter(others.ways.values()))  # their months are names
    short_years = usual.short_years | others.short_years
    return Dates(usual.ways, short_years, usual.zones | others.zones, is_padded)


def _parse_usual(text: pa.Array, last_year: int) -> Dates:
    """Read the forms of `_MOMENT`, and spreadsheets' serial numbers."""
    is_serial = pc.match_substring_regex(text, _SERIAL)
    serials = pc.if_else(is_serial, text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    from_serials = np.round((serials - _SERIAL_OF_1970) * DAY)
    found = pc.extract_regex(pc.replace_substring_regex(text, _YEAR_LAST, r"\2 \1 \4 \3"), _MOMENT)
    if found.null_count == len(found):
        return Dates({None: from_serials})
    # Days and times repeat, so each distinct one is read once.
    days, times = (part.dictionary_encode() for part in found.flatten())
    day_of, time_of = (part.indices.fill_null(-1).to_numpy() for part in (days, times))
    clock, zones = parse_times(times.dictionary)
    full_days, short_years = _with_centuries(days.dictionary, last_year)
    ways: dict[bool | None, np.ndarray] = {}
    for day_first in (True, False):
        seconds = np.append(_parse_days(full_days, day_first), np.nan)[day_of] + clock[time_of]
        for place in (zone for zone in set(zones) if "/" in zone):
            is_there = (zones == place)[time_of]
            seconds[is_there] = in_utc(seconds[is_there], place)
        ways[day_first] = np.fmax(seconds, from_serials)  # whichever is there
    has_time = pc.not_equal(times.dictionary, "").to_numpy(False)
    return Dates(ways, short_years, frozenset(zones[has_time]))


def _with_centuries(days: pa.Array, last_year: int) -> tuple[pa.Array, frozenset[int]]:
    """The dates with years of four digits, and the years that had two.

    Left to dateutil, a saved model's reading of them would change with today's date.
    """
    start, short = pc.extract_regex(days, _SHORT_YEAR).flatten()
    years = short.cast(pa.int64())
    full = pa.array([str(in_window(year, last_year)) for year in range(100)], days.type).take(years)
    joined = pc.binary_join_element_wise(start, full, pa.scalar("", days.type))
    return pc.coalesce(joined, days), frozenset(years.drop_null().unique().to_pylist())


def _parse_iso(text: pa.Array) -> np.ndarray | None:
    """Parse the cells as ISO 8601, which is ten times faster. None unless all are in that form."""
    if pc.match_substring_regex(text[:100], _ISO).false_count:
        return None
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            moments = text.cast(pa.timestamp("us", zone)).cast(pa.int64())
            days, clock = np.divmod(moments.fill_null(0).to_numpy(), DAY * 10**6)
            return np.where(text.is_valid().to_numpy(False), days * DAY + clock / 1e6, np.nan)
    return None


def to_seconds(moments: pd.Series | pd.DatetimeIndex) -> np.ndarray:
    in_utc = pd.DatetimeIndex(pd.to_datetime(moments, utc=True)).tz_localize(None).as_unit("us")
    return np.where(in_utc.isna(), np.nan, in_utc.asi8 / 1e6)


def date_parts(seconds: np.ndarray, parts: Iterable[str]) -> dict[str, np.ndarray]:
    is_gap = np.isnan(seconds)
    moments = np.round(np.where(is_gap, 0, seconds) * 1e3).astype("datetime64[ms]")
    return {part: np.where(is_gap, np.nan, PARTS[part](moments)) for part in parts}


def _count(moments: np.ndarray, unit: str) -> np.ndarray:
    """The whole units since 1970."""
    return moments.astype(f"datetime64[{unit}]").astype(np.int64)


def varying_parts(seconds: np.ndarray) -> list[str]:
    """The parts of a date that become features: `days`, and the others that vary."""
    varying = {"days"}
    for some in (seconds[:: len(seconds) // 100 + 1], seconds):
        for part, values in date_parts(some, PARTS.keys() - varying).items():
            varying |= {part} if np.fmin.reduce(values) < np.fmax.reduce(values) else set()
    return [part for part in PARTS if part in varying]


def _parse_days(text: pa.Array, day_first: bool) -> np.ndarray:
    for pattern, replacement in (
        (r"^(\d{1,2})\D(\d{1,2})\D(\d{4})$", r"\3-\2-\1" if day_first else r"\3-\1-\2"),
        (r"^(\d{4})[/.](\d+)[/.](\d+)$", r"\1-\2-\3"),
        (r"^(\d{4})(\d{2})(\d{2})$", r"\1-\2-\3"),
        (r"^(\d{4}-\d{2})$", r"\1-01"),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    days = text.to_pandas()
    # Digits are read strictly, as a free reading would swap a 13th month with its day.
    seconds = to_seconds(pd.to_datetime(days, format="%Y-%m-%d", errors="coerce"))
    has_name = days.str.contains("[A-Za-z]").to_numpy(bool)
    seconds[has_name] = to_seconds(pd.to_datetime(days[has_name], format="mixed", errors="coerce"))
    return seconds
