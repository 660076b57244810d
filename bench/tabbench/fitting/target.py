"""The target as a model learns it, and the way back to the user's units."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from tabbench.data.precision import target_offset
from tabbench.errors import InputError

if TYPE_CHECKING:
    from tabbench.export.features import GraphFeatures
    from tabbench.export.graph import Value

_LARGEST_LOG = 230  # keeps a wild extrapolation's square finite


@dataclass(frozen=True)
class Trend:
    """A straight line over a `feature` of times. It is 0 at `centre`, and for a missing time."""

    feature: str
    centre: float
    slope: float

    @classmethod
    def fit(cls, times: pd.Series, y: np.ndarray, direction: int) -> Self:
        """`direction` is the sign that the slope must have, or 0 for any."""
        centre = float(times.mean())
        x = np.nan_to_num(times.to_numpy() - centre)
        slope = float(x @ (y - y.mean()) / (x @ x or 1))
        return cls(str(times.name), centre, 0.0 if slope * direction < 0 else slope)

    def at(self, features: pd.DataFrame) -> np.ndarray:
        return self.slope * np.nan_to_num(np.asarray(features[self.feature], float) - self.centre)


@dataclass(frozen=True)
class TargetScale:
    """A number becomes the model's target by these steps, each only where it is set.

    It is divided by the feature `exposure` and by `unit`, replaced by log(1 + y), and then the
    `trend` and the `offset` are subtracted.
    """

    exposure: str | None = None
    unit: float = 1.0
    is_log: bool = False
    trend: Trend | None = None
    offset: float = 0.0

    @property
    def is_a_shift(self) -> bool:
        return self == TargetScale(offset=self.offset)

    def with_unit_of(self, y: np.ndarray, features: pd.DataFrame) -> Self:
        """Make the mean 1, so that no penalty or starting value depends on the target's unit."""
        return replace(self, unit=float(y.mean() / np.mean(self.exposures(features))) or 1.0)

    def with_offset_of(self, y: np.ndarray, features: pd.DataFrame) -> Self:
        return replace(self, offset=target_offset(self.for_model(y, features)))

    def exposures(self, features: pd.DataFrame) -> np.ndarray | float:
        if not self.exposure:
            return 1.0
        values = np.asarray(features[self.exposure], float)
        if (is_wrong := ~(values >= 0)).any():
            raise InputError(
                f"The exposure {self.exposure!r} is missing or negative in data row "
                f"{features.index[is_wrong.argmax()] + 1:,}. A prediction is proportional to it."
            )
        return values

    def for_model(self, y: np.ndarray, features: pd.DataFrame) -> np.ndarray:
        y = y / self.exposures(features) / self.unit
        y = np.log1p(y) if self.is_log else y
        return y - (self.trend.at(features) if self.trend else 0) - self.offset

    def way_back(self, features: pd.DataFrame) -> Callable[[np.ndarray], np.ndarray]:
        """The function that turns the model's output for these rows into the user's units."""
        shift = self.offset + (self.trend.at(features) if self.trend else 0)
        factor = self.unit * self.exposures(features)

        def restored(output: np.ndarray) -> np.ndarray:
            values = output + shift
            return factor * (np.expm1(values.clip(0, _LARGEST_LOG)) if self.is_log else values)

        return restored

    def way_back_in_onnx(self, output: "Value", features: "GraphFeatures") -> "Value":
        values = output + self.offset if self.offset else output
        if trend := self.trend:
            time = features.numbers([trend.feature]) - trend.centre
            values = values + trend.slope * time.unless(time.is_nan(), 0)
        values = values.clip(0, _LARGEST_LOG).exp() - 1 if self.is_log else values
        values = values if self.unit == 1 else values * self.unit
        return values * features.numbers([self.exposure]) if self.exposure else values
