import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tabbench as api
from helpers import ROOT, make_frame, only_run, tabbench
from tabbench.errors import InputError
from tabbench.store.result import read_result

FRAME = make_frame("regression", 120, "numeric")
X, Y = FRAME.drop(columns="y"), FRAME["y"]
TREES = {"model.n_estimators": 30, "model.min_child_samples": 5, "model.learning_rate": 0.7}


@pytest.fixture(autouse=True)
def table(in_empty_folder):
    FRAME.to_csv("train.csv", index=False)


def ridge(alpha=1):
    return make_pipeline(StandardScaler(), Ridge(alpha)).fit(X, Y).predict(X)


def rounds(model):
    return [pipeline.model.booster.num_trees() for pipeline in model.fitted.pipelines]


def test_the_command_beside_the_winner_gives_a_model_of_all_rows():
    run = api.run("linear", "train.csv", "y")
    api.run("dummy", "train.csv", "y")
    advice = tabbench("leaderboard").out.splitlines()[-1]
    assert "learnt from 63% of the rows" in advice
    assert tabbench("report", "--out", "report.html").status == 0
    assert advice.strip() in Path("report.html").read_text()
    outcome = tabbench(*shlex.split(advice.partition(": tabbench")[2]))
    assert "linear on all 120 rows" in outcome.out
    assert api.load("train-model").explain().columns.equals(api.load(run).explain().columns)
    assert len(api.leaderboard()) == 2
    shutil.rmtree("results")
    np.testing.assert_allclose(api.load("train-model").predict(X), ridge(), rtol=1e-5)


def test_a_results_folder_stands_for_its_winner_and_a_pattern_for_one_run():
    winner, other = (api.run(model, "train.csv", "y").folder for model in ("linear", "dummy"))
    outcome = tabbench("predict", "results", "train.csv")
    assert outcome.out == tabbench("predict", winner, "train.csv").out
    assert "Using the winner, linear" in outcome.err
    assert "tabbench refit" in outcome.err
    for words in (
        ("predict", winner, other, "train.csv"),
        ("predict", "results/runs/*", "train.csv"),
        ("explain", winner, other),
        ("refit", winner, other),
    ):
        outcome = tabbench(*words)
        assert (outcome.status, "matches 2 runs" in outcome.err) == (2, True), words
    api.run("dummy", "iris")
    assert "holds runs on iris and train" in tabbench("predict", "results", "train.csv").err


def test_a_tuned_run_is_refitted_with_its_winner():
    run = api.run("linear", FRAME, "y", settings={"tune.trials": 8}, split={"val_size": 0.5})
    alpha = read_result(run.folder).details["best_settings"]["model.alpha"]
    assert alpha != 1
    np.testing.assert_allclose(api.refit(run, data=FRAME).predict(X), ridge(alpha), rtol=1e-5)
    with pytest.raises(InputError, match="data=frame"):
        api.refit(run)


def test_a_bag_keeps_its_members_and_folds_pool_their_epochs():
    bag = api.run("lightgbm", "train.csv", "y", settings=TREES | {"bag.folds": 3})
    shipped = api.refit(bag, "bag")
    assert rounds(shipped) == [round(np.mean(rounds(api.load(bag))))] * 3
    assert len({tuple(member.predict(X)) for member in shipped.fitted.members}) == 3
    folds = api.run("lightgbm", "train.csv", "y", settings=TREES | {"split": "cv"})
    best = [result.best_epoch for result in folds.results.values()]
    assert len(set(best)) > 1
    for named in (folds, list(folds.results)):
        assert rounds(api.refit(named, "folds")) == [round(np.mean(best))]


def test_an_ensemble_keeps_its_weights():
    for model in ("linear", "dummy"):
        api.run(model, "train.csv", "y", settings={"model.alpha": 0} if model == "linear" else {})
    members = [
        {"run": only_run(f"*-{m}-*").name, "weight": w}
        for m, w in (("linear", 0.7), ("dummy", 0.3))
    ]
    assert tabbench("ensemble").status == 0
    path = only_run("*-ensemble-*") / "result.json"
    result = json.loads(path.read_text())
    result["details"]["members"] = members
    path.write_text(json.dumps(result))
    expected = 0.7 * ridge(0) + 0.3 * Y.mean()
    np.testing.assert_allclose(api.refit(path.parent).predict(X), expected, rtol=1e-5)


def test_runs_of_format_1_can_be_refitted():
    shutil.copytree(ROOT / "tests" / "stored" / "format1", "results")
    run = only_run("iris-lightgbm-*")
    assert rounds(api.refit(run)) == [3 * read_result(run).best_epoch]
    iris = load_iris(as_frame=True)
    assert (
        api.refit(only_run("iris-ensemble-*")).predict_proba(iris.data).argmax(1) == iris.target
    ).mean() > 0.8


def test_nothing_is_lost_to_other_data_or_a_folder_in_use():
    run = api.run("linear", "train.csv", "y")
    Path("mine").mkdir()
    Path("mine/notes.txt").touch()
    assert "not an earlier refit" in tabbench("refit", run.folder, "--out", "mine").err
    assert Path("mine/notes.txt").exists()
    Path("train.csv").rename("moved.csv")
    assert tabbench("refit", run.folder, "--out", "shipped", "--data", "moved.csv").status == 0
    FRAME[1:].to_csv("train.csv", index=False)
    assert "has changed" in tabbench("refit", run.folder, "--out", "shipped").err
    np.testing.assert_allclose(api.load("shipped").predict(X), ridge(), rtol=1e-5)
