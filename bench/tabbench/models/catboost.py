"""CatBoost (Prokhorenkova et al., NeurIPS 2018), from its makers' package."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import catboost
import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from tabbench.data.encoded import Rows
from tabbench.errors import InputError
from tabbench.models.adapters.boosting import SET_METRIC, SET_PATIENCE, Booster
from tabbench.models.base import over_all_classes, refuse_idle
from tabbench.training.context import Context
from tabbench.training.limits import starting_in_time
from tabbench.training.stopping import EarlyStopping, History

if TYPE_CHECKING:
    from tabbench.export.graph import GraphRows, Value

_LOSSES = {"binary": "Logloss", "multiclass": "MultiClass", "regression": "RMSE"}
_NEARLY_GAMMA = 1.999  # CatBoost has no gamma loss, and its Tweedie power must be below 2
# A round costs columns × borders × leaves × classes. On few rows most of those cells are empty.
_ROWS_PER_BORDER = 32
_FEW_ROWS = 16
_SHARE_OF_A_GPU = 0.3  # of its memory; CatBoost's own 0.95 would leave other fits no room
# Parameters that would have no effect. CatBoost itself refuses unknown and duplicate names.
_IDLE = {
    "early_stopping_rounds od_wait od_type od_pval use_best_model "
    "best_model_min_trees": SET_PATIENCE,
    "eval_metric custom_metric custom_loss metric_period": SET_METRIC,
}


class CatBoost(Booster):
    takes_weights = takes_loss = True

    @property
    def takes_monotone(self) -> bool:
        return self.objective.loss != "quantile"  # whose leaves are refitted without the bounds

    def check(self) -> None:
        super().check()
        refuse_idle(self.parameters, _IDLE)
        if self.arguments.get("gpu"):
            sampling = [n for n in ("rsm", "colsample_bylevel") if self.parameters.get(n, 1) != 1]
            refuse_idle(
                sampling, {"rsm colsample_bylevel": "CatBoost samples no columns on a GPU."}
            )
        self.refuse_overruled(["iterations", "n_estimators"])
        self.refuse_overruled(["objective", "loss_function"])

    def fit(self, train: Rows, val: Rows, context: Context) -> History:
        self.threads = context.threads
        self.trained_classes = np.unique(train.y).tolist() if self.schema.n_classes else []
        stopping = self.early_stopping(context)
        parameters = {
            "loss_function": self._loss_function(),
            "iterations": self.max_rounds,
            "random_seed": context.seed,
            "thread_count": context.threads,
            "use_best_model": False,
            "allow_const_label": True,
            "allow_writing_files": False,
            "logging_level": "Silent",
        } | self.parameters
        if context.directions:
            # A combination of a category with a constrained column would escape the constraint.
            parameters |= {"monotone_constraints": [*context.directions], "max_ctr_complexity": 1}
        if parameters.get("border_count") == "auto":
            rows = context.length.rows if context.length else len(train)
            parameters["border_count"] = int(np.clip(rows // _ROWS_PER_BORDER, 32, 254))
        try:
            if (gpu := self.claim_gpu(context)) is None:
                with starting_in_time(context.deadline, lambda: stopping.history.epochs):
                    self._fit_watched(parameters, train, val, stopping)
            else:
                on_gpu = {"task_type": "GPU", "devices": str(gpu), "gpu_ram_part": _SHARE_OF_A_GPU}
                self._fit_then_review(on_gpu | parameters, train, val, stopping)
        except catboost.CatBoostError as error:
            if stopping.history.curve:
                raise
            self.check_gpu(error)
            raise InputError(f"CatBoost refuses these model settings or rows: {error}") from error
        self.booster.shrink(stopping.history.best_epoch)
        with TemporaryDirectory() as folder:  # reload to drop the watcher, which cannot be pickled
            self.save(Path(folder))
            self.load(Path(folder), context.device)
        return stopping.history

    def _loss_function(self) -> str:
        asked = self.objective
        return {
            None: _LOSSES[self.schema.task],
            "poisson": "Poisson",
            "quantile": f"Quantile:alpha={asked.quantile}",
        }.get(asked.loss, f"Tweedie:variance_power={min(asked.power, _NEARLY_GAMMA)}")

    def _fit_watched(
        self, parameters: dict[str, Any], train: Rows, val: Rows, stopping: EarlyStopping
    ) -> None:
        watcher = _Watcher(self, val, stopping)
        self.booster = catboost.CatBoost(parameters | {"eval_metric": watcher})
        # We score the validation rows ourselves. CatBoost refuses a label that training lacks.
        val_pool = self._pool(replace(val, y=np.resize(train.y, len(val)), weights=None))
        with warnings.catch_warnings():  # CatBoost warns that numba cannot compile the watcher
            warnings.filterwarnings("ignore", category=UserWarning, module="catboost")
            self.booster.fit(self._pool(train), eval_set=val_pool, callbacks=[watcher])
        if watcher.interruption:
            raise watcher.interruption

    def _fit_then_review(
        self, parameters: dict[str, Any], train: Rows, val: Rows, stopping: EarlyStopping
    ) -> None:
        """Fit on a GPU, then score each round to pick the best.

        CatBoost takes no callbacks on a GPU, so it stops by its own loss.
        """
        known = np.isin(val.y, train.y) if self.schema.n_classes else slice(None)
        weights = None if val.weights is None else val.weights[known]
        watched = self._pool(Rows(val.x_num[known], val.x_cat[known], val.y[known], weights))
        patience = int(min(stopping.patience, self.max_rounds))
        self.booster = catboost.CatBoost(parameters)
        self.booster.fit(self._pool(train), eval_set=watched, early_stopping_rounds=patience)
        for raw in self.booster.staged_predict(self._pool(val), thread_count=self.threads):
            stopping.observe(val.y, self.from_raw(raw), val.weights)

    def predict(self, rows: Rows) -> np.ndarray:
        pool = self._pool(rows)
        return self.from_raw(self.booster.predict(pool, "RawFormulaVal", thread_count=self.threads))

    def from_raw(self, raw: np.ndarray) -> np.ndarray:
        if self.schema.task == "multiclass":
            proba = softmax(raw, axis=1)
            return over_all_classes(proba, self.trained_classes, self.schema.n_classes)
        if self.objective.has_log_link:
            return np.exp(raw)
        return self.as_predictions(expit(raw) if self.schema.task == "binary" else raw)

    def to_onnx(self, rows: "GraphRows") -> "Value":
        from tabbench.export.boosters import from_catboost

        link = {"binary": "logit", "multiclass": "softmax"}.get(self.schema.task, "identity")
        with TemporaryDirectory() as folder:
            self.booster.save_model(path := Path(folder, "trees.json"), "json")
            trees = from_catboost(path.read_bytes(), "log" if self.objective.has_log_link else link)
        output = trees.to_onnx(rows)
        is_multiclass = self.schema.task == "multiclass"
        return output @ np.eye(self.schema.d_out)[self.trained_classes] if is_multiclass else output

    def contributions(self, rows: Rows) -> np.ndarray | None:
        if not self.predicts_its_sum:
            return None
        pool = self._pool(rows)
        return self.booster.get_feature_importance(pool, "ShapValues", thread_count=self.threads)

    def save(self, folder: Path) -> None:
        self.booster.save_model(folder / "catboost.cbm")

    def load(self, folder: Path, device: str) -> None:
        self.booster = catboost.CatBoost().load_model(blob=(folder / "catboost.cbm").read_bytes())
        self.trained_classes = list(self.booster.classes_)

    def _pool(self, rows: Rows) -> catboost.Pool:
        if len(rows) <= _FEW_ROWS:  # making a frame would take longer than predicting
            frame = np.hstack([rows.x_num.astype(object), rows.x_cat.astype(object)])
        else:
            blocks = pd.DataFrame(rows.x_num), pd.DataFrame(rows.x_cat)
            frame = pd.concat(blocks, axis=1, ignore_index=True)
        labels = rows.y if len(rows.y) else None
        return catboost.Pool(
            frame,
            labels,
            self.categorical_positions,
            weight=rows.weights,
            thread_count=self.threads,
        )


class _Watcher:
    """Connects CatBoost's own training loop to our early stopping.

    As a custom metric, it receives each round's output for the training rows and then for the
    validation rows. As a callback, it ends the loop.
    """

    def __init__(self, model: CatBoost, val: Rows, stopping: EarlyStopping) -> None:
        self.model = model
        self.val = val
        self.stopping = stopping
        self.raw = np.empty(0)
        self.interruption: BaseException | None = None

    def __deepcopy__(self, memo: object) -> "_Watcher":
        return self  # CatBoost copies its parameters

    def is_max_optimal(self) -> bool:
        return False

    def evaluate(self, approxes: Sequence[np.ndarray], *_: Any) -> tuple[float, float]:
        if len(approxes[0]) == len(self.val):
            self.raw = np.column_stack(approxes) if len(approxes) > 1 else np.array(approxes[0])
        return 0.0, 1.0

    def get_final_error(self, error: float, weight: float) -> float:
        return error

    def after_iteration(self, info: object) -> bool:
        try:
            self.stopping.observe(self.val.y, self.model.from_raw(self.raw), self.val.weights)
        except BaseException as error:  # CatBoost would turn pruning or Ctrl-C into its own error
            self.interruption = error
        return not (self.interruption or self.stopping.should_stop)
