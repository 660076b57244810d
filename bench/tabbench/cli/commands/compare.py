"""Show what changed between two leaderboard files, scores files or results folders.

examples:
  tabbench compare before.csv after.csv
  tabbench compare before.csv after.csv --fail-on-regression --tolerance 1%
"""

import argparse
import math

import pandas as pd

from tabbench.cli import flags, selecting
from tabbench.cli.console import console, paragraph, say
from tabbench.cli.views.leaderboard import table_of
from tabbench.reporting.ranking.changes import Change, Comparison, compare_scores
from tabbench.reporting.render.display import Column, number_column
from tabbench.reporting.render.output import write_csv
from tabbench.reporting.scores.selection import Selection
from tabbench.reporting.scores.sources import read_sources
from tabbench.store.outputs import Inputs, check_files
from tabbench.wording import counted, listing, p_value_text, score_text

_MOST_ROWS = 40


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="A.csv", help="the earlier scores")
    parser.add_argument("after", metavar="B.csv", help="the later scores")
    selecting.add_filters(parser)
    parser.add_argument("--csv", metavar="OUT", help="write a row per dataset and model")
    flags.add_force(parser)
    parser.add_argument(
        "--fail-on-regression",
        action="store_true",
        help="exit with 1 if a score vanished, or got worse beyond noise and the tolerance",
    )
    parser.add_argument(
        "--tolerance",
        type=_share,
        default=0.0,
        metavar="SHARE",
        help="the share by which a score may worsen, as in 0.01 or 1%% (default: 0)",
    )


def main(arguments: argparse.Namespace) -> int:
    sources = arguments.before, arguments.after
    (out,) = check_files([arguments.csv], Inputs(sources), arguments.force)
    before, after = (read_sources([source]) for source in sources)
    filters = arguments.metric, arguments.model, arguments.dataset, arguments.task
    own = selecting.own_metrics(arguments)
    selection = Selection(*filters, own=own, config_dirs=arguments.config_dir)
    comparison = compare_scores(before, after, selection)
    if out:
        write_csv(comparison.cells.merge(comparison.ranks, on="model", how="left"), out)
    _show_ranks(comparison.ranks)
    _show_changes(comparison.cells)
    for note in comparison.notes:
        paragraph(note, "yellow")
    regressed = _show_regressions(comparison, arguments.tolerance)
    if out:
        say(f"Wrote {out}")
    return int(regressed and arguments.fail_on_regression)


def _share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = math.nan
    if not 0 <= share < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share such as 0.01 or 1%")
    return share


def _show_ranks(ranks: pd.DataFrame) -> None:
    moves = ranks["rank_before"] - ranks["rank_after"]
    columns = [
        number_column("#", ranks["rank_after"], "{:.0f}".format),
        Column("model", ranks["model"].tolist()),
        number_column(
            "move", moves, lambda n: f"{'up' if n > 0 else 'down'} {abs(n):.0f}" if n else ""
        ),
        number_column("mean rank before", ranks["mean_rank_before"], "{:.2f}".format),
        number_column("after", ranks["mean_rank_after"], "{:.2f}".format),
    ]
    if len(ranks):
        console.print(table_of(columns))
        console.print()


def _show_changes(cells: pd.DataFrame) -> None:
    changed = cells[cells["change"] != Change.SAME]
    shown = (
        changed.assign(
            alarm=changed["change"].map(list(Change).index),
            size=-(changed["difference"] / changed["before"]).abs(),
        )
        .sort_values(["alarm", "size"])
        .head(_MOST_ROWS)
    )
    columns = [
        *(Column(name, shown[name].tolist()) for name in ("dataset", "model", "metric")),
        *(number_column(name, shown[name], score_text) for name in ("before", "after")),
        number_column("p", shown["p_value"], p_value_text),
        Column("change", shown["change"].tolist()),
    ]
    if len(shown):
        console.print(table_of([column for column in columns if any(column.cells)]))
        if len(changed) > len(shown):
            say(f"... and {len(changed) - len(shown):,} more, which --csv lists.")
        console.print()
    counts = cells["change"].value_counts()
    tally = ", ".join(f"{counts[change]:,} {change}" for change in Change if change in counts)
    models, datasets = (counted(cells[name].nunique(), name) for name in ("model", "dataset"))
    paragraph(f"In common: {models} on {datasets}. Scores: {tally}.")
    if changed["p_value"][changed["difference"].notna()].isna().any():
        paragraph(
            "A change with no p-value may be noise: a test needs several seeds or folds.", "dim"
        )


def _show_regressions(comparison: Comparison, tolerance: float) -> bool:
    found = comparison.regressions(tolerance)
    beyond = f" beyond {100 * tolerance:g}%" if tolerance else ""
    if found.empty:
        paragraph(f"No regression{beyond}.", "bold")
    else:
        where = listing(found["model"] + " on " + found["dataset"], 3)
        paragraph(f"{counted(len(found), 'regression')}{beyond}: {where}.", "bold red")
    return not found.empty
