"""What each of the user's columns adds to a row's prediction: Shapley values.

A booster of a regression has an exact method. For any other model, a made-up row is turned into the
real one column by column, in a random order and in its reverse, and each column is credited with
the change that it makes. A blend's values are the weighted mean of
its members', so each member gets its own few orders, and more members cost little more.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabbench.data.columns.layout import origins, source_columns
from tabbench.data.made_up import evenly_spread, features_of, require_summaries, typical_cells
from tabbench.fitting.blend import Blend
from tabbench.fitting.pipeline import Pipeline
from tabbench.fitting.predictor import Predictor

_PREDICTIONS_A_ROW = 2400
_FEWEST_ORDERS, _MOST_ORDERS = 8, 256
_CELLS_AT_ONCE = 2_000_000

Progress = Callable[[float], None]  # is told the share that is done


@dataclass(frozen=True)
class Contributions:
    """`values` is (rows, columns), and a row of it adds up to its prediction less its `base`.

    `errors` are the standard errors of sampling, and None if the method is exact.
    """

    values: np.ndarray
    base: np.ndarray
    errors: np.ndarray | None


def contributions_of(
    model: Predictor, features: pd.DataFrame, explained: np.ndarray, progress: Progress
) -> Contributions:
    """`explained` has each row's class, whose probability is explained, or 0 for a regression."""
    return _exact(model, features) or _sampled(model, features, explained, progress)


def _exact(model: Predictor, features: pd.DataFrame) -> Contributions | None:
    """A race's blend is left to sampling, for which its many trees cost far less."""
    parts, columns = list(_linear_parts(model, 1)), pd.Index(source_columns(model.layout))
    if len({one.settings.model_dump_json(include={"model"}) for one in model.pipelines}) > 1:
        return None
    origin, total = origins(model.layout), np.zeros((len(features), len(columns) + 1))
    for part, weight in parts:
        if not isinstance(part, Pipeline) or not part.scale.is_a_shift:
            return None
        owners = [{origin[name] for name in names} for names in part.preprocessor.sources]
        if any(len(own) > 1 for own in owners):
            return None
        if (values := part.model.contributions(part.preprocessor.transform(features))) is None:
            return None
        places = [*columns.get_indexer([own.pop() for own in owners]), len(columns)]
        np.add.at(total.T, places, weight * values.T)
        total[:, -1] += weight * part.target_offset
    return Contributions(total[:, :-1], total[:, -1], None)


def _linear_parts(model: Predictor, weight: float) -> Iterator[tuple[Predictor, float]]:
    """The smallest parts of which the model is a weighted mean."""
    if isinstance(model, Blend) and not model.decision.calibration:
        for member, share in zip(model.members, model.weights, strict=True):
            yield from _linear_parts(member, weight * share)
    else:
        yield model, weight


def _sampled(
    model: Predictor, features: pd.DataFrame, explained: np.ndarray, progress: Progress
) -> Contributions:
    require_summaries(model.layout)
    columns, origin = source_columns(model.layout), origins(model.layout)
    column_of = {name: columns.index(origin[name]) for name in features}
    parts = list(_linear_parts(model, 1))
    fits = sum(weight * len(part.pipelines) for part, weight in parts)
    wanted = np.clip(_PREDICTIONS_A_ROW / (2 * len(columns) * fits), _FEWEST_ORDERS, _MOST_ORDERS)
    counts = [max(1, round(weight * wanted)) for _, weight in parts]
    # Nothing here depends on the rows, so a row gets the same values in any file.
    random = np.random.RandomState(0)
    spread = evenly_spread(sum(counts), len(columns), random)
    starts = features_of(typical_cells(model.layout, spread), model.layout)
    joined = _joined(features, starts)
    values, squares, base = *np.zeros((2, len(features), len(columns))), np.zeros(len(features))
    shares = [
        (p, w / count) for (p, w), count in zip(parts, counts, strict=True) for _ in range(count)
    ]
    for number, (part, share) in enumerate(shares):
        turns = random.permutation(len(columns))
        walked, start = _walk(part, joined, len(features) + number, turns, column_of, explained)
        values, squares, base = (
            values + share * walked,
            squares + share * walked**2,
            base + share * start,
        )
        progress((number + 1) / len(shares))
    unevenness = sum(share**2 for _, share in shares)
    variances = (squares - values**2).clip(min=0) * unevenness / (1 - unevenness)
    return Contributions(values, base, np.sqrt(variances))


def _joined(features: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """The rows of both, with the categories of both."""
    joined = pd.concat([features, others], ignore_index=True)
    return joined.astype(dict.fromkeys(features.select_dtypes("category"), "category"))


def _walk(
    model: Predictor,
    joined: pd.DataFrame,
    start: int,
    turns: np.ndarray,
    column_of: dict[str, int],
    explained: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean change on the way from row `start` to each real row, in both orders.

    Also returns the prediction at the start. Column n takes its real value at step `turns[n]`.
    """
    count, steps = len(turns), np.arange(len(turns) + 1)[:, None]
    is_real = np.vstack([turns < steps, (turns >= steps)[1:-1]])
    changes, starts = [], []
    size = max(1, _CELLS_AT_ONCE // (len(is_real) * joined.shape[1]))
    for first in range(0, len(explained), size):
        rows = np.arange(first, min(first + size, len(explained)))
        mixed = {
            name: joined[name].array.take(np.where(is_real[:, [column]], rows, start).ravel())
            for name, column in column_of.items()
        }
        output = model.predict(pd.DataFrame(mixed, copy=False)).reshape(len(is_real), len(rows), -1)
        output = output[:, np.arange(len(rows)), explained[rows]]
        forward, back = output[: count + 1], np.vstack([output[count:], output[:1]])
        changes.append((np.diff(forward, axis=0) - np.diff(back, axis=0))[turns].T / 2)
        starts.append(output[0])
    return np.vstack(changes), np.concatenate(starts)
