"""Under default settings, probabilities, thresholds and weights mean what users expect."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score, log_loss, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import tabbench as api
from helpers import make_frame, only_run, tabbench
from tabbench.data.encoded import Rows

DATA = "dataset.path=t.csv", "dataset.target=y"
BOOSTERS = "lightgbm", "xgboost", "catboost"


def rare(n_rows=1500, noise=0.0):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    return frame.assign(y=(frame["a"] + noise * random.normal(size=n_rows) > 1.7).astype(int))


def predictions(run, part):
    return pd.read_parquet(run.folder / "predictions.parquet").query("part == @part")


@pytest.mark.parametrize("model", [*BOOSTERS, "mlp"])
def test_stop_on_chooses_what_the_best_epoch_is_best_at(model):
    for watched, column, best in (("loss", "val_loss", "min"), ("metric", "val_score", "max")):
        run = api.run(model, make_frame(n_rows=200), "y", trainer={"stop_on": watched})
        history, val = pd.read_csv(run.folder / "history.csv"), predictions(run, "val")
        score = log_loss if watched == "loss" else roc_auc_score
        assert score(val["target"], val["proba_yes"]) == pytest.approx(
            history[column].agg(best), rel=1e-4
        )


@pytest.mark.parametrize("model", BOOSTERS)
def test_a_booster_finds_a_rare_class(model):
    run = api.run(model, rare(noise=0.1), "y")
    assert run.scores["test"]["f1"] > 0.75
    assert not run.results[run.folder].cautions


@pytest.mark.parametrize("keys", [{"class_weight": {"1": 50}}, {"model.scale_pos_weight": 50}])
def test_weighted_classes_do_not_stop_a_booster_in_its_first_rounds(keys):
    rare(noise=0.5).to_csv("t.csv", index=False)
    words = [f"++{key}={json.dumps(value)}".replace('"', "") for key, value in keys.items()]
    assert tabbench("run", "model=lightgbm", *DATA, *words).status == 0
    assert json.loads((only_run() / "result.json").read_text())["scores"]["test"]["recall"] > 0.4


@pytest.mark.parametrize("model", BOOSTERS)
def test_a_booster_does_not_diverge_on_classes_of_a_few_rows(model):
    random = np.random.default_rng(0)
    y = np.repeat(np.arange(12), [1500, 900, 50, 20, *[5] * 8])
    frame = pd.DataFrame(random.normal(size=(12, 4))[y] * 5 + random.normal(size=(len(y), 4)))
    settings = {"model.n_estimators": 60, "model.learning_rate": 0.1}
    run = api.run(model, frame.assign(y=[f"c{n}" for n in y]), "y", settings=settings)
    losses = pd.read_csv(run.folder / "history.csv")["val_loss"]
    assert losses.iloc[-1] < 1.1 * losses.min() < 0.1


@pytest.mark.parametrize("model", ["knn", "random_forest", "extra_trees", "modernnca", "protogate"])
def test_no_vote_gives_a_probability_of_0_or_1(model):
    frame = rare(200).assign(a=lambda rows: rows["y"] * 50.0)
    run = api.run(model, frame, "y", trainer={"max_epochs": 2})
    proba = api.load(run).predict_proba(frame)
    assert 0 < proba.min() < proba.max() < 1


def test_the_added_vote_is_shared_as_the_classes_are():
    frame = rare(300)
    run = api.run("knn", frame, "y", preprocess={"scaling": "none", "overshoot": None})
    held_out = pd.read_parquet(run.folder / "predictions.parquet").set_index("row")
    train, new = frame.drop(held_out.index), frame.loc[held_out.index].drop(columns="y")
    knn = KNeighborsClassifier(20, weights="distance").fit(train.drop(columns="y"), train["y"])
    prior = (train["y"].sum() + 1) / (len(train) + 2)
    expected = (20 * knn.predict_proba(new)[:, 1] + prior / 2) / 20.5
    np.testing.assert_allclose(api.load(run).predict_proba(new)[:, 1], expected, rtol=1e-4)


@pytest.mark.parametrize("model", ["linear", "knn", "random_forest", *BOOSTERS, "ebm"])
def test_the_unit_of_the_weights_does_not_matter(model):
    frame = make_frame("regression", 120)
    uneven = np.random.default_rng(0).integers(4, size=120)
    settings = {"ebm": {"model.max_rounds": 20, "model.outer_bags": 1}, "linear": {}, "knn": {}}

    def fitted(weights):
        keys = settings.get(model, {"model.n_estimators": 20})
        estimator = api.TabbenchRegressor(model, settings=keys)
        return estimator.fit(frame.drop(columns="y"), frame["y"], weights).predict(
            frame.iloc[:, :-1]
        )

    np.testing.assert_allclose(fitted(uneven * 1e-6), fitted(uneven * 1e3), rtol=1e-6)
    np.testing.assert_allclose(fitted(np.full(120, 1e-6)), fitted(None), rtol=1e-6)


def test_one_heavy_row_is_named_and_does_not_silence_the_others():
    frame = make_frame("regression").assign(w=1.0)
    plain = api.run("linear", frame, "y", settings={"dataset.weight": "w"})
    held_out = pd.read_parquet(plain.folder / "predictions.parquet")["row"]
    heavy = frame.index.difference(held_out)[0]
    frame.loc[heavy, "w"] = 1e6
    run = api.run("linear", frame, "y", settings={"dataset.weight": "w"})
    assert run.scores["test"]["r2"] > 0.99
    assert (
        f"Data row {heavy + 1} has 100.0% of all the weight" in run.results[run.folder].warnings[0]
    )


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_a_class_of_two_rows_keeps_the_folds(task):
    frame = make_frame(n_rows=100).assign(**{"y": "no"} if task == "binary" else {})
    frame.loc[:1, "y"] = "other"
    run = api.run("linear", frame, "y", bag={"folds": 8}, split={"test_size": 0})
    assert run.results[run.folder].details["bag"] == {"members": 8, "held_out_rows": 100}


@pytest.mark.parametrize(
    ("metric", "score"),
    [
        ("balanced_accuracy", balanced_accuracy_score),
        ("f1_macro", lambda *given: f1_score(*given, average="macro")),
    ],
)
def test_a_metric_of_predicted_classes_chooses_its_threshold(metric, score):
    run = api.run("linear", rare(noise=1), "y", metric=metric)
    val = predictions(run, "val")
    best = max(score(val["target"] == "1", val["proba_1"] >= cut) for cut in val["proba_1"])
    assert run.scores["val"][metric] == pytest.approx(best)
    assert best > score(val["target"] == "1", val["proba_1"] >= 0.5)
    fixed = api.run("linear", rare(noise=1), "y", metric=metric, decision={"threshold": 0.5})
    assert fixed.results[fixed.folder].threshold == 0.5


@pytest.mark.parametrize("command", [("run", "model=linear"), ("race", "model=linear")])
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["dataset.weight=w", "dataset.drop=site"], "'yes' has no weight"),
        (
            ["split=group", "split.column=site", "dataset.drop=w"],
            "'yes' lies in one group of 'site'",
        ),
    ],
)
def test_a_class_that_cannot_be_scored_is_named(command, words, cause):
    frame = make_frame(n_rows=100)
    is_yes = frame["y"] == "yes"
    frame = frame.assign(w=1 - is_yes, site=np.where(is_yes, 0, frame.index % 20 + 1))
    frame.to_csv("t.csv", index=False)
    outcome = tabbench(*command, *DATA, *words)
    assert (outcome.status, cause in outcome.err) == (2, True)
    frame.loc[~is_yes & (frame["a"] < -1), "y"] = "maybe"
    frame.to_csv("t.csv", index=False)
    outcome = tabbench("run", "model=dummy", *DATA, *words)
    assert (outcome.status, cause in outcome.out) == (0, True)


def test_rows_are_set_aside_by_whole_groups_or_from_the_end():
    units = np.random.default_rng(0).integers(20, size=200)
    plain = np.zeros((200, 1)), np.zeros((200, 0)), np.zeros(200)
    aside = Rows(*plain, groups=units).set_aside(0.2, seed=1)
    assert not set(units[aside]) & set(units[~aside])
    assert 0.15 < aside.mean() < 0.25
    aside = Rows(*plain, times=units).set_aside(0.2, seed=1)
    assert units[aside].min() > units[~aside].max()
    assert Rows(*plain).set_aside(0.2, seed=1).sum() == 40
    assert Rows(*plain, groups=units * 0).set_aside(0.2, seed=1).sum() == 40


@pytest.mark.parametrize("split", ["group", "time"])
def test_an_ebm_does_not_stop_on_copies_of_its_training_rows(split):
    """Each patient has a random label, so any confidence is a fault."""
    random = np.random.default_rng(0)
    patients = pd.DataFrame(random.normal(size=(100, 4))).assign(y=random.integers(2, size=100))
    frame = patients.loc[patients.index.repeat(8)].reset_index(names="patient")
    settings = {"split.column": "patient", "model.pairs_per_column": 0, "model.max_rounds": 300}
    settings |= {"model.smoothing_rounds": 0}
    run = api.run("ebm", frame, "y", split=split, settings=settings)
    assert run.scores["test"]["log_loss"] < 0.85


def test_tabpack_promises_nothing_on_random_labels():
    promised, flattered = [], []
    for seed in range(4):
        random = np.random.default_rng(seed)
        frame = pd.DataFrame(random.normal(size=(300, 6))).assign(y=random.integers(2, size=300))
        settings = {"trainer.max_epochs": 8, "model.d_block": 16, "split.val_size": 0.5}
        run = api.run("tabpack", frame, "y", settings=settings)
        val = predictions(run, "val")
        promised.append(run.scores["val"]["roc_auc"])
        proba = api.load(run).predict_proba(frame.loc[val["row"]])
        flattered.append(roc_auc_score(val["target"], proba[:, 1]))
    assert np.mean(promised) < 0.56 < 0.6 < np.mean(flattered)


def test_a_holdout_does_not_narrow_an_ensemble_of_bags_unless_it_is_clearly_better():
    make_frame().to_csv("t.csv", index=False)

    def ensemble(name, *models):
        outcome = tabbench("ensemble", "--name", name, "--model", ",".join(models))
        results = (json.loads(p.read_text()) for p in Path("results/runs").glob("*/result.json"))
        return outcome, next(result for result in results if result["label"] == name)

    assert tabbench("sweep", "model=linear,dummy", *DATA, "bag.folds=0,2").status == 0
    outcome, result = ensemble("wide", "linear[bag=2]", "dummy")
    assert result["details"]["held_out_rows"] == 320
    assert "leaves out dummy" in outcome.err
    _, result = ensemble("narrow", "linear", "dummy[bag=2]")
    assert result["details"]["members"][0]["label"] == "linear"


@pytest.mark.parametrize(
    ("model", "argument"),
    [
        ("lightgbm", "monotone_constraints=[1,0,0,0,0]"),
        ("lightgbm", "mc=[1,0,0,0,0]"),
        ("lightgbm", "interaction_constraints=[[0,1]]"),
        ("lightgbm", "max_bin_by_feature=[9,9,9,9,9]"),
        ("xgboost", "monotone_constraints='(1,0,0,0,0)'"),
        ("catboost", "ignored_features=[0]"),
        ("catboost", "feature_weights={0:2}"),
        ("random_forest", "monotonic_cst=[1,0,0,0,0]"),
        ("knn", "metric_params={w:[1,2]}"),
    ],
)
def test_an_argument_that_names_columns_by_position_is_refused(model, argument):
    make_frame(n_rows=60).to_csv("t.csv", index=False)
    outcome = tabbench("run", f"model={model}", *DATA, f"+model.{argument}")
    assert (outcome.status, "by their position" in outcome.err) == (2, True)


def test_one_equal_row_is_one_vote():
    frame = rare(300)
    model = api.load(api.run("knn", frame, "y"))
    training = frame.drop(pd.read_parquet(model.folder / "predictions.parquet")["row"])
    prior, row = (training["y"].sum() + 1) / (len(training) + 2), training.query("y == 0")[:20]
    # Rounding leaves some rows a tiny distance from themselves.
    assert np.isclose(model.predict_proba(row)[:, 1], prior / 2 / 1.5).any()


def test_probabilities_that_are_worse_than_a_constant_are_calibrated():
    frame, keys = rare(1000, noise=3), {"model.n_neighbors": 2, "model.prior_votes": 0.01}
    raw, usual = (
        api.run("knn", frame, "y", settings=keys | own)
        for own in ({"decision.calibrate_if_poor": False}, {})
    )
    constant = log_loss(frame["y"], [frame["y"].mean()] * 1000)
    assert usual.scores["test"]["log_loss"] < 1.05 * constant < raw.scores["test"]["log_loss"] / 2
    before, after = (predictions(run, "test")["proba_1"].to_numpy() for run in (raw, usual))
    assert np.diff(after[before.argsort()]).min() > -1e-12
