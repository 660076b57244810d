"""A leaderboard in the terminal."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from rich.cells import cell_len
from rich.table import Table

from tabbench.cli.console import console, paragraph, plain_table, say
from tabbench.reporting.ranking.leaderboard import Leaderboard
from tabbench.reporting.render.display import Column, dataset_columns, marked_names, summary_columns
from tabbench.reporting.render.markup import Sheet
from tabbench.store.runs import MODEL_FOLDER, refit_advice

_SHORT_TITLES = {
    "mean rank": "mean\nrank",
    "95% interval": "95%\ninterval",
    "win rate": "win\nrate",
    "improvability": "improv-\nability",
}
# Columns that a narrow terminal drops, in this order. The verdict and notes repeat the first two.
_DISPENSABLE = ["vs best", "missing", "p", "tune", "predict", "win rate"]
_NAME_WIDTH = 16
_MOST_DATASETS = 5


def show_leaderboard(board: Leaderboard) -> None:
    columns = summary_columns(board)
    for title in _DISPENSABLE:
        if _width(columns) > console.width:
            columns = [column for column in columns if column.title != title]
    console.print(table_of(columns))
    scores = [Column("model", marked_names(board)), *dataset_columns(board)]
    if 1 < len(board.grid.datasets) <= _MOST_DATASETS:
        titled = [replace(c, title="\n(".join(c.title.rsplit(" (", 1))) for c in scores]
        console.print("", table_of(titled), sep="")
    console.print()
    paragraph(board.verdict, "bold")
    paragraph(board.method, "dim")
    for note in board.notes:
        paragraph(note, "yellow")
    _show_winning_runs(board)


def show_sheet(sheet: Sheet) -> None:
    paragraph(sheet.caption, "bold")
    console.print(table_of(sheet.columns), "", sep="")
    for remark in sheet.remarks:
        paragraph(remark)


def table_of(columns: Sequence[Column]) -> Table:
    """Build a table in which names wrap on a narrow terminal, and numbers are never cut."""
    table = plain_table()
    table.padding = 0, 0, 0, int(_width(columns) + len(columns) <= console.width)
    for column in columns:
        table.add_column(
            _SHORT_TITLES.get(column.title, column.title),
            justify="right" if column.values else "left",
            overflow="fold",
            min_width=max(map(cell_len, column.cells)) if column.values else None,
        )
    for row in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*row)
    return table


def _width(columns: Sequence[Column]) -> int:
    """Return the least width that shows every number in full, and the start of every name."""
    total = len(columns) - 1
    for column in columns:
        title = _SHORT_TITLES.get(column.title, column.title).split("\n")
        widest = max(map(cell_len, [*title, *column.cells]))
        total += min(widest, _NAME_WIDTH) if column.title == "model" else widest
    return total


def _show_winning_runs(board: Leaderboard) -> None:
    runs = board.winning_runs()
    if not runs:
        return
    console.print()
    for run in runs[:_MOST_DATASETS]:
        kind = "Saved model" if (run.folder / MODEL_FOLDER).is_dir() else "Run (no saved model)"
        say(f"{kind} of {run.model} on {run.dataset}: {shlex.quote(str(run.folder))}")
        if run is runs[0]:
            say(f"  {refit_advice(run.folder, run.result)}", "dim")
    if len(runs) > _MOST_DATASETS:
        say("For another dataset's run, add --model and --dataset to `tabbench leaderboard`.")
