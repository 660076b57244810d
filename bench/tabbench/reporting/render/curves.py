"""Figures of single runs: learning curves, tuning progress and the importance of columns."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import MaxNLocator

from tabbench.fitting.explanation import Explanation
from tabbench.reporting.ranking.leaderboard import Leaderboard
from tabbench.reporting.render.canvas import (
    WIDTH,
    house_style,
    legend_on_top,
    new_figure,
    plain_log_axis,
    save_figure,
    short,
)
from tabbench.reporting.render.shapes import draw_shapes, shapes_height
from tabbench.reporting.scores.table import StoredRun
from tabbench.stats.metrics import Metric
from tabbench.store.runs import HISTORY_FILE
from tabbench.store.study import TRIALS_FILE

MOST_DATASETS, MOST_MODELS = 12, 10
_MASK_ROWS = 60

Panels = dict[tuple[str, str], dict[str, pd.Series]]  # (dataset, metric) -> model -> curve


def learning_curves(board: Leaderboard) -> Axes | None:
    panels = _draw(
        _collect(board, _history), board.scores.metrics, "epoch or boosting round", "default"
    )
    for axes in panels:
        axes.set_xscale("log")
        plain_log_axis(axes.xaxis, "{:g}".format)
    return panels[0] if panels else None


def tuning_progress(board: Leaderboard) -> Axes | None:
    ordered = sorted(
        board.runs, key=lambda r: (r.result.trials, "blended_trials" not in r.result.details)
    )
    longest = {run.result.details.get("study"): run.model for run in ordered}

    def once(run: StoredRun) -> pd.Series:
        """Regimes and budgets share a study, which is drawn under the longest one's name."""
        is_drawn = longest[run.result.details.get("study")] == run.model
        return best_so_far(run) if is_drawn else pd.Series()

    panels = _draw(_collect(board, once), board.scores.metrics, "trials", "steps-post")
    for axes in panels:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return panels[0] if panels else None


@house_style()
def draw_importance(path: Path, found: Explanation, most: int) -> None:
    """Save the importances, and below them an additive model's shapes or else the responses."""
    columns = found.columns.dropna(subset="importance").head(most)
    below = found.responses if found.shapes is None else found.shapes
    is_own = found.shapes is not None
    save_figure(importance_figure(columns, found.metric, found.masks, below, is_own), path)


def responses_figure(responses: pd.DataFrame) -> Figure:
    draw_shapes(figure := new_figure(shapes_height(responses)), responses, are_own=False)
    return figure


def importance_figure(
    columns: pd.DataFrame,
    metric: str,
    masks: np.ndarray | None = None,
    shapes: pd.DataFrame | None = None,
    are_own: bool = True,
) -> Figure:
    """Draw each column's importance as a bar, with any masks beside it or shapes below."""
    steps = [] if masks is None else list(masks[:_MASK_ROWS, :, : len(columns)].transpose(1, 2, 0))
    height = 1.5 + 0.28 * len(columns)
    if shapes is None:
        figure = new_figure(height, 7 + 2 * len(steps))
        top: FigureBase = figure
    else:
        shown = shapes[shapes["feature"].isin(shapes["feature"].unique()[: len(columns)])]
        figure = new_figure(height + shapes_height(shown), max(WIDTH, 7 + 2 * len(steps)))
        top, below = figure.subfigures(
            2, squeeze=False, height_ratios=[height, shapes_height(shown)]
        ).flat
        draw_shapes(below, shown, are_own)
    bars, *maps = top.subplots(
        1, 1 + len(steps), sharey=True, squeeze=False, width_ratios=[2] + [1] * len(steps)
    )[0]
    places = np.arange(len(columns))
    bars.barh(places, columns["importance"], xerr=columns["std"])
    bars.set_yticks(places, columns["column"])
    bars.set(xlabel=f"harm to {metric} when shuffled", ylim=(len(columns) - 0.5, -0.5))
    for step, (axes, mask) in enumerate(zip(maps, steps, strict=True), start=1):
        image = axes.imshow(mask, aspect="auto", interpolation="nearest", vmin=0, vmax=1)
        axes.set(title=f"step {step}", xlabel="validation rows", xticks=[])
    if steps:
        figure.colorbar(image, ax=maps, label="mask")
    return figure


