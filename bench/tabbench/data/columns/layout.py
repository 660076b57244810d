"""The record of how a table's columns were read, and its use on other rows.

A layout is plain JSON, saved with a model:

    target    the target's name
    columns   for each column that became features: its `name`, its `kind`, whether it is
              `lenient` about stray text, for a date the `parts` by feature name, and for
              categories their `spellings` by what a spreadsheet would make of them
    settings  the dataset's settings that also hold for new files
    habits    the training file's separator, decimal mark and order of day and month
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tabbench.data.columns.dates import date_parts
from tabbench.data.columns.kinds import Kind, Reading, describe_strays, read_columns
from tabbench.data.readers.cells import as_categories, match_column
from tabbench.data.table import Source
from tabbench.errors import InputError, suggest
from tabbench.specs import DatasetSpec
from tabbench.wording import quoted

Layout = Mapping[str, Any]

_MOST_SPELLINGS = 10_000  # keeps a column of padded ids from bloating the saved model


def origins(layout: Layout) -> dict[str, str]:
    """The user's column behind each feature."""
    return {
        feature: column["name"]
        for column in layout["columns"]
        for feature in column.get("parts") or [column["name"]]
    }


def source_columns(layout: Layout) -> list[str]:
    """The user's columns that new rows must have."""
    return [column["name"] for column in layout["columns"]]


def describe_column(name: str, reading: Reading, taken: Collection[str]) -> dict[str, Any]:
    """A column's entry in a layout. A date keeps the parts that vary, under names not `taken`."""
    column: dict[str, Any] = {"name": name, "kind": reading.kind, "lenient": bool(reading.strays)}
    if reading.kind == "categorical":
        column["spellings"] = _spellings_of(reading.values)
    if reading.kind == "date":
        column["parts"] = {}
        for part, values in date_parts(reading.values).items():
            feature = f"{name}.{part}"
            while feature in taken:
                feature += "_"
            if part == "days" or np.fmin.reduce(values) < np.fmax.reduce(values):
                column["parts"][feature] = part
    return column


def to_features(readings: Mapping[str, Reading], layout: Layout) -> pd.DataFrame:
    features: dict[str, Any] = {}
    for column in layout["columns"]:
        values = readings[column["name"]].values
        if column["kind"] == "date":
            parts = date_parts(values)
            features |= {feature: parts[part] for feature, part in column["parts"].items()}
        elif column["kind"] == "categorical":
            features[column["name"]] = values
        else:
            features[column["name"]] = np.where(np.isinf(values), np.nan, values)
    return pd.DataFrame(features)


def with_columns(source: Source, names: Collection[str]) -> Source:
    """The source with just these columns, under these spellings."""
    columns = source.frame.columns
    found = {name: match_column(name, columns) for name in names}
    # A column that is there under its own name cannot also stand in for another.
    lacking = [name for name, at in found.items() if at is None or (at != name and at in found)]
    if lacking:
        hint = suggest(lacking[0], columns.difference(list(found), sort=False))
        hint = hint if hint.startswith("Did") else f"It has: {quoted(columns)}."
        noun = "columns" if lacking[1:] else "column"
        raise InputError(f"{source.name} lacks the {noun} {quoted(lacking, 30)}. {hint}")
    return replace(source, frame=source.frame[list(found.values())].set_axis(list(found), axis=1))


def read_again(
    source: Source, kinds: Mapping[str, Kind], spec: DatasetSpec, layout: Layout
) -> dict[str, Reading]:
    """Read a second source's columns as the kinds that the first one had."""
    habits = layout["habits"]
    if source.separator != habits["separator"]:  # saved by another program, or in another country
        habits = {**habits, "decimal": None}
    readings = read_columns(source, kinds, spec, habits)[0]
    for column in layout["columns"]:
        if spellings := column.get("spellings"):
            values = _respelt(readings[column["name"]].values, spellings)
            readings[column["name"]] = Reading("categorical", {None: values})
    return readings


def features_like(source: Source, layout: Layout, spec: DatasetSpec) -> pd.DataFrame:
    """New rows as features of the types that the layout records."""
    source = with_columns(source, source_columns(layout))
    kinds = {column["name"]: column["kind"] for column in layout["columns"]}
    readings = read_again(source, kinds, spec, layout)
    for column in layout["columns"]:
        reading = readings[column["name"]]
        if reading.strays and not column["lenient"]:
            expected = replace(reading, kind=column["kind"])
            raise InputError(
                f"{describe_strays(source, column['name'], expected)} Correct or empty such cells."
            )
    return to_features(readings, layout)


def _spellings_of(values: pd.Categorical) -> dict[str, str]:
    """Each category by what it becomes as a number or a boolean, where that is unambiguous."""
    names = values.value_counts().sort_values(ascending=False, kind="stable").index
    names = pd.Series(names.astype("string"))
    padded = names[names.str.fullmatch(r"0\d+(\.\d+)?|\d+\.\d*0")].head(_MOST_SPELLINGS)
    plain = padded.str.replace(r"^0+(\d)", r"\1", regex=True)
    plain = plain.str.replace(r"\.0+$|(\.\d*[1-9])0+$", r"\1", regex=True)
    truths = names[names.str.lower().isin(["true", "false"])]
    others = pd.concat([truths.str.lower(), truths.str.upper(), truths.str.title(), plain])
    taken = names[names.isin(others)]  # this way round, since `names` may be a million
    others = others[~others.duplicated(keep=False) & ~others.isin(taken)]
    return dict(zip(others, names[others.index], strict=True))


def _respelt(values: pd.Categorical, spellings: Mapping[str, str]) -> pd.Categorical:
    if not values.categories.isin(list(spellings)).any():
        return values
    names = pa.array([spellings.get(name, name) for name in values.categories])
    return as_categories(names.take(pa.array(values.codes, mask=values.codes < 0)))
