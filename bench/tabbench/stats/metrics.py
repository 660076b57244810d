"""Every metric with its direction: the one scorer for early stopping, tuning and results.

Targets are class indices or values. Predictions are (rows, classes) probabilities or values.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NoReturn, Self, TypeVar

import numpy as np

from tabbench.errors import InputError, suggest
from tabbench.stats import formulas
from tabbench.stats.formulas import Weights

Task = Literal["binary", "multiclass", "regression"]
Threshold = float | Literal["auto"] | None

FEWEST_OF_A_CLASS = 10  # the rows of each class that choosing a threshold needs

_Score = TypeVar("_Score", float, np.ndarray)
_BINARY: tuple[Task, ...] = ("binary",)
_CLASSES: tuple[Task, ...] = ("binary", "multiclass")
_VALUES: tuple[Task, ...] = ("regression",)


@dataclass(frozen=True)
class Metric:
    """A metric: its formula, direction and range.

    `best` is a perfect model's score. With `from_labels` the formula gets predicted classes, not
    probabilities. With `one_sided` it depends on the `positive` class, which it gets as class 1.
    One that is `on_request` is computed only for the runs that need it. `parameter` is the quantile
    or the power that its formula has been given.
    """

    name: str
    formula: Callable[[np.ndarray, np.ndarray, Weights], np.ndarray]
    higher_is_better: bool
    tasks: tuple[Task, ...] = _CLASSES
    best: float = 0
    worst: float | None = None
    from_labels: bool = False
    one_sided: bool = False
    loophole: str | None = None  # how a trivial model wins
    positive: int = 1
    threshold: Threshold = None
    on_request: bool = False
    parameter: float | None = None

    def __call__(
        self, target: np.ndarray, predictions: np.ndarray, weights: Weights = None
    ) -> float:
        return float(self.scores(target, predictions, weights))

    @np.errstate(divide="ignore", invalid="ignore")
    def scores(self, target: np.ndarray, predictions: np.ndarray, weights: Weights) -> np.ndarray:
        """Return the score, or one score for each column of two-dimensional `weights`."""
        output = np.asarray(predictions, dtype=np.float64)
        if self.from_labels:
            is_auto = self.threshold == "auto"
            threshold = self.best_threshold(target, output, weights) if is_auto else self.threshold
            output = self.at(threshold).labels(output)
        if self.one_sided and self.positive == 0:
            target, output = 1 - target, 1 - output if self.from_labels else output[:, ::-1]
        return self.formula(target, output, weights)

    def about(self, positive: int | None) -> Self:
        """Return this metric with `positive` as its positive class. None means class 1."""
        return replace(self, positive=1 if positive is None else positive)

    def at(self, threshold: Threshold) -> Self:
        """Return this metric with a threshold for the positive class. None picks the likeliest.

        `auto` takes the best threshold for the rows being scored, so use it only to choose between
        models, never to report a score.
        """
        return replace(self, threshold=threshold)

    def with_parameter(self, value: float | None) -> Self:
        if value is None:
            return self
        keyword = "quantile" if self.name == "pinball" else "power"
        return replace(self, formula=partial(self.formula, **{keyword: value}), parameter=value)

    @property
    def is_built_in(self) -> bool:
        ours = METRICS.get(self.name)
        return bool(ours and ours.on_request == self.on_request)

    def labels(self, proba: np.ndarray) -> np.ndarray:
        assert self.threshold != "auto"
        return predicted_labels(proba, self.positive, self.threshold)

    def best_threshold(
        self, target: np.ndarray, proba: np.ndarray, weights: Weights = None
    ) -> float | None:
        """Find the threshold with the best score, or None if a class has too few rows.

        Among equally good thresholds, the nearest to 0.5 wins.
        """
        if np.bincount(target, minlength=2).min() < FEWEST_OF_A_CLASS:
            return None
        levels, level_of = np.unique(proba[:, self.positive], return_inverse=True)
        cuts = np.array([0.5, levels[0] / 2, *(levels[1:] + levels[:-1]) / 2])
        if self.is_built_in:
            # Built-in metrics depend only on the confusion matrix. So score its four cells as rows,
            # with a column of weights for each cut.
            totals = np.bincount(2 * level_of + target, weights, 2 * len(levels)).reshape(-1, 2)
            running = np.vstack([[0, 0], totals.cumsum(axis=0)])
            below = running[levels.searchsorted(cuts)]
            sides = np.eye(2)[[1 - self.positive] * 2 + [self.positive] * 2]
            cells = np.hstack([below, running[-1] - below]).T
            scores = self.at(None).scores(np.array([0, 1, 0, 1]), sides, cells)
        else:
            cuts = np.append(0.5, np.quantile(cuts, np.linspace(0, 1, 50), method="nearest"))
            scores = np.array([self.at(cut)(target, proba, weights) for cut in cuts])
        errors = np.nan_to_num(self.error(scores), nan=np.inf).round(12)
        return float(cuts[np.lexsort([abs(cuts - 0.5), errors])[0]])

    @property
    def for_regression(self) -> bool:
        return "regression" in self.tasks

    @property
    def chooses_threshold(self) -> bool:
        """Whether its threshold is by default the best one on held-out rows, and not 0.5.

        0.5 is right for accuracy. For precision or recall the best one would give a trivial model.
        """
        return self.from_labels and self.name != "accuracy" and not self.loophole

    @property
    def with_direction(self) -> str:
        return f"{self.name} ({'higher' if self.higher_is_better else 'lower'} is better)"

    @property
    def warning(self) -> str | None:
        return self.loophole and f"A trivial model can win on {self.name}, by {self.loophole}."

    def error(self, score: _Score) -> _Score:
        """Convert a score to an error: lower is better, and a perfect model has 0."""
        return self.best - score if self.higher_is_better else score - self.best

    def score_with(self, error: float) -> float:
        """The inverse of `error`."""
        return self.best - error if self.higher_is_better else self.best + error

    def within_range(self, scores: np.ndarray) -> np.ndarray:
        if not self.is_built_in:  # a user's `best` may be a guess
            return scores
        worst = self.score_with(np.inf) if self.worst is None else self.worst
        return scores.clip(min(self.best, worst), max(self.best, worst))

    def sort_key(self, score: float) -> float:
        """Sorts the best score first and an undefined one last."""
        return math.inf if math.isnan(score) else self.error(score)

    def tiebreak(
        self, target: np.ndarray, predictions: np.ndarray, weights: Weights = None
    ) -> float:
        """Return the loss, to break ties: on few rows, accuracy and ROC AUC often tie."""
        loss = formulas.rmse if predictions.ndim == 1 else formulas.log_loss
        return float(loss(target, predictions, weights))


def no_formula(*_: object) -> NoReturn:
    """Raise an error, as the formula of a user's metric whose code is not loaded."""
    raise InputError("To compute this metric, name its folder with --config-dir and add --trust.")


