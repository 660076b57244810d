"""Figures of what tuning and ensembling gain for each model, and how long they take."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from tabbench.reporting.ranking.leaderboard import Leaderboard
from tabbench.reporting.ranking.ranks import seconds_to_make
from tabbench.reporting.render.canvas import (
    ACCENT,
    MUTED,
    label_points,
    legend_on_top,
    new_axes,
    plain_log_axis,
    short,
)
from tabbench.reporting.render.display import score_label
from tabbench.reporting.render.figures import far_behind
from tabbench.wording import duration

_MARKERS = {"default": "o", "tuned": "s", "tuned + ensembled": "^"}
_COLOURS = dict(zip(_MARKERS, [MUTED, ACCENT, "#d9730d"], strict=True))


def side_by_side(board: Leaderboard) -> Axes | None:
    entries, label, higher_is_better = _entries(board)
    # Show each regime's longest budget, so that test scores do not influence the choice.
    shown = entries.sort_values("seconds").drop_duplicates(["method", "regime"], keep="last")
    if not shown.duplicated("method").any():
        return None
    methods = entries["method"].unique().tolist()
    axes = new_axes(1.2 + 0.45 * len(methods))
    for step, (regime, marker) in enumerate(_MARKERS.items()):
        if len(own := shown[shown["regime"] == regime]):
            places = own["method"].map(methods.index) + 0.24 * (step - 1)
            axes.hlines(places, own["low"], own["high"], color=_COLOURS[regime], lw=1.2)
            axes.scatter(own["value"], places, marker=marker, color=_COLOURS[regime], label=regime)
    for place in range(0, len(methods), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="#f1f3f5", lw=0, zorder=0)
    axes.set_yticks(range(len(methods)), list(map(short, methods)))
    axes.set(ylim=(len(methods) - 0.5, -0.5), xlabel=label)
    axes.xaxis.set_inverted(not higher_is_better)
    axes.grid(axis="x", alpha=0.3)
    legend_on_top(axes)
    return axes


def against_tuning_time(board: Leaderboard) -> Axes | None:
    entries, label, higher_is_better = _entries(board)
    entries = entries[entries["seconds"] > 0].sort_values("seconds")
    entries = entries[entries["method"].isin(entries["method"][entries["regime"] != "default"])]
    if len(entries) < 2:
        return None
    axes = new_axes(4.5)
    for number, (_, own) in enumerate(entries.groupby("method")):
        colour = f"C{number}"
        for regime, dashes in (("tuned", "-"), ("tuned + ensembled", "--")):
            path = own[own["regime"].isin(["default", regime])]
            axes.plot(path["seconds"], path["value"], color=colour, ls=dashes, lw=1)
        for regime, points in own.groupby("regime"):
            axes.scatter(points["seconds"], points["value"], marker=_MARKERS[regime], color=colour)
    for regime in (regime for regime in _MARKERS if regime in set(entries["regime"])):
        axes.scatter([], [], marker=_MARKERS[regime], color=MUTED, label=regime)
    axes.set(xscale="log", xlabel="time to tune and fit", ylabel=label)
    axes.yaxis.set_inverted(not higher_is_better)
    plain_log_axis(axes.xaxis, duration)
    axes.margins(0.15, 0.12)
    axes.grid(alpha=0.3)
    legend_on_top(axes)
    firsts = entries.drop_duplicates("method")
    names = list(map(short, firsts["method"]))
    label_points(axes, names, firsts["seconds"].to_numpy(), firsts["value"].to_numpy())
    return axes


def _entries(board: Leaderboard) -> tuple[pd.DataFrame, str, bool]:
    """Return the rows to plot, best first, the axis label, and whether higher is better."""
    grid, table = board.grid, board.table.sort_index()
    if board.evidence.intervals is not None:
        values = np.column_stack([grid.scores[0], board.evidence.intervals])
        label, higher_is_better = score_label(board), grid.metrics[0].higher_is_better
    elif table["elo"].notna().any():
        values, label, higher_is_better = table[["elo", "elo_low", "elo_high"]], "Elo", True
    else:
        values, label, higher_is_better = table[["mean_rank"] * 3], "mean rank", False
    entries = pd.DataFrame(np.asarray(values), columns=["value", "low", "high"]).assign(
        method=grid.methods,
        regime=list(grid.rows.groupby("model")["regime"].max()[grid.models]),
        seconds=seconds_to_make(grid),
    )
    entries = entries.loc[board.order].dropna(subset="value")
    if len(grid.datasets) == 1 and len(entries):
        distant = far_behind(entries["value"].to_numpy())
        entries = entries[~distant | entries.duplicated("method", keep=False)]
    return entries[entries["regime"] != ""], label, higher_is_better
