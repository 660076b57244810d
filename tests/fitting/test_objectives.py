"""Losses for counts, amounts and quantiles, exposure, and monotone columns."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn import linear_model, metrics

import tabbench as api
from helpers import make_frame, tabbench
from tabbench.errors import InputError, UnsupportedError
from tabbench.stats.metrics import METRICS

MODELS = "linear", "lightgbm", "xgboost", "catboost", "mlp"
QUICK = {"catboost": {"model.n_estimators": 200, "model.learning_rate": 0.15}}
LOSSES = {"poisson": "poisson_deviance", "gamma": "gamma_deviance", "tweedie": "tweedie_deviance"}


def claims(count=1500, seed=0, loss="poisson", unit=1):
    """Rows, and their true expected targets. These are proportional to `years`."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": random.uniform(-1, 1, count), "other": random.normal(size=count)})
    frame["town"], frame["years"] = random.choice(["a", "b"], count), random.uniform(0.2, 2, count)
    mean = frame["years"] * np.exp(0.5 + frame["age"] + 0.5 * (frame["town"] == "a"))
    y = random.gamma(4, mean / 4) if loss == "gamma" else random.poisson(mean)
    return frame.assign(y=unit * y), unit * mean.to_numpy()


def fitted(model, frame, **keys):
    run = api.run(model, frame, "y", settings=QUICK.get(model, {}) | keys)
    return api.load(run), run.results[run.folder]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "parameter", "theirs"),
    [
        ("poisson_deviance", None, metrics.mean_poisson_deviance),
        ("gamma_deviance", None, metrics.mean_gamma_deviance),
        ("tweedie_deviance", 1.3, partial(metrics.mean_tweedie_deviance, power=1.3)),
        ("pinball", 0.9, partial(metrics.mean_pinball_loss, alpha=0.9)),
    ],
)
def test_metrics_equal_scikit_learns(name, parameter, theirs, is_weighted):
    y, values, weights = np.random.default_rng(0).gamma(2, size=(3, 50))
    y, weights = y * (name == "gamma_deviance" or y > 1), weights if is_weighted else None
    ours = METRICS[name].with_parameter(parameter)(y, values, weights)
    assert ours == pytest.approx(theirs(y, values, sample_weight=weights))


def test_gini_is_as_worked_by_hand_and_a_weight_is_a_repeat():
    gini, y, values = METRICS["gini"], np.array([0.0, 1, 3, 0]), np.array([1.0, 4, 3, 3])
    # Rows below less rows above, by prediction: -3, 3, 0, 0. By the target: -2, 1, 3, -2.
    assert gini(y, values) == pytest.approx((1 * 3 + 3 * 0) / (1 * 1 + 3 * 3))
    weights = np.array([2, 1, 3, 1])
    assert gini(y, values, weights) == pytest.approx(
        gini(y.repeat(weights), values.repeat(weights))
    )


@pytest.mark.parametrize(
    ("keys", "regressor"),
    [
        ({"loss": "poisson"}, linear_model.PoissonRegressor(alpha=0)),
        ({"loss": "gamma"}, linear_model.GammaRegressor(alpha=0)),
        ({"loss": "tweedie", "loss_power": 1.2}, linear_model.TweedieRegressor(power=1.2, alpha=0)),
        (
            {"loss": "quantile", "quantile": 0.8},
            linear_model.QuantileRegressor(quantile=0.8, alpha=0),
        ),
    ],
)
def test_linear_agrees_with_scikit_learns_regressor(keys, regressor):
    frame = claims(400, loss="gamma")[0].drop(columns="town")
    model, _ = fitted("linear", frame, **keys, **{"model.alpha": 0})
    x = frame.drop(index=pd.read_parquet(model.folder / "predictions.parquet")["row"])
    y = x.pop("y")
    np.testing.assert_allclose(model.predict(x), regressor.fit(x, y).predict(x), 5e-3, 1e-4)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("name", MODELS)
