"""Train and score one model on one dataset. A run that is finished is shown, not redone.

examples:
  tabbench run model=ftt dataset=adult
  tabbench run model=mlp dataset=wine model.dropout=0.3 seeds=3
  tabbench run model=lightgbm dataset.path=houses.csv dataset.target=price
  tabbench run -m model=mlp,ftt dataset=wine
"""

import argparse

from tabbench.cli import options
from tabbench.cli.console import show_notices
from tabbench.cli.multirun import multirun
from tabbench.cli.views.run import TrainingLine, show_data, show_result
from tabbench.config.compose import compose_settings, settings_from
from tabbench.data.loading import load_table
from tabbench.errors import InputError
from tabbench.runs.plan import plan_on_table
from tabbench.runs.runner import execute, stored_result
from tabbench.specs import Settings
from tabbench.sweeps.plan import refuse_cluster


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_overrides(parser)
    parser.add_argument(
        "--multirun", "-m", action="store_true", help="Hydra's multirun over listed values"
    )
    parser.add_argument(
        "--from", dest="stored", metavar="RUN_DIR", help="start from a run's stored config.yaml"
    )


def main(arguments: argparse.Namespace) -> int:
    overrides, catalog = options.read_overrides(arguments)
    for_hydra = [override for override in overrides if override.block == "hydra"]
    if arguments.stored:
        everything = [settings_from(arguments.stored, overrides, catalog)]
    else:
        everything = compose_settings([o for o in overrides if o not in for_hydra], catalog)
    if arguments.cfg:
        return options.print_configs(everything)
    # A run that was made on a cluster can be repeated here.
    if not arguments.stored or any(override.block == "cluster" for override in overrides):
        refuse_cluster(everything)
    if arguments.multirun and not arguments.stored:
        return multirun(everything, for_hydra, catalog, _multirun_job)
    if for_hydra:
        raise InputError(f"{for_hydra[0]} is a setting of Hydra's multirun. Add -m, or remove it.")
    if len(everything) > 1:
        raise InputError(
            f"These settings make {len(everything)} combinations. "
            "Use `tabbench sweep`, or add -m for Hydra's multirun."
        )
    return run_and_show(everything[0])


def run_and_show(settings: Settings) -> int:
    table = load_table(settings.dataset, settings.split)
    planned = plan_on_table(settings, table)
    show_data(table, list(dict.fromkeys(split for _, split in planned)))
    failed = False
    for run, split in planned:
        result = stored = stored_result(run, table.layout)
        if result is None:
            with TrainingLine(run) as line:
                result = execute(run, table, split, line)
        show_result(result, run.folder, was_stored=stored is not None)
        failed |= result.status == "failed"
    return int(failed)


def _multirun_job(settings: Settings) -> int:
    show_notices()  # a launcher's worker has not been through `tabbench.cli.main`
    return run_and_show(settings)
