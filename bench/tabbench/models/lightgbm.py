"""LightGBM (Ke et al., NeurIPS 2017), from its makers' package."""

from collections.abc import Iterator
from pathlib import Path

import lightgbm
import numpy as np

from tabbench.data.encoded import Rows
from tabbench.errors import InputError
from tabbench.models.boosting import SteppedBooster
from tabbench.training.context import Context


class LightGBM(SteppedBooster):
    def boost(self, train: Rows, val: Rows, context: Context) -> Iterator[np.ndarray]:
        parameters = {
            "objective": self.schema.task,  # LightGBM has our names for them
            "num_class": self.schema.n_classes if self.schema.task == "multiclass" else 1,
            "metric": "None",
            "seed": context.seed,
            "num_threads": context.threads,
            "deterministic": True,
            "force_row_wise": True,  # otherwise LightGBM times both ways and picks one
            "feature_pre_filter": False,
            "verbosity": -1,
        } | self.parameters
        if (gpu := self.claim_gpu(context)) is not None:
            parameters = {"device_type": "cuda", "gpu_device_id": gpu} | parameters
        # Each dataset needs the parameters too, or it falls back on default bins and all cores.
        data = lightgbm.Dataset(
            train.matrix(),
            train.y,
            categorical_feature=self.categorical_positions,
            params=parameters,
        )
        try:
            self.booster = lightgbm.Booster(parameters, data)
        except lightgbm.basic.LightGBMError as error:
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

    def truncate(self, rounds: int) -> None:
        self.booster = lightgbm.Booster(model_str=self.booster.model_to_string(rounds))

    def predict(self, rows: Rows) -> np.ndarray:
        return self.as_predictions(self.booster.predict(rows.matrix(), num_threads=self.threads))

    def save(self, folder: Path) -> None:
        (folder / "lightgbm.txt").write_bytes(self.booster.model_to_string().encode())

    def load(self, folder: Path, device: str) -> None:
        self.booster = lightgbm.Booster(model_str=(folder / "lightgbm.txt").read_bytes().decode())
