"""The baselines from scikit-learn."""

from typing import Any

from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from tabbench.data.encoded import Rows
from tabbench.models.base import refuse_idle
from tabbench.models.estimator import EstimatorModel
from tabbench.training.context import Context
from tabbench.training.stopping import History

_SET_THREADS, _FITTED_ONCE = "Set threads.", "Each run fits a new model."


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


class KNearest(EstimatorModel):
    def make_estimator(self, n_rows: int) -> Any:
        refuse_idle(self.arguments, {"leaf_size": "The search compares every pair of rows."})
        if self.arguments.get("metric", "minkowski") != "minkowski":
            refuse_idle(self.chosen, {"p": "It belongs to model.metric=minkowski."})
        knn = KNeighborsRegressor if self.schema.task == "regression" else KNeighborsClassifier
        count = min(self.arguments["n_neighbors"], n_rows)
        # Search trees gain little beyond a few columns, and skops could not store them.
        return knn(algorithm="brute", **self.arguments | {"n_neighbors": count})


class RandomForest(EstimatorModel):
    def make_estimator(self, n_rows: int) -> Any:
        refuse_idle(self.arguments, {"n_jobs": _SET_THREADS, "warm_start": _FITTED_ONCE})
        is_regression = self.schema.task == "regression"
        arguments = dict(self.arguments)
        if arguments["max_features"] == "auto":  # Breiman's choices
            arguments["max_features"] = 1 / 3 if is_regression else "sqrt"
        return (RandomForestRegressor if is_regression else RandomForestClassifier)(**arguments)

    def fit_estimator(self, train: Rows, val: Rows, context: Context) -> History:
        """Grow the forest in portions, so that it can stop at the time limit."""
        forest, x, total = self.estimator, self.inputs(train), self.estimator.n_estimators
        portion = 25 * context.threads
        forest.set_params(warm_start=True, n_jobs=context.threads)
        for size in [*range(portion, total, portion), total]:
            forest.set_params(n_estimators=size).fit(x, train.y)
            if context.out_of_time:
                break
        # Threads would add up the trees' votes in varying order, and so vary the last digits.
        forest.set_params(n_jobs=1)
        return History(time_limit_reached=forest.n_estimators < total)
