"""What TabNet's three estimators share: settings, reading arrays, and the call to the loop."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data
from torch import Tensor, nn

from tabbench.data.encoded import Rows
from tabbench.errors import InputError
from tabbench.models.layers.checks import require_positive
from tabbench.models.tabnet.fitting import Fitting
from tabbench.stats.metrics import Metric
from tabbench.training.batch import Batch
from tabbench.training.context import Context
from tabbench.training.device import resolve_device
from tabbench.training.loop import Trainer
from tabbench.training.network import Recipe

_ARCHITECTURE = (
    *("n_d", "n_a", "n_steps", "gamma", "n_independent", "n_shared"),
    *("cat_emb_dim", "momentum", "mask_type"),
)


def as_array(values: Any) -> Any:
    """Tensors and sparse matrices as arrays. scikit-learn reads the rest."""
    if isinstance(values, Tensor):
        return values.detach().cpu().numpy()
    return values.toarray() if sparse.issparse(values) else values


def name_sets(eval_set: Sequence[Any] | None, eval_name: Sequence[str] | None) -> dict[str, Any]:
    sets = [] if eval_set is None else eval_set
    names = eval_name or [f"val_{i}" for i in range(len(sets))]
    if not len(set(names)) == len(names) == len(sets):
        raise InputError(f"eval_name={names} must give each of {len(sets)} sets its own name.")
    return dict(zip(names, sets, strict=True))


class TabNetEstimator(BaseEstimator):
    """The base of TabNet's estimators.

    The columns `cat_idxs` hold category indices below `cat_dims`, and all others hold numbers.

    `optimizer_params` go to Adam, whose rate is 0.02 unless they say otherwise.
    `scheduler_params` multiply that rate by `gamma` every `step_size` epochs.
    After `fit`, `history_` has the loss, rate and scores by epoch, and `best_epoch_` is the
    position in it of the epoch that was kept.
    """

    column_order_: list[int]  # the numeric columns, then the categorical ones
    architecture_: dict[str, Any]

    def __init__(
        self,
        n_steps: int = 3,
        gamma: float = 1.3,
        n_independent: int = 2,
        n_shared: int = 2,
        momentum: float = 0.02,
        optimizer_params: dict[str, Any] | None = None,
        scheduler_params: dict[str, Any] | None = None,
        mask_type: str = "sparsemax",
        lambda_sparse: float = 1e-3,
        seed: int = 0,
        *,
        n_d: int = 8,
        n_a: int = 8,
        cat_idxs: Sequence[int] = (),
        cat_dims: Sequence[int] = (),
        cat_emb_dim: int = 1,
        clip_value: float | None = 1,
        device_name: str = "auto",
    ) -> None:
        self.n_steps = n_steps
        self.gamma = gamma
        self.n_independent = n_independent
        self.n_shared = n_shared
        self.momentum = momentum
        self.optimizer_params = optimizer_params
        self.scheduler_params = scheduler_params
        self.mask_type = mask_type
        self.lambda_sparse = lambda_sparse
        self.seed = seed
        self.n_d = n_d
        self.n_a = n_a
        self.cat_idxs = cat_idxs
        self.cat_dims = cat_dims
        self.cat_emb_dim = cat_emb_dim
        self.clip_value = clip_value
        self.device_name = device_name

    def _start(self, X: Any, y: Any = (), like: "TabNetEstimator | None" = None) -> Batch:
        """Set the column layout and architecture, or copy them from `like`. Return the rows."""
        X = validate_data(self, as_array(X), dtype=np.float32, ensure_min_samples=2)
        self.device_ = resolve_device(self.device_name)
        if like is None:
            self._lay_out(X.shape[1])
        elif like.n_features_in_ != X.shape[1]:
            raise InputError(
                f"X_train has {X.shape[1]} columns, but from_unsupervised was fitted on "
                f"{like.n_features_in_}."
            )
        else:
            self.column_order_, self.architecture_ = like.column_order_, like.architecture_
        return self._to_batch(X, y)

    def _lay_out(self, n_columns: int) -> None:
        categorical = list(self.cat_idxs)
        numeric = [column for column in range(n_columns) if column not in categorical]
        if not n_columns - len(numeric) == len(categorical) == len(self.cat_dims):
            raise InputError(
                f"cat_idxs={categorical} must be distinct columns from 0 to {n_columns - 1}, "
                f"one for each of cat_dims={list(self.cat_dims)}."
            )
        self.column_order_ = numeric + categorical
        self.architecture_ = {name: getattr(self, name) for name in _ARCHITECTURE}
        self.architecture_ |= {"n_num": len(numeric), "cat_dims": list(self.cat_dims)}

    def _read(self, X: Any, y: Any = ()) -> Batch:
        return self._to_batch(validate_data(self, as_array(X), dtype=np.float32, reset=False), y)

    def _to_batch(self, X: np.ndarray, y: Any) -> Batch:
        if len(y) not in (0, len(X)):
            raise InputError(f"X has {len(X)} rows, but y has {len(y)}.")
        x_num, x_cat = np.hsplit(X[:, self.column_order_], [self.architecture_["n_num"]])
        sizes = self.architecture_["cat_dims"]
        if ((x_cat % 1 != 0) | (x_cat < 0) | (x_cat >= sizes)).any():
            raise InputError(
                f"The columns cat_idxs must hold whole numbers from 0 to below cat_dims={sizes}."
            )
        rows = Rows(np.ascontiguousarray(x_num), x_cat.astype(np.int64, order="C"), np.asarray(y))
        return Batch.from_rows(rows, self.device_)

    def _train(
        self,
        module: nn.Module,
        loss_of: Callable[[Batch], Tensor],
        evaluate: Callable[[], dict[str, float]],
        metric: Metric,
        train: Batch,
        callbacks: Sequence[object] | None,
        **schedule: Any,
    ) -> None:
        """Train `module`. `schedule` has `max_epochs`, `patience`, `batch_size`, `drop_last`."""
        require_positive(max_epochs=schedule["max_epochs"], batch_size=schedule["batch_size"])
        if schedule["batch_size"] < 2:
            raise InputError("batch_size must be at least 2: one row has no variance.")
        adam = {"lr": 0.02} | (self.optimizer_params or {})
        schedule["patience"] = schedule["patience"] or None  # 0 never stops early
        recipe = Recipe(adam["lr"], 0, clip_norm=self.clip_value or None, **schedule)
        fitting = Fitting(module, loss_of, evaluate, adam, self.scheduler_params, callbacks or ())
        self.history_ = fitting.history
        fitting.announce("set_trainer", self)
        fitting.announce("on_train_begin", {})
        history = Trainer(fitting, train, recipe, Context(metric)).fit(fitting.validate)
        self.best_epoch_ = (history.best_epoch or 1) - 1
        fitting.announce("on_train_end", {})
