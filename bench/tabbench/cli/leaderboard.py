"""Rank the models in a results folder."""

import argparse
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from tabbench.cli.console import console, plain_table
from tabbench.metrics import METRICS
from tabbench.store.result import read_result
from tabbench.store.runs import RunStore


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", default="results")


def main(arguments: argparse.Namespace) -> int:
    show_leaderboard_of(RunStore(arguments.source).folders.values())
    return 0


def show_leaderboard_of(run_folders: Iterable[Path]) -> None:
    results = [r for r in map(read_result, run_folders) if r and r.status == "done"]
    errors = pd.DataFrame(
        [
            (r.dataset, r.label, METRICS[r.metric].error(r.scores["test"][r.metric]))
            for r in results
        ],
        columns=["dataset", "model", "error"],
    )
    ranks = errors.pivot_table("error", "dataset", "model").rank(axis=1).mean().sort_values()
    table = plain_table("model", "mean rank")
    for model, rank in ranks.items():
        table.add_row(model, f"{rank:.2f}")
    console.print(table)
