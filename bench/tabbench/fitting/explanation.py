"""What `explain` finds. It stands apart from the measuring, so that drawing it needs no torch."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Explanation:
    """The importance of each column, and any explanation that the model gives itself.

    `columns` has a row per original column, most important first. Its `importance` is how much
    worse `metric` gets when the column is shuffled, and `std` the spread of that over the shuffles.
    A model's own explanation adds `own_share`, and for a model with masks `step_1` and so on.

    `masks` is (rows, steps, columns), in the order of `columns`.
    `neighbours` lists the training rows behind the prediction for each validation `row`.
    `shapes` has an additive model's `effect` for each `value` of a `feature`, in the same order.
    `responses` has the mean prediction in that form, for the leading columns of any model.
    """

    metric: str
    score: float
    n_rows: int
    columns: pd.DataFrame
    masks: np.ndarray | None = None
    neighbours: pd.DataFrame | None = None
    shapes: pd.DataFrame | None = None
    responses: pd.DataFrame | None = None
    repeats: int = 5
