"""What changed between two sets of scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from tabbench.errors import InputError
from tabbench.reporting.ranking.evidence import fold_size_ratio
from tabbench.reporting.ranking.matrix import Grid
from tabbench.reporting.ranking.ranks import mean_ranks, places
from tabbench.reporting.scores.names import named_as_in
from tabbench.reporting.scores.outdated import with_outdated_marked
from tabbench.reporting.scores.selection import Selection, passes_filters, select, with_one_metric
from tabbench.reporting.scores.table import ROUNDING, Scores
from tabbench.reporting.scores.versions import versions_to_compare
from tabbench.stats import significance
from tabbench.stats.metrics import Metric
from tabbench.wording import listing

SIDES = ("before", "after")
_CELL = ["dataset", "model"]


class Change(StrEnum):
    """The ways in which a score can change, most alarming first."""

    FAILED = "failed"
    LOST = "lost"
    WORSE = "worse"
    BETTER = "better"
    FIXED = "fixed"
    NEW = "new"
    NOISE = "within noise"
    SAME = "same"


@dataclass(frozen=True)
class Comparison:
    """What changed: `cells` has a row per common dataset and model, `ranks` one per model."""

    cells: pd.DataFrame
    ranks: pd.DataFrame
    notes: list[str]

    def regressions(self, tolerance: float) -> pd.DataFrame:
        """Return the scores that vanished, or worsened beyond noise and the share `tolerance`."""
        cells = self.cells
        large = cells["difference"].abs() > (tolerance + 1e-12) * cells["before"].abs()
        # A failure without an earlier score may be old: leaderboard files leave failures blank.
        vanished = cells["change"].isin([Change.FAILED, Change.LOST]) & cells["before"].notna()
        return cells[vanished | ((cells["change"] == Change.WORSE) & large)]


def compare_scores(before: Scores, after: Scores, selection: Selection) -> Comparison:
    unfiltered = Selection(selection.metrics, own=selection.own)
    marked = (with_outdated_marked(side, selection.config_dirs) for side in (before, after))
    sides = [select(side, unfiltered) for side in versions_to_compare(*marked)]
    old, new = (side.rows.assign(source=name) for side, name in zip(sides, SIDES, strict=True))
    rows = pd.concat([old, named_as_in(old, new)], ignore_index=True)
    rows, membership = _common_names(rows[passes_filters(rows, selection)])
    rows, mismatches = _on_same_rows(rows)
    if rows.empty:
        reasons = [*membership, *mismatches]
        raise InputError(" ".join(["The two have no model and dataset in common.", *reasons]))
    metrics = sides[0].metrics | sides[1].metrics
    scores = with_one_metric(Scores(rows, metrics=metrics), selection.metric_names)
    rows, dropped_folds = _on_common_folds(scores.rows)
    cells = _cells(rows, metrics)
    notes = [*sides[0].notes, *sides[1].notes, *membership, *mismatches, *scores.notes]
    return Comparison(
        cells, _ranks(rows, cells, metrics), list(dict.fromkeys([*notes, *dropped_folds]))
    )


def _common_names(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    keep, notes = pd.Series(True, index=rows.index), []
    for column in ("model", "dataset"):
        old, new = (set(rows[column][rows["source"] == side].unique()) for side in SIDES)
        for verb, names in (("added", new - old), ("gone", old - new)):
            if names:
                notes.append(f"{column.title()}s {verb}: {listing(sorted(names), 20)}.")
        keep &= rows[column].isin(old & new)
    return rows[keep], notes


def _on_same_rows(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    known = rows[rows["data_fingerprint"] != ""]
    data = known.groupby("dataset")["data_fingerprint"].nunique()
    splits = known.groupby(["dataset", "fold"])["split_fingerprint"].nunique()
    differing = sorted({*data.index[data > 1], *(name for name, _ in splits.index[splits > 1])})
    notes = [f"Not compared, since their data or splits differ: {listing(differing, 20)}."]
    return rows[~rows["dataset"].isin(differing)], notes if differing else []


def _on_common_folds(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Keep the folds that both sides have, and all failures, where both sides name folds."""
    named = rows[rows["fold"] != ""]
    foldwise = named.groupby(_CELL)["source"].transform("nunique") == len(SIDES)
    shared = named.groupby([*_CELL, "fold"])["source"].transform("nunique") == len(SIDES)
    lone = named[foldwise & ~shared & (named["status"] != "failed")]
    notes = [f"Folds that only one side has are left out on {listing(lone['dataset'])}."]
    if len(lone) == len(rows):
        raise InputError("The two have no fold in common.")
    return rows.drop(lone.index), notes if len(lone) else []


