"""A leaderboard for each group of datasets that share a property."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pandas as pd

from tabbench.reporting.ranking.leaderboard import Leaderboard
from tabbench.reporting.ranking.matrix import Grid

UNKNOWN = "not known"


def _sizes(values: pd.Series, bounds: list[int], noun: str) -> pd.Series:
    names = [f"up to {bound:,} {noun}" for bound in bounds] + [f"over {bounds[-1]:,} {noun}"]
    for place, (low, high) in enumerate(pairwise(bounds), 1):
        names[place] = f"{low + 1:,} to {high:,} {noun}"
    return pd.cut(values, [-1, *bounds, np.inf], labels=names)


def _categories(facts: pd.DataFrame) -> pd.Series:
    names = ["no categories", "some categories", "mostly categories"]
    return pd.cut(facts["categorical_columns"] / facts["columns"], [-1, 0, 0.5, 1], labels=names)


PROPERTIES: dict[str, Callable[[pd.DataFrame], pd.Series]] = {
    "task": lambda facts: facts["task"].replace("", None).astype("category"),
    "rows": lambda facts: _sizes(facts["rows"], [1000, 10_000, 100_000], "rows"),
    "columns": lambda facts: _sizes(facts["columns"], [10, 30, 100], "columns"),
    "categories": _categories,
}


def boards_by(board: Leaderboard, name: str) -> dict[str, Leaderboard]:
    rows = board.grid.rows
    known = rows.assign(rows=rows["fit_rows"] + rows["test_rows"].fillna(0))
    facts = known.groupby("dataset")[["task", "rows", "columns", "categorical_columns"]].max()
    groups = PROPERTIES[name](facts).cat.add_categories(UNKNOWN).fillna(UNKNOWN)
    boards = {}
    for group, datasets in groups.groupby(groups, observed=True).groups.items():
        own, scores = rows[rows["dataset"].isin(datasets)], board.scores
        if own["value"].notna().any():
            scores = scores.revised(scores.rows[scores.rows["dataset"].isin(datasets)])
            against = board.against if board.against in set(own["model"]) else None
            boards[str(group)] = Leaderboard(scores, Grid(own, scores.metrics), against)
    return boards