def test_a_loss_finds_the_mean_in_any_unit_and_twice_the_exposure_doubles_it(name, loss):
    frame, _ = claims(3000, loss=loss, unit=5000)
    model, result = fitted(name, frame, loss=loss, **{"dataset.exposure": "years"})
    new, mean = claims(500, seed=1, unit=5000)
    assert np.median(abs(np.log(model.predict(new) / mean))) < 0.15
    assert model.predict(new).mean() == pytest.approx(mean.mean(), rel=0.1)
    np.testing.assert_allclose(
        model.predict(new.assign(years=2 * new["years"])), 2 * model.predict(new)
    )
    assert (result.metric, "gini" in result.scores["test"]) == (LOSSES[loss], True)


def test_exposure_is_an_offset_of_the_poisson_regression():
    frame = claims(300)[0].assign(age=0, other=0)
    model, _ = fitted(
        "linear", frame, loss="poisson", **{"dataset.exposure": "years", "model.alpha": 0}
    )
    training = frame.drop(index=pd.read_parquet(model.folder / "predictions.parquet")["row"])
    totals = training.groupby("town")[["y", "years"]].sum()
    found = model.predict({"town": ["a", "b"], "years": [1, 1]})
    np.testing.assert_allclose(found, totals["y"] / totals["years"], 2e-3)


def test_the_learning_curve_is_in_the_targets_units_under_exposure():
    model, result = fitted("lightgbm", claims()[0], loss="poisson", **{"dataset.exposure": "years"})
    history = pd.read_csv(model.folder / "history.csv")
    assert history["val_score"].min() == pytest.approx(result.scores["val"]["poisson_deviance"])


@pytest.mark.parametrize("name", [*MODELS, "dummy"])
def test_a_quantile_lies_above_its_share_of_the_rows(name):
    model, result = fitted(name, claims(2500, loss="gamma")[0], loss="quantile", quantile=0.9)
    new = claims(3000, seed=1, loss="gamma")[0]
    assert 0.86 < (new["y"] <= model.predict(new)).mean() < 0.94
    pinball = metrics.mean_pinball_loss(new["y"], model.predict(new), alpha=0.9)
    assert model.evaluate(new).scores["pinball"] == pytest.approx(pinball)
    assert result.metric_parameter == 0.9


@pytest.mark.parametrize("keys", [{}, {"refit": True}])
def test_a_booster_that_follows_its_rows_closely_keeps_its_quantile(keys):
    def draw(count, seed):
        x = np.random.default_rng(seed).normal(size=(count, 6))
        return (
            pd.DataFrame(x).add_prefix("x").assign(y=np.sin(2 * x).sum(axis=1) + x[:, 0] * x[:, 1])
        )

    model, _ = fitted("lightgbm", draw(2000, 0), loss="quantile", quantile=0.9, **keys)
    new = draw(4000, 1)
    assert 0.87 < (new["y"] <= model.predict(new)).mean() < 0.94


def test_runs_at_two_quantiles_are_ranked_at_one():
    frame = claims(400, loss="gamma")[0]
    first, _ = fitted("linear", frame, loss="quantile", quantile=0.1)
    fitted("linear", frame, loss="quantile", quantile=0.9)
    rows = pd.read_parquet(first.folder / "predictions.parquet").query("part == 'test'")
    tabbench("leaderboard", "--scores", "scores.csv")
    scores = pd.read_csv("scores.csv").query("metric == 'pinball'")["value"]
    assert scores.max() == pytest.approx(
        metrics.mean_pinball_loss(rows["target"], rows["prediction"], alpha=0.9)
    )


def test_a_loss_makes_counts_a_regression_in_tuned_bags_too():
    frame = claims(300)[0].assign(y=lambda rows: rows["y"].clip(upper=3))
    _, result = fitted("lightgbm", frame, loss="poisson", **{"bag.folds": 2, "tune.trials": 2})
    assert (result.task, result.trials) == ("regression", 2)


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        ({"y": -1}, {"loss": "poisson"}, "loss=poisson takes no negative target.* data row 8"),
        ({"y": 0}, {"loss": "gamma"}, "above 0.* data row 8"),
        ({"years": 0}, {"dataset.exposure": "years"}, "data row 8"),
        ({}, {"quantile": 0.9}, "no effect"),
        ({}, {"monotone": {"town": 1}}, "no order"),
        ({}, {"monotone": {"agee": 1}}, "Did you mean"),
        ({}, {"monotone": {"age": 2}}, "1 or -1"),
    ],
)
def test_wrong_input_is_named(change, keys, message):
    frame = claims(100, loss="gamma")[0]
    for name, value in change.items():
        frame.loc[7, name] = value
    with pytest.raises(InputError, match=message):
        fitted("lightgbm", frame, **keys)


