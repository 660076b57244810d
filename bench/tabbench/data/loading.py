"""Loading a dataset from its settings or from a frame, and new rows for a fitted model."""

import logging
from collections.abc import Hashable, Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from tabbench.data.audit import audited
from tabbench.data.columns.building import build_table
from tabbench.data.columns.layout import (
    Layout,
    features_like,
    habits_of,
    named_by_position,
    source_columns,
)
from tabbench.data.readers.cells import cell_text, unique_names, with_unique_names
from tabbench.data.readers.files import read_file
from tabbench.data.readers.opening import existing_path
from tabbench.data.readers.outline import Wanted
from tabbench.data.readers.sources import read_source
from tabbench.data.table import Source, Table
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec, SplitSpec
from tabbench.wording import quoted

NewRows: TypeAlias = (
    pd.DataFrame | str | PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]]
)

logger = logging.getLogger(__name__)


def load_table(dataset: DatasetSpec, split: SplitSpec) -> Table:
    """Read and audit a dataset. `split` names the column, if any, that groups or orders rows."""
    table = _build(dataset, split)
    pa.default_memory_pool().release_unused()  # Arrow would keep the memory of the source's cells
    return audited(table, split)


def _build(dataset: DatasetSpec, split: SplitSpec) -> Table:
    source = read_source(dataset, split)
    try:
        return build_table(source, dataset, split)
    except InputError as error:  # its cause may be the reader's choice of sheet or header
        raise InputError("\n".join([str(error), *source.notices])) from None


def table_from_frame(
    frame: pd.DataFrame,
    target: Hashable | ArrayLike,
    dataset: DatasetSpec | None = None,
    split: SplitSpec | None = None,
    *,
    as_given: bool = False,
) -> Table:
    """Type a frame as a file would be. `target` is a column's name, or a value for each row.

    With `as_given` nothing is dropped or audited, any number of rows will do, and the
    notices are logged.
    """
    dataset, split = dataset or DatasetSpec(source="frame"), split or SplitSpec()
    if isinstance(target, Hashable):
        name = unique_names([target])[0]
    else:
        values = _target_values(frame, target)
        if values.name in frame and values.equals(frame[values.name]):  # or it would be a feature
            frame = frame.drop(columns=values.name)
        names = unique_names([*frame, "target" if values.name is None else values.name])
        columns = [frame.reset_index(drop=True), values.reset_index(drop=True)]
        frame, name = pd.concat(columns, axis=1).set_axis(names, axis=1), names[-1]
    table = build_table(Source("table", frame, name, has_types=True), dataset, split, as_given)
    if not as_given:
        return audited(table, split)
    for notice in table.warnings:
        logger.warning("%s", notice)
    return table


def _target_values(frame: pd.DataFrame, target: ArrayLike) -> pd.Series:
    given = target if isinstance(target, pd.Series | pd.DataFrame) else np.asarray(target)
    if given.shape[1:] not in ((), (1,)) or not given.ndim:
        raise InputError(f"The target has the shape {given.shape}. Give one value for each row.")
    if isinstance(given, pd.DataFrame):
        given = given.iloc[:, 0]
    values = given if isinstance(given, pd.Series) else pd.Series(given.ravel())
    if len(values) != len(frame):
        raise InputError(f"There are {len(frame):,} rows but {len(values):,} target values.")
    is_reordered = not values.index.equals(frame.index) and values.index.isin(frame.index).all()
    if values is given and is_reordered:
        raise InputError(
            "The target has the table's index in another order. Give `target.loc[table.index]` "
            "to match rows by label, or `target.to_numpy()` to match them by position."
        )
    return values


def read_like(rows: NewRows, layout: Layout, /, **settings: Any) -> pd.DataFrame:
    """The features of new rows, typed as training's were: a row for each data row, in order.

    `settings` are dataset keys, such as `decimal` or `sheet`, for this file.
    """
    spec, habits = settings_like(layout, settings), habits_of(layout).columns
    as_text = [
        c["name"] for c in layout["columns"] if c["kind"] != "numeric" or habits[c["name"]] == ","
    ]
    source = _read_new(rows, layout, spec, None if spec.header == 0 else as_text)
    for notice in source.notices:
        logger.warning("%s", notice)
    features, typed = features_like(source, layout, spec)
    for notice in typed.notices:
        logger.warning("%s", notice)
    return features


def read_cells(rows: NewRows, layout: Layout, /, **settings: Any) -> pd.DataFrame:
    """The rows that `read_like` gives, but with all of the source's columns, as they stand."""
    return cells_of(_read_new(rows, layout, settings_like(layout, settings), None))


def cells_of(source: Source) -> pd.DataFrame:
    frame = source.frame
    # Parquet, to which they may be copied, takes one type for each column.
    mixed = [n for n, cells in frame.items() if pd.api.types.infer_dtype(cells).startswith("mixed")]
    for name in mixed:
        frame[name] = frame[name].map(cell_text, na_action="ignore")
    return frame


def settings_like(layout: Layout, settings: dict[str, Any]) -> DatasetSpec:
    """The settings for a new file: training's, except those that tie it to one program's output."""
    lasting = layout["settings"] | {"sheet": None, "encoding": None}
    if lasting["header"]:  # the known names find it on any line
        lasting["header"] = None
    spec = DatasetSpec.parse(lasting | settings)
    return spec.model_copy(update={"missing": (*lasting["missing"], *spec.missing)})


def _read_new(
    rows: NewRows, layout: Layout, spec: DatasetSpec, as_text: list[str] | None
) -> Source:
    if isinstance(rows, str | PathLike):
        source = read_file(existing_path(rows), spec, wanted_by(layout, as_text))
        return named_as_trained(source, layout, spec)
    frame = _as_frame(rows, layout)
    is_numbered = list(frame) == list(range(frame.shape[1]))  # pandas counts from 0
    indexed = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(indexed) if indexed else frame
    source = Source("The table", with_unique_names(frame).reset_index(drop=True))
    return named_by_position(source, layout) if spec.header == 0 and is_numbered else source


def wanted_by(layout: Layout, as_text: list[str] | None) -> Wanted:
    return Wanted(
        source_columns(layout),
        for_prediction=True,
        sheet=layout["settings"]["sheet"],
        encoding=layout["settings"]["encoding"],
        subheader=layout.get("subheader", ()),
        as_text=as_text,
    )


def named_as_trained(source: Source, layout: Layout, spec: DatasetSpec) -> Source:
    """Give the columns of a file without a header the names that they had in training."""
    is_numbered = list(source.frame) == [str(n + 1) for n in range(source.frame.shape[1])]
    return named_by_position(source, layout) if spec.header == 0 and is_numbered else source


def _as_frame(rows: Any, layout: Layout) -> pd.DataFrame:
    """A DataFrame, a dict of columns, a dict for one row, or a list of those."""
    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, Mapping) and any(map(pd.api.types.is_list_like, rows.values())):
        try:
            return pd.DataFrame(dict(rows))
        except ValueError as error:
            raise InputError(f"New rows cannot be made of this dict: {error}.") from None
    records = [rows] if isinstance(rows, Mapping) else rows
    if isinstance(records, list | tuple) and all(isinstance(row, Mapping) for row in records):
        columns = None if records else source_columns(layout)
        return pd.DataFrame(list(map(dict, records)), columns=columns, dtype=object)
    raise InputError(
        f"New rows cannot be a {type(rows).__name__}. Give a file, a dict, a list of dicts or a "
        f"DataFrame with the columns {quoted(source_columns(layout))}."
    )
