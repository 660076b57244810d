"""Testing each model against the best: across datasets, folds or test rows, as scores allow."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from tabbench.errors import InputError, StoreError
from tabbench.fitting.scoring import as_stored
from tabbench.reporting.ranking.matrix import Grid
from tabbench.stats import significance, versus_best
from tabbench.stats.bootstrap import Resampled, resample, time_blocks
from tabbench.stats.significance import ALPHA, holm
from tabbench.stats.versus_best import FEWEST_DATASETS
from tabbench.store.predictions import UNIT_COLUMN, read_predictions, scored_rows, scorer_arrays
from tabbench.wording import counted

_CORRECTED = "corrected for picking the best, at 5%"
_UNITS = {"group": "group", "time": "time block"}


class Standing(StrEnum):
    BEST = "best"
    BASELINE = "baseline"
    WORSE = "worse"
    BETTER = "better"  # beats the best head to head, though it ranks lower overall
    CLOSE = "no clear gap"
    TOO_FEW_DATASETS = "too few datasets"
    TOO_FEW_FOLDS = "too few folds"
    FAILED = "failed"
    UNTESTED = "not tested"


@dataclass(frozen=True)
class Evidence:
    """Each model's test against the best, in the grid's order.

    `intervals` is (K, 2), and bounds the scores if there is only one dataset.
    """

    method: str
    standings: list[Standing]
    p_values: np.ndarray
    intervals: np.ndarray | None = None


def weigh_evidence(grid: Grid, best: int) -> Evidence:
    if len(grid.datasets) > 1:
        return _across_datasets(grid, best)
    if len(grid.fold_scores[0]) > 1:
        return _across_folds(grid, best)
    try:
        return _across_rows(grid, best)
    except InputError as refusal:  # a user's own metric cannot be computed
        unknown, untested = (
            np.full(len(grid.models), np.nan),
            [Standing.UNTESTED] * len(grid.models),
        )
        standings = _standings(grid, best, unknown, unknown, untested)
        return Evidence(f"Not tested. {refusal}", standings, unknown, np.c_[unknown, unknown])


def weigh_against(grid: Grid, baseline: int, usual: Evidence) -> Evidence:
    """Test each model against one that was named beforehand, pair by pair."""
    name, count = grid.models[baseline], len(grid.models)
    p_values, standings, method = np.full(count, np.nan), [Standing.BASELINE] * count, usual.method
    for model in set(range(count)) - {baseline}:
        rows = grid.rows[grid.rows["model"].isin([name, grid.models[model]])]
        pair = Grid(rows, {metric.name: metric for metric in grid.metrics})
        found, other = (
            weigh_evidence(pair, pair.models.index(name)),
            pair.models.index(grid.models[model]),
        )
        p_values[model], standings[model] = found.p_values[other], found.standings[other]
        method = method if np.isnan(p_values[model]) else found.method
    p_values = holm(p_values)
    standings = [
        Standing.CLOSE if p >= ALPHA else s for s, p in zip(standings, p_values, strict=True)
    ]
    method = method.replace(_CORRECTED, f"against {name}, with Holm's correction, at 5%")
    return Evidence(method, standings, p_values, usual.intervals)


def pairs_told_apart(grid: Grid) -> np.ndarray | None:
    """Return (K, K): which pairs differ by Wilcoxon's test. None if datasets are too few."""
    pairs = [pair for pair in combinations(range(len(grid.models)), 2) if grid.met[:, *pair].any()]
    counts = np.array([grid.met[:, *pair].sum() for pair in pairs], dtype=int)
    if not (holm(significance.smallest_wilcoxon_p(counts)) < ALPHA).any():
        return None
    p_values = holm(np.array([significance.wilcoxon(grid.gaps[:, *pair]) for pair in pairs]))
    apart = np.zeros(grid.met.shape[1:], dtype=bool)
    apart[*np.transpose(pairs)] = (p_values < ALPHA) & (_omnibus(grid) < ALPHA)
    return apart | apart.T


def fold_size_ratio(rows: pd.DataFrame, folds: int) -> float:
    """Return test rows per fitted row. Without row counts, assume one cross-validation."""
    ratio = (rows["test_rows"] / rows["fit_rows"]).mean()
    return ratio if np.isfinite(ratio) else 1 / (folds - 1)


def _omnibus(grid: Grid) -> float:
    """Return Friedman's p-value, or -inf for two models, which need no overall test."""
    has_three = grid.met.any(axis=(0, 2)).sum() > 2
    return significance.friedman(grid.wins, grid.met) if has_three else -np.inf


def _across_datasets(grid: Grid, best: int) -> Evidence:
    p_values = versus_best.over_datasets(grid.gaps, best)
    trailing = np.array([significance.signed_ranks(row).sum() for row in grid.gaps[:, :, best].T])
    counts = grid.met[:, :, best].sum(axis=0)
    if np.isnan(p_values).all():
        enough = int(np.log2(max(1, math.comb(len(counts), 2)) / ALPHA)) + 2
        more = f", and up to {enough} with this many models" if enough > FEWEST_DATASETS else ""
        method = f"A test across datasets needs at least {FEWEST_DATASETS} of them{more}."
    else:
        method = f"Wilcoxon signed-rank tests across datasets, {_CORRECTED}."
    otherwise = [Standing.TOO_FEW_DATASETS if count else Standing.UNTESTED for count in counts]
    return Evidence(method, _standings(grid, best, p_values, trailing, otherwise), p_values)


