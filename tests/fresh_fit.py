"""Fits that a new process can import and run."""

import psutil

from helpers import make_frame, make_table, settings_for
from tabbench.data.splits import make_splits
from tabbench.fitting.pipeline import fit_pipeline
from tabbench.models.loading.factory import model_factory
from tabbench.specs import SplitSpec


def predictions(frame, *words):
    table = make_table(frame)
    (split,) = make_splits(table, SplitSpec())
    fit = fit_pipeline(settings_for(*words), table, split, lambda *_: None)
    return fit.pipeline.predict(table.features)


def threads_started_by(model):
    model_factory(settings_for(f"model={model}"))  # importing a library may start threads
    frame, before = make_frame(n_rows=3000), psutil.Process().num_threads()
    predictions(frame, f"model={model}", "threads=1")
    return psutil.Process().num_threads() - before
