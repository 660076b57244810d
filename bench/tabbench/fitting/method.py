"""The centre: from settings and rows to a predictor and its held-out predictions."""

from dataclasses import dataclass

import numpy as np

from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.fitting.pipeline import Fit, Pipeline, Prepare, finite, fit_pipeline, prepare
from tabbench.fitting.progress import Listener
from tabbench.specs import Settings


@dataclass(frozen=True)
class Fitted:
    """`held_out` has a prediction for each of the table's `rows`, made without training on it."""

    predictor: Pipeline
    rows: np.ndarray
    held_out: np.ndarray
    fit: Fit


def fit_method(
    settings: Settings,
    table: Table,
    split: Split,
    listener: Listener | None = None,
    prepare: Prepare = prepare,
) -> Fitted:
    """Runs, trials and estimators all fit through here. The test rows are never read."""
    fit = fit_pipeline(settings, table, split, (listener or Listener()).epoch, prepare)
    held_out = finite(fit.pipeline.predict(table.features.iloc[split.val]))
    return Fitted(fit.pipeline, split.val, held_out, fit)
