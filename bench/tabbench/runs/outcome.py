"""The work of a run: fit, predict, score and write the files."""

import logging
import time

import pandas as pd

from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.fitting.method import Fitted, fit_method
from tabbench.fitting.pipeline import finite
from tabbench.fitting.progress import Listener
from tabbench.runs.plan import Run
from tabbench.runs.saved import save_fitted
from tabbench.specs.space import search_space
from tabbench.stats.metrics import score_all
from tabbench.store.files import atomic, write_text
from tabbench.store.predictions import PREDICTIONS_FILE, prediction_table
from tabbench.store.result import Outcome, Seconds
from tabbench.store.runs import BEST_FILE, HISTORY_FILE, MODEL_FOLDER, write_settings
from tabbench.training import machine

logger = logging.getLogger(__name__)


def fit_and_score(run: Run, table: Table, split: Split, listener: Listener) -> Outcome:
    """Write all of a run's files but result.json."""
    tuned, details = None, {}
    if search_space(run.settings):
        from tabbench.tuning.search import tune  # Optuna is slow to import

        tuned = tune(run.settings, table, split, listener, run.study_folder())
        logger.info("Trial %d wins, with %s", tuned.best.number, tuned.best.settings)
        write_settings(run.folder / BEST_FILE, tuned.settings)
        details = {
            "study": run.study_folder().name,
            "best_trial": tuned.best.number,
            "best_settings": tuned.best.settings,
        }
    settings = tuned.settings if tuned else run.settings
    fitted = fit_method(settings, table, split, _Logged(listener, run.metric))
    started = time.monotonic()
    test = finite(fitted.predictor.predict(table.features.iloc[split.test]))
    predict_seconds = time.monotonic() - started
    parts = {"val": (fitted.rows, fitted.held_out), "test": (split.test, test)}
    tables = [
        prediction_table(part, table.rows[rows], table.target[rows], predictions, table.classes)
        for part, (rows, predictions) in parts.items()
    ]
    _write_files(run, fitted, table, split, pd.concat(tables))
    fit, model, preprocessor = fitted.fit, fitted.predictor.model, fitted.predictor.preprocessor
    used = set(preprocessor.origins)
    return Outcome(
        status="done",
        scores={
            part: score_all(table.task, table.target[rows], predictions)
            for part, (rows, predictions) in parts.items()
        },
        columns={
            "numeric": preprocessor.numeric,
            "categorical": [column.name for column in preprocessor.categorical],
            "dropped": [*table.dropped, *(name for name in table.features if name not in used)],
        },
        epochs=fit.history.epochs or None,
        best_epoch=fit.history.best_epoch,
        time_limit_reached=fit.history.time_limit_reached,
        trials=len(tuned.trials) if tuned else 0,
        seconds=Seconds(
            fit=fit.seconds, predict=predict_seconds, tune=tuned.seconds if tuned else 0
        ),
        details=model.details | details,
        hardware={"cpu": machine.cpu_name(), "device": model.hardware, "threads": fit.threads},
    )


class _Logged(Listener):
    def __init__(self, display: Listener, metric: str) -> None:
        self.display, self.metric = display, metric

    def epoch(self, epoch: int, score: float) -> None:
        logger.info("epoch %d: validation %s %.6g", epoch, self.metric, score)
        self.display.epoch(epoch, score)


def _write_files(
    run: Run, fitted: Fitted, table: Table, split: Split, predictions: pd.DataFrame
) -> None:
    # The model goes first: it is the largest file, and the likeliest to meet a full disk.
    if run.settings.save_model is not False or (run.folder / MODEL_FOLDER).exists():
        save_fitted(run.folder, fitted.predictor, table, split)
    with atomic(run.folder / PREDICTIONS_FILE) as draft:
        predictions.to_parquet(draft, index=False)
    curve = pd.DataFrame(fitted.fit.history.curve or {"epoch": [], "val_score": [], "seconds": []})
    write_text(run.folder / HISTORY_FILE, curve.to_csv(index=False))
