"""The report's figures of a whole leaderboard. Each is None if there is nothing to show."""

import numpy as np
from matplotlib.axes import Axes

from tabbench.reporting.ranking.evidence import Standing, pairs_told_apart
from tabbench.reporting.ranking.leaderboard import Leaderboard
from tabbench.reporting.ranking.ranks import seconds_to_make, win_rates
from tabbench.reporting.render.canvas import (
    ACCENT,
    MUTED,
    WIDTH,
    label_points,
    new_axes,
    plain_log_axis,
    short,
)
from tabbench.reporting.render.display import marked_names, score_label
from tabbench.wording import duration, listing, score_text

_ROW_HEIGHT = 0.22


def score_intervals(board: Leaderboard) -> Axes | None:
    if board.evidence.intervals is None:
        return None
    scores, metric = board.grid.scores[0, board.order], board.grid.metrics[0]
    distant = far_behind(scores)
    bounds = np.where(distant[:, None], np.nan, board.evidence.intervals[board.order])
    axes = _dot_plot(board, np.where(distant, np.nan, scores), bounds)
    for place in np.flatnonzero(distant).tolist():
        text = f"← {score_text(scores[place])}"
        axes.text(0.005, place, text, va="center", transform=axes.get_yaxis_transform())
    axes.set_xlabel(score_label(board))
    if not metric.higher_is_better:
        axes.invert_xaxis()
    return axes


def elo_intervals(board: Leaderboard) -> Axes | None:
    table = board.table
    if table["elo"].isna().all():
        return None
    axes = _dot_plot(board, table["elo"].to_numpy(), table[["elo_low", "elo_high"]].to_numpy())
    axes.set_xlabel("Elo")
    return axes


def critical_difference(board: Leaderboard) -> Axes | None:
    ranks = board.table["mean_rank"].dropna().to_numpy()
    count = len(ranks)
    if len(board.grid.datasets) == 1 or count < 2:
        return None
    apart = pairs_told_apart(board.grid)
    order = board.order[:count]
    bars = [] if apart is None else runs_not_apart(apart[np.ix_(order, order)])
    half, top = (count + 1) // 2, 0.8 + 0.4 * len(bars)
    axes = new_axes(0.9 + _ROW_HEIGHT * (top + half))
    margin = 0.03 * count
    for place, (name, rank) in enumerate(zip(marked_names(board), ranks, strict=False)):
        on_left = place < half
        depth = top + (place if on_left else count - 1 - place)
        edge = 1 - margin if on_left else count + margin
        axes.plot([rank, rank, edge], [0, depth, depth], color=MUTED, lw=0.8, clip_on=False)
        label, spot = f"{short(name)} ({rank:.2f})", edge + (-margin if on_left else margin) / 3
        axes.text(spot, depth, label, ha="right" if on_left else "left", va="center")
    for level, (first, last) in enumerate(bars):
        span = [ranks[first] - margin / 8, ranks[last] + margin / 8]
        axes.plot(span, [0.5 + 0.4 * level] * 2, color=ACCENT, lw=3, clip_on=False)
    caveat = "; too few datasets to test all pairs" if apart is None else ""
    axes.set(xlim=(1, count), ylim=(top + half - 0.5, 0), yticks=[], xlabel=f"mean rank{caveat}")
    axes.set_xticks(sorted({1, *range(5, count + 1, 5)}) if count > 12 else range(1, count + 1))
    axes.xaxis.set(ticks_position="top", label_position="top")
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    return axes


def runs_not_apart(apart: np.ndarray) -> list[tuple[int, int]]:
    """Return the first and last place of each longest stretch in which no two models differ."""
    runs: list[tuple[int, int]] = []
    for first in range(len(apart)):
        last = first
        while last + 1 < len(apart) and not apart[first : last + 1, last + 1].any():
            last += 1
        if last > first and (not runs or last > runs[-1][1]):
            runs.append((first, last))
    return runs


