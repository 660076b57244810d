"""How a model's probabilities become decisions."""

from typing import Annotated, Literal, Self

from pydantic import Field

from tabbench.errors import InputError
from tabbench.specs.base import Spec
from tabbench.stats.metrics import Metric, Task, Threshold


class DecisionSpec(Spec):
    """The `decision` settings. configs/config.yaml documents each key."""

    threshold: Annotated[float, Field(gt=0, lt=1)] | Literal["auto"] | None = None
    calibrate: bool = False
    calibrate_if_poor: bool = True

    def threshold_under(self, metric: Metric, task: Task) -> Threshold:
        """Return the threshold to use under this metric. None predicts the likeliest class."""
        if self.threshold is None and task == "binary" and metric.chooses_threshold:
            return "auto"
        return self.threshold

    def checked(self, metric: Metric, task: Task, dataset: str) -> Self:
        """Refuse settings that do not suit the task, and turn a default threshold into None."""
        if self.threshold is not None and task != "binary":
            raise InputError(f"decision.threshold needs two classes, but {dataset} is {task}.")
        if self.calibrate and task == "regression":
            raise InputError(f"decision.calibrate needs classes, but {dataset} is regression.")
        is_default = self.threshold == ("auto" if metric.chooses_threshold else 0.5)
        return self.model_copy(update={"threshold": None}) if is_default else self
