"""How to search, and for how long."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from tabbench.specs.base import Spec


class TuneSpec(Spec):
    """The `tune` settings. `trials=0` turns tuning off, and None tunes until `time_limit`."""

    trials: NonNegativeInt | None = 0
    time_limit: PositiveFloat | None = None
    sampler: Literal["tpe", "random"] = "tpe"
    prune: bool = True
    ensemble: bool = False
    regimes: bool = False
    seed: int = Field(default=0, ge=0, lt=2**31)

    @property
    def enabled(self) -> bool:
        return self.trials != 0

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if self.trials is None and self.time_limit is None:
            raise ValueError("tune.trials=null would never end without a tune.time_limit")
        return self