def win_rate_matrix(board: Leaderboard) -> Axes | None:
    if len(board.grid.datasets) == 1 or not board.grid.met.any():
        return None
    rates = win_rates(board.grid)[np.ix_(board.order, board.order)]
    names, count = list(map(short, marked_names(board))), len(rates)
    side = min(WIDTH, 1 + 0.07 * max(map(len, names)) + 0.5 * count)
    size = min(9, 280 / count)
    axes = new_axes(side, side)
    axes.pcolormesh(rates, cmap="RdBu", vmin=-0.2, vmax=1.2, edgecolors="white", linewidth=0.5)
    for (row, column), rate in np.ndenumerate(rates if count <= 45 else np.empty((0, 0))):
        if not np.isnan(rate):
            colour = "white" if abs(rate - 0.5) > 0.42 else "black"
            spot, style = (column + 0.5, row + 0.5), {"size": 0.85 * size, "color": colour}
            axes.text(*spot, f"{100 * rate:.0f}", style, ha="center", va="center", in_layout=False)
    middles = np.arange(count) + 0.5
    axes.set_xticks(middles, names, rotation=55, ha="left", rotation_mode="anchor", size=size)
    axes.set_yticks(middles, names, size=size)
    axes.set(ylim=(count, 0), aspect="equal")
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    return axes


def score_against_time(board: Leaderboard) -> Axes | None:
    grid, is_single = board.grid, len(board.grid.datasets) == 1
    seconds = seconds_to_make(grid)[board.order]
    scores = grid.scores[0, board.order] if is_single else board.table["mean_rank"].to_numpy()
    distant = far_behind(scores) & is_single
    shown = (seconds > 0) & ~np.isnan(scores) & ~distant
    if shown.sum() < 2:
        return None
    names = np.array(list(map(short, marked_names(board))), dtype=object)
    unseen = listing(names[distant], 2)
    names, seconds, scores = names[shown], seconds[shown], scores[shown]
    higher_is_better = is_single and grid.metrics[0].higher_is_better
    front = pareto_front(seconds, -scores if higher_is_better else scores)
    axes = new_axes(min(7, 3.2 + 0.1 * len(names)))
    axes.scatter(seconds, scores, color=MUTED, s=22)
    axes.plot(seconds[front], scores[front], "o-", color=ACCENT, drawstyle="steps-post", lw=1.2)
    axes.set(xscale="log", xlabel="time to tune and fit one model")
    axes.set_ylabel(score_label(board) if is_single else "mean rank")
    plain_log_axis(axes.xaxis, duration)
    axes.margins(0.15, 0.12)
    axes.grid(alpha=0.3)
    if not higher_is_better:
        axes.invert_yaxis()
    if unseen:
        axes.set_title(f"Far below, not shown: {unseen}", loc="right", size=8)
    label_points(axes, names.tolist(), seconds, scores)
    return axes


def far_behind(scores: np.ndarray) -> np.ndarray:
    """Mark the `scores`, best first, that trail so far that a plot would squash the others."""
    gaps = np.abs(scores - scores[0])
    known = np.sort(gaps[gaps > 0])
    usual = known[(len(known) - 1) * 3 // 4] if len(known) > 2 else np.inf
    return gaps > 5 * usual


def pareto_front(seconds: np.ndarray, errors: np.ndarray) -> list[int]:
    """The positions, fastest first, of the models that no faster model matches."""
    front: list[int] = []
    for model in np.lexsort((errors, seconds)).tolist():
        # Means of equal ranks can differ in their last digits.
        if not front or errors[model] < errors[front[-1]] - 1e-9 * abs(errors[model]):
            front.append(model)
    return front


def _dot_plot(board: Leaderboard, values: np.ndarray, bounds: np.ndarray) -> Axes:
    standings = [board.evidence.standings[model] for model in board.order]
    colours = [MUTED if standing == Standing.WORSE else ACCENT for standing in standings]
    places = np.arange(len(values))
    axes = new_axes(0.9 + _ROW_HEIGHT * max(len(values), 4))
    axes.hlines(places, bounds[:, 0], bounds[:, 1], colors=colours, lw=2)
    axes.scatter(values, places, c=colours, s=30, zorder=3)
    axes.set_yticks(places, list(map(short, marked_names(board))))
    axes.set_ylim(len(values) - 0.4, -0.6)
    axes.grid(alpha=0.3)
    return axes
