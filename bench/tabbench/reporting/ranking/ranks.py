"""The leaderboard's numbers."""

import numpy as np
import pandas as pd

from tabbench.reporting.ranking.matrix import Grid, mean_of_known
from tabbench.stats import elo


def leaderboard_columns(grid: Grid) -> pd.DataFrame:
    """Build the leaderboard's table, best first and indexed by position in the grid."""
    ranks = mean_ranks(grid)
    scored = (~np.isnan(grid.scores)).sum(axis=0)
    summary = pd.DataFrame(
        {
            "rank": places(ranks),
            "model": grid.models,
            "mean_rank": ranks,
            **dict(zip(["elo", "elo_low", "elo_high"], _elo_columns(grid), strict=True)),
            "win_rate": mean_of_known(win_rates(grid), axis=1),
            "improvability": _improvability(grid),
            "datasets": scored,
            "missing": len(grid.datasets) - scored,
            "fit_seconds": mean_seconds(grid, "fit"),
            "predict_seconds": mean_seconds(grid, "predict"),
        }
    )
    titles = [f"{d}/{m.name}" for d, m in zip(grid.datasets, grid.metrics, strict=True)]
    table = summary.join(pd.DataFrame(grid.scores.T, columns=titles))
    return table.sort_values(["rank", "missing", "improvability"], kind="stable")


def win_rates(grid: Grid) -> np.ndarray:
    """(K, K): the share of their common datasets on which the first model beat the second."""
    games = grid.met.sum(axis=0)
    return grid.wins.sum(axis=0) / np.where(games, games, np.nan)


def mean_ranks(grid: Grid) -> pd.Series:
    """Return each model's mean rank: 1 plus the sum of its loss rates against all others.

    On a complete table this is the usual mean rank. Where two models share no dataset, their Elo
    ratings predict the rate, so a rank is always among all models.
    """
    ranked = grid.met.any(axis=(0, 2))
    if not ranked.any():
        ran = ~np.isnan(grid.scores).all(axis=0)
        return pd.Series(np.where(ran & (ran.sum() == 1), 1.0, np.nan))
    field = np.ix_(ranked, ranked)
    rates = win_rates(grid)[field]
    expected = elo.win_chances(elo.fit_elo(grid.wins.sum(axis=0)[field]))
    losses = 1 - np.where(np.isnan(rates), expected, rates)
    ranks = np.full(len(grid.models), np.nan)
    ranks[ranked] = 1 + losses.sum(axis=1) - losses.diagonal()
    return pd.Series(ranks)


def places(ranks: pd.Series) -> pd.Series:
    """Turn mean ranks into places, which ties share: 1, 2, 2, 4."""
    return ranks.round(9).rank(method="min").astype("Int64")


def mean_seconds(grid: Grid, step: str) -> np.ndarray:
    return mean_of_known(grid.mean_of(f"{step}_seconds"), axis=0)


def seconds_to_make(grid: Grid) -> np.ndarray:
    return mean_seconds(grid, "fit") + np.nan_to_num(mean_seconds(grid, "tune"))


def _improvability(grid: Grid) -> np.ndarray:
    """Average 1 - best error / own error over datasets. That is a model's largest gap."""
    largest = np.fmax.reduce(grid.gaps, axis=2).clip(min=0)
    return mean_of_known(np.where(grid.failed, 1, largest), axis=0)


def _elo_columns(grid: Grid) -> np.ndarray:
    columns = np.full((3, len(grid.models)), np.nan)
    rated = grid.met.any(axis=2).sum(axis=0) >= elo.FEWEST_DATASETS
    if rated.sum() > 1:
        wins = grid.wins[np.ix_(grid.met.any(axis=(1, 2)), rated, rated)]
        ratings = elo.fit_elo(wins.sum(axis=0))
        columns[:, rated] = [ratings, *elo.elo_interval(wins, ratings)]
    return columns
