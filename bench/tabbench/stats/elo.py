"""Bradley-Terry strengths on the Elo scale, where 400 points are odds of 10 to 1."""

import numpy as np

FEWEST_DATASETS = 5
_POINTS_PER_LOGIT = 400 / np.log(10)
_MEAN = 1000
_RESAMPLES = 1000
_CELLS_AT_ONCE = 2**15  # solve small matrices in batches that still fit the cache


def fit_elo(
    wins: np.ndarray, virtual_ties: float = 1, start: np.ndarray | None = None
) -> np.ndarray:
    """The most likely ratings, given how often each model (row) beat each other (column).

    One virtual tie for each pair keeps the rating finite for a model that never wins. `wins` is (K,
    K), or a stack of such matrices.
    """
    count = wins.shape[-1]
    wins = wins + virtual_ties / 2 * (1 - np.eye(count))
    games = wins + wins.swapaxes(-1, -2)
    ratings = np.full(count, float(_MEAN)) if start is None else start
    for _ in range(100):  # Newton's method, which needs about five steps
        chances = win_chances(ratings)
        spread = games * chances * chances.swapaxes(-1, -2)
        # Adding 1 everywhere pins the mean, which the likelihood leaves free.
        curvature = np.eye(count) * spread.sum(axis=-1, keepdims=True) - spread + 1
        slope = (wins - games * chances).sum(axis=-1, keepdims=True)
        step = np.linalg.solve(curvature, slope)[..., 0]
        largest = np.abs(step).max(axis=-1, keepdims=True)
        ratings = ratings + _POINTS_PER_LOGIT * step / np.maximum(1, largest)
        if largest.max() < 1e-3:  # the next step would be about the square of this one
            break
    return ratings


def win_chances(ratings: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp((ratings[..., None, :] - ratings[..., None]) / _POINTS_PER_LOGIT))


def elo_interval(wins: np.ndarray, ratings: np.ndarray) -> np.ndarray:
    """(2, K): the 95% interval from resampling the datasets of `wins`, which is (D, K, K)."""
    count = len(wins)
    resamples = _RESAMPLES if len(ratings) <= 100 else _RESAMPLES // 5
    draws = np.random.RandomState(0).multinomial(count, np.full(count, 1 / count), resamples)
    n_stacks = min(resamples, 1 + resamples * wins[0].size // _CELLS_AT_ONCE)
    stacks = np.array_split(draws.astype(float), n_stacks)
    samples = [fit_elo(np.tensordot(some, wins, 1), start=ratings) for some in stacks]
    return np.quantile(np.concatenate(samples), [0.025, 0.975], axis=0)
