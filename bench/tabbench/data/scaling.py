"""Imputation and scaling of numeric columns.

scikit-learn fits the quantiles and powers, but only the fitted arrays are kept and applied here. A
saved model thus survives an upgrade of scikit-learn, and predicting skips its slow import.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np
from scipy import special

Arrays = dict[str, np.ndarray]

# Far beyond any real value, yet finite in float32.
LARGEST = 1e30
LEAST_RANK = 1e-7
# The quantile and power scalings are fitted on samples of at most this many rows.
_QUANTILE_ROWS = 200_000
_POWER_ROWS = 50_000
_CELLS_AT_ONCE = 4_000_000


def fit_imputation(x: np.ndarray, strategy: str) -> Arrays:
    if strategy == "none" or not x.size:
        return {}
    average = np.nanmean if strategy == "mean" else np.nanmedian
    return _by_columns(lambda part: {"fill": average(part, axis=0)}, x)


def impute(x: np.ndarray, fitted: Arrays) -> None:
    if "fill" in fitted:
        np.copyto(x, fitted["fill"], where=np.isnan(x))


def fit_scaling(x: np.ndarray, kind: str) -> Arrays:
    if kind == "none" or not x.size:
        return {}
    return _by_columns(lambda part: _fit_scaling(part, kind), x)


def _by_columns(fit: Callable[[np.ndarray], Arrays], x: np.ndarray) -> Arrays:
    """Fit a large table a few columns at a time, since each statistic makes copies."""
    count = math.ceil(x.size / _CELLS_AT_ONCE)
    parts = [fit(part) for part in np.array_split(x, max(min(count, x.shape[1] // 2), 1), axis=1)]
    return {key: np.concatenate([part[key] for part in parts], axis=-1) for key in parts[0]}


def _fit_scaling(x: np.ndarray, kind: str) -> Arrays:
    if kind == "quantile":
        return {"quantiles": _fit_quantiles(x)}
    if kind == "power":
        from sklearn.preprocessing import PowerTransformer

        # Standardised first: Yeo-Johnson overflows on columns far from zero, such as years.
        standard = _fit_scaling(x, "standard")
        x = scale(x, standard)
        lambdas = PowerTransformer(standardize=False).fit(_sample(x, _POWER_ROWS)).lambdas_
        after = _fit_scaling(_yeo_johnson(x, lambdas), "standard")
        return standard | {"lambdas": lambdas, "mean": after["centre"], "std": after["spread"]}
    if kind == "robust":
        # scikit-learn leaves a column with equal quartiles unscaled, however large its values.
        low, lower, median, upper, high = np.nanquantile(x, [0, 0.25, 0.5, 0.75, 1], axis=0)
        return _linear(median, np.where(upper > lower, upper - lower, (high - low) / 2))
    if kind == "minmax":
        return _linear(low := np.fmin.reduce(x), np.fmax.reduce(x) - low)
    mean, spread = np.nanmean(x, axis=0), np.nanstd(x, axis=0)
    is_rounding = spread <= len(x) * np.finfo(float).eps * abs(mean)
    return _linear(mean, np.where(is_rounding, 0, spread))


def fit_bounds(x: np.ndarray, overshoot: float | None, own: Mapping[int, float | None]) -> Arrays:
    """Find clipping bounds, so that one extreme value in a new row cannot wreck a prediction.

    Some columns, by position, may have their `own` overshoot.
    """
    if overshoot is None or not x.size:
        return {}
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    shares = [overshoot if own.get(n) is None else own[n] for n in range(len(low))]
    margin = np.array(shares) * (high - low)
    return {"lowest": low - margin, "highest": high + margin}


def scale(x: np.ndarray, fitted: Arrays) -> np.ndarray:
    if "lowest" in fitted:
        x = x.clip(fitted["lowest"], fitted["highest"])
    if "quantiles" in fitted:
        x = _to_normal(x, fitted["quantiles"])
    if "centre" in fitted:
        x = (x - fitted["centre"]) / fitted["spread"]
    if "lambdas" in fitted:
        x = (_yeo_johnson(x, fitted["lambdas"]) - fitted["mean"]) / fitted["std"]
    return x.clip(-LARGEST, LARGEST)


def _linear(centre: np.ndarray, spread: np.ndarray) -> Arrays:
    return {"centre": centre, "spread": np.where(spread > 0, spread, 1)}


def _sample(x: np.ndarray, size: int) -> np.ndarray:
    if len(x) <= size:
        return x
    # Add each column's extremes, so that a sparse column does not look constant.
    sample = x[np.random.RandomState(0).permutation(len(x))[:size]]
    return np.vstack([sample, np.nanmin(x, axis=0), np.nanmax(x, axis=0)])


def _fit_quantiles(x: np.ndarray) -> np.ndarray:
    from sklearn.preprocessing import QuantileTransformer

    count = min(max(len(x) // 30, 10), 1000, len(x))
    transformer = QuantileTransformer(n_quantiles=count, subsample=None)
    return transformer.fit(_sample(x, _QUANTILE_ROWS)).quantiles_


def _to_normal(x: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Map each column to a normal distribution by its quantiles.

    A repeated value gets the middle of its ranks. scikit-learn does the same except at the two
    ends, where it sends all the zeros of a mostly zero column to −5.2.
    """
    levels = np.linspace(0, 1, len(quantiles))
    ranks = np.empty_like(x)
    for column, edges, out in zip(x.T, quantiles.T, ranks.T, strict=True):
        out[:] = np.interp(column, edges, levels) + 1
        out -= np.interp(-column, -edges[::-1], levels)
    return special.ndtri((ranks / 2).clip(LEAST_RANK, 1 - LEAST_RANK))


def _yeo_johnson(x: np.ndarray, lambdas: np.ndarray) -> np.ndarray:
    return np.sign(x) * special.boxcox1p(np.abs(x), np.where(x >= 0, lambdas, 2 - lambdas))
