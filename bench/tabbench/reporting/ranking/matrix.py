"""Scores as arrays of datasets by models, and comparisons of each pair of models."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from tabbench.reporting.scores.table import OUT_OF_FOLD
from tabbench.stats.metrics import METRICS, Metric

OUTDATED = "(outdated)"
# Means of equal scores can differ in their last digits.
_SAME = 1e-10


class Grid:
    """Arrays made from score rows with one metric per dataset, for D datasets and K models."""

    def __init__(self, rows: pd.DataFrame, metrics: Mapping[str, Metric] = METRICS) -> None:
        self.rows = rows
        self.datasets: list[str] = sorted(rows["dataset"].unique(), key=_alphabetical)
        self.models: list[str] = sorted(rows["model"].unique(), key=_alphabetical)
        names = rows.groupby("dataset")["metric"].first()
        self.metrics = [metrics[name] for name in names[self.datasets]]
        failures = rows.assign(failed=(rows["status"] == "failed").astype(float))
        self.failed = self.mean_of("failed", failures) > 0

    def mean_of(self, column: str, rows: pd.DataFrame | None = None) -> np.ndarray:
        """(D, K): the mean over seeds, then over folds."""
        by_fold = (self.rows if rows is None else rows).groupby(["dataset", "model", "fold"])
        means = by_fold[column].mean().groupby(["dataset", "model"]).mean().unstack()
        return means.reindex(index=self.datasets, columns=self.models).to_numpy(float)

    @property
    def scored_on(self) -> str:
        """The kind of rows that were scored: `test` or `out-of-fold`. `select` never keeps both."""
        return "out-of-fold" if any(OUT_OF_FOLD in name for name in self.datasets) else "test"

    @cached_property
    def scores(self) -> np.ndarray:
        """(D, K), NaN where a model failed or did not run."""
        return np.where(self.failed, np.nan, self.mean_of("value"))

    @cached_property
    def deviations(self) -> np.ndarray:
        """(D, K): the standard deviation over folds or, on a single fold, over seeds."""
        cell = ["dataset", "model"]
        over_folds = self.rows.groupby([*cell, "fold"])["value"].mean().groupby(cell).std()
        spread = over_folds.fillna(self.rows.groupby(cell)["value"].std()).unstack()
        return spread.reindex(index=self.datasets, columns=self.models).to_numpy(float)

    @cached_property
    def fold_scores(self) -> list[np.ndarray]:
        """Each dataset's scores as (folds, K). A score without a fold is used for every fold."""
        means = self.rows.groupby(["dataset", "fold", "model"])["value"].mean().unstack()
        table = means.reindex(columns=self.models).to_numpy(float)
        unnamed = means.index.get_level_values("fold") == ""
        positions = means.groupby("dataset").indices
        blocks = []
        for dataset in self.datasets:
            block, overall = table[positions[dataset]], unnamed[positions[dataset]]
            if overall.any() and not overall.all():
                block = np.where(np.isnan(block), block[overall], block)[~overall]
            blocks.append(block[~np.isnan(block).all(axis=1)])
        return blocks

    @cached_property
    def partial(self) -> np.ndarray:
        """(D, K): where a model did not fail, but lacks the dataset or some of its folds."""
        lacks_folds = np.array([np.isnan(block).any(axis=0) for block in self.fold_scores])
        return (lacks_folds | np.isnan(self.scores)) & ~self.failed

    @cached_property
    def outdated(self) -> np.ndarray:
        """(K,): whether the model's code has changed since some of these runs."""
        return pd.Index(self.models).isin(self.rows["model"][self.rows["outdated"] != ""])

    @cached_property
    def methods(self) -> list[str]:
        """Each model's label without its regime, but with any source prefix and outdated mark."""
        known = self.rows.groupby("model")[["given_model", "method"]].max().loc[self.models]
        return [
            (name.partition(given)[0] + method if method else name)
            + (f" {OUTDATED}" if is_old else "")
            for (name, given, method), is_old in zip(known.itertuples(), self.outdated, strict=True)
        ]

    @cached_property
    def gaps(self) -> np.ndarray:
        """(D, K, K): (own error - other's error) / the larger, on the folds that the two share.

        Gaps run from -1 to 1, whatever the metric's unit. They are positive where the first model
        is worse, 1 where it failed, and NaN where the two share no fold.
        """
        gaps = np.array([self._gaps_on(dataset) for dataset in range(len(self.datasets))])
        gaps[:, np.eye(len(self.models), dtype=bool)] = np.nan
        return gaps

    def _gaps_on(self, dataset: int) -> np.ndarray:
        block, failed = self.fold_scores[dataset], self.failed[dataset]
        ran = ~np.isnan(block)
        errors = np.where(ran, self.metrics[dataset].error(block), 0)
        # A score may beat the `best` of a user's metric.
        errors = (errors - errors.min(initial=0)) * ran
        own = errors.T @ ran  # sums serve as means: a pair covers the same folds
        larger = np.maximum(own, own.T)
        gaps = (own - own.T) / np.where(larger > 0, larger, 1)
        gaps[np.abs(gaps) < _SAME] = 0
        gaps[~(ran.T @ ran)] = np.nan
        present = ran.any(axis=0) | failed
        forfeits = np.outer(present, present) & (failed[:, None] | failed)
        return np.where(forfeits, failed[:, None].astype(float) - failed, gaps)

    @cached_property
    def met(self) -> np.ndarray:
        """(D, K, K): whether two models can be compared on a dataset."""
        return ~np.isnan(self.gaps)

    @cached_property
    def wins(self) -> np.ndarray:
        """(D, K, K): 1 where the first model beat the second, 0.5 for a tie, otherwise 0."""
        return (self.gaps < 0) + 0.5 * (self.gaps == 0)

    @cached_property
    def unbeaten(self) -> np.ndarray:
        """(D, K): where a model has a score and rivals, and no rival scores better."""
        return ~(self.gaps > 0).any(axis=2) & self.met.any(axis=2) & ~np.isnan(self.scores)


def mean_of_known(values: np.ndarray, axis: int) -> np.ndarray:
    """Like `np.nanmean`, but without a warning where all values are NaN."""
    return np.ma.masked_invalid(values).mean(axis=axis).filled(np.nan)


def _alphabetical(name: str) -> tuple[str, str]:
    return name.casefold(), name
