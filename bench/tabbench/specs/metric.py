"""A user's own metric: what its YAML file declares, and how its function is called."""

import inspect
import traceback
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

import numpy as np
from pydantic import ConfigDict, Field

from tabbench.errors import InputError
from tabbench.specs.base import Spec
from tabbench.stats.formulas import Weights
from tabbench.stats.metrics import Metric, Task


class MetricSpec(Spec):
    """A user's metric. `code` is a hash of its source, and docs/metrics.md describes the rest."""

    model_config = ConfigDict(validate_by_name=True)

    name: str
    function: str = Field(alias="_target_", pattern=r"^\w+(\.\w+)+$")
    higher_is_better: bool
    best: float
    tasks: tuple[Task, ...] = ("binary", "multiclass", "regression")
    from_labels: bool = False
    arguments: dict[str, Any] = {}
    code: str | None = None

    @property
    def module(self) -> str:
        return self.function.rpartition(".")[0]

    def metric(self) -> Metric:
        """Build the `Metric`. The user's function is imported only once something is scored."""
        return Metric(
            self.name,
            self._scores,
            self.higher_is_better,
            self.tasks,
            self.best,
            from_labels=self.from_labels,
            one_sided=True,
        )

    def check(self, weighted: bool) -> None:
        if not _takes_weights(self._import()) and weighted:
            raise InputError(
                f"metric={self.name}: the rows have weights, but {self.function} has no "
                "argument `sample_weight`. Add one."
            )

    def _import(self) -> Callable[..., float]:
        try:
            return resolve_name(self.function)
        except Exception as error:
            raise self._failure("could not be imported", error) from error

    def _scores(self, target: np.ndarray, output: np.ndarray, weights: Weights) -> np.ndarray:
        output = output[:, 1] if output.shape[1:] == (2,) else output
        function = self._import()
        if weights is None:
            return np.array(self._call(function, target, output))
        if weights.ndim == 1:
            self.check(weighted=True)
            return np.array(self._call(function, target, output, sample_weight=weights.copy()))
        if _takes_weights(function):
            return np.array(
                [self._call(function, target, output, sample_weight=w.copy()) for w in weights.T]
            )
        # The rows are unweighted here, so `weights` only counts how often a resample drew each.
        draws = (np.arange(len(target)).repeat(counts.astype(int)) for counts in weights.T)
        return np.array([self._call(function, target[rows], output[rows]) for rows in draws])

    def _call(
        self, function: Callable[..., float], target: np.ndarray, output: np.ndarray, **more: Any
    ) -> float:
        try:  # on copies: a function that edits its arguments must not edit the table
            return float(function(target.copy(), output.copy(), **self.arguments, **more))
        except Exception as error:
            if type(error).__module__.startswith("submitit."):  # the job's time is up
                raise
            raise self._failure("gave no score", error) from error

    def _failure(self, what: str, error: Exception) -> InputError:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        is_theirs = frame.filename != __file__ and not isinstance(
            error, ImportError | AttributeError
        )
        place = f" ({frame.filename}, line {frame.lineno})" if is_theirs else ""
        return InputError(
            f"metric={self.name}: {self.function} {what}. {type(error).__name__}: {error}{place}"
        )


def _takes_weights(function: Callable[..., float]) -> bool:
    return "sample_weight" in inspect.signature(function).parameters
