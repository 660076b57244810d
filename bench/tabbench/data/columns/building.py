"""From a source's columns to a typed table with a target and a task."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tabbench.data.column_plan import feature_in_order
from tabbench.data.columns.axes import find_axes, read_dropped
from tabbench.data.columns.conventions import read_columns
from tabbench.data.columns.kinds import NUMBERS, Kind, Reading
from tabbench.data.columns.layout import describe_column, to_features
from tabbench.data.columns.screening import (
    check_cells,
    check_chosen_kinds,
    check_names,
    check_rows,
    check_target,
    drop_notices,
    useless_columns,
)
from tabbench.data.columns.target import checked_weights, labels_of, positive_class, read_target
from tabbench.data.columns.test_file import check_labels, join_test_file
from tabbench.data.readers.cells import find_column, with_unique_names
from tabbench.data.readers.opening import check_columns
from tabbench.data.table import Axis, Fold, Source, Table
from tabbench.data.text.detection import is_free_text
from tabbench.errors import InputError, suggest
from tabbench.specs import DatasetSpec, SplitSpec
from tabbench.wording import as_override, counted

_LASTING_SETTINGS = {"encoding", "header", "sheet", "missing", "max_file_mb", "max_columns"}


def build_table(
    source: Source, dataset: DatasetSpec, split: SplitSpec, as_given: bool = False
) -> Table:
    """Type a source's columns and make a table of them.

    With `as_given`, no column is dropped and any number of rows is accepted.
    """
    check_columns(source.name, source.frame.shape[1], dataset)
    source = replace(source, frame=with_unique_names(source.frame))
    columns = source.frame.columns
    if not as_given:
        check_rows(source.name, len(source.frame), "rows")
    target_name = _target_name(source, dataset)
    key = split.column and find_column(split.column, columns, "split.column")
    if key == target_name:
        raise InputError(f"split.column={key} is the target. Choose another column.")
    chosen = _chosen_kinds(dataset, columns)
    if chosen.get(target_name) == "text":
        raise InputError(f"dataset.text={target_name} is the target, which cannot be free text.")
    unwanted = {find_column(name, columns, "dataset.drop") for name in dataset.drop}
    task = dataset.task or (source.task if target_name == source.target else None)
    exposure = dataset.exposure and find_column(dataset.exposure, columns, "dataset.exposure")
    if exposure:
        if exposure in (target_name, key, *unwanted) or dataset.task not in (None, "regression"):
            raise InputError(
                f"dataset.exposure={exposure} needs a regression, and a column that is not "
                "dropped, the target or the split's."
            )
        task, chosen[exposure] = "regression", "numeric"

    kinds = {name: chosen.get(name) for name in columns if name not in unwanted or name == key}
    if split.kind == "group" and key:
        kinds[key] = "categorical"
        unwanted.add(key)
    weight = dataset.weight and find_column(dataset.weight, columns, "dataset.weight")
    if weight:
        if weight in (target_name, key, exposure):
            raise InputError(
                f"dataset.weight={weight} is the target, the exposure or the split's column."
            )
        kinds[weight] = "numeric"
        unwanted.add(weight)
    kinds[target_name] = "numeric" if task == "regression" else chosen.get(target_name)
    typed = read_columns(source, kinds, dataset)
    readings = typed.readings

    candidates = {n: r for n, r in readings.items() if n != target_name and n not in unwanted}
    has_target = ~pd.isna(readings[target_name].values)
    useless = {} if as_given else useless_columns(candidates, chosen, has_target)
    used = [name for name in candidates if name not in useless]
    if not used:
        raise InputError(
            f"{source.name} has no column to learn from beside {target_name!r}. "
            + " ".join(drop_notices(useless))
        )
    needed = {name: readings[name] for name in (*used, target_name, key, weight) if name}
    notices = [*source.notices, *typed.notices, *drop_notices(useless)]
    notices += check_names(target_name, used) + check_cells(source, needed, target_name)
    check_chosen_kinds(source, needed, chosen)
    text = {name for name in used if _is_text(source, name, readings[name], chosen)}
    layout: dict[str, Any] = {
        "target": target_name,
        "columns": [describe_column(name, readings[name], columns, name in text) for name in used],
        "settings": dataset.model_dump(mode="json", include=_LASTING_SETTINGS),
        "habits": typed.conventions | {"separator": source.separator},
        "header": columns.tolist(),
        "subheader": list(source.subheader),
    } | ({"exposure": exposure} if exposure else {})

    labels, folds = source.frame[target_name], source.folds
    if source.test:
        needed, labels, found = join_test_file(source, source.test, needed, dataset, layout)
        notices += found
        folds = (Fold(np.arange(len(source.frame)), np.arange(len(source.frame), len(labels))),)

    is_number = needed[target_name].kind in NUMBERS
    target = read_target(labels, needed[target_name].values if is_number else None, task, dataset)
    notices += [*target.notices, *check_target(source.name, target_name, target, as_given)]
    if source.test:
        notices += check_labels(target, source, split)
    layout["labels"] = labels_of(target, source, target_name)
    features, rows = to_features(needed, layout), np.flatnonzero(target.known)
    if exposure and (wrong := rows[~(features[exposure].to_numpy()[rows] > 0)]).size:
        raise InputError(
            f"dataset.exposure={exposure} must be above 0, but is missing or not so in "
            f"{counted(len(wrong), 'row')}, first data row {wrong[0] + 1:,}."
        )
    timed = [c for c in layout["columns"] if c["name"] == key and split.kind == "time"]
    axes: tuple[Axis, ...] = ()
    if not (key or as_given or source.test):
        dropped = read_dropped(source, unwanted - {weight, target_name}, dataset)
        typed_columns = {name: readings[name] for name in used if name not in text}
        axes = find_axes(typed_columns | dict(dropped), target.known)
    return Table(
        name=dataset.name or source.name,
        features=features if target.known.all() else _rows_of(features, target.known),
        target=target.values,
        task=target.task,
        classes=target.classes,
        rows=rows,
        folds=tuple(_renumbered(fold, target.known) for fold in folds),
        dropped=tuple(columns.difference([*used, target_name], sort=False)),
        warnings=tuple(notices),
        layout=layout,
        split_key=_split_key(needed[key], target.known, split) if key else None,
        may_be_counts=task is None and is_number and target.task == "multiclass",
        axes=axes,
        time_feature=feature_in_order(timed[0]) if timed else None,
        positive=positive_class(target, dataset.positive),
        weights=checked_weights(needed[weight].values, rows, f"The weight column {weight!r}")
        if weight
        else None,
    )


def _target_name(source: Source, dataset: DatasetSpec) -> str:
    name = dataset.target or source.target
    if name is None:
        choices = suggest("", source.frame.columns)
        raise InputError(f"Name the column of {source.name} to predict: dataset.target. {choices}")
    return find_column(name, source.frame.columns, "dataset.target")


def _chosen_kinds(dataset: DatasetSpec, columns: pd.Index) -> dict[str, Kind]:
    keys: dict[str, Kind] = {"numeric": "numeric", "categorical": "categorical", "dates": "date"}
    keys["text"] = "text"
    chosen: dict[str, Kind] = {}
    for key, kind in keys.items():
        for name in getattr(dataset, key):
            column = find_column(name, columns, f"dataset.{key}")
            if chosen.setdefault(column, kind) != kind:
                raise InputError(f"Column {column!r} is set to be {chosen[column]} and {kind}.")
    return chosen


def _is_text(source: Source, name: str, reading: Reading, chosen: dict[str, Kind]) -> bool:
    if name in chosen or reading.kind != "categorical":
        return chosen.get(name) == "text"
    return source.frame[name].dtype != "category" and is_free_text(name, reading.values)


def _rows_of(features: pd.DataFrame, kept: np.ndarray) -> pd.DataFrame:
    features = features[kept].reset_index(drop=True)
    for name in features.select_dtypes("category"):
        features[name] = features[name].cat.remove_unused_categories()
    return features


def _renumbered(fold: Fold, kept: np.ndarray) -> Fold:
    if kept.all():
        return fold
    position = np.cumsum(kept) - 1
    parts = {"train": fold.train, "test": fold.test, "val": fold.val}
    moved = {part: position[rows[kept[rows]]] for part, rows in parts.items() if rows is not None}
    return replace(fold, **moved)


def _split_key(reading: Reading, kept: np.ndarray, split: SplitSpec) -> np.ndarray:
    if split.kind == "group":
        return reading.values.codes[kept]
    if reading.kind == "categorical":
        raise InputError(
            f"split.column={split.column}: a time split needs dates or numbers, "
            f"but this column holds text such as {list(reading.values.categories[:1])}. "
            f"If these are dates, try {as_override('dates', str(split.column))}."
        )
    if (gaps := np.flatnonzero(kept & np.isnan(reading.values))).size:
        raise InputError(
            f"split.column={split.column}: {len(gaps):,} rows have no time, first data row "
            f"{gaps[0] + 1:,}. Fill them in or remove them."
        )
    return reading.values[kept]
