"""A saved model, applied to new rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from tabbench.api.arguments import Folders, as_list, catalog_with
from tabbench.api.locating import find_run
from tabbench.data.columns.layout import source_columns
from tabbench.data.loading import read_like
from tabbench.data.readers.cells import cell_text
from tabbench.errors import InputError
from tabbench.fitting.blend import Predictor
from tabbench.fitting.explanation import Explanation, explain_run
from tabbench.fitting.own_metrics import OwnMetrics
from tabbench.runs.saved import judged_folder, load_fitted, validated_folder
from tabbench.specs.settings import check_device
from tabbench.store.predictions import prediction_columns
from tabbench.store.runs import MODEL_FOLDER
from tabbench.wording import quoted

NewRows: TypeAlias = pd.DataFrame | str | PathLike[str]


@dataclass(frozen=True, repr=False)
class SavedModel:
    """New rows are a DataFrame or a file that has the training data's columns, in any order.

    `reading` holds dataset keys for a file that is ambiguous, such as `decimal` or `sheet`.
    """

    folder: Path
    fitted: Predictor
    device: str = "auto"
    trust: Sequence[str] = ()
    config_dirs: Sequence[str] = ()

    def __repr__(self) -> str:
        return f"tabbench.load({str(self.folder)!r})"

    @property
    def classes(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`: numbers or booleans if all are spelt so."""
        spelt = self.fitted.classes
        if set(spelt) == {"False", "True"}:
            return np.array([label == "True" for label in spelt])
        if all(s.removeprefix("-").isdecimal() and str(int(s)) == s for s in spelt):
            return np.array([int(label) for label in spelt])
        numbers = pd.to_numeric(pd.Series(spelt), errors="coerce").to_numpy(float)
        is_plain = np.isfinite(numbers).all() and tuple(map(cell_text, numbers)) == spelt
        return numbers if is_plain else np.array(spelt, dtype=object)

    def predict(self, rows: NewRows, /, **reading: Any) -> np.ndarray:
        """A label or a value for each row."""
        output = self._output(rows, **reading)
        return self.classes[output.argmax(axis=1)] if self.fitted.classes else output

    def predict_proba(self, rows: NewRows, /, **reading: Any) -> np.ndarray:
        if not self.fitted.classes:
            raise InputError("A regression model has no probabilities. Use `predict`.")
        return self._output(rows, **reading)

    def predictions(self, rows: NewRows, /, **reading: Any) -> pd.DataFrame:
        """What `tabbench predict` writes: `prediction`, then `proba_<class>` for each class."""
        table = prediction_columns(self._output(rows, **reading), self.fitted.classes)
        return table.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else table

    def explain(self, metric: str | None = None, repeats: int = 5) -> Explanation:
        """Rank the columns on the run's held-out rows, shuffling each `repeats` times."""
        run = judged_folder(self.folder)
        validated = self.fitted
        if (place := validated_folder(run)) != self.folder / MODEL_FOLDER:
            validated = load_fitted(place, self.device, self.trust)
        return explain_run(
            run, validated, metric, repeats, OwnMetrics.read(self.config_dirs, self.trust)
        )

    def _output(self, rows: NewRows, /, **reading: Any) -> np.ndarray:
        if not isinstance(rows, pd.DataFrame | str | PathLike):
            raise InputError(
                f"New rows cannot be a {type(rows).__name__}. Give a file, or a DataFrame with "
                f"the columns {quoted(source_columns(self.fitted.layout))}."
            )
        source = rows if isinstance(rows, pd.DataFrame) else Path(rows)
        features = read_like(source, self.fitted.layout, **reading)
        if not len(features):
            return np.empty((0, len(self.fitted.classes)) if self.fitted.classes else 0)
        return self.fitted.predict(features)


def load(
    run_dir: str | PathLike[str],
    *,
    device: str = "auto",
    trust: str | Sequence[str] = (),
    config_dir: Folders = (),
) -> SavedModel:
    """Load a run's, a refit's or a results folder's best model. No code from its files is run.

    A class from outside tabbench loads only if `trust` names its module or package.
    `config_dir` says where that module is, if it has moved.
    """
    catalog_with(config_dir)  # puts the folders on the import path
    folder, trusted = find_run(run_dir), as_list(trust)
    fitted = load_fitted(folder, check_device(device), trusted)
    return SavedModel(folder, fitted, device, trusted, as_list(config_dir))
