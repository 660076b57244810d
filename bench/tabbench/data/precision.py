"""Keeping distinct numbers distinct in float32, where 20240303 and 20240304 are equal.

Scaling already does this, because it subtracts a centre. This module does it for unscaled columns
and for the target, but only where digits would be lost. Other values stay as they are, bit for bit.
"""

import numpy as np

from tabbench.data.scaling import LARGEST, Arrays

_EXACT_UP_TO = 2**24
# The share of values that may merge: among many measurements a few always do, harmlessly.
_CHANCE_MERGES = 0.05
_SMALLEST_SPAN = 1e-5  # scikit-learn's trees treat values within 1e-7 as equal
_MOST_SPREADS_FROM_ZERO = 10_000


def fit_separation(x: np.ndarray) -> Arrays:
    """Find an offset for each column that loses digits, or its values to rank if none helps."""
    fitted = {}
    for position, column in enumerate(x.T):
        distinct = np.unique(column[~np.isnan(column)])
        if len(distinct) < 2 or not _loses_digits(distinct):
            continue
        middle = distinct[len(distinct) // 2]
        if _is_tiny(distinct) or _merges(distinct - middle).any():
            fitted[f"ranked/{position}"] = distinct
        else:
            fitted[f"offset/{position}"] = np.array([middle])
    return fitted


def separate(x: np.ndarray, fitted: Arrays) -> None:
    """Subtract the offsets, or put ranks in place of values. Both keep the order."""
    for key, values in fitted.items():
        how, _, position = key.partition("/")
        if how == "offset":
            x[:, int(position)] -= values[0]
        elif how == "ranked":
            ranks = np.arange(len(values)) - len(values) // 2
            x[:, int(position)] = np.interp(x[:, int(position)], values, ranks)


def target_offset(y: np.ndarray) -> float:
    """What to subtract from a target whose values lie close together, far from zero."""
    lower, middle, upper = np.quantile(y, [0.05, 0.5, 0.95])
    spread = (upper - lower) or np.ptp(y)
    return float(middle) if abs(middle) > _MOST_SPREADS_FROM_ZERO * spread > 0 else 0.0


def _loses_digits(distinct: np.ndarray) -> bool:
    merges, sizes = _merges(distinct), np.abs(distinct[1:])
    is_rounding = np.diff(distinct) < 1e-14 * sizes  # such as 0.1 + 0.2 beside 0.3
    are_many = np.count_nonzero(merges & ~is_rounding) > _CHANCE_MERGES * len(distinct)
    return bool(are_many or (merges & (sizes >= _EXACT_UP_TO)).any() or _is_tiny(distinct))


def _merges(distinct: np.ndarray) -> np.ndarray:
    """Return whether each value after the first equals the one before it in float32."""
    return np.diff(distinct.clip(-LARGEST, LARGEST).astype(np.float32)) == 0


def _is_tiny(distinct: np.ndarray) -> bool:
    return bool(distinct[-1] - distinct[0] < _SMALLEST_SPAN)
