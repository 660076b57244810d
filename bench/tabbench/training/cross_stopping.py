"""Predictions for the validation rows that the choice of the best epoch does not flatter.

The rows are cut into parts. Each part is predicted at the epoch that was best for the others.
"""

import numpy as np

from tabbench.stats.formulas import Weights
from tabbench.stats.metrics import METRICS, Metric

_PARTS = 5
_TIEBREAK = 1e-9


class CrossStopping:
    """Watches one fit. Rows with the same unit, such as a group or a time, stay in one part."""

    def __init__(self, units: np.ndarray) -> None:
        distinct, unit_of = np.unique_inverse(units)
        count = min(_PARTS, len(distinct))
        self._others = unit_of[:, None] * count // len(distinct) != np.arange(count)
        self._best_errors = np.full(count, np.inf)
        self.predictions: np.ndarray | None = None  # until an epoch has been scored

    def observe(
        self, watched: Metric, target: np.ndarray, predictions: np.ndarray, weights: Weights
    ) -> None:
        if len(target) != len(self._others) or len(self._best_errors) < 2:
            return
        by_part = self._others * (1.0 if weights is None else weights[:, None])
        if watched.from_labels and watched.threshold == "auto":
            watched = watched.at(watched.best_threshold(target, predictions, weights))
        errors = watched.error(watched.scores(target, predictions, by_part))
        if predictions.ndim > 1 and watched.name != "log_loss":  # other metrics often tie
            losses = METRICS["log_loss"].scores(target, predictions, by_part)
            errors = np.where(np.isnan(errors), 0, errors) + _TIEBREAK * losses
        if self.predictions is None:
            self.predictions = np.array(predictions, float)
        if (has_improved := errors < self._best_errors).any():
            rows = ~self._others[:, has_improved].all(axis=1)
            self.predictions[rows] = predictions[rows]
            self._best_errors[has_improved] = errors[has_improved]
