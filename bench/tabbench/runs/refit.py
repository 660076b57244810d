"""Refitting a finished run on every row of its table, to get the model to ship."""

import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.errors import InputError, StoreError
from tabbench.fitting.blend import deciding
from tabbench.fitting.decisions import Decision
from tabbench.fitting.intervals import Intervals
from tabbench.fitting.method import fit_recipe
from tabbench.fitting.predictor import Predictor
from tabbench.fitting.progress import Listener
from tabbench.runs.evaluation import promise_of
from tabbench.runs.handing_on import hand_on
from tabbench.runs.saved import intervals_from, load_intervals
from tabbench.stats.metrics import METRICS
from tabbench.store.code import is_unchanged
from tabbench.store.origin import ORIGIN_FILE, REFIT_FILE, Origin
from tabbench.store.predictions import read_predictions
from tabbench.store.result import FORMAT
from tabbench.training import machine

logger = logging.getLogger(__name__)


def refit(
    parent: Path,
    origin: Origin,
    table: Table,
    out: Path,
    resources: dict[str, Any],
    listener: Listener,
) -> Predictor:
    """Fit the recipe of the run or model in `parent`, and save it in `out`.

    `resources` are the `device`, `threads` and `jobs` to use.
    """
    if table.fingerprint != origin.data_fingerprint:
        raise InputError(
            f"These are not the rows that {origin.runs[0]} was run on: the data has changed "
            "since. Repeat the run on the present data, and refit that."
        )
    for model_class, code in {s.model_class: s.derived.code for s, _ in origin.recipe}.items():
        if code and not is_unchanged(model_class, code):
            logger.warning("The source of %s has changed since the run.", model_class)
    intervals = None if table.classes else _intervals_of(parent, table)
    all_rows = resources | {"bag.max_rows": None}
    known_length = {"trainer.time_limit": None}  # more rows take longer for the same epochs
    recipe = [
        (settings.updated(all_rows | (known_length if part.epochs else {})), part)
        for settings, part in origin.recipe
    ]
    if table.has_dates:  # a run that does not mention seasons was made without them
        recipe = [(s.updated({"derived.seasons": bool(s.derived.seasons)}), p) for s, p in recipe]
    rows = np.arange(len(table))
    everything = Split(recipe[0][0].split.kind, 0, rows, rows[:0], rows[:0])
    predictor, seconds, _ = fit_recipe(recipe, table, everything, listener)
    # A refit has no held-out rows, so it takes the run's threshold and calibration.
    predictor = deciding(predictor, Decision(table.positive, origin.threshold, origin.calibration))
    record = {
        "format": FORMAT,
        "label": origin.label,
        "dataset": origin.dataset,
        "runs": origin.runs,
        "rows": len(table),
        "seconds": seconds,
        "recipe": [{"model": s.about.name} | part.model_dump(mode="json") for s, part in recipe],
        "versions": machine.versions(),
    }

    with suppress(StoreError):  # the model is of use without its promise
        origin = origin.model_copy(update={"promised": promise_of(parent, METRICS)})
    hand_on(out, predictor.save, origin, {REFIT_FILE: json.dumps(record, indent=2)}, intervals)
    return predictor


def _intervals_of(parent: Path, table: Table) -> Intervals:
    if (parent / ORIGIN_FILE).exists():
        return load_intervals(parent)
    return intervals_from(table.features.set_axis(table.rows), read_predictions(parent))
