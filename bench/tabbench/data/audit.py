"""Signs that a table's scores would mislead. The audit only reports: it changes nothing."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tabbench.data.columns.identifiers import ID_NAME, is_id
from tabbench.data.columns.layout import origins
from tabbench.data.copies import copies_among, with_known_copies
from tabbench.data.readers.cells import find_column, loose_form
from tabbench.data.scorable import scoring_warnings
from tabbench.data.splits import Split, copied_test_rows, make_splits
from tabbench.data.table import Table, arrays_of
from tabbench.data.text.detection import is_free_text
from tabbench.specs import DatasetSpec, SplitSpec
from tabbench.wording import as_override, quoted, split_by

Columns = dict[str, Any]  # arrays of numbers, and Categoricals

_SAMPLE_ROWS = 5000
_FEWEST_VALUES = 20  # below this, anything can look like an ID by chance
_RARE_CLASS_ROWS = 5
_SKEWED = 0.75
_WIDE = 0.5  # over a narrower range the logarithm is nearly a straight line, and changes little
# The share of the target's variation that one column must explain to be suspect.
_LEAK_LEVEL = {"binary": 0.95, "multiclass": 0.95, "regression": 0.98}
_DATE_NAME = re.compile(
    r"(?i)date|datum|fecha|timestamp|birth|(^|[\W_])(day|dob|dt|at|on)($|[\W_])"
)
_MEASUREMENT = re.compile(r"\W*\d[\d.,:/]*\s*([^\d\s]{0,8})")
_TIME = re.compile(
    r"(?i).*\d:\d\d.*|(\d+ ?(d|days?|h|hours?|hrs?|m|mins?|minutes?|s|secs?)\W*){2,}"
)


def audited(table: Table, spec: SplitSpec) -> Table:
    """The table with the audit's findings among its warnings."""
    (first,) = make_splits(table, spec.model_copy(update={"only": (0,)}))
    origin, columns = origins(table.layout), arrays_of(table.features)
    findings, text = [], table.text
    for name, values in columns.items():
        if origin[name] != name or name in text:
            continue
        if isinstance(values, pd.Categorical) and is_free_text(name, values):
            findings.append(
                f"Column {name!r} is read as categories, but looks like free text. To learn from "
                f"its words, set {as_override('text', name)}."
            )
            continue
        if misreading := _misreading(name, values):
            findings.append(f"Column {name!r} {misreading}")
        elif is_id(name, values):
            findings.append(
                f"Column {name!r} looks like an ID: nearly every row has a value of its own. "
                f"{as_override('drop', name)} leaves it out."
            )
        if isinstance(values, pd.Categorical):
            findings += _spelt_twice(f"Column {name!r}", _some_categories(values))
    findings += _leak_advice(table, columns, spec)
    if misreading := _misread_text(list(table.classes)):
        findings.append(f"The target {misreading}")
    findings += _spelt_twice("The target", table.classes)
    findings += scoring_warnings(table, spec)
    findings += [*_thin_classes(table, first), *_copies(table, first, spec)]
    findings += _skew(table)
    return with_known_copies(replace(table, warnings=(*table.warnings, *findings)), table)


class Copies:
    """Notices when the datasets of one command hold the same table twice."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[str, DatasetSpec]] = {}

    def warnings(self, table: Table, spec: DatasetSpec) -> tuple[str, ...]:
        """The table's warnings, and one more if an earlier dataset had the same rows."""
        name = spec.name or spec.path or table.name
        first, its_spec = self._first.setdefault(table.fingerprint, (name, spec))
        if its_spec == spec:
            return table.warnings
        copy = (
            f"{name} is a copy of {first}: their rows are the same. Under one split they count as "
            "one dataset, which is run once, under the first name."
        )
        return *table.warnings, copy


def _some_categories(column: pd.Categorical) -> list[str]:
    return pa.array(column.categories.array)[:_SAMPLE_ROWS].to_pylist()


def _numbers(column: Any) -> np.ndarray:
    return column.codes if isinstance(column, pd.Categorical) else column


def _misreading(name: str, column: Any) -> str | None:
    """A warning if a column probably has the wrong type, or None."""
    if isinstance(column, pd.Categorical):
        return None if ID_NAME.search(name) else _misread_text(_some_categories(column)[:500])
    # Days since 1900: from 1927 to 2064 if the name suggests dates, else from 2009 to 2031.
    low, high = (10_000, 60_000) if _DATE_NAME.search(name) else (40_000, 48_000)
    if column[0] < low or not (values := column[~np.isnan(column)]).size:
        return None
    if low <= values.min() and values.max() <= high:
        return (
            f"is read as numbers, but values such as {values[0]:g} look like a spreadsheet's "
            f"dates. If they are, set {as_override('dates', name)}."
        )
    return None


def _misread_text(names: list[str]) -> str | None:
    if len(names) <= _FEWEST_VALUES or all(map(str.isdigit, names)):
        return None
    if len(times := list(filter(_TIME.fullmatch, names))) > 0.9 * len(names):
        return (
            f"is read as categories, but values such as {times[0][:40]!r} look like times in a "
            "form that is not read. Save them as 2024-01-31 18:30:00, as 18:30:00 or as numbers."
        )
    measures = [match for name in names if (match := _MEASUREMENT.fullmatch(name))]
    # Measurements have few units, where the letters of an ID differ from row to row.
    if len(measures) > 0.9 * len(names) and len({match[1] for match in measures}) <= 5:
        example = next(name for name in (*(m[0] for m in measures), *names) if not name.isdigit())
        return (
            f"is read as categories, but values such as {example!r} look like measurements. "
            "If they are, save them as plain numbers."
        )
    return None