def predicted_labels(
    proba: np.ndarray, positive: int | None = None, threshold: float | None = None
) -> np.ndarray:
    """Class indices: `positive` where its probability reaches `threshold`, or the likeliest."""
    if threshold is None or positive is None:
        return proba.argmax(axis=1)
    return np.where(proba[:, positive] >= threshold, positive, 1 - positive)


_share = partial(Metric, higher_is_better=True, best=1, worst=0)
_loss = partial(Metric, higher_is_better=False)
_of_positives = partial(_share, tasks=_BINARY, one_sided=True)
_of_a_loss = partial(_loss, tasks=_VALUES, on_request=True)

METRICS = {
    metric.name: metric
    for metric in (
        _share("accuracy", formulas.accuracy, from_labels=True),
        _share("balanced_accuracy", formulas.balanced_accuracy, from_labels=True),
        _share("f1_macro", formulas.f1_macro, from_labels=True),
        _share("roc_auc", formulas.roc_auc),
        _loss("log_loss", formulas.log_loss),
        _loss("brier", formulas.brier),
        _of_positives("average_precision", formulas.average_precision),
        _of_positives("f1", formulas.f1, from_labels=True),
        _of_positives(
            "precision",
            formulas.precision,
            from_labels=True,
            loophole="calling only its surest row positive. f1 counts the misses too",
        ),
        _of_positives(
            "recall",
            formulas.recall,
            from_labels=True,
            loophole="calling every row positive. f1 counts the false alarms too",
        ),
        _share("mcc", formulas.mcc, worst=-1, from_labels=True),
        _loss(
            "ece",
            formulas.ece,
            worst=1,
            one_sided=True,
            loophole="giving every row the classes' overall shares. log_loss rewards skill too",
        ),
        _loss("rmse", formulas.rmse, tasks=_VALUES),
        _loss("mae", formulas.mae, tasks=_VALUES),
        _share("r2", formulas.r2, tasks=_VALUES, worst=None),
        _loss("rmsle", formulas.rmsle, tasks=_VALUES),
        _loss("mape", formulas.mape, tasks=_VALUES),
        _of_a_loss("poisson_deviance", partial(formulas.tweedie_deviance, power=1)),
        _of_a_loss("gamma_deviance", partial(formulas.tweedie_deviance, power=2)),
        _of_a_loss("tweedie_deviance", formulas.tweedie_deviance),
        _of_a_loss("pinball", formulas.pinball),
        _share("gini", formulas.gini, tasks=_VALUES, worst=-1, on_request=True),
    )
}
DEFAULT_METRIC: dict[Task, str] = {
    "binary": "roc_auc",
    "multiclass": "log_loss",
    "regression": "rmse",
}


def get_metric(name: str, metrics: Mapping[str, Metric] = METRICS) -> Metric:
    if name not in metrics:
        raise InputError(f"There is no metric {name!r}. {suggest(name, metrics)}")
    return metrics[name]


def metrics_for(task: Task, driving: Metric | None = None) -> list[Metric]:
    """The metrics to report, at the positive class and threshold of the one `driving` the run."""
    wanted = {name: m for name, m in METRICS.items() if task in m.tasks and not m.on_request}
    if not driving:
        return list(wanted.values())
    wanted |= {"gini": METRICS["gini"]} if driving.on_request else {}
    alike = {name: m.about(driving.positive).at(driving.threshold) for name, m in wanted.items()}
    return list((alike | {driving.name: driving}).values())


def require_task(metric: Metric, task: Task, dataset: str) -> None:
    if task not in metric.tasks:
        choices = ", ".join(name for name, usable in METRICS.items() if task in usable.tasks)
        raise InputError(
            f"metric={metric.name} does not suit {dataset}, a {task} task. Choose from: {choices}."
        )


def rarer_class(target: np.ndarray) -> int:
    """Return the rarer of two classes, the default positive class. A tie gives class 1."""
    return int(2 * np.count_nonzero(target) <= len(target))


def score_all(
    task: Task,
    target: np.ndarray,
    predictions: np.ndarray,
    weights: Weights = None,
    metric: Metric | None = None,
) -> dict[str, float]:
    """Compute every metric of the task that is defined on these rows.

    `metric` is the run's metric. The others use its positive class and threshold. If it is a user's
    own, it is computed too.
    """
    scores = {each.name: each(target, predictions, weights) for each in metrics_for(task, metric)}
    return {name: score for name, score in scores.items() if math.isfinite(score)}
