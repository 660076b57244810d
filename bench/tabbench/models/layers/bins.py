"""Bin edges for piecewise-linear embeddings."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from torch import Tensor

from tabbench.models.layers.checks import require_positive


def compute_bins(
    X: Tensor,
    n_bins: int = 48,
    y: Tensor | None = None,
    regression: bool | None = None,
    tree_kwargs: Mapping[str, Any] | None = None,
) -> list[Tensor]:
    """Return each column's increasing bin edges, for at most `n_bins` bins.

    They are quantiles or, given `tree_kwargs`, the thresholds of a scikit-learn tree that
    predicts `y` from that column alone. A constant column gets one bin, of width 1.
    """
    require_positive(n_bins=n_bins)
    if tree_kwargs is not None and (y is None or regression is None):
        raise ValueError("Bins from trees need `y` and `regression` as well as `tree_kwargs`.")
    X = torch.as_tensor(X)
    if X.ndim != 2 or not len(X) or not X.isfinite().all():
        raise ValueError("X must be a matrix of finite numbers, with one row or more.")
    labels = None if y is None else torch.as_tensor(y).numpy(force=True)

    def edges_of(column: np.ndarray) -> Tensor:
        if tree_kwargs is None or n_bins == 1:
            cuts = np.quantile(column, np.linspace(0, 1, n_bins + 1))
        else:
            kind = DecisionTreeRegressor if regression else DecisionTreeClassifier
            tree = kind(max_leaf_nodes=n_bins, **{"random_state": 0, **tree_kwargs})
            nodes = tree.fit(column[:, None], labels).tree_
            cuts = np.r_[column.min(), column.max(), nodes.threshold[nodes.feature == 0]]
        edges = torch.tensor(cuts, dtype=torch.float32).unique().to(X.device)
        return edges if len(edges) > 1 else torch.cat([edges, edges + 1])

    return [edges_of(column) for column in X.numpy(force=True).T]
