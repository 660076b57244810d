"""`data.scaling` as graph nodes."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.polynomial import Polynomial
from scipy import special

from tabbench.data.scaling import LARGEST, LEAST_RANK, Arrays
from tabbench.export.features import starts_of
from tabbench.export.graph import Value

# Rising knots, and the function's limits at each: from the left, and from the right.
Curve = tuple[np.ndarray, np.ndarray, np.ndarray]

_DEGREE = 14
_LEAST_POWER = 1e-7


def scaled(x: Value, fitted: Arrays) -> Value:
    if "lowest" in fitted:
        x = x.clip(fitted["lowest"], fitted["highest"])
    if "quantiles" in fitted:
        ranks = interpolated(x, [_ranks_of(edges) for edges in fitted["quantiles"].T])
        x = _normal_quantile(ranks.clip(LEAST_RANK, 1 - LEAST_RANK))
    if "centre" in fitted:
        x = (x - fitted["centre"]) / fitted["spread"]
    if "lambdas" in fitted:
        x = (_yeo_johnson(x, fitted["lambdas"]) - fitted["mean"]) / fitted["std"]
    return x.clip(-LARGEST, LARGEST)


def interpolated(x: Value, curves: Sequence[Curve]) -> Value:
    """Each column on its curve, which is flat beyond its ends, and halfway up a step at a knot."""
    size = 2 ** max(len(knots) for knots, _, _ in curves).bit_length()
    tables = [_segments(*curve, size) for curve in curves]
    knots, at_knot, after, slope = np.concatenate(tables).T
    place = x.graph.constant(starts_of(tables), np.int64)
    while size := size // 2:  # a binary search for the last knot that is not above the value
        further = place + size
        place = place.unless(x >= further.looked_up_in(knots), further)
    distance = x - place.looked_up_in(knots)
    on_line = place.looked_up_in(after) + distance * place.looked_up_in(slope)
    return on_line.unless(distance.equals(0), place.looked_up_in(at_knot))


def _segments(knots: np.ndarray, before: np.ndarray, after: np.ndarray, size: int) -> np.ndarray:
    """A row for the stretch from each knot on. The first is for values below all of them."""
    slopes = np.append((before[1:] - after[:-1]) / np.diff(knots), 0)
    table = np.full((size, 4), np.inf)
    table[0] = knots[0], before[0], before[0], 0
    table[1 : len(knots) + 1] = np.column_stack([knots, (before + after) / 2, after, slopes])
    return table


def _ranks_of(edges: np.ndarray) -> Curve:
    knots, first, counts = np.unique(edges, return_index=True, return_counts=True)
    levels = np.linspace(0, 1, len(edges))
    return knots, levels[first], levels[first + counts - 1]


def _normal_quantile(ranks: Value) -> Value:
    is_upper = ranks > 0.5
    depth = (-2 * ranks.unless(is_upper, 1 - ranks).log()).apply("Sqrt")
    polynomial = _tail_polynomial()
    shift, factor = polynomial.mapparms()
    x, (*others, highest) = depth * factor + shift, polynomial.coef
    lower = x.alike(highest)
    for coefficient in reversed(others):
        lower = lower * x + coefficient
    return lower.unless(is_upper, 0 - lower)


@cache
def _tail_polynomial() -> Polynomial:
    """The normal quantile of p below a half, which is smooth in the root of −2 log p."""
    depths = np.linspace(np.sqrt(-2 * np.log(0.5)), np.sqrt(-2 * np.log(LEAST_RANK)), 2000)
    return Polynomial.fit(depths, special.ndtri(np.exp(-(depths**2) / 2)), _DEGREE)


def _yeo_johnson(x: Value, lambdas: np.ndarray) -> Value:
    def usable(powers: np.ndarray) -> np.ndarray:
        return np.where(abs(powers) < _LEAST_POWER, _LEAST_POWER, powers)

    power = x.alike(usable(lambdas)).unless(x < 0, usable(2 - lambdas))
    size = ((power * (abs(x) + 1).log()).exp() - 1) / power
    return size.unless(x < 0, 0 - size)
