"""Scores that a run did not store, computed from its saved predictions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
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
    # A score from another version of a user's function is no score in today's.
    outdated = [str(f) for f, r in runs if r.own_metric and r.own_metric != specs.get(r.metric)]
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
    found = pd.DataFrame(
        _rescored(metric, [run for run in runs if run[1].task in metric.tasks], scored),
        columns=["folder", "value", "positive"],
    )
    found = found[np.isfinite(found["value"].astype(float))]
    if found.empty:
        return scores
    described = rows.drop_duplicates("folder").drop(columns=["value", "positive"])
    added = described.merge(found).assign(metric=metric.name)
    return scores.revised(pd.concat([rows, added], ignore_index=True))


def _rescored(
    metric: Metric, runs: Sequence[Stored], scored: set[str]
) -> Iterator[tuple[str, float, str]]:
    by_table = defaultdict(list)
    for folder, result in runs:
        if result.status == "done":
            by_table[result.fingerprints.data].append((folder, result))
    for fellows in by_table.values():
        lacking = [(folder, result) for folder, result in fellows if str(folder) not in scored]
        positive = positive_of(fellows) if lacking else None
        for folder, result in lacking:
            with suppress(StoreError):  # it then shows as absent
                table = read_predictions(folder)
                scorer = as_stored(metric, table, positive, result.threshold)
                yield str(folder), scorer(*scorer_arrays(table, "test")), positive or ""
