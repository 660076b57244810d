"""XGBoost (Chen and Guestrin, KDD 2016), from its makers' package."""

import json
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import xgboost

from tabbench.data.encoded import Rows
from tabbench.errors import InputError
from tabbench.models.boosting import SteppedBooster
from tabbench.training.context import Context

_OBJECTIVES = {
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
    "regression": "reg:squarederror",
}


class XGBoost(SteppedBooster):
    def boost(self, train: Rows, val: Rows, context: Context) -> Iterator[np.ndarray]:
        parameters = {
            "objective": _OBJECTIVES[self.schema.task],
            "num_class": self.schema.n_classes if self.schema.task == "multiclass" else 0,
            "seed": context.seed,
            "nthread": context.threads,
        } | self.parameters
        if (gpu := self.claim_gpu(context)) is not None:
            parameters["device"] = f"cuda:{gpu}"
        train_data, val_data = self._matrix(train), self._matrix(val)
        train_data.set_label(train.y)
        try:
            # Listing the validation rows makes XGBoost cache their output between rounds.
            self.booster = xgboost.Booster(parameters, [train_data, val_data])
            self.booster.update(train_data, 0)
        except xgboost.core.XGBoostError as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"XGBoost refuses these model settings: {cause}") from error
        used = json.loads(self.booster.save_config())["learner"]["generic_param"]["device"]
        if gpu is not None and used == "cpu":  # it falls back with no more than a warning
            raise InputError("model.gpu=true, but XGBoost finds no CUDA device or lacks CUDA.")
        for round_number in count(1):
            yield self.booster.predict(val_data)
            self.booster.update(train_data, round_number)

    def truncate(self, rounds: int) -> None:
        self.booster = self.booster[:rounds]
        self.booster.set_param("device", "cpu")  # new rows are in main memory

    def predict(self, rows: Rows) -> np.ndarray:
        return self.as_predictions(self.booster.predict(self._matrix(rows)))

    def save(self, folder: Path) -> None:
        (folder / "xgboost.ubj").write_bytes(self.booster.save_raw("ubj"))

    def load(self, folder: Path, device: str) -> None:
        self.booster = xgboost.Booster(model_file=bytearray((folder / "xgboost.ubj").read_bytes()))

    def _matrix(self, rows: Rows) -> xgboost.DMatrix:
        types = ["q"] * self.schema.n_num + ["c"] * len(self.schema.cat_cardinalities)
        return xgboost.DMatrix(
            rows.matrix(), feature_types=types, enable_categorical=True, nthread=self.threads
        )
