"""How much each column tells about the target."""

from functools import lru_cache

import numpy as np
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

MAX_ROWS = 32_768  # more rows make the neighbour search slow, and barely move the order


def mutual_information(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Nearest-neighbour estimates for (rows, columns), with class indices or values in `y`."""
    if len(x) > MAX_ROWS:
        rows = np.random.default_rng(0).choice(len(x), MAX_ROWS, replace=False)
        x, y = x[rows], y[rows]
    as_bytes = x.astype(np.float32).tobytes(), y.astype(np.float64).tobytes()
    return _estimate(*as_bytes, is_regression=y.dtype.kind == "f").copy()


@lru_cache(maxsize=2)  # keyed by content, which a fold's trials and seeds share
def _estimate(x_bytes: bytes, y_bytes: bytes, is_regression: bool) -> np.ndarray:
    y = np.frombuffer(y_bytes)
    x = np.frombuffer(x_bytes, np.float32).reshape(len(y), -1)
    if is_regression:
        return mutual_info_regression(x, y, n_neighbors=min(3, len(y) - 1), random_state=0)
    if len(np.unique(y)) == len(y):  # no row has a neighbour of its own class
        return np.zeros(x.shape[1])
    return mutual_info_classif(x, y, random_state=0)
