"""Durations and times of day as seconds, and time zones. Other text becomes NaN."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tabbench.errors import InputError
from tabbench.wording import quoted

DAY = 86_400

CLOCK = r"\d{1,2}:\d{2}(?::\d{2}(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?"
_OFFSET = r" ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d{1,2}):?(?P<minutes>\d{2})?)?"
_NAME = r"(?-i:[A-Z]{3,4}|[A-Z][a-z]+/[\w/+-]+)"
ZONE = (
    r"(?: ?(?:z|utc|gmt))?(?: ?[+-]\d{1,2}(?::?\d{2})?)?"
    rf"(?: {_NAME}| ?\[{_NAME}\]| \([\w ]+\))?"
)
# Hours east of UTC. Of the names that several zones share, CST is Chicago's and IST India's.
_ZONES = {
    name: hours
    for hours, names in {
        -10: "HST",
        -9: "AKST",
        -8: "PST AKDT",
        -7: "MST PDT",
        -6: "CST MDT",
        -5: "EST CDT",
        -4: "AST EDT",
        -3: "ADT BRT",
        0: "UTC GMT WET",
        1: "CET MEZ BST WEST WAT",
        2: "CEST MESZ EET SAST",
        3: "EEST MSK EAT",
        5.5: "IST",
        8: "HKT SGT AWST",
        9: "JST KST",
        9.5: "ACST",
        10: "AEST",
        10.5: "ACDT",
        11: "AEDT",
        12: "NZST",
        13: "NZDT",
    }.items()
    for name in names.split()
}
_PARTS = (
    r"(?P<h>\d+):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d)(?:[.,](?P<fraction>\d{1,6})\d*)?)?"
    r"(?: ?(?P<half>[ap])\.?m\b\.?)?"
)
# As pandas and Python write them, and as ISO 8601 does.
_DURATION = rf"(?i)^(?:(?P<days>-?\d+) days?,?(?: \+?|$))?(?P<minus>-)?(?:{_PARTS})?$"
_ISO_DURATION = (
    r"^(?P<minus>-)?P(?:(?P<days>-?\d+)D)?"
    r"T(?:(?P<h>\d+)H)?(?:(?P<m>\d+)M)?(?:(?P<s>\d+)(?:\.(?P<fraction>\d{1,6})\d*)?S)?$"
)


def parse_durations(text: pa.Array) -> np.ndarray:
    """Parse durations as seconds, and times of day as seconds since midnight. `1:30` is 1.5 h."""
    seconds = np.full(len(text), np.nan)
    for pattern in (_DURATION, _ISO_DURATION):
        found = pc.extract_regex(text, pattern)
        is_one = _has(found, "days") | _has(found, "h") | _has(found, "m") | _has(found, "s")
        if not is_one.any():
            continue
        length = _microseconds(found) * np.where(_has(found, "minus"), -1, 1)
        seconds[is_one] = ((_number(found, "days") * DAY * 1e6 + length) / 1e6)[is_one]
        # 59:30 beside 1:02:10 is minutes and seconds, which a cell alone does not show.
        is_short = is_one & _has(found, "m") & ~_has(found, "s") & (pattern == _DURATION)
        if _has(found, "s").any() and (_number(found, "h")[is_short] > 24).any():
            seconds[is_short] = np.nan
    return seconds


def parse_times(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Seconds since midnight, and the name of each time's zone if it has no offset.

    Times with an offset or a known abbreviation are in UTC. Those with a place, such as
    Europe/Paris, or with an unknown abbreviation are as written. Empty text is midnight.
    """
    found = pc.extract_regex(text, rf"(?i)^(?:{_PARTS})?{_OFFSET}(?:[ \[(]+(?P<zone>[^\])]+).?)?$")
    zones = found.field("zone").to_pandas()
    east = _number(found, "hours") * 3600 + _number(found, "minutes") * 60
    east *= np.where(pc.equal(found.field("sign"), "-").to_numpy(False), -1, 1)
    has_offset = _has(found, "sign")
    east = np.where(has_offset, east, zones.map(_ZONES).fillna(0).to_numpy(float) * 3600)
    is_time = found.is_valid().to_numpy(False) & (_number(found, "h") < 24)
    names = np.where(has_offset, "", zones.fillna(""))
    return np.where(is_time, (_microseconds(found) - east * 1e6) / 1e6, np.nan), names


def check_zones(column: str, zones: Collection[str], is_strict: bool) -> tuple[str, ...]:
    """Report unknown time zones. Beside another zone, one would put the times out of order."""
    unknown = sorted(zone for zone in zones if zone and zone not in _ZONES and "/" not in zone)
    if not unknown:
        return ()
    problem = f"Column {column!r} has times in an unknown zone ({quoted(unknown)})"
    advice = "Write the zone as an offset, such as +07:00, or as a place, such as Asia/Jakarta."
    if is_strict and len(zones) > 1:
        raise InputError(f"{problem}, so they cannot be compared with its other times. {advice}")
    return (f"{problem}. They are read as written, and not converted to UTC. {advice}",)


def in_utc(seconds: np.ndarray, place: str) -> np.ndarray:
    """Local times as UTC. In the hour that autumn repeats, the first is meant."""
    local = pd.to_datetime(seconds, unit="s")
    with suppress(KeyError):  # no such place
        is_summer = np.ones(len(local), bool)
        moments = local.tz_localize(place, ambiguous=is_summer, nonexistent="shift_forward")
        return seconds - (local - moments.tz_convert(None)).total_seconds().to_numpy()
    return np.full(len(seconds), np.nan)


def _microseconds(found: pa.StructArray) -> np.ndarray:
    hours = _number(found, "h")
    if "half" in found.type.names:
        is_late = pc.equal(pc.ascii_lower(found.field("half")), "p").to_numpy(False)
        hours = np.where(_has(found, "half") & (hours <= 12), hours % 12 + 12 * is_late, hours)
    fraction = pc.utf8_rpad(found.field("fraction"), 6, "0").cast(pa.float64()).to_numpy(False)
    return (hours * 3600 + _number(found, "m") * 60 + _number(found, "s")) * 1e6 + fraction


def _has(found: pa.StructArray, part: str) -> np.ndarray:
    return pc.not_equal(found.field(part), "").fill_null(False).to_numpy(False)


def _number(found: pa.StructArray, part: str) -> np.ndarray:
    return pc.utf8_lpad(found.field(part), 1, "0").cast(pa.float64()).to_numpy(False)
