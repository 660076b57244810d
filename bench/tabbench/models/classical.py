"""The baselines from scikit-learn."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from threadpoolctl import threadpool_limits

from tabbench.data.encoded import Rows
from tabbench.models.base import over_all_classes, predict_with, refuse_idle
from tabbench.models.estimator import EstimatorModel
from tabbench.models.leaves import mean_shares, take_shares
from tabbench.models.votes import VotingEstimator
from tabbench.training.context import Context
from tabbench.training.limits import require_memory
from tabbench.training.stopping import History

_SET_THREADS, _FITTED_ONCE = "Set threads.", "Each run fits a new model."
_MANY_CLASSES = 32
_VALUES_PER_PORTION = 2**25  # rows × classes × trees
_SEARCH_ROWS, _SEARCH_PRODUCTS = 256, 2**29  # the latter: rows × training rows × columns
_SHARES_FILE = "shares.npz"


class Dummy(EstimatorModel):
    """Predicts the training rows' mean or class frequencies."""

    def make_estimator(self, n_rows: int) -> Any:
        for name in ("constant", "quantile"):
            if self.arguments.get("strategy") != name:
                refuse_idle(self.arguments, {name: f"It needs +model.strategy={name}."})
        dummy = DummyRegressor if self.schema.task == "regression" else DummyClassifier
        return dummy(**self.arguments)


class Linear(EstimatorModel):
    """Ridge or logistic regression. `alpha` weighs the squared norm of the weights in both."""

    def make_estimator(self, n_rows: int) -> Any:
        refuse_idle(self.arguments, {"n_jobs": _SET_THREADS, "warm_start": _FITTED_ONCE})
        if self.schema.task == "regression":
            return Ridge(**self.arguments)
        if hasattr(LogisticRegression(), "alpha"):  # it replaces `C` from scikit-learn 1.10 on
            return LogisticRegression(**self.arguments)
        refuse_idle(self.arguments, {"C": "Set model.alpha, which is 1 / C."})
        arguments = dict(self.arguments)
        alpha = arguments.pop("alpha")
        return LogisticRegression(C=1 / alpha if alpha else float("inf"), **arguments)


