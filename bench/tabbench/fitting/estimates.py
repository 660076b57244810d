"""From predictions for rows with known targets to a score with its interval."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from tabbench.stats.bootstrap import resample, time_blocks
from tabbench.stats.formulas import Weights
from tabbench.stats.metrics import Metric
from tabbench.stats.significance import ALPHA
from tabbench.store.forecast import Estimate
from tabbench.store.predictions import UNIT_COLUMN, scored_rows, scorer_arrays

_RESAMPLED_ROWS, _FEWEST_UNITS = 5000, 100
_PERIODS = 5


@dataclass(frozen=True)
class Scored:
    """A model's `output` for some rows. `units` are their groups, or times if `are_times`."""

    target: np.ndarray
    output: np.ndarray
    weights: Weights
    units: np.ndarray
    are_times: bool = False

    @classmethod
    def stored(cls, predictions: pd.DataFrame, split: str) -> Self:
        """A run's test rows or, without any, its out-of-fold predictions."""
        rows = scored_rows(predictions)
        units = rows[UNIT_COLUMN if UNIT_COLUMN in rows else "row"].to_numpy()
        return cls(*scorer_arrays(rows, "test"), units, split == "time")

    def take(self, chosen: np.ndarray) -> Self:
        arrays = {name: v[chosen] for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)

    def score(self, metric: Metric) -> float:
        return metric(self.target, self.output, self.weights)

    def constant(self, metric: Metric) -> Self:
        """The same rows, all given the best of a few constants, such as the target's mean."""
        if self.output.ndim == 1:
            share = metric.parameter if metric.name == "pinball" else None
            quantile = np.quantile(
                self.target, share or 0.5, weights=self.weights, method="inverted_cdf"
            )
            choices = np.array([np.average(self.target, weights=self.weights), quantile])
        elif metric.from_labels:
            choices = np.eye(self.output.shape[1])
        else:
            totals = np.bincount(self.target, self.weights, self.output.shape[1])
            choices = np.array([totals / totals.sum()])
        constants = [replace(self, output=np.broadcast_to(c, self.output.shape)) for c in choices]
        return min(constants, key=lambda constant: metric.sort_key(constant.score(metric)))

    def estimate(self, metric: Metric, resamples: int | None = None) -> Estimate:
        """Over time, the interval also covers the scores of the single periods."""
        score, periods = self.score(metric), self._periods(metric)
        estimate = Estimate(score=known(score), periods=list(map(known, periods)))
        some, narrowing = self._sample()
        drawn = resample(
            metric, some.target, [some.output], some.units, some.weights, resamples=resamples
        )
        if not drawn or estimate.score is None:
            return estimate
        deviations = narrowing * (drawn.intervals()[0] - np.median(drawn.scores))
        reached = metric.within_range(np.append(score + deviations, periods))
        return estimate.model_copy(
            update={"low": known(np.nanmin(reached)), "high": known(np.nanmax(reached))}
        )

    def beats_a_constant(self, metric: Metric) -> bool | None:
        """Whether it does so by more than chance. None if there are too few rows to tell."""
        some, narrowing = self._sample()
        constant = self.constant(metric)
        outputs = [some.output, constant.output[: len(some.output)]]
        if not (
            drawn := resample(metric, some.target, outputs, some.units, some.weights, resamples=200)
        ):
            return None
        ours, theirs = metric.error(drawn.scores)
        luck = np.median(theirs - ours) - np.quantile(theirs - ours, ALPHA / 2)
        lead = metric.error(constant.score(metric)) - metric.error(self.score(metric))
        return bool(lead > narrowing * luck)

    def _periods(self, metric: Metric) -> list[float]:
        if not self.are_times:
            return []
        period_of = np.sort(self.units).searchsorted(self.units) * _PERIODS // len(self.units)
        return [self.take(period_of == period).score(metric) for period in np.unique(period_of)]

    def _sample(self) -> tuple[Self, float]:
        """Rows that are quick to resample, and the factor by which all rows would vary less."""
        if self.are_times:
            # Differences between blocks of time do not shrink with more rows in each.
            blocks = replace(self, units=time_blocks(self.units))
            step = -(-len(self.units) // (4 * _RESAMPLED_ROWS))
            return blocks.take(np.arange(0, len(self.units), step)), 1.0
        distinct, unit_of = np.unique_inverse(self.units)
        count = max(len(distinct) * _RESAMPLED_ROWS // len(unit_of), _FEWEST_UNITS)
        chosen = np.random.RandomState(0).permutation(len(distinct))[unit_of] < count
        return self.take(chosen), float(chosen.mean() ** 0.5)


def known(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
