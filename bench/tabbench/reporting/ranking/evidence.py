"""Whether each model's distance from the best is more than chance, by the test that fits."""

from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from tabbench.errors import StoreError
from tabbench.reporting.ranking.matrix import Grid
from tabbench.stats import significance
from tabbench.stats.significance import ALPHA, holm
from tabbench.store.predictions import read_predictions, scorer_arrays


class Standing(StrEnum):
    BEST = "best"
    WORSE = "worse"
    BETTER = "better"  # head to head, though it ranks lower against the whole field
    CLOSE = "no clear gap"
    TOO_FEW_DATASETS = "too few datasets"
    TOO_FEW_FOLDS = "too few folds"
    FAILED = "failed"
    UNTESTED = "not tested"


@dataclass(frozen=True)
class Evidence:
    """Per model, in the grid's order. `intervals` is (K, 2), for the score on a lone dataset."""

    method: str
    standings: list[Standing]
    p_values: np.ndarray
    intervals: np.ndarray | None = None


def weigh_evidence(grid: Grid, best: int) -> Evidence:
    if len(grid.datasets) > 1:
        return _across_datasets(grid, best)
    return _across_folds(grid, best) if len(grid.fold_scores[0]) > 1 else _across_rows(grid, best)


def pairs_told_apart(grid: Grid) -> np.ndarray | None:
    """(K, K) from Wilcoxon's test on all pairs, or None if the datasets are too few for that."""
    pairs = [pair for pair in combinations(range(len(grid.models)), 2) if grid.met[:, *pair].any()]
    counts = np.array([grid.met[:, *pair].sum() for pair in pairs], dtype=int)
    if not (holm(significance.smallest_wilcoxon_p(counts)) < ALPHA).any():
        return None
    p_values = holm(np.array([significance.wilcoxon(grid.gaps[:, *pair]) for pair in pairs]))
    apart = np.zeros(grid.met.shape[1:], dtype=bool)
    apart[*np.transpose(pairs)] = (p_values < ALPHA) & (_omnibus(grid) < ALPHA)
    return apart | apart.T


def fold_size_ratio(rows: pd.DataFrame, folds: int) -> float:
    """Where the scores do not count their rows, take the folds for one cross-validation."""
    ratio = (rows["test_rows"] / rows["fit_rows"]).mean()
    return ratio if np.isfinite(ratio) else 1 / (folds - 1)


def _omnibus(grid: Grid) -> float:
    """Friedman's p-value. Two models need no such gate."""
    is_field = grid.met.any(axis=(0, 2)).sum() > 2
    return significance.friedman(grid.wins, grid.met) if is_field else -np.inf


def _across_datasets(grid: Grid, best: int) -> Evidence:
    gaps, counts = grid.gaps[:, :, best].T, grid.met[:, :, best].sum(axis=0)
    untested = np.where(counts, 0, np.nan)
    reachable = holm(significance.smallest_wilcoxon_p(counts) + untested) < ALPHA
    if reachable.any():
        p_values = holm(np.array([significance.wilcoxon(row) for row in gaps]) + untested)
        leanings = np.array([significance.signed_ranks(row).sum() for row in gaps])
        omnibus = _omnibus(grid)
        method = "Wilcoxon signed-rank tests across datasets, with Holm's correction, at 5%."
        if omnibus >= 0:
            method = f"Friedman test ({_p_text(omnibus)}), then {method}"
        p_values = np.where(reachable, np.maximum(p_values, omnibus), np.nan)
    else:
        p_values = leanings = np.full(len(counts), np.nan)
        rivals = max(1, int(np.count_nonzero(counts)))
        needed = int(np.log2(rivals / ALPHA)) + 2
        method = f"With this many models, a test across datasets needs at least {needed} of them."
    otherwise = [Standing.TOO_FEW_DATASETS if count else Standing.UNTESTED for count in counts]
    return Evidence(method, _standings(grid, best, p_values, leanings, otherwise), p_values)


