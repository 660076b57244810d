"""Preprocessed rows, and the description of them that a model is built from."""

from dataclasses import dataclass

import numpy as np

from tabbench.errors import InputError
from tabbench.stats.metrics import Task


@dataclass(frozen=True)
class Rows:
    """`x_num` is float32 and `x_cat` int64; either may have no columns.

    In `x_cat`, index 0 stands for every category that training saw too rarely or never.
    `y` holds class indices or values in the target's units, and is empty for new rows.
    `weights` says how many times each row counts. None counts each once.
    """

    x_num: np.ndarray
    x_cat: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.x_num)

    def matrix(self) -> np.ndarray:
        """All columns side by side, the category indices last."""
        if not self.x_cat.shape[1]:
            return self.x_num
        return np.hstack([self.x_num, self.x_cat], dtype=np.float32)


@dataclass(frozen=True)
class Schema:
    """The shape of a task.

    Of the `n_num` columns of `x_num`, the first `n_continuous` are numeric in the table and
    the rest encode categories. A cardinality counts index 0. `n_classes` is 0 for regression.
    """

    n_num: int
    n_continuous: int
    cat_cardinalities: tuple[int, ...]
    n_classes: int

    @property
    def task(self) -> Task:
        if not self.n_classes:
            return "regression"
        return "binary" if self.n_classes == 2 else "multiclass"

    @property
    def d_out(self) -> int:
        return self.n_classes or 1

    def numeric_width(self) -> int:
        """`n_num`, for a model that would otherwise drop category indices without a word."""
        if self.cat_cardinalities:
            raise InputError(
                "This model takes numbers only. Set preprocess.encoding to onehot, ordinal "
                "or target."
            )
        return self.n_num
