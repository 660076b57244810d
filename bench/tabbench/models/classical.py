"""The baselines from scikit-learn."""

import math
from contextlib import nullcontext
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge, TweedieRegressor
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from threadpoolctl import threadpool_limits

from tabbench.data.encoded import Rows
from tabbench.models.adapters.as_arrays import ArrayEstimator, Arrays, VotingEstimator
from tabbench.models.adapters.estimator import EstimatorModel
from tabbench.models.adapters.leaves import SPLITS, Forest, forest_arrays, take_shares
from tabbench.models.base import over_all_classes, predict_with, refuse_idle
from tabbench.specs.objective import LARGEST_EXPONENT
from tabbench.training.context import Context
from tabbench.training.limits import require_memory
from tabbench.training.stopping import History

if TYPE_CHECKING:
    from tabbench.export.graph import GraphRows, Value

_SET_THREADS, _FITTED_ONCE = "Set threads.", "Each run fits a new model."
_MANY_CLASSES, _FEW_ROWS = 32, 16
_VALUES_PER_PORTION = 2**25  # rows × classes × trees
_SEARCH_ROWS, _SEARCH_PRODUCTS = 256, 2**29  # the latter: rows × training rows × columns


class Dummy(EstimatorModel):
    """Predicts the training rows' mean or class frequencies."""

    takes_loss = takes_monotone = True

    def make_estimator(self, n_rows: int) -> Any:
        if self.objective.loss == "quantile":
            refuse_idle(self.arguments, {"strategy constant quantile": "loss=quantile sets it."})
            return DummyRegressor(strategy="quantile", quantile=self.objective.quantile)
        for name in ("constant", "quantile"):
            if self.arguments.get("strategy") != name:
                refuse_idle(self.arguments, {name: f"It needs +model.strategy={name}."})
        dummy = DummyRegressor if self.schema.task == "regression" else DummyClassifier
        return dummy(**self.arguments)

    def to_onnx(self, rows: "GraphRows") -> "Value":
        constant = predict_with(self.estimator, np.zeros((1, 1)), self.schema).ravel()
        return rows.matrix().columns([0]).is_nan().astype(np.float64) * 0 + constant


class Linear(ArrayEstimator):
    """Ridge or logistic regression. `alpha` weighs the squared norm of the weights in both.

    Under a loss it is a generalised linear model, or a quantile regression with an L1 penalty.
    """

    takes_weights = takes_loss = takes_monotone = True

    def make_estimator(self, n_rows: int) -> Any:
        refuse_idle(self.arguments, {"n_jobs": _SET_THREADS, "warm_start": _FITTED_ONCE})
        if self.objective.loss:
            return self._for_loss(n_rows)
        if self.schema.task == "regression":
            return Ridge(**self.arguments)
        if hasattr(LogisticRegression(), "alpha"):  # it replaces `C` from scikit-learn 1.10 on
            return LogisticRegression(**self.arguments)
        refuse_idle(self.arguments, {"C": "Set model.alpha, which is 1 / C."})
        arguments = dict(self.arguments)
        alpha = arguments.pop("alpha")
        return LogisticRegression(C=1 / alpha if alpha else float("inf"), **arguments)

    def _for_loss(self, n_rows: int) -> Any:
        # These regressors weigh the penalty against the rows' mean loss, and not its sum.
        arguments = self.arguments | {"alpha": self.arguments["alpha"] / n_rows}
        if self.objective.has_log_link:
            return TweedieRegressor(power=self.objective.power, link="log", **arguments)
        del arguments["max_iter"]
        solver = {"solver": "highs-ipm"}  # much quicker than the default on many rows
        return QuantileRegressor(quantile=self.objective.quantile, **solver | arguments)

    def fit_estimator(self, train: Rows, val: Rows, context: Context) -> History:
        """Under `monotone`, a column whose weight has the wrong sign is blanked, and so gets 0."""
        x, directions = self.inputs(train), np.array(context.directions or 0)
        while True:
            self.estimator.fit(x, train.y, sample_weight=train.weights)
            wrong = (directions * self.estimator.coef_).ravel()
            if wrong.min() >= 0 or not x[:, wrong.argmin()].any():
                return History()
            x[:, wrong.argmin()] = 0

    def arrays_of(self, estimator: Any) -> Arrays:
        arrays = {"weights": estimator.coef_.copy(), "bias": np.atleast_1d(estimator.intercept_)}
        if self.schema.task == "regression":
            return arrays
        is_softmax = estimator.solver != "liblinear" and self.arguments.get("multi_class") != "ovr"
        return arrays | {"classes": estimator.classes_, "is_softmax": np.array([is_softmax])}

    def predict(self, rows: Rows) -> np.ndarray:
        # Setting the limit takes longer than predicting a few rows.
        with threadpool_limits(self.threads) if len(rows) > _FEW_ROWS else nullcontext():
            scores = self.inputs(rows) @ self.arrays["weights"].T + self.arrays["bias"]
        if self.schema.task == "regression":
            return (
                np.exp(scores.clip(max=LARGEST_EXPONENT)) if self.objective.has_log_link else scores
            )
        if scores.shape[1] == 1:
            proba = np.hstack([1 - expit(scores), expit(scores)])
        else:
            proba = softmax(scores, axis=1) if self.arrays["is_softmax"] else expit(scores)
        return over_all_classes(proba, self.arrays["classes"].tolist(), self.schema.n_classes)

    def to_onnx(self, rows: "GraphRows") -> "Value":
        from tabbench.export.trees import linked

        weights = np.atleast_2d(self.arrays["weights"])
        scores = rows.matrix() @ weights.T + self.arrays["bias"]
        if self.objective.has_log_link:
            return scores.clip(-np.inf, LARGEST_EXPONENT).exp()
        if self.schema.task == "regression":
            return scores
        link = "logit" if len(weights) == 1 else "softmax" if self.arrays["is_softmax"] else None
        proba = linked(scores, link) if link else scores.apply("Sigmoid")
        return proba @ np.eye(self.schema.n_classes)[self.arrays["classes"]]


