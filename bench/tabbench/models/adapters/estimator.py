"""The adapter for scikit-learn estimators."""

import inspect
import sys
from abc import abstractmethod
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.utils._param_validation import InvalidParameterError
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

from tabbench.data.encoded import Rows, Schema
from tabbench.errors import InputError, UnsupportedError
from tabbench.models.adapters.positional import refuse_positional
from tabbench.models.base import Model, predict_with
from tabbench.models.loading.trust import require_trusted
from tabbench.specs import TrainerSpec
from tabbench.training.context import Context
from tabbench.training.stopping import History

_FILE = "estimator.skops"
# What our baselines hold beyond the types that skops trusts by itself.
_ALLOWED_TYPES = {"sklearn.tree._tree.Tree"}
_TORCH_ADAPTER = "sklearn.externals.array_api_compat.torch"


@cache
def _skops() -> ModuleType:
    """Imported on first use. It walks all of scikit-learn, where one package would load torch."""
    adapter: Any = {} if _TORCH_ADAPTER in sys.modules else {_TORCH_ADAPTER: None}
    sys.modules.update(adapter)  # None makes an import fail, which the walk passes over
    try:
        return import_module("skops.io")
    finally:
        for name in adapter:
            del sys.modules[name]


class EstimatorModel(Model):
    estimator: Any
    threads: int | None = None

    @abstractmethod
    def make_estimator(self, n_rows: int) -> Any: ...

    @property
    def takes_weights(self) -> bool:
        return has_fit_parameter(self._build(n_rows=1), "sample_weight")

    def check(self) -> None:
        refuse_positional(self.arguments)
        self._build(n_rows=1)

    def fit(self, train: Rows, val: Rows, context: Context) -> History:
        self.estimator = self._build(len(train))
        self._fill_in(random_state=context.seed)
        self.threads = context.threads
        try:
            with threadpool_limits(self.threads):
                return self.fit_estimator(train, val, context)
        except InvalidParameterError as error:
            raise InputError(str(error)) from error

    def fit_estimator(self, train: Rows, val: Rows, context: Context) -> History:
        weights = {} if train.weights is None else {"sample_weight": train.weights}
        self.estimator.fit(self.inputs(train), train.y, **weights)
        return History()

    def inputs(self, rows: Rows) -> np.ndarray:
        return rows.matrix().astype(np.float64)

    def predict(self, rows: Rows) -> np.ndarray:
        with threadpool_limits(self.threads):
            return predict_with(self.estimator, self.inputs(rows), self.schema)

    def save(self, folder: Path) -> None:
        _skops().dump(self.estimator, folder / _FILE)

    def load(self, folder: Path, device: str) -> None:
        types = _skops().get_untrusted_types(file=folder / _FILE)
        require_trusted(set(types) - _ALLOWED_TYPES, self.trust)
        self.estimator = _skops().load(folder / _FILE, trusted=types)

    def _build(self, n_rows: int) -> Any:
        try:
            return self.make_estimator(n_rows)
        except TypeError as error:
            raise InputError(f"The model cannot be built from these settings: {error}") from error

    def _fill_in(self, **settings: Any) -> None:
        """Set what the estimator takes and the user has left open."""
        takes = inspect.signature(type(self.estimator)).parameters
        for name, value in settings.items():
            if name in takes and self.arguments.get(name) is None:
                setattr(self.estimator, name, value)


class ForeignEstimator(EstimatorModel):
    """Any class with scikit-learn's `fit` and `predict`, named by a user's YAML file."""

    def __init__(
        self, schema: Schema, trainer: TrainerSpec, arguments: dict[str, Any], estimator_class: type
    ) -> None:
        super().__init__(schema, trainer, arguments)
        self.estimator_class = estimator_class

    def make_estimator(self, n_rows: int) -> Any:
        estimator = self.estimator_class(**self.arguments)
        if hasattr(estimator, "predict_proba") == (self.schema.task == "regression"):
            has = "has" if self.schema.task == "regression" else "has no"
            raise UnsupportedError(
                f"{self.estimator_class.__name__} {has} `predict_proba`, so it cannot take a "
                f"{self.schema.task} task."
            )
        return estimator
