"""The record of how a table's columns were read, and its use on other rows.

A layout is plain JSON, saved with a model. Older models may lack the keys with a *.

    target      the target's name
    labels*     the classes as Python values
    exposure*   the column to which the expected target is proportional
    header*     the names of all the source's columns, in order
    subheader*  the words of the rows that were skipped below the header
    settings    the dataset's settings that also hold for new files
    habits      the training file's separator, decimal mark and order of day and month
    columns     for each column that became features:
        name, kind
        lenient      whether training had stray text in it
        convention*  its own decimal mark, or order of day and month
        missing*     the share of its values that were missing
        parts        of a date, by feature name
        is_extended*, last_year*, has_padded_months*  its `Notation`
        seen*        its categories, the most common first: all of them, if `seen_all`*
        unseen*      the share of new values that can be expected not to be among those
        spellings    categories by what a spreadsheet would make of them
        range*, typical*, per_cent*, cuts*, shares*, words*, without_words*  see `summaries`
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tabbench.data.columns.centuries import USUAL_LAST_YEAR, last_year_for_new_rows
from tabbench.data.columns.conventions import SETTINGS, Habits, Typed, read_columns
from tabbench.data.columns.dates import date_parts, varying_parts
from tabbench.data.columns.familiarity import check_per_cent, profile, respelt, surprises
from tabbench.data.columns.kinds import Kind, Reading, describe_strays
from tabbench.data.columns.notation import Notation
from tabbench.data.columns.summaries import text_summary
from tabbench.data.columns.target import as_values
from tabbench.data.readers.cells import match_column
from tabbench.data.table import Source
from tabbench.errors import InputError, suggest
from tabbench.specs import DatasetSpec
from tabbench.wording import counted, quoted

Layout = Mapping[str, Any]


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


def labels_in(layout: Layout, classes: Sequence[str]) -> list[Any]:
    return layout.get("labels") or as_values(classes)


def reads_alike(saved: Layout, layout: Layout) -> bool:
    """Whether two layouts of one table read new files alike, in the keys that both have."""
    keys = {"settings", "habits", "labels", "header", "subheader"} & saved.keys()
    # As JSON, since to Python the labels 1, 1.0 and True are equal.
    return len({json.dumps([one[k] for k in keys], sort_keys=True) for one in (saved, layout)}) == 1


def habits_of(layout: Layout) -> Habits:
    shared, columns = layout["habits"], {layout["target"]: layout["habits"]["decimal"]}
    for column in layout["columns"]:
        columns[column["name"]] = column.get("convention", shared.get(SETTINGS.get(column["kind"])))
    notations = {
        column["name"]: Notation(
            column.get("last_year", USUAL_LAST_YEAR),
            column.get("has_padded_months", False),
            column.get("is_extended", False),
        )
        for column in layout["columns"]
    }
    return Habits(columns, shared["separator"], notations)


def describe_column(
    name: str, reading: Reading, taken: Collection[str], is_text: bool
) -> dict[str, Any]:
    """Make a column's entry in a layout. The parts of a date get names that are not `taken`."""
    column: dict[str, Any] = {"name": name, "kind": reading.kind, "lenient": bool(reading.strays)}
    if is_text:  # every new value is expected to be unseen
        missing = float(reading.values.isna().mean())
        return (
            column
            | {"kind": "text", "missing": missing, "seen": [], "unseen": 1.0}
            | text_summary(reading.values)
        )
    if reading.kind != "categorical":
        column["is_extended"] = reading.notation.is_extended
    if reading.convention is not None:
        column["convention"] = reading.convention
    if reading.kind == "date":
        column["last_year"] = last_year_for_new_rows(reading.values, reading.notation.last_year)
        column["has_padded_months"] = reading.notation.has_padded_months
        column["parts"] = {}
        for part in varying_parts(reading.values):
            feature = f"{name}.{part}"
            while feature in taken:
                feature += "_"
            column["parts"][feature] = part
    return column | profile(reading)


