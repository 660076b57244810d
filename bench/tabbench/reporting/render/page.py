"""The HTML report: one self-contained file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

import tabbench
from tabbench.reporting.ranking.leaderboard import Leaderboard
from tabbench.reporting.render import curves, diagnostics, figures, regimes, studies
from tabbench.reporting.render.canvas import Chart, figure_of, house_style, inline_svg, save_figure
from tabbench.reporting.render.diagnostics import Draw
from tabbench.reporting.render.display import dataset_columns, marked_names, summary_columns
from tabbench.store.outputs import write_file
from tabbench.store.runs import refit_advice
from tabbench.wording import counted, listing

_SOME_CURVES = (
    f"First fold and seed, for up to {curves.MOST_MODELS} of the best models on up to "
    f"{curves.MOST_DATASETS} datasets. The dot marks the best."
)
CHARTS: list[tuple[Chart, Draw]] = [
    (
        Chart(
            "scores",
            "Scores",
            "Lines are 95% intervals, and grey models are significantly worse than the best. The "
            "test is paired, so it can separate models whose intervals overlap.",
        ),
        figures.score_intervals,
    ),
    (
        Chart(
            "elo",
            "Elo",
            "A lead of 400 points means odds of 10 to 1 of winning on a dataset. Lines are 95% "
            "intervals from resampling the datasets. Grey is significantly worse than the best.",
        ),
        figures.elo_intervals,
    ),
    (
        Chart(
            "regimes",
            "Default, tuned and ensembled",
            "Further right is better, and lines are 95% intervals. Of several tuning budgets, the "
            "one that took longest is shown.",
        ),
        regimes.side_by_side,
    ),
    (
        Chart(
            "tuning-time",
            "Score against tuning time",
            "Up and left is better. Each line leads from a model's defaults through its tuning "
            "budgets: solid for the best trial, dashed for the ensemble of trials.",
        ),
        regimes.against_tuning_time,
    ),
    (
        Chart(
            "critical-difference",
            "Critical difference",
            "A bar joins models of which no two differ significantly. These are Friedman's test "
            "and Wilcoxon-Holm tests on all pairs, which find fewer gaps than the tests against "
            "the best.",
        ),
        figures.critical_difference,
    ),
    (
        Chart(
            "win-rates",
            "Win rates",
            "The percentage of their common datasets on which the row's model beats the column's. "
            "An equal score counts half.",
        ),
        figures.win_rate_matrix,
    ),
    (
        Chart(
            "pareto",
            "Score against time",
            "Up and left is better. The line is the Pareto front: models that no faster model "
            "matches.",
        ),
        figures.score_against_time,
    ),
    (
        Chart(
            "learning-curves",
            "Learning curves",
            f"The validation score during training. {_SOME_CURVES}",
        ),
        curves.learning_curves,
    ),
    (
        Chart(
            "tuning",
            "Tuning progress",
            f"The best validation score so far. {_SOME_CURVES}",
        ),
        curves.tuning_progress,
    ),
    (
        Chart(
            "settings",
            "What tuning changes",
            "Each searched setting's share in what makes a trial one of the best, as a mean "
            "over studies.",
        ),
        studies.importance_of_settings,
    ),
    (
        Chart(
            "training-rows",
            "Error against training rows",
            "Each line joins the runs that differ only in split.train_size.",
        ),
        studies.error_by_training_rows,
    ),
]
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("tabbench.reporting.render"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_report(
    board: Leaderboard, path: Path, title: str, figure_folder: Path | None, figure_format: str
) -> list[Path]:
    """Write the page, and its figures too if given a folder for them. Returns the files."""
    grid = board.grid
    leaders = (
        f"For the {diagnostics.MOST_MODELS} best models, each in its best regime, on the "
        f"{grid.scored_on} rows of all folds under the first seed."
    )
    wanted = *CHARTS[:1], *diagnostics.charts(leaders), *CHARTS[1:]
    with house_style():
        made = ((chart, figure_of(draw(board))) for chart, draw in wanted)
        charts, files = drawn(made, figure_folder, figure_format)
    write_page(
        path,
        "report.html",
        title=title,
        board=board,
        size=f"{counted(len(grid.models), 'model')} on {counted(len(grid.datasets), 'dataset')}",
        sources=listing(grid.rows["source"].unique()),
        winner=_winner(board),
        columns=summary_columns(board),
        models=marked_names(board),
        charts=charts,
        datasets=list(_dataset_rows(board)),
        problems=_problems(board),
        warnings=_warnings(board),
    )
    return [path, *files]


def drawn(
    figures: Iterable[tuple[Chart, Figure | None]], folder: Path | None, file_format: str
) -> tuple[list[tuple[Chart, str]], list[Path]]:
    """Each chart that has a figure with its SVG, and the files saved in any `folder`."""
    charts, files = [], []
    for chart, figure in figures:
        if figure:
            charts.append((chart, inline_svg(figure)))
            if folder:
                files.append(folder / f"{chart.name}.{file_format}")
                save_figure(figure, files[-1])
    return charts, files


def write_page(path: Path, template: str, **content: Any) -> None:
    write_file(
        path, _TEMPLATES.get_template(template).render(version=tabbench.__version__, **content)
    )


def _winner(board: Leaderboard) -> str | None:
    """Return a sentence that names the model to use, if there is only one dataset."""
    if len(board.grid.datasets) > 1 or not (runs := board.winning_runs()):
        return None
    return f"The model to use is {runs[0].model}. {refit_advice(runs[0].folder, runs[0].result)}"


def _dataset_rows(board: Leaderboard) -> Iterator[dict[str, Any]]:
    grid = board.grid
    for position, column in enumerate(dataset_columns(board)):
        best = grid.unbeaten[position, board.order]
        cells = zip(column.cells, column.values or [], best, strict=True)
        metric = grid.metrics[position].name
        yield {"name": grid.datasets[position], "metric": metric, "cells": cells}


def _problems(board: Leaderboard) -> list[tuple[str, ...]]:
    """Runs that failed or were unsupported, gathered by model and cause."""
    rows = board.grid.rows[board.grid.rows["status"] != "done"]
    places = defaultdict(list)
    for run in rows.itertuples():
        error = board.scores.results[run.folder].error if run.folder else None
        places[run.status, run.model, error or ""].append(run.dataset)
    return [
        (model, status, listing(datasets), str(len(datasets)), error)
        for (status, model, error), datasets in sorted(places.items())
    ]


def _warnings(board: Leaderboard) -> list[tuple[str, str]]:
    return sorted({(run.dataset, text) for run in board.runs for text in run.result.warnings})
