"""Finding the columns by which new rows may differ from the old: later dates and new entities."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

import numpy as np

from tabbench.data.columns.conventions import read_columns
from tabbench.data.columns.identifiers import entities_in, has_entity_name
from tabbench.data.columns.kinds import Reading
from tabbench.data.table import Axis, Source
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec

_BIRTH = re.compile(r"(?i)birth|born|(^|[\W_])dob($|[\W_])")
_FEWEST_TIMES = 4
_MOST_OF_A_KIND = 2
_MOST_DROPPED = 10  # that are typed only to be looked at here


def find_axes(readings: Mapping[str, Reading], kept: np.ndarray) -> tuple[Axis, ...]:
    """The first dates and the likeliest columns of entities, over the rows that are `kept`."""
    times, groups = [], []
    for name, reading in readings.items():
        if reading.kind == "date" and not _BIRTH.search(name):
            key = reading.values[kept]
            if not np.isnan(key).any() and len(np.unique(key)) >= _FEWEST_TIMES:
                times.append(Axis("time", name, key))
        elif reading.kind in ("categorical", "numeric"):
            entities = entities_in(name, reading.values)
            groups += [] if entities is None else [Axis("group", name, entities[kept])]
    groups.sort(key=lambda axis: (not has_entity_name(axis.column), -len(np.unique(axis.key))))
    return *times[:_MOST_OF_A_KIND], *groups[:_MOST_OF_A_KIND]


def read_dropped(
    source: Source, names: Collection[str], spec: DatasetSpec
) -> Iterator[tuple[str, Reading]]:
    """Type the columns that the user has dropped, since their groups and times are still there."""
    for name in sorted(names, key=lambda name: (not has_entity_name(name), name))[:_MOST_DROPPED]:
        with suppress(InputError):  # it may have been dropped because it cannot be read
            yield name, read_columns(source, {name: None}, spec).readings[name]
