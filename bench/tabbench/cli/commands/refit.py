"""Train a finished run's model again on every row, test rows included, to get the model to ship.

It trains for as many epochs as the run found best. It has no test score and no leaderboard row. The
run may be tuned, bagged or an ensemble. Naming any fold of a cross-validation uses all its folds.

examples:
  tabbench refit results --out houses-model
  tabbench predict houses-model new.csv
"""

import argparse

from tabbench.api.refitting import refit
from tabbench.cli import flags, saved_model
from tabbench.cli.console import say
from tabbench.cli.views.run import StatusLine, show_how_to_predict
from tabbench.store.manifest import read_manifest
from tabbench.store.origin import REFIT_FILE
from tabbench.wording import counted, duration


def configure(parser: argparse.ArgumentParser) -> None:
    saved_model.add_arguments(parser)
    parser.add_argument(
        "--out", "-o", metavar="DIR", help="a new folder (under refits/ in the results folder)"
    )
    parser.add_argument("--data", metavar="FILE", help="the data file, if it cannot be found")
    parser.add_argument("--threads", type=int, help="for each fit (the allocated cores)")
    parser.add_argument("--jobs", type=int, default=1, help="fits at a time (1)")
    flags.add_force(parser)


def main(arguments: argparse.Namespace) -> int:
    keys = "data", "device", "threads", "jobs", "trust", "config_dir", "force"
    with StatusLine("refit") as line:
        options = {key: getattr(arguments, key) for key in keys}
        model = refit(arguments.run, arguments.out, listener=line, **options)
    record = read_manifest(model.folder / REFIT_FILE)
    folds = f", from {len(record['runs'])} folds" if len(record["runs"]) > 1 else ""
    say(f"{record['label']} on all {record['rows']:,} rows of {record['dataset']}{folds}", "bold")
    for part in record["recipe"]:
        length = f" of {counted(part['epochs'], 'epoch')}" if part["epochs"] else ""
        weight = f", weight {part['weight']:.3f}" if len(record["recipe"]) > 1 else ""
        say(f"  {part['model']}: {counted(part['copies'], 'fit')}{length}{weight}")
    say(f"Trained in {duration(record['seconds'])}. No rows are left to test it on. To use it:")
    show_how_to_predict(model.folder, arguments.trust)
    return 0
