"""Category lists, and the encodings built on them."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tabbench.data.readers.cells import one_form

Levels = list[str | None]
Folds = Sequence[tuple[np.ndarray, np.ndarray]]

_PERIODS = 20  # each gets its statistics from those before it
_MOST_CLASSES = 8
_FEW = 100  # up to here Python finds names sooner than Arrow starts


def fit_levels(column: pd.Series, max_categories: int, min_frequency: int) -> Levels:
    """The most frequent categories in alphabetical order. A gap is one too: None, listed last.

    A column with too many keeps none that occurs once, so an identifier keeps none at all.
    """
    counts = np.bincount(column.cat.codes.to_numpy(np.int64) + 1)  # a gap has the code -1
    gaps, counts = counts[:1].sum(), counts[1:]
    fewest = min_frequency
    if (counts >= fewest).sum() > max_categories:
        fewest = max(np.sort(counts)[-max_categories], 2)
    common = np.flatnonzero(counts >= fewest)
    ranked = sorted(zip(-counts[common], map(str, column.cat.categories[common]), strict=True))
    kept = sorted(name for _, name in ranked[:max_categories])
    return [*kept, None] if gaps >= min_frequency else [*kept]


def to_indices(column: pd.Series, levels: Levels) -> np.ndarray:
    """Each row's position among the levels, from 1. Any other category gets 0."""
    positions, gap = _positions(tuple(levels)), len(levels) if levels[-1:] == [None] else 0
    if column.dtype == object:  # a few plain cells
        return np.array([gap if c is None else positions.get(c, 0) for c in column], np.int64)
    values = column.array
    if len(values.categories) <= _FEW:
        known = np.array([positions.get(str(n), 0) for n in values.categories.tolist()], np.int64)
    else:
        names = pa.array(values.categories.astype("string"), pa.large_string())
        found = pc.index_in(names, pa.array(list(positions), pa.large_string())).fill_null(-1)
        known = np.array([*positions.values(), 0])[found.to_numpy()]
    return np.append(known, gap)[values.codes]  # pandas gives a gap the code -1


@lru_cache(maxsize=1024)
def _positions(levels: tuple[str | None, ...]) -> dict[str, int]:
    # A saved model may have levels with no-break spaces, which are read as plain spaces.
    positions = {one_form(level): n for n, level in enumerate(levels, 1) if level is not None}
    return positions | {level: n for n, level in enumerate(levels, 1) if level is not None}


def one_hot_width(n_levels: int) -> int:
    return 1 if n_levels == 2 else n_levels


def write_one_hot(indices: np.ndarray, n_levels: int, zeros: np.ndarray) -> None:
    """A column per level, or a single one for two levels. Index 0 matches no level."""
    if n_levels == 2:
        zeros[:, 0] = np.array([0.5, 0, 1])[indices]
    else:
        known = np.flatnonzero(indices)
        zeros[known, indices[known] - 1] = 1


def cross_fitting_folds(
    n_rows: int, groups: np.ndarray | None = None, times: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pairs of the rows to learn a statistic from, and the rows that then get it.

    No row gets one from itself, from its own group, or from its own time or a later one.
    """
    rows = np.arange(n_rows)
    if times is not None:
        blocks = np.sort(times).searchsorted(times) * _PERIODS // n_rows
        yield from ((rows[blocks < block], rows[blocks == block]) for block in np.unique(blocks))
        return
    unit_of = rows if groups is None else np.unique_inverse(groups).inverse_indices
    order = np.random.RandomState(0).permutation(unit_of.max() + 1)
    for units in np.array_split(order, min(5, len(order))):
        is_held_out = np.isin(unit_of, units, kind="table")
        yield rows[~is_held_out], rows[is_held_out]


def fit_target_means(
    indices: np.ndarray,
    n_levels: int,
    y: np.ndarray,
    is_regression: bool,
    folds: Folds | None = None,
    with_counts: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Smoothed target means: a table by index, and the training rows' own encoding.

    The latter is cross-fitted, so that no row sees its own label. Both have a column per class,
    or a single one for a binary or numeric target. `with_counts` adds the logarithm of each
    category's count, and keeps to the commonest classes.
    """
    if is_regression:
        targets = [y]
    else:
        classes, sizes = np.unique_counts(y)
        if with_counts and len(classes) > _MOST_CLASSES:
            classes = np.sort(classes[np.argsort(-sizes, kind="stable")[:_MOST_CLASSES]])
        targets = [y == c for c in (classes[-1:] if len(classes) <= 2 else classes)]

    def table(seen: np.ndarray | slice) -> np.ndarray:
        own = indices[seen]
        if not len(own):  # the earliest rows have nothing before them
            means = [np.full(n_levels + 1, target.mean()) for target in targets]
        else:
            means = [_smoothed_means(own, target[seen], n_levels + 1) for target in targets]
        if not with_counts:
            return np.column_stack(means)
        counts = np.bincount(own, minlength=n_levels + 1) * len(y) / max(len(own), 1)
        counts[0] = 0  # it stands for many rare categories
        return np.column_stack([*means, np.log1p(counts)])

    crossed = np.empty((len(y), len(targets) + with_counts))
    for seen, held_out in folds or cross_fitting_folds(len(y)):
        crossed[held_out] = table(seen)[indices[held_out]]
    return table(slice(None)), crossed


def _smoothed_means(indices: np.ndarray, target: np.ndarray, size: int) -> np.ndarray:
    """The empirical Bayes estimate of scikit-learn's `TargetEncoder`, whose own fit would sort
    the column again for each fold and class."""
    overall = target.mean()
    centred = target - overall
    counts = np.bincount(indices, minlength=size).clip(min=1)
    means = np.bincount(indices, centred, size) / counts
    within = np.bincount(indices, (centred - means[indices]) ** 2, size) / counts
    evidence = counts * centred.var()
    trust = np.divide(evidence, evidence + within, out=np.zeros(size), where=evidence > 0)
    return overall + trust * means
