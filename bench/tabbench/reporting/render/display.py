"""A leaderboard's cells as text, for the terminal, Markdown, LaTeX and HTML alike."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pandas as pd

from tabbench.reporting.ranking.leaderboard import Leaderboard
from tabbench.reporting.ranking.matrix import OUTDATED, Grid
from tabbench.reporting.ranking.ranks import mean_seconds, seconds_to_make
from tabbench.store.result import Regime
from tabbench.wording import duration, p_value_text, score_text


@dataclass(frozen=True)
class Column:
    """One column as text. Numeric ones have `values` to sort by. `bold` has row positions."""

    title: str
    cells: list[str]
    values: list[float] | None = None
    bold: Container[int] = ()


def summary_columns(board: Leaderboard) -> list[Column]:
    """Return the leaderboard's columns, best model first, leaving out empty ones."""
    table, order = board.table, board.order
    standings = [board.evidence.standings[model].value for model in order]
    middle = _one_dataset(board) if len(board.grid.datasets) == 1 else _many_datasets(board)
    tuning = mean_seconds(board.grid, "tune")[order]
    columns = [
        number_column("#", table["rank"], "{:.0f}".format),
        Column("model", marked_names(board)),
        *middle,
        number_column("tune", np.where(tuning > 0, tuning, np.nan), duration),
        number_column("fit", table["fit_seconds"], duration),
        number_column("predict", table["predict_seconds"], duration),
        Column("vs baseline" if board.against else "vs best", standings),
    ]
    return [column for column in columns if any(column.cells)]


def dataset_columns(board: Leaderboard) -> list[Column]:
    """Each dataset's scores, best model first."""
    grid, order = board.grid, board.order
    cells = np.vectorize(_score_cell, [object])(grid.scores, grid.failed, grid.partial)
    return [
        Column(f"{dataset} ({metric.name})", list(cells[d, order]), list(grid.scores[d, order]))
        for d, (dataset, metric) in enumerate(zip(grid.datasets, grid.metrics, strict=True))
    ]


def model_columns(board: Leaderboard) -> list[Column]:
    """Return a column per model: its mean and deviation on each dataset, then its mean rank."""
    grid = board.grid
    shared, are_alike = _on_shared_folds(grid)
    cells = np.vectorize(_score_cell, [object])(
        shared.scores, grid.failed, grid.partial, shared.deviations
    )
    is_best = shared.unbeaten & are_alike[:, None]
    metrics = [f"{m.name} {'↑' if m.higher_is_better else '↓'}" for m in grid.metrics]
    ranks = number_column("", board.table["mean_rank"], "{:.2f}".format).cells
    columns = [Column("dataset", [*grid.datasets, "mean rank"]), Column("metric", [*metrics, ""])]
    for model, name, rank in zip(board.order, marked_names(board), ranks, strict=True):
        bold = np.flatnonzero(is_best[:, model]).tolist()
        columns.append(Column(name, [*cells[:, model], rank], list(shared.scores[:, model]), bold))
    return columns


def _on_shared_folds(grid: Grid) -> tuple[Grid, np.ndarray]:
    """The grid of the folds that all of a dataset's scores have, and which datasets have any."""
    rows = grid.rows
    failed = (rows["status"] == "failed").groupby([rows["dataset"], rows["model"]]).transform("any")
    scored = rows[rows["value"].notna() & (rows["fold"] != "") & ~failed]
    models = scored.groupby("dataset")["model"].transform("nunique")
    is_shared = scored.groupby(["dataset", "fold"])["model"].transform("nunique") == models
    has_any = is_shared.groupby(scored["dataset"]).transform("any")
    kept = Grid(rows.drop(scored.index[has_any & ~is_shared]), {m.name: m for m in grid.metrics})
    return kept, ~pd.Index(grid.datasets).isin(scored["dataset"][~has_any])


