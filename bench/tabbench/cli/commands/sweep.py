"""Run many models on many datasets, then rank them. Repeat the command to carry on.

examples:
  tabbench sweep model=mlp,ftt,lightgbm dataset=adult,wine seeds=3 jobs=2
  tabbench sweep model=fast suite=quick --dry-run
  tabbench sweep model=all suite=cc18 tune.trials=50 cluster=slurm cluster.partition=gpu
"""

import argparse
from contextlib import closing

from tabbench.cli import options
from tabbench.cli.commands.leaderboard import show_leaderboard_of
from tabbench.cli.views.sweep import follow, show_cost, show_jobs, show_plan
from tabbench.config.compose import compose_settings
from tabbench.store.sweeps import Ending
from tabbench.sweeps import slurm
from tabbench.sweeps.local import run_in_workers
from tabbench.sweeps.plan import Sweep, plan_sweep, saving_models_sparingly
from tabbench.sweeps.slurm_site import SlurmSite


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_overrides(parser)
    parser.add_argument(
        "--dry-run", "-n", action="store_true", help="check the settings, show the plan and stop"
    )


def main(arguments: argparse.Namespace) -> int:
    everything = saving_models_sparingly(compose_settings(*options.read_overrides(arguments)))
    if arguments.cfg:
        return options.print_configs(everything)
    sweep = plan_sweep(everything)
    show_plan(sweep)
    status = int(bool(sweep.unreadable))
    if arguments.dry_run:
        if sweep.pending:
            show_cost(sweep)
        return status
    sweep.rename_finished()
    if sweep.pending:
        if sweep.cluster.kind == "slurm":
            failures = _run_on_slurm(sweep)
            if not sweep.cluster.wait:
                return status
        else:
            failures = _run_here(sweep)
        status = max([status, *(2 if failure.wrong_input else 1 for failure in failures)])
    trust = [own.module for s in everything if (own := s.derived.own_metric)]
    show_leaderboard_of([run.folder for run in (*sweep.finished, *sweep.pending)], trust)
    return status


def _run_here(sweep: Sweep) -> list[Ending]:
    folder = sweep.store_plan(sweep.pending)
    with closing(run_in_workers(sweep.pending, sweep.jobs, folder)) as endings:
        return follow(endings, sweep)


def _run_on_slurm(sweep: Sweep) -> list[Ending]:
    site = SlurmSite(sweep.cluster)
    queued = slurm.find_queued(sweep, site)
    taken = {run.run_id for job in queued for run in job.runs}
    runs = [run for run in sweep.pending if run.run_id not in taken]
    submitted = slurm.submit(runs, sweep.store_plan(runs), site) if runs else []
    show_jobs(submitted, queued, sweep)
    if not sweep.cluster.wait:
        return []
    return follow(slurm.wait_for([*queued, *submitted], site), sweep)
