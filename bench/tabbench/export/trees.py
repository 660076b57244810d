"""Any library's trees as one ONNX node.

Thresholds stay float64, and meet the float32 values that the library gets. Rounded to float32, they
would send a value that lies near one down the wrong branch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tabbench.export.graph import ML, Value

_EQUALS = "BRANCH_EQ"


@dataclass(frozen=True)
class Tree:
    """A tree's nodes, the root first. A leaf has a `left` of −1.

    A row goes left if its value of `feature` is at most the `threshold`, or at a node that has
    `categories`, if it is one of those. `values` is (nodes, outputs), from `first_output` on.
    """

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    gap_goes_left: np.ndarray
    values: np.ndarray
    first_output: int = 0
    categories: Mapping[int, Sequence[int]] = field(default_factory=dict)


def sum_of_trees(x: Value, trees: Sequence[Tree], n_outputs: int) -> Value:
    """The (rows, outputs) sum of the leaves that the rows of `x` reach."""
    described = [_described(tree, number) for number, tree in enumerate(trees)]
    joined = {key: np.concatenate([one[key] for one in described]) for key in described[0]}
    is_cut = joined["nodes_modes"] == "BRANCH_LEQ"
    cuts = np.column_stack([joined["nodes_featureids"], joined["nodes_values_as_tensor"]])[is_cut]
    x.graph.thresholds.setdefault(x.name, []).append(cuts)
    attributes = {k: v if k.endswith("_as_tensor") else v.tolist() for k, v in joined.items()}
    total = x.apply(
        "TreeEnsembleRegressor", gives=np.float32, domain=ML, n_targets=n_outputs, **attributes
    )
    return total.astype(np.float64)


def _described(tree: Tree, number: int) -> dict[str, np.ndarray]:
    is_leaf = tree.left < 0
    splits = np.column_stack([tree.feature, tree.left, tree.right, tree.gap_goes_left]).astype(int)
    splits[is_leaf] = 0
    thresholds = np.where(is_leaf, 0.0, tree.threshold).tolist()
    modes, nodes = np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(), splits.tolist()
    # ONNX tests one category at a time, so a set becomes a chain of nodes with one left child.
    for at, categories in tree.categories.items():
        feature, left, right, _ = nodes[at]
        for category in categories[:-1]:
            nodes[at], thresholds[at], modes[at] = [feature, left, len(nodes), 0], category, _EQUALS
            at = len(nodes)
            nodes.append([])
            thresholds.append(0)
            modes.append("")
        nodes[at], thresholds[at], modes[at] = [feature, left, right, 0], categories[-1], _EQUALS
    features, lefts, rights, gaps = np.array(nodes).T
    # Every leaf needs a value, but with many classes nearly all are 0.
    is_listed = is_leaf[:, None] & ((tree.values != 0) | (np.arange(tree.values.shape[1]) == 0))
    leaves, outputs = np.nonzero(is_listed)
    return {
        "nodes_treeids": np.full(len(nodes), number),
        "nodes_nodeids": np.arange(len(nodes)),
        "nodes_modes": np.array(modes, object),
        "nodes_featureids": features,
        "nodes_values_as_tensor": np.array(thresholds, np.float64),
        "nodes_truenodeids": lefts,
        "nodes_falsenodeids": rights,
        "nodes_missing_value_tracks_true": gaps,
        "target_treeids": np.full(len(leaves), number),
        "target_nodeids": leaves,
        "target_ids": outputs + tree.first_output,
        "target_weights_as_tensor": tree.values[is_listed].astype(np.float64),
    }


def linked(raw: Value, link: str) -> Value:
    """Predictions from (rows, outputs) scores. `link` is identity, log, logit or softmax."""
    if link == "logit":
        return (raw * [0, 1]).softmax()
    return {"softmax": raw.softmax, "log": raw.exp}.get(link, lambda: raw)()
