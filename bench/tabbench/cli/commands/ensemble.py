"""Blend the stored runs on each dataset and fold into a weighted ensemble, without training.

The weights are chosen on the held-out rows that the runs share. The result joins the leaderboard.

examples:
  tabbench ensemble results
  tabbench ensemble results --model 'lightgbm*,catboost*' --name trees
"""

import argparse
from pathlib import Path

from rich.table import Column

from tabbench.cli.console import console, plain_table, say, warn
from tabbench.cli.selecting import add_own_metrics, own_metrics
from tabbench.cli.views.run import show_decision
from tabbench.runs.blending import NAME
from tabbench.runs.ensemble import Request, build_ensembles
from tabbench.specs import DecisionSpec
from tabbench.store.result import Result
from tabbench.store.runs import RunStore, refit_advice
from tabbench.wording import score_text


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", default="results", metavar="DIR", help="a results folder (results)"
    )
    parser.add_argument(
        "--metric", help="what to optimise, on the tasks that it suits (the runs' own metric)"
    )
    parser.add_argument(
        "--model", action="append", default=[], help="only these models; * matches anything"
    )
    parser.add_argument("--name", default=NAME, help=f"its row on the leaderboard ({NAME})")
    parser.add_argument(
        "--threshold", help="for two classes: a probability or auto (the runs' own)"
    )
    parser.add_argument("--calibrate", action="store_true", help="rescale the probabilities")
    add_own_metrics(parser)


def main(arguments: argparse.Namespace) -> int:
    decision = DecisionSpec.parse(
        {key: getattr(arguments, key) for key in ("threshold", "calibrate")}
    )
    own = own_metrics(arguments)
    request = Request(arguments.metric, arguments.model, arguments.name, own, decision)
    warnings = {}
    for folder, result in build_ensembles(RunStore(arguments.folder), request):
        _show(folder, result)
        warnings[result.metric] = result.declared_metric.warning
    for warning in filter(None, warnings.values()):
        warn(warning)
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
    say(f"{_rows_used(result)} So the score on them is optimistic.")
    show_decision(result)
    say(f"Saved in {folder}")
    say(refit_advice(folder, result) + "\n", "dim")


def _rows_used(result: Result) -> str:
    shared, most = result.details["held_out_rows"], result.details["most_held_out_rows"]
    if shared < most:
        return (
            f"The weights were chosen on the {shared:,} held-out rows that all candidates share, "
            f"though some have {most:,}: --model can pick those."
        )
    kind = "validation" if shared == result.rows["val"] else "out-of-fold"
    return f"The weights were chosen on {shared:,} {kind} rows."
