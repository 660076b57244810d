"""Scores that a run did not store, computed from its saved predictions."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from tabbench.errors import InputError, StoreError
from tabbench.fitting.own_metrics import OwnMetrics, Stored
from tabbench.fitting.scoring import as_stored, positive_of
from tabbench.reporting.scores.table import Scores
from tabbench.stats.metrics import Metric, get_metric
from tabbench.store.predictions import read_predictions, scorer_arrays


def with_scores_in(scores: Scores, wanted: Sequence[str], own: OwnMetrics) -> Scores:
    """Score every stored run in the `wanted` metrics, or else in those that drove other runs."""
    present = set(scores.rows["folder"])
    runs = [(Path(folder), r) for folder, r in scores.results.items() if folder in present]
    scores = replace(scores, metrics=scores.metrics | own.metrics(runs))
    specs = own.specs(runs)
    # Drop the scores that came from another version of the metric, such as another quantile.
    outdated = [
        str(folder)
        for folder, result in runs
        if result.own_metric != specs.get(result.metric)
        or result.metric_parameter != scores.metrics[result.metric].parameter
    ]
    for name in sorted({r.metric for f, r in runs if r.metric_parameter and str(f) in outdated}):
        note = f"{name} is given at {scores.metrics[name].parameter:g}, as in the latest run."
        scores = scores.revised(scores.rows, note)
    rows = scores.rows
    is_outdated = rows["folder"].isin(outdated) & (rows["metric"] == rows["run_metric"])
    scores = scores.revised(rows[~(is_outdated & rows["value"].notna())])
    for name in wanted or sorted({result.metric for _, result in runs}):
        try:
            scores = _completed(scores, get_metric(name, scores.metrics), runs)
        except InputError as error:
            if name not in set(scores.rows["metric"]) and wanted:
                raise
            scores = scores.revised(scores.rows, f"Some runs have no {name}. {error}")
    return scores


def _completed(scores: Scores, metric: Metric, runs: Sequence[Stored]) -> Scores:
    rows = scores.rows
    scored = set(rows["folder"][rows["metric"] == metric.name])
    lacking = [r for r in runs if r[1].task in metric.tasks and str(r[0]) not in scored]
    found = pd.DataFrame(
        _rescored(metric, lacking, scores),
        columns=["folder", "value", "positive"],
    )
    found = found[np.isfinite(found["value"].astype(float))]
    if found.empty:
        return scores
    described = rows.drop_duplicates("folder").drop(columns=["value", "positive"])
    added = described.merge(found).assign(metric=metric.name)
    return scores.revised(pd.concat([rows, added], ignore_index=True))


def _rescored(
    metric: Metric, runs: Sequence[Stored], scores: Scores
) -> Iterator[tuple[str, float, str]]:
    @cache
    def positive_on(data: str) -> str | None:
        """Find the positive class from all runs on the table, so that no filter can change it."""
        everything = scores.results.items()
        return positive_of([(Path(f), r) for f, r in everything if r.fingerprints.data == data])

    for folder, result in runs:
        if result.status == "done":
            with suppress(StoreError):  # it then shows as absent
                table, positive = read_predictions(folder), positive_on(result.fingerprints.data)
                scorer = as_stored(metric, table, positive, result.threshold)
                yield str(folder), scorer(*scorer_arrays(table, result.scored_part)), positive or ""
