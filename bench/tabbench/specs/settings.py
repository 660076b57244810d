"""One model on one dataset: the whole composed config, checked."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, Protocol, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, field_validator, model_validator

from tabbench import upgrades
from tabbench.errors import InputError
from tabbench.specs.base import Spec
from tabbench.specs.cluster import ClusterSpec
from tabbench.specs.dataset import BagSpec, DatasetSpec, SplitSpec
from tabbench.specs.decision import DecisionSpec
from tabbench.specs.metric import MetricSpec
from tabbench.specs.model import AboutSpec, PreprocessSpec, TrainerSpec
from tabbench.specs.objective import Loss, Objective
from tabbench.specs.tuning import TuneSpec
from tabbench.stats.metrics import DEFAULT_METRIC, Metric, Task, get_metric

_DEVICE = re.compile(r"auto|cpu|mps|cuda(:[0-9]+)?")
_DEVICE_RULE = "should be auto, cpu, cuda, cuda:N or mps"

ClassWeight = Literal["balanced"] | dict[str, NonNegativeFloat] | None


class _Scored(Protocol):
    """What a metric needs to know of a `Table`."""

    @property
    def task(self) -> Task: ...
    @property
    def positive(self) -> int | None: ...


class Derived(Spec):
    """Values that are worked out while the config is composed. Users do not set them."""

    changed: dict[str, Any] = {}  # the settings that differ from the model's YAML file
    space_changed: dict[str, Any] = {}  # the ranges that differ from the model's own space
    code: str | None = None  # a hash of the source of a user's own model
    code_alias: str | None = None  # the hash of that source in stored runs of format 1
    config_dirs: tuple[str, ...] = ()
    has_copies: bool = False  # whether the inner folds keep copies of a row together
    seasons: bool | None = None  # of a table's dates; False in a run that was stored without them
    own_metric: MetricSpec | None = None  # the declaration of `metric`, if it is the user's own


class Settings(Spec):
    """The settings of a model on a dataset. configs/config.yaml documents all but `derived`."""

    model: dict[str, Any]
    about: AboutSpec
    trainer: TrainerSpec = TrainerSpec()
    preprocess: PreprocessSpec = PreprocessSpec()
    dataset: DatasetSpec
    split: SplitSpec = SplitSpec()
    bag: BagSpec = BagSpec()
    refit: bool = False
    loss: Loss | None = None
    loss_power: float = Field(default=1.5, gt=1, lt=2)
    quantile: float = Field(default=0.5, gt=0, lt=1)
    monotone: dict[str, Literal[1, -1]] | None = None
    metric: str | None = None
    decision: DecisionSpec = DecisionSpec()
    class_weight: ClassWeight = None
    tune: TuneSpec = TuneSpec()
    space: dict[str, Any] = {}
    seed: int = Field(default=0, ge=0, lt=2**31)
    seeds: PositiveInt = 1
    device: str = "auto"
    threads: PositiveInt | None = None
    jobs: PositiveInt = 1
    cluster: ClusterSpec = ClusterSpec()
    results_dir: str = "results"
    name: str | None = None
    save_model: bool | None = None
    force: bool = False
    track: Literal["tensorboard", "mlflow"] | None = None
    derived: Derived = Derived()

    def __setstate__(self, state: dict[Any, Any]) -> None:
        fields = state["__dict__"] = upgrades.settings(state["__dict__"])
        fields["derived"] = Derived.model_validate(fields["derived"])
        super().__setstate__(state)

    @property
    def model_class(self) -> str:
        return self.model["_target_"]

    @property
    def model_package(self) -> str:
        """The top-level package of the model's class, which is what `--trust` names."""
        return self.model_class.partition(".")[0]

    @property
    def model_arguments(self) -> dict[str, Any]:
        return {key: value for key, value in self.model.items() if key != "_target_"}

    @property
    def refits(self) -> bool:
        """Whether the model is fitted again on the training and validation rows together.

        A model without early stopping always is after a full bag. It needs the bag only for
        held-out predictions.
        """
        is_whole_bag = self.bag.folds and not self.bag.members
        return self.refit or bool(is_whole_bag and not self.about.early_stopping)

    def refits_on(self, split: str) -> bool:
        """Like `refits`, but also true of a bag on a time split.

        No member of such a bag trains on the latest rows, which say most about the next ones.
        """
        return self.refits or bool(self.bag.folds and split == "time")

    def metric_for(self, task: Task) -> Metric:
        """Return the metric, for its name and direction only. To score, use `metric_on`."""
        own = self.derived.own_metric
        return (
            own.metric() if own else self.objective.metric(self.metric or self.default_metric(task))
        )

    def default_metric(self, task: Task) -> str:
        return (task == "regression" and self.objective.metric_name) or DEFAULT_METRIC[task]

    @property
    def objective(self) -> Objective:
        monotone = tuple(sorted((self.monotone or {}).items()))
        return Objective(
            self.loss, self.loss_power, self.quantile, monotone, self.derived.seasons is not False
        )

    @property
    def objective_keys(self) -> dict[str, Any]:
        """Those of the objective's settings that differ from their defaults."""
        keys = "loss", "loss_power", "quantile", "monotone"
        return self.model_dump(include=set(keys), exclude_defaults=True)

    def metric_on(self, table: _Scored) -> Metric:
        """Return the metric that drives a run on this table, set to the table's positive class."""
        return self.metric_for(table.task).about(table.positive)

    def metric_for_choosing(self, table: _Scored) -> Metric:
        """Return the metric for choosing epochs, trials and weights, at the run's threshold."""
        metric = self.metric_on(table)
        return metric.at(self.decision.threshold_under(metric, table.task))

    @model_validator(mode="before")
    @classmethod
    def _completed(cls, values: Any) -> Any:
        """Upgrade older settings, and let a loss make the task a regression."""
        values = upgrades.settings(values)
        dataset = values.get("dataset") if isinstance(values, Mapping) else None
        if isinstance(dataset, Mapping) and values.get("loss") and not dataset.get("task"):
            return {**values, "dataset": {**dataset, "task": "regression"}}
        return values

    @model_validator(mode="after")
    def _objective_has_an_effect(self) -> Self:
        used = {self.objective.metric_name, self.metric}
        if "quantile" in self.objective_keys and "pinball" not in used:
            raise ValueError("quantile has no effect without loss=quantile or metric=pinball")
        if "loss_power" in self.objective_keys and "tweedie_deviance" not in used:
            raise ValueError("loss_power has no effect without loss=tweedie")
        if self.objective.has_log_link and self.preprocess.target == "log":
            raise ValueError(f"loss={self.loss} has its own logarithm: drop preprocess.target=log")
        return self

    @field_validator("monotone", mode="wrap")
    @classmethod
    def _gives_directions(cls, given: Any, check: Callable[[Any], Any]) -> Any:
        try:
            return check(given) or None
        except ValueError:
            raise ValueError("should give columns 1 or -1, as in {age:1,price:-1}") from None

    @field_validator("model")
    @classmethod
    def _names_a_class(cls, model: dict[str, Any]) -> dict[str, Any]:
        if "." not in str(model.get("_target_")):
            hint = (
                " Start its file with the line `# @package _global_`." if "model" in model else ""
            )
            raise ValueError(f"needs a `_target_` that names its class, as in `mine.Net`.{hint}")
        return model

    @model_validator(mode="after")
    def _names_a_metric(self) -> Self:
        if self.metric and not self.derived.own_metric:
            get_metric(self.metric)
        return self

    @field_validator("class_weight", mode="wrap")
    @classmethod
    def _weighs_classes(cls, given: Any, check: Callable[[Any], ClassWeight]) -> ClassWeight:
        if isinstance(given, Mapping):  # YAML takes some labels for numbers or booleans
            given = dict(sorted((str(label), weight) for label, weight in given.items())) or None
        try:
            return check(given)
        except ValueError:
            rule = "should be balanced, or weights of 0 or more by class, as in {spam:5,ham:1}"
            raise ValueError(rule) from None

    @field_validator("device")
    @classmethod
    def _is_a_device(cls, device: str) -> str:
        if not _DEVICE.fullmatch(device):
            raise ValueError(_DEVICE_RULE)
        return device


def check_device(device: str) -> str:
    if not _DEVICE.fullmatch(device):
        raise InputError(f"device={device}: {_DEVICE_RULE}.")
    return device
