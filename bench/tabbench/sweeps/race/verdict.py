"""race.json: how a race ended, for each candidate and for the blend."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from tabbench.fitting.cross_fitting import folds_over
from tabbench.runs.blending import Blended, ScoredRun, blend_runs, held_out_arrays, shared_rows
from tabbench.stats.bootstrap import resample, time_blocks
from tabbench.stats.metrics import Metric
from tabbench.store.predictions import UNIT_COLUMN, scored_rows, scorer_arrays
from tabbench.store.result import FORMAT, Record
from tabbench.sweeps.race.lineup import Candidate, Lineup, State

_RESAMPLED_ROWS = 5000


class Placing(Record):
    """Only a finished candidate has an out-of-fold `score`. `first_fold` is on fewer rows."""

    name: str
    model: str
    state: str
    remark: str = ""
    score: float | None = None
    first_fold: float | None = None
    rows: int | None = None  # that each of its members learns from
    weight: float = 0
    run: str | None = None
    may_blend: bool = True
    was_killed: bool = False


class Expected(Record):
    """The score to expect on new rows, with its 95% interval."""

    score: float | None
    low: float | None = None
    high: float | None = None
    basis: Literal["test", "out-of-fold"]


class Verdict(Record):
    """`gain` is the share by which the blend's out-of-fold error is below that of the best
    single model that may join it. `gain_with_rows` is the further share that the models which keep
    training rows would have taken off. `earlier_seconds` is the time of fits that it took up."""

    format: int = FORMAT
    time_limit: float
    seconds: float
    metric: str
    expected: Expected
    constant: float | None = None  # the score of always predicting the same
    gain: float | None
    gain_with_rows: float | None = None
    earlier_seconds: float = 0
    predict_seconds: float
    standings: list[Placing]
    interrupted: bool = False
    notices: list[str] = []


def standings_of(lineup: Lineup, blended: Blended) -> list[Placing]:
    """The finished by their scores, then the others by their first fold."""
    weights = {run.folder: weight for run, weight in blended.members}
    rows, table, metric = lineup.probe_rows, lineup.table, lineup.metric

    def first_fold(candidate: Candidate) -> float:
        if candidate.probe is None:
            return np.nan
        return metric(table.target[rows], candidate.probe, table.weights_of(rows))

    def place(candidate: Candidate) -> tuple[bool, float]:
        is_done = candidate.state == State.DONE
        return not is_done, candidate.error if is_done else metric.sort_key(first_fold(candidate))

    return [
        Placing(
            name=candidate.entry.name if candidate.state == State.WAITING else candidate.title,
            model=candidate.entry.model,
            state=candidate.state,
            remark=candidate.remark,
            score=_known(metric.score_with(candidate.error)),
            rows=lineup.rows_of(candidate),
            first_fold=_known(first_fold(candidate)),
            weight=weights.get(candidate.run.folder, 0),
            run=candidate.run.folder.name if candidate.result else None,
            may_blend=candidate.may_blend,
            was_killed=candidate.was_killed,
        )
        for candidate in sorted(lineup.candidates, key=place)
        if candidate.state != State.REPLACED
    ]


def gain_over_best(runs: Sequence[ScoredRun], blended: Blended, metric: Metric) -> float | None:
    """The share by which the blend's error is below that of the best run, on the same rows."""
    target, outputs, weights = held_out_arrays(runs, shared_rows(runs))
    best = min(metric.sort_key(metric(target, output, weights)) for output in outputs)
    error = metric.sort_key(blended.result.scores["val"].get(metric.name, np.nan))
    return _known((best - error) / abs(best)) if best else None


def constant_score(blended: Blended, metric: Metric) -> float | None:
    """The score of the held-out rows' mean or class shares, on the rows that score the blend."""
    known, output, weights = scorer_arrays(blended.predictions, "val")
    values = known if output.ndim == 1 else np.eye(output.shape[1], dtype=bool)[known]
    constant = np.average(values, axis=0, weights=weights)
    target, output, weights = scorer_arrays(scored_rows(blended.predictions), "test")
    return _known(metric(target, np.broadcast_to(constant, output.shape), weights))


def gain_with_rows(lineup: Lineup, blended: Blended) -> float | None:
    """The share of the blend's error that the models which keep rows would have taken off."""
    barred = [c.scored for c in lineup.having(State.DONE) if c.scored and not c.may_blend]
    if not barred:
        return None
    spec, metric = lineup.spec, lineup.settings.metric_on(lineup.table)

    def error_of(runs: list[ScoredRun]) -> float:
        result = blend_runs(runs, metric, spec.settings.decision, True, spec.predict_limit).result
        return metric.sort_key(result.scores["val"].get(metric.name, np.nan))

    # Only the blend's members can matter beside them, and fewer candidates take less time.
    saved = [run for run, _ in blended.members]
    without = error_of(saved)
    return _known((without - error_of([*saved, *barred])) / abs(without)) if without else None


def expected_of(blended: Blended, metric: Metric) -> Expected:
    """Score the blend on its test rows or, without any, on its out-of-fold predictions.

    `metric` is the one for choosing. A threshold that was chosen on these rows is cross-validated.
    """
    rows, result = scored_rows(blended.predictions), blended.result
    target, output, weights = scorer_arrays(rows, "test")
    is_tested = result.scored_part == "test"
    if metric.from_labels and metric.threshold == "auto" and not is_tested:
        output, metric = _decided_by_others(rows, result.split, metric), metric.at(None)
    else:
        metric = metric.at(result.threshold)
    score = metric(target, output, weights)
    expected = Expected(score=_known(score), basis="test" if is_tested else "out-of-fold")
    units = rows[UNIT_COLUMN].to_numpy() if UNIT_COLUMN in rows else np.arange(len(rows))
    units = time_blocks(units) if result.split == "time" else units
    # A sample's interval, narrowed by the square root, costs a fraction on a long table.
    distinct, unit_of = np.unique_inverse(units)
    count = max(int(len(distinct) * _RESAMPLED_ROWS / len(rows)), 100)
    some = np.random.RandomState(0).permutation(len(distinct))[unit_of] < count
    own_weights = None if weights is None else weights[some]
    if not (drawn := resample(metric, target[some], [output[some]], units[some], own_weights)):
        return expected
    deviations = drawn.intervals()[0] - np.median(drawn.scores)
    low, high = metric.within_range(score + deviations * some.mean() ** 0.5)
    return expected.model_copy(update={"low": _known(low), "high": _known(high)})


def _decided_by_others(rows: pd.DataFrame, split: str, metric: Metric) -> np.ndarray:
    """Probabilities of 0 and 1, each by the threshold that is best for the other folds."""
    target, output, weights = scorer_arrays(rows, "test")
    folds, labels = folds_over(rows, split), np.empty(len(rows), int)
    for own in (folds == fold for fold in np.unique(folds)):
        own_weights = None if weights is None else weights[~own]
        threshold = metric.best_threshold(target[~own], output[~own], own_weights)
        labels[own] = metric.at(threshold).labels(output[own])
    return np.eye(2)[labels]


def _known(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
