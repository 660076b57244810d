"""From a source's columns to a typed table with a target and a task."""

import numpy as np
import pandas as pd

from tabbench.data.sources import read_source
from tabbench.data.table import Source, Table
from tabbench.errors import InputError, suggest
from tabbench.metrics import Task
from tabbench.specs import DatasetSpec, SplitSpec

_MOST_NUMERIC_CLASSES = 10


def load_table(dataset: DatasetSpec, split: SplitSpec) -> Table:
    """Read a dataset. `split` names the column, if any, that groups or orders its rows."""
    return build_table(read_source(dataset), dataset, split)


def build_table(source: Source, dataset: DatasetSpec, split: SplitSpec) -> Table:
    columns = list(source.frame)
    name = dataset.target or source.target
    if name is None:
        raise InputError(f"Name the column to predict with dataset.target. {suggest('', columns)}")
    if name not in columns:
        raise InputError(f"{source.name} has no column {name!r}. {suggest(name, columns)}")
    labels = source.frame[name]
    task = dataset.task or source.task or _infer_task(labels)
    if task == "regression":
        classes, target = np.array([]), labels.to_numpy(np.float64)
    else:
        classes, target = np.unique(labels.to_numpy(), return_inverse=True)
    return Table(
        name=dataset.name or source.name,
        features=source.frame.drop(columns=name).apply(_typed),
        target=target,
        task=task,
        classes=tuple(map(str, classes)),
        rows=np.arange(len(target)),
        folds=source.folds,
    )


def _typed(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(np.float64)
    return column.astype("string").astype("category")


def _infer_task(labels: pd.Series) -> Task:
    distinct = labels.nunique()
    if distinct == 2:
        return "binary"
    if pd.api.types.is_numeric_dtype(labels) and distinct > _MOST_NUMERIC_CLASSES:
        return "regression"
    return "multiclass"
