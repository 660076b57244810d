"""Reading the boosters' own descriptions of their trees."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logit

from tabbench.errors import UnsupportedError
from tabbench.export.graph import GraphRows, Value
from tabbench.export.trees import Tree, linked, sum_of_trees

_LIGHTGBM_LINKS = {"binary sigmoid:1": "logit", "multiclass": "softmax"} | {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile"], "identity"),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "log"),
}
_XGBOOST_LINKS = {"binary:logistic": "logit", "multi:softprob": "softmax"} | {
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], "log"),
    **dict.fromkeys(["reg:squarederror", "reg:absoluteerror", "reg:quantileerror"], "identity"),
}
# The bits of LightGBM's `decision_type`, and its codes for what counts as missing.
_IS_CATEGORICAL, _DEFAULT_LEFT, _MISSING_SHIFT = 1, 2, 2
_ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2
_AS_ZERO = float(np.float32(1e-35))  # LightGBM reads a value of at most this size as 0


@dataclass(frozen=True)
class Boosted:
    """The sum of `trees` and `base`, through a `link`."""

    trees: list[Tree]
    base: np.ndarray
    link: str

    def to_onnx(self, rows: GraphRows) -> Value:
        # The node's sum is float32, so a large first tree is centred to keep the others' digits.
        base, trees = self.base.astype(float), list(self.trees)
        for number, tree in enumerate(trees[: len(base)]):
            outputs = slice(tree.first_output, tree.first_output + tree.values.shape[1])
            base[outputs] += (middle := tree.values[tree.left < 0].mean(axis=0))
            trees[number] = replace(tree, values=tree.values - middle)
        return linked(sum_of_trees(rows.matrix(), trees, len(base)) + base, self.link)


def from_lightgbm(text: str) -> Boosted:
    head, *blocks = map(_fields, text.partition("end of trees")[0].split("\nTree="))
    if "average_output" in head or any(block.get("is_linear") == "1" for block in blocks):
        raise UnsupportedError("LightGBM's linear trees and forests cannot be exported.")
    count, objective = int(head["num_tree_per_iteration"]), head["objective"]
    trees = [_lightgbm_tree(block, number % count) for number, block in enumerate(blocks)]
    return Boosted(trees, np.zeros(count), _link(_LIGHTGBM_LINKS, objective.split(" num_class")[0]))


def _fields(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.splitlines())


def _lightgbm_tree(fields: dict[str, str], output: int) -> Tree:
    def listed(key: str, kind: type = int) -> np.ndarray:
        return np.array(fields.get(key, "").split(), float).astype(kind)

    leaves, kinds, cuts = (
        listed("leaf_value", float),
        listed("decision_type"),
        listed("threshold", float),
    )
    if ((missing := kinds >> _MISSING_SHIFT) == _ZERO_IS_MISSING).any():
        raise UnsupportedError("LightGBM's zero_as_missing cannot be exported.")
    bounds, bits = listed("cat_boundaries"), listed("cat_threshold").astype("<u4")
    categories = {}
    for node in np.flatnonzero(kinds & _IS_CATEGORICAL).tolist():
        own = bits[bounds[int(cuts[node])] : bounds[int(cuts[node]) + 1]].view(np.uint8)
        categories[node] = np.flatnonzero(np.unpackbits(own, bitorder="little")).tolist()

    def padded(of_splits: np.ndarray) -> np.ndarray:
        return np.append(of_splits, np.full(len(leaves), -1))

    def child(key: str) -> np.ndarray:  # leaf n is written as -n - 1
        return padded(np.where((nodes := listed(key)) < 0, len(kinds) + ~nodes, nodes))

    # Where training had no gap, a gap counts as 0.
    gap_goes_left = np.where(missing == _NAN_IS_MISSING, kinds & _DEFAULT_LEFT > 0, cuts >= 0)
    cuts = np.where(cuts == -_AS_ZERO, np.nextafter(cuts, -1), cuts)
    splits = padded(listed("split_feature")), padded(cuts), padded(gap_goes_left)
    values = np.append(np.zeros(len(kinds)), leaves)[:, None]
    return Tree(child("left_child"), child("right_child"), *splits, values, output, categories)


def from_xgboost(description: bytes) -> Boosted:
    learner = json.loads(description)["learner"]
    if learner["gradient_booster"]["name"] != "gbtree":
        raise UnsupportedError("Of XGBoost's boosters, only gbtree can be exported.")
    model, shape = learner["gradient_booster"]["model"], learner["learner_model_param"]
    link = _link(_XGBOOST_LINKS, learner["objective"]["name"])
    base = np.resize(json.loads(shape["base_score"]), int(shape["num_class"]) or 1)
    base = logit(base) if link == "logit" else np.log(base) if link == "log" else base
    return Boosted(list(map(_xgboost_tree, model["trees"], model["tree_info"])), base, link)


def _xgboost_tree(tree: dict[str, Any], output: int) -> Tree:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    conditions = np.array(tree["split_conditions"], np.float32)  # in a leaf, its value
    sets = zip(*(tree[f"categories_{key}"] for key in ("nodes", "segments", "sizes")), strict=True)
    categories = {node: tree["categories"][start : start + size] for node, start, size in sets}
    swapped = list(categories)  # XGBoost sends the listed categories right
    left[swapped], right[swapped] = right[swapped], left[swapped]
    just_below = np.nextafter(conditions, np.float32(-np.inf))  # it tests for less, not at most
    splits = (
        np.array(tree["split_indices"]),
        just_below.astype(float),
        np.array(tree["default_left"]),
    )
    return Tree(left, right, *splits, conditions.astype(float)[:, None], output, categories)


def from_catboost(description: bytes, link: str) -> Boosted:
    model = json.loads(description)
    if "oblivious_trees" not in model:
        raise UnsupportedError("Of CatBoost's trees, only the symmetric ones can be exported.")
    scale, base = model["scale_and_bias"]
    features = {f["feature_index"]: f for f in model["features_info"]["float_features"]}
    trees = [_catboost_tree(tree, features, scale) for tree in model["oblivious_trees"]]
    return Boosted(trees, np.resize(base, trees[0].values.shape[1]), link)


def _catboost_tree(tree: dict[str, Any], features: dict[int, Any], scale: float) -> Tree:
    """Each level has one split. The last one gives a leaf's highest bit, so it becomes the root."""
    levels = []
    for split in reversed(tree["splits"] or []):
        if split["split_type"] != "FloatFeature":
            raise UnsupportedError(
                "CatBoost's own handling of categories cannot be exported. Train it with "
                "preprocess.encoding=target."
            )
        feature = features[split["float_feature_index"]]
        is_low = feature["nan_value_treatment"] != "AsTrue"
        levels.append((feature["flat_feature_index"], np.float32(split["border"]), is_low))
    count = 2 ** len(levels)
    splits = np.array([*levels, (0, 0, 0)], float).repeat(2 ** np.arange(len(levels) + 1), axis=0)
    left = np.append(2 * np.arange(count - 1) + 1, np.full(count, -1))
    leaves = scale * np.reshape(tree["leaf_values"], (count, -1))
    values = np.vstack([np.zeros_like(leaves[1:]), leaves])
    return Tree(left, left + 1, splits[:, 0], splits[:, 1], splits[:, 2], values)


def _link(links: dict[str, str], objective: str) -> str:
    if objective not in links:
        raise UnsupportedError(f"The objective {objective} cannot be exported. See `loss`.")
    return links[objective]
