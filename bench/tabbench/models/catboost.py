"""CatBoost (Prokhorenkova et al., NeurIPS 2018), from its makers' package."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import catboost
import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from tabbench.data.encoded import Rows
from tabbench.errors import InputError
from tabbench.models.boosting import Booster
from tabbench.training.context import Context
from tabbench.training.stopping import EarlyStopping, History

_LOSSES = {"binary": "Logloss", "multiclass": "MultiClass", "regression": "RMSE"}


class CatBoost(Booster):
    threads = -1  # CatBoost's word for all of them

    def fit(self, train: Rows, val: Rows, context: Context) -> History:
        self.threads = context.threads
        self.trained_classes = np.unique(train.y).tolist() if self.schema.n_classes else []
        watcher = _Watcher(self, val.y, self.early_stopping(context))
        parameters = {
            "loss_function": _LOSSES[self.schema.task],
            "eval_metric": watcher,
            "iterations": self.max_rounds,
            "random_seed": context.seed,
            "thread_count": context.threads,
            "use_best_model": False,
            "allow_const_label": True,
            "allow_writing_files": False,
            "logging_level": "Silent",
        } | self.parameters
        self.booster = catboost.CatBoost(parameters)
        # We score the validation rows ourselves. CatBoost refuses a label that training lacks.
        val_pool = self._pool(replace(val, y=np.resize(train.y, len(val))))
        try:
            with warnings.catch_warnings():  # it would like to compile the watcher with numba
                warnings.filterwarnings("ignore", category=UserWarning, module="catboost")
                self.booster.fit(self._pool(train), eval_set=val_pool, callbacks=[watcher])
        except catboost.CatBoostError as error:
            if watcher.stopping.history.curve:
                raise
            raise InputError(f"CatBoost refuses these model settings or rows: {error}") from error
        if watcher.interruption:
            raise watcher.interruption
        self.booster.shrink(watcher.stopping.history.best_epoch)
        return watcher.stopping.history

    def predict(self, rows: Rows) -> np.ndarray:
        pool = self._pool(rows)
        return self.from_raw(self.booster.predict(pool, "RawFormulaVal", thread_count=self.threads))

    def from_raw(self, raw: np.ndarray) -> np.ndarray:
        if self.schema.task == "multiclass":
            proba = np.zeros((len(raw), self.schema.n_classes))
            proba[:, self.trained_classes] = softmax(raw, axis=1)
            return proba
        return self.as_predictions(expit(raw) if self.schema.task == "binary" else raw)

    def save(self, folder: Path) -> None:
        self.booster.save_model(folder / "catboost.cbm")

    def load(self, folder: Path, device: str) -> None:
        self.booster = catboost.CatBoost().load_model(blob=(folder / "catboost.cbm").read_bytes())
        self.trained_classes = list(self.booster.classes_)

    def _pool(self, rows: Rows) -> catboost.Pool:
        blocks = pd.DataFrame(rows.x_num), pd.DataFrame(rows.x_cat)
        frame = pd.concat(blocks, axis=1, ignore_index=True)
        labels = rows.y if len(rows.y) else None
        return catboost.Pool(frame, labels, self.categorical_positions, thread_count=self.threads)


class _Watcher:
    """CatBoost runs its own loop. As a custom metric this sees each round's validation output,
    which comes after that of the training rows, and as a callback it ends the loop."""

    def __init__(self, model: CatBoost, target: np.ndarray, stopping: EarlyStopping) -> None:
        self.model = model
        self.target = target
        self.stopping = stopping
        self.raw = np.empty(0)
        self.interruption: BaseException | None = None

    def __deepcopy__(self, memo: object) -> "_Watcher":
        return self  # CatBoost copies its parameters

    def is_max_optimal(self) -> bool:
        return False

    def evaluate(self, approxes: Sequence[np.ndarray], *_: Any) -> tuple[float, float]:
        if len(approxes[0]) == len(self.target):
            self.raw = np.column_stack(approxes) if len(approxes) > 1 else np.array(approxes[0])
        return 0.0, 1.0

    def get_final_error(self, error: float, weight: float) -> float:
        return error

    def after_iteration(self, info: object) -> bool:
        try:
            self.stopping.observe(self.target, self.model.from_raw(self.raw))
        except BaseException as error:  # CatBoost would turn pruning or Ctrl-C into its own error
            self.interruption = error
        return not (self.interruption or self.stopping.should_stop)
