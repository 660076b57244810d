"""The work of a run: fit, predict, score and write the files."""

import logging
import time
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tabbench.data.splits import Split, copies_in
from tabbench.data.table import Table
from tabbench.fitting.decisions import cautions_about
from tabbench.fitting.method import Fitted, fit_method
from tabbench.fitting.pipeline import finite
from tabbench.fitting.predictor import write_model
from tabbench.fitting.preparing import Prepare, prepare
from tabbench.fitting.progress import Listener
from tabbench.fitting.scoring import copies_caution
from tabbench.runs.plan import Run
from tabbench.specs.space import search_space
from tabbench.stats.metrics import score_all
from tabbench.store.files import atomic, write_text
from tabbench.store.predictions import PREDICTIONS_FILE, UNIT_COLUMN, prediction_table
from tabbench.store.result import Outcome, Seconds
from tabbench.store.rows import write_rows
from tabbench.store.runs import (
    BEST_FILE,
    HISTORY_FILE,
    MODEL_FOLDER,
    VALIDATED_FOLDER,
    write_settings,
)
from tabbench.training import machine

if TYPE_CHECKING:
    from tabbench.tuning.search import Tuned

logger = logging.getLogger(__name__)

_TIMED_ROWS = 1000  # predicted for the clock alone, where there are no test rows


def fit_and_score(
    run: Run, table: Table, split: Split, listener: Listener, shared: Prepare | None = None
) -> Outcome:
    """Write all of a run's files but result.json. `shared` is preprocessing that others use too."""
    logged, keep_in = _Logged(listener, run.metric), run.members
    if search_space(run.settings):
        tuned = _tune(run, table, split, listener)
        fitted = tuned.fit(table, split, logged, keep_in)
    else:
        tuned, fitted = (
            None,
            fit_method(
                run.settings, table, split, logged, keep_in=keep_in, prepare=shared or prepare
            ),
        )
    timed = split.test if len(split.test) else split.train[:_TIMED_ROWS]
    started = time.monotonic()
    test = finite(fitted.predictor.predict(table.features.iloc[timed]))
    seconds = Seconds(
        fit=fitted.seconds, predict=time.monotonic() - started, tune=tuned.seconds if tuned else 0
    )
    parts = {"val": (fitted.rows, fitted.held_out)}
    parts |= {"test": (split.test, test)} if len(split.test) else {}
    threshold = fitted.predictor.decision.threshold
    metric = run.settings.metric_on(table).at(threshold)
    tables = [
        prediction_table(
            part,
            table.rows[rows],
            table.target[rows],
            predictions,
            table.classes,
            table.weights_of(rows),
            metric,
        )
        for part, (rows, predictions) in parts.items()
    ]
    if (units := _units(run, table, split)) is not None:
        for frame, (rows, _) in zip(tables, parts.values(), strict=True):
            frame.insert(2, UNIT_COLUMN, units[rows])
    stored = pd.concat(tables)
    _write_files(run, fitted, table, split, stored)
    histories, model = [fit.history for fit in fitted.fits], fitted.predictor.pipelines[0].model
    details = model.details | (_describe_study(run, tuned) if tuned else {})
    if run.settings.bag.folds:
        details["bag"] = {"members": len(histories), "held_out_rows": len(fitted.rows)}
    if not len(split.test):
        details["timed_rows"] = len(timed)
    if (size := run.settings.bag.max_rows) and size < len(split.train) + len(split.val):
        details["sample_rows"] = size
    return Outcome(
        status="done",
        scores={
            part: score_all(
                table.task, table.target[rows], predictions, table.weights_of(rows), metric
            )
            for part, (rows, predictions) in parts.items()
        },
        threshold=threshold,
        cautions=[
            *fitted.notices,
            *cautions_about(stored),
            *copies_caution(table, split, stored, metric),
        ],
        columns=_columns(fitted, table),
        epochs=round(fmean(history.epochs for history in histories)) or None,
        best_epoch=round(fmean(history.best_epoch or 0 for history in histories)) or None,
        time_limit_reached=any(history.time_limit_reached for history in histories),
        trials=len(tuned.trials) if tuned else 0,
        recipe=list(fitted.recipe),
        seen=fitted.n_seen / len(table),
        seconds=seconds,
        details=details,
        hardware={
            "cpu": machine.cpu_name(),
            "device": model.hardware,
            "threads": fitted.fits[0].threads,
        },
    )