def _across_folds(grid: Grid, best: int) -> Evidence:
    scores = grid.fold_scores[0].copy()
    with_folds = grid.rows["model"][grid.rows["fold"] != ""]
    scores[:, grid.failed[0] | ~pd.Index(grid.models).isin(with_folds)] = np.nan
    ratio = fold_size_ratio(grid.rows, len(scores))
    p_values, intervals = np.full(len(grid.models), np.nan), np.full((len(grid.models), 2), np.nan)
    for model, own in enumerate(scores.T):
        if len(known := own[~np.isnan(own)]) > 1:
            intervals[model] = significance.corrected_interval(known, ratio)
        differences = own - scores[:, best]
        if model != best and len(shared := differences[~np.isnan(differences)]) > 1:
            p_values[model] = significance.corrected_t_test(shared, ratio)
    metric = grid.metrics[0]
    highest = 1 if metric.higher_is_better else np.inf
    lowest = -np.inf if metric.higher_is_better and metric.for_regression else 0
    method = f"Corrected resampled t-test over {len(scores)} folds, with Holm's correction, at 5%."
    otherwise = [Standing.TOO_FEW_FOLDS if met else Standing.UNTESTED for met in grid.met[0, best]]
    standings = _standings(grid, best, holm(p_values), grid.gaps[0, :, best], otherwise)
    return Evidence(method, standings, holm(p_values), intervals.clip(lowest, highest))


def _across_rows(grid: Grid, best: int) -> Evidence:
    samples, count = _resampled_scores(grid)
    p_values, intervals = np.full(len(grid.models), np.nan), np.full((len(grid.models), 2), np.nan)
    for model, own in samples.items():
        intervals[model] = np.quantile(own, [ALPHA / 2, 1 - ALPHA / 2])
        if model != best and best in samples:
            difference = grid.scores[0, model] - grid.scores[0, best]
            error = np.std(own - samples[best], ddof=1)
            p_values[model] = significance.t_test(difference, error, count - 1)
    method = (
        f"Paired bootstrap over {count:,} test rows, with Holm's correction, at 5%."
        if best in samples
        else "A test on one split needs the saved predictions in a results folder."
    )
    otherwise = [Standing.UNTESTED] * len(grid.models)
    standings = _standings(grid, best, holm(p_values), grid.gaps[0, :, best], otherwise)
    return Evidence(method, standings, holm(p_values), intervals)


def _resampled_scores(grid: Grid) -> tuple[dict[int, np.ndarray], int]:
    """For each model with saved predictions, its mean over seeds on each resample; and the rows."""
    owners, predictions, target = [], [], np.empty(0)
    stored = grid.rows[(grid.rows["folder"] != "") & grid.rows["value"].notna()]
    for name, folders in stored.groupby("model")["folder"]:
        if grid.failed[0, model := grid.models.index(name)]:
            continue
        try:
            tables = [read_predictions(Path(folder)).sort_values("row") for folder in folders]
        except StoreError:
            continue  # the model shows as not tested
        for table in tables:
            target, predicted = scorer_arrays(table, "test")
            owners.append(model)
            predictions.append(predicted)
    if len(target) < 2:
        return {}, 0
    samples = significance.bootstrap_scores(grid.metrics[0], target, predictions)
    defined = ~np.isnan(samples).any(axis=0)  # ROC AUC is not, if a resample has one class
    if defined.mean() < 0.5:
        return {}, 0
    samples = samples[:, defined]
    means = {model: samples[np.equal(owners, model)].mean(axis=0) for model in set(owners)}
    return means, len(target)


def _standings(
    grid: Grid, best: int, p_values: np.ndarray, leanings: np.ndarray, otherwise: list[Standing]
) -> list[Standing]:
    """`leanings` are positive where a model trails. `otherwise` says why a p-value is missing."""

    def standing(model: int) -> Standing:
        if grid.failed[:, model].any() and np.isnan(grid.scores[:, model]).all():
            return Standing.FAILED
        if model == best:
            return Standing.BEST
        if np.isnan(p_values[model]):
            return otherwise[model]
        if p_values[model] >= ALPHA:
            return Standing.CLOSE
        return Standing.WORSE if leanings[model] > 0 else Standing.BETTER

    return [standing(model) for model in range(len(grid.models))]


def _p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
