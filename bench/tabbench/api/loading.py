"""A saved model, applied to new rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tabbench.api.locating import Folders, as_list, find_run
from tabbench.data.columns.layout import labels_in, source_columns
from tabbench.data.columns.plain_rows import PlainRows
from tabbench.data.labelled import read_column, read_labelled
from tabbench.data.loading import NewRows, read_cells, read_like
from tabbench.data.readers.cells import match_column
from tabbench.data.table import Table
from tabbench.errors import InputError
from tabbench.export.requirements import require_exportable
from tabbench.fitting.contributions import Progress, contributions_of
from tabbench.fitting.explaining import explain_on, explain_run
from tabbench.fitting.explanation import Explanation
from tabbench.fitting.importance import Shuffling
from tabbench.fitting.intervals import Intervals
from tabbench.fitting.own_metrics import OwnMetrics
from tabbench.fitting.predictor import Predictor
from tabbench.runs.saved import (
    judged_folder,
    load_fitted,
    load_intervals,
    unstated_positive,
    validated_folder,
)
from tabbench.specs.settings import check_device
from tabbench.stats.metrics import Metric, get_metric, predicted_labels
from tabbench.store.code import importable_folders
from tabbench.store.outputs import Inputs, check_files, write_file
from tabbench.store.predictions import prediction_columns
from tabbench.store.result import read_result
from tabbench.store.runs import MODEL_FOLDER

if TYPE_CHECKING:
    from tabbench.runs.evaluation import Evaluation
    from tabbench.runs.exporting import Exported


@dataclass(frozen=True, repr=False)
class SavedModel:
    """New rows are a file, a DataFrame, a dict or a list of dicts with the training data's columns.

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
        """The labels as training had them, in the order of `predict_proba`."""
        return self._classes.copy()

    @cached_property
    def _classes(self) -> np.ndarray:
        labels = labels_in(self.fitted.layout, self.fitted.classes)
        is_one_type = len(set(map(type, labels))) == 1 and not isinstance(labels[0], str)
        return pd.Series(labels, dtype=None if is_one_type else object).to_numpy()

    def predict(
        self, rows: NewRows, /, *, threshold: float | None = None, **reading: Any
    ) -> np.ndarray:
        """A label or a value for each row. `threshold` replaces the model's own."""
        output = self._output_for(rows, reading)
        labels = self._labels(output, threshold)
        return output if labels is None else self.classes[labels]

    def predict_proba(self, rows: NewRows, /, **reading: Any) -> np.ndarray:
        if not self.fitted.classes:
            raise InputError("A regression model has no probabilities. Use `predict`.")
        return self._output_for(rows, reading)

    def predictions(
        self,
        rows: NewRows,
        /,
        *,
        threshold: float | None = None,
        interval: float | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """What `tabbench predict` writes: `prediction`, then `proba_<class>` for each class.

        For a regression, `interval=0.9` adds bounds `lower` and `upper` that hold about that share
        of the true values.
        """
        table = self.table_for(self._features(rows, reading), threshold, interval)
        return _indexed_like(rows, table)

    def table_for(
        self, features: pd.DataFrame, threshold: float | None, interval: float | None
    ) -> pd.DataFrame:
        """`predictions`, for rows that have been read already."""
        if interval is not None and self.fitted.classes:
            raise InputError("Intervals are for regression. This model gives probabilities.")
        output = self._output(features)
        labels = self._labels(output, threshold)
        table = prediction_columns(output, self.fitted.classes, labels)
        if labels is not None:
            table["prediction"] = self.classes[labels]
        if interval is not None:
            table["lower"], table["upper"] = self._intervals.around(features, output, interval)
        return table

    def contributions(self, rows: NewRows, /, **reading: Any) -> pd.DataFrame:
        """What each column adds to each row's prediction, and the `base` that they add to.

        A row sums to the predicted value, or to the probability of the positive class, or among
        several classes to that of the predicted one. `attrs` has the `method`, which is `exact` or
        `sampled`, and each column's typical `standard_error`.
        """
        return _indexed_like(rows, self.contributions_for(self._features(rows, reading)))

    def contributions_for(
        self, features: pd.DataFrame, progress: Progress = lambda share: None
    ) -> pd.DataFrame:
        """`contributions`, for rows that have been read already."""
        columns, count = source_columns(self.fitted.layout), len(self.fitted.classes)
        base = "base" if "base" not in columns else "base value"
        if not len(features):
            return pd.DataFrame(columns=[*columns, base], dtype=float)
        explained = np.full(len(features), self._positive if count == 2 else 0)
        explained = self._output(features).argmax(axis=1) if count > 2 else explained
        found = contributions_of(self.fitted, features, explained, progress)
        table = pd.DataFrame(np.column_stack([found.values, found.base]), columns=[*columns, base])
        errors = np.zeros_like(found.values) if found.errors is None else found.errors
        table.attrs = {
            "method": "exact" if found.errors is None else "sampled",
            "standard_error": dict(
                zip(columns, np.sqrt(np.mean(errors**2, axis=0)).tolist(), strict=True)
            ),
        }
        return table

    def explain(
        self,
        metric: str | None = None,
        repeats: int = 5,
        *,
        data: NewRows | None = None,
        time_limit: float = 60,
        progress: Progress = lambda share: None,
    ) -> Explanation:
        """Rank the columns by shuffling each `repeats` times, within about `time_limit` seconds.

        It uses the run's held-out rows, or else the labelled rows in `data`.
        """
        if repeats < 1:
            raise InputError(f"repeats={repeats}: shuffle each column at least once.")
        if not time_limit > 0:
            raise InputError(f"time_limit={time_limit:g}: give a number of seconds above 0.")
        shuffling = Shuffling(repeats, time_limit, progress)
        if data is not None:
            weight = self.fitted.pipelines[0].settings.dataset.weight
            table = read_labelled(data, self.fitted.layout, self.fitted.classes, weight)
            scorer = get_metric(metric or self._metric_name(table), self._metrics)
            return explain_on(self.fitted, table, scorer, shuffling)
        own = OwnMetrics.read(self.config_dirs, self.trust)
        run = judged_folder(self.folder)
        validated = self.fitted
        if (place := validated_folder(run)) != self.folder / MODEL_FOLDER:
            validated = load_fitted(place, self.device, self.trust)
        return explain_run(run, validated, metric, shuffling, own)

    def evaluate(self, rows: NewRows, /, *, by: str | None = None, **reading: Any) -> "Evaluation":
        """Score the model on rows that have the target, beside what its race or run promised.

        `by` names a column, and adds the score for each of its values.
        """
        # Imported here so that predicting loads no statistics.
        from tabbench.fitting.estimates import Scored
        from tabbench.runs.evaluation import evaluate, promise_of

        settings, layout = self.fitted.pipelines[0].settings, self.fitted.layout
        table = read_labelled(rows, layout, self.fitted.classes, settings.dataset.weight, **reading)
        cells = read_cells(rows, layout, **reading).iloc[table.rows].reset_index(drop=True)
        units, split = table.rows, settings.split
        if has_units := bool(split.column and match_column(split.column, cells.columns)):
            keys = read_column(cells, str(split.column), "split.column", layout)
            units = pd.factorize(keys, sort=True, use_na_sentinel=False)[0]
        output, are_times = self._output(table.features), has_units and split.kind == "time"
        promised = promise_of(self.folder, self._metrics)
        metric = get_metric(
            promised.metric if promised else self._metric_name(table), self._metrics
        )
        if table.task == "binary":
            metric = metric.about(self._positive).at(self.fitted.decision.threshold)
        scored = Scored(table.target, output, table.weights, units, are_times)
        values = read_column(cells, by, "--by", layout) if by else None
        return evaluate(scored, table, metric, promised, values)

    def export(self, path: str | PathLike[str], *, force: bool = False) -> "Exported":
        """Write the model as one ONNX file, after checking that the file predicts the same."""
        (out,) = check_files([str(path)], self.inputs(), force)
        require_exportable(self.fitted.layout)
        from tabbench.runs.exporting import exported

        assert out
        write_file(out, (made := exported(self.fitted)).content)
        return made

    def inputs(self, *places: str | Path) -> Inputs:
        """What no output may overwrite: the model, its training data, and these `places`."""
        dataset = self.fitted.pipelines[0].settings.dataset
        files = [Path(path) for path in (dataset.path, dataset.test_path) if path]
        return Inputs((self.folder, *places), data=files)

    @cached_property
    def _metrics(self) -> dict[str, Metric]:
        own, result = OwnMetrics.read(self.config_dirs, self.trust), read_result(self.folder)
        objective = self.fitted.pipelines[0].settings.objective
        found = own.metrics([(self.folder, result)] if result else [])
        return {name: objective.metric(name) if m.is_built_in else m for name, m in found.items()}

    def _metric_name(self, table: Table) -> str:
        result, settings = read_result(self.folder), self.fitted.pipelines[0].settings
        return result.metric if result else settings.metric_for(table.task).name

    @property
    def _positive(self) -> int:
        positive = self.fitted.decision.positive
        return (
            self.fitted.classes.index(unstated_positive(self.folder))
            if positive is None
            else positive
        )

    @cached_property
    def _intervals(self) -> Intervals:
        return load_intervals(self.folder)

    def _labels(self, output: np.ndarray, threshold: float | None) -> np.ndarray | None:
        decision, classes = self.fitted.decision, self.fitted.classes
        if threshold is None:
            return decision.labels(output) if classes else None
        if len(classes) != 2:
            raise InputError("A threshold needs a model of two classes.")
        if not 0 <= threshold <= 1:
            raise InputError(f"threshold={threshold:g}: give a probability, from 0 to 1.")
        return predicted_labels(output, self._positive, threshold)

    def _features(self, rows: NewRows, reading: dict[str, Any]) -> pd.DataFrame:
        return read_like(rows, self.fitted.layout, **reading)

    @cached_property
    def _plain_rows(self) -> PlainRows:
        return PlainRows(self.fitted.layout)

    def _output_for(self, rows: NewRows, reading: dict[str, Any]) -> np.ndarray:
        plain = None if reading else self._plain_rows.features(rows)
        return self._output(self._features(rows, reading) if plain is None else plain)

    def _output(self, features: pd.DataFrame) -> np.ndarray:
        if not len(features):
            return np.empty((0, len(self.fitted.classes)) if self.fitted.classes else 0)
        return self.fitted.predict(features)


def _indexed_like(rows: NewRows, table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else table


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
    importable_folders(as_list(config_dir or ()))
    folder, trusted = find_run(run_dir), as_list(trust)
    fitted = load_fitted(folder, check_device(device), trusted)
    return SavedModel(folder, fitted, device, trusted, as_list(config_dir))