def _units(run: Run, table: Table, split: Split) -> np.ndarray | None:
    """Number the groups, the times or a bag's copies, which statistics must take as wholes."""
    if table.split_key is not None:
        return np.unique_inverse(table.split_key).inverse_indices
    return copies_in(table, split) if run.settings.bag.folds else None


class _Logged(Listener):
    def __init__(self, display: Listener, metric: str) -> None:
        self.display, self.metric = display, metric

    def epoch(self, epoch: int, score: float) -> None:
        logger.info("epoch %d: validation %s %.6g", epoch, self.metric, score)
        self.display.epoch(epoch, score)

    def members(self, done: int, count: int, score: float | None) -> None:
        if score is not None:
            logger.info("member %d of %d: held-out %s %.6g", done, count, self.metric, score)
        self.display.members(done, count, score)


def _tune(run: Run, table: Table, split: Split, listener: Listener) -> "Tuned":
    from tabbench.tuning.search import tune  # Optuna is slow to import

    # The trials are of use to this run only if they have its seed.
    keep_in = run.members if run.settings.seed == run.settings.tune.seed else None
    tuned = tune(
        run.settings, table, split, listener, run.study_folder(), keep_in, bool(run.siblings)
    )
    logger.info("Trial %d wins, with %s", tuned.best.number, tuned.best.settings)
    write_settings(run.folder / BEST_FILE, tuned.settings)
    return tuned


def _describe_study(run: Run, tuned: "Tuned") -> dict[str, Any]:
    from tabbench.tuning.importance import setting_importance

    blended = [{"trial": number, "weight": weight} for number, weight in tuned.weights.items()]
    return {
        "study": run.study_folder().name,
        "best_trial": tuned.best.number,
        "best_settings": tuned.best.settings,
        "setting_importance": setting_importance(run.settings, tuned.trials),
    } | ({"blended_trials": blended} if run.settings.tune.ensemble else {})


def _columns(fitted: Fitted, table: Table) -> dict[str, list[str]]:
    preprocessors = [pipeline.preprocessor for pipeline in fitted.predictor.pipelines]
    used = {name for preprocessor in preprocessors for name in preprocessor.origins}
    return {
        "numeric": [name for name in table.numeric if name in used],
        "categorical": [name for name in table.categorical if name in used],
        "text": [name for name in table.text if name in used],
        "dropped": [*table.dropped, *(name for name in table.features if name not in used)],
    }


def _write_files(
    run: Run, fitted: Fitted, table: Table, split: Split, predictions: pd.DataFrame
) -> None:
    # The model goes first: it is the largest file, and the likeliest to meet a full disk.
    if run.settings.save_model is not False or (run.folder / MODEL_FOLDER).exists():
        _save_model(run.folder, fitted, table, split)
    with atomic(run.folder / PREDICTIONS_FILE) as draft:
        predictions.to_parquet(draft, index=False)
    curve = [
        row | ({"member": number} if len(fitted.fits) > 1 else {})
        for number, fit in enumerate(fitted.fits)
        for row in fit.history.curve
    ]
    history = pd.DataFrame(curve or {"epoch": [], "val_score": [], "seconds": []})
    write_text(run.folder / HISTORY_FILE, history.to_csv(index=False))


def _save_model(folder: Path, fitted: Fitted, table: Table, split: Split) -> None:
    """Write model/ into a run's folder, and what `explain` needs beside it."""
    first = fitted.validated.pipelines[0]
    training = split.known if first.fold else split.train
    if not first.settings.about.keeps_rows and first.settings.model_package == "tabbench":
        training = training[:0]  # their targets serve only to show a prediction's neighbours
    labels = table.target[training]
    labels = np.array(table.classes, object)[labels] if table.classes else labels
    held_out = table.features.iloc[fitted.rows].set_axis(table.rows[fitted.rows])
    write_rows(folder, held_out, pd.Series(labels, table.rows[training]))
    if fitted.validated is not fitted.predictor:
        write_model(folder / VALIDATED_FOLDER, fitted.validated.save)
    intervals = None if table.classes else fitted.intervals(table)
    write_model(folder / MODEL_FOLDER, fitted.predictor.save, intervals)
