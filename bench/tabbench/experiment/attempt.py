"""One attempt at a run: fit, predict, score and write the files."""

import logging
import time
from typing import Any

import numpy as np
import pandas as pd

from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.errors import DivergedError
from tabbench.experiment import machine
from tabbench.experiment.fitting import Fit, fit_pipeline
from tabbench.experiment.plan import Run
from tabbench.experiment.progress import Listener
from tabbench.metrics import score_all
from tabbench.store.files import atomic, write_text
from tabbench.store.predictions import PREDICTIONS_FILE, prediction_table
from tabbench.store.result import Seconds
from tabbench.store.runs import HISTORY_FILE, MODEL_FOLDER

logger = logging.getLogger(__name__)


def attempt(run: Run, table: Table, split: Split, listener: Listener) -> dict[str, Any]:
    """Write all of a run's files but result.json, and return the outcome that goes in there."""

    def report(epoch: int, score: float) -> None:
        logger.info("epoch %d: validation %s %.6g", epoch, run.metric, score)
        listener.epoch(epoch, score)

    fit = fit_pipeline(run.settings, table, split, report)
    val = fit.pipeline.predict(table.features.iloc[split.val])
    started = time.monotonic()
    test = fit.pipeline.predict(table.features.iloc[split.test])
    seconds = Seconds(fit=fit.seconds, predict=time.monotonic() - started)
    if not (np.isfinite(val).all() and np.isfinite(test).all()):
        raise DivergedError("The fitted model predicts values that are not finite.")

    parts = {"val": (split.val, val), "test": (split.test, test)}
    tables = [
        prediction_table(part, table.rows[rows], table.target[rows], predictions, table.classes)
        for part, (rows, predictions) in parts.items()
    ]
    _write_files(run, fit, pd.concat(tables))
    return _describe(fit, table) | {
        "seconds": seconds,
        "scores": {
            part: score_all(table.task, table.target[rows], predictions)
            for part, (rows, predictions) in parts.items()
        },
    }


def _write_files(run: Run, fit: Fit, predictions: pd.DataFrame) -> None:
    # The model goes first: it is the largest file, and the likeliest to meet a full disk.
    if run.settings.save_model is not False or (run.folder / MODEL_FOLDER).exists():
        with atomic(run.folder / MODEL_FOLDER) as draft:
            fit.pipeline.save(draft)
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