def to_features(readings: Mapping[str, Reading], layout: Layout) -> pd.DataFrame:
    features: dict[str, Any] = {}
    for column in layout["columns"]:
        values = readings[column["name"]].values
        if column["kind"] == "date":
            parts = date_parts(values, column["parts"].values())
            features |= {feature: parts[part] for feature, part in column["parts"].items()}
        elif column["kind"] == "text":
            texts = values.categories.astype("string").array
            features[column["name"]] = texts.take(values.codes, allow_fill=True)
        elif column["kind"] != "categorical" and np.isinf(values).any():
            features[column["name"]] = np.where(np.isinf(values), np.nan, values)
        else:
            features[column["name"]] = values
    # One block makes a wide table quick to use, but a long one slow to copy.
    return pd.DataFrame(features, copy=len(values) < 10_000)


def named_by_position(source: Source, layout: Layout) -> Source:
    """Name the columns of a source that has no header.

    It must have all of training's columns, all but the target, or just those that the model uses.
    """
    width, needed, target = source.frame.shape[1], source_columns(layout), layout["target"]
    if "header" not in layout and not all(map(str.isdecimal, [*needed, target])):
        raise InputError(f"This model finds its columns by name. Give {source.name} a header.")
    header = layout.get("header") or [str(n + 1) for n in range(max(map(int, [*needed, target])))]
    for names in (header, [name for name in header if name != target], needed):
        if len(names) == width:
            return replace(source, frame=source.frame.set_axis(names, axis=1), pointed=frozenset())
    if width > len(header) and "header" not in layout:
        return source
    raise InputError(
        f"{source.name} has no header and {counted(width, 'column')}. Give it the {len(header):,} "
        f"of the training file in their order, with or without the target {target!r}."
    )


def with_columns(source: Source, names: Collection[str]) -> Source:
    """Select these columns, in any letter case, and give them these spellings."""
    columns = source.frame.columns
    found = {name: match_column(name, columns) for name in names}
    # A column that is there under its own name cannot also stand in for another.
    lacking = [name for name, at in found.items() if at is None or (at != name and at in found)]
    if lacking:
        hint = suggest(lacking[0], columns.difference(list(found), sort=False))
        hint = hint if hint.startswith("Did") else f"It has: {quoted(columns)}."
        noun = "columns" if lacking[1:] else "column"
        raise InputError(f"{source.name} lacks the {noun} {quoted(lacking, 30)}. {hint}")
    frame = source.frame[list(found.values())].set_axis(list(found), axis=1)
    pointed = frozenset(name for name, at in found.items() if at in source.pointed)
    return replace(source, frame=frame, pointed=pointed)


def read_again(
    source: Source, kinds: Mapping[str, Kind], spec: DatasetSpec, layout: Layout
) -> Typed:
    """Read a second source's columns as the kinds that the first one had."""
    typed = read_columns(source, kinds, spec, habits_of(layout))
    for column in layout["columns"]:
        found = used = typed.readings[column["name"]]
        if column["kind"] == "categorical":
            used = typed.readings[column["name"]] = replace(
                found, values=respelt(found.values, column)
            )
        check_per_cent(source, column, used)
        typed.notices.extend(surprises(source, column, found, used))
    return typed


def features_like(source: Source, layout: Layout, spec: DatasetSpec) -> tuple[pd.DataFrame, Typed]:
    """Type new rows as the layout records. Returns their features, and how they were read."""
    names, columns = source_columns(layout), source.frame.columns
    twice = [
        n for n in names if f"{n}.1" in columns and f"{n}.1" not in layout.get("header", names)
    ]
    notices = []
    if twice:
        notices.append(
            f"{source.name} repeats the names {quoted(twice)}. The first of each is used."
        )
    source = with_columns(source, names)
    kinds = {column["name"]: column["kind"] for column in layout["columns"]}
    typed = read_again(source, kinds, spec, layout)
    for column in layout["columns"]:
        reading = typed.readings[column["name"]]
        if reading.strays and not column["lenient"]:
            expected = replace(reading, kind=column["kind"])
            raise InputError(
                f"{describe_strays(source, column['name'], expected)} Correct or empty such cells, "
                "or name them in dataset.missing."
            )
    features = to_features(typed.readings, layout)
    if len(names) > 1 and (empty := np.flatnonzero(features.isna().all(axis=1))).size:
        notices.append(
            f"Rows without any value ({len(empty):,}, the first is data row "
            f"{source.first_row + empty[0] + 1:,}) get a prediction too, so that the output "
            "lines up with the input."
        )
    return features, replace(typed, notices=notices + typed.notices)
