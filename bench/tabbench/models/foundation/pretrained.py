"""The adapter that makes an in-context estimator a `Model`."""

import hashlib
import json
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from safetensors.numpy import load_file, save

from tabbench.data.encoded import Rows
from tabbench.errors import InputError
from tabbench.models.base import Model, predict_with, refuse_idle
from tabbench.models.foundation.in_context import InContextClassifier, InContextRegressor
from tabbench.training.context import Context
from tabbench.training.device import describe_device, resolve_device, seeded, using_threads
from tabbench.training.stopping import History

_ROWS_FILE, _SETTINGS_FILE = "context.safetensors", "context.json"


class PretrainedModel(Model):
    """A pretrained model. It saves its context rows and its seed, but not the weights."""

    classifier: ClassVar[type[InContextClassifier]]
    regressor: ClassVar[type[InContextRegressor]]

    def check(self) -> None:
        refuse_idle(self.arguments, {"random_state": "Set seed."})
        try:
            self._kind().set_params(**self.arguments).check_settings()
        except (TypeError, ValueError) as error:
            raise InputError(f"The model cannot be built from these settings: {error}") from error

    def fit(self, train: Rows, val: Rows, context: Context) -> History:
        x, self.threads = train.matrix(), context.threads
        self._read(x, train.y, context.device, random_state=context.seed)
        rows = self.estimator.context_
        self.context_rows = {"x": x[rows], "y": train.y[rows]}
        self.details |= {
            "context_rows": len(rows),
            "subsampled": len(rows) < len(train),
            "n_estimators": self.estimator.n_estimators_,
            "weights": self.estimator.weights_.name,
            "weights_sha256": self.weights_sha256,
        }
        return History()

    def predict(self, rows: Rows) -> np.ndarray:
        with using_threads(self.threads):
            return predict_with(self.estimator, rows.matrix(), self.schema)

    def save(self, folder: Path) -> None:
        settings = self.estimator.chosen_settings() | {
            "weights": str(self.estimator.weights_),
            "weights_sha256": self.weights_sha256,
        }
        (folder / _SETTINGS_FILE).write_text(json.dumps(settings, indent=2))
        (folder / _ROWS_FILE).write_bytes(save(self.context_rows))

    def load(self, folder: Path, device: str) -> None:
        settings = json.loads((folder / _SETTINGS_FILE).read_text())
        path, fitted_with = Path(settings.pop("weights")), settings.pop("weights_sha256")
        self.context_rows, self.threads = load_file(folder / _ROWS_FILE), torch.get_num_threads()
        # On another machine the weights are looked for as in a first run.
        settings["base_path"] = path if path.is_file() else None
        self._read(self.context_rows["x"], self.context_rows["y"], device, **settings)
        if self.weights_sha256 != fitted_with:
            raise InputError(
                f"{self.estimator.weights_} is not the checkpoint that this model was fitted "
                f"with. Put that one at {path}, or run again with force=true."
            )

    @property
    def _kind(self) -> type[InContextClassifier | InContextRegressor]:
        return self.regressor if self.schema.task == "regression" else self.classifier

    def _read(self, x: np.ndarray, y: np.ndarray, device: str, **settings: Any) -> None:
        resolved = resolve_device(device, self._kind.needs_float64)
        self.hardware = describe_device(resolved)
        categorical = list(range(self.schema.n_num, x.shape[1])) or None
        self.estimator: Any = self._kind(
            device=str(resolved), categorical_features_indices=categorical
        )
        self.estimator.set_params(**self.arguments | settings)
        with using_threads(self.threads), seeded(0, resolved):  # building a network draws numbers
            self.estimator.fit(x, y)
        with self.estimator.weights_.open("rb") as file:
            self.weights_sha256 = hashlib.file_digest(file, "sha256").hexdigest()