def test_a_librarys_own_objective_is_refused_beside_a_loss():
    outcome = tabbench(
        "run", "model=lightgbm", "dataset=diabetes", "loss=gamma", "+model.objective=l1"
    )
    assert (outcome.status, "loss=gamma sets it" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("random_forest", {"loss": "poisson"}),
        ("tabm", {"loss": "poisson"}),
        ("mlp", {"monotone": {"age": 1}}),
        ("lightgbm", {"monotone": {"age": 1}, "loss": "quantile"}),
        ("tabpack", {"dataset.exposure": "years", "model.n_members": 2}),
    ],
)
def test_a_model_that_cannot_heed_a_setting_is_unsupported(name, keys):
    with pytest.raises(UnsupportedError):
        fitted(name, claims(200, loss="gamma")[0], **keys)


def first_output(model, rows):
    return model.predict_proba(rows)[:, 0] if len(model.classes) else model.predict(rows)


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_races_blend_never_goes_against_a_direction(task):
    """The truth goes against both, and the positive class is the first."""
    frame = make_frame(task, 600, gaps=0.05).assign(
        day=pd.date_range("2020", periods=600, freq="3D")
    )
    frame["a"] = np.sin(2 * frame["a"]) + frame["a"]
    trees = {"model.n_estimators": 60, "preprocess.generate": True}
    entries = [{"model": m, "settings": trees} for m in ("lightgbm", "xgboost", "catboost")]
    entries += [{"model": "linear", "settings": {"preprocess.generate": True}}, {"model": "knn"}]
    entries += [{"name": "random", "model": "lightgbm", "settings": {"model.extra_trees": True}}]
    Path("mine.yaml").write_text(yaml.safe_dump(entries))
    frame.to_csv("t.csv", index=False)
    words = ["monotone={a:1,b:1,noise:-1,day:1}", "bag.folds=2", "bag.repeats=1", "space=null"]
    words += ["decision.calibrate=true", "dataset.positive=no"] if task == "binary" else []
    data = "dataset.path=t.csv", "dataset.target=y", "time_limit=3000", "jobs=1"
    outcome = tabbench("race", *data, *words, "--portfolio", "mine.yaml", "--out", "best")
    assert "Left out: knn cannot keep to monotone." in outcome.out
    standings = json.loads(Path("best/race.json").read_text())["standings"]
    random = np.random.default_rng(0)
    for folder in ["best", *(f"results/runs/{row['run']}" for row in standings if row["run"])]:
        model, has_moved = api.load(folder), False
        predict = partial(first_output, model)
        for name, step in {"a": 1, "b": 50, "noise": -1, "day": pd.Timedelta(days=200)}.items():
            change = predict(
                frame.assign(**{name: frame[name] + step * random.random(600)})
            ) - predict(frame)
            assert change.min() > -1e-6, (folder, name)
            has_moved |= change.max() > 1e-3
        assert has_moved


def test_rows_without_a_target_or_an_exposure_harm_neither_reasons_nor_scores():
    frame = claims(300)[0]
    frame.loc[:99, ["y", "years"]] = np.nan
    model, _ = fitted("linear", frame, loss="poisson", **{"dataset.exposure": "years"})
    new = claims(50, seed=1)[0]
    new.loc[0, ["y", "years"]] = 0
    np.testing.assert_allclose(model.contributions(new).sum(axis=1), model.predict(new), atol=1e-9)
    assert "poisson_deviance" in model.evaluate(new).scores


def test_an_ensemble_is_chosen_at_its_own_runs_quantile():
    for name, quantile in (("linear", 0.9), ("dummy", 0.9), ("lightgbm", 0.1)):
        fitted(name, claims(300)[0], loss="quantile", quantile=quantile)
    assert tabbench("ensemble", "--model", "linear,dummy").status == 0
    (result,) = Path("results/runs").glob("*ensemble*/result.json")
    assert json.loads(result.read_text())["metric_parameter"] == 0.9
