"""predictions.parquet: a run's predictions for its validation and test rows."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from tabbench.errors import StoreError
from tabbench.stats.formulas import Weights
from tabbench.stats.metrics import Metric

PREDICTIONS_FILE = "predictions.parquet"
UNIT_COLUMN = "unit"
_PROBA = "proba_"


def prediction_columns(
    predictions: np.ndarray, classes: Sequence[str], labels: np.ndarray | None = None
) -> pd.DataFrame:
    """Build the columns `prediction`, in the user's labels or units, and `proba_<class>`.

    `labels` are the indices of the predicted classes, by default the likeliest.
    """
    if not classes:
        return pd.DataFrame({"prediction": predictions})
    frame = pd.DataFrame(predictions, columns=[_PROBA + label for label in classes])
    labels = predictions.argmax(axis=1) if labels is None else labels
    frame.insert(0, "prediction", np.array(classes, object)[labels])
    return frame


def prediction_table(
    part: str,
    rows: np.ndarray,
    target: np.ndarray,
    predictions: np.ndarray,
    classes: Sequence[str],
    weights: np.ndarray | None = None,
    metric: Metric | None = None,
) -> pd.DataFrame:
    """Build the rows of predictions.parquet for one part. `metric`'s threshold sets the labels."""
    actual = np.array(classes, object)[target] if classes else target
    known = pd.DataFrame({"row": rows, "part": part, "target": actual})
    if weights is not None:
        known.insert(2, "weight", weights)
    labels = metric.labels(predictions) if metric and classes else None
    return known.join(prediction_columns(predictions, classes, labels))


def read_predictions(folder: Path) -> pd.DataFrame:
    path = folder / PREDICTIONS_FILE
    try:
        return pd.read_parquet(path)
    except (OSError, ValueError) as error:
        raise StoreError(f"Could not read {path}: {error}") from error


def classes_of(table: pd.DataFrame) -> list[str]:
    return [name.removeprefix(_PROBA) for name in table if name.startswith(_PROBA)]


def scored_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Return the test rows or, if the run has none, its held-out rows marked as test rows."""
    test = table[table["part"] == "test"]
    return test if len(test) else table.assign(part="test")


def scorer_arrays(table: pd.DataFrame, part: str) -> tuple[np.ndarray, np.ndarray, Weights]:
    """Return the target, predictions and row weights of one part, as the metrics take them."""
    rows = table[table["part"] == part]
    weights = rows["weight"].to_numpy() if "weight" in rows else None
    if classes := classes_of(table):
        proba = rows[[_PROBA + label for label in classes]].to_numpy()
        return pd.Index(classes).get_indexer(rows["target"]), proba, weights
    return rows["target"].to_numpy(), rows["prediction"].to_numpy(), weights
