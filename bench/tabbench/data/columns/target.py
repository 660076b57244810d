"""The column to predict: its task, its classes, and each row's value and weight."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa

from tabbench.data.columns.numbers import parse_numbers
from tabbench.data.readers.cells import GAP_WORDS, as_categories, as_text
from tabbench.data.table import Source
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec
from tabbench.stats.metrics import Task, rarer_class
from tabbench.wording import as_override, quoted

_MOST_NUMERIC_CLASSES = 10
_MOST_DOUBTFUL_VALUES = 30
_DECIMAL = r"[+-]?(0|[1-9][0-9]{0,15})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?"
_LARGEST_VALUE = 1e150


@dataclass(frozen=True)
class Target:
    """A typed target.

    `known` marks the rows that have a value, and `values` holds those. `examples` holds the
    position of one row of each class.
    """

    task: Task
    classes: tuple[str, ...]
    values: np.ndarray
    known: np.ndarray
    notices: tuple[str, ...] = ()
    examples: tuple[int, ...] = ()


def read_target(
    cells: pd.Series, numbers: np.ndarray | None, task: str | None, spec: DatasetSpec
) -> Target:
    """Decide the task, and encode the target. `numbers` holds its values if it is numeric."""
    subject = f"The target {cells.name!r}"
    if numbers is None:
        keys = _in_class_order(as_categories(as_text(cells, spec.missing))).codes
        known = keys >= 0
    else:
        keys, known = numbers, np.isfinite(numbers)
    distinct, first_rows, codes = np.unique(keys[known], return_index=True, return_inverse=True)
    if not len(distinct):
        raise InputError(f"{subject} has no values. Choose another dataset.target.")

    notices = []
    if task is None and numbers is not None and len(distinct) != 2:
        is_whole = bool(np.all(distinct % 1 == 0))
        if not is_whole or len(distinct) > _MOST_NUMERIC_CLASSES:
            task = "regression"
        if task and is_whole and len(distinct) <= _MOST_DOUBTFUL_VALUES:
            notices.append(
                f"{subject} has {len(distinct)} different whole numbers and is taken as "
                "regression. If they are classes, set dataset.task=multiclass."
            )
    if task == "regression":
        if (largest := np.abs(distinct).max()) > _LARGEST_VALUE:
            raise InputError(
                f"{subject} reaches {largest:.3g}, and the limit is {_LARGEST_VALUE:g}, since "
                "errors are squared. Express it in larger units."
            )
        return Target("regression", (), keys[known], known, tuple(notices))

    _check_class_count(subject, len(distinct), task, spec)
    spellings = as_categories(as_text(cells[known]))
    if numbers is not None and len(spellings.categories) > len(distinct):
        first_rows, codes = _told_apart(codes, spellings)
        _check_class_count(subject, len(first_rows), task, spec)
        notices += _merged(subject, str(cells.name), codes, spellings)
    examples = np.flatnonzero(known)[first_rows]
    classes = tuple(normalize("NFC", label) for label in as_text(cells.iloc[examples]).to_pylist())
    if len(classes) == 1:
        raise InputError(
            f"{subject} has one class only, {classes[0]!r}: there is nothing to learn. "
            "Choose another dataset.target."
        )
    notices += [
        f"{subject} has a class {label!r}. If it is no label, set {as_override('missing', label)}."
        for label in classes
        if label.lower() in GAP_WORDS
    ]
    kind: Task = "binary" if len(classes) == 2 else "multiclass"
    return Target(kind, classes, codes, known, tuple(notices), tuple(examples.tolist()))


def as_values(classes: Sequence[str]) -> list[Any]:
    """Labels as booleans or numbers, if all are spelt so and no digit would be lost."""
    values: list[Any] = list(classes)
    if all(label.lower() in ("true", "false") for label in classes):
        values = [label.lower() == "true" for label in classes]
    elif all(re.fullmatch(r"[+-]?(0|[1-9][0-9]{0,30})", label) for label in classes):
        values = list(map(int, classes))
    elif all(re.fullmatch(_DECIMAL, label) for label in classes):
        values = list(map(float, classes))
    return values if len(set(values)) == len(classes) else list(classes)


def labels_of(target: Target, source: Source, name: str) -> list[Any]:
    """The classes as the user has them: in their own type, if the source has types."""
    if source.has_types and max(target.examples, default=0) < len(source.frame):
        cells = source.frame[name].iloc[list(target.examples)].tolist()
        values = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
        if all(isinstance(value, str | int | float) for value in values):
            return values
    return as_values(target.classes)


def _told_apart(codes: np.ndarray, spellings: pd.Categorical) -> tuple[np.ndarray, np.ndarray]:
    """Split classes whose labels have equal values but other digits: 1 and 01, not 1 and 1.0."""
    digits = [re.sub(r"[.,]00?$|\D", "", name) for name in spellings.categories]
    variants = np.unique(np.array(digits, object), return_inverse=True)[1][spellings.codes]
    keys = codes * len(digits) + variants
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def _merged(subject: str, name: str, codes: np.ndarray, spellings: pd.Categorical) -> list[str]:
    groups = pd.Series(spellings).groupby(codes).unique()
    return [
        f"{subject} has {quoted(list(group))}, which count as one class. "
        f"{as_override('categorical', name)} keeps them apart."
        for group in groups
        if len(group) > 1
    ][:1]


def positive_class(target: Target, wanted: str | None) -> int | None:
    if wanted is None:
        return rarer_class(target.values) if target.task == "binary" else None
    if target.task != "binary":
        raise InputError(f"dataset.positive={wanted} needs two classes, not a {target.task} task.")
    return class_index(target.classes, wanted)


def class_index(classes: Sequence[str], wanted: str, key: str = "dataset.positive=") -> int:
    """Find a class by its label. As YAML respells labels, `true` finds `TRUE` and `1.0` `01`."""
    numbers = pd.to_numeric(pd.Series([*classes, wanted]), errors="coerce").to_numpy(float)
    for matches in (
        [label == wanted for label in classes],
        [label.casefold() == wanted.strip().casefold() for label in classes],
        list(numbers[:-1] == numbers[-1]),
    ):
        if sum(matches) == 1:
            return matches.index(True)
    raise InputError(f"{key}{wanted}: the classes are {quoted(classes)}.")


def checked_weights(values: np.ndarray, rows: np.ndarray, subject: str) -> np.ndarray:
    """The weights at these `rows`. Raises unless all are finite, 0 or more, and not all 0."""
    weights = values[rows].astype(np.float64)
    if (wrong := np.flatnonzero(~np.isfinite(weights) | (weights < 0))).size:
        value = weights[wrong[0]]
        found = "no number" if np.isnan(value) else f"the weight {value:g}"
        others = f", the first of {len(wrong):,} such rows" if len(wrong) > 1 else ""
        raise InputError(
            f"{subject} has {found} in data row {rows[wrong[0]] + 1:,}{others}. "
            "Every row needs a finite weight of 0 or more."
        )
    if not weights.any():
        raise InputError(f"{subject} is zero in every row. Some weight must be positive.")
    return weights


def _in_class_order(labels: pd.Categorical) -> pd.Categorical:
    """Sort labels that are all numbers by their value, so that 2 comes before 10."""
    values = parse_numbers(pa.array(labels.categories.tolist(), pa.string()), ".")
    if np.isnan(values).any():
        return labels
    return labels.reorder_categories(labels.categories[np.argsort(values, kind="stable")])


def _check_class_count(subject: str, count: int, task: str | None, spec: DatasetSpec) -> None:
    if count > spec.max_classes:
        raise InputError(
            f"{subject} has {count:,} classes, and the limit is {spec.max_classes:,}. "
            "Choose another dataset.target, or raise dataset.max_classes."
        )
    if task == "binary" and count > 2:
        raise InputError(
            f"{subject} has {count:,} classes, too many for a binary task. "
            "Set dataset.task=multiclass."
        )
