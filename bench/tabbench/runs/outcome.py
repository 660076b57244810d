"""One attempt at a run: fit, predict, score and write the files."""

import logging
import time
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.errors import DivergedError
from tabbench.fitting.method import Fit, fit_pipeline
from tabbench.fitting.progress import Listener
from tabbench.runs.plan import Run
from tabbench.runs.saved import save_fitted
from tabbench.specs.space import search_space
from tabbench.stats.metrics import score_all
from tabbench.store.files import atomic, write_text
from tabbench.store.predictions import PREDICTIONS_FILE, prediction_table
from tabbench.store.result import Seconds
from tabbench.store.runs import HISTORY_FILE, MODEL_FOLDER
from tabbench.store.settings import BEST_FILE, write_settings
from tabbench.training import machine

if TYPE_CHECKING:
    from tabbench.tuning.search import Tuned

logger = logging.getLogger(__name__)


def attempt(run: Run, table: Table, split: Split, listener: Listener) -> dict[str, Any]:
    """Write all of a run's files but result.json, and return the outcome that goes in there."""

    def report(epoch: int, score: float) -> None:
        logger.info("epoch %d: validation %s %.6g", epoch, run.metric, score)
        listener.epoch(epoch, score)

    tuned = _tune(run, table, split, listener) if search_space(run.settings) else None
    fit = fit_pipeline(tuned.settings if tuned else run.settings, table, split, report)
    val = fit.pipeline.predict(table.features.iloc[split.val])
    started = time.monotonic()
    test = fit.pipeline.predict(table.features.iloc[split.test])
    seconds = Seconds(
        fit=fit.seconds, predict=time.monotonic() - started, tune=tuned.seconds if tuned else 0
    )
    if not (np.isfinite(val).all() and np.isfinite(test).all()):
        raise DivergedError("The fitted model predicts values that are not finite.")

    parts = {"val": (split.val, val), "test": (split.test, test)}
    tables = [
        prediction_table(part, table.rows[rows], table.target[rows], predictions, table.classes)
        for part, (rows, predictions) in parts.items()
    ]
    _write_files(run, fit, table, split, pd.concat(tables))
    outcome = _describe(fit, table)
    if tuned:
        outcome["trials"] = len(tuned.trials)
        outcome["details"] = outcome["details"] | {
            "study": run.study_folder().name,
            "best_trial": tuned.best.number,
            "best_settings": tuned.best.settings,
        }
    return outcome | {
        "seconds": seconds,
        "scores": {
            part: score_all(table.task, table.target[rows], predictions)
            for part, (rows, predictions) in parts.items()
        },
    }


def _tune(run: Run, table: Table, split: Split, listener: Listener) -> "Tuned":
    # Imported here so that an untuned run does not load Optuna.
    from tabbench.tuning.search import tune

    tuned = tune(run.settings, table, split, listener, run.study_folder())
    logger.info("Trial %d wins, with %s", tuned.best.number, tuned.best.settings)
    write_settings(run.folder / BEST_FILE, tuned.settings)
    return tuned


def _write_files(run: Run, fit: Fit, table: Table, split: Split, predictions: pd.DataFrame) -> None:
    # The model goes first: it is the largest file, and the likeliest to meet a full disk.
    if run.settings.save_model is not False or (run.folder / MODEL_FOLDER).exists():
        save_fitted(run.folder, fit.pipeline, table, split)
    with atomic(run.folder / PREDICTIONS_FILE) as draft:
        predictions.to_parquet(draft, index=False)
    curve = pd.DataFrame(fit.history.curve or {"epoch": [], "val_score": [], "seconds": []})
    write_text(run.folder / HISTORY_FILE, curve.to_csv(index=False))


def _describe(fit: Fit, table: Table) -> dict[str, Any]:
    model, preprocessor = fit.pipeline.model, fit.pipeline.preprocessor
    used = set(preprocessor.origins)
    return {
        "columns": {
            "numeric": preprocessor.numeric,
            "categorical": [column.name for column in preprocessor.categorical],
            "dropped": [*table.dropped, *(name for name in table.features if name not in used)],
        },
        "epochs": fit.history.epochs or None,
        "best_epoch": fit.history.best_epoch,
        "time_limit_reached": fit.history.time_limit_reached,
        "details": model.details,
        "hardware": {"cpu": machine.cpu_name(), "device": model.hardware, "threads": fit.threads},
    }
