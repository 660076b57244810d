"""race.json: how a race ended, for each entrant and for the blend."""

from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from tabbench.fitting.cross_fitting import cross_fitted, folds_over
from tabbench.stats.bootstrap import resample, time_blocks
from tabbench.stats.metrics import Metric
from tabbench.store.predictions import UNIT_COLUMN, read_predictions, scored_rows, scorer_arrays
from tabbench.store.result import FORMAT, Record, Result
from tabbench.sweeps.race.field import Entrant, Field, State

_RESAMPLED_ROWS = 5000


class Standing(Record):
    """Only a finished entrant has an out-of-fold `score`. `first_fold` is on fewer rows."""

    name: str
    model: str
    state: str
    remark: str = ""
    score: float | None = None
    first_fold: float | None = None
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
    gain: float | None
    gain_with_rows: float | None = None
    earlier_seconds: float = 0
    predict_seconds: float
    standings: list[Standing]
    interrupted: bool = False
    notices: list[str] = []


def standings_of(field: Field, result: Result) -> list[Standing]:
    """The finished by their scores, then the others by their first fold."""
    weights = {Path(member["run"]).name: member["weight"] for member in result.details["members"]}
    rows, table, metric = field.probe_rows, field.table, field.metric

    def first_fold(entrant: Entrant) -> float:
        if entrant.probe is None:
            return np.nan
        return metric(table.target[rows], entrant.probe, table.weights_of(rows))

    def place(entrant: Entrant) -> tuple[bool, float]:
        is_done = entrant.state == State.DONE
        return not is_done, entrant.error if is_done else metric.sort_key(first_fold(entrant))

    return [
        Standing(
            name=entrant.entry.name if entrant.state == State.WAITING else entrant.title,
            model=entrant.entry.model,
            state=entrant.state,
            remark=entrant.remark,
            score=entrant.result.scores["val"].get(metric.name) if entrant.result else None,
            first_fold=_known(first_fold(entrant)),
            weight=weights.get(entrant.run.folder.name, 0),
            run=entrant.run.folder.name if entrant.result else None,
            may_blend=entrant.may_blend,
            was_killed=entrant.was_killed,
        )
        for entrant in sorted(field.entrants, key=place)
        if entrant.state != State.REPLACED
    ]


def gain_over_best(field: Field, result: Result) -> float | None:
    best = min(entrant.error for entrant in field.to_blend(State.DONE))
    blended = field.metric.sort_key(result.scores["val"].get(result.metric, np.nan))
    return _known((best - blended) / abs(best)) if best else None


def gain_with_rows(field: Field, folder: Path, result: Result) -> float | None:
    """Blend all finished entrants as the saved ones were, and compare. None if none was barred."""
    done = field.having(State.DONE)
    if all(entrant.may_blend for entrant in done):
        return None
    rows = read_predictions(folder).query("part == 'val'")
    target, _, weights = scorer_arrays(rows, "val")
    folds, metric = folds_over(rows, result.split), field.metric

    def error_of(entrants: list[Entrant]) -> float:
        outputs = [entrant.held_out for entrant in entrants if entrant.held_out is not None]
        costs = np.array([e.result.seconds_per_thousand for e in entrants if e.result])
        given = target, outputs, metric, weights, folds, costs, field.spec.predict_limit
        return metric.sort_key(metric(target, cross_fitted(*given)[1], weights))

    # Only the blend's members can matter beside them, and fewer candidates take less time.
    members = {Path(member["run"]).name for member in result.details["members"]}
    saved = [entrant for entrant in done if entrant.run.folder.name in members]
    without = error_of(saved)
    with_them = error_of([*saved, *(entrant for entrant in done if not entrant.may_blend)])
    return _known((without - with_them) / abs(without)) if without else None


def expected_of(folder: Path, result: Result, metric: Metric) -> Expected:
    """`metric` is the one for choosing. A threshold is cross-fitted too, where it was chosen on
    the rows that are scored."""
    rows = scored_rows(read_predictions(folder))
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
    heft = None if weights is None else weights[some]
    if not (drawn := resample(metric, target[some], [output[some]], units[some], heft)):
        return expected
    deviations = drawn.intervals()[0] - np.median(drawn.scores)
    low, high = metric.within_range(score + deviations * some.mean() ** 0.5)
    return expected.model_copy(update={"low": _known(low), "high": _known(high)})


def _decided_by_others(rows: pd.DataFrame, split: str, metric: Metric) -> np.ndarray:
    """Probabilities of 0 and 1, each by the threshold that is best for the other folds."""
    target, output, weights = scorer_arrays(rows, "test")
    folds, labels = folds_over(rows, split), np.empty(len(rows), int)
    for own in (folds == fold for fold in np.unique(folds)):
        heft = None if weights is None else weights[~own]
        threshold = metric.best_threshold(target[~own], output[~own], heft)
        labels[own] = metric.at(threshold).labels(output[own])
    return np.eye(2)[labels]


def _known(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
