"""A forest as plain arrays: its splits, and what its leaves predict.

scikit-learn holds a share of every class at every node, though a leaf has only a few rows. With
hundreds of classes that is gigabytes of zeros, so the shares are then kept sparsely.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.tree._tree import NODE_DTYPE, Tree

SPLITS = "left_child", "right_child", "feature", "threshold", "missing_go_to_left"


def take_shares(estimator: Any) -> sparse.csr_array:
    """Take a fitted tree's (nodes, classes) shares at its leaves. The tree keeps its splits."""
    tree = estimator.tree_
    shares = sparse.csr_array(tree.value[:, 0] * (tree.children_left < 0)[:, None])
    estimator.tree_ = _tree_of(tree.__getstate__()["nodes"], tree.n_features)
    return shares


def forest_arrays(
    estimators: Sequence[Any], shares: sparse.csr_array | None
) -> dict[str, np.ndarray]:
    """All trees' nodes end to end, with their `values` or else the `shares` that were taken."""
    trees = [estimator.tree_ for estimator in estimators]
    nodes = [tree.__getstate__()["nodes"] for tree in trees]
    arrays = {name: np.concatenate([own[name] for own in nodes]) for name in SPLITS}
    arrays |= {name: arrays[name].astype(np.int32) for name in SPLITS[:3]}
    arrays["roots"] = np.cumsum([0, *map(len, nodes)])
    if shares is None:
        return arrays | {"values": np.concatenate([tree.value[:, 0] for tree in trees])}
    return arrays | {"shares": shares.data, "columns": shares.indices, "starts": shares.indptr}


class Forest:
    """Predicts from `forest_arrays`. The installed scikit-learn only finds each row's leaves."""

    def __init__(self, arrays: dict[str, np.ndarray], n_features: int, n_outputs: int) -> None:
        self.roots, self.n_outputs, self.trees = arrays["roots"], n_outputs, []
        for start, end in pairwise(self.roots):
            nodes = np.zeros(end - start, NODE_DTYPE)
            for name in SPLITS:
                nodes[name] = arrays[name][start:end]
            _check(nodes, n_features)
            self.trees.append(_tree_of(nodes, n_features))
        self.values: Any = arrays.get("values")
        if self.values is None:
            parts = arrays["shares"], arrays["columns"], arrays["starts"]
            self.values = sparse.csr_array(parts, (self.roots[-1], n_outputs))
            self.values.check_format()

    def predict(self, x: np.ndarray) -> np.ndarray:
        """The (rows, outputs) mean of the trees."""
        x, total = np.asarray(x, np.float32), np.zeros((len(x), self.n_outputs))
        for tree, root in zip(self.trees, self.roots, strict=False):
            votes = self.values[root + tree.apply(x)]
            if sparse.issparse(votes):
                votes = votes.tocoo()
                total[votes.row, votes.col] += votes.data
            else:
                total += votes
        return total / len(self.trees)


def _tree_of(nodes: np.ndarray, n_features: int) -> Tree:
    tree, no_values = Tree(n_features, np.ones(1, np.intp), 1), np.zeros((len(nodes), 1, 1))
    tree.__setstate__(
        {"max_depth": 0, "node_count": len(nodes), "nodes": nodes, "values": no_values}
    )
    return tree


def _check(nodes: np.ndarray, n_features: int) -> None:
    """scikit-learn follows these numbers unchecked, and a saved model may be anyone's."""
    splits = np.flatnonzero(nodes["left_child"] != -1)
    children = np.stack([nodes["left_child"][splits], nodes["right_child"][splits]])
    is_tree = len(nodes) and ((children > splits) & (children < len(nodes))).all()
    features = nodes["feature"][splits]
    if not (is_tree and ((features >= 0) & (features < n_features)).all()):
        raise ValueError("A tree's nodes do not form a tree.")
