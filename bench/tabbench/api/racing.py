"""`tabbench.race`: the `race` command as a function."""

import logging
import time
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from tabbench.api.arguments import Data, as_overrides, catalog_with, data_keys, table_of
from tabbench.api.loading import SavedModel, load
from tabbench.api.locating import Folders
from tabbench.config.overrides import Override
from tabbench.config.races import compose_races
from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.store.forecast import Expected, Shifted
from tabbench.store.verdict import reservations
from tabbench.sweeps.race.jobs import IMPORTS
from tabbench.sweeps.race.plan import run_races
from tabbench.sweeps.race.running import Raced
from tabbench.workers import preload

logger = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Race:
    """The result of `race`. It can be passed wherever the path of its model is wanted.

    `races` has an entry for each dataset and fold. The other attributes describe the first.
    """

    races: Sequence[Raced]
    folder: Path
    trust: Sequence[str] = ()

    @property
    def model(self) -> SavedModel:
        return load(self.folder, trust=self.trust)

    @property
    def ranking(self) -> pd.DataFrame:
        """The candidates in order. Only those that finished have a `score`."""
        return pd.DataFrame([row.model_dump() for row in self.races[0].verdict.standings])

    @property
    def expected(self) -> Expected:
        """The `score` to expect on new rows, between `low` and `high`."""
        return self.races[0].verdict.expected

    @property
    def expected_later(self) -> Shifted | None:
        """The same on later rows, by a `column` of dates, if that differs."""
        return self.races[0].verdict.expected_later

    @property
    def expected_new_groups(self) -> Shifted | None:
        """The same on new values of a `column` of entities, if that differs."""
        return self.races[0].verdict.expected_new_groups

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        result, score = self.races[0].result, self.expected.score
        shown = "undefined" if score is None else f"{score:.4g}"
        return f"<{result.label} on {result.dataset}: expected {result.metric} {shown}>"


def race(
    dataset: Data | None = None,
    target: Hashable | ArrayLike | None = None,
    *,
    time_limit: float = 300,
    out: str | PathLike[str] | None = None,
    model: str | Sequence[str] | None = None,
    portfolio: str | PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    config_dir: Folders = (),
    **keys: Any,
) -> Race:
    """Rank models on a table and blend the best, within `time_limit` seconds of this call.

    `dataset`, `target` and other config keys are as in `run`, and `suite=` takes the place of
    `dataset`. `model` names the models to race in place of the portfolio. The blend is copied to
    `out`. After Ctrl-C, it returns the blend of what has finished.
    """
    started = time.monotonic()
    preload(IMPORTS)
    keys = {"time_limit": time_limit, **(settings or {}), **keys}
    keys |= {} if dataset is None else data_keys(dataset, target, config_dir)
    names = model.split(",") if isinstance(model, str) else model
    overrides = as_overrides(keys) + ([Override("model", tuple(names))] if names else [])
    specs = compose_races(overrides, catalog_with(config_dir), portfolio)
    folder = None if out is None else Path(out).expanduser()
    races = list(
        run_races(
            specs, folder, started, introduce=_warn, read=lambda s: table_of(s, dataset, target)
        )
    )
    for raced in races:
        for notice in (
            *raced.verdict.notices,
            *raced.result.cautions,
            *reservations(raced.verdict),
        ):
            logger.warning("%s", notice)
    own = [settings.model_package for settings in specs[0].models.values()]
    return Race(races, folder or races[0].folder, [name for name in own if name != "tabbench"])


def _warn(table: Table, splits: Sequence[Split]) -> None:
    for warning in table.warnings:
        logger.warning("%s", warning)