def _leak_advice(table: Table, columns: Columns, spec: SplitSpec) -> Iterator[str]:
    """Where a column gives the target away, advise a split by it if it can be one, else a drop."""
    origin, axes = origins(table.layout), {axis.column: axis for axis in table.axes}
    dropped = {
        name: axis.key if axis.kind == "time" else pd.Categorical(axis.key)
        for name, axis in axes.items()
        if name in table.dropped
    }
    own = spec.column and find_column(spec.column, pd.Index(table.layout["header"]), "split.column")
    for name in dict.fromkeys(origin.get(n, n) for n in _leaks(table, columns | dropped)):
        if axis := axes.get(name):
            rows = "close in" if axis.kind == "time" else "with the same"
            new = "later rows" if axis.kind == "time" else f"new values of {name!r}"
            yield (
                f"Rows {rows} {name!r} have nearly the same target, so a random split tests on "
                f"rows much like those in training. To score on {new}, set "
                f"{split_by(axis.kind, name)}."
            )
        elif name != own:
            yield (
                f"Column {name!r} alone gives away the target: a possible leak. If it is not known "
                f"at the time of prediction, set {as_override('drop', name)}."
            )


def _leaks(table: Table, columns: Columns) -> Iterator[str]:
    """Yield the columns that give the target away: sorted by one, neighbouring rows agree."""
    rows = np.random.RandomState(0).permutation(len(table))[:_SAMPLE_ROWS]
    y = table.target[rows]
    if table.classes:
        counts = np.bincount(y)
        by_chance = 1 - np.square(counts / len(y)).sum()
    else:
        y = pd.Series(y).rank().to_numpy()  # so that a few huge values cannot decide
        by_chance = 2 * y.var()
    if len(y) < _FEWEST_VALUES or len(y) * by_chance < 10:
        return
    for name, column in columns.items():
        is_text = isinstance(column, pd.Categorical)
        values = _numbers(column)[rows]
        order = np.argsort(values, kind="stable")
        steps = np.diff(y[order])
        if is_text:  # categories have no order, so only rows of the same one are neighbours
            steps = steps[np.diff(values[order]) == 0]
        if len(steps) < len(y) / 2:
            continue
        error = np.count_nonzero(steps) if table.classes else np.square(steps).sum()
        if table.classes and not is_text:  # even a perfect column steps from class to class
            error -= np.count_nonzero(counts) - 1
        if 1 - error / len(steps) / by_chance >= _LEAK_LEVEL[table.task]:
            yield name


def _spelt_twice(subject: str, names: Iterable[str]) -> Iterator[str]:
    seen: dict[str, str] = {}
    for name in names:
        key = loose_form(name)
        if len(key) > 1 and seen.setdefault(key, name) != name:
            yield f"{subject} has both {seen[key]!r} and {name!r}. They count as different values."
            return


def _skew(table: Table) -> Iterator[str]:
    """Yield a warning if the target has a long upper tail that a logarithm would shorten."""
    if table.classes or len(table) < _FEWEST_VALUES or table.target.min() < 0:
        return
    skew, logged = pd.Series(table.target).skew(), pd.Series(np.log1p(table.target))
    if skew > max(_SKEWED, abs(logged.skew())) and logged.std() > _WIDE:
        yield (
            f"The target is skewed: its median is {np.median(table.target):.6g} and its largest "
            f"value {table.target.max():.6g}. If relative errors matter most, "
            "preprocess.target=log with metric=rmsle is likely to help."
        )


def _thin_classes(table: Table, split: Split) -> Iterator[str]:
    if not table.classes:
        return
    counts = np.bincount(table.target)
    rare = np.flatnonzero(counts < _RARE_CLASS_ROWS)
    if (few := rare[counts[rare] > 1]).size:  # `scoring_warnings` names those of one row
        yield (
            f"Classes with fewer than {_RARE_CLASS_ROWS} rows cannot be in every part of the "
            f"split, and their scores say little: {_list_classes(table, few)}."
        )
    unseen = np.setdiff1d(table.target[split.test], [*np.unique(table.target[split.train]), *rare])
    if unseen.size:
        yield f"Fold 0 tests classes that it does not train on: {_list_classes(table, unseen)}."


def _list_classes(table: Table, indices: np.ndarray) -> str:
    return quoted([table.classes[index] for index in indices])


def _copies(table: Table, split: Split, spec: SplitSpec) -> Iterator[str]:
    if (originals := copies_among(table, np.arange(len(table)))) is None:
        return
    count = np.count_nonzero(originals != np.arange(len(table)))
    share = count / len(table)
    text = f"{count:,} rows ({share:.1%}) are duplicates of others, more than chance explains."
    if not spec.column:
        text += " A bag or a race keeps the copies of a row in one inner fold."
    if tested := np.count_nonzero(copied_test_rows(table, split)):
        text += (
            f" Fold 0 has copies of training rows among its test rows: {tested:,} of "
            f"{len(split.test):,}. They can flatter the scores."
        )
    yield text
