"""Thresholds, calibration and intervals, alone and through saving, blending and refitting."""

import io
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn import metrics as reference
from sklearn.ensemble import ExtraTreesRegressor

import tabbench as api
from helpers import make_frame, make_table, only_run, settings_for, tabbench
from tabbench.data.splits import make_splits
from tabbench.errors import InputError
from tabbench.fitting import intervals
from tabbench.fitting.intervals import Intervals
from tabbench.fitting.method import fit_method
from tabbench.specs import SplitSpec
from tabbench.stats.calibration import Calibration
from tabbench.stats.metrics import METRICS
from tabbench.store.result import read_result


def rare(n_rows=1000, seed=0):
    """About one row in eight is `fraud`, and few are likelier to be than not."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(n_rows, 2)), columns=["a", "b"])
    return frame.assign(
        y=np.where(random.random(n_rows) < expit(0.6 * frame["a"] - 2), "fraud", "ok")
    )


def noisy(n_rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.random((n_rows, 3)), columns=["signal", "noise", "idle"])
    return frame.assign(
        y=5 * frame["signal"] + (0.2 + 2 * frame["noise"]) * random.normal(size=n_rows)
    )


def stored(run, part):
    return pd.read_parquet(run / "predictions.parquet").query("part == @part").set_index("row")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize(
    ("name", "formula"), [("f1", reference.f1_score), ("mcc", reference.matthews_corrcoef)]
)
def test_the_chosen_threshold_is_the_best_of_all(name, formula, positive, weighted):
    random = np.random.default_rng(1)
    chance = random.beta(1, 3, 150).round(1)
    is_positive = random.random(150) < chance
    weights = random.random(150) if weighted else None
    proba = np.column_stack([1 - chance, chance] if positive else [chance, 1 - chance])
    target = np.where(is_positive, positive, 1 - positive)
    metric = METRICS[name].about(positive)
    best = max(formula(is_positive, chance >= t, sample_weight=weights) for t in set(chance))
    chosen = metric.best_threshold(target, proba, weights)
    assert formula(is_positive, chance >= chosen, sample_weight=weights) == pytest.approx(best)
    assert metric.at("auto")(target, proba, weights) == pytest.approx(best)
    own = replace(metric, name="mine")
    assert own.at("auto")(target, proba, weights) == pytest.approx(best)


def test_calibration_undoes_a_known_distortion_and_lifts_zeros():
    random = np.random.default_rng(0)
    chance = random.uniform(0.02, 0.98, 20_000)
    target = (random.random(len(chance)) < chance).astype(int)
    claimed = expit(2.5 * logit(chance) + 1)
    proba = np.column_stack([1 - claimed, claimed])
    np.testing.assert_allclose(Calibration.fit(target, proba)(proba)[:, 1], chance, atol=0.02)
    certain = np.eye(2)[(chance > 0.5).astype(int)]
    lifted = Calibration.fit(target, certain)(certain)[:, 1]
    assert lifted.min() == pytest.approx(target[chance <= 0.5].mean(), abs=0.01)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"bag.folds": 2, "decision.calibrate": True},
        {"tune.trials": 3, "tune.ensemble": True, "decision.calibrate": True, "refit": True},
    ],
    ids=["holdout", "bag", "blend"],
)
def test_the_decision_is_made_on_held_out_rows_and_survives_saving_and_refitting(keys):
    keys = keys | {"decision.calibrate_if_poor": False}
    frame = rare()
    run = api.run("knn", frame, "y", metric="f1", settings=keys | {"model.prior_votes": 0}).folder
    result, val, test = read_result(run), stored(run, "val"), stored(run, "test")
    scores = [
        reference.f1_score(val["target"] == "fraud", val["proba_fraud"] >= threshold)
        for threshold in [result.threshold, *np.quantile(val["proba_fraud"], np.arange(20) / 20)]
    ]
    assert scores[0] == max(scores) == pytest.approx(result.scores["val"]["f1"])
    called = test["proba_fraud"] >= result.threshold
    assert list(test["prediction"] == "fraud") == list(called)
    assert result.scores["test"]["f1"] == reference.f1_score(test["target"] == "fraud", called)
    shutil.copytree(run / "model", "alone")
    again = api.load("alone").predictions(frame.loc[test.index])
    np.testing.assert_allclose(again["proba_fraud"], test["proba_fraud"])
    assert list(again["prediction"]) == list(test["prediction"])
    assert api.load(run).explain(repeats=1).score == pytest.approx(scores[0])
    api.refit(run, "shipped", data=frame)
    shipped = api.load("shipped").predictions(frame)
    assert list(shipped["prediction"] == "fraud") == list(
        shipped["proba_fraud"] >= result.threshold
    )
    assert (shipped["proba_fraud"].min() > 0) == ("decision.calibrate" in keys)


def test_test_rows_change_no_decision():
    table = make_table(rare())
    (split,) = make_splits(table, SplitSpec())
    target = table.target.copy()
    target[split.test] = 1 - target[split.test]
    settings = settings_for("model=lightgbm", "metric=mcc", "decision.calibrate=true")
    first, second = (
        fit_method(settings, version, split).predictor.decision
        for version in (table, replace(table, target=target, positive=table.positive))
    )
    assert first == second
    assert first.threshold < 0.5


def test_a_model_that_finds_nothing_is_called_out_and_another_threshold_mends_it():
    rare().to_csv("t.csv", index=False)
    data = "dataset.path=t.csv", "dataset.target=y"
    assert "No test row is predicted to be 'fraud'" in tabbench("run", "model=linear", *data).out
    assert "linear on t: No test row is predicted" in tabbench("leaderboard").out
    lenient = tabbench("predict", only_run(), "t.csv", "--threshold", "0.2").out
    table = pd.read_csv(io.StringIO(lenient))
    assert list(table["prediction"] == "fraud") == list(table["proba_fraud"] >= 0.2)
    chosen = tabbench("run", "model=linear", *data, "decision.threshold=auto").out
    assert "the best for f1" in chosen
    assert "No test row" not in chosen
    overconfident = tabbench("run", "model=knn", *data, "model.n_neighbors=1").out
    assert "worse log loss than a constant" in overconfident


def test_an_ensemble_decides_for_itself():
    frame = rare()
    for model in ("linear", "knn"):
        api.run(model, frame, "y", metric="f1", decision={"calibrate": model == "knn"})
    assert "the best for f1" in tabbench("ensemble", "--calibrate").out
    run = only_run("*-ensemble-*")
    result, test = read_result(run), stored(run, "test")
    again = api.load(run).predictions(frame.loc[test.index])
    np.testing.assert_allclose(again["proba_fraud"], test["proba_fraud"])
    assert list(again["prediction"]) == list(test["prediction"])
    assert result.scores["test"]["f1"] == reference.f1_score(
        test.target, test.prediction, pos_label="fraud"
    )
    shipped = api.refit(run, data=frame).fitted.decision
    assert (shipped.threshold, shipped.calibration) == (result.threshold, result.calibration)


def test_too_few_held_out_rows_decide_nothing():
    run = api.run("linear", rare(150), "y", metric="f1", decision={"calibrate": True}).folder
    result = read_result(run)
    assert result.threshold is None
    assert ["not calibrated" in result.cautions[0], "stays at 0.5" in result.cautions[1]] == [
        True
    ] * 2


@pytest.mark.parametrize(
    "words",
    [
        ("dataset=iris", "decision.threshold=0.3"),
        ("dataset=diabetes", "decision.calibrate=true"),
        ("dataset=breast_cancer", "decision.threshold=30"),
    ],
)
def test_a_decision_that_cannot_apply_is_refused(words):
    outcome = tabbench("run", "model=dummy", *words)
    assert (outcome.status, words[1].partition("=")[0] in outcome.err) == (2, True)


def test_an_estimator_uses_its_threshold():
    frame = rare()
    X, y = frame[["a", "b"]], frame["y"]
    model = api.TabbenchClassifier("linear", settings={"decision.threshold": 0.2}).fit(X, y)
    assert list(model.predict(X) == "fraud") == list(model.predict_proba(X)[:, 0] >= 0.2)


def test_intervals_cover_the_quiet_and_the_noisy_rows_alike():
    frame, new = noisy(3000, 0), noisy(6000, 1)
    run = api.run("linear", frame, "y").folder
    shutil.copytree(run / "model", "alone")
    assert tabbench("ensemble").status == 0
    estimator = api.TabbenchRegressor("linear").fit(frame.drop(columns="y"), frame["y"])
    models = api.load("alone"), api.load(only_run("*-ensemble-*")), api.refit(run, data=frame)
    bounds = [
        model.predictions(new, interval=0.9)[["lower", "upper"]].to_numpy() for model in models
    ]
    for lower, upper in (b.T for b in [*bounds, estimator.predict_interval(new.drop(columns="y"))]):
        covered = new["y"].between(lower, upper)
        thirds = pd.qcut(new["noise"], 3, labels=False)
        assert 0.87 < covered.mean() < 0.93
        assert covered.groupby(thirds).mean().min() >= 0.85
        assert (upper - lower)[thirds == 2].mean() > 2 * (upper - lower)[thirds == 0].mean()


def test_on_few_rows_an_interval_is_the_conformal_order_statistic():
    features, errors = pd.DataFrame({"a": np.arange(19.0)}), np.arange(1, 20.0)
    fitted = Intervals.fit(features, -errors, np.zeros(19), None)
    assert [bound[0] for bound in fitted.around(features[:1], np.zeros(1), 0.9)] == [-18, 18]
    with pytest.raises(InputError, match="takes 99 held-out rows, but this model has 19"):
        fitted.around(features[:1], np.zeros(1), 0.99)


def test_the_stored_trees_predict_as_scikit_learns(monkeypatch):
    forests, fit = [], ExtraTreesRegressor.fit
    monkeypatch.setattr(ExtraTreesRegressor, "fit", lambda f, *a: forests.append(f) or fit(f, *a))
    x = np.random.default_rng(0).random((300, 4), dtype=np.float32)
    _, nodes = intervals._grow(x, x[:, 0].astype(float), None)
    expected = forests[0].predict(x) * x[:, 0].astype(float).mean()
    np.testing.assert_allclose(intervals._walk(nodes, x), expected)


def test_a_run_without_stored_intervals_gets_them_from_its_rows():
    frame = make_frame("regression", 400, gaps=0.05)
    frame.to_csv("t.csv", index=False)
    run = api.run("lightgbm", "t.csv", "y").folder
    before = tabbench("predict", run, "t.csv", "--interval", "0.8").out
    assert before.startswith("prediction,lower,upper\n")
    shutil.rmtree(run / "model" / "intervals")
    assert "damaged or missing" in tabbench("predict", run, "t.csv", "--interval", "0.8").err
    (run / "model" / "checksums.json").unlink()  # format 1 had neither
    assert tabbench("predict", run, "t.csv", "--interval", "0.8").out == before
    assert tabbench("predict", run, "t.csv", "--interval", "90").status == 2
    assert tabbench("predict", run, "t.csv", "--threshold", "0.2").status == 2
