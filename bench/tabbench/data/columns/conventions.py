"""Choosing between two ways to read a column: is 1,234 a thousand, and is 01/02 in January?"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tabbench.data.columns.kinds import Kind, Reading, quote, ways_to_read
from tabbench.data.columns.notation import Notation
from tabbench.data.readers.cells import THOUSANDS_POINTS
from tabbench.data.table import Source, columns_of
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec
from tabbench.wording import as_override

# For each kind, the setting that decides.
SETTINGS: dict[Kind, str] = {"numeric": "decimal", "date": "day_first"}

_QUESTIONS = {
    "numeric": "could have a decimal mark or a thousands separator. "
    "Set dataset.decimal=point or dataset.decimal=comma.",
    "date": "could have the day or the month first. "
    "Set dataset.day_first=true or dataset.day_first=false.",
}
_LIST = re.compile(r"\d{1,2}(,[1-9]\d?)+")


class AmbiguousError(InputError):
    """The rows at hand do not say which way to read a column."""


@dataclass(frozen=True)
class Habits:
    """The convention and notation of each column in an earlier file, and its separator."""

    columns: Mapping[str, Any] = field(default_factory=dict)
    separator: str | None = None
    notations: Mapping[str, Notation] = field(default_factory=dict)


@dataclass(frozen=True)
class Typed:
    """A source's columns after typing. `conventions` holds those that the columns share."""

    readings: dict[str, Reading]
    conventions: dict[str, Any]
    notices: list[str]


def read_columns(
    source: Source,
    kinds: Mapping[str, Kind | None],
    spec: DatasetSpec,
    habits: Habits | None = None,
) -> Typed:
    """Read each column as its kind, and choose between ambiguous readings.

    The setting decides first, then the file's other columns, then the `habits` of training.
    """
    habits = habits or Habits()
    ways = {
        name: ways_to_read(name, cells, kinds[name], spec, habits.notations.get(name, Notation()))
        for name, cells in columns_of(source.frame).items()
        if name in kinds
    }
    readings = {name: ways[name][0] for name in kinds}
    for name in source.pointed.intersection(kinds):
        if readings[name].kind == "numeric":
            readings[name] = replace(readings[name], convention=".")
    conventions: dict[str, Any] = {}
    notices = [notice for reading in readings.values() for notice in reading.notices]
    for kind, setting in SETTINGS.items():
        alike = [n for n, r in readings.items() if r.kind == kind and r.convention is not None]
        lists = [n for n in alike if readings[n].convention == "," and _holds_lists(source, n)]
        clear = {n: readings[n] for n in alike if len(ways[n]) == 1 and n not in lists}
        witnesses = _witnesses(source, clear, habits)
        chosen = getattr(spec, setting)
        for name in (name for name in alike if ways[name][1:]):
            choice = chosen
            if choice is None:
                choice = _decide(source, name, ways[name], witnesses, habits, notices)
            readings[name] = next(way for way in ways[name] if way.convention == choice)
        used = {readings[name].convention: name for name in alike if name not in lists}
        conventions[setting] = next(iter(used)) if chosen is None and len(used) == 1 else chosen
        if kind == "numeric" and (not habits.columns or "," in witnesses):
            notices += _doubtful_commas(used, lists, conventions[setting])
    return Typed(readings, conventions, notices)


def _witnesses(source: Source, clear: Mapping[str, Reading], habits: Habits) -> dict[Any, str]:
    """For each convention that some column clearly uses, the column that shows it best."""
    witnesses: dict[Any, str] = {}
    for name, reading in clear.items():
        # A column that is as it was in the earlier file tells nothing new about the others.
        if reading.convention != _habit(source, name, reading.kind, habits):
            witnesses.setdefault(reading.convention, name)
            if reading.convention == "," and _has_thousands_points(source, name):
                witnesses[","] = name
    return witnesses


def _habit(source: Source, name: str, kind: Kind, habits: Habits) -> Any:
    is_from_elsewhere = source.separator not in (None, habits.separator)  # or another country
    return None if kind == "numeric" and is_from_elsewhere else habits.columns.get(name)


def _decide(
    source: Source,
    name: str,
    ways: list[Reading],
    witnesses: Mapping[Any, str],
    habits: Habits,
    notices: list[str],
) -> Any:
    one, other = ways
    row = int(np.argmax((one.values < other.values) | (one.values > other.values)))
    mark = "," if "," in str(source.frame[name].iloc[row]) else "."
    habit = _habit(source, name, one.kind, habits)
    if one.kind == "numeric" and mark == "." and source.separator in (None, ","):
        # Here 1.234 is clear, unless the file itself has points between thousands.
        if habit and source.separator == habits.separator:
            return habit
        if list(witnesses) != [","] or not _has_thousands_points(source, witnesses[","]):
            return "."
    if len(witnesses) == 1:
        ((choice, witness),) = witnesses.items()
        is_usual = mark == source.separator == ","
        if one.kind == "numeric" and choice != mark and not is_usual:
            notices.append(
                f"In column {name!r}, {quote(source, name, row)}, which is read as thousands, to "
                f"agree with {witness!r}. If it is not, set dataset.decimal="
                f"{'point' if mark == '.' else 'comma'}."
            )
        return choice
    if habit is not None:
        return habit
    raise AmbiguousError(
        f"Column {name!r} is ambiguous: {quote(source, name, row)}, which {_QUESTIONS[one.kind]}"
    )


def _first_cells(source: Source, name: str) -> list[str]:
    return [str(cell).strip() for cell in source.frame[name].iloc[:1000].tolist()]


def _has_thousands_points(source: Source, name: str) -> bool:
    return any(map(THOUSANDS_POINTS.search, _first_cells(source, name)))


def _holds_lists(source: Source, name: str) -> bool:
    """Whether the commas may separate the answers to a multiple-choice question, as in `1,3`."""
    seen = set()
    for cell in _first_cells(source, name):
        if "," in cell:
            picks = [int(pick) for pick in cell.split(",")] if _LIST.fullmatch(cell) else []
            if not picks or picks != sorted(set(picks)):
                return False
            seen.add(cell)
    return len(seen) > 1


def _doubtful_commas(used: Mapping[Any, str], lists: list[str], convention: Any) -> list[str]:
    notices = [
        f"Column {name!r} is read with a decimal comma. If it holds lists such as 1,3, set "
        f"{as_override('categorical', name)}."
        for name in lists
        if convention != ","
    ]
    if len(used) > 1:
        notices.append(
            f"Column {used[',']!r} is read with a decimal comma and {used['.']!r} with a point. If "
            f"the commas separate lists, set {as_override('categorical', used[','])}. If the "
            "points separate thousands, set dataset.decimal=comma."
        )
    return notices
