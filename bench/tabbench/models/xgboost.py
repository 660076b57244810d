"""XGBoost (Chen and Guestrin, KDD 2016), from its makers' package."""

import json
import re
import warnings
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xgboost

from tabbench.data.encoded import Rows
from tabbench.errors import InputError, suggest
from tabbench.models.adapters.boosting import SET_METRIC, SET_PATIENCE, SET_ROUNDS, SteppedBooster
from tabbench.models.base import refuse_idle
from tabbench.training.context import Context

if TYPE_CHECKING:
    from tabbench.export.graph import GraphRows, Value

_OBJECTIVES = {
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
    "regression": "reg:squarederror",
    "poisson": "count:poisson",
    "gamma": "reg:gamma",
    "tweedie": "reg:tweedie",
    "quantile": "reg:quantileerror",
}
_IDLE = {
    "num_boost_round num_round": SET_ROUNDS,
    "early_stopping_rounds": SET_PATIENCE,
    "eval_metric disable_default_eval_metric": SET_METRIC,
}
# Pairs of names for one parameter. Given both, XGBoost uses the first.
_SPELLINGS = [
    ("learning_rate", "eta"),
    ("min_split_loss", "gamma"),
    ("reg_lambda", "lambda"),
    ("reg_alpha", "alpha"),
    ("seed", "random_state"),
    ("nthread", "n_jobs"),
]


class XGBoost(SteppedBooster):
    takes_weights = takes_loss = True

    @property
    def takes_monotone(self) -> bool:
        return self.objective.loss != "quantile"  # whose leaves are refitted without the bounds

    def check(self) -> None:
        super().check()
        refuse_idle(self.parameters, _IDLE)
        supplied = self._supplied(seed=0, threads=1)
        for spellings in _SPELLINGS:
            self.refuse_overruled(spellings, spellings[0] in supplied)
        if "objective" not in self.parameters:
            self.require_two_classes("scale_pos_weight")
        for name in _unused(supplied | self.parameters):
            known = xgboost.XGBClassifier().get_xgb_params().keys() - {name}
            hint = "Set class_weight." if name == "class_weight" else suggest(name, sorted(known))
            raise InputError(f"XGBoost has no use for model.{name} with these settings. {hint}")

    def _supplied(self, seed: int, threads: int) -> dict[str, Any]:
        asked = self.objective
        of_loss: dict[str | None, dict[str, float]] = {
            "tweedie": {"tweedie_variance_power": asked.loss_power},
            "quantile": {"quantile_alpha": asked.quantile},
        }
        return of_loss.get(asked.loss, {}) | {
            "objective": _OBJECTIVES[asked.loss or self.schema.task],
            "num_class": self.schema.n_classes if self.schema.task == "multiclass" else 0,
            "seed": seed,
            "nthread": threads,
        }

    def boost(self, train: Rows, val: Rows, context: Context) -> Iterator[np.ndarray]:
        parameters = self._supplied(context.seed, context.threads) | self.parameters
        if context.directions:
            parameters["monotone_constraints"] = context.directions
        if (gpu := self.claim_gpu(context)) is not None:
            parameters["device"] = f"cuda:{gpu}"
        train_data, val_data = self._matrix(train), self._matrix(val)
        train_data.set_info(label=train.y, weight=train.weights)
        val_data.set_info(label=val.y)  # the quantile loss takes its number of outputs from them
        try:
            # Listing the validation rows makes XGBoost cache their output between rounds.
            self.booster = xgboost.Booster(parameters, [train_data, val_data])
            self.booster.update(train_data, 0)
        except xgboost.core.XGBoostError as error:
            self.check_gpu(error)
            raise _refusal(error) from error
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

    def to_onnx(self, rows: "GraphRows") -> "Value":
        from tabbench.export.boosters import from_xgboost

        return from_xgboost(self.booster.save_raw("json")).to_onnx(rows)

    def contributions(self, rows: Rows) -> np.ndarray | None:
        if not self.predicts_its_sum:
            return None
        return self.booster.predict(self._matrix(rows), pred_contribs=True)

    def save(self, folder: Path) -> None:
        (folder / "xgboost.ubj").write_bytes(self.booster.save_raw("ubj"))

    def load(self, folder: Path, device: str) -> None:
        self.booster = xgboost.Booster(model_file=bytearray((folder / "xgboost.ubj").read_bytes()))

    def _matrix(self, rows: Rows) -> xgboost.DMatrix:
        types = ["q"] * self.schema.n_num + ["c"] * len(self.schema.cat_cardinalities)
        return xgboost.DMatrix(
            rows.matrix(), feature_types=types, enable_categorical=True, nthread=self.threads
        )


def _unused(parameters: dict[str, Any]) -> list[str]:
    """Return the parameters that XGBoost would ignore, which it reports only in a warning."""
    told = {"validate_parameters": True, "verbosity": 1, "device": "cpu"}
    with warnings.catch_warnings(record=True, action="always") as caught, xgboost.config_context():
        try:
            row = xgboost.DMatrix(np.zeros((1, 1)), np.zeros(1), nthread=1)
            xgboost.Booster(parameters | told, [row]).save_config()
        except xgboost.core.XGBoostError as error:
            raise _refusal(error) from error
    lists = re.findall(r"{(.*)} are not used", "\n".join(str(w.message) for w in caught or ()))
    return re.findall(r'"(.+?)"', "".join(lists))


def _refusal(error: Exception) -> InputError:
    return InputError(f"XGBoost refuses these model settings: {str(error).splitlines()[0]}")
