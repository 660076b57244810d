"""Reading a large file of new rows a part at a time, so that memory does not grow with it."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from tabbench.data.columns.conventions import AmbiguousError
from tabbench.data.columns.layout import Layout, features_like
from tabbench.data.loading import (
    cells_of,
    named_as_trained,
    read_cells,
    read_like,
    settings_like,
    wanted_by,
)
from tabbench.data.readers.files import read_parts
from tabbench.data.readers.opening import existing_path
from tabbench.data.table import Source
from tabbench.specs import DatasetSpec

logger = logging.getLogger(__name__)

_Done = TypeVar("_Done")
# Is given some rows' features, and a function that returns all their cells as they stand.
Work = Callable[[pd.DataFrame, Callable[[], pd.DataFrame]], _Done]


def for_each_part(
    location: str | Path, layout: Layout, work: Work[_Done], **settings: Any
) -> list[_Done]:
    """Do the work on each part of the file in turn, and return its results.

    Only CSV and Parquet come in parts. If these disagree on a decimal mark or on the order of day
    and month, the file is read whole after all, so that it is always read as `read_like` would.
    """
    spec = settings_like(layout, settings)
    parts = read_parts(existing_path(location), spec, wanted_by(layout, None))
    if len(first := list(islice(parts, 2))) == 2:
        with suppress(AmbiguousError):
            return list(_worked(chain(_emptying(first), parts), layout, spec, work))
    features = read_like(location, layout, **settings)
    return [work(features, lambda: read_cells(location, layout, **settings))]


def _emptying(sources: list[Source]) -> Iterator[Source]:
    while sources:
        yield sources.pop(0)


def _worked(
    parts: Iterator[Source], layout: Layout, spec: DatasetSpec, work: Work[_Done]
) -> Iterator[_Done]:
    conventions: dict[str, Any] = {}
    notices: dict[str, str] = {}  # the first of each kind
    start = 0
    for part in parts:
        source = replace(named_as_trained(part, layout, spec), first_row=start)
        features, typed = features_like(source, layout, spec)
        for name, reading in typed.readings.items():
            used = reading.convention
            if used is not None and conventions.setdefault(name, used) != used:
                raise AmbiguousError(name)
        rows, start = f"data rows {start + 1:,} to {start + len(features):,}", start + len(features)
        notices |= {notice: notice for notice in source.notices}
        for notice in typed.notices:
            notices.setdefault(re.sub(r"[\d,]+|[(:].*", "", notice), f"In {rows}: {notice}")
        features.index += source.first_row
        if len(features):
            yield work(features, partial(cells_of, source))
    for notice in notices.values():
        logger.warning("%s", notice)
