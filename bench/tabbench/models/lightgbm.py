"""LightGBM (Ke et al., NeurIPS 2017), from its makers' package."""

import weakref
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import lightgbm
import numpy as np

from tabbench.data.encoded import Rows
from tabbench.errors import InputError, suggest
from tabbench.models.adapters.boosting import (
    SET_COLUMNS,
    SET_METRIC,
    SET_PATIENCE,
    SET_ROUNDS,
    SteppedBooster,
)
from tabbench.models.base import refuse_idle
from tabbench.training.context import Context

if TYPE_CHECKING:
    from tabbench.export.graph import GraphRows, Value

# LightGBM ignores in silence whatever it does not know or need. These go by their main names.
_IDLE = {
    "num_iterations": SET_ROUNDS,
    "early_stopping_round early_stopping_min_delta first_metric_only": SET_PATIENCE,
    "metric metric_freq is_provide_training_metric eval_at multi_error_top_k "
    "auc_mu_weights": SET_METRIC,
    "categorical_feature label_column weight_column group_column ignore_column": SET_COLUMNS,
    "monotone_constraints_method monotone_penalty": "It belongs to monotone_constraints.",
    "config task data valid header two_round save_binary precise_float_parser parser_config_file "
    "input_model output_model output_result snapshot_freq convert_model convert_model_language "
    "refit_decay_rate": "Only LightGBM's own command line reads it.",
    "start_iteration_predict num_iteration_predict predict_raw_score predict_leaf_index "
    "predict_contrib predict_disable_shape_check pred_early_stop pred_early_stop_freq "
    "pred_early_stop_margin": "Predictions always come from the best round.",
}
# Parameters that are read only while one of some others has a certain value.
_CONDITIONAL = {
    "drop_rate max_drop skip_drop xgboost_dart_mode uniform_drop drop_seed": ["boosting=dart"],
    "top_rate other_rate": ["data_sample_strategy=goss", "boosting=goss"],
    "linear_lambda": ["linear_tree=true"],
    "num_grad_quant_bins quant_train_renew_leaf stochastic_rounding": ["use_quantized_grad=true"],
    "alpha": ["objective=huber", "objective=quantile"],
    "fair_c": ["objective=fair"],
    "poisson_max_delta_step": ["objective=poisson"],
    "tweedie_variance_power": ["objective=tweedie"],
    "lambdarank_truncation_level lambdarank_norm lambdarank_position_bias_regularization "
    "label_gain bagging_by_query": ["objective=lambdarank"],
}
_FOR_TWO_CLASSES = "is_unbalance scale_pos_weight pos_bagging_fraction neg_bagging_fraction sigmoid"

_MOST_CATEGORIES_ON_A_GPU = 255  # and a bin for the rest; with more, the CUDA build crashes
_BINNED_ROWS = 199_999  # with one more, as many as LightGBM finds its bins on
_last_binned: dict[Hashable, lightgbm.Dataset] = {}  # only while its rows are in memory


@cache
def _spellings() -> dict[str, list[str]]:
    """Each parameter's main name and aliases, in the order in which LightGBM prefers them."""
    return lightgbm.basic._ConfigAliases._get_all_param_aliases()


def _spelt_anyhow(main_names: str) -> list[str]:
    return [name for main in main_names.split() for name in _spellings().get(main, ())]


def _without_rare_categories(train: Rows) -> Rows:
    """Make all but each column's commonest categories missing, which a negative code means.

    LightGBM sends missing and unseen categories the same way, so prediction needs no such step.
    """
    codes = train.x_cat.astype(np.int32)
    for column in codes.T:
        found, counts = np.unique(column, return_counts=True)
        rare = found[np.argsort(-counts, kind="stable")[_MOST_CATEGORIES_ON_A_GPU:]]
        column[np.isin(column, rare)] = -1
    return replace(train, x_cat=codes)


