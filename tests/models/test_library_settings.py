"""Our settings must reach every part of the libraries that we wrap."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from fresh_fit import predictions, threads_started_by
from helpers import make_frame


@pytest.mark.skipif(sys.platform != "linux", reason="relies on OpenMP keeping its threads")
def test_one_thread_means_one():
    pytest.importorskip("xgboost")
    models = ["lightgbm", "xgboost", "knn"]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        started = dict(zip(models, fresh.map(threads_started_by, models), strict=True))
    assert started == dict.fromkeys(models, 0)


@pytest.mark.parametrize(
    ("model", "setting"),
    [("lightgbm", "max_bin=3"), ("xgboost", "max_bin=3"), ("catboost", "border_count=2")],
)
def test_three_bins_give_three_values(model, setting):
    pytest.importorskip(model)
    x = np.linspace(1, 2, 300)
    frame = make_frame(n_rows=300)[[]].assign(x=x, y=x + 0.123)
    values = predictions(frame, f"model={model}", f"++model.{setting}", "model.n_estimators=50")
    assert 2 <= len(np.unique(values)) <= 3