def _across_folds(grid: Grid, best: int) -> Evidence:
    scores = grid.fold_scores[0].copy()
    with_folds = grid.rows["model"][grid.rows["fold"] != ""]
    scores[:, grid.failed[0] | ~pd.Index(grid.models).isin(with_folds)] = np.nan
    ratio = fold_size_ratio(grid.rows, len(scores))
    p_values = versus_best.over_folds(scores, ratio, best)
    intervals = np.full((len(grid.models), 2), np.nan)
    for model, own in enumerate(scores.T):
        if len(known := own[~np.isnan(own)]) > 1:
            intervals[model] = significance.corrected_interval(known, ratio)
    method = f"Nadeau and Bengio's t-test over {len(scores)} folds, {_CORRECTED}."
    otherwise = [Standing.TOO_FEW_FOLDS if met else Standing.UNTESTED for met in grid.met[0, best]]
    standings = _standings(grid, best, p_values, grid.gaps[0, :, best], otherwise)
    return Evidence(method, standings, p_values, grid.metrics[0].within_range(intervals))


def _across_rows(grid: Grid, best: int) -> Evidence:
    count, tables = len(grid.models), _test_predictions(grid)
    p_values, intervals = np.full(count, np.nan), np.full((count, 2), np.nan)
    split = grid.rows["split"].max()
    # All tables have the same rows, so any one of them can give the units.
    units = next((t[UNIT_COLUMN].to_numpy() for _, t in tables if UNIT_COLUMN in t), None)
    if tables and split in _UNITS and units is None:
        method = (
            f"A test on a {split} split needs each row's {split}, which these runs did not store. "
            "One new run on this split will do, such as that of model=dummy with force=true."
        )
    elif not tables or not (drawn := _resampled(grid, tables, units, split)):
        method = "A test on one split needs enough saved predictions in a results folder."
    else:
        p_values = versus_best.over_rows(grid.metrics[0], grid.scores[0], drawn, best)
        intervals = grid.metrics[0].within_range(drawn.intervals())
        over = counted(drawn.units, _UNITS.get(split, f"{grid.scored_on} row"))
        method = f"Paired bootstrap over {over}, {_CORRECTED}."
        if np.isnan(intervals[best]).any():
            method = "A test on one split needs the best model's saved predictions."
    standings = _standings(grid, best, p_values, grid.gaps[0, :, best], [Standing.UNTESTED] * count)
    return Evidence(method, standings, p_values, intervals)


def _test_predictions(grid: Grid) -> list[tuple[int, pd.DataFrame]]:
    """Read each seed's test rows, with its model's index. Unreadable models are skipped."""
    found = []
    stored = grid.rows[(grid.rows["folder"] != "") & grid.rows["value"].notna()]
    for name, runs in stored.groupby("model"):
        if not grid.failed[0, model := grid.models.index(name)]:
            with suppress(StoreError):
                tables = [_test_rows(run) for _, run in runs.iterrows()]
                found += [(model, table) for table in tables]
    return found


def _test_rows(run: pd.Series) -> pd.DataFrame:
    table = scored_rows(read_predictions(Path(run["folder"]))).sort_values("row")
    table.attrs["threshold"] = None if np.isnan(run["threshold"]) else run["threshold"]
    return table


def _resampled(
    grid: Grid, tables: list[tuple[int, pd.DataFrame]], units: np.ndarray | None, split: str
) -> Resampled | None:
    """Score each model on resamples, averaging its seeds. NaN where it has no predictions."""
    owners = [model for model, _ in tables]
    targets, predictions, weights = zip(*(scorer_arrays(t, "test") for _, t in tables), strict=True)
    if units is not None and split == "time":
        units = time_blocks(units)
    positive = grid.rows["positive"][grid.rows["folder"] != ""].max()
    metric = as_stored(grid.metrics[0], tables[0][1], positive or None)
    thresholds = [table.attrs["threshold"] for _, table in tables]
    if not (drawn := resample(metric, targets[0], predictions, units, weights[0], thresholds)):
        return None
    means = pd.DataFrame(drawn.scores).groupby(np.array(owners)).mean()
    return replace(drawn, scores=means.reindex(range(len(grid.models))).to_numpy())


def _standings(
    grid: Grid, best: int, p_values: np.ndarray, trailing: np.ndarray, otherwise: list[Standing]
) -> list[Standing]:
    """Decide each model's standing against the best.

    `trailing` is positive where a model trails. `otherwise` is its standing without a p-value.
    """

    def standing(model: int) -> Standing:
        if grid.failed[:, model].any() and np.isnan(grid.scores[:, model]).all():
            return Standing.FAILED
        if model == best:
            return Standing.BEST
        if np.isnan(p_values[model]):
            return otherwise[model]
        if p_values[model] >= ALPHA:
            return Standing.CLOSE
        return Standing.WORSE if trailing[model] > 0 else Standing.BETTER

    return [standing(model) for model in range(len(grid.models))]
