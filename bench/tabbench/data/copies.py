"""Rows that repeat more often than chance explains, as they do after oversampling.

A row that agrees with another by chance has many more that nearly agree with it. So the columns
are cut into a few blocks. The rows that agree with it only outside a block, and those that agree
only inside, tell how many would agree in both by chance.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tabbench.data.columns.identifiers import is_id
from tabbench.data.table import Table, arrays_of

_BLOCKS = 4
_BEYOND_CHANCE = 3  # times as many repeats as expected
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # of Fibonacci hashing


def copies_among(table: Table, rows: np.ndarray) -> np.ndarray | None:
    """Give each row of the table the position of the first of `rows` that it is a copy of.

    Any other row gets its own position. The result is None if there are no copies.
    """
    key = hashlib.sha256(rows.tobytes()).digest()
    # Kept on the table, so that workers get them with it.
    if key not in (found := vars(table).setdefault("_copies", {})):
        found[key] = _find(table, rows)
    return found[key]


def with_known_copies(table: Table, same_rows: Table) -> Table:
    """Give a table what has been found in another with the same rows, to save a second search."""
    vars(table)["_copies"] = dict(vars(same_rows).get("_copies", {}))
    return table


def _find(table: Table, rows: np.ndarray) -> np.ndarray | None:
    text = table.text
    features = [
        values.codes if isinstance(values, pd.Categorical) else values
        for name, values in arrays_of(table.features).items()
        if name in text or not is_id(name, values)
    ]
    if not features or not _any_repeat([*features, table.target], rows):
        return None
    parts = np.array_split(np.arange(len(features)), min(_BLOCKS, len(features)))
    blocks = [_hashes([features[n] for n in part], rows) for part in parts]
    blocks.append(_hashes([table.target], rows))
    # Odd factors keep equal values in different blocks from being interchangeable in the sum.
    blocks = [block * np.uint64(2 * n + 1) for n, block in enumerate(blocks)]
    whole = np.sum(blocks, axis=0)
    sizes = _counts(whole)
    by_chance = [_if_independent([*features, table.target], rows)]
    for block in blocks:
        outside, inside = _counts(whole - block) - sizes, _counts(block) - sizes
        by_chance.append(outside * inside / np.maximum(len(rows) - outside - inside - sizes, 1))
    expected = max(-np.expm1(-repeats).sum() for repeats in by_chance)
    if np.count_nonzero(sizes > 1) <= _BEYOND_CHANCE * (expected + expected**0.5):
        return None
    is_copy = sizes - 1 > _BEYOND_CHANCE * np.max(by_chance, axis=0)
    if not is_copy.any():
        return None
    _, first, set_of = np.unique(whole[is_copy], return_index=True, return_inverse=True)
    originals = np.arange(len(table))
    originals[rows[is_copy]] = rows[is_copy][first][set_of]
    return originals


def _any_repeat(columns: Sequence[np.ndarray], rows: np.ndarray) -> bool:
    """In most tables a few columns tell all rows apart, so look at a few more at a time."""
    count = 2
    while len(rows) and count < 4 * len(columns):
        rows = rows[pd.Index(_hashes(columns[:count], rows)).duplicated(keep=False)]
        count *= 4
    return bool(len(rows))


def _if_independent(columns: Sequence[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """For each row, how many others would equal it if the columns were independent."""
    repeats = np.full(len(rows), len(rows) - 1.0)
    for column in columns:
        repeats *= (_counts(_hashes([column], rows)) - 1) / len(rows)
    return repeats


def _hashes(columns: Sequence[np.ndarray], rows: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(rows), np.uint64)
    for column in columns:
        values = np.fmin(column[rows].astype(float) + 0.0, np.inf)  # NaN has many bit patterns
        hashes = (hashes ^ values.view(np.uint64)).byteswap() * _ODD_MULTIPLIER
    return pd.util.hash_array(hashes)


def _counts(hashes: np.ndarray) -> np.ndarray:
    """How many rows have each row's hash, itself included."""
    codes = pd.factorize(hashes)[0]
    return np.bincount(codes)[codes]
