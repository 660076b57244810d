"""The century of two-digit years: is 1/31/55 in 1955 or in 2055?

A column's short years all lie in the hundred years up to its `last_year`.
"""

import re
from collections.abc import Collection
from datetime import date
from itertools import pairwise

import numpy as np

from tabbench.errors import InputError

USUAL_LAST_YEAR = 2069  # as in POSIX
_NEAR_FUTURE = 10  # years
_BIRTH = re.compile(
    r"(?i)birth|born|geb(urt|oren|oorte)|naissance|nas?ci|出生|生年|生日|\b(dob|bday)\b"
)
_DEADLINE = re.compile(r"(?i)expir|matur|retire|\b(due|end|until)\b")


def in_window(short_year: int, last_year: int) -> int:
    return last_year - (last_year - short_year) % 100


def choose_last_year(name: str, short_years: Collection[int]) -> int:
    """Births lie in the past. Other years get the century that keeps them closest together."""
    today, words = date.today().year, re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name)
    years = sorted(in_window(year, USUAL_LAST_YEAR) for year in short_years)
    if _BIRTH.search(words):
        return today
    if years[-1] <= today + _NEAR_FUTURE or _DEADLINE.search(words):
        return USUAL_LAST_YEAR
    if years[0] > today + _NEAR_FUTURE:
        raise InputError(
            f"Column {name!r} is ambiguous: its year {years[0] % 100} could be {years[0] - 100} or "
            f"{years[0]}. Set dataset.last_year to the latest year that two digits can mean, such "
            f"as {today} or {USUAL_LAST_YEAR}."
        )
    gaps = [(b - a, a) for a, b in pairwise([*years, years[0] + 100]) if b > today]
    return max(gaps)[1]


def last_year_for_new_rows(seconds: np.ndarray, used: int | None) -> int:
    """Centre the hundred years on training's dates. `used` is the last year that read those."""
    if not (known := seconds[~np.isnan(seconds)]).size:
        return USUAL_LAST_YEAR
    moments = np.array([known.min(), np.median(known), known.max()]).astype("datetime64[s]")
    first, middle, last = (moments.astype("datetime64[Y]").astype(int) + 1970).tolist()
    if last - first >= 100:
        return used or middle + 50
    return min(max(middle + 50, last), first + 99)
