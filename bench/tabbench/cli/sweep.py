"""Run many models on many datasets, then rank them.

example:
  tabbench sweep model=mlp,ftt,lightgbm dataset=adult,wine seeds=3
"""

import argparse

from tabbench.cli import options
from tabbench.cli.console import say
from tabbench.cli.leaderboard import show_leaderboard_of
from tabbench.config.compose import compose_settings
from tabbench.data.loading import load_table
from tabbench.data.splits import make_splits
from tabbench.experiment.plan import plan_runs
from tabbench.experiment.runner import execute
from tabbench.store.runs import RunStore


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_overrides(parser)


def main(arguments: argparse.Namespace) -> int:
    folders, failed = [], False
    for settings in compose_settings(*options.read_overrides(arguments)):
        table = load_table(settings.dataset, settings.split)
        splits = {split.fold: split for split in make_splits(table, settings.split)}
        store = RunStore(settings.results_dir)
        for run in plan_runs(settings, table, list(splits.values()), store):
            result = execute(run, table, splits[run.fold])
            say(f"{result.status}: {run.label} on {run.dataset}")
            folders.append(run.folder)
            failed |= result.status == "failed"
    show_leaderboard_of(folders)
    return int(failed)
