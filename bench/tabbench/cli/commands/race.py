"""Rank models on a table and blend the best, within a time limit. Repeat the command to carry on.

`time_limit` is in seconds of wall time, from the start to the saved model (300). `predict_limit`
caps the seconds that the model may take for 1,000 rows. `model=a,b` races those models in place
of the portfolio. `keep_rows=true` lets the saved model hold training rows.
Ctrl-C keeps the best so far.

examples:
  tabbench race dataset.path=houses.csv dataset.target=price time_limit=180 --out houses-model
  tabbench predict houses-model new.csv
  tabbench race suite=uci time_limit=60
"""

import argparse
from pathlib import Path

from tabbench.cli import flags, options
from tabbench.cli.commands.leaderboard import show_leaderboard_of
from tabbench.cli.views.race import RaceLine, show_race
from tabbench.cli.views.run import show_data
from tabbench.config.races import compose_races
from tabbench.sweeps.race.jobs import IMPORTS
from tabbench.sweeps.race.plan import run_races
from tabbench.workers import preload


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_overrides(parser)
    parser.add_argument("--out", "-o", metavar="DIR", help="a folder for the model to hand on")
    parser.add_argument("--portfolio", metavar="FILE", help="your own list of what to try")
    flags.add_force(parser)


def main(arguments: argparse.Namespace) -> int:
    if not arguments.cfg:
        preload(IMPORTS)
    specs = compose_races(*options.read_overrides(arguments), arguments.portfolio)
    if arguments.cfg:
        return options.print_configs([s for spec in specs for s in spec.models.values()])
    out = Path(arguments.out).expanduser() if arguments.out else None
    races = []
    with RaceLine("race") as line:
        for raced in run_races(
            specs, out, arguments.started, line.watch, show_data, force=arguments.force
        ):
            show_race(raced, out or raced.folder, specs[0])
            races.append(raced)
    if races[-1].verdict.interrupted:
        return 130
    if races[1:]:
        own = specs[0].settings.derived.own_metric
        show_leaderboard_of([raced.folder for raced in races], [own.module] if own else [])
    return 0
