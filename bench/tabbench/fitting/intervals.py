"""Conformal prediction intervals (Lei et al., JASA 2018), wider where errors are larger.

A small forest learns the size of the held-out errors. An interval is the prediction plus and minus
a multiple of that size: the multiple that would have covered enough of the held-out rows. Each of
those is measured against trees that saw neither it nor its group.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save

from tabbench.data.preprocess import Preprocessor
from tabbench.errors import InputError
from tabbench.specs import PreprocessSpec
from tabbench.stats.formulas import Weights

INTERVALS_FOLDER = "intervals"
_FILE = "intervals.safetensors"
_MOST_ROWS = 5000
_FEWEST_FOR_A_FOREST = 60  # below this, all intervals have one width
_AMPLE_ROWS = 300  # of equal weight, to find a quantile of the errors
_TREES, _FOLDS = 40, 4
_MOST_CANDIDATE_COLUMNS = 30
_PREPROCESS = PreprocessSpec(scaling="standard", imputation="median", encoding="ordinal")


@dataclass(frozen=True)
class Intervals:
    """`arrays` has the held-out errors in units of their expected size, as sorted `multiples` with
    their `weights`; the `lowest` possible target; and any forest's nodes."""

    arrays: dict[str, np.ndarray]
    preprocessor: Preprocessor | None = None

    @classmethod
    def fit(
        cls,
        features: pd.DataFrame,
        target: np.ndarray,
        held_out: np.ndarray,
        weights: Weights,
        units: np.ndarray | None = None,
    ) -> Self:
        """`units` are the rows' groups or times, if they have any."""
        weights = np.ones(len(target)) if weights is None else weights
        rows = np.random.RandomState(0).permutation(np.flatnonzero(weights))[:_MOST_ROWS]
        errors = abs(target - held_out)[rows]
        arrays = {"lowest": np.array([0 if target.min() >= 0 else -np.inf], float)}
        preprocessor, sizes = None, np.ones(len(rows))
        if len(rows) >= _FEWEST_FOR_A_FOREST and errors.any():
            inputs = _inputs(features.iloc[rows], held_out[rows])
            if (inputs.nunique() > 1).any():
                preprocessor, encoded = Preprocessor.fit(inputs, errors, True, _PREPROCESS)
                sizes, nodes = _grow(encoded.x_num, errors, None if units is None else units[rows])
                arrays |= nodes
        order = np.argsort(errors / sizes)
        arrays |= {"multiples": (errors / sizes)[order], "weights": _evened(weights[rows])[order]}
        return cls(arrays, preprocessor)

    def around(
        self, features: pd.DataFrame, predictions: np.ndarray, coverage: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds."""
        reach: Any = self._multiple(coverage)
        if self.preprocessor and len(features):
            x = self.preprocessor.transform(_inputs(features, predictions)).x_num
            reach = reach * _walk(self.arrays, x)
        lowest = np.minimum(self.arrays["lowest"], predictions)
        return np.maximum(predictions - reach, lowest), predictions + reach

    def save(self, folder: Path) -> None:
        folder.mkdir()
        (folder / _FILE).write_bytes(save(self.arrays))
        if self.preprocessor:
            self.preprocessor.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        arrays = load_file(folder / _FILE)
        return cls(arrays, Preprocessor.load(folder) if "roots" in arrays else None)

    def _multiple(self, coverage: float) -> float:
        if not 0 < coverage < 1:
            raise InputError(f"interval={coverage:g}: give a share between 0 and 1, such as 0.9.")
        weights = self.arrays["weights"]
        # The new row counts too, as if its error were the largest.
        covered = (weights.cumsum() / (weights.sum() + weights.mean())).round(12)
        if (place := covered.searchsorted(coverage)) == len(covered):
            needed = math.ceil(round(coverage / (1 - coverage), 9))
            raise InputError(
                f"An interval of {coverage:g} takes {needed} held-out rows, but this model has "
                f"{len(covered)}. Ask for a smaller one, or train with bag.folds=8."
            )
        return float(self.arrays["multiples"][place])


def _evened(weights: np.ndarray) -> np.ndarray:
    """Bring very uneven weights closer together, or a few rows would decide every interval."""
    enough = min(len(weights) / 2, _AMPLE_ROWS)
    powers = (weights**power for power in np.linspace(1, 0, 11))
    return next(w for w in powers if w.sum() ** 2 / np.square(w).sum() >= enough)


def _inputs(features: pd.DataFrame, predictions: np.ndarray) -> pd.DataFrame:
    """Errors often grow with the prediction. Its column has a name that no table's can have."""
    return features.select_dtypes(["number", "category"]).assign(**{"": predictions})


def _grow(
    x: np.ndarray, errors: np.ndarray, units: np.ndarray | None
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Each row's size by trees that did not see it, and the trees as arrays that `_walk` reads."""
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    scale = errors.mean()
    scaled = errors / scale + 0.05  # so that no size is zero
    forest = ExtraTreesRegressor(
        _TREES,
        min_samples_leaf=round(math.sqrt(len(x)) / 2),
        max_features=min(x.shape[1], _MOST_CANDIDATE_COLUMNS),
        bootstrap=True,
        oob_score=True,
        random_state=0,
    ).fit(x, scaled)
    sizes = forest.oob_prediction_
    if units is not None and len(distinct := np.unique(units)) > 1:
        folds = PredefinedSplit(distinct.searchsorted(units) * _FOLDS // len(distinct))
        sizes = cross_val_predict(forest.set_params(oob_score=False), x, scaled, cv=folds)
    trees = [member.tree_ for member in forest.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = [
        np.column_stack([tree.children_left, tree.children_right]) + root
        for tree, root in zip(trees, roots, strict=True)
    ]
    nodes = {
        "roots": roots,
        "children": np.concatenate(children),
        "column": np.concatenate([tree.feature for tree in trees]),  # negative in a leaf
        "cut": np.concatenate([tree.threshold for tree in trees]),
        "size": np.concatenate([tree.value.ravel() for tree in trees]) * scale,
    }
    return sizes * scale, nodes


def _walk(nodes: dict[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    total = np.zeros(len(x))
    for root in nodes["roots"]:
        at = np.full(len(x), root)
        while len(rows := np.flatnonzero(nodes["column"][at] >= 0)):
            goes_right = x[rows, nodes["column"][at[rows]]] > nodes["cut"][at[rows]]
            at[rows] = nodes["children"][at[rows], goes_right.astype(int)]
        total += nodes["size"][at]
    return total / len(nodes["roots"])
