"""race.json: how a race ended, for each candidate and for the blend."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tabbench.fitting.cross_fitting import folds_over
from tabbench.fitting.estimates import Scored, known
from tabbench.runs.blending import Blended, ScoredRun, blend_runs, held_out_arrays, shared_rows
from tabbench.stats.metrics import Metric
from tabbench.store.forecast import Expected, Forecast
from tabbench.store.result import FORMAT, Record
from tabbench.sweeps.race.lineup import Candidate, Lineup, State
from tabbench.sweeps.race.shifts import Shift, shifted
from tabbench.wording import split_by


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


class Verdict(Forecast):
    """How a race ended.

    `gain` is the share by which the blend's out-of-fold error is below that of the best
    single model that may join it. `gain_with_rows` is the further share that the models which keep
    training rows would have taken off. `earlier_seconds` is the time of fits that it took up.
    """

    format: int = FORMAT
    time_limit: float
    seconds: float
    checked: list[str] = []  # the columns by which later rows and new groups were tried
    constant: float | None = None  # the score of always predicting the same
    beats_constant: bool | None = None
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
            score=known(metric.score_with(candidate.error)),
            rows=lineup.rows_of(candidate),
            first_fold=known(first_fold(candidate)),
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
    return known((best - error) / abs(best)) if best else None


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
    return known((without - error_of([*saved, *barred])) / abs(without)) if without else None


def forecast_of(lineup: Lineup, blended: Blended, shifts: Sequence[Shift]) -> dict[str, Any]:
    """The fields of a `Verdict` that say what to expect of the blend on new rows.

    It is scored on its test rows or, without any, on its out-of-fold predictions. A threshold that
    was chosen on those is cross-validated.
    """
    result, metric = blended.result, lineup.metric
    scored, is_tested = (
        Scored.stored(blended.predictions, result.split),
        result.scored_part == "test",
    )
    if metric.from_labels and metric.threshold == "auto" and not is_tested:
        folds = folds_over(blended.predictions, result.split)
        scored, metric = _decided_by_others(scored, folds, metric), metric.at(None)
    else:
        metric = metric.at(result.threshold)
    expected = Expected(
        **dict(scored.estimate(metric)), basis="test" if is_tested else "out-of-fold"
    )
    return {
        "expected": expected,
        "expected_later": shifted(expected, shifts, "time", metric),
        "expected_new_groups": shifted(expected, shifts, "group", metric),
        "checked": [shift.column for shift in shifts],
        "constant": known(scored.constant(metric).score(metric)),
        "beats_constant": scored.beats_a_constant(metric),
    }


def _decided_by_others(scored: Scored, folds: np.ndarray, metric: Metric) -> Scored:
    """Probabilities of 0 and 1, each by the threshold that is best for the other folds."""
    labels = np.empty(len(folds), int)
    for own in (folds == fold for fold in np.unique(folds)):
        others = scored.take(~own)
        threshold = metric.best_threshold(others.target, others.output, others.weights)
        labels[own] = metric.at(threshold).labels(scored.output[own])
    return replace(scored, output=np.eye(2)[labels])


def reservations(verdict: Verdict) -> Iterator[str]:
    """Say where the expected score would not hold, and if it is no better than a constant's."""
    for kind, other in (("time", verdict.expected_later), ("group", verdict.expected_new_groups)):
        if other:
            rows = "later rows, by" if kind == "time" else "new values of"
            yield (
                f"On {rows} {other.column!r}, expect {verdict.metric} {other.text}, going by a "
                "quick model. If your new rows are of that kind, race for them with "
                f"{split_by(kind, other.column)}."
            )
    if verdict.beats_constant is False:
        yield "No model beats a constant by more than chance. Do not rely on these predictions."
