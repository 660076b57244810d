"""Bradley-Terry strengths on the Elo scale, where 400 points are odds of 10 to 1."""

import numpy as np

FEWEST_DATASETS = 5
_POINTS_PER_LOGIT = 400 / np.log(10)
_MEAN = 1000
_RESAMPLES = 1000


def fit_elo(
    wins: np.ndarray, virtual_ties: float = 1, start: np.ndarray | None = None
) -> np.ndarray:
    """The most likely ratings, given how often each model (row) beat each other (column).

    A virtual tie between every two models keeps the rating of one that never wins finite.
    """
    count = len(wins)
    wins = wins + virtual_ties / 2 * (1 - np.eye(count))
    games = wins + wins.T
    ratings = np.full(count, float(_MEAN)) if start is None else start
    for _ in range(100):  # Newton's method, which needs about five steps
        chances = win_chances(ratings)
        spread = games * chances * chances.T
        # Adding 1 everywhere pins the mean, which the likelihood leaves free.
        curvature = np.diag(spread.sum(axis=1)) - spread + 1
        step = np.linalg.solve(curvature, (wins - games * chances).sum(axis=1))
        largest = np.abs(step).max()
        ratings = ratings + _POINTS_PER_LOGIT * step / max(1, largest)
        if largest < 1e-3:  # the next step would be about the square of this one
            break
    return ratings


def win_chances(ratings: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp((ratings - ratings[:, None]) / _POINTS_PER_LOGIT))


def elo_interval(wins: np.ndarray, ratings: np.ndarray) -> np.ndarray:
    """(2, K): the 95% interval from resampling the datasets of `wins`, which is (D, K, K)."""
    count = len(wins)
    resamples = _RESAMPLES if len(ratings) <= 100 else _RESAMPLES // 5
    draws = np.random.RandomState(0).multinomial(count, np.full(count, 1 / count), resamples)
    samples = [fit_elo(np.tensordot(draw, wins, 1), start=ratings) for draw in draws.astype(float)]
    return np.quantile(samples, [0.025, 0.975], axis=0)
