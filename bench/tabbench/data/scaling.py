"""Imputation and scaling of numeric columns.

scikit-learn does the fitting. Only the fitted arrays are kept, and applied here, so that a
saved model outlives a scikit-learn upgrade.
"""

import numpy as np
from scipy import special
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import (
    MinMaxScaler,
    PowerTransformer,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
)

Arrays = dict[str, np.ndarray]

# Far beyond any real value, yet finite in float32.
_LARGEST = 1e30


def fit_imputation(x: np.ndarray, strategy: str) -> Arrays:
    if strategy == "none" or not x.size:
        return {}
    return {"fill": SimpleImputer(strategy=strategy, keep_empty_features=True).fit(x).statistics_}


def impute(x: np.ndarray, fitted: Arrays) -> np.ndarray:
    return np.where(np.isnan(x), fitted["fill"], x) if "fill" in fitted else x


def fit_scaling(x: np.ndarray, kind: str) -> Arrays:
    if kind == "none" or not x.size:
        return {}
    if kind == "quantile":
        return {"quantiles": _fit_quantiles(x)}
    if kind == "power":
        # Standardised first: Yeo-Johnson overflows on columns far from zero, such as years.
        standard = fit_scaling(x, "standard")
        lambdas = PowerTransformer(standardize=False).fit(scale(x, standard)).lambdas_
        after = StandardScaler().fit(_yeo_johnson(scale(x, standard), lambdas))
        return standard | {"lambdas": lambdas, "mean": after.mean_, "std": after.scale_}
    if kind == "robust":
        robust = RobustScaler().fit(x)
        return {"centre": robust.center_, "spread": robust.scale_}
    if kind == "minmax":
        minmax = MinMaxScaler().fit(x)
        return {"centre": minmax.data_min_, "spread": 1 / minmax.scale_}
    scaler = StandardScaler().fit(x)
    return {"centre": scaler.mean_, "spread": scaler.scale_}


def scale(x: np.ndarray, fitted: Arrays) -> np.ndarray:
    if "quantiles" in fitted:
        x = _to_normal(x, fitted["quantiles"])
    if "centre" in fitted:
        x = (x - fitted["centre"]) / fitted["spread"]
    if "lambdas" in fitted:
        x = (_yeo_johnson(x, fitted["lambdas"]) - fitted["mean"]) / fitted["std"]
    return x.clip(-_LARGEST, _LARGEST)


def _fit_quantiles(x: np.ndarray) -> np.ndarray:
    # The jitter sends a much repeated value to the middle of its ranks, not to an extreme.
    # It is sized by the smallest step in each column, so it never reorders distinct values.
    steps = np.diff(np.sort(x, axis=0), axis=0)
    smallest = np.min(steps, axis=0, where=steps > 0, initial=np.inf)
    width = 1e-3 * np.where(np.isfinite(smallest), smallest, 1)
    jittered = x + width * np.random.RandomState(0).standard_normal(x.shape)
    count = min(max(len(x) // 30, 10), 1000, len(x))
    transformer = QuantileTransformer(n_quantiles=count, subsample=200_000, random_state=0)
    return transformer.fit(jittered).quantiles_


def _to_normal(x: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    levels = np.linspace(0, 1, len(quantiles))
    ranks = [
        np.interp(column, edges, levels) for column, edges in zip(x.T, quantiles.T, strict=True)
    ]
    return special.ndtri(np.column_stack(ranks).clip(1e-7, 1 - 1e-7))


def _yeo_johnson(x: np.ndarray, lambdas: np.ndarray) -> np.ndarray:
    return np.sign(x) * special.boxcox1p(np.abs(x), np.where(x >= 0, lambdas, 2 - lambdas))
