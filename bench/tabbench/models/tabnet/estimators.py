"""TabNet as scikit-learn estimators. `num_workers` has no effect: rows stay on the device."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.preprocessing import LabelEncoder
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted
from torch import Tensor
from torch.nn import functional as F

from tabbench.errors import InputError
from tabbench.models.layers.checks import choose
from tabbench.models.tabnet.base import TabNetEstimator, as_array, name_sets
from tabbench.models.tabnet.encoder import Encoder
from tabbench.models.tabnet.network import TabNet
from tabbench.models.tabnet.pretraining import RECONSTRUCTION, Autoencoder
from tabbench.stats.metrics import METRICS, Metric
from tabbench.training.batch import Batch
from tabbench.training.device import seeded
from tabbench.training.loop import evaluating


class TabNetPretrainer(TabNetEstimator):
    """Learns from rows without labels. Pass it to another's `fit` as `from_unsupervised`."""

    def fit(
        self,
        X_train: Any,
        eval_set: Sequence[Any] | None = None,
        eval_name: Sequence[str] | None = None,
        max_epochs: int = 100,
        patience: int | None = 10,
        batch_size: int = 1024,
        virtual_batch_size: int = 128,
        num_workers: int = 0,
        drop_last: bool = False,
        callbacks: Sequence[object] | None = None,
        pretraining_ratio: float = 0.5,
    ) -> Self:
        """Pretrain on `X_train`. The last array in `eval_set` drives early stopping."""
        train = self._start(X_train)
        sets = {name: self._read(X) for name, X in name_sets(eval_set, eval_name).items()}

        def evaluate() -> dict[str, float]:
            return {f"{name}_loss": network.validation_loss(rows) for name, rows in sets.items()}

        with seeded(self.seed, self.device_):
            encoder = Encoder(**self.architecture_, virtual_batch_size=virtual_batch_size)
            self.network_ = network = Autoencoder(encoder, pretraining_ratio).to(self.device_)
            self._train(
                network,
                network.training_loss,
                evaluate,
                RECONSTRUCTION,
                train,
                callbacks,
                max_epochs=max_epochs,
                patience=patience,
                batch_size=batch_size,
                drop_last=drop_last,
            )
        return self


