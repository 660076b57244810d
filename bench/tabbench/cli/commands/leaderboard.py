"""Rank the models in results folders or score CSVs, and say which differences are real.

examples:
  tabbench leaderboard
  tabbench leaderboard results --task regression --csv leaderboard.csv
  tabbench leaderboard results paper.csv --assume-same-splits --latex table.tex
  tabbench leaderboard --current-only --dataset-latex scores.tex
"""

import argparse
import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pandas as pd

from tabbench.cli import flags, selecting
from tabbench.cli.console import say
from tabbench.cli.views.leaderboard import show_leaderboard, show_sheet
from tabbench.errors import InputError
from tabbench.fitting.own_metrics import OwnMetrics
from tabbench.reporting.ranking.groups import PROPERTIES, boards_by
from tabbench.reporting.ranking.leaderboard import Leaderboard, build_leaderboard
from tabbench.reporting.render.markup import (
    by_dataset,
    by_group,
    by_regime,
    latex,
    markdown,
    ranking,
)
from tabbench.reporting.render.output import csv_text
from tabbench.reporting.scores.selection import Selection
from tabbench.reporting.scores.sources import read_runs
from tabbench.store.outputs import check_files, write_file

logger = logging.getLogger(__name__)

_STANDARD_OUTPUT = "-"
_FORMATS: dict[str, tuple[str, Callable[[Leaderboard], str]]] = {
    "csv": ("the leaderboard, a row per model", lambda board: csv_text(board.for_csv())),
    "scores": ("a CSV row per run and metric", lambda board: csv_text(board.scores.for_csv())),
    "markdown": ("the leaderboard as Markdown", lambda board: markdown(ranking(board))),
    "latex": ("the leaderboard as a LaTeX table", lambda board: latex(ranking(board))),
    "dataset-markdown": ("scores by dataset and model", lambda board: markdown(by_dataset(board))),
    "dataset-latex": ("the same as a LaTeX table", lambda board: latex(by_dataset(board))),
    "regime-markdown": ("models by regime", lambda board: markdown(by_regime(board))),
    "regime-latex": ("the same as a LaTeX table", lambda board: latex(by_regime(board))),
}


def configure(parser: argparse.ArgumentParser) -> None:
    selecting.add_sources(parser)
    parser.add_argument("--by", choices=list(PROPERTIES), help="rank within groups of datasets")
    group = parser.add_argument_group("files to write (- prints one in place of the table)")
    for name, (summary, _) in _FORMATS.items():
        group.add_argument(f"--{name}", dest=name, metavar="OUT", help=summary)
    flags.add_force(parser)


def main(arguments: argparse.Namespace) -> int:
    asked = {name: out for name in _FORMATS if (out := getattr(arguments, name)) is not None}
    printed = [name for name, out in asked.items() if out == _STANDARD_OUTPUT]
    if len(printed) > 1:
        raise InputError(f"--{printed[0]} and --{printed[1]} cannot both be printed. Name a file.")
    names = [name for name in asked if name not in printed]
    paths = check_files(map(asked.get, names), selecting.inputs_of(arguments), arguments.force)
    files = dict(zip(names, filter(None, paths), strict=True))
    board = selecting.read_leaderboard(arguments)
    groups = boards_by(board, arguments.by) if arguments.by else {}
    for name, path in files.items():
        write_file(path, _text_of(name, board, groups))
    if printed:
        print(_text_of(printed[0], board, groups), end="")
        for note in board.notes:
            logger.warning("%s", note)
        return 0
    if groups:
        show_sheet(by_group(board, groups))
    else:
        show_leaderboard(board)
    for path in files.values():
        say(f"Wrote {path}")
    return 0


def _text_of(name: str, board: Leaderboard, groups: dict[str, Leaderboard]) -> str:
    if groups and name == "csv":
        tables = {group: own.for_csv() for group, own in groups.items()}
        return csv_text(pd.concat(tables, names=["group"]).reset_index("group"))
    if groups and name in ("markdown", "latex"):
        return (markdown if name == "markdown" else latex)(by_group(board, groups))
    return _FORMATS[name][1](board)


def show_leaderboard_of(run_folders: Iterable[Path], trust: Sequence[str] = ()) -> None:
    scores = read_runs(dict.fromkeys(run_folders))
    if scores.rows["value"].notna().any():
        show_leaderboard(build_leaderboard(scores, Selection(own=OwnMetrics(trust=trust))))
    else:
        say("No run has a score to rank.")
