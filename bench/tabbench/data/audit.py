"""Signs that a table's scores would mislead. The audit only reports: it changes nothing."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from tabbench.data.columns.layout import origins
from tabbench.data.splits import Split, make_splits
from tabbench.data.table import Table
from tabbench.specs import SplitSpec
from tabbench.wording import as_override, quoted

_SAMPLE_ROWS = 5000
_FEWEST_VALUES = 20  # below this, anything can look like an ID by chance
_RARE_CLASS_ROWS = 5
_SKEWED = 0.75
_WIDE = 0.5  # over a narrower range the logarithm is nearly a straight line, and changes little
# The share of the target's variation that one column must explain to be suspect.
_LEAK_LEVEL = {"binary": 0.95, "multiclass": 0.95, "regression": 0.98}
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|no|nr|number))$|[a-z]I[dD]$|^(?i:id[\W_])")


def audited(table: Table, spec: SplitSpec) -> Table:
    """The table with the audit's findings among its warnings."""
    (first,) = make_splits(table, spec.model_copy(update={"only": (0,)}))
    origin = origins(table.layout)
    ids = [n for n, column in table.features.items() if origin[n] == n and _is_id(n, column)]
    findings = [
        f"Column {name!r} looks like an ID: nearly every row has a value of its own. "
        f"{as_override('drop', name)} leaves it out."
        for name in ids
    ]
    findings += [
        f"Column {name!r} alone gives away the target: a possible leak. If it is not known at "
        f"the time of prediction, set {as_override('drop', name)}."
        for name in dict.fromkeys(origin[feature] for feature in _leaks(table))
    ]
    for name in table.categorical:
        findings += _misread(f"Column {name!r}", table.features[name].cat.categories)
    findings += _misread("The target", table.classes)
    findings += [*_thin_classes(table, first), *_duplicates(table, first, ids), *_skew(table)]
    return replace(table, warnings=(*table.warnings, *findings))


def _is_id(name: str, column: pd.Series) -> bool:
    values = column.dropna()
    if len(values) < max(_FEWEST_VALUES, len(column) / 2):
        return False
    if column.dtype == "category":
        return len(column.cat.categories) > 0.9 * len(values)
    if np.any(values.iloc[:_SAMPLE_ROWS] % 1) or values.nunique() < 0.99 * len(values):
        return False
    # Prices and counts can all differ too, but they are not dense, ordered or named so.
    is_dense = values.max() - values.min() < 3 * len(values)
    return bool(is_dense or values.is_monotonic_increasing or _ID_NAME.search(name))


def _leaks(table: Table) -> Iterator[str]:
    """Columns in whose order neighbouring rows nearly always have the same target."""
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
    for name, column in table.features.iloc[rows].items():
        is_text = column.dtype == "category"
        values = np.asarray(column.cat.codes if is_text else column)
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


def _misread(subject: str, categories: Iterable[str]) -> Iterator[str]:
    """Categories that are probably numbers, or one category under two spellings."""
    names = list(pd.Index(categories)[:_SAMPLE_ROWS])
    measures = [n for n in names if re.fullmatch(r"\W*\d[\d.,:/]*\s*[^\d\s]{0,8}", n)]
    if len(measures) > max(_FEWEST_VALUES, 0.9 * len(names)) and not all(map(str.isdigit, names)):
        example = next(name for name in (*measures, *names) if not name.isdigit())
        yield (
            f"{subject} is read as categories, but values such as {example!r} look like "
            "measurements. If they are, save them as plain numbers."
        )
    seen: dict[str, str] = {}
    for name in names:
        key = unicodedata.normalize("NFKC", name).casefold().removesuffix(".")
        if len(key) > 1 and seen.setdefault(key, name) != name:
            yield f"{subject} has both {seen[key]!r} and {name!r}. They count as different values."
            return


def _skew(table: Table) -> Iterator[str]:
    """A long upper tail that the logarithm shortens."""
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
    if rare.size:
        yield (
            f"Classes with fewer than {_RARE_CLASS_ROWS} rows cannot be in every part of the "
            f"split, and their scores say little: {_list_classes(table, rare)}."
        )
    unseen = np.setdiff1d(table.target[split.test], [*np.unique(table.target[split.train]), *rare])
    if unseen.size:
        yield f"Fold 0 tests classes that it does not train on: {_list_classes(table, unseen)}."


def _list_classes(table: Table, indices: np.ndarray) -> str:
    return quoted([table.classes[index] for index in indices])


def _duplicates(table: Table, split: Split, ids: list[str]) -> Iterator[str]:
    compared = table.features.drop(columns=ids)
    if compared.empty:
        return
    hashes = pd.util.hash_pandas_object(compared, index=False).to_numpy()
    hashes = hashes ^ pd.util.hash_array(table.target + 0.5)
    is_copy = pd.Index(hashes[split.test]).isin(hashes[np.append(split.train, split.val)])
    if count := is_copy.sum():
        yield (
            f"Fold 0 has duplicates of training rows among its test rows: {count:,} of "
            f"{len(is_copy):,} ({count / len(is_copy):.1%}). They can flatter the scores."
        )
