"""NVIDIA's Kumo Tabular, through its makers' package, `structured-data-models`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import sdm
import torch
from scipy.special import softmax
from sklearn.base import is_classifier

from tabbench.errors import InputError
from tabbench.models.checkpoints import Checkpoint
from tabbench.models.in_context import (
    InContextClassifier,
    InContextEstimator,
    InContextRegressor,
    Limits,
    Release,
)
from tabbench.models.layers.checks import require_above_zero
from tabbench.models.pretrained import PretrainedModel

__all__ = ["Kumo", "KumoClassifier", "KumoRegressor"]


def _release(size: str) -> Release:
    classifier, regressor = (
        Checkpoint("nvidia/Kumo-Tabular", f"{size}/{kind}.pt", revision="v1.0.1")
        for kind in ("classifier", "regressor")
    )
    # The package would silently drop the columns beyond 500. The limit on rows is ours.
    return Release(classifier, regressor, Limits(rows=100_000, columns=500))


RELEASES = {size: _release(size) for size in ("small", "medium", "large")}


@dataclass(kw_only=True)
class _Reader:
    """The package's network behind scikit-learn's methods.

    It processes the context again on each call, because the package's cache would take 50 kB per
    row and pass, even at the small size.
    """

    classifies: bool
    size: str
    model_path: Path
    device: str
    n_estimators: int
    random_state: int | None
    categorical: Sequence[int]
    temperature: float

    def fit(self, X: Any, y: np.ndarray) -> Self:
        task = sdm.Task("classification" if self.classifies else "regression")
        size: Any = self.size
        self.network = sdm.models.KumoTabular(task, size, pretrained=False, device="meta")
        weights = torch.load(self.model_path, map_location=self.device, weights_only=True)
        try:
            self.network.models[task].load_state_dict(weights, assign=True)
        except RuntimeError:
            raise InputError(f"{self.model_path} is not Kumo's {size} model for {task}.") from None
        self.network.float()
        self.x, self.y = pd.DataFrame(X), y
        self.are_categories = [
            place in self.categorical or not pd.api.types.is_numeric_dtype(dtype)
            for place, dtype in enumerate(self.x.dtypes)
        ]
        if self.classifies:
            self.classes_, self.y = np.unique(y, return_inverse=True)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        proba = self._read(X)[[str(index) for index in range(len(self.classes_))]].to_numpy(float)
        return softmax(np.log(proba.clip(min=1e-38)) / self.temperature, axis=1)

    def predict(self, X: Any) -> np.ndarray:
        return self._read(X).to_numpy(float).mean(axis=1)  # the mean of 999 evenly spaced quantiles

    def _read(self, X: Any) -> pd.DataFrame:
        generator = torch.Generator(self.device).manual_seed(self.random_state or 0)
        output = self.network(
            self._table(self.x, self.are_categories),
            self._table(self.y, [self.classifies]),
            self._table(X, self.are_categories),
            num_estimators=self.n_estimators,
            generator=generator,
        )
        names = list(output.columns[sdm.Stype.numerical])
        return pd.DataFrame(output.numerical.cpu().numpy(), columns=names)

    def _table(self, values: Any, are_categories: Sequence[bool]) -> sdm.TableTensor:
        kinds = {str(i): "categorical" if c else "numerical" for i, c in enumerate(are_categories)}
        frame = pd.DataFrame(values).set_axis(list(kinds), axis=1)
        return sdm.TableTensor.from_pandas(frame, kinds, device=self.device)


@dataclass(kw_only=True, eq=False, repr=False)
class _Kumo(InContextEstimator):
    title = "Kumo"
    releases = RELEASES
    needs_float64 = True  # to scale the columns

    version: str = "small"
    softmax_temperature: float = 1.0

    def check_settings(self) -> None:
        super().check_settings()
        require_above_zero(softmax_temperature=self.softmax_temperature)

    def make_package_estimator(self, **common: Any) -> Any:
        return _Reader(
            **common,
            classifies=is_classifier(self),
            size=self.version,
            categorical=self.categorical_features_indices or (),
            temperature=self.softmax_temperature,
        )


class KumoClassifier(InContextClassifier, _Kumo):
    """Kumo for classification.

    `base_path` is a checkpoint or its folder. Without it, weights come from the Hub.
    """


class KumoRegressor(InContextRegressor, _Kumo):
    """Kumo for regression. Arguments as `KumoClassifier`; `softmax_temperature` is unused."""


class Kumo(PretrainedModel):
    classifier, regressor = KumoClassifier, KumoRegressor
