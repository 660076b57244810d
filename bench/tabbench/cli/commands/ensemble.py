"""Blend the stored runs on each dataset and fold into a weighted ensemble, without training.

The weights are chosen on validation rows. The result joins the leaderboard as `ensemble`.
"""

import argparse
from pathlib import Path

from rich.table import Column

from tabbench.cli.console import console, plain_table, say
from tabbench.runs.ensemble import build_ensembles
from tabbench.stats.metrics import get_metric
from tabbench.store.result import Result
from tabbench.store.runs import RunStore
from tabbench.wording import score_text


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", default="results", metavar="DIR", help="a results folder (results)"
    )
    parser.add_argument(
        "--metric", help="what to optimise, on the tasks that it suits (the runs' own metric)"
    )


def main(arguments: argparse.Namespace) -> int:
    metric = arguments.metric and get_metric(arguments.metric).name
    for folder, result in build_ensembles(RunStore(arguments.folder), metric):
        _show(folder, result)
    return 0


def _show(folder: Path, result: Result) -> None:
    members = result.details["members"]
    chosen = f"{len(members)} of {result.details['candidates']} runs"
    say(f"{result.dataset}, fold {result.fold}: {chosen}", style="bold")
    table = plain_table(
        "member", Column("seed", justify="right"), Column("weight", justify="right")
    )
    for member in members:
        table.add_row(member["label"], str(member["seed"]), f"{member['weight']:.3f}")
    console.print(table)
    scores = [
        f"{part} {score_text(of_part[result.metric])}"
        for part, of_part in result.scores.items()
        if result.metric in of_part
    ]
    say(f"{result.metric}: {', '.join(scores) or 'undefined on these rows'}")
    say(f"Saved in {folder}\n")
