"""How much each column matters to a model's score, and how the prediction moves with it."""

import heapq
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabbench.data.column_plan import feature_in_order
from tabbench.data.columns.layout import Layout
from tabbench.data.generated import DAYS_A_YEAR
from tabbench.errors import InputError
from tabbench.stats.formulas import Weights
from tabbench.stats.metrics import Metric

Predict = Callable[[pd.DataFrame], np.ndarray]

_FEWEST_ROWS, _FEWEST_REPEATS = 500, 2
_RESPONDING_ROWS, _POINTS = 100, 12


@dataclass(frozen=True)
class Shuffling:
    """How often to shuffle each column, within how many seconds, and whom to tell the progress."""

    repeats: int = 5
    time_limit: float = math.inf
    progress: Callable[[float], None] = lambda share: None


@dataclass(frozen=True)
class Importance:
    """The unshuffled `score`, and the ranked `columns`, from so many rows and shuffles."""

    score: float
    columns: pd.DataFrame
    n_rows: int
    repeats: int


def permutation_importance(
    predict: Predict,
    features: pd.DataFrame,
    target: np.ndarray,
    metric: Metric,
    sources: Mapping[str, str],
    shuffling: Shuffling,
    weights: Weights = None,
) -> Importance:
    """Rank the columns by the harm of shuffling each. A column's features move together.

    Where time is short, it takes fewer shuffles, then fewer rows, and then shuffles blocks of
    columns, dividing the most harmful first. A column that is never shuffled alone gets NaN.
    """
    started, random = time.monotonic(), np.random.RandomState(0)
    output = predict(features)
    if np.isnan(score := metric(target, output, weights)):
        raise InputError(
            f"The validation rows leave {metric.name} undefined. Choose another metric."
        )
    columns = list(dict.fromkeys(sources[name] for name in features))
    affordable = 0.7 * shuffling.time_limit / max(time.monotonic() - started, 1e-6) * len(target)
    per_column = min(affordable / len(columns), 1e9)
    repeats = min(shuffling.repeats, max(int(per_column / len(target)), _FEWEST_REPEATS))
    rows = np.arange(len(target))
    if (count := max(int(per_column / repeats), _FEWEST_ROWS)) < len(rows):
        rows = np.sort(np.random.RandomState(1).permutation(rows)[:count])
    some, truth, own = features.iloc[rows], target[rows], None if weights is None else weights[rows]
    before = metric.error(metric(truth, output[rows], own))
    orders = np.concatenate([random.permutation(len(rows)) for _ in range(repeats)])
    # All shuffles in one call: a retrieval model encodes its training rows anew for each.
    copies = pd.concat([some] * repeats)

    def harm_of(block: Sequence[str]) -> np.ndarray:
        shuffled, moved = copies.copy(deep=False), set(block)
        for name in (name for name in features if sources[name] in moved):
            shuffled[name] = some[name].array[orders]
        outputs = np.split(predict(shuffled), repeats)
        return np.array([metric.error(metric(truth, one, own)) for one in outputs]) - before

    size = 1 if len(orders) <= 1.2 * per_column else math.ceil(3 * len(orders) / per_column)
    waiting = [(-math.inf, n, columns[n : n + size]) for n in range(0, len(columns), size)]
    harms = dict.fromkeys(columns, np.array(np.nan))
    done, end = 0, started + shuffling.time_limit
    while waiting and (time.monotonic() < end or not done):
        _, place, block = heapq.heappop(waiting)
        harm, half = harm_of(block), len(block) // 2
        if half:
            heapq.heappush(waiting, (-harm.mean(), place, block[:half]))
            heapq.heappush(waiting, (-harm.mean(), place + half, block[half:]))
        else:
            harms[block[0]], done = harm, done + 1
        by_clock = (time.monotonic() - started) / shuffling.time_limit
        shuffling.progress(min(max(done / len(columns), by_clock), 1))
    ranking = [(column, harm.mean(), harm.std()) for column, harm in harms.items()]
    table = pd.DataFrame(ranking, columns=["column", "importance", "std"])
    table = table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)
    return Importance(score, table, len(rows), repeats)


def responses_to(
    columns: Sequence[str],
    predict: Predict,
    features: pd.DataFrame,
    layout: Layout,
    classes: Mapping[str, int],
) -> pd.DataFrame | None:
    """The mean prediction, or `effect`, when all rows get one `value` in a `feature`.

    This is partial dependence. There is a curve for each of the `classes`, given by name and
    position. A date's value is in years.
    """
    described, curves = {column["name"]: column for column in layout["columns"]}, []
    some = features.sample(min(len(features), _RESPONDING_ROWS), random_state=0)
    for column in (described[name] for name in columns if described[name]["kind"] != "text"):
        cells = features[feature_in_order(column)].reset_index(drop=True)
        if not len(donors := _donors(cells)):
            continue
        changed = pd.concat([some] * len(donors))
        for name in column.get("parts") or [column["name"]]:
            changed[name] = features[name].array[donors.repeat(len(some))]
        means = predict(changed).reshape(len(donors), len(some), -1).mean(axis=1)
        values = cells[donors].astype(object).to_numpy()
        counts = [(cells == value).sum() for value in values]
        values = 1970 + values / DAYS_A_YEAR if column["kind"] == "date" else values
        for label, position in classes.items():
            curve = {"class": label, "value": values, "effect": means[:, position], "rows": counts}
            curves.append(pd.DataFrame({"feature": column["name"]} | curve))
    return pd.concat(curves, ignore_index=True) if curves else None


def _donors(cells: pd.Series) -> np.ndarray:
    """The positions of cells that have the commonest categories, or evenly spaced quantiles."""
    known = cells.dropna()
    if known.dtype == "category":
        chosen = known[known.isin(known.value_counts().index[:_POINTS])]
    else:
        places = np.linspace(0.02, 0.98, _POINTS if len(known) else 0) * len(known)
        chosen = known.sort_values().iloc[places.astype(int)]
    return chosen.drop_duplicates().index.to_numpy()
