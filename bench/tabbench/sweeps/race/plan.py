"""A race on each dataset and fold, one after another."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tabbench.data.loading import load_table
from tabbench.data.splits import Split, make_splits
from tabbench.data.table import Table
from tabbench.errors import InputError
from tabbench.export.requirements import require_exportable
from tabbench.runs.tracking import require_tracker
from tabbench.specs import Settings
from tabbench.specs.race import RaceSpec
from tabbench.store.origin import RACE_FILE
from tabbench.store.outputs import check_folder
from tabbench.sweeps.race.running import Raced, Watch, hand_on_race, run_race
from tabbench.sweeps.race.sizing import planned_for

logger = logging.getLogger(__name__)


def _read(settings: Settings) -> Table:
    return load_table(settings.dataset, settings.split)


def run_races(
    specs: Sequence[RaceSpec],
    out: Path | None,
    started: float,
    watch: Watch = lambda *_: None,
    introduce: Callable[[Table, Sequence[Split]], None] = lambda *_: None,
    read: Callable[[Settings], Table] = _read,
    force: bool = False,
) -> Iterator[Raced]:
    """Yield each race as it ends. Each has the whole limit, the first counted from `started`."""
    if out:
        check_folder(out, RACE_FILE, Path(specs[0].settings.results_dir), force)
    require_tracker(specs[0].settings)
    for spec in specs:
        table = read(spec.settings)
        if spec.exportable:
            require_exportable(table.layout)
        splits = make_splits(table, spec.settings.split)
        is_one_of_many = len(specs) * len(splits) > 1
        if out and is_one_of_many:
            raise InputError(
                "There is a race for each dataset and fold, so no one model to put in "
                f"{out}. Leave that out, or race on one dataset with one fold."
            )
        if len(specs) > 1:  # or they would fill the disk
            spec = spec.with_settings({"save_model": bool(spec.settings.save_model)})
        elif out and spec.settings.save_model is False:
            raise InputError(f"save_model=false leaves no model to put in {out}.")
        if (reading := time.monotonic() - started) > spec.time_limit > 1:
            logger.warning(
                "Reading the table took %.0f s, which is all of time_limit=%g. Only one quick "
                "model will be fitted. Press Ctrl-C to start again with a longer limit.",
                *(reading, spec.time_limit),
            )
        introduce(table, splits)
        for split in splits:
            planned = planned_for(spec, table, split)
            raced = run_race(planned, table, split, started, is_one_of_many, watch)
            if out:
                hand_on_race(out, raced)
            yield replace(raced, not_installed=planned.not_installed)
            if raced.verdict.interrupted:
                return
            started = time.monotonic()