class _Supervised(TabNetEstimator):
    _metrics: dict[str, Metric]

    def fit(
        self,
        X_train: Any,
        y_train: Any,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        eval_name: Sequence[str] | None = None,
        eval_metric: Sequence[str] | None = None,
        max_epochs: int = 100,
        patience: int | None = 10,
        batch_size: int = 1024,
        virtual_batch_size: int = 128,
        num_workers: int = 0,
        drop_last: bool = False,
        callbacks: Sequence[object] | None = None,
        from_unsupervised: TabNetPretrainer | None = None,
    ) -> Self:
        """Train, stopping early by the last metric on the last (X, y) of `eval_set`.

        With `from_unsupervised`, training starts from that model's weights and architecture.
        """
        if from_unsupervised is not None:
            check_is_fitted(from_unsupervised, "network_")
        d_out, default_metric = self._learn_targets(as_array(y_train))
        train = self._start(X_train, self._encode(as_array(y_train)), from_unsupervised)
        names = [eval_metric] if isinstance(eval_metric, str) else eval_metric or [default_metric]
        metrics = {name: choose("eval_metric", name, self._metrics) for name in names}
        sets = {
            name: self._read(X, self._encode(as_array(y)))
            for name, (X, y) in name_sets(eval_set, eval_name).items()
        }

        def loss_of(batch: Batch) -> Tensor:
            output, penalty = self.network_.output_and_penalty(batch)
            return self.compute_loss(output, batch.y) + penalty

        def evaluate() -> dict[str, float]:
            scored = {
                part: (rows.y.cpu().numpy(), self._predict(rows)) for part, rows in sets.items()
            }
            return {
                f"{part}_{name}": metric(*scored[part])
                for part in sets
                for name, metric in metrics.items()
            }

        with seeded(self.seed, self.device_):
            self.network_ = TabNet(
                **self.architecture_,
                d_out=d_out,
                lambda_sparse=self.lambda_sparse,
                virtual_batch_size=virtual_batch_size,
            ).to(self.device_)
            if from_unsupervised is not None:
                self.network_.encoder.load_state_dict(
                    from_unsupervised.network_.encoder.state_dict()
                )
            self._train_rows = train
            self.__dict__.pop("feature_importances_", None)
            self._train(
                self.network_,
                loss_of,
                evaluate,
                [*metrics.values()][-1],
                train,
                callbacks,
                max_epochs=max_epochs,
                patience=patience,
                batch_size=batch_size,
                drop_last=drop_last,
            )
        return self

    def explain(self, X: Any, normalize: bool = False, return_masks: bool = False) -> Any:
        """Return (N, columns) importances, and with `return_masks` a dict of masks by step."""
        check_is_fitted(self, "network_")
        importance, masks = self._explain(self._read(X))
        importance = _to_shares(importance) if normalize else importance
        return (importance, dict(enumerate(masks.swapaxes(0, 1)))) if return_masks else importance

    @cached_property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the importance over the training rows, computed when asked."""
        check_is_fitted(self, "network_")
        return _to_shares(self._explain(self._train_rows)[0].sum(0, dtype=np.float64))

    def _explain(self, rows: Batch) -> tuple[np.ndarray, ...]:
        network, as_given = self.network_, np.argsort(self.column_order_)
        with evaluating(network):
            accounts = [
                vars(network.explain_batch(c)) for c in rows.chunks(network.eval_batch_size)
            ]
        joined = (torch.cat([a[part] for a in accounts]) for part in ("importance", "masks"))
        return tuple(part.cpu().numpy()[..., as_given] for part in joined)

    def _output(self, rows: Batch) -> Tensor:
        network = self.network_
        with evaluating(network):
            return torch.cat(
                [network(*c.inputs) for c in rows.chunks(network.eval_batch_size)]
            ).cpu()


class TabNetClassifier(ClassifierMixin, _Supervised):
    _metrics = {
        "auc": METRICS["roc_auc"],
        "accuracy": METRICS["accuracy"],
        "balanced_accuracy": METRICS["balanced_accuracy"],
        "logloss": METRICS["log_loss"],
    }

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "network_")
        return self._predict(self._read(X))

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def compute_loss(self, y_pred: Tensor, y_true: Tensor) -> Tensor:
        return F.cross_entropy(torch.as_tensor(y_pred), torch.as_tensor(y_true).long())

    def _learn_targets(self, y: Any) -> tuple[int, str]:
        check_classification_targets(y)
        self._labels = LabelEncoder().fit(y)
        self.classes_ = self._labels.classes_
        if len(self.classes_) < 2:
            raise InputError(f"y_train needs two classes or more, not {self.classes_.tolist()}.")
        return len(self.classes_), "auc" if len(self.classes_) == 2 else "accuracy"

    def _encode(self, y: Any) -> np.ndarray:
        return self._labels.transform(y)

    def _predict(self, rows: Batch) -> np.ndarray:
        return self._output(rows).double().softmax(dim=1).numpy()


class TabNetRegressor(RegressorMixin, _Supervised):
    """TabNet for one or more numeric targets. Standardise them first: it does not scale them."""

    _metrics = {
        "mse": replace(METRICS["rmse"], name="mse", formula=lambda y, p, _: np.mean((p - y) ** 2)),
        "rmse": METRICS["rmse"],
        "mae": METRICS["mae"],
    }

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "network_")
        return self._predict(self._read(X))

    def compute_loss(self, y_pred: Tensor, y_true: Tensor) -> Tensor:
        y_pred = torch.as_tensor(y_pred)
        return F.mse_loss(y_pred, torch.as_tensor(y_true).reshape(y_pred.shape))

    def _learn_targets(self, y: Any) -> tuple[int, str]:
        self._target_shape = np.shape(y)[1:]
        return int(np.prod(self._target_shape)), "mse"

    def _encode(self, y: Any) -> np.ndarray:
        values = check_array(y, dtype=np.float32, ensure_2d=False, input_name="y")
        return values.reshape(len(values), *self._target_shape)

    def _predict(self, rows: Batch) -> np.ndarray:
        return self._output(rows).numpy().reshape(len(rows), *self._target_shape)


def _to_shares(importance: np.ndarray) -> np.ndarray:
    """Scale the last axis to a total of 1, evenly where there is nothing to scale."""
    importance = np.where(importance.any(axis=-1, keepdims=True), importance, 1)
    return importance / importance.sum(axis=-1, keepdims=True)
