"""Rescaling probabilities so that they match observed frequencies."""

from dataclasses import dataclass

import numpy as np

from tabbench.stats.formulas import Weights

# The prior's standard deviations, which keep a fit on few rows near the identity.
_SLOPE_SPREAD, _SHIFT_SPREAD, _FLOOR_SPREAD = 0.5, 1.0, 2.0


@dataclass(frozen=True)
class Calibration:
    """softmax(slope · log(p + floor) + shifts): temperature scaling with a shift for each class.

    With two classes it keeps the order of the rows. The floor lifts the zeros that forests and
    nearest neighbours predict, which temperature scaling alone cannot do.
    """

    slope: float
    floor: float
    shifts: tuple[float, ...]

    def __call__(self, proba: np.ndarray) -> np.ndarray:
        logits = self.slope * np.log(proba + self.floor) + self.shifts
        scaled = np.exp(logits - logits.max(axis=1, keepdims=True))
        return scaled / scaled.sum(axis=1, keepdims=True)

    @classmethod
    def fit(cls, target: np.ndarray, proba: np.ndarray, weights: Weights = None) -> "Calibration":
        from scipy.optimize import minimize  # slow to import, and not needed to predict

        count, classes = proba.shape
        shares = np.ones(count) if weights is None else weights / weights.mean()
        actual = np.zeros_like(proba)
        actual[np.arange(count), target] = 1
        prior = np.array([0, -np.log(count), *[0] * classes])
        spread = np.array([_SLOPE_SPREAD, _FLOOR_SPREAD, *[_SHIFT_SPREAD] * classes])

        def unpacked(x: np.ndarray) -> "Calibration":
            return cls(float(np.exp(x[0])), float(np.exp(x[1])), tuple(x[2:].tolist()))

        def loss_and_gradient(x: np.ndarray) -> tuple[float, np.ndarray]:
            tried = unpacked(x)
            scaled, lifted = tried(proba), proba + tried.floor
            loss = -shares @ np.log(scaled[np.arange(count), target].clip(1e-300))
            excess = (scaled - actual) * shares[:, None]
            by_slope = tried.slope * np.sum(excess * np.log(lifted))
            by_floor = tried.slope * tried.floor * np.sum(excess / lifted)
            gradient, z = np.array([by_slope, by_floor, *excess.sum(axis=0)]), (x - prior) / spread
            return loss + z @ z / 2, gradient + z / spread

        bounds = [(-4, 4), (-30, 0), *[(None, None)] * classes]
        return unpacked(minimize(loss_and_gradient, prior, jac=True, bounds=bounds).x)
