"""New rows that come with their labels, read as a fitted model's training rows were."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tabbench.data.columns.conventions import read_columns
from tabbench.data.columns.layout import Layout, habits_of, with_columns
from tabbench.data.columns.target import class_index
from tabbench.data.loading import NewRows, read_cells, read_like, table_from_frame
from tabbench.data.readers.cells import find_column
from tabbench.data.table import Source, Table
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec


def read_labelled(
    rows: NewRows, layout: Layout, classes: Sequence[str], weight: str | None = None, **reading: Any
) -> Table:
    """A table with the model's features and classes. Rows without a label are left out."""
    cells = read_cells(rows, layout, **reading)
    columns = {"target": layout["target"]} | ({"weight": weight} if weight else {})
    source = with_columns(Source("The labelled table", cells), columns.values())
    labels = source.frame.set_axis(list(columns), axis=1)
    asked = DatasetSpec.parse(reading)
    spec = DatasetSpec(
        source="frame",
        task="classification" if classes else "regression",
        weight=weight and "weight",
        missing=(*layout["settings"]["missing"], *asked.missing),
        decimal=asked.decimal or habits_of(layout).columns[layout["target"]],
        max_classes=len(cells),
    )
    typed = read_columns(replace(source, frame=labels), {"target": None}, spec)
    features, counts = read_like(rows, layout, **reading), ~pd.isna(typed.readings["target"].values)
    if exposure := layout.get("exposure"):  # without any, a row says nothing of the model
        counts &= features[exposure].to_numpy() != 0
    if not len(labelled := np.flatnonzero(counts)):
        raise InputError(f"No row has a value in {layout['target']!r}.")
    table = table_from_frame(labels.iloc[labelled].assign(feature=0), "target", spec, as_given=True)
    table = replace(table, rows=labelled[table.rows])
    known = np.array([class_index(classes, label, "The label ") for label in table.classes])
    return replace(
        table,
        features=features.iloc[table.rows].reset_index(drop=True),
        target=known[table.target] if classes else table.target,
        task="regression" if not classes else "binary" if len(classes) == 2 else "multiclass",
        classes=tuple(classes),
        layout=dict(layout),
    )


def read_column(cells: pd.DataFrame, name: str, setting: str, layout: Layout) -> pd.Series:
    """Type any column of `read_cells`, as numbers, dates or categories."""
    name = find_column(name, cells.columns, setting)
    source, spec = Source("The table", cells[[name]]), DatasetSpec(source="frame")
    try:
        reading = read_columns(source, {name: None}, spec, habits_of(layout)).readings[name]
    except InputError:  # an ambiguous column still tells its rows apart
        return cells[name].astype("category")
    if reading.kind == "date":
        return pd.Series(pd.to_datetime(reading.values, unit="s"))
    return (
        pd.Series(reading.values) if reading.kind == "numeric" else cells[name].astype("category")
    )
