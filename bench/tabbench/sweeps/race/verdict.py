"""Judging a race that has ended: its standings, its gains, and the score to expect."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tabbench.fitting.cross_fitting import folds_over
from tabbench.fitting.estimates import Scored, known
from tabbench.runs.blending import Blended, ScoredRun, blend_runs, held_out_arrays, shared_rows
from tabbench.stats.metrics import Metric
from tabbench.store.forecast import Estimate, Expected
from tabbench.store.verdict import Placing
from tabbench.sweeps.race.lineup import Candidate, Lineup, State
from tabbench.sweeps.race.shifts import Shift, shifted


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
    estimate = scored.estimate(metric)
    if not (is_tested or metric.from_labels):
        estimate = _on_more_rows(estimate, blended, metric)
    expected = Expected(**dict(estimate), basis="test" if is_tested else "out-of-fold")
    return {
        "expected": expected,
        "expected_later": shifted(expected, shifts, "time", metric),
        "expected_new_groups": shifted(expected, shifts, "group", metric),
        "checked": [shift.column for shift in shifts],
        "constant": known(scored.constant(metric).score(metric)),
        "beats_constant": scored.beats_a_constant(metric),
    }


def _on_more_rows(estimate: Estimate, blended: Blended, metric: Metric) -> Estimate:
    """Correct for the luck of one holdout, by the member that has held out the most rows.

    The blend's error is taken to be the same share of that member's there as on the shared rows.
    """
    widest = max((run for run, _ in blended.members), key=lambda run: len(run.held_out))
    shared, split = pd.Index(blended.predictions["row"]), blended.result.split
    if len(widest.held_out) < 2 * len(shared) or estimate.score is None or not metric.is_built_in:
        return estimate
    there = metric.error(Scored.stored(widest.on(shared), split).score(metric))
    if not there > 0:
        return estimate
    everywhere = Scored.stored(widest.predictions, split).estimate(metric)
    scores = np.array([everywhere.score, everywhere.low, everywhere.high], float)
    share = metric.error(estimate.score) / there
    score, low, high = (known(metric.score_with(share * error)) for error in metric.error(scores))
    return Estimate(score=score, low=low, high=high)


def _decided_by_others(scored: Scored, folds: np.ndarray, metric: Metric) -> Scored:
    """Probabilities of 0 and 1, each by the threshold that is best for the other folds."""
    labels = np.empty(len(folds), int)
    for own in (folds == fold for fold in np.unique(folds)):
        others = scored.take(~own)
        threshold = metric.best_threshold(others.target, others.output, others.weights)
        labels[own] = metric.at(threshold).labels(scored.output[own])
    return replace(scored, output=np.eye(2)[labels])
