"""Search for a model's best settings on the validation rows, then run the model with them.

The budget is 50 trials, unless you give tune.trials or tune.time_limit. It is a total:
stored trials count towards it. All other settings are as for `run`.

examples:
  tabbench tune model=mlp dataset=adult
  tabbench tune model=lightgbm dataset=adult tune.time_limit=600 seeds=5
  tabbench tune model=mlp dataset=wine model.dropout=0.2 space.trainer.lr.high=0.003
"""

import argparse

from tabbench.cli import options
from tabbench.cli.commands import run
from tabbench.config.compose import settings_from

DEFAULT_TRIALS = 50

configure = run.configure


def main(arguments: argparse.Namespace) -> int:
    overrides, catalog = options.read_overrides(arguments)
    given = {override.key: override.values for override in overrides}
    has_stored_budget = (
        arguments.stored and settings_from(arguments.stored, [], catalog).tune.enabled
    )
    if "tune.trials" not in given and not has_stored_budget:
        is_timed = given.get("tune.time_limit", (None,)) != (None,)
        arguments.overrides.insert(0, f"tune.trials={'null' if is_timed else DEFAULT_TRIALS}")
    return run.main(arguments)