class LightGBM(SteppedBooster):
    takes_weights = takes_loss = True

    @property
    def takes_monotone(self) -> bool:
        return self.objective.loss != "quantile"  # whose leaves are refitted without the bounds

    def check(self) -> None:
        given = self.parameters
        main_of = {name: main for main, names in _spellings().items() for name in names}
        for name in given.keys() - main_of:
            advice = "Set class_weight." if name == "class_weight" else suggest(name, main_of)
            raise InputError(f"LightGBM has no parameter model.{name}. {advice}")
        refuse_idle(given, {" ".join(_spelt_anyhow(k)): advice for k, advice in _IDLE.items()})
        super().check()
        if loss := self.objective.loss:
            refuse_idle(given, {"alpha": f"loss={loss} sets it."})
        in_force = {f"{main_of[name]}={value}".lower() for name, value in given.items()}
        for names, conditions in _CONDITIONAL.items():
            if in_force.isdisjoint(conditions):
                advice = f"It needs +model.{' or +model.'.join(conditions)}."
                refuse_idle(given, dict.fromkeys(_spelt_anyhow(names), advice))
        supplied = self._supplied(seed=0, threads=1)
        for main in {main_of[name] for name in given}:
            self.refuse_overruled(_spellings()[main], main in supplied)
        if "objective" not in given:
            self.require_two_classes(*_spelt_anyhow(_FOR_TWO_CLASSES))

    def _supplied(self, seed: int, threads: int) -> dict[str, Any]:
        asked = self.objective
        of_loss: dict[str | None, dict[str, float]] = {
            "tweedie": {"tweedie_variance_power": asked.loss_power},
            "quantile": {"alpha": asked.quantile},
        }
        return of_loss.get(asked.loss, {}) | {
            "objective": asked.loss or self.schema.task,  # LightGBM has our names for them
            "num_class": self.schema.n_classes if self.schema.task == "multiclass" else 1,
            "metric": "None",
            "seed": seed,
            "num_threads": threads,
            "deterministic": True,
            "force_row_wise": True,  # otherwise LightGBM times both ways and picks one
            "feature_pre_filter": False,
            "verbosity": -1,
        }

    def boost(self, train: Rows, val: Rows, context: Context) -> Iterator[np.ndarray]:
        parameters = self._supplied(context.seed, context.threads) | self.parameters
        if context.directions:
            parameters["monotone_constraints"] = list(context.directions)
        if (gpu := self.claim_gpu(context)) is not None:
            parameters = {"device_type": "cuda", "gpu_device_id": gpu} | parameters
            train = _without_rare_categories(train)
        data = self._binned(train, parameters)
        try:
            self.booster = lightgbm.Booster(parameters, data)
        except lightgbm.basic.LightGBMError as error:
            self.check_gpu(error)
            raise InputError(f"LightGBM refuses these model settings: {error}") from error
        self.booster.add_valid(data.create_valid(val.matrix(), val.y, params=parameters), "val")
        outputs: list[np.ndarray] = []

        def collect(output: np.ndarray, _: lightgbm.Dataset) -> list[object]:
            # Only a custom metric gets to see the validation output that LightGBM keeps current.
            outputs.append(output)
            return []

        while True:
            self.booster.update()
            self.booster.eval_valid(collect)
            yield outputs.pop()

    def _binned(self, train: Rows, parameters: dict[str, Any]) -> lightgbm.Dataset:
        """Bin the training rows, unless the last fit did so for the same arrays and parameters."""
        # Each dataset needs the parameters too, or it falls back on default bins and all cores.
        data = lightgbm.Dataset(
            None,
            train.y,
            weight=train.weights,
            categorical_feature=self.categorical_positions,
            params=parameters,
        )
        names = "seed", "num_threads", "extra_trees", "gpu_device_id"
        settings = [data.get_params(), *map(parameters.get, names)]
        key = id(train.x_num), str(settings)
        if train.weights is None and key in _last_binned:
            return _last_binned[key]
        _last_binned.clear()
        data.data = train.matrix()
        if parameters.get("extra_trees"):
            data.reference = self._bins_with_room_above(data.data, parameters)
        if train.weights is None:
            _last_binned[key] = data
            weakref.finalize(train.x_num, _last_binned.pop, key, None)
        return data

    def _bins_with_room_above(self, x: np.ndarray, parameters: dict[str, Any]) -> lightgbm.Dataset:
        """Bins with one more above each column's largest value.

        A random threshold never falls below the top bin. Without this one, the two highest values
        of a column with few, such as 16 and 32, could never be told apart.
        """
        sample, n_num = x[:: -(-len(x) // _BINNED_ROWS)], self.schema.n_num
        above = sample[:1].copy()
        above[0, :n_num] = 2 * abs(np.fmax.reduce(sample[:, :n_num])).clip(max=1e38) + 1
        rows, columns = np.vstack([sample, above]), self.categorical_positions
        return lightgbm.Dataset(
            rows, np.zeros(len(rows)), categorical_feature=columns, params=parameters
        )

    def truncate(self, rounds: int) -> None:
        self.booster = lightgbm.Booster(model_str=self.booster.model_to_string(rounds))

    def predict(self, rows: Rows) -> np.ndarray:
        return self.as_predictions(self.booster.predict(rows.matrix(), num_threads=self.threads))

    def to_onnx(self, rows: "GraphRows") -> "Value":
        from tabbench.export.boosters import from_lightgbm

        return from_lightgbm(self.booster.model_to_string()).to_onnx(rows)

    def contributions(self, rows: Rows) -> np.ndarray | None:
        if not self.predicts_its_sum:
            return None
        return self.booster.predict(rows.matrix(), pred_contrib=True, num_threads=self.threads)

    def save(self, folder: Path) -> None:
        (folder / "lightgbm.txt").write_bytes(self.booster.model_to_string().encode())

    def load(self, folder: Path, device: str) -> None:
        text = (folder / "lightgbm.txt").read_bytes().decode()
        if "end of parameters" not in text:  # LightGBM would abort; early models have no checksum
            raise ValueError("lightgbm.txt is cut short.")
        self.booster = lightgbm.Booster(model_str=text)
