"""The blocks of a model's YAML file, other than its constructor arguments."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tabbench.specs.base import Spec
from tabbench.stats.metrics import Task

Family = Literal[
    "baseline", "trees", "mlp", "attention", "neural_trees", "neighbours", "pretrained"
]


class AboutSpec(Spec):
    """What the harness must know about a model without importing it."""

    name: str
    revision: int = 1
    tasks: tuple[Task, ...] = ("binary", "multiclass", "regression")
    requires: str | None = None
    extra: str | None = None
    gpu: bool = True
    fast: bool = False
    family: Family | None = None
    cost: Literal["seconds", "a minute", "minutes"] | None = None
    try_first: bool = False
    early_stopping: bool = True
    keeps_rows: bool = False
    exports: bool = False
    trainer_keys: tuple[str, ...] | None = None
    neutral: dict[str, object] = {}
    files: tuple[str, ...] = ()
    size_keys: tuple[str, ...] = ("trainer.batch_size",)


class TrainerSpec(Spec):
    lr: PositiveFloat | Literal["auto"] = 1e-3
    weight_decay: NonNegativeFloat = 0.0
    batch_size: PositiveInt | Literal["auto"] = "auto"
    max_epochs: PositiveInt = 200
    patience: PositiveInt | Literal["auto"] | None = 16
    stop_on: Literal["metric", "loss"] = "metric"
    min_gain: float = Field(default=0.0, ge=0, lt=1)
    average_epochs: PositiveFloat | None = None
    muon_lr: PositiveFloat | None = None
    clip_norm: PositiveFloat | None = None
    time_limit: PositiveFloat | None = None
    precision: Literal["float32", "tf32", "bfloat16"] = "float32"
    cuda_graph: bool = False
    eval_batch_size: PositiveInt | Literal["auto"] | None = None


class PreprocessSpec(Spec):
    scaling: Literal["standard", "quantile", "robust", "minmax", "power", "none"] = "standard"
    overshoot: NonNegativeFloat | None = None
    time_overshoot: NonNegativeFloat | None = None
    imputation: Literal["mean", "median", "none"] = "mean"
    encoding: Literal["index", "ordinal", "onehot", "target"] = "index"
    onehot_up_to: NonNegativeInt = 0
    statistics_above: PositiveInt | None = None
    max_categories: PositiveInt = 1000
    min_frequency: PositiveInt = 1
    gap_is_category: bool = True
    target: Literal["none", "log"] = "none"
    trend: bool = False
    generate: bool = False
    text: str = Field(default="ngrams", min_length=1)
    text_dimensions: PositiveInt = 48
