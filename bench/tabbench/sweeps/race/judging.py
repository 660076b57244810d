"""What the first inner fold says of a candidate: whether it trails, and what it could add."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabbench.data.table import Table
from tabbench.stats.metrics import Metric

_RESAMPLES = 24
_CLEARLY = 3  # standard errors, since the best of many has been lucky
_SHARES = 0.15, 0.35, 0.6, 1.0  # of a newcomer in the blend


@dataclass(frozen=True)
class Prospect:
    """`gain` is the share of the blend's error that it can be hoped to take away."""

    gain: float
    is_behind: bool


class Judge:
    """One fold is noisy, so all is measured on resamples of it. A gain counts on those in which
    there is one: a candidate that does harm will simply get no weight."""

    def __init__(self, table: Table, rows: np.ndarray, metric: Metric) -> None:
        random = np.random.RandomState(0)
        units = rows if table.split_key is None else table.split_key[rows]
        distinct, unit_of = np.unique_inverse(units)
        self.metric, self.target, self.weights = metric, table.target[rows], table.weights_of(rows)
        self.draws = random.exponential(size=(len(distinct), _RESAMPLES))[unit_of]
        if self.weights is not None:
            self.draws *= self.weights[:, None]
        self._blend: np.ndarray | None = None
        self._errors = self._of_best = np.full(_RESAMPLES, np.inf)

    def see(self, probe: np.ndarray) -> None:
        """Note a new candidate, which may be the best so far."""
        errors = self._errors_of(probe)
        self._of_best = min(self._of_best, errors, key=np.mean)

    def admit(self, probe: np.ndarray) -> None:
        """Take a candidate into the blend, at its best share."""
        self._errors, self._blend = min(
            [(self._errors, self._blend), *self._mixtures(probe)][self._blend is None :],
            key=lambda mixture: mixture[0].mean(),
        )

    def prospect(self, probe: np.ndarray) -> Prospect:
        errors = np.array([errors for errors, _ in self._mixtures(probe)])
        with np.errstate(invalid="ignore"):  # where the metric is undefined
            gaps = errors[-1] - self._of_best
            is_behind = bool(gaps.mean() > _CLEARLY * gaps.std())
        if not np.isfinite(self._errors).all():
            return Prospect(0.0 if is_behind else 1.0, is_behind)
        gains = (self._errors - errors[errors.mean(axis=1).argmin()]).clip(min=0)
        return Prospect(float(gains.mean() / (abs(self._errors.mean()) or 1)), is_behind)

    def _mixtures(self, probe: np.ndarray) -> Sequence[tuple[np.ndarray, np.ndarray]]:
        blend = self._blend
        outputs = [probe] if blend is None else [s * probe + (1 - s) * blend for s in _SHARES]
        return [(self._errors_of(output), output) for output in outputs]

    def _errors_of(self, output: np.ndarray) -> np.ndarray:
        metric = self.metric
        if metric.threshold == "auto":
            best = metric.from_labels and metric.best_threshold(self.target, output, self.weights)
            metric = metric.at(best or None)
        errors = metric.error(metric.scores(self.target, output, self.draws))
        return np.where(np.isnan(errors), np.inf, errors)
