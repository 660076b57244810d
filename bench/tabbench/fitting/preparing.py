"""From a fold of a table to the rows that a model is fitted on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tabbench.data.column_plan import ColumnPlan, directions_of, plan_columns
from tabbench.data.encoded import Rows, Schema
from tabbench.data.preprocess import Preprocessor
from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.data.text.features import TextFits
from tabbench.errors import InputError, UnsupportedError
from tabbench.fitting.scoring import check_log_target
from tabbench.fitting.target import TargetScale, Trend
from tabbench.specs import PreprocessSpec
from tabbench.specs.objective import Objective

_USUAL = Objective()


@dataclass(frozen=True)
class Prepared:
    """A fold's training and validation rows, ready for a model.

    The model learns only `known_classes`, those that these rows hold: were it sized by all of
    the dataset's, a test row's label could change it. `directions` has 1, −1 or 0 for each column
    of `Rows.matrix`, and is empty unless one of them is constrained.
    """

    preprocessor: Preprocessor
    known_classes: list[int]
    train: Rows
    val: Rows
    scale: TargetScale
    directions: tuple[int, ...]

    @property
    def schema(self) -> Schema:
        return self.preprocessor.schema(len(self.known_classes))


Prepare = Callable[[Table, Split, PreprocessSpec, Objective], Prepared]


def prepare(
    table: Table,
    split: Split,
    spec: PreprocessSpec,
    objective: Objective = _USUAL,
    text_fits: TextFits | None = None,
) -> Prepared:
    y_train, y_val = table.target[split.train], table.target[split.val]
    features, val_features = table.features.iloc[split.train], table.features.iloc[split.val]
    directions = directions_of(table, objective.monotone)
    scale = _scale_for(table, features, y_train, spec, objective, directions)
    known: list[int] = []
    if table.classes:
        if y_train.min() == y_train.max():
            raise InputError(
                f"Every training row of {table.name}, fold {split.fold}, has the class "
                f"{table.classes[y_train[0]]!r}. Choose another split."
            )
        known = np.union1d(y_train, y_val).tolist()
        y_train, y_val = np.searchsorted(known, y_train), np.searchsorted(known, y_val)
    else:
        y_train, y_val = scale.for_model(y_train, features), scale.for_model(y_val, val_features)
    units = _units_of(table, split, split.train)
    plan = plan_columns(table, features, spec.scaling != "none", directions)
    plan = plan if objective.has_seasons else ColumnPlan()
    preprocessor, train = Preprocessor.fit(
        features, y_train, not known, spec, text_fits, plan=plan, **units
    )
    val = preprocessor.transform(val_features, y_val)
    train, val = replace(train, **units), replace(val, **_units_of(table, split, split.val))
    signs = tuple(directions.get(name, 0) for name in preprocessor.origins) if directions else ()
    return Prepared(preprocessor, known, train, val, scale, signs if any(signs) else ())


def _scale_for(
    table: Table,
    features: pd.DataFrame,
    y: np.ndarray,
    spec: PreprocessSpec,
    objective: Objective,
    directions: dict[str, int],
) -> TargetScale:
    if spec.target == "log":
        check_log_target(table)
    scale = TargetScale(table.exposure, is_log=spec.target == "log")
    if spec.trend:
        if not (time := trend_feature(table, objective)):
            raise UnsupportedError(
                "preprocess.trend is for a regression under split=time, with the usual loss or "
                "loss=quantile. The split's column must not be dropped."
            )
        trend = Trend.fit(features[time], scale.for_model(y, features), directions.get(time, 0))
        scale = replace(scale, trend=trend)
    if objective.has_log_link:
        return scale.with_unit_of(y, features)
    return scale if table.classes else scale.with_offset_of(y, features)


def trend_feature(table: Table, objective: Objective) -> str | None:
    """The feature over which a trend can be taken off the target, if there is one."""
    return None if table.classes or objective.has_log_link else table.time_feature


def _units_of(table: Table, split: Split, rows: np.ndarray) -> dict[str, Any]:
    """The `groups` or the `times` of these rows, if they have any. Copies count as a group."""
    if table.split_key is None:
        return {} if split.copies is None else {"groups": split.copies[rows]}
    return {"times" if split.kind == "time" else "groups": table.split_key[rows]}


def sharing_latest(prepare: Prepare, count: int) -> Prepare:
    """A `prepare` that keeps its latest results, for candidates with the same preprocessing."""
    kept: dict[tuple[str, PreprocessSpec, Objective], Prepared] = {}

    def shared(table: Table, split: Split, spec: PreprocessSpec, objective: Objective) -> Prepared:
        found = kept.pop(key := (split.fingerprint, spec, objective), None)
        while len(kept) >= count:
            del kept[next(iter(kept))]
        kept[key] = found or prepare(table, split, spec, objective)
        return kept[key]

    return shared


def sharing_text() -> Prepare:
    """A `prepare` for many fits on one table, which encodes its free text only once."""
    return partial(prepare, text_fits={})
