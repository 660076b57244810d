"""predictions.parquet: what a model said about each validation and test row."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from tabbench.errors import StoreError

PREDICTIONS_FILE = "predictions.parquet"
UNIT_COLUMN = "unit"
_PROBA = "proba_"


def prediction_columns(predictions: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    """`prediction` in the user's labels or units, then `proba_<class>` for each class."""
    if not classes:
        return pd.DataFrame({"prediction": predictions})
    frame = pd.DataFrame(predictions, columns=[_PROBA + label for label in classes])
    frame.insert(0, "prediction", np.array(classes)[predictions.argmax(axis=1)])
    return frame


def prediction_table(
    part: str, rows: np.ndarray, target: np.ndarray, predictions: np.ndarray, classes: Sequence[str]
) -> pd.DataFrame:
    labels = np.array(classes)[target] if classes else target
    known = pd.DataFrame({"row": rows, "part": part, "target": labels})
    return known.join(prediction_columns(predictions, classes))


def read_predictions(folder: Path) -> pd.DataFrame:
    path = folder / PREDICTIONS_FILE
    try:
        return pd.read_parquet(path)
    except (OSError, ValueError) as error:
        raise StoreError(f"Could not read {path}: {error}") from error


def classes_of(table: pd.DataFrame) -> list[str]:
    return [name.removeprefix(_PROBA) for name in table if name.startswith(_PROBA)]


def scorer_arrays(table: pd.DataFrame, part: str) -> tuple[np.ndarray, np.ndarray]:
    """The target and predictions of one part, as the metrics take them."""
    rows = table[table["part"] == part]
    if classes := classes_of(table):
        proba = rows[[_PROBA + label for label in classes]].to_numpy()
        return pd.Index(classes).get_indexer(rows["target"]), proba
    return rows["target"].to_numpy(), rows["prediction"].to_numpy()