def regime_columns(board: Leaderboard) -> list[Column]:
    """Return a row per model and a column per regime, each at its longest budget."""
    grid, table = board.grid, board.table
    is_single = len(grid.datasets) == 1
    entries = pd.DataFrame(
        {
            "method": grid.methods,
            "regime": list(grid.rows.groupby("model")["regime"].max()[grid.models]),
            "seconds": seconds_to_make(grid),
            "value": grid.scores[0] if is_single else table["mean_rank"].sort_index(),
        }
    ).loc[board.order]
    entries["regime"] = entries["regime"].replace("", "default")
    methods = entries["method"].unique()
    longest = entries.sort_values("seconds").groupby(["regime", "method"])["value"].last()
    show = score_text if is_single else "{:.2f}".format
    regimes = [regime for regime in get_args(Regime) if regime in longest]
    numbers = [number_column(regime, longest[regime].reindex(methods), show) for regime in regimes]
    return [Column("model", list(methods)), *numbers]


def group_columns(board: Leaderboard, groups: Mapping[str, Leaderboard]) -> list[Column]:
    """Return each model's mean rank in each group of datasets, with the best in bold."""
    columns = [Column("model", marked_names(board))]
    for name, group in groups.items():
        ranks = group.table.set_index("model")["mean_rank"].reindex(board.table["model"])
        column = number_column(f"{name} ({len(group.grid.datasets)})", ranks, "{:.2f}".format)
        columns.append(replace(column, bold=np.flatnonzero(ranks == ranks.min()).tolist()))
    return columns


def _score_cell(score: float, failed: bool, partial: bool, deviation: float = np.nan) -> str:
    if failed or np.isnan(score):
        return "failed" if failed else ""
    text = score_text(score)
    if not np.isnan(deviation):
        if 100 <= abs(score) < 1e4 or 0 < abs(score) < 0.01:
            text = f"{score:#.5g}"  # keep trailing zeros: they set the deviation's decimals
        digits = ".1e" if "e" in text else f".{len(text.partition('.')[2])}f"
        text += f" ± {deviation:{digits}}"
    return f"{text}*" if partial else text


def marked_names(board: Leaderboard) -> list[str]:
    """Return the models' names, with `*` for partial coverage and `!` for a failure."""
    grid = board.grid
    marks = np.where(grid.partial.any(axis=0), "*", "") + np.where(grid.failed.any(axis=0), "!", "")
    marks = np.where(grid.outdated, f"{OUTDATED} ", "") + marks
    return [f"{grid.models[model]} {marks[model]}".strip() for model in board.order]


def score_label(board: Leaderboard) -> str:
    return f"{board.grid.scored_on} {board.grid.metrics[0].with_direction}"


def _one_dataset(board: Leaderboard) -> list[Column]:
    (scores,), evidence = dataset_columns(board), board.evidence
    assert evidence.intervals is not None
    return [
        Column(board.grid.metrics[0].name, scores.cells, scores.values),
        _intervals("95% interval", evidence.intervals[board.order], score_text),
        number_column("p", evidence.p_values[board.order], p_value_text),
    ]


def _many_datasets(board: Leaderboard) -> list[Column]:
    table = board.table
    return [
        number_column("mean rank", table["mean_rank"], "{:.2f}".format),
        number_column("Elo", table["elo"], "{:.0f}".format),
        _intervals("95% interval", table[["elo_low", "elo_high"]].to_numpy(), "{:.0f}".format),
        number_column("win rate", table["win_rate"], "{:.0%}".format),
        number_column("improvability", table["improvability"], "{:.1%}".format),
        number_column("missing", table["missing"].where(table["missing"] > 0), "{:.0f}".format),
    ]


def number_column(title: str, numbers: Iterable[float], show: Callable[[float], str]) -> Column:
    values = [np.nan if pd.isna(number) else float(number) for number in numbers]
    return Column(title, ["" if np.isnan(value) else show(value) for value in values], values)


def _intervals(title: str, bounds: np.ndarray, show: Callable[[float], str]) -> Column:
    cells = ["" if np.isnan(low) else f"{show(low)}..{show(high)}" for low, high in bounds]
    return Column(title, cells, bounds[:, 0].tolist())
