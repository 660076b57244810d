"""The tuning budget."""

from pydantic import NonNegativeInt, PositiveFloat

from tabbench.specs.base import Spec


class TuneSpec(Spec):
    trials: NonNegativeInt = 0
    time_limit: PositiveFloat | None = None
