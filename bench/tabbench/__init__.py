"""Find out which model is best on your tables."""

import logging
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tabbench.upgrades import MovedModules

if TYPE_CHECKING:
    from tabbench.api.estimators import TabbenchClassifier, TabbenchRegressor
    from tabbench.api.loading import load
    from tabbench.api.racing import race
    from tabbench.api.refitting import refit
    from tabbench.api.running import run
    from tabbench.reporting.ranking.leaderboard import leaderboard_table as leaderboard

__all__ = ["TabbenchClassifier", "TabbenchRegressor", "leaderboard", "load", "race", "refit", "run"]
__version__ = "0.3.0"

# Imported on first use, so that `import tabbench` loads nothing heavy.
_HOMES = {
    "TabbenchClassifier": ("api.estimators", "TabbenchClassifier"),
    "TabbenchRegressor": ("api.estimators", "TabbenchRegressor"),
    "leaderboard": ("reporting.ranking.leaderboard", "leaderboard_table"),
    "load": ("api.loading", "load"),
    "race": ("api.racing", "race"),
    "refit": ("api.refitting", "refit"),
    "run": ("api.running", "run"),
}

logging.getLogger(__name__).addHandler(logging.NullHandler())
sys.meta_path.append(MovedModules())


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, attribute = _HOMES[name]
    return getattr(import_module(f"{__name__}.{module}"), attribute)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
