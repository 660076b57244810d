"""Any of our models as a scikit-learn estimator."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from tabbench.api.arguments import compose_for_frame
from tabbench.api.locating import Folders
from tabbench.data.columns.target import checked_weights, class_index
from tabbench.data.loading import read_like, table_from_frame
from tabbench.data.splits import bag_notices, make_splits
from tabbench.data.table import Fold, Table
from tabbench.errors import InputError
from tabbench.fitting.intervals import Intervals
from tabbench.fitting.method import fit_method
from tabbench.fitting.packing import pack, unpack
from tabbench.fitting.progress import Listener
from tabbench.fitting.scoring import check_scoring
from tabbench.fitting.weights import weights_by_class
from tabbench.specs import DatasetSpec
from tabbench.specs.space import search_space
from tabbench.training.stopping import History

logger = logging.getLogger(__name__)


class _Estimator(BaseEstimator):
    """A tabbench model as a scikit-learn estimator.

    `settings` holds config keys, as in `{"model.d_token": 128, "tune.trials": 20}`.

    `fit` holds out `validation_fraction` of the rows for early stopping and tuning, or each row in
    turn under `bag.folds`. It types and preprocesses columns as `tabbench run` does, so X may hold
    text, dates and NaN. It stores no results on disk.
    """

    _task: str
    _intervals: Intervals | None = None

    def __init__(
        self,
        model: str = "lightgbm",
        *,
        settings: Mapping[str, Any] | None = None,
        validation_fraction: float = 0.2,
        device: str = "auto",
        threads: int | None = None,
        config_dir: Folders = (),
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.model = model
        self.settings = settings
        self.validation_fraction = validation_fraction
        self.device = device
        self.threads = threads
        self.config_dir = config_dir
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. `sample_weight` counts in training and in the validation score."""
        frame = self._frame(X, reset=True)
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None.")
        target = self._learn_target(column_or_1d(y, warn=True))
        check_consistent_length(frame, target)
        seed = int(check_random_state(self.random_state).randint(2**31))
        keys: dict[str, Any] = {"model": self.model, "device": self.device, "threads": self.threads}
        keys |= {"dataset.task": self._task, "split.val_size": self.validation_fraction}
        settings = compose_for_frame({**keys, **(self.settings or {})}, self.config_dir)
        if {"seed", "seeds"} & set(self.settings or {}):
            raise InputError("An estimator takes its seed from `random_state`, not `settings`.")
        if settings.track:
            raise InputError("track follows stored runs, so it needs `tabbench.run`.")
        if (settings.dataset.task == "regression") != (self._task == "regression"):
            raise InputError(
                f"dataset.task={settings.dataset.task} does not suit a {type(self).__name__}."
            )
        settings = settings.updated({"seed": seed, "split.seed": seed})
        if isinstance(settings.class_weight, dict) and hasattr(self, "classes_"):
            factors = weights_by_class(list(map(str, self.classes_)), settings.class_weight)
            # By class index, since `target` holds indices.
            settings = settings.updated({"class_weight": dict(enumerate(factors))})
        table = self._table(frame, target, sample_weight, settings.dataset)
        check_scoring(settings, table)
        settings.decision.checked(settings.metric_on(table), table.task, "y")
        if settings.split.kind != "auto":
            raise InputError("An estimator takes no `split`: give it to `cross_val_score` as cv.")
        rows = np.arange(len(table))  # all of them train or validate; `test` is never read
        (split,) = make_splits(replace(table, folds=(Fold(rows, test=rows),)), settings.split)
        for notice in bag_notices(table, split, settings.split, settings.bag):
            logger.warning("%s", notice)
        if search_space(settings):
            from tabbench.tuning.search import tune  # Optuna is slow to import

            fitted = tune(settings, table, split).fit(table, split, Listener())
        else:
            fitted = fit_method(settings, table, split)
        for notice in fitted.notices:
            logger.warning("%s", notice)
        self._intervals = None if table.classes else fitted.intervals(table)
        self._columns = frame.columns
        self.pipeline_, self.history_ = fitted.predictor, fitted.fits[0].history
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fitted model in the saved-model format, which later releases can read."""
        state = dict(super().__getstate__())
        if predictor := state.pop("pipeline_", None):
            state["_packed"] = pack(predictor, state.pop("_intervals", None))
            state["history_"] = asdict(state["history_"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if packed := state.pop("_packed", None):
            state["pipeline_"], state["_intervals"] = unpack(packed)
            state["history_"] = History(**state["history_"])
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _table(
        self, frame: pd.DataFrame, target: np.ndarray, weights: ArrayLike | None, spec: DatasetSpec
    ) -> Table:
        if spec.positive is not None and hasattr(self, "classes_"):  # `target` holds indices
            index = class_index([str(label) for label in self.classes_], spec.positive)
            spec = spec.updated({"positive": index})
        table = table_from_frame(frame, target, spec, as_given=True)
        if weights is None:
            return table
        if spec.weight:
            raise InputError("Give either `sample_weight` or dataset.weight, not both.")
        values = np.asarray(weights, dtype=np.float64)
        if values.shape != (len(frame),):
            raise InputError(f"sample_weight has the shape {values.shape}. Give one for each row.")
        return replace(table, weights=checked_weights(values, table.rows, "sample_weight"))

    def _learn_target(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _frame(self, X: ArrayLike, reset: bool) -> pd.DataFrame:
        if not isinstance(X, pd.DataFrame):
            X = check_array(
                X, dtype=None, ensure_all_finite=False, ensure_min_samples=1 + reset, estimator=self
            )
        validate_data(self, X, reset=reset, skip_check_array=True)
        return pd.DataFrame(X).infer_objects()

    def _features(self, X: ArrayLike) -> pd.DataFrame:
        check_is_fitted(self, "pipeline_")
        frame = self._frame(X, reset=False).set_axis(self._columns, axis=1)
        return read_like(frame, self.pipeline_.layout)

    def _output(self, X: ArrayLike) -> np.ndarray:
        features = self._features(X)
        output, first = self.pipeline_.predict(features), self.pipeline_.pipelines[0]
        return (
            output if first.target_offset or first.trend else output.astype(first.model.precision)
        )


class TabbenchClassifier(ClassifierMixin, _Estimator):
    __doc__ = _Estimator.__doc__
    _task = "classification"

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return self._output(X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        proba = self._output(X)
        return self.classes_[self.pipeline_.decision.labels(proba)]

    def _learn_target(self, y: np.ndarray) -> np.ndarray:
        if pd.isna(y).any():
            raise InputError("y holds NaN. Drop the rows that have no label.")
        check_classification_targets(y)
        self.classes_, indices = np.unique(y, return_inverse=True)
        return indices


class TabbenchRegressor(RegressorMixin, _Estimator):
    __doc__ = _Estimator.__doc__
    _task = "regression"

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self._output(X)

    def predict_interval(self, X: ArrayLike, interval: float = 0.9) -> np.ndarray:
        """Return (rows, 2) lower and upper bounds that hold about this share of the true values."""
        features = self._features(X)
        if self._intervals is None:
            raise InputError("This estimator was pickled without intervals. Fit it again.")
        predictions = self.pipeline_.predict(features)
        return np.column_stack(self._intervals.around(features, predictions, interval))

    def _learn_target(self, y: np.ndarray) -> np.ndarray:
        return check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
