"""Rank the columns that a saved model relies on, by shuffling each in the validation rows.

Some models also show their own explanation: TabNet its masks, ProtoGate its gates and prototypes,
ModernNCA and TabR the training rows behind a prediction, and an EBM its shape functions.
"""

import argparse
from collections.abc import Sequence

import pandas as pd
from rich.bar import Bar
from rich.table import Column

from tabbench.cli import flags, saved_model
from tabbench.cli.console import console, plain_table, progress_line, say
from tabbench.errors import InputError
from tabbench.fitting.explanation import Explanation
from tabbench.reporting.render.output import write_csv
from tabbench.store.outputs import check_files
from tabbench.wording import score_text

_ROWS_SHOWN, _NEIGHBOURS_SHOWN, _STEP_COLUMNS_SHOWN = 3, 5, 4


def configure(parser: argparse.ArgumentParser) -> None:
    saved_model.add_arguments(parser)
    parser.add_argument("--data", metavar="FILE", help="labelled rows (default: validation rows)")
    parser.add_argument("--metric", help="the metric to measure by (default: the run's)")
    parser.add_argument("--repeats", type=int, default=5, help="shuffles per column (default: 5)")
    parser.add_argument(
        "--time-limit", type=float, default=60, metavar="S", help="seconds to shuffle (default: 60)"
    )
    parser.add_argument(
        "--top", type=int, default=30, metavar="N", help="columns to show (default: 30)"
    )
    parser.add_argument(
        "--row", type=int, action="append", help="a validation row whose neighbours to show"
    )
    parser.add_argument("--csv", metavar="OUT", help="write all columns' importances")
    parser.add_argument("--neighbours", metavar="OUT", help="write all rows' neighbours as CSV")
    parser.add_argument("--shapes", metavar="OUT", help="write an EBM's shape functions as CSV")
    parser.add_argument("--figure", metavar="OUT", help="draw a .png, .pdf or .svg file")
    flags.add_force(parser)


def main(arguments: argparse.Namespace) -> int:
    if arguments.top < 1:
        raise InputError(f"--top {arguments.top}: show at least one column.")
    model = saved_model.load_from(arguments)
    named = arguments.csv, arguments.neighbours, arguments.shapes, arguments.figure
    inputs = model.inputs(*arguments.run, *filter(None, [arguments.data]))
    csv, neighbours, shapes, figure = check_files(named, inputs, arguments.force)
    if figure and figure.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"--figure {figure}: the name must end in .png, .pdf or .svg.")
    with progress_line() as show:
        explanation = model.explain(
            arguments.metric,
            arguments.repeats,
            data=arguments.data,
            time_limit=arguments.time_limit,
            progress=lambda share: show(f"Shuffling the columns: {share:.0%} done"),
        )
    _show_columns(explanation, arguments.top, "rows" if arguments.data else "validation rows")
    _show_savings(explanation, arguments.repeats)
    _show_steps(explanation.columns)
    if csv:
        write_csv(explanation.columns, csv)
    if figure:
        from tabbench.reporting.render.curves import draw_importance

        draw_importance(figure, explanation, arguments.top)
    if explanation.shapes is not None:
        if shapes:
            write_csv(explanation.shapes, shapes)
        elif not figure:
            say("\nThis model has shape functions: --figure draws them, and --shapes writes them.")
    elif shapes:
        raise InputError("This model has no shape functions: leave out --shapes.")
    if explanation.neighbours is not None:
        _show_neighbours(explanation.neighbours, arguments.row)
        if neighbours:
            write_csv(explanation.neighbours, neighbours)
    elif neighbours or arguments.row:
        raise InputError("This model reports no neighbours: leave out --neighbours and --row.")
    for path in filter(None, (csv, neighbours, shapes, figure)):
        say(f"Wrote {path}")
    return 0


def _show_columns(explanation: Explanation, top: int, kind: str) -> None:
    columns = explanation.columns.dropna(subset="importance")
    score = f"{explanation.metric} is {score_text(explanation.score)}"
    say(f"On {explanation.n_rows:,} {kind} {score}. Shuffling a column worsens it by:")
    has_own = "own_share" in columns
    headers = ["importance", "±", "own share"] if has_own else ["importance", "±"]
    table = plain_table(
        Column("column", overflow="fold"), *(Column(h, justify="right") for h in headers), ""
    )
    largest = max(columns["importance"].max(), 0) or 1
    for row in columns.head(top).to_dict("records"):
        own = [f"{row['own_share']:.1%}"] if has_own else []
        bar = Bar(largest, 0, max(row["importance"], 0), width=20, color="cyan")
        table.add_row(row["column"], _size(row["importance"]), _size(row["std"]), *own, bar)
    console.print(table)
    if len(columns) > top:
        say(f"{len(columns) - top} more columns: see --top and --csv.")


def _show_savings(explanation: Explanation, repeats: int) -> None:
    if explanation.repeats < repeats:
        say(f"To keep to --time-limit, each column was shuffled {explanation.repeats} times.")
    if skipped := explanation.columns["importance"].isna().sum():
        say(f"There was no time to shuffle {skipped:,} columns one by one: see --time-limit.")


def _size(value: float) -> str:
    return f"{value:z.4f}" if abs(value) < 100 else score_text(value)


def _show_steps(columns: pd.DataFrame) -> None:
    steps = columns.set_index("column").filter(regex="^step_")
    if len(steps.columns):
        say("\nWhat each step's mask selects:")
    for step, shares in steps.items():
        largest = shares.nlargest(_STEP_COLUMNS_SHOWN)
        listed = ", ".join(f"{name} {share:.0%}" for name, share in largest.items())
        console.print(f"  {step.replace('_', ' ')}: {listed}")


def _show_neighbours(neighbours: pd.DataFrame, rows: Sequence[int] | None) -> None:
    known = neighbours["row"].unique()
    table = plain_table("row", "training row", "its target", Column("weight", justify="right"))
    for row in rows or known[:_ROWS_SHOWN]:
        if row not in known:
            examples = ", ".join(map(str, known[:5]))
            raise InputError(f"--row {row} is not among the validation rows, such as {examples}.")
        nearest = neighbours[neighbours["row"] == row].head(_NEIGHBOURS_SHOWN)
        for place, (_, neighbour, target, weight) in enumerate(nearest.itertuples(index=False)):
            shown = target if isinstance(target, str) else f"{target:.6g}"
            table.add_row("" if place else str(row), str(neighbour), shown, f"{weight:.1%}")
    say("\nThe training rows behind a prediction (data rows count from 0):")
    console.print(table)
