"""Which of the user's columns a saved model relies on, judged on validation rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tabbench.data.columns.layout import origins
from tabbench.errors import InputError
from tabbench.fitting.blend import Blend
from tabbench.fitting.pipeline import Pipeline
from tabbench.stats.metrics import Metric, Task, metric_for
from tabbench.store.predictions import read_predictions, scorer_arrays
from tabbench.store.result import read_result
from tabbench.store.rows import read_rows


@dataclass(frozen=True)
class Explanation:
    """`columns` has a row per original column, most important first.

    Its `importance` is how much worse `metric` gets when the column is shuffled, and `std` the
    spread of that over the shuffles. A model's own account adds `own_share`, and for a model
    with masks `step_1` and so on. `masks` is (rows, steps, columns), in the order of `columns`.
    `neighbours` lists the training rows behind the prediction for each validation `row`.
    """

    metric: str
    score: float
    n_rows: int
    columns: pd.DataFrame
    masks: np.ndarray | None = None
    neighbours: pd.DataFrame | None = None


def explain_run(
    folder: Path, fitted: Pipeline | Blend, metric: str | None = None, repeats: int = 5
) -> Explanation:
    result = read_result(folder)
    if result is None:
        raise InputError(f"{folder} is not a run's folder, so it has no validation rows.")
    if repeats < 1:
        raise InputError(f"repeats={repeats}: shuffle each column at least once.")
    features, training = read_rows(folder)
    predictions = read_predictions(folder)
    target, _ = scorer_arrays(predictions.set_index("row").loc[features.index], "val")
    scorer = _defined_metric(metric or result.metric, result.task, target, fitted.predict(features))
    sources = origins(fitted.layout)
    score, columns = permutation_importance(fitted, features, target, scorer, sources, repeats)
    if isinstance(fitted, Blend):
        return Explanation(scorer.name, score, len(features), columns)

    account = fitted.model.explain(fitted.preprocessor.transform(features))
    owners = np.array([sources[name] for name in fitted.preprocessor.origins])
    belongs = (owners[:, None] == columns["column"].to_numpy(str)).astype(np.float32)
    masks = None
    if "importance" in account:
        columns["own_share"] = _shares(account["importance"] @ belongs)
    if "masks" in account:
        masks = account["masks"] @ belongs
        for step, mask in enumerate(masks.swapaxes(0, 1), start=1):
            columns[f"step_{step}"] = _shares(mask)
    neighbours = _neighbours(account, features.index, training) if "neighbours" in account else None
    return Explanation(scorer.name, score, len(features), columns, masks, neighbours)


def permutation_importance(
    fitted: Pipeline | Blend,
    features: pd.DataFrame,
    target: np.ndarray,
    metric: Metric,
    sources: Mapping[str, str],
    repeats: int,
) -> tuple[float, pd.DataFrame]:
    """The intact score, and the ranked columns. The features of one column move together."""
    score = metric(target, fitted.predict(features))
    random = np.random.RandomState(0)
    orders = np.concatenate([random.permutation(len(features)) for _ in range(repeats)])
    # All shuffles in one call: a retrieval model encodes its training rows anew for each.
    copies = pd.concat([features] * repeats, ignore_index=True)
    ranking = []
    for column in dict.fromkeys(sources[name] for name in features):
        shuffled = copies.copy(deep=False)
        for name in (name for name in features if sources[name] == column):
            shuffled[name] = features[name].array[orders]
        outputs = np.split(fitted.predict(shuffled), repeats)
        harm = [metric.error(metric(target, output)) - metric.error(score) for output in outputs]
        ranking.append((column, np.mean(harm), np.std(harm)))
    table = pd.DataFrame(ranking, columns=["column", "importance", "std"])
    return score, table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _defined_metric(name: str, task: Task, target: np.ndarray, output: np.ndarray) -> Metric:
    metric = metric_for(name, task)
    if np.isnan(metric(target, output)):
        raise InputError(f"The validation rows leave {name} undefined. Choose another metric.")
    return metric


def _shares(weights: np.ndarray) -> np.ndarray:
    totals = weights.sum(axis=0, dtype=np.float64)
    return totals / (totals.sum() or 1)


def _neighbours(
    account: Mapping[str, np.ndarray], rows: pd.Index, training: pd.Series
) -> pd.DataFrame:
    found = training.iloc[account["neighbours"].ravel()]
    return pd.DataFrame(
        {
            "row": rows.repeat(account["neighbours"].shape[1]),
            "neighbour": found.index,
            "neighbour_target": found.to_numpy(),
            "weight": account["weights"].ravel(),
        }
    )
