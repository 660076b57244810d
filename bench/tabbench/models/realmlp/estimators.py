"""RealMLP as scikit-learn estimators, under the names that its authors gave theirs."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.model_selection import train_test_split
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_is_fitted, validate_data

from tabbench.data.preprocess import Preprocessor
from tabbench.data.readers.cells import cell_text
from tabbench.errors import InputError
from tabbench.models.neural import NeuralModel
from tabbench.models.realmlp.network import RealMLP
from tabbench.specs import PreprocessSpec, TrainerSpec
from tabbench.stats.metrics import METRICS
from tabbench.training.context import Context

_PREPROCESS = PreprocessSpec(scaling="robust", onehot_up_to=8, gap_is_category=False)
_NOT_OF_THE_NETWORK = {
    "lr",
    "wd",
    "n_epochs",
    "batch_size",
    "val_fraction",
    "random_state",
    "device",
}


@dataclass(eq=False, repr=False)
class _Estimator(BaseEstimator):
    _: KW_ONLY
    act: str
    lr: float
    hidden_sizes: Sequence[int] = (256, 256, 256)
    num_emb_type: str = "pbld"
    plr_sigma: float = 0.1
    add_front_scale: bool = True
    p_drop: float = 0.15
    wd: float = 0.02
    n_epochs: int = 256
    batch_size: int = 256
    val_fraction: float = 0.2
    random_state: int | None = None
    device: str | None = None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        val_idxs: ArrayLike | None = None,
        cat_features: ArrayLike | None = None,
    ) -> Self:
        """Train, and keep the epoch that does best on the rows `val_idxs`, or on random ones.

        `cat_features` is a Boolean mask. By default the columns that do not hold numbers are
        the categorical ones.
        """
        validate_data(self, X, y, skip_check_array=True)
        check_consistent_length(X, y)
        frame, (target, n_classes) = pd.DataFrame(X), self._learn_target(column_or_1d(y))
        if cat_features is None:
            cat_features = list(~frame.infer_objects().dtypes.map(pd.api.types.is_numeric_dtype))
        self.cat_features_ = np.asarray(cat_features)
        if self.cat_features_.dtype != bool or self.cat_features_.shape != frame.shape[1:]:
            raise InputError(f"cat_features must be {frame.shape[1]} Booleans, one per column.")
        random = check_random_state(self.random_state)
        rows = np.arange(len(frame))
        if val_idxs is None:
            _, val_idxs = train_test_split(rows, test_size=self.val_fraction, random_state=random)
        held_out = np.isin(rows, val_idxs)
        if held_out.all() or not held_out.any() or not np.isin(val_idxs, rows).all():
            raise InputError(f"val_idxs must be some, not all, of the rows 0 to {len(rows) - 1}.")
        features = self._typed(frame)
        self.preprocessor_, train = Preprocessor.fit(
            features[~held_out], target[~held_out], not n_classes, _PREPROCESS
        )
        val = self.preprocessor_.transform(features[held_out], target[held_out])
        self.model_ = self._build(n_classes)
        context = Context(
            METRICS["accuracy" if n_classes else "rmse"],
            seed=random.randint(2**31),
            device=str(self.device or "auto"),
            threads=torch.get_num_threads(),
        )
        self.history_ = self.model_.fit(train, val, context)
        return self

    def _learn_target(self, y: np.ndarray) -> tuple[np.ndarray, int]:
        """The target as the network takes it, and its number of classes."""
        raise NotImplementedError

    def _build(self, n_classes: int) -> NeuralModel:
        trainer: dict[str, Any] = {"lr": self.lr, "weight_decay": self.wd, "patience": None}
        trainer |= {"batch_size": self.batch_size, "max_epochs": self.n_epochs}
        arguments = {k: v for k, v in self.get_params().items() if k not in _NOT_OF_THE_NETWORK}
        schema = self.preprocessor_.schema(n_classes)
        return NeuralModel(schema, TrainerSpec.parse(trainer), arguments, RealMLP)

    def _typed(self, frame: pd.DataFrame) -> pd.DataFrame:
        columns = {}
        for position, (_, column) in enumerate(frame.items()):
            if self.cat_features_[position]:
                # 1 and 1.0 are one category, since missing values turn integers into floats.
                text = column.astype(object).map(cell_text, na_action="ignore")
                columns[str(position)] = text.astype("category")
            else:
                columns[str(position)] = column.astype(np.float64)
                assert_all_finite(columns[str(position)], allow_nan=True, input_name="X")
        return pd.DataFrame(columns)

    def _output(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "history_")
        validate_data(self, X, reset=False, skip_check_array=True)
        return self.model_.predict(self.preprocessor_.transform(self._typed(pd.DataFrame(X))))


@dataclass(eq=False, repr=False, kw_only=True)
class RealMLP_TD_Classifier(ClassifierMixin, _Estimator):
    """RealMLP for classification. It keeps the epoch with the best validation accuracy."""

    act: str = "selu"
    lr: float = 0.04
    ls_eps: float = 0.1

    def _learn_target(self, y: np.ndarray) -> tuple[np.ndarray, int]:
        check_classification_targets(y)
        self.classes_, indices = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y holds one class only, and a classifier needs two or more.")
        return indices, len(self.classes_)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return self._output(X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self._output(X).argmax(axis=1)
        return self.classes_[best]


@dataclass(eq=False, repr=False, kw_only=True)
class RealMLP_TD_Regressor(RegressorMixin, _Estimator):
    """RealMLP for regression, with predictions clipped to the training range.

    It keeps the epoch with the least validation RMSE.
    """

    act: str = "mish"
    lr: float = 0.2

    def _learn_target(self, y: np.ndarray) -> tuple[np.ndarray, int]:
        values = y.astype(np.float64)
        assert_all_finite(values, input_name="y")
        return values, 0

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self._output(X)
