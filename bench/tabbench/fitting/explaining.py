"""Measuring which of the user's columns a saved model relies on."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from tabbench.data.columns.layout import origins
from tabbench.data.table import Table
from tabbench.errors import InputError
from tabbench.fitting.blend import Blend
from tabbench.fitting.explanation import Explanation
from tabbench.fitting.importance import Shuffling, permutation_importance, responses_to
from tabbench.fitting.own_metrics import OwnMetrics
from tabbench.fitting.pipeline import Pipeline
from tabbench.fitting.predictor import Predictor
from tabbench.fitting.scoring import as_stored, positive_of
from tabbench.fitting.shapes import shapes_of
from tabbench.stats.formulas import Weights
from tabbench.stats.metrics import Metric, get_metric, require_task
from tabbench.store.predictions import read_predictions, scorer_arrays
from tabbench.store.result import read_result
from tabbench.store.rows import MOST_VALIDATION_ROWS, read_rows
from tabbench.store.runs import VALIDATED_FOLDER

_LEADING = 6


def explain_run(
    folder: Path, validated: Predictor, metric: str | None, shuffling: Shuffling, own: OwnMetrics
) -> Explanation:
    """Explain a run on its held-out rows. `validated` is the model that predicted them."""
    result = read_result(folder)
    if result is None:
        raise InputError(f"{folder} is not a run's folder, so it has no validation rows.")
    if any(one.fold and not len(one.fold["val"]) for one in validated.pipelines):
        raise InputError(
            f"The model in {folder} was refitted on its validation rows, so `explain` needs the "
            f"folder {VALIDATED_FOLDER}/ beside it. Repeat the run with force=true."
        )
    features, training = read_rows(folder)
    predictions = read_predictions(folder).query("part == 'val'").set_index("row")
    features = features[features.index.isin(predictions.index)]  # an ensemble may have fewer
    target, _, weights = scorer_arrays(predictions.loc[features.index], "val")
    scorer = get_metric(metric or result.metric, own.metrics([(folder, result)]))
    require_task(scorer, result.task, result.dataset)
    scorer = as_stored(scorer, predictions, positive_of([(folder, result)]), result.threshold)
    return _explain(validated, features, target, weights, scorer, shuffling, training)


def explain_on(
    predictor: Predictor, table: Table, metric: Metric, shuffling: Shuffling
) -> Explanation:
    """Explain a whole model on labelled rows that the user has given."""
    require_task(metric, table.task, "this table")
    decision = predictor.decision
    rows = np.sort(np.random.RandomState(0).permutation(len(table))[:MOST_VALIDATION_ROWS])
    features = table.features.iloc[rows].set_axis(table.rows[rows])
    scorer = metric.about(decision.positive).at(decision.threshold)
    given = features, table.target[rows], table.weights_of(rows)
    return _explain(predictor, *given, scorer, shuffling, None)


def _explain(
    validated: Predictor,
    features: pd.DataFrame,
    target: np.ndarray,
    weights: Weights,
    scorer: Metric,
    shuffling: Shuffling,
    training: pd.Series | None,
) -> Explanation:
    """Build the explanation. `training` has the training targets, or is None for new rows."""
    sources = origins(validated.layout)
    predict = validated.predict if training is None else validated.predict_held_out
    found = permutation_importance(predict, features, target, scorer, sources, shuffling, weights)
    columns, classes = found.columns, validated.classes
    shown = [scorer.positive] if len(classes) == 2 else range(len(classes))
    leading = columns["column"][columns["importance"] > 0][:_LEADING].tolist()
    curves = {classes[position]: position for position in shown} or {"": 0}
    responses = responses_to(leading, predict, features, validated.layout, curves)
    account = _own_explanation(
        validated, features, training, sources, columns["column"].to_numpy(str)
    )
    if "importance" in account:
        columns["own_share"] = _shares(account["importance"])
    masks = account.get("masks")
    for step, mask in enumerate(() if masks is None else masks.swapaxes(0, 1), start=1):
        columns[f"step_{step}"] = _shares(mask)
    neighbours = None
    if training is not None and "neighbours" in account:
        neighbours = _neighbours(account, features.index, training)
    shapes = None if _is_a_mix(validated) else shapes_of(validated.pipelines, features)
    if shapes is not None:
        places = pd.Index(columns["column"]).get_indexer(shapes["feature"].map(sources))
        shapes = shapes.iloc[places.argsort(kind="stable")].reset_index(drop=True)
    return Explanation(
        scorer.name,
        found.score,
        found.n_rows,
        columns,
        masks,
        neighbours,
        shapes,
        responses,
        found.repeats,
    )


def _is_a_mix(predictor: Predictor) -> bool:
    """Whether it blends several runs or trials, and is not one model or one bag."""
    members = predictor.members if isinstance(predictor, Blend) else [predictor]
    return len(members) > 1 and not all(isinstance(one, Pipeline) and one.fold for one in members)


def _own_explanation(
    validated: Predictor,
    features: pd.DataFrame,
    training: pd.Series | None,
    sources: Mapping[str, str],
    columns: np.ndarray,
) -> dict[str, np.ndarray]:
    """Collect a model's own explanation, by the user's columns and the source's row numbers.

    In a bag, each row is explained by a member that held it out. A mix of models gives none.
    """
    if _is_a_mix(validated) or (training is None and validated.pipelines[1:]):
        return {}
    account: dict[str, np.ndarray] = {}
    for member in validated.pipelines:
        own = np.ones(len(features), bool) if training is None else member.holds_out(features.index)
        if not own.any():
            continue
        # A generated feature's importance is shared among the columns that it was made of.
        owners = [np.array([sources[n] for n in names]) for names in member.preprocessor.sources]
        belongs = np.array([(own[:, None] == columns).mean(axis=0) for own in owners], np.float32)
        for name, part in member.model.explain(
            member.preprocessor.transform(features[own])
        ).items():
            if name in ("importance", "masks"):
                part = part @ belongs
            if name == "neighbours" and training is not None:
                part = _training_rows(member, training.index)[part]
            whole = account.setdefault(name, np.zeros((len(features), *part.shape[1:]), part.dtype))
            if whole.shape[1:] != part.shape[1:]:  # on few rows, folds differ in their neighbours
                return {}
            whole[own] = part
    return account


def _training_rows(member: Pipeline, not_tested: pd.Index) -> np.ndarray:
    fold = member.fold or {"val": np.empty(0)}
    return (
        fold["train"] if "train" in fold else not_tested[~not_tested.isin(fold["val"])].to_numpy()
    )


def _shares(weights: np.ndarray) -> np.ndarray:
    totals = weights.sum(axis=0, dtype=np.float64)
    return totals / (totals.sum() or 1)


def _neighbours(
    account: Mapping[str, np.ndarray], rows: pd.Index, training: pd.Series
) -> pd.DataFrame:
    found = training.loc[account["neighbours"].ravel()]
    return pd.DataFrame(
        {
            "row": rows.repeat(account["neighbours"].shape[1]),
            "neighbour": found.index,
            "neighbour_target": found.to_numpy(),
            "weight": account["weights"].ravel(),
        }
    )