def _cells(rows: pd.DataFrame, metrics: Mapping[str, Metric]) -> pd.DataFrame:
    done = rows[rows["value"].notna()]
    by_fold = done.groupby(["source", *_CELL, "fold"])["value"].mean()
    means = by_fold.groupby(["source", *_CELL]).mean().to_dict()
    failed = set(map(tuple, rows[rows["status"] == "failed"][["source", *_CELL]].to_numpy()))
    repeats = done[done.duplicated(["source", *_CELL], keep=False)].groupby(_CELL)
    repeated = repeats.indices
    records = []
    for cell, name in rows.groupby(_CELL)["metric"].first().items():
        failures = [(side, *cell) in failed for side in SIDES]
        old, new = np.where(failures, np.nan, [means.get((side, *cell), np.nan) for side in SIDES])
        change = _change(metrics[name], old, new, failures)
        p_value = np.nan
        if change in (Change.WORSE, Change.BETTER) and cell in repeated:
            p_value = _p_value(repeats.get_group(cell))
            change = Change.NOISE if p_value >= significance.ALPHA else change
        records.append((*cell, name, old, new, new - old, p_value, change.value))
    columns = [*_CELL, "metric", *SIDES, "difference", "p_value", "change"]
    return pd.DataFrame(records, columns=columns)


def _change(metric: Metric, old: float, new: float, failures: Sequence[bool]) -> Change:
    if failures[1]:
        return Change.SAME if failures[0] else Change.FAILED
    if np.isnan(new):
        return Change.SAME if np.isnan(old) else Change.LOST
    if np.isnan(old):
        return Change.FIXED if failures[0] else Change.NEW
    if abs(new - old) <= ROUNDING * abs(old):
        return Change.SAME
    return Change.BETTER if metric.error(new) < metric.error(old) else Change.WORSE


def _p_value(runs: pd.DataFrame) -> float:
    """Test a change: paired over folds if there are several, or else between sets of seeds."""
    folds = runs.pivot_table("value", "fold", "source").reindex(columns=list(SIDES)).dropna()
    if len(folds) > 1:
        differences = (folds["after"] - folds["before"]).to_numpy()
        return significance.corrected_t_test(differences, fold_size_ratio(runs, len(folds)))
    old, new = (runs["value"][runs["source"] == side].to_numpy() for side in SIDES)
    if min(len(old), len(new)) < 2 or runs.groupby("source")["fold"].nunique().max() > 1:
        return np.nan
    return significance.welch_test(old, new)


def _ranks(rows: pd.DataFrame, cells: pd.DataFrame, metrics: Mapping[str, Metric]) -> pd.DataFrame:
    """Rank each side's models, on the datasets where both sides have that model."""
    rows = rows[rows["status"] != "unsupported"]
    rows = rows[rows.groupby(_CELL)["source"].transform("nunique") == len(SIDES)]
    # Use the earlier value of an unchanged score on both sides, so that rounding moves no rank.
    same = rows.join(cells.set_index(_CELL)["change"], on=_CELL)["change"] == Change.SAME
    was = rows["source"] == "before"
    ranks = pd.DataFrame()
    for side, part in zip(SIDES, (rows[was], rows[was == same]), strict=True):
        grid = Grid(part, metrics) if len(part) else None
        means = mean_ranks(grid).set_axis(grid.models) if grid else pd.Series(dtype=float)
        ranks[f"rank_{side}"], ranks[f"mean_rank_{side}"] = places(means), means
    return ranks.rename_axis("model").reset_index().sort_values("rank_after", kind="stable")
