"""A dataset as its source gives it, and as the rest of tabbench sees it."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from tabbench.stats.metrics import Task, rarer_class

_FEW_ROWS = 5000


@dataclass(frozen=True)
class Fold:
    """A split that the source prescribes, as row positions. Without `val` we cut our own."""

    train: np.ndarray
    test: np.ndarray
    val: np.ndarray | None = None
    repeat: int = 0


@dataclass(frozen=True)
class Source:
    """What a reader returns: all columns, the target among them, and what it knows of them.

    `test` is a second file that holds the test rows. `separator` is that of a text file, and
    `pointed` its columns that came as numbers with a decimal point. `subheader` holds the words
    that were skipped below the header. With `has_types`, the source tells 1 from 1.0 and "1".
    """

    name: str
    frame: pd.DataFrame
    target: str | None = None
    task: Task | Literal["classification"] | None = None
    folds: tuple[Fold, ...] = ()
    separator: str | None = None
    notices: tuple[str, ...] = ()
    test: "Source | None" = None
    pointed: frozenset[str] = frozenset()
    subheader: tuple[str, ...] = ()
    has_types: bool = False
    first_row: int = 0  # of a part of a file, counted from 0


@dataclass(frozen=True, eq=False)
class Axis:
    """A column that a time or a group split could use. `key` has each row's time or group."""

    kind: Literal["time", "group"]
    column: str
    key: np.ndarray


@dataclass(frozen=True, eq=False)
class Table:
    """A typed dataset.

    `features` holds float64 columns, categorical ones, and free text as strings, all with gaps.
    `target` holds indices into `classes`, or float64 values. `rows` gives each row's position
    among the source's data rows. `layout` is what `read_like` needs to type new rows as these
    were typed; it is plain JSON and is saved with a model. `split_key` holds each row's group or
    time, if the split names a column. `positive` is the index of a binary task's positive class.
    `may_be_counts` marks a target of a few whole numbers that we have taken as classes.
    `axes` are the columns that a split could name, if it names none. `time_feature` is the
    feature that a time split goes by.
    """

    name: str
    features: pd.DataFrame
    target: np.ndarray
    task: Task
    classes: tuple[str, ...]
    rows: np.ndarray
    folds: tuple[Fold, ...] = ()
    dropped: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    layout: dict[str, Any] = field(default_factory=dict)
    split_key: np.ndarray | None = None
    positive: int | None = None
    weights: np.ndarray | None = None
    may_be_counts: bool = False
    axes: tuple[Axis, ...] = ()
    time_feature: str | None = None

    @property
    def exposure(self) -> str | None:
        """The feature to which the expected target is proportional. No model learns from it."""
        return self.layout.get("exposure")

    @property
    def has_dates(self) -> bool:
        return any(column["kind"] == "date" for column in self.layout.get("columns", ()))

    def __len__(self) -> int:
        return len(self.target)

    @property
    def task_text(self) -> str:
        if self.positive is not None:
            return f"{self.task} (positive class {self.classes[self.positive]!r})"
        if self.may_be_counts:
            return (
                f"{self.task} ({len(self.classes)} classes from {self.classes[0]} to "
                f"{self.classes[-1]}; for counts or amounts, set dataset.task=regression)"
            )
        if self.task == "multiclass":
            return f"{self.task} ({len(self.classes)} classes)"
        return self.task

    def weights_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.weights is None else self.weights[rows]

    @property
    def categorical(self) -> list[str]:
        return list(self.features.select_dtypes("category"))

    @property
    def numeric(self) -> list[str]:
        return list(self.features.select_dtypes(exclude=["category", "string"]))

    @property
    def text(self) -> list[str]:
        return [name for name, dtype in self.features.dtypes.items() if is_text(dtype)]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content: the same table from any file format gives the same one."""
        digest = hashlib.sha256(json.dumps([self.task, self.classes]).encode())
        digest.update(_canonical_bytes(self.target))
        digest.update(_canonical_bytes(self.rows))
        for name, column in self.features.items():
            if is_text(column.dtype):
                digest.update(b"text")
                column = column.astype("category")
            is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
            levels = list(column.cat.categories) if is_categorical else None
            digest.update(json.dumps([name, levels]).encode())
            digest.update(
                _canonical_bytes(np.asarray(column.cat.codes if is_categorical else column))
            )
        if self.positive is not None and self.positive != rarer_class(self.target):
            digest.update(b"positive")
        if self.weights is not None:
            digest.update(b"weights" + _canonical_bytes(self.weights))
        if self.exposure:
            digest.update(b"exposure" + self.exposure.encode())
        return digest.hexdigest()[:16]


def is_text(dtype: Any) -> bool:
    """Whether a feature of this type is free text."""
    return isinstance(dtype, pd.StringDtype)


def columns_of(frame: pd.DataFrame) -> dict[str, Any]:
    """The columns by name: those of float64 as arrays, and the others as Series."""
    is_float = [dtype == np.float64 for dtype in frame.dtypes]
    if len(frame) > _FEW_ROWS:
        items = zip(frame.items(), is_float, strict=True)
        return {name: cells.to_numpy() if plain else cells for (name, cells), plain in items}
    # With few rows, one copy of all of them costs less than a Series for each.
    floats = iter(frame.loc[:, is_float].to_numpy().T)
    pairs = zip(frame.columns.tolist(), is_float, strict=True)
    return {name: next(floats) if plain else frame[name] for name, plain in pairs}


def arrays_of(features: pd.DataFrame) -> dict[str, Any]:
    """The columns by name, as arrays of numbers and Categoricals."""
    columns = columns_of(features).items()
    return {name: pd.Categorical(c) if isinstance(c, pd.Series) else c for name, c in columns}


def _canonical_bytes(values: np.ndarray) -> bytes:
    numbers = values.astype("<f8") + 0.0  # the addition turns -0.0 into 0.0
    numbers[np.isnan(numbers)] = np.nan  # NaN has many bit patterns
    return numbers.tobytes()
