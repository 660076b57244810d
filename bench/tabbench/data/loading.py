"""The ways in: a dataset by its settings, a frame in memory, and new rows for a fitted model."""

import logging
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tabbench.data.audit import audited
from tabbench.data.columns.building import build_table
from tabbench.data.columns.layout import Layout, features_like, source_columns
from tabbench.data.readers.cells import unique_names
from tabbench.data.readers.files import read_file
from tabbench.data.readers.opening import existing_path
from tabbench.data.readers.outline import Wanted
from tabbench.data.readers.sources import read_source
from tabbench.data.table import Source, Table
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec, SplitSpec

logger = logging.getLogger(__name__)


def load_table(dataset: DatasetSpec, split: SplitSpec) -> Table:
    """Read and audit a dataset. `split` names the column, if any, that groups or orders rows."""
    return audited(_build(dataset, split), split)


def _build(dataset: DatasetSpec, split: SplitSpec) -> Table:
    source = read_source(dataset)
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

    With `as_given` nothing is dropped or audited, and any number of rows will do.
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
    table = build_table(Source("table", frame, name), dataset, split, as_given)
    return table if as_given else audited(table, split)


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


def read_like(
    source: str | Path | pd.DataFrame, layout: Layout, /, **settings: Any
) -> pd.DataFrame:
    """The features of new rows, typed as training's were: a row for each data row, in order.

    `settings` are dataset keys, such as `decimal` or `sheet`, for this file.
    """
    spec = _settings_like(layout, settings)
    rows = _read_new(source, layout, spec)
    for notice in rows.notices:
        logger.warning("%s", notice)
    return features_like(rows, layout, spec)


def read_cells(
    source: str | Path | pd.DataFrame, layout: Layout, /, **settings: Any
) -> pd.DataFrame:
    """The rows that `read_like` gives, but with all of the source's columns, untyped."""
    return _read_new(source, layout, _settings_like(layout, settings)).frame


def _settings_like(layout: Layout, settings: dict[str, Any]) -> DatasetSpec:
    """Training's settings, loosened so that a file from another program fits them too."""
    lasting = dict(layout["settings"])
    if lasting["header"]:  # the known names find it on any line
        lasting["header"] = None
    return DatasetSpec.parse(lasting | {"sheet": None, "encoding": None} | settings)


def _read_new(source: str | Path | pd.DataFrame, layout: Layout, spec: DatasetSpec) -> Source:
    if isinstance(source, pd.DataFrame):
        frame = source.set_axis(unique_names(source), axis=1).reset_index(drop=True)
        return Source("The table", frame)
    sheet, encoding = layout["settings"]["sheet"], layout["settings"]["encoding"]
    wanted = Wanted(source_columns(layout), for_prediction=True, sheet=sheet, encoding=encoding)
    return read_file(existing_path(source), spec, wanted)
