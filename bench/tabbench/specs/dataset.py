"""Where the data comes from and how its rows are split."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from tabbench.metrics import Task
from tabbench.specs.base import Spec


class DatasetSpec(Spec):
    source: str
    name: str | None = None
    path: str | None = None
    id: int | str | None = None
    target: str | None = None
    task: Task | None = None


class SplitSpec(Spec):
    kind: Literal["auto", "holdout", "cv"] = "auto"
    seed: NonNegativeInt = 0
    folds: int = Field(default=5, ge=2)
    repeats: PositiveInt = 1
    only: tuple[NonNegativeInt, ...] | None = None
    column: str | None = None
    test_size: float = Field(default=0.2, gt=0, lt=1)
    val_size: float = Field(default=0.2, gt=0, lt=1)
