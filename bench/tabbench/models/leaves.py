"""A forest's class shares, kept sparsely.

scikit-learn holds a share of every class at every node, though a leaf has only a few rows. With
hundreds of classes that is gigabytes of zeros.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.tree._tree import Tree


def take_shares(estimator: Any) -> sparse.csr_array:
    """A fitted tree's (nodes, classes) shares at its leaves. The tree keeps only its splits."""
    tree = estimator.tree_
    shares = sparse.csr_array(tree.value[:, 0] * (tree.children_left < 0)[:, None])
    estimator.tree_ = Tree(tree.n_features, np.ones(1, np.intp), 1)
    no_values = np.zeros((tree.node_count, 1, 1))
    estimator.tree_.__setstate__(tree.__getstate__() | {"values": no_values})
    return shares


def mean_shares(forest: Any, shares: sparse.csr_array, x: np.ndarray) -> np.ndarray:
    """What `forest.predict_proba(x)` gave before its trees' `shares` were taken and stacked."""
    total, first_node = np.zeros((len(x), shares.shape[1])), 0
    for estimator in forest.estimators_:
        leaves = estimator.tree_.apply(np.asarray(x, np.float32))
        votes = shares[first_node + leaves].tocoo()
        total[votes.row, votes.col] += votes.data
        first_node += estimator.tree_.node_count
    return total / len(forest.estimators_)
