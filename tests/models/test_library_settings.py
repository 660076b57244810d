"""Our settings must reach every part of the libraries that we wrap."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest

import tabbench as api
from fresh_fit import predictions, threads_started_by
from helpers import make_frame, make_table, settings_for
from tabbench.data.splits import make_splits
from tabbench.errors import InputError, UnsupportedError
from tabbench.fitting.method import fit_method
from tabbench.specs import SplitSpec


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


@cache
def defaults_of(model):
    settings = settings_for(f"model={model}", "threads=1")
    pytest.importorskip(settings.about.requires or "sklearn")
    is_booster = model in ("lightgbm", "xgboost", "catboost")
    return settings.updated({"model.n_estimators": 5}) if is_booster else settings


def held_out(model, arguments, task="binary"):
    changes = {f"model.{name}": value for name, value in arguments.items()}
    settings = defaults_of(model).updated(changes | {"derived.changed": changes})
    table = make_table(make_frame(task, 150))
    return fit_method(settings, table, *make_splits(table, SplitSpec())).held_out


@pytest.mark.parametrize(
    ("model", "arguments", "advice"),
    [
        ("lightgbm", {"num_leafs": 2}, "Did you mean 'num_leaf"),
        ("lightgbm", {"class_weight": "balanced"}, "Set class_weight"),
        ("lightgbm", {"eta": 0.9}, "model.learning_rate"),
        ("lightgbm", {"num_iterations": 2}, "model.n_estimators"),
        ("lightgbm", {"nrounds": 2}, "model.n_estimators"),
        ("lightgbm", {"early_stopping": 2}, "trainer.patience"),
        ("lightgbm", {"random_state": 2}, "model.seed"),
        ("lightgbm", {"rate_drop": 0.5}, "boosting=dart"),
        ("lightgbm", {"min_child_samples": 5, "min_data_in_leaf": 9}, "model.min_data_in_leaf"),
        ("xgboost", {"max_dept": 2}, "Did you mean 'max_depth"),
        ("xgboost", {"class_weight": "balanced", "verbosity": 0}, "Set class_weight"),
        ("xgboost", {"eta": 0.9}, "model.learning_rate"),
        ("xgboost", {"lambda": 9}, "model.reg_lambda"),
        ("xgboost", {"huber_slope": 2}, "no use for model.huber_slope"),
        ("xgboost", {"eval_metric": "auc"}, "set metric"),
        ("catboost", {"dept": 2}, "dept"),
        ("catboost", {"eta": 0.9}, "learning_rate"),
        ("catboost", {"od_wait": 2}, "trainer.patience"),
        ("catboost", {"iterations": 2, "n_estimators": 3}, "model.iterations"),
        ("random_forest", {"max_dept": 2}, "max_dept"),
        ("random_forest", {"n_jobs": 2}, "Set threads"),
        ("knn", {"p": 1, "metric": "cosine"}, "minkowski"),
        ("dummy", {"constant": 1}, "strategy=constant"),
        ("tabpfn", {"random_state": 3}, "Set seed"),
        ("tabpfn", {"n_estimator": 3}, "n_estimator"),
        ("tabicl", {"categorical_features_indices": [0]}, "as numbers"),
    ],
)
def test_an_argument_without_effect_is_refused_with_advice(model, arguments, advice):
    with pytest.raises(InputError, match=advice):
        held_out(model, arguments)


@pytest.mark.parametrize("model", ["lightgbm", "xgboost"])
def test_an_argument_for_two_classes_makes_other_tasks_unsupported(model):
    assert not np.allclose(held_out(model, {"scale_pos_weight": 5}), held_out(model, {}))
    with pytest.raises(UnsupportedError, match="scale_pos_weight"):
        held_out(model, {"scale_pos_weight": 5}, "multiclass")


@pytest.mark.parametrize(
    ("model", "added", "listed", "value"),
    [
        ("lightgbm", "min_data_in_leaf", "min_child_samples", 3),
        ("lightgbm", "min_data", "min_child_samples", 3),
        ("lightgbm", "sub_row", "subsample", 0.5),
        ("xgboost", "min_split_loss", "gamma", 20),
        ("catboost", "iterations", "n_estimators", 2),
    ],
)
def test_a_name_that_the_library_prefers_stands_for_the_listed_one(model, added, listed, value):
    under_added = held_out(model, {added: value})
    np.testing.assert_array_equal(under_added, held_out(model, {listed: value}))
    assert not np.allclose(under_added, held_out(model, {}))


def test_an_argument_is_taken_once_its_condition_holds():
    options = {"objective": "quantile"}
    low, high = (held_out("lightgbm", options | {"alpha": a}, "regression") for a in (0.1, 0.9))
    assert (low < high).all()


def test_random_thresholds_can_part_a_columns_two_highest_values():
    size = np.random.default_rng(0).choice([8, 16, 32], 600)
    frame = pd.DataFrame({"size": size, "y": size + 0.5})
    run = api.run(
        "lightgbm", frame, "y", settings={"model.extra_trees": True, "dataset.task": "regression"}
    )
    assert run.scores["test"]["rmse"] < 0.1
