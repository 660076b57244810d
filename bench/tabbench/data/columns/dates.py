"""Dates as people write them, held as seconds since 1970 in UTC, and the features they give."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tabbench.data.columns.clock import CLOCK, DAY, ZONE, in_utc, parse_times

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
_SERIAL = r"^[1-7]\d{4}(\.\d+)?$"  # what a spreadsheet shows for a date that lost its format
_SERIAL_OF_1970 = 25_569

PARTS: dict[str, Callable[[pd.DatetimeIndex], pd.Index]] = {
    "days": lambda moments: pd.Index(to_seconds(moments) / DAY),
    "year": lambda moments: moments.year,
    "month": lambda moments: moments.month,
    "day": lambda moments: moments.day,
    "weekday": lambda moments: moments.day_of_week,
    "hour": lambda moments: moments.hour + moments.minute / 60,
}


def parse_dates(text: pa.Array) -> dict[bool | None, np.ndarray]:
    """Seconds since 1970, or NaN, by whether the day comes first: under None if that is moot."""
    if (seconds := _parse_iso(text)) is not None:
        return {None: seconds}
    is_serial = pc.match_substring_regex(text, _SERIAL)
    serials = pc.if_else(is_serial, text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    from_serials = np.round((serials - _SERIAL_OF_1970) * DAY)
    found = pc.extract_regex(pc.replace_substring_regex(text, _YEAR_LAST, r"\2 \1 \4 \3"), _MOMENT)
    if found.null_count == len(found):
        return {None: from_serials}
    # Days and times repeat, so each distinct one is read once.
    days, times = (part.dictionary_encode() for part in found.flatten())
    day_of, time_of = (part.indices.fill_null(-1).to_numpy() for part in (days, times))
    clock, places = parse_times(times.dictionary)
    ways: dict[bool | None, np.ndarray] = {}
    for day_first in (True, False):
        seconds = (
            np.append(_parse_days(days.dictionary, day_first), np.nan)[day_of] + clock[time_of]
        )
        for place in set(places) - {""}:
            is_there = (places == place)[time_of]
            seconds[is_there] = in_utc(seconds[is_there], place)
        ways[day_first] = np.fmax(seconds, from_serials)  # whichever is there
    return ways


def _parse_iso(text: pa.Array) -> np.ndarray | None:
    """The most common form, ten times faster, if every cell has it."""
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
    moments = pd.DatetimeIndex(np.round(seconds * 1e3).astype("datetime64[ms]"))
    return {part: PARTS[part](moments).to_numpy(np.float64) for part in parts}


def varying_parts(seconds: np.ndarray) -> list[str]:
    """`days`, and the other parts that vary. A sample shows that for most."""
    varying = {"days"}
    for some in (seconds[:: len(seconds) // 100 + 1], seconds):
        for part, values in date_parts(some, PARTS.keys() - varying).items():
            varying |= {part} if np.fmin.reduce(values) < np.fmax.reduce(values) else set()
    return [part for part in PARTS if part in varying]


def _parse_days(text: pa.Array, day_first: bool) -> np.ndarray:
    for pattern, replacement in (
        # Left to dateutil, the century of a short year would depend on today's date.
        (r"^(\d{1,2}\D.*\D|\D.*\D|\d{1,2}\D+)([0-6]\d)$", r"\120\2"),
        (r"^(\d{1,2}\D.*\D|\D.*\D|\d{1,2}\D+)([7-9]\d)$", r"\119\2"),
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
