"""Building a leaderboard from results folders and CSV files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from tabbench.errors import InputError
from tabbench.fitting.own_metrics import OwnMetrics
from tabbench.reporting.ranking.caveats import caveats
from tabbench.reporting.ranking.evidence import Evidence, weigh_against, weigh_evidence
from tabbench.reporting.ranking.matrix import Grid
from tabbench.reporting.ranking.ranks import leaderboard_columns
from tabbench.reporting.ranking.verdict import ranked_by, verdict, verdict_against
from tabbench.reporting.scores.outdated import with_outdated_marked, without_outdated
from tabbench.reporting.scores.selection import Selection, select, with_one_metric
from tabbench.reporting.scores.sources import read_sources
from tabbench.reporting.scores.table import Scores, StoredRun
from tabbench.store.runs import MODEL_FOLDER
from tabbench.wording import counted, listing, names_matching

Words = str | Sequence[str] | None


@dataclass(frozen=True)
class Leaderboard:
    """Ranked models. `scores` has all metrics of the runs, and `grid` the ones that rank them."""

    scores: Scores
    grid: Grid
    against: str | None = None  # the model to test the others against, in place of the best

    @cached_property
    def table(self) -> pd.DataFrame:
        return leaderboard_columns(self.grid)

    @cached_property
    def order(self) -> list[int]:
        """The models' positions in the grid, best first."""
        return self.table.index.tolist()

    @cached_property
    def evidence(self) -> Evidence:
        usual = weigh_evidence(self.grid, self.order[0])
        if self.against is None:
            return usual
        return weigh_against(self.grid, self.grid.models.index(self.against), usual)

    @cached_property
    def verdict(self) -> str:
        if self.against:
            return verdict_against(self.against, self.table, self.evidence)
        return verdict(self.grid, self.table, self.evidence)

    @property
    def method(self) -> str:
        metrics = ranked_by(self.grid)
        return f"{metrics} {self.evidence.method}" if self.grid.met.any() else metrics

    @cached_property
    def runs(self) -> list[StoredRun]:
        return self.scores.stored_runs()

    @cached_property
    def notes(self) -> list[str]:
        return [*self.scores.notes, *caveats(self.grid, self.runs)]

    def for_csv(self) -> pd.DataFrame:
        """Return the table with each model's standing, its p-value and whether it is outdated."""
        standings = [self.evidence.standings[model].value for model in self.order]
        return self.table.assign(
            vs_best=standings,
            p_value=self.evidence.p_values[self.order],
            outdated=self.grid.outdated[self.order],
        )

    def winning_runs(self) -> list[StoredRun]:
        """Choose one of the winner's runs on each dataset, without looking at test scores."""
        winner = self.table.iloc[0]
        if pd.isna(winner["rank"]):
            return []
        runs = [r for r in self.runs if r.model == winner["model"] and r.result.status == "done"]
        chosen: dict[str, StoredRun] = {}
        for run in sorted(runs, key=_preference):
            chosen.setdefault(run.dataset, run)
        return [chosen[dataset] for dataset in self.grid.datasets if dataset in chosen]


def build_leaderboard(scores: Scores, selection: Selection) -> Leaderboard:
    scores = with_outdated_marked(scores, selection.config_dirs)
    selected = select(without_outdated(scores) if selection.current_only else scores, selection)
    ranked = with_one_metric(selected, selection.metric_names)
    if ranked.rows["value"].isna().all():
        raise InputError("No run has a score to rank. `tabbench status` shows what went wrong.")
    if selection.complete_only:
        ranked = _on_complete_datasets(ranked)
    grid = Grid(ranked.rows, ranked.metrics)
    shown = ranked.revised(selected.rows[selected.rows["dataset"].isin(grid.datasets)])
    return Leaderboard(shown, grid, _baseline(selection.against, grid.models))


def leaderboard_table(
    *sources: str | Path,
    metric: Words = None,
    models: Words = None,
    datasets: Words = None,
    tasks: Words = None,
    complete_only: bool = False,
    assume_same_splits: bool = False,
    current_only: bool = False,
    trust: Words = None,
    config_dir: str | Path | Sequence[str | Path] = (),
    datasets_of: Words = None,
    against: str | None = None,
) -> pd.DataFrame:
    """Rank the models in results folders and CSV files, as `tabbench leaderboard --csv` does.

    The frame's `attrs` hold the `verdict` in a sentence, and `notes` on absent runs and the like.
    `config_dir` has your own models and metrics, and `trust` lets such a metric be computed.
    """
    metric, models, datasets, tasks, trust, datasets_of = (
        [w] if isinstance(w, str) else w or []
        for w in (metric, models, datasets, tasks, trust, datasets_of)
    )
    folders = [config_dir] if isinstance(config_dir, str | Path) else config_dir
    filters = metric, models, datasets, tasks, complete_only, assume_same_splits
    own = OwnMetrics.read(folders, trust)
    selection = Selection(*filters, own, current_only, folders, datasets_of, against)
    board = build_leaderboard(read_sources(sources), selection)
    table = board.for_csv().reset_index(drop=True)
    table.attrs = {"verdict": board.verdict, "notes": board.notes}
    return table


def _baseline(name: str | None, labels: list[str]) -> str | None:
    """The row with this label, or else this model's only row."""
    if name is None or name in labels:
        return name
    own = [label for label in labels if label.startswith((f"{name}[", f"{name} ("))]
    first, *others = own or names_matching(name, labels, "model")
    if others:
        raise InputError(f"--against takes one row, but that matches {listing([first, *others])}.")
    return first


def _on_complete_datasets(scores: Scores) -> Scores:
    grid = Grid(scores.rows, scores.metrics)
    gaps = grid.partial | grid.failed
    dropped = [name for name, row in zip(grid.datasets, gaps, strict=True) if row.any()]
    if len(dropped) == len(grid.datasets):
        patchy = [grid.models[m] for m in np.argsort(-gaps.sum(axis=0)) if gaps[:, m].any()]
        raise InputError(
            f"--complete-only leaves no dataset. Most absent runs are of {listing(patchy, 4)}: "
            "select fewer runs with --model or --task."
        )
    if not dropped:
        return scores
    note = f"Left out {counted(len(dropped), 'incomplete dataset')}: {listing(dropped)}."
    return scores.revised(scores.rows[~scores.rows["dataset"].isin(dropped)], note)


def _preference(run: StoredRun) -> tuple[bool, int, float, int]:
    """Sort key: a saved model first, then the first fold, then the best validation score.

    The fold comes before the score, because scores are comparable only within a fold.
    """
    result = run.result
    score = result.scores.get("val", {}).get(result.metric)
    error = np.inf if score is None else result.declared_metric.error(score)
    return not (run.folder / MODEL_FOLDER).is_dir(), result.fold, error, result.seed
