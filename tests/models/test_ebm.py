"""Our tables predict what the package's estimator does, and `explain` shows the true shapes."""

import multiprocessing
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tabbench as api
from helpers import only_run, settings_for, tabbench
from tabbench.data.encoded import Rows, Schema
from tabbench.errors import InputError
from tabbench.specs import TrainerSpec
from tabbench.stats.metrics import METRICS
from tabbench.training.context import Context

glassbox = pytest.importorskip("interpret.glassbox")

from tabbench.models.ebm import EBM  # noqa: E402

BRIEF = {"max_rounds": 15, "learning_rate": 0.3, "smoothing_rounds": 0, "outer_bags": 2}
BRIEF |= {"interaction_smoothing_rounds": 0, "max_interaction_bins": 8}


@pytest.fixture(scope="module")
def arguments():
    return settings_for("model=ebm").model_arguments | BRIEF


def rows_for(n_classes, categories=(1, 2, 3), seed=0):
    random = np.random.default_rng(seed)
    x, codes = random.normal(size=(200, 2)).round(1), random.choice(categories, (200, 1))
    signal = x[:, 0] * x[:, 1] + codes[:, 0]
    x[random.random(x.shape) < 0.1] = np.nan
    y = np.digitize(signal, [1.5, 2.5][: n_classes - 1]) if n_classes else signal
    return Rows(x.astype(np.float32), codes, y)


def fitted(arguments, n_classes=0, **context):
    model, rows = EBM(Schema(2, 2, (4,), n_classes), TrainerSpec(), arguments), rows_for(n_classes)
    return model, model.fit(rows, rows, Context(METRICS["rmse"], **context))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_predicts_the_mean_score_of_the_packages_own_fits(arguments, n_classes, monkeypatch):
    machines, build = [], EBM._machine
    monkeypatch.setattr(EBM, "_machine", lambda *a: machines.append(build(*a)) or machines[-1])
    model, _ = fitted(arguments | {"max_pairs": 2}, n_classes)
    new = rows_for(n_classes, categories=(0, 1, 2, 3), seed=1)
    method = "decision_function" if n_classes else "predict"
    scores = np.mean([getattr(m, method)(new.matrix().astype(float)) for m in machines], axis=0)
    if n_classes:
        odds = np.exp(np.column_stack([0 * scores, scores]) if n_classes == 2 else scores)
        scores = odds / odds.sum(axis=1, keepdims=True)
    assert model.details["pairs"] >= 2
    np.testing.assert_allclose(model.predict(new), scores, atol=1e-9)


def test_a_wide_table_gets_no_pairs(arguments):
    assert fitted(arguments | {"pairs_up_to": 2})[0].details["pairs"] == 0


def test_stops_at_the_deadline_even_where_no_process_may_be_started(arguments, monkeypatch):
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    endless = {"max_rounds": 10**9, "early_stopping_rounds": 0}
    model, history = fitted(arguments | endless, deadline=time.monotonic() + 0.1)
    assert history.time_limit_reached
    assert np.isfinite(model.predict(rows_for(0))).all()


@pytest.mark.parametrize("wrong", [{"n_jobs": 2}, {"learning_rate": 0}, {"missing": "drop"}])
def test_a_wrong_argument_is_named(arguments, wrong):
    with pytest.raises(InputError, match=f"model.{next(iter(wrong))}"):
        EBM(Schema(2, 2, (), 0), TrainerSpec(), arguments | wrong).check()


def test_explain_finds_the_shapes_in_the_users_units_in_a_bag():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"age": random.integers(20, 60, 300), "town": ["a", "b", None] * 100})
    frame["y"] = 5.0 * (frame["age"] >= 40) + 2 * (frame["town"] == "b") + 0.01 * frame["age"]
    frame.to_csv("table.csv", index=False)
    words = [f"model.{key}={value}" for key, value in (BRIEF | {"outer_bags": 1}).items()]
    words += ["preprocess.scaling=quantile", "preprocess.encoding=onehot", "bag.folds=2"]
    assert (
        tabbench("run", "model=ebm", "dataset.path=table.csv", "dataset.target=y", *words).status
        == 0
    )
    outcome = tabbench("explain", only_run(), "--shapes", "shapes.csv", "--figure", "shapes.svg")
    assert outcome.status == 0
    shapes = api.load(only_run()).explain(repeats=1).shapes
    assert len(pd.read_csv("shapes.csv")) == len(shapes)
    age, town = (shapes[shapes["feature"] == name].set_index("value") for name in ("age", "town"))
    assert age["effect"].loc[40] - age["effect"].loc[39] == pytest.approx(5, abs=0.3)
    assert town["effect"]["b"] - town["effect"]["a"] == pytest.approx(2, abs=0.3)
    assert "(missing)" in Path("shapes.svg").read_text()
