"""The HTML report: one self-contained file."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import tabbench
from tabbench.reporting.ranking.leaderboard import Leaderboard
from tabbench.reporting.render import curves, diagnostics, figures, regimes
from tabbench.reporting.render.canvas import house_style, inline_svg, save_figure
from tabbench.reporting.render.display import dataset_columns, marked_names, summary_columns
from tabbench.store.outputs import write_file
from tabbench.store.runs import refit_advice
from tabbench.wording import counted, listing


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    draw: Callable[[Leaderboard], Axes | None]
    caption: str


_SOME_CURVES = (
    f"First fold and seed, for up to {curves.MOST_MODELS} of the best models on up to "
    f"{curves.MOST_DATASETS} datasets. The dot marks the best."
)
_LEADERS = (
    f"For the {diagnostics.MOST_MODELS} best models, each in its best regime, on the test rows of "
    "all folds under the first seed."
)
CHARTS = [
    Chart(
        "scores",
        "Scores",
        figures.score_intervals,
        "Lines are 95% intervals, and grey models are significantly worse than the best. The test "
        "is paired, so it can separate models whose intervals overlap.",
    ),
    Chart(
        "precision-recall-roc",
        "Precision-recall and ROC",
        diagnostics.precision_recall_and_roc,
        "A dot marks the threshold in use, and the dotted line is guessing. More than two classes "
        f"are pooled, each against the rest. {_LEADERS}",
    ),
    Chart(
        "calibration",
        "Calibration",
        diagnostics.calibration,
        "On the dotted line, predicted probabilities match observed shares. Each point stands for "
        f"about equally many rows. {_LEADERS}",
    ),
    Chart(
        "confusion",
        "Confusion",
        diagnostics.confusion,
        "Test rows, or their weight, by actual and predicted class. The shade is the share of the "
        "actual class. With many classes only the best model is shown.",
    ),
    Chart(
        "residuals",
        "Predicted against actual",
        diagnostics.residuals,
        f"A perfect model lies on the lines. {_LEADERS} Above {diagnostics.MOST_POINTS:,} rows, "
        "a sample is drawn.",
    ),
    Chart(
        "elo",
        "Elo",
        figures.elo_intervals,
        "A lead of 400 points means odds of 10 to 1 of winning on a dataset. Lines are 95% "
        "intervals from resampling the datasets. Grey is significantly worse than the best.",
    ),
    Chart(
        "regimes",
        "Default, tuned and ensembled",
        regimes.side_by_side,
        "Further right is better, and lines are 95% intervals. Of several tuning budgets, the "
        "one that took longest is shown.",
    ),
    Chart(
        "tuning-time",
        "Score against tuning time",
        regimes.against_tuning_time,
        "Up and left is better. Each line leads from a model's defaults through its tuning "
        "budgets: solid for the best trial, dashed for the ensemble of trials.",
    ),
    Chart(
        "critical-difference",
        "Critical difference",
        figures.critical_difference,
        "A bar joins models of which no two differ significantly. These are Friedman's test and "
        "Wilcoxon-Holm tests on all pairs, which find fewer gaps than the tests against the best.",
    ),
    Chart(
        "win-rates",
        "Win rates",
        figures.win_rate_matrix,
        "The percentage of their common datasets on which the row's model beats the column's. "
        "An equal score counts half.",
    ),
    Chart(
        "pareto",
        "Score against time",
        figures.score_against_time,
        "Up and left is better. The line is the Pareto front: models that no faster model matches.",
    ),
    Chart(
        "learning-curves",
        "Learning curves",
        curves.learning_curves,
        f"The validation score during training. {_SOME_CURVES}",
    ),
    Chart(
        "tuning",
        "Tuning progress",
        curves.tuning_progress,
        f"The best validation score so far. {_SOME_CURVES}",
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
    charts, files = [], [path]
    with house_style():
        for chart in CHARTS:
            if axes := chart.draw(board):
                figure = cast(Figure, axes.figure)
                charts.append((chart, inline_svg(figure)))
                if figure_folder:
                    files.append(figure_folder / f"{chart.name}.{figure_format}")
                    save_figure(figure, files[-1])
    grid = board.grid
    page = _TEMPLATES.get_template("report.html").render(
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
        version=tabbench.__version__,
    )
    write_file(path, page)
    return files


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
