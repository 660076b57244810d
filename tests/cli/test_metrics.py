"""Positive classes, users' own metrics and row weights, from the command to the leaderboard."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference

import tabbench as api
from helpers import make_frame, only_run, tabbench
from tabbench.errors import InputError
from tabbench.reporting.ranking.leaderboard import build_leaderboard
from tabbench.reporting.scores.selection import Selection
from tabbench.reporting.scores.sources import read_sources
from tabbench.store.result import read_result

DATA = "dataset.path=table.csv", "dataset.target=y"
FEW_TREES = "model.n_estimators=20"
PROFIT = """
import numpy as np

def profit(y_true, y_pred, gain, sample_weight=None):
    return np.average(y_pred * np.where(y_true, gain, -1), weights=sample_weight)

def misses(y_true, y_pred):
    return 5 + np.mean(np.abs(y_true - y_pred))

def broken(y_true, y_pred):
    return {}["lost"]
"""


@pytest.fixture(autouse=True)
def table(monkeypatch):
    """The rarer class comes first, so that a metric that assumed the second would show."""
    frame = make_frame("regression", 300)
    noisy = frame["y"] + np.random.default_rng(1).normal(0, 15, len(frame))
    frame["y"] = np.where(noisy > noisy.quantile(0.7), "fraud", "honest")
    frame["w"] = np.random.default_rng(2).integers(0, 5, len(frame))
    frame.to_csv("table.csv", index=False)
    Path("mine/metric").mkdir(parents=True)
    Path("mine/money.py").write_text(PROFIT)
    for name, keys in {
        "profit": "higher_is_better: true\nbest: 4\nfrom_labels: true\narguments: {gain: 4}",
        "misses": "higher_is_better: false\nbest: 5",
        "broken": "higher_is_better: false\nbest: 0",
    }.items():
        Path(f"mine/metric/{name}.yaml").write_text(f"_target_: money.{name}\n{keys}\n")
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield frame
    sys.modules.pop("money", None)


def run(*words):
    outcome = tabbench("run", *DATA, "--config-dir", "mine", *words)
    assert outcome.status == 0, outcome.err
    return outcome


def rows_of(folder, part="test"):
    return pd.read_parquet(folder / "predictions.parquet").query("part == @part")


def profit_on(rows, gain=4):
    earned = (rows["prediction"] == "fraud") * np.where(rows["target"] == "fraud", gain, -1)
    return np.average(earned, weights=rows.get("weight"))


def as_in_another_process():
    sys.modules.pop("money", None)
    sys.path[:] = [path for path in sys.path if not path.endswith("mine")]


def test_the_rarer_class_is_positive_unless_another_is_named():
    assert "positive class 'fraud'" in run("model=linear").out
    first = only_run()
    assert "stored result" in run("model=linear", "dataset.positive=FRAUD").out
    run("model=linear", "dataset.positive=honest", "results_dir=other")
    (second,) = Path("other/runs").iterdir()
    for folder, positive in (first, "fraud"), (second, "honest"):
        rows, result = rows_of(folder), read_result(folder)
        f1 = reference.f1_score(rows["target"], rows["prediction"], pos_label=positive)
        assert (result.positive, result.scores["test"]["f1"]) == (positive, pytest.approx(f1))
    assert api.leaderboard("results", "other", metric="f1")["datasets"].tolist() == [2]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["dataset.positive=yes"], "the classes are 'fraud', 'honest'"),
        (["dataset.target=colour", "dataset.positive=red"], "needs two classes"),
        (["dataset.target=colour", "metric=f1"], "does not suit table, a multiclass task"),
        (["dataset.target=a", "metric=rmsle"], "takes no negative target"),
        (["dataset.target=w", "dataset.task=regression", "metric=mape"], "has 0 in data row"),
        (["dataset.target=a", "preprocess.target=log"], "takes no negative target"),
        (["preprocess.target=log"], "is for regression"),
        (["dataset.weight=y"], "is the target"),
        (["dataset.weight=w", "metric=misses"], "no argument `sample_weight`"),
        (["metric=broken"], "money.py, line 11"),
        (["metric=proft"], "Did you mean 'profit'"),
    ],
)
def test_what_cannot_be_scored_is_refused(words, message):
    outcome = tabbench("run", "model=linear", *DATA, *words, "--config-dir", "mine")
    assert outcome.status == 2
    assert message in outcome.err


def test_a_metric_that_a_trivial_model_wins_is_warned_of():
    assert "trivial model" in run("model=linear", "metric=recall").err
    assert "trivial model" in tabbench("ensemble").out
    assert "trivial model" in api.leaderboard(metric="ece").attrs["notes"][-1]
    assert not api.leaderboard(metric="f1").attrs["notes"]


def test_runs_of_the_first_release_are_ranked_by_newer_metrics():
    expected = {}
    for model in ("linear", "dummy"):
        run(f"model={model}", "save_model=false")
        path = only_run(f"*-{model}-*") / "result.json"
        result = json.loads(path.read_text())
        expected[model] = result["scores"]["test"].pop("average_precision")
        del result["positive"]
        path.write_text(json.dumps(result))
    board = api.leaderboard(metric="average_precision").set_index("model")
    assert board["table/average_precision"].to_dict() == pytest.approx(expected)
    assert "significant" in board.attrs["verdict"]
    shown = tabbench("leaderboard", "--metric", "average_precision").out
    assert "positive class is 'fraud'" in " ".join(shown.split())


def test_an_own_metric_drives_stopping_and_tuning():
    run("model=lightgbm", "metric=misses", "tune.trials=2", FEW_TREES)
    rows, result = rows_of(only_run(), "val"), read_result(only_run())
    misses = 5 + ((rows["target"] == "fraud") - rows["proba_fraud"]).abs().mean()
    (trials,) = Path("results/studies").glob("*/trials.csv")
    assert result.scores["val"]["misses"] == pytest.approx(misses)
    assert pd.read_csv(only_run() / "history.csv")["val_score"].min() == pytest.approx(misses)
    assert pd.read_csv(trials)["val_score"].min() == pytest.approx(misses)
    run("model=dummy", "metric=misses")
    assert "significant" in api.leaderboard(trust="money").attrs["verdict"]


def test_an_own_metric_works_in_a_sweep_and_runs_again_only_if_trusted():
    swept = tabbench("sweep", "model=dummy,linear", *DATA, "metric=profit", "--config-dir", "mine")
    assert (swept.status, "worse" in swept.out) == (0, True)
    linear = only_run("*-linear-*")
    as_in_another_process()
    assert tabbench("predict", linear, "table.csv").status == 0
    assert tabbench("refit", linear, "--out", "shipped").status == 0
    ranked = tabbench("leaderboard", "--scores", "scores.csv")
    assert "not tested" in ranked.out
    assert "--trust money" in " ".join(ranked.out.split())
    assert tabbench("run", "--from", linear).status == 2
    for command in ["explain", linear], ["ensemble"]:
        assert "--trust money" in tabbench(*command).err
    assert "money" not in sys.modules

    from_file = api.leaderboard("scores.csv")["table/profit"].tolist()
    assert from_file == pytest.approx(
        [profit_on(rows_of(run)) for run in (linear, only_run("*-dummy-*"))]
    )
    assert tabbench("compare", "scores.csv", "results", "--fail-on-regression").status == 0
    assert "worse" in tabbench("leaderboard", "--trust", "money").out
    assert "profit" in tabbench("explain", linear, "--trust", "money").out
    assert tabbench("ensemble", "--trust", "money").status == 0
    blend = only_run("*-ensemble-*")
    assert read_result(blend).scores["test"]["profit"] == pytest.approx(profit_on(rows_of(blend)))


def test_an_edited_metric_makes_new_runs_and_scores_the_old_ones_anew():
    words = "model=linear", "metric=profit", "decision.threshold=0.5"
    run(*words)
    old = only_run()
    Path("mine/money.py").write_text(PROFIT.replace("gain, -1)", "gain / 2, -1)"))
    assert "has changed" in tabbench("explain", old, "--trust", "money").err
    assert "stored result" not in run(*words).out
    halved = profit_on(rows_of(old), gain=2)
    assert api.leaderboard(trust="money")["table/profit"].tolist() == pytest.approx([halved] * 2)
    assert api.leaderboard(metric="profit")["table/profit"].dropna().tolist() == pytest.approx(
        [halved]
    )


def test_any_stored_run_can_be_ranked_by_an_own_metric():
    run("model=linear")
    with pytest.raises(InputError, match="--trust money"):
        api.leaderboard(metric="profit", config_dir="mine")
    board = api.leaderboard(metric="profit", config_dir="mine", trust="money")
    assert board["table/profit"].item() == pytest.approx(profit_on(rows_of(only_run())))


def test_weights_count_in_every_score_and_are_no_feature(table):
    tuned = "metric=profit", "tune.trials=2", "trainer.stop_on=metric"
    run("model=lightgbm", "dataset.weight=w", *tuned, FEW_TREES)
    folder = only_run()
    val, test, result = rows_of(folder, "val"), rows_of(folder), read_result(folder)
    assert test["weight"].tolist() == table["w"][test["row"]].tolist()
    accuracy = reference.accuracy_score(
        test["target"], test["prediction"], sample_weight=test["weight"]
    )
    assert result.scores["test"]["accuracy"] == pytest.approx(accuracy)
    (trials,) = Path("results/studies").glob("*/trials.csv")
    model = api.load(folder, trust="money")
    assert [
        pd.read_csv(trials)["val_score"].max(),
        pd.read_csv(folder / "history.csv")["val_score"].max(),
        model.explain(repeats=1).score,
    ] == pytest.approx([profit_on(val)] * 3)
    assert len(model.predict(table.drop(columns="w"))) == len(table)
    assert tabbench("ensemble", "--trust", "money").status == 0
    blended = read_result(only_run("*-ensemble-*")).scores["test"]
    assert blended == pytest.approx(result.scores["test"])


@pytest.mark.parametrize("cell", ["-1", "", "heavy", "inf"])
def test_a_wrong_weight_is_refused_by_its_row(table, cell):
    table.astype({"w": str}).assign(w=lambda t: t["w"].mask(t.index == 41, cell)).to_csv(
        "table.csv", index=False
    )
    outcome = tabbench("data", *DATA, "dataset.weight=w")
    assert outcome.status == 2
    assert "data row 42" in outcome.out + outcome.err


def test_the_bootstrap_weighs_rows_and_keeps_each_runs_threshold():
    """If only frauds count, calling every row one scores 1 on each resample, and none 0."""
    run("model=dummy", "dataset.weight=w", "decision.threshold=0.01")
    run("model=dummy", "dataset.weight=w")
    for path in Path("results/runs").glob("*/predictions.parquet"):
        rows = pd.read_parquet(path)
        rows.assign(weight=1.0 * (rows["target"] == "fraud")).to_parquet(path)
    board = build_leaderboard(read_sources([]), Selection(["accuracy"]))
    intervals = dict(zip(board.grid.models, board.evidence.intervals.tolist(), strict=True))
    assert intervals.pop("dummy") == [0, 0]
    assert [*intervals.values()] == [[1, 1]]


def test_an_estimator_takes_weights_and_a_positive_label(table):
    X, y = table[["a", "b"]], table["y"]
    weights = np.where(y == "fraud", 1000, 1)
    weighted = api.TabbenchClassifier("dummy").fit(X, y, sample_weight=weights)
    assert weighted.predict_proba(X)[0, 0] > 0.99
    keys = {"decision.threshold": 0.1}
    for positive in "fraud", "honest":
        model = api.TabbenchClassifier("dummy", settings=keys | {"dataset.positive": positive})
        assert set(model.fit(X, y).predict(X)) == {positive}
    with pytest.raises(InputError, match="data row 3"):
        weighted.fit(X, y, sample_weight=np.where(table.index == 2, -1, 1))
