"""One model on one dataset: the whole composed config, checked."""

import re
from typing import Any

from pydantic import Field, PositiveInt, field_validator

from tabbench.errors import InputError
from tabbench.specs.base import Spec
from tabbench.specs.cluster import ClusterSpec
from tabbench.specs.dataset import DatasetSpec, SplitSpec
from tabbench.specs.model import AboutSpec, PreprocessSpec, TrainerSpec
from tabbench.specs.tuning import TuneSpec
from tabbench.stats.metrics import DEFAULT_METRIC, METRICS, Metric, Task, get_metric

_DEVICE = re.compile(r"auto|cpu|mps|cuda(:[0-9]+)?")
_DEVICE_RULE = "should be auto, cpu, cuda, cuda:N or mps"


class Settings(Spec):
    """configs/config.yaml documents each key."""

    model: dict[str, Any]
    about: AboutSpec
    trainer: TrainerSpec = TrainerSpec()
    preprocess: PreprocessSpec = PreprocessSpec()
    dataset: DatasetSpec
    split: SplitSpec = SplitSpec()
    metric: str | None = None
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
    # Filled in by composition: what differs from the model's YAML file, a hash of the source of
    # a user's own model, and the user's config folders.
    changed: dict[str, Any] = {}
    code: str | None = None
    config_dirs: tuple[str, ...] = ()

    @property
    def model_class(self) -> str:
        return self.model["_target_"]

    @property
    def model_arguments(self) -> dict[str, Any]:
        return {key: value for key, value in self.model.items() if key != "_target_"}

    def metric_on(self, task: Task) -> Metric:
        return METRICS[self.metric or DEFAULT_METRIC[task]]

    @field_validator("model")
    @classmethod
    def _names_a_class(cls, model: dict[str, Any]) -> dict[str, Any]:
        if "." not in str(model.get("_target_")):
            hint = " Start its file with the line `# @package _global_`." * ("model" in model)
            raise ValueError(f"needs a `_target_` that names its class, as in `mine.Net`.{hint}")
        return model

    @field_validator("metric")
    @classmethod
    def _is_a_metric(cls, name: str | None) -> str | None:
        return name and get_metric(name).name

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
