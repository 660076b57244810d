"""Whole races. Their limits are never reached, so that no test depends on the clock."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import roc_auc_score

import tabbench as api
from helpers import CATALOG, make_frame, make_reviews, make_table, only_run, tabbench
from sweep_helpers import clear_cues, cue, fits, results, started, until
from tabbench.config.overrides import parse_override
from tabbench.config.races import compose_races, read_portfolio
from tabbench.data.splits import make_splits
from tabbench.fitting.preparing import prepare
from tabbench.models.loading.factory import model_factory
from tabbench.sweeps.race import extras
from tabbench.sweeps.race.lineup import Lineup

DATA = "dataset.path=t.csv", "dataset.target=y"
RACE = "race", *DATA, "time_limit=3000", "bag.folds=2", "--config-dir", "mine"
# Nothing to repeat or to tune, so a race ends with its portfolio.
ONCE = "bag.repeats=1", "space=null"


@pytest.fixture(autouse=True)
def table(in_empty_folder):
    make_frame(n_rows=200).to_csv("t.csv", index=False)


def verdict(folder="best"):
    return json.loads(Path(folder, "race.json").read_text())


def states(folder="best"):
    return {row["name"]: row["state"] for row in verdict(folder)["standings"]}


def test_a_race_leaves_a_model_and_ordinary_runs(monkeypatch):
    monkeypatch.setattr(extras, "_MOST_TUNED", 1)
    monkeypatch.setattr(extras, "_MOST_REPEATS", 2)
    command = *RACE, "model=linear,lightgbm,dummy", "--out", "best"
    outcome = tabbench(*command)
    assert outcome.status == 0, outcome.err
    assert "tabbench predict best new.csv" in outcome.out
    assert any("~1" in name for name in states())
    stored, expected = (
        pd.read_parquet(only_run("*-race-*") / "predictions.parquet"),
        verdict()["expected"],
    )
    assert len(stored) == 200
    assert expected["score"] == pytest.approx(roc_auc_score(stored["target"], stored["proba_yes"]))
    assert expected["low"] < expected["score"] <= expected["high"]

    new = make_frame(seed=1)
    members = [row for row in verdict()["standings"] if row["weight"]]
    mean = sum(
        m["weight"] * api.load(f"results/runs/{m['run']}").predict_proba(new) for m in members
    )
    np.testing.assert_allclose(api.load("best").predict_proba(new), mean)
    assert "race (3000 s)" in api.leaderboard()["model"].tolist()
    assert "unfinished" not in tabbench("status").out
    assert tabbench("report", "--out", "report.html").status == 0
    assert tabbench("refit", "best", "--out", "refitted").status == 0
    assert "stored result" in tabbench(*command).out

    shutil.rmtree("results")
    assert tabbench("explain", "best", "--data", "t.csv").status == 0
    assert (api.load("best").predict(new) == new["y"]).mean() > 0.85


@pytest.mark.parametrize(("action", "words"), [("segfault", "SIGSEGV"), ("raise", "Unpicklable")])
def test_a_candidate_that_crashes_costs_only_itself(action, words):
    cue(0, action)
    outcome = tabbench(*RACE, *ONCE, "model=scripted,linear", "--out", "best")
    assert outcome.status == 0
    assert states() == {"linear": "finished", "scripted": "failed"}
    assert words in verdict(only_run("*-race-*"))["standings"][1]["remark"]
    assert "Every model failed" in tabbench(*RACE, *ONCE, "model=scripted").err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_race_is_resumed_and_ctrl_c_keeps_the_best_so_far(number):
    cue(0, "hang")
    command = *RACE, *ONCE, "model=linear,scripted", "--out", "best"
    with started(*command) as race:
        until(lambda: fits() and results())
        (os.killpg if number == signal.SIGINT else os.kill)(race.pid, number)
        _, errors = race.communicate()
    assert "Traceback" not in errors
    if number == signal.SIGINT:
        assert race.returncode == 130
        assert states() == {"linear": "finished", "scripted": "stopped in its first fold"}
        assert len(api.load("best").predict("t.csv")) == 200
    clear_cues()
    written = (only_run("*linear*") / "result.json").stat().st_mtime_ns
    assert tabbench(*command).status == 0
    assert (only_run("*linear*") / "result.json").stat().st_mtime_ns == written
    assert [r["label"] for r in results() if r["model"] == "ensemble"] == ["race (3000 s)"]
    count = len(fits())
    assert tabbench(*command, "time_limit=4000").status == 0
    assert len(fits()) == count


def test_a_limit_too_short_for_anything_gives_one_quick_model():
    outcome = tabbench(*RACE, "model=ftt", "time_limit=0.001", "--out", "best")
    assert "too short for any candidate" in outcome.out
    assert states() == {"lightgbm_quick": "finished", "ftt": "not started"}
    assert verdict()["expected"]["score"] > 0.8


def test_races_are_one_row_whatever_their_tables_decide(monkeypatch):
    # Iris is then small enough for more folds, and protogate takes only iris.
    monkeypatch.setattr("tabbench.sweeps.race.sizing._SMALL_TABLE", 1000)
    command = "race", "dataset=iris,diabetes", "model=linear,protogate", "trainer.max_epochs=1"
    assert tabbench(*command, *ONCE, "time_limit=3000", "jobs=1").status == 0
    assert api.leaderboard()[["model", "datasets"]].to_numpy().tolist() == [["race (3000 s)", 2]]


def test_a_suite_is_raced_with_test_rows_and_is_one_row():
    command = "race", "dataset=iris,diabetes", "model=linear,knn", *ONCE, "split.folds=2"
    assert tabbench(*command, "bag.folds=2", "time_limit=3000", "jobs=1").status == 0
    assert [(r["label"], r["rows"]["test"] > 0) for r in results()] == [("race (3000 s)", True)] * 4
    assert api.leaderboard()["datasets"].tolist() == [2]
    for folder in Path("results/runs").iterdir():
        seconds = json.loads((folder / "result.json").read_text())["seconds"]
        assert 0 < seconds["tune"] <= verdict(folder)["seconds"] - seconds["fit"]
    tabbench("leaderboard", "--scores", "scores.csv")
    assert set(pd.read_csv("scores.csv")["time_limit"]) == {3000}
    assert "no one model" in tabbench(*command, "--out", "best").err


def test_test_rows_have_no_say():
    frame, other = make_frame(seed=1), make_frame(seed=2)
    found = []
    for name, test in (("one", frame), ("other", other)):
        test.to_csv(f"{name}.csv", index=False)
        words = f"dataset.test_path={name}.csv", "--out", name
        assert tabbench(*RACE, *ONCE, "model=linear,knn,lightgbm", "jobs=1", *words).status == 0
        found.append(api.load(name).predict_proba(frame))
        score = roc_auc_score(test["y"], api.load(name).predict_proba(test)[:, 1])
        assert verdict(name)["expected"]["score"] == pytest.approx(score)
    np.testing.assert_array_equal(*found)


def test_groups_weights_text_and_a_threshold_apply():
    frame = make_reviews(200).assign(user=np.arange(200) // 4, heft=np.arange(200) % 3 + 1)
    keys = {"split.column": "user", "dataset.weight": "heft", "bag.repeats": 1, "space": None}
    race = api.race(
        frame,
        "y",
        model="linear,lightgbm",
        time_limit=3000,
        split="group",
        metric="f1",
        settings=keys,
    )
    assert race.expected.score > 0.9
    assert race.model.fitted.decision.threshold is not None
    assert {"unit", "weight"} <= set(pd.read_parquet(race.folder / "predictions.parquet"))
    assert set(race.ranking["model"]) == {"linear", "lightgbm"}


def test_a_script_without_a_main_guard_races_over_time_and_gets_intervals():
    make_frame("regression").assign(day=range(400)).to_csv("t.csv", index=False)
    Path("script.py").write_text(
        "import tabbench\nprint('once')\n"
        "tabbench.race('t.csv', 'y', model=['linear', 'knn'], time_limit=3000, out='best', jobs=2,"
        " split='time', space=None, settings={'split.column': 'day'})"
    )
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "once\n"
    assert json.loads(Path("best/result.json").read_text())["seen"] == 1
    new = make_frame("regression", seed=1).assign(day=400)
    bounds = api.load("best").predictions(new, interval=0.9)
    assert 0.75 < new["y"].between(bounds["lower"], bounds["upper"]).mean() < 1


def test_every_as_planned_the_portfolio_can_be_built_and_the_users_settings_win():
    overrides = [parse_override(word) for word in (*DATA, "preprocess.scaling=minmax")]
    (spec,) = compose_races(overrides, CATALOG)
    table = make_table(make_frame())
    (split,) = make_splits(table, spec.settings.split)
    candidates = Lineup(spec, table, split, apart=False).candidates
    assert len(candidates) >= len(read_portfolio()) - 2 > 15
    for settings in (candidate.run.settings for candidate in candidates):
        assert settings.preprocess.scaling == "minmax"
        model_factory(settings)(prepare(table, split, settings.preprocess).schema).check()


@pytest.mark.parametrize(
    ("words", "portfolio", "message"),
    [
        (["time_limit=0"], None, "time_limit=0"),
        (["tune.trials=5"], None, "tunes its leaders"),
        (["bag.folds=0"], None, "made of bags"),
        (["trainer.lr=0.1,0.2"], None, "takes one value"),
        (["model=linear", "--out", "mine"], None, "not an earlier race"),
        (["model=linear"], [{"model": "knn"}], "not both"),
        ([], {"model": "knn"}, "should list entries"),
        ([], [{"model": "knn"}, {"model": "knn"}], "two entries"),
        ([], [{"model": "kmn"}], "no such model"),
        ([], [{"model": "knn", "settings": {"split.seed": 3}}], "entry 1: split.seed"),
        ([], [{"model": "mlp", "settings": {"trainer.lr": -1}}], "entry 'mlp'"),
        ([], [{"model": "knn", "weights": "a**.ckpt"}], "should be a file's name"),
        ([], [{"model": "knn", "weights": "/a.ckpt"}], "should be a file's name"),
    ],
)
def test_wrong_input_is_named(words, portfolio, message):
    if portfolio:
        Path("p.yaml").write_text(yaml.safe_dump(portfolio))
    outcome = tabbench(*RACE, *words, *["--portfolio", "p.yaml"] * bool(portfolio))
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


def test_a_repeated_race_takes_new_names_and_reading_settings():
    command = *RACE, *ONCE, "model=linear", "--out", "best"
    assert tabbench(*command).status == 0
    outcome = tabbench(*command, "name=mine", "dataset.name=sales", "dataset.missing=[-999]")
    assert "mine on sales" in outcome.out
    assert "stored result" in outcome.out
    assert {r["dataset"] for r in results()} == {"sales"}
    assert tabbench("refit", "best", "--out", "again").status == 0
    make_frame(n_rows=1).assign(a=-999).to_csv("coded.csv", index=False)
    for model in map(api.load, ("best", "again")):
        expected = model.predict_proba(make_frame(n_rows=1).assign(a=np.nan))
        np.testing.assert_allclose(model.predict_proba("coded.csv"), expected)


def test_a_repeated_race_retries_a_candidate_whose_worker_was_killed():
    cue(0, "kill")
    command = *RACE, *ONCE, "model=scripted,linear", "--out", "best"
    assert tabbench(*command).status == 0
    assert states()["scripted"] == "failed"
    clear_cues()
    assert tabbench(*command).status == 0
    assert states()["scripted"] != "failed"
    assert "stored result" in tabbench(*command).out


def test_a_short_race_gets_none_of_a_longer_ones_fits():
    command = *RACE, *ONCE, "model=linear,lightgbm", "--out", "best"
    assert tabbench(*command).status == 0
    assert tabbench(*command, "time_limit=0.001").status == 0
    assert [name for name, state in states().items() if state == "finished"] == ["lightgbm_quick"]
    assert verdict()["earlier_seconds"] == 0
    assert tabbench(*command, "time_limit=4000", "jobs=1").status == 0
    spent = sum(r["seconds"]["fit"] for r in results() if r["model"] != "ensemble")
    assert verdict()["earlier_seconds"] == pytest.approx(spent)


def test_each_member_is_on_disk_once_and_clean_frees_the_rest():
    assert tabbench(*RACE, *ONCE, "model=lightgbm").status == 0
    copies = list(Path("results").rglob("lightgbm.txt"))
    assert len(copies) == 3 * 2  # in the race's folder, the candidate's run and the blend
    assert len({path.stat().st_ino for path in copies}) == 2
    expected = api.load(only_run("*-race-*")).predict_proba("t.csv")
    assert "the fits of 1 race" in tabbench("clean", "--yes").out
    assert not list(Path("results/races").rglob("lightgbm.txt"))
    np.testing.assert_array_equal(api.load(only_run("*-race-*")).predict_proba("t.csv"), expected)
