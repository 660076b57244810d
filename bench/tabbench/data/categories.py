"""Category lists, and the encodings built on them."""

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder

Levels = list[str | None]


def fit_levels(column: pd.Series, max_categories: int, min_frequency: int) -> Levels:
    """The most frequent categories in alphabetical order. A gap is one too: None, listed last."""
    counts = column.value_counts()
    common = counts[counts >= min_frequency]
    by_name = common.set_axis(common.index.astype(str)).sort_index()
    kept = sorted(by_name.sort_values(ascending=False, kind="stable").index[:max_categories])
    return [*kept, None] if column.isna().sum() >= min_frequency else kept


def to_indices(column: pd.Series, levels: Levels) -> np.ndarray:
    """Each row's position among the levels, from 1. Any other category gets 0."""
    lookup = pd.Index([level for level in levels if level is not None], dtype=object)
    known = lookup.get_indexer(column.cat.categories.astype(object)) + 1
    gap = len(levels) if None in levels else 0
    return np.append(known, gap)[column.cat.codes]  # pandas gives a gap the code -1


def one_hot(indices: np.ndarray, n_levels: int) -> np.ndarray:
    """A column per level, or a single one for two levels. Index 0 matches no level."""
    if n_levels == 2:
        return np.array([[0.5], [0], [1]], dtype=np.float32)[indices]
    return (indices[:, None] == np.arange(1, n_levels + 1)).astype(np.float32)


def fit_target_means(
    indices: np.ndarray, n_levels: int, y: np.ndarray, is_regression: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Smoothed target means: a table by index, and the training rows' own encoding.

    The latter is cross-fitted, so that no row sees its own label. Both have a column per
    class, or a single one for a binary or numeric target.
    """
    classes = np.unique(y)
    if is_regression:
        targets = [y]
    else:
        targets = [y == c for c in (classes[-1:] if len(classes) <= 2 else classes)]
    column, every_index = indices[:, None], np.arange(n_levels + 1)[:, None]
    folds = list(KFold(min(5, len(y)), shuffle=True, random_state=0).split(column))

    def encode(target: np.ndarray, seen: np.ndarray | slice) -> np.ndarray:
        encoder = TargetEncoder(target_type="continuous")
        return encoder.fit(column[seen], target[seen].astype(float)).transform(every_index)

    crossed = np.empty((len(y), len(targets)))
    for seen, held_out in folds:
        crossed[held_out] = np.hstack([encode(t, seen) for t in targets])[indices[held_out]]
    return np.hstack([encode(target, slice(None)) for target in targets]), crossed
