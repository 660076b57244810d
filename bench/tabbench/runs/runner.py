"""Carrying out a planned run exactly once, and recording however it ends."""

import logging
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from tabbench.data.columns.layout import Layout, reads_alike
from tabbench.data.splits import Split, bag_notices
from tabbench.data.table import Table
from tabbench.errors import InputError, UnsupportedError
from tabbench.fitting.failures import describe_failure, is_models_failure
from tabbench.fitting.progress import Listener
from tabbench.runs.log import logging_to
from tabbench.runs.plan import Run
from tabbench.runs.tracking import Tracker, require_tracker
from tabbench.store.code import OwnCode
from tabbench.store.files import remove, write_text
from tabbench.store.locks import locked
from tabbench.store.manifest import PIPELINE_FILE, read_manifest, write_manifest
from tabbench.store.result import RESULT_FILE, Outcome, Result, read_result, write_result
from tabbench.store.runs import (
    CONFIG_FILE,
    LOG_FILE,
    MEMBERS_FOLDER,
    MODEL_FOLDER,
    STARTED_FILE,
    write_settings,
)
from tabbench.store.sweeps import PlannedRun
from tabbench.training import machine

if TYPE_CHECKING:
    from tabbench.fitting.preparing import Prepare

logger = logging.getLogger(__name__)


def stored_result(run: Run, layout: Layout | None = None) -> Result | None:
    """Return the run's stored result, or None if the run still needs work.

    The stored run is updated to the current label, dataset name and `layout`.
    """
    stored = None if run.settings.force else read_result(run.folder)
    if stored is None or not run.is_satisfied_by(stored):
        return None
    if layout and adopt_reading(run.folder, layout):
        write_settings(run.folder / CONFIG_FILE, run.settings)
    label = run.label if run.settings.name else None
    return renamed(run.folder, stored, label, run.dataset if run.settings.dataset.name else None)


def renamed(folder: Path, stored: Result, label: str | None, dataset: str | None) -> Result:
    """Give a stored result the names that the user has now chosen, if any."""
    names = {"label": label or stored.label, "dataset": dataset or stored.dataset}
    if (result := stored.model_copy(update=names)) != stored:
        write_result(folder, result)
    return result


def adopt_reading(run: Path, layout: Layout) -> bool:
    """Update how a finished run's model reads new rows. Returns whether anything changed.

    A setting such as `dataset.missing` may leave the training table as it was, and yet matter in
    new rows.
    """
    has_changed = False
    for path in (run / MODEL_FOLDER).rglob(PIPELINE_FILE):
        try:
            manifest = read_manifest(path)
        except (OSError, ValueError, KeyError):  # loading the model will report that
            continue
        if not reads_alike(manifest["layout"], layout):
            write_manifest(path, manifest | {"layout": layout})
            has_changed = True
    return has_changed


def execute(
    run: Run,
    table: Table,
    split: Split,
    listener: Listener | None = None,
    prepare: "Prepare | None" = None,
) -> Result:
    """Return the run's result, doing the work unless it is done.

    A model's failure is a result. Wrong input and a failing disk are raised.
    """
    with locked(run.folder):
        return execute_locked(run, table, split, listener or Listener(), prepare)


def execute_locked(
    run: Run, table: Table, split: Split, listener: Listener, prepare: "Prepare | None" = None
) -> Result:
    """`execute`, for a caller that holds the run's lock."""
    # Whoever held the lock before us may have finished this very run.
    if stored := stored_result(run, table.layout):
        return stored
    for notice in (notices := bag_notices(table, split, run.settings.split, run.settings.bag)):
        logger.warning("%s", notice)
    require_tracker(run.settings)
    write_settings(run.folder / CONFIG_FILE, run.settings)
    write_text(run.folder / STARTED_FILE, as_planned(run).model_dump_json())
    source = OwnCode.of(run.settings.model_class)  # now, as it may be edited during training
    commit = source and source.commit()
    tracker, outcome = Tracker(run, listener), None
    try:
        with logging_to(run.folder / LOG_FILE):
            outcome = _try(run, table, split, tracker, prepare)
    except InputError:
        remove(run.folder / STARTED_FILE)
        if not (run.folder / RESULT_FILE).exists():
            remove(run.folder / CONFIG_FILE)
            remove(run.folder / LOG_FILE)
        raise
    finally:
        tracker.finish(outcome)
    if source:
        source.copy_to(run.folder)
    rows = {"train": len(split.train), "val": len(split.val), "test": len(split.test)}
    known = {"warnings": [*table.warnings, *notices], "peak_memory_mb": machine.peak_memory_mb()}
    return record(run, outcome.model_copy(update={"rows": rows, "commit": commit, **known}))


def record(run: Run, outcome: Outcome) -> Result:
    """Store how a run ended. Only a success replaces a finished result."""
    finished = datetime.now(UTC).isoformat()
    stamp = {"versions": machine.versions(), "finished": finished}
    result = run.result(outcome.model_copy(update=stamp))
    earlier = None if result.status == "done" else read_result(run.folder)
    if earlier is None or earlier.status != "done":
        write_result(run.folder, result)
    remove(run.folder / STARTED_FILE)
    if result.status != "failed" and all(map(_has_ended, run.siblings)):
        for folder in (run.folder, *run.siblings):
            remove(folder / MEMBERS_FOLDER)
    return result


def _has_ended(folder: Path) -> bool:
    return (folder / RESULT_FILE).exists() and not (folder / STARTED_FILE).exists()


def as_planned(run: Run) -> PlannedRun:
    return PlannedRun(
        run_id=run.run_id,
        label=run.label,
        dataset=run.dataset,
        fold=run.fold,
        seed=run.settings.seed,
    )


def _try(
    run: Run, table: Table, split: Split, listener: Listener, prepare: "Prepare | None"
) -> Outcome:
    # Imported here so that a finished run is shown without loading the fitting code.
    from tabbench.runs.outcome import fit_and_score

    logger.info("%s", run.title)
    try:
        return fit_and_score(run, table, split, listener, prepare)
    except UnsupportedError as error:
        logger.info("Unsupported: %s", error)
        return Outcome(status="unsupported", error=str(error))
    except Exception as error:
        if not is_models_failure(error):
            raise
        logger.info("The run failed.", exc_info=True)
        return Outcome(status="failed", error=describe_failure(error))
