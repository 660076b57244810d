"""Reasons for each row, and `explain` within a time limit."""

from itertools import combinations, count, product
from math import comb
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import tabbench as api
from helpers import make_frame, make_reviews, tabbench
from tabbench.fitting import importance
from tabbench.stats.metrics import METRICS

VALUES = {"a": [0.0, 1.0], "b": [1.0, 2.0, 3.0, 4.0], "colour": ["red", "blue"]}
GRID = pd.DataFrame(product(*VALUES.values()), columns=list(VALUES))


def table(task):
    """Each combination equally often, so the grid is the training data's distribution."""
    rows = pd.concat([GRID] * 60, ignore_index=True)
    signal = rows["a"] * rows["b"] + (rows["colour"] == "red") * (2 * rows["a"] - 1)
    signal += 0.5 * np.random.default_rng(0).normal(size=len(rows))
    return rows.assign(y=signal if task == "regression" else signal > 1.5)


def by_enumeration(predict, row):
    def worth(known):
        return predict(GRID.assign(**{name: row[name] for name in known})).mean()

    return [
        sum(
            (worth([*known, name]) - worth(known)) / (3 * comb(2, size))
            for size in range(3)
            for known in combinations(VALUES.keys() - {name}, size)
        )
        for name in VALUES
    ]


@pytest.mark.parametrize(
    ("name", "task", "keys"),
    [
        ("random_forest", "regression", {"model.n_estimators": 10}),
        ("lightgbm", "binary", {"bag.folds": 3}),
        ("lightgbm", "binary", {"bag.folds": 2, "decision.calibrate": True}),
    ],
)
def test_sampled_values_are_shapleys_within_the_stated_error(name, task, keys):
    model = api.load(api.run(name, table(task), "y", settings=keys))
    predict = model.predict if task == "regression" else lambda r: model.predict_proba(r)[:, 1]
    found = model.contributions(GRID)
    truth = np.array([by_enumeration(predict, row) for _, row in GRID.iterrows()])
    stated = np.array(list(found.attrs["standard_error"].values()))
    assert found.attrs["method"] == "sampled"
    assert (np.sqrt(np.mean((found[list(VALUES)] - truth) ** 2, axis=0)) < 2 * stated).all()
    assert (stated < 0.1 * abs(truth).max()).all()
    np.testing.assert_allclose(found.sum(axis=1), predict(GRID), atol=1e-9)
    np.testing.assert_allclose(model.contributions(GRID[3:4]), found[3:4], atol=1e-9)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost"])
def test_a_booster_of_a_regression_uses_its_own_method(name):
    keys = {"bag.folds": 2, "model.n_estimators": 100, "preprocess.encoding": "onehot"}
    model = api.load(api.run(name, table("regression"), "y", settings=keys))
    found = model.contributions(GRID)
    truth = [by_enumeration(model.predict, row) for _, row in GRID.iterrows()]
    assert found.attrs["method"] == "exact"
    # It weighs by the rows that each member drew, which are nearly the grid.
    np.testing.assert_allclose(found[list(VALUES)], truth, atol=0.1)
    np.testing.assert_allclose(found.sum(axis=1), model.predict(GRID), atol=1e-4)


def test_dates_text_and_exposure_are_columns_like_any_other():
    frame = make_reviews().assign(day=pd.date_range("2020", periods=120, freq="W"), years=2.0)
    frame["y"] = 1 + (frame["y"] == "yes") * 3
    keys = {"dataset.text": ["review"], "dataset.exposure": "years", "loss": "poisson"}
    model = api.load(api.run("linear", frame, "y", settings=keys))
    found = model.contributions(rows := frame[50:55])
    assert list(found) == ["age", "shop", "review", "day", "years", "base"]
    pd.testing.assert_series_equal(found.sum(axis=1), pd.Series(model.predict(rows), rows.index))


def test_predict_gives_the_largest_effects_on_the_predicted_class():
    model = api.load(api.run("linear", frame := make_frame("multiclass", gaps=0.05), "y"))
    frame[:20].to_csv("new.csv", index=False)
    outcome = tabbench("predict", model.folder, "new.csv", "--reasons", 2, "--out", "out.csv")
    written, found = pd.read_csv("out.csv"), model.contributions("new.csv")
    assert "sampled" in outcome.err
    np.testing.assert_allclose(found.sum(axis=1), written.filter(like="proba_").max(axis=1))
    sizes = found.drop(columns="base").abs()
    assert written["reason_1"].tolist() == sizes.idxmax(axis=1).tolist()
    np.testing.assert_allclose(written["effect_2"].abs(), np.sort(sizes, axis=1)[:, -2])


def test_short_of_time_the_columns_that_matter_are_still_found(monkeypatch):
    """A made-up clock, on which each prediction takes a second."""
    clock, calls = SimpleNamespace(monotonic=lambda: clock.now, now=0), count()
    monkeypatch.setattr(importance, "time", clock)
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 400))).add_prefix("x")

    def predict(rows):
        clock.now += len(rows) / 100
        next(calls)
        return (2 * rows["x377"] + rows["x12"]).to_numpy()

    given = features, predict(features), METRICS["rmse"], {name: name for name in features}
    found = importance.permutation_importance(predict, *given, importance.Shuffling(time_limit=100))
    assert found.columns["column"][:2].tolist() == ["x377", "x12"]
    assert clock.now <= 104


def test_responses_follow_the_prediction():
    model = api.load(api.run("linear", make_frame("regression"), "y"))
    curve = model.explain(repeats=1).responses.query("feature == 'a'")
    slope, _ = np.polyfit(curve["value"].astype(float), curve["effect"], 1)
    assert slope == pytest.approx(20, rel=0.02)