def best_so_far(run: StoredRun) -> pd.Series:
    """The best validation score after each trial. A pruned trial's score is not a final one."""
    study = run.result.details.get("study")
    if not study:
        return pd.Series()
    path = run.folder.resolve().parents[1] / "studies" / str(study) / TRIALS_FILE
    trials = _read(path, ["trial", "state", "val_score"]).sort_values("trial")
    trials = trials.iloc[: run.result.trials or None]  # a later run may have added trials
    scores = trials["val_score"].astype(float).where(trials["state"] == "complete")
    best = scores.cummax() if run.result.declared_metric.higher_is_better else scores.cummin()
    return best.ffill().set_axis(range(1, len(best) + 1)).dropna()


def _history(run: StoredRun) -> pd.Series:
    curve = _read(run.folder / HISTORY_FILE, ["epoch", "val_score"]).set_index("epoch")["val_score"]
    curve = curve.iloc[: np.append(curve.index[1:] == 1, True).argmax() + 1]  # a bag's first member
    return curve if len(curve) > 1 else pd.Series()


def _read(path: Path, columns: list[str]) -> pd.DataFrame:
    """Read a CSV file, or return no rows if it is unreadable: a report can do without it."""
    try:
        table = pd.read_csv(path, usecols=columns)
    except (OSError, ValueError):
        return pd.DataFrame(columns=columns)
    numeric = [name for name in columns if name != "state"]
    table[numeric] = table[numeric].apply(pd.to_numeric, errors="coerce")
    return table.replace([np.inf, -np.inf], np.nan).dropna(subset=columns[0])


def _collect(board: Leaderboard, read: Callable[[StoredRun], pd.Series]) -> Panels:
    """Gather the curves of the first fold and seed, for the best models that have one."""
    place = {name: place for place, name in enumerate(board.table["model"])}
    done = [run for run in board.runs if run.result.status == "done" and run.model in place]
    firsts: dict[tuple[str, str], StoredRun] = {}
    for run in sorted(
        done, key=lambda r: (place[r.model], r.dataset, r.result.fold, r.result.seed)
    ):
        firsts.setdefault((run.model, run.dataset), run)
    panels: Panels = {}
    models: set[str] = set()
    for run in firsts.values():
        panel = run.dataset, run.result.metric
        fits = len({*panels, panel}) <= MOST_DATASETS and len({*models, run.model}) <= MOST_MODELS
        if fits and len(curve := read(run)):
            panels.setdefault(panel, {})[run.model] = curve
            models.add(run.model)
    return panels


def _draw(panels: Panels, metrics: dict[str, Metric], x_label: str, drawstyle: str) -> list[Axes]:
    if not panels:
        return []
    models = list(dict.fromkeys(model for curves in panels.values() for model in curves))
    columns = min(3, len(panels))
    rows = -(-len(panels) // columns)
    figure = new_figure(rows * (3.8 if columns == 1 else 2.4) + 0.5, WIDTH)
    lines = {}
    for position, ((dataset, metric), curves) in enumerate(sorted(panels.items()), start=1):
        axes = figure.add_subplot(rows, columns, position)
        for model, curve in curves.items():
            colour = colormaps["tab10"](models.index(model))
            best = np.argmin([metrics[metric].error(score) for score in curve])
            (lines[model],) = axes.plot(
                curve, color=colour, drawstyle=drawstyle, marker="o", ms=4, markevery=[best]
            )
        axes.set(title=short(dataset), xlabel=x_label, ylabel=f"validation {metric}")
        axes.grid(alpha=0.3)
    legend_on_top(axes, {model: lines[model] for model in models})
    return figure.axes