class KNearest(VotingEstimator):
    """scikit-learn's takes no row weights. Here they multiply the neighbours' votes."""

    takes_weights = True

    def make_estimator(self, n_rows: int) -> Any:
        refuse_idle(self.arguments, {"leaf_size": "The search compares every pair of rows."})
        if self.arguments.get("metric", "minkowski") != "minkowski":
            refuse_idle(self.chosen, {"p": "It belongs to model.metric=minkowski."})
        knn = KNeighborsRegressor if self.schema.task == "regression" else KNeighborsClassifier
        count = min(self.arguments["n_neighbors"], n_rows)
        # Search trees gain little beyond a few columns, and skops could not store them.
        return knn(algorithm="brute", **self.parameters | {"n_neighbors": count})

    def fit_estimator(self, train: Rows, val: Rows, context: Context) -> History:
        x, y = self.inputs(train), train.y
        if train.weights is not None:
            counted = train.weights > 0
            x, y = x[counted], y[counted]
            self.estimator.n_neighbors = min(self.estimator.n_neighbors, len(y))
            self.estimator.voters_ = y, train.weights[counted]  # there, it is saved with it
        self.estimator.fit(x, y)
        return History()

    def predict(self, rows: Rows) -> np.ndarray:
        """In blocks, since neither Ctrl-C nor a race's deadline is heard during one search."""
        x = self.inputs(rows)
        cells = self.estimator.n_samples_fit_ * max(x.shape[1], 1)
        size = max(_SEARCH_ROWS, _SEARCH_PRODUCTS // cells)
        with threadpool_limits(self.threads):
            blocks = [self._vote(x[start : start + size]) for start in range(0, len(x), size)]
        return self.with_prior(np.concatenate(blocks), self.estimator.n_neighbors)

    def _vote(self, x: np.ndarray) -> np.ndarray:
        if not hasattr(self.estimator, "voters_"):
            return predict_with(self.estimator, x, self.schema)
        distances, nearest = self.estimator.kneighbors(x)
        y, votes = (of_rows[nearest] for of_rows in self.estimator.voters_)
        if self.estimator.weights == "distance":  # as in scikit-learn, equal rows vote alone
            is_equal = distances == 0
            closeness = 1 / np.where(is_equal, 1, distances)
            votes = votes * np.where(is_equal.any(axis=1, keepdims=True), is_equal, closeness)
        votes = votes / votes.sum(axis=1, keepdims=True)
        if self.schema.task == "regression":
            return (votes * y).sum(axis=1)
        proba = np.zeros((len(x), self.schema.n_classes))
        np.add.at(proba, (np.arange(len(x))[:, None], y), votes)
        return proba


class RandomForest(VotingEstimator):
    """With many classes, the trees hold only their splits, and `shares` what their leaves say."""

    takes_weights = True
    classifier, regressor = RandomForestClassifier, RandomForestRegressor
    shares: sparse.csr_array | None = None

    def make_estimator(self, n_rows: int) -> Any:
        refuse_idle(self.arguments, {"n_jobs": _SET_THREADS, "warm_start": _FITTED_ONCE})
        is_regression = self.schema.task == "regression"
        arguments = self.parameters
        if arguments["max_features"] == "auto":  # Breiman's choices
            arguments["max_features"] = 1 / 3 if is_regression else "sqrt"
        return (self.regressor if is_regression else self.classifier)(**arguments)

    def fit_estimator(self, train: Rows, val: Rows, context: Context) -> History:
        """Grow the forest in portions, so that it can stop at a limit. They change no tree."""
        forest, x, total = self.estimator, self.inputs(train), self.estimator.n_estimators
        fitting = _VALUES_PER_PORTION // (len(train) * self.schema.d_out)
        portion = max(context.threads, min(25 * context.threads, fitting))
        shares: list[sparse.csr_array] = []
        forest.set_params(warm_start=True, n_jobs=context.threads)
        for size in [*range(portion, total, portion), total]:
            forest.set_params(n_estimators=size).fit(x, train.y, train.weights)
            if self.schema.n_classes > _MANY_CLASSES:
                shares += map(take_shares, forest.estimators_[len(shares) :])
            if context.out_of_time:
                break
            if size == portion and context.deadline == math.inf:  # twice, as saving copies it
                require_memory(2 * total / size * sum(map(_bytes_of, forest.estimators_)))
        self.shares = sparse.vstack(shares, format="csr") if shares else None
        # Threads would add up the trees' votes in varying order, and so vary the last digits.
        forest.set_params(n_jobs=1)
        return History(time_limit_reached=forest.n_estimators < total)

    def predict(self, rows: Rows) -> np.ndarray:
        if self.shares is None:
            output = super().predict(rows)
        else:
            proba = mean_shares(self.estimator, self.shares, rows.matrix())
            output = over_all_classes(proba, self.estimator.classes_, self.schema.n_classes)
        return self.with_prior(output, len(self.estimator.estimators_))

    def save(self, folder: Path) -> None:
        super().save(folder)
        if self.shares is not None:
            sparse.save_npz(folder / _SHARES_FILE, self.shares)

    def load(self, folder: Path, device: str) -> None:
        super().load(folder, device)
        if self.schema.n_classes and self.estimator.estimators_[0].tree_.max_n_classes == 1:
            self.shares = sparse.load_npz(folder / _SHARES_FILE)


class ExtraTrees(RandomForest):
    """A forest whose thresholds are drawn at random (Geurts et al., 2006)."""

    classifier, regressor = ExtraTreesClassifier, ExtraTreesRegressor


def _bytes_of(estimator: Any) -> int:
    state = estimator.tree_.__getstate__()
    return state["nodes"].nbytes + state["values"].nbytes
