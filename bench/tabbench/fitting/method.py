"""Fitting one pipeline on one fold. Nothing here touches the disk."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.errors import UnsupportedError
from tabbench.fitting.pipeline import Pipeline, Prepared, prepare
from tabbench.models.factory import model_factory
from tabbench.specs import Settings
from tabbench.training.context import Context
from tabbench.training.machine import allocated_threads
from tabbench.training.stopping import History


@dataclass(frozen=True)
class Fit:
    pipeline: Pipeline
    history: History
    threads: int
    seconds: float


def fit_pipeline(
    settings: Settings,
    table: Table,
    split: Split,
    report: Callable[[int, float], None],
    prepared: Prepared | None = None,
) -> Fit:
    """Preprocess, unless the rows come `prepared`, and train."""
    if table.task not in settings.about.tasks:
        raise UnsupportedError(f"{settings.about.name} does not take {table.task} tasks.")
    make_model = model_factory(settings)
    started = time.monotonic()
    prepared = prepared or prepare(table, split, settings.preprocess)
    context = Context(
        metric=settings.metric_on(table.task),
        seed=settings.seed,
        device=settings.device,
        threads=settings.threads or allocated_threads(),
        deadline=started + (settings.trainer.time_limit or math.inf),
        report=report,
    )
    model = make_model(prepared.schema)
    history = model.fit(prepared.train, prepared.val, context)
    pipeline = Pipeline(
        settings, prepared.preprocessor, model, table.classes, prepared.known_classes, table.layout
    )
    return Fit(pipeline, history, context.threads, time.monotonic() - started)
