"""Figures for a paper: what more training rows gain, and which tuned settings matter."""

import re

import pandas as pd
from matplotlib.axes import Axes

from tabbench.reporting.ranking.leaderboard import Leaderboard
from tabbench.reporting.render.canvas import (
    ACCENT,
    legend_on_top,
    new_figure,
    plain_log_axis,
    short,
)
from tabbench.reporting.render.curves import MOST_DATASETS, MOST_MODELS

_ACROSS = 3
_SIZE = re.compile(r"\[train_size=[^,\]]+\]|,train_size=[^,\]]+|train_size=[^,\]]+,")


def error_by_training_rows(board: Leaderboard) -> Axes | None:
    rows = board.grid.rows.dropna(subset=["value", "fit_rows"])
    rows = rows.assign(line=rows["model"].str.replace(_SIZE, "", regex=True))
    rows = rows[rows.groupby(["dataset", "line"])["model"].transform("nunique") > 1]
    if rows.empty:
        return None
    lines, panels = rows["line"].unique().tolist()[:MOST_MODELS], _panels(rows["dataset"])
    for dataset, axes in panels.items():
        metric = board.grid.metrics[board.grid.datasets.index(dataset)]
        for line, runs in rows[rows["dataset"] == dataset].groupby("line"):
            if line in lines:
                points = runs.groupby("model")[["fit_rows", "value"]].mean().sort_values("fit_rows")
                errors, colour = metric.error(points["value"].to_numpy()), f"C{lines.index(line)}"
                axes.plot(points["fit_rows"], errors, "o-", color=colour, ms=4)
        label = f"{metric.best:g} - {metric.name}" if metric.higher_is_better else metric.name
        axes.set(xscale="log", xlabel="training and validation rows", ylabel=label)
        plain_log_axis(axes.xaxis, "{:,.0f}".format)
    legend_on_top(axes, {line: axes.plot([], color=f"C{n}")[0] for n, line in enumerate(lines)})
    return axes


def importance_of_settings(board: Leaderboard) -> Axes | None:
    studies = {
        (run.result.model, run.result.details["study"]): shares
        for run in sorted(board.runs, key=lambda run: run.result.trials)
        if (shares := run.result.details.get("setting_importance"))
    }
    if not studies:
        return None
    table = pd.DataFrame(list(studies.values()), [model for model, _ in studies])
    for model, axes in _panels(table.index.to_series()).items():
        shares = table.loc[[model]].mean().dropna().sort_values()
        axes.barh([key.partition(".")[2] for key in shares.index], shares, color=ACCENT)
        axes.set_xlabel("share of importance")
    return axes


def _panels(names: pd.Series) -> dict[str, Axes]:
    shown = sorted(names.unique())[:MOST_DATASETS]
    across = min(_ACROSS, len(shown))
    figure = new_figure(0.5 + 2.8 * (down := -(-len(shown) // across)))
    return {
        name: figure.add_subplot(down, across, place, title=short(name))
        for place, name in enumerate(shown, 1)
    }
