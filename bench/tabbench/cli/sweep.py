"""Run many models on many datasets, then rank them. Repeat the command to carry on.

examples:
  tabbench sweep model=mlp,ftt,lightgbm dataset=adult,wine seeds=3 jobs=2
  tabbench sweep model=fast suite=quick --dry-run
  tabbench sweep model=all suite=cc18 tune.trials=50 cluster=slurm cluster.partition=gpu
"""

import argparse
from contextlib import closing

from tabbench.cli import options
from tabbench.cli.leaderboard import show_leaderboard_of
from tabbench.cli.sweep_view import follow, show_plan
from tabbench.config.compose import compose_settings
from tabbench.experiment.pool import run_in_workers
from tabbench.experiment.sweep import plan_sweep, saving_models_sparingly


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_overrides(parser)
    parser.add_argument(
        "--dry-run", "-n", action="store_true", help="check the settings, show the plan and stop"
    )


def main(arguments: argparse.Namespace) -> int:
    everything = saving_models_sparingly(compose_settings(*options.read_overrides(arguments)))
    if arguments.cfg:
        options.print_configs([settings.model_dump(mode="json") for settings in everything])
        return 0
    sweep = plan_sweep(everything)
    show_plan(sweep)
    status = int(bool(sweep.unreadable))
    if arguments.dry_run:
        return status
    failures = []
    if folder := sweep.begin():
        with closing(run_in_workers(sweep.pending, sweep.jobs, folder)) as endings:
            failures = follow(endings, sweep)
    show_leaderboard_of([run.folder for run in (*sweep.finished, *sweep.pending)])
    return max([status, *(2 if failure.wrong_input else 1 for failure in failures)])