class KNearest(VotingEstimator):
    """k nearest neighbours. Row weights, which scikit-learn's does not take, multiply the votes."""

    takes_weights = True

    def make_estimator(self, n_rows: int) -> Any:
        refuse_idle(self.arguments, {"leaf_size": "The search compares every pair of rows."})
        if self.arguments.get("metric", "minkowski") != "minkowski":
            refuse_idle(self.chosen, {"p": "It belongs to model.metric=minkowski."})
        knn = KNeighborsRegressor if self.schema.task == "regression" else KNeighborsClassifier
        count = min(self.arguments["n_neighbors"], n_rows)
        # Search trees gain little beyond a few columns.
        return knn(algorithm="brute", **self.parameters | {"n_neighbors": count})

    def fit_estimator(self, train: Rows, val: Rows, context: Context) -> History:
        if train.weights is not None:
            train = train.take(train.weights > 0)
            self.estimator.voters_ = train.y, train.weights
        self.estimator.fit(self.inputs(train), train.y)
        return History()

    def arrays_of(self, estimator: Any) -> Arrays:
        y = estimator.classes_[estimator._y] if self.schema.n_classes else estimator._y
        weights = {"weights": estimator.voters_[1]} if hasattr(estimator, "voters_") else {}
        return {"x": estimator._fit_X.astype(np.float32), "y": y} | weights

    @cached_property
    def search(self) -> Any:
        """Fitting it only stores the rows."""
        x, y = self.arrays["x"].astype(np.float64), self.arrays["y"]
        return self.make_estimator(len(y)).fit(x, y)

    def predict(self, rows: Rows) -> np.ndarray:
        """Predict in blocks, since neither Ctrl-C nor a deadline can interrupt one search."""
        x = self.inputs(rows)
        size = max(_SEARCH_ROWS, _SEARCH_PRODUCTS // max(self.arrays["x"].size, 1))
        with threadpool_limits(self.threads):
            blocks = [self._vote(x[start : start + size]) for start in range(0, len(x), size)]
        return np.concatenate(blocks)

    def _vote(self, x: np.ndarray) -> np.ndarray:
        if not self.arrays.keys() & {"weights", "prior"}:
            return predict_with(self.search, x, self.schema)
        distances, nearest = self.search.kneighbors(x)
        y, voters = self.arrays["y"][nearest], self.search.n_neighbors
        votes = self.arrays["weights"][nearest] if "weights" in self.arrays else np.ones(y.shape)
        if self.search.weights == "distance":  # as in scikit-learn, equal rows vote alone
            is_equal = distances == 0
            count = is_equal.sum(axis=1, keepdims=True)
            voters = np.where(count, count, voters)
            closeness = 1 / np.where(is_equal, 1, distances)
            votes = votes * np.where(count, is_equal, closeness)
        votes = votes / votes.sum(axis=1, keepdims=True)
        if self.schema.task == "regression":
            return (votes * y).sum(axis=1)
        proba = np.zeros((len(x), self.schema.n_classes))
        np.add.at(proba, (np.arange(len(x))[:, None], y), votes)
        return self.with_prior(proba, voters)


class RandomForest(VotingEstimator):
    """A random forest. With many classes, it moves its leaves' values to `shares` as it grows."""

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
        return History(time_limit_reached=forest.n_estimators < total)

    def arrays_of(self, estimator: Any) -> Arrays:
        arrays = forest_arrays(estimator.estimators_, vars(self).pop("shares", None))
        return arrays | ({"classes": estimator.classes_} if self.schema.n_classes else {})

    @cached_property
    def forest(self) -> Forest:
        n_features = self.schema.n_num + len(self.schema.cat_cardinalities)
        return Forest(self.arrays, n_features, len(self.arrays.get("classes", [0])))

    def predict(self, rows: Rows) -> np.ndarray:
        output = self.forest.predict(rows.matrix())
        if not self.schema.n_classes:
            return output[:, 0]
        shares = over_all_classes(output, self.arrays["classes"].tolist(), self.schema.n_classes)
        return self.with_prior(shares, len(self.forest.trees))

    def to_onnx(self, rows: "GraphRows") -> "Value":
        from tabbench.export.trees import Tree, sum_of_trees

        forest, splits = self.forest, [self.arrays[name] for name in SPLITS]
        # The node's sum is float32, which would lose the digits of values far from zero.
        middle = 0 if self.schema.n_classes else forest.values.mean()
        trees = []
        for start, end in pairwise(forest.roots):
            values = forest.values[start:end]
            values = values.toarray() if sparse.issparse(values) else values - middle
            left, right, feature, threshold, gap_goes_left = (part[start:end] for part in splits)
            trees.append(Tree(left, right, feature, threshold, gap_goes_left, values))
        mean = sum_of_trees(rows.matrix(), trees, forest.n_outputs) / len(trees) + middle
        if not self.schema.n_classes:
            return mean
        shares: Any = mean @ np.eye(self.schema.n_classes)[self.arrays["classes"]]
        return cast("Value", self.with_prior(shares, len(trees)))


class ExtraTrees(RandomForest):
    """A forest whose thresholds are drawn at random (Geurts et al., 2006)."""

    classifier, regressor = ExtraTreesClassifier, ExtraTreesRegressor


def _bytes_of(estimator: Any) -> int:
    state = estimator.tree_.__getstate__()
    return state["nodes"].nbytes + state["values"].nbytes
