"""Checking a run's metric before it starts, and applying a metric to its saved predictions."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from tabbench.data.column_plan import directions_of
from tabbench.data.splits import Split, copied_test_rows
from tabbench.data.table import Table
from tabbench.errors import InputError, StoreError
from tabbench.fitting.own_metrics import Stored
from tabbench.fitting.weights import weights_by_class
from tabbench.specs import Settings
from tabbench.stats.metrics import Metric, rarer_class, require_task
from tabbench.store.predictions import classes_of, read_predictions, scorer_arrays
from tabbench.store.rows import read_rows
from tabbench.wording import score_text

WITHOUT_COPIES = "Without the"  # how the warning about copies among the test rows starts


def check_scoring(settings: Settings, table: Table) -> None:
    """Refuse a metric or a transformation that this table's target does not allow."""
    metric = settings.metric_on(table)
    require_task(metric, table.task, table.name)
    if own := settings.derived.own_metric:
        own.check(weighted=table.weights is not None)
    if metric.name == "rmsle":
        _refuse_targets(table, table.target < 0, "metric=rmsle takes no negative target")
    if metric.name == "mape":
        _refuse_targets(table, table.target == 0, "metric=mape divides by the target")
    asked = {f"metric={metric.name}": metric.name if metric.is_built_in else None}
    for key, name in ({f"loss={settings.loss}": settings.objective.metric_name} | asked).items():
        if name == "gamma_deviance" and not table.classes:
            _refuse_targets(table, table.target <= 0, f"{key} takes only targets above 0")
        elif name in ("poisson_deviance", "tweedie_deviance"):
            _refuse_targets(table, table.target < 0, f"{key} takes no negative target")
    directions_of(table, settings.objective.monotone)
    if table.classes and isinstance(settings.class_weight, dict):
        weights_by_class(table.classes, settings.class_weight)
    if settings.preprocess.target == "log":
        check_log_target(table)


def check_log_target(table: Table) -> None:
    if table.classes:
        raise InputError(
            f"preprocess.target=log is for regression, but {table.name} is a {table.task} task."
        )
    _refuse_targets(table, table.target < 0, "preprocess.target=log takes no negative target")


def _refuse_targets(table: Table, wrong: np.ndarray, rule: str) -> None:
    if wrong.any():
        first, count = wrong.argmax(), wrong.sum()
        others = f", the first of {count:,} such rows" if count > 1 else ""
        raise InputError(
            f"{rule}, but {table.name} has {table.target[first]:g} in data row "
            f"{table.rows[first] + 1:,}{others}."
        )


def positive_of(runs: Sequence[Stored]) -> str | None:
    """Return the positive class of runs on one table.

    Format 1 stores none. It is then the rarer class among all rows that the runs kept.
    """
    if runs[0][1].task != "binary":
        return None
    if stated := [result.positive for _, result in runs if result.positive is not None]:
        return stated[0]
    classes, labels = [], []
    for folder, _ in runs:
        with suppress(StoreError):
            predictions = read_predictions(folder)
            classes = classes_of(predictions)
            labels.append(predictions.set_index("row")["target"])
            labels.append(read_rows(folder)[1])
    if not classes:
        return None
    known = pd.concat(labels)
    return classes[rarer_class(known[~known.index.duplicated()].eq(classes[1]).to_numpy())]


def as_stored(
    metric: Metric, predictions: pd.DataFrame, positive: str | None, threshold: float | None = None
) -> Metric:
    """Set `metric` to the positive class and threshold of a run's saved predictions."""
    index = None if positive is None else classes_of(predictions).index(positive)
    return metric.about(index).at(threshold)


def copies_caution(
    table: Table, split: Split, predictions: pd.DataFrame, metric: Metric
) -> list[str]:
    """Give the test score without the copies of training rows, if they have flattered it."""
    is_new = ~copied_test_rows(table, split)
    if is_new.all() or not is_new.any():
        return []
    tested = predictions[predictions["part"] == "test"]
    whole, without = (metric(*scorer_arrays(rows, "test")) for rows in (tested, tested[is_new]))
    if not metric.error(without) > metric.error(whole):
        return []
    return [
        f"{WITHOUT_COPIES} {np.count_nonzero(~is_new):,} test rows that are copies of training "
        f"rows, {metric.name} is {score_text(without)}, not {score_text(whole)}."
    ]
