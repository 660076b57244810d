"""Whether a table's score would hold on later rows, and on new groups.

For each column that could split the table, a quick model is fitted twice: once with the latest rows
or whole groups held out, and once with as many rows held out at random.
"""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from tabbench.data.encoded import share_of_units
from tabbench.data.splits import Split, copies_in
from tabbench.data.table import Axis, Table
from tabbench.fitting.estimates import Scored
from tabbench.fitting.pipeline import fit_pipeline
from tabbench.fitting.progress import Listener
from tabbench.models.loading.factory import is_installed, model_factory
from tabbench.specs import Settings
from tabbench.specs.method import varied
from tabbench.specs.race import RaceSpec
from tabbench.stats.metrics import Metric
from tabbench.stats.significance import ALPHA
from tabbench.store.forecast import Estimate, Expected, Shifted
from tabbench.sweeps.race.sizing import Pace
from tabbench.training.context import Length
from tabbench.training.limits import ending_by

logger = logging.getLogger(__name__)

_PLANNED_SHARE, _LARGEST_SHARE = 0.04, 0.1  # of the time limit
_ROUNDS, _HELD_OUT = 50, 0.3
_FEWEST_ROWS, _MOST_ROWS = 100, 100_000
_QUICKLY = {"model.learning_rate": 0.15, "model.max_bin": 63, "model.min_child_samples": 10}
_WATCHED_ROWS, _FEWEST_PERIODS = 16, 4
_LEAST_CHANGE = 0.02  # of the error


@dataclass(frozen=True)
class ShiftCheck:
    """A worker's job: fit on so many `rows` for each of the table's axes, within `allowance`."""

    settings: Settings
    rows: int
    allowance: float


@dataclass(frozen=True)
class Shift:
    """The quick model's scores on rows held out `at_random`, and `along` an axis."""

    kind: str
    column: str
    at_random: Estimate
    along: Estimate


def plan_check(spec: RaceSpec, table: Table, threads: int) -> ShiftCheck | None:
    """Size the check by the time limit. None if the table has no date and no repeated entities."""
    if not table.axes:
        return None
    a_row = 2 * len(table.axes) * Pace.of(table, threads).of_booster(1, _ROUNDS)
    rows = int(np.clip(_PLANNED_SHARE * spec.time_limit / a_row, _FEWEST_ROWS, _MOST_ROWS))
    settings = varied(
        spec.fallback,
        _QUICKLY | {"threads": threads, "preprocess.statistics_above": 60, "monotone": None},
    )
    return ShiftCheck(settings, rows, _LARGEST_SHARE * spec.time_limit)


def check_shifts(check: ShiftCheck, table: Table, split: Split) -> list[Shift]:
    """Measure each axis that there is time for."""
    shifts: list[Shift] = []
    if not is_installed(check.settings.about):
        return shifts
    model_factory(check.settings)
    with suppress(TimeoutError), ending_by(time.monotonic() + check.allowance):
        for axis in table.axes:
            try:
                shifts.append(_measure(check, table, split, axis))
            except Exception as error:  # such as one class in the earlier rows; the race goes on
                logger.info("No fit could be made by %r: %s", axis.column, error)
    return shifts


def _measure(check: ShiftCheck, table: Table, split: Split, axis: Axis) -> Shift:
    rows, copies = split.known, copies_in(table, split)
    originals = np.arange(len(table)) if copies is None else copies
    if len(rows) > check.rows:  # whole groups, so that each keeps its rows
        has_many = axis.kind == "group" and len(np.unique(axis.key)) * check.rows > 50 * len(rows)
        rows = rows[
            share_of_units((axis.key if has_many else originals)[rows], check.rows / len(rows), 1)
        ]
    metric = check.settings.metric_for_choosing(table)

    def estimate(kind: str, units: np.ndarray) -> Estimate:
        is_tested = share_of_units(units[rows], _HELD_OUT, None if kind == "time" else 0)
        train, test = rows[~is_tested], rows[is_tested]
        watched = train[:: -(-len(train) // _WATCHED_ROWS)]
        fit = fit_pipeline(
            check.settings,
            replace(table, split_key=units),
            Split(kind, 0, train, watched, test, is_refit=True),
            Listener().epoch,
            length=Length(_ROUNDS, len(train)),
        )
        output = fit.pipeline.predict(table.features.iloc[test])
        target, weights = table.target[test], table.weights_of(test)
        threshold = metric.threshold
        if threshold == "auto":
            threshold = (
                metric.best_threshold(target, output, weights) if metric.from_labels else None
            )
        scored = Scored(target, output, weights, units[test], kind == "time")
        return scored.estimate(metric.at(threshold), resamples=100)

    return Shift(
        axis.kind, axis.column, estimate("group", originals), estimate(axis.kind, axis.key)
    )


def shifted(
    expected: Expected, shifts: Sequence[Shift], kind: str, metric: Metric
) -> Shifted | None:
    """The blend's worst score along an axis of this `kind`, among those that make a difference."""
    found = [
        _carried_over(expected, s, metric) for s in shifts if s.kind == kind and _differs(s, metric)
    ]
    return max(found, key=lambda one: metric.error(one.score or 0), default=None)


def _differs(shift: Shift, metric: Metric) -> bool:
    """Whether the scores differ by more than chance."""
    usual, other = shift.at_random, shift.along
    if usual.score is None or other.score is None or usual.low is None or usual.high is None:
        return False
    reach = (usual.high - usual.low) / 2
    # The held-out rows along the axis are as many, and so vary about as much by chance.
    chance = max(2**0.5 * reach, _LEAST_CHANGE * abs(metric.error(usual.score)))
    if shift.kind == "group" and other.low is not None and other.high is not None:
        chance = max(chance, float(np.hypot(reach, (other.high - other.low) / 2)))
    return abs(other.score - usual.score) > chance


def _carried_over(expected: Expected, shift: Shift, metric: Metric) -> Shifted:
    """Credit the blend with some of its lead over the quick model.

    The more that model loses along the axis, the less of a lead is likely to last. The interval
    allows for all of the lead, and for none.
    """
    usual, other = shift.at_random.score or 0, shift.along
    assert other.score is not None
    lead = 0 if expected.score is None else expected.score - usual
    lasting = lead * float(np.clip(metric.error(usual) / (metric.error(other.score) or 1), 0, 1))

    def moved(score: float | None, by: float) -> float | None:
        return None if score is None else float(metric.within_range(np.array(score + by)))

    low, high = _for_a_new_period(other)
    return Shifted(
        column=shift.column,
        score=moved(other.score, lasting),
        low=moved(low, min(lead, 0)),
        high=moved(high, max(lead, 0)),
        periods=[moved(score, lasting) for score in other.periods],
    )


def _for_a_new_period(estimate: Estimate) -> tuple[float | None, float | None]:
    """Widen an interval over time to Student's for one more period, which the range of five
    would hold only two times in three."""
    periods, low, high = [s for s in estimate.periods if s is not None], estimate.low, estimate.high
    if len(periods) < _FEWEST_PERIODS or low is None or high is None:
        return low, high
    spread = np.std(periods, ddof=1) * np.sqrt(1 + 1 / len(periods))
    reach = special.stdtrit(len(periods) - 1, 1 - ALPHA / 2) * spread
    return min(low, np.mean(periods) - reach), max(high, np.mean(periods) + reach)
