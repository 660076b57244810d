"""Preprocessed rows, and the description of them that a model is built from."""

from dataclasses import dataclass, replace

import numpy as np

from tabbench.errors import InputError
from tabbench.stats.metrics import Task


@dataclass(frozen=True)
class Rows:
    """`x_num` is float32 and `x_cat` int64; either may have no columns.

    In `x_cat`, index 0 stands for every category that training saw too rarely or never.
    `y` holds class indices or values in the target's units, and is empty for new rows.
    `weights` says how many times each row counts. None counts each once.
    Under a group or a time split, `groups` or `times` has each row's.
    """

    x_num: np.ndarray
    x_cat: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.x_num)

    def take(self, chosen: np.ndarray) -> "Rows":
        """The rows at these positions, or under this mask."""
        return replace(self, **{k: v[chosen] for k, v in vars(self).items() if v is not None})

    def set_aside(self, share: float, seed: int) -> np.ndarray:
        """A mask of about this share of the rows, for a model that needs held-out rows of its own.

        They are the latest rows, whole groups or a random sample, as the run's split has it.
        """
        units = self.groups if self.times is None else self.times
        if units is None or units.min() == units.max():
            units = np.arange(len(self))
        return share_of_units(units, share, None if units is self.times else seed)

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


def share_of_units(units: np.ndarray, share: float, seed: int | None) -> np.ndarray:
    """A mask of whole units with about this share of the rows: the last, or with a `seed` any."""
    _, unit_of, sizes = np.unique(units, return_inverse=True, return_counts=True)
    order = np.arange(len(sizes))[::-1]
    if seed is not None:
        order = np.random.RandomState(seed).permutation(order)
    shares = sizes[order].cumsum()[:-1] / len(units)  # one unit always stays
    count = abs(shares - share).argmin() + 1 if len(shares) else 0
    return np.isin(unit_of, order[:count])
