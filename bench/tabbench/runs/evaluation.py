"""Scoring a saved model on newly labelled rows, beside what was promised for it."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from tabbench.data.columns.drift import moved_columns
from tabbench.data.readers.cells import cell_text
from tabbench.data.table import Table
from tabbench.fitting.estimates import Scored, known
from tabbench.stats.metrics import Metric, metrics_for
from tabbench.store.forecast import Estimate, Expected, Forecast
from tabbench.store.origin import read_origin
from tabbench.store.predictions import PREDICTIONS_FILE, classes_of, read_predictions
from tabbench.store.result import FORMAT, Record, read_result
from tabbench.store.verdict import read_verdict

_MOST_PARTS = 12
_RESAMPLES = 300


class Part(Estimate):
    """The score of the `rows` that have one `value`, or a range of them, in a column."""

    value: str
    rows: int


class Evaluation(Record):
    """A model's `scores`, their `intervals` and those of the best `constant`, by metric.

    `promised` is what its race or run gave for `metric`, and `has_regressed` whether it now does
    worse than that by more than chance. It may be `below_usual`, the promise for rows like its own,
    and still keep one for later rows or new groups. `moved` is described in `moved_columns`.
    """

    format: int = FORMAT
    metric: str
    rows: int
    scores: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    constant: dict[str, float | None]
    promised: Forecast | None
    has_regressed: bool | None
    below_usual: bool = False
    moved: dict[str, float]
    by: list[Part] = []


def evaluate(
    scored: Scored, table: Table, metric: Metric, promised: Forecast | None, by: pd.Series | None
) -> Evaluation:
    """`metric` is the model's own, at its threshold. `by` has a value for each row."""
    metrics = {one.name: one for one in (metric, *metrics_for(table.task, metric))}
    estimates = {name: scored.estimate(one, _RESAMPLES) for name, one in metrics.items()}
    scores = {name: e.score for name, e in estimates.items() if e.score is not None}
    shortfalls = _shortfalls(estimates[metric.name], promised, metric)
    return Evaluation(
        metric=metric.name,
        rows=len(table),
        scores=scores,
        intervals={
            name: (e.low, e.high)
            for name, e in estimates.items()
            if e.low is not None and e.high is not None
        },
        constant={
            n: known(round(scored.constant(metrics[n]).score(metrics[n]), 12)) for n in scores
        },
        promised=promised,
        has_regressed=all(shortfalls) if shortfalls else None,
        below_usual=any(shortfalls[:1]),
        moved=moved_columns(table.features, table.layout),
        by=[] if by is None else _parts(scored, metric, by),
    )


def promise_of(folder: Path, metrics: Mapping[str, Metric]) -> Forecast | None:
    """What the race or run behind the model in `folder` says to expect, if that is known."""
    if stored := read_verdict(folder):
        return Forecast(**{name: getattr(stored, name) for name in Forecast.model_fields})
    if origin := read_origin(folder):
        return origin.promised
    result = read_result(folder)
    if not (result and result.metric in metrics and (folder / PREDICTIONS_FILE).is_file()):
        return None
    predictions = read_predictions(folder)
    positive = classes_of(predictions).index(result.positive) if result.positive else None
    metric = metrics[result.metric].with_parameter(result.metric_parameter)
    metric = metric.about(positive).at(result.threshold)
    estimate = Scored.stored(predictions, result.split).estimate(metric, _RESAMPLES)
    is_tested = result.scored_part == "test"
    expected = Expected(**dict(estimate), basis="test" if is_tested else "out-of-fold")
    return Forecast(metric=metric.name, expected=expected)


def _shortfalls(found: Estimate, promised: Forecast | None, metric: Metric) -> list[bool]:
    """Whether it falls short of each promise: the usual one, for later rows, and for new groups."""

    def reach(estimate: Estimate, upwards: bool) -> float:
        edge = estimate.high if upwards else estimate.low
        return 0 if edge is None or estimate.score is None else abs(edge - estimate.score)

    if found.score is None or promised is None:
        return []
    promises = promised.expected, promised.expected_later, promised.expected_new_groups
    return [
        metric.error(found.score) - metric.error(one.score)
        > math.hypot(reach(found, metric.higher_is_better), reach(one, not metric.higher_is_better))
        for one in promises
        if one and one.score is not None
    ]


def _parts(scored: Scored, metric: Metric, by: pd.Series) -> list[Part]:
    """Score each value apart. Many numbers or dates are cut into fifths, and rare names pooled."""
    is_days = by.dtype.kind == "M" and by.equals(by.dt.normalize())
    text_of = (lambda day: str(day.date())) if is_days else cell_text
    if by.nunique() <= _MOST_PARTS:
        values = by.astype("category").cat.rename_categories(text_of)
    elif by.dtype.kind in "fiuM":
        fifths = by.groupby(pd.qcut(by, 5, duplicates="drop", labels=False))
        names = fifths.min().map(text_of) + " to " + fifths.max().map(text_of)
        values = pd.Series(pd.Categorical(fifths.ngroup().map(dict(enumerate(names))), names))
    else:
        common = by.value_counts().index[: _MOST_PARTS - 1]
        values = by.astype(object).where(by.isin(common) | by.isna(), "(others)").astype("category")
        values = values.cat.rename_categories(cell_text)
    codes, names = values.cat.codes.to_numpy(), [*values.cat.categories, "(missing)"]
    return [
        Part(
            **dict(scored.take(codes == code).estimate(metric, _RESAMPLES)),
            value=names[code],
            rows=int(np.count_nonzero(codes == code)),
        )
        for code in sorted(np.unique(codes), key=lambda code: code % len(names))
    ]
