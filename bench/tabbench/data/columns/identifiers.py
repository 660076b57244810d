"""Columns that name a row, and columns that name an entity with several rows, such as a patient."""

import re
from typing import Any

import numpy as np
import pandas as pd

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|no|nr|number))$|[a-z]I[dD]$|^(?i:id[\W_])")
_ENTITY_NAME = re.compile(
    r"^I[dD][a-zA-Z]|(?i:nbr$|^(patient|subject|person|user|customer|client|member|account|"
    r"household|family|student|player|policy|site|store|shop|school|hospital|station|device|"
    r"machine|session|group|entity)([\W_]?(name|code|num))?$)"
)
_SAMPLE_ROWS = 5000
_FEWEST_VALUES = 20  # below this, anything can look like an ID by chance
# The fewest values, and the largest share of the rows that one of them may have.
_FOR_NAMED_ENTITIES, _FOR_OTHER_ENTITIES = (6, 0.2), (20, 0.05)


def is_id(name: str, column: Any) -> bool:
    """Whether nearly every row has a value of its own, which only names it."""
    if isinstance(column, pd.Categorical):
        count = np.count_nonzero(column.codes >= 0)
        is_filled = count >= max(_FEWEST_VALUES, len(column) / 2)
        return bool(is_filled and len(column.categories) > 0.9 * count)
    first = column[:100].tolist()  # most columns fail here, and quickly
    repeats = len(first) - len(set(first))
    if repeats > len(column) / 100 or any(value % 1 > 0 for value in first):
        return False
    values = column[~np.isnan(column)]
    if len(values) < max(_FEWEST_VALUES, len(column) / 2) or np.any(values[:_SAMPLE_ROWS] % 1):
        return False
    span = values.max() - values.min()
    if span + 1 < 0.99 * len(values) or len(pd.unique(values)) < 0.99 * len(values):
        return False
    # Prices and counts can all differ too, but they are not dense, ordered or named so.
    return bool(span < 3 * len(values) or (np.diff(values) >= 0).all() or ID_NAME.search(name))


def has_entity_name(name: str) -> bool:
    return bool(ID_NAME.search(name) or _ENTITY_NAME.search(name))


def entities_in(name: str, column: Any) -> np.ndarray | None:
    """Number each row's entity, or return None if the column does not look like repeated entities.

    It must be named so, or have many categories of which none is common. Whole numbers count as
    categories if their equal values stand together. A row with a gap is an entity of its own.
    """
    is_named = has_entity_name(name)
    if isinstance(column, pd.Categorical):
        codes = column.codes
    else:
        first = column[:_SAMPLE_ROWS]
        if not (is_named or np.count_nonzero(first[1:] == first[:-1]) >= 0.4 * len(first)):
            return None
        runs = np.count_nonzero(first[1:] != first[:-1]) + 1
        if np.any(first % 1 > 0) or not (is_named or runs == len(pd.unique(first))):
            return None
        codes = pd.factorize(column)[0]
    sizes = np.bincount(codes[codes >= 0], minlength=1)
    count, filled = np.count_nonzero(sizes), sizes.sum()
    fewest, largest = _FOR_NAMED_ENTITIES if is_named else _FOR_OTHER_ENTITIES
    repeats = filled >= len(codes) / 2 and count <= 0.95 * filled
    if not repeats or count < fewest or sizes.max() > largest * filled:
        return None
    return np.where(codes < 0, len(sizes) + np.arange(len(codes)), codes)
