import json
import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.metrics import root_mean_squared_error

import tabbench as api
from helpers import make_frame, only_run, settings_for, tabbench
from sweep_helpers import started, until
from tabbench.store.identity import config_id, run_id
from tabbench.store.result import read_result

FRAME = make_frame("regression", 200)
TREES = {"model.n_estimators": 20, "model.min_child_samples": 5, "model.learning_rate": 0.3}


def stored(run, part):
    return pd.read_parquet(Path(run, "predictions.parquet")).query("part == @part").set_index("row")


@pytest.mark.parametrize(
    ("model", "keys", "label"),
    [
        ("lightgbm", TREES | {"bag.folds": 3, "bag.repeats": 2}, ",bag=3x2]"),
        ("lightgbm", TREES | {"refit": True}, ",refit]"),
        ("linear", {"bag.folds": 3}, "linear[bag=3]"),
        (
            "knn",
            {"bag.folds": 2, "tune.trials": 4, "tune.ensemble": True},
            "knn[bag=2] (tuned + ensembled, 4)",
        ),
    ],
)
def test_every_kind_of_run_predicts_and_is_explained_on_rows_it_held_out(model, keys, label):
    run = api.run(model, FRAME, "y", settings=keys)
    result, test, val = read_result(run.folder), stored(run, "test"), stored(run, "val")
    assert result.label.endswith(label)
    assert result.seen == 0.8
    assert len(val) == (160 if "bag.folds" in keys else 32)
    loaded = api.load(run)
    np.testing.assert_allclose(loaded.predict(FRAME.loc[test.index]), test["prediction"])
    explanation = loaded.explain(repeats=1)
    assert explanation.n_rows == len(val)
    held_out = val.prediction
    if "bag.repeats" in keys:  # the stored ones are from rounds that their rows did not choose
        own = [(member, FRAME.loc[member.fold["val"]]) for member in loaded.fitted.members]
        own = [
            pd.Series(member.predict(loaded._features(rows, {})), rows.index)
            for member, rows in own
        ]
        held_out = pd.concat(own).groupby(level=0).mean()[val.index]
    assert explanation.score == pytest.approx(root_mean_squared_error(val.target, held_out))
    assert explanation.columns["column"][0] == "a"
    assert not (run.folder / "members").exists()


def test_a_bags_neighbours_are_never_the_row_itself_or_its_fold():
    keys = {"bag.folds": 2, "trainer.max_epochs": 1}
    loaded = api.load(api.run("modernnca", FRAME, "y", settings=keys))
    neighbours = loaded.explain(repeats=1).neighbours
    in_first = loaded.fitted.members[0].fold["val"]
    assert neighbours["row"].nunique() == 160
    assert (neighbours["row"].isin(in_first) != neighbours["neighbour"].isin(in_first)).all()
    np.testing.assert_allclose(neighbours["neighbour_target"], FRAME["y"][neighbours["neighbour"]])


def test_what_changes_nothing_makes_no_other_run():
    plain, bag = settings_for("model=linear"), settings_for("model=linear", "bag.folds=3")
    assert config_id(plain) == config_id(plain.updated({"tune.ensemble": True})) != config_id(bag)
    assert config_id(bag) == config_id(bag.updated({"refit": True}))
    ids = [run_id(s.updated({"split.seed": n}), "d", "s", 0) for s in (plain, bag) for n in (0, 1)]
    assert ids[0] == ids[1]
    assert ids[2] != ids[3]  # the same outer rows, but other inner folds


@pytest.mark.parametrize("wrong", ["bag.folds=1", "bag.repeats=2"])
def test_half_a_bag_is_refused(wrong):
    outcome = tabbench("run", "model=linear", "dataset=iris", wrong)
    assert (outcome.status, "bag.folds" in outcome.err) == (2, True)


def test_fewer_folds_are_announced():
    outcome = tabbench("run", "model=dummy", "dataset=iris", "bag.folds=30", "save_model=false")
    assert "bag.folds=30: using 24" in outcome.err
    assert "using 24" in read_result(only_run()).warnings[-1]


def test_the_protocol_makes_three_rows_from_one_study():
    runs = api.run(
        "lightgbm",
        FRAME,
        "y",
        protocol="tabarena",
        name="trees",
        settings={"model.n_estimators": 10, "bag.folds": 2, "tune.trials": 4},
    )
    default, tuned, ensembled = runs.results.values()
    assert [r.label for r in runs.results.values()] == [
        "trees",
        "trees (tuned)",
        "trees (tuned + ensembled)",
    ]
    assert {r.protocol.method for r in runs.results.values()} == {"trees"}
    (study,) = Path("results/studies").iterdir()
    trials = pd.read_csv(study / "trials.csv")
    assert list(trials["state"]) == ["complete"] * 4
    errors = [r.scores["val"]["rmse"] for r in (default, tuned, ensembled)]
    assert errors[:2] == pytest.approx([trials["val_score"][0], trials["val_score"].min()])
    assert errors[2] <= errors[1]
    assert runs.scores["test"] == ensembled.scores["test"]


def test_a_study_without_stored_predictions_is_blended_all_the_same():
    keys = {"tune.trials": 5, "tune.ensemble": True, "save_model": False}
    first = api.run("knn", FRAME, "y", settings=keys)
    for number, path in enumerate(sorted(Path("results/studies").glob("*/held_out/*"))):
        path.unlink() if number else path.write_bytes(b"damaged")
    assert api.run("knn", FRAME, "y", settings=keys, force=True).scores == first.scores


def test_an_estimator_bags():
    X, y = FRAME.drop(columns="y"), FRAME["y"]
    new = make_frame("regression", 500, seed=1)
    single, bagged = (
        api.TabbenchRegressor(settings=TREES | {"bag.folds": folds}).fit(X, y) for folds in (0, 4)
    )
    assert bagged.score(new[X.columns], new["y"]) > single.score(new[X.columns], new["y"])
    assert not list(Path().iterdir())


SLOW = """
import os, time
from pathlib import Path
from tabbench.models.lightgbm import LightGBM

class Slow(LightGBM):
    def fit(self, train, val, context):
        with open("fits.txt", "a") as fits:
            print(context.seed, os.getpid(), file=fits)
        while context.seed and Path("wait").exists():
            time.sleep(0.05)
        return super().fit(train, val, context)
"""


def test_jobs_fit_members_side_by_side_and_a_kill_keeps_the_finished_ones():
    Path("mine/model").mkdir(parents=True)
    Path("mine/slow_trees.py").write_text(SLOW)
    model = {"_target_": "slow_trees.Slow", "n_estimators": 10}
    config = json.dumps({"defaults": ["lightgbm", "_self_"], "model": model})
    Path("mine/model/slow.yaml").write_text(f"# @package _global_\n{config}")
    words = (
        "run",
        "-cd",
        "mine",
        "model=slow",
        "dataset.path=t.csv",
        "dataset.target=y",
        "bag.folds=3",
    )

    def fits():
        lines = Path("fits.txt").read_text().splitlines() if Path("fits.txt").exists() else []
        return [tuple(map(int, line.split())) for line in lines]

    def is_gone(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    FRAME.to_csv("t.csv", index=False)
    Path("wait").touch()
    with started(*words, "jobs=2") as process:
        until(lambda: len(fits()) == 3)  # the first has ended, and two are under way at once
        os.kill(process.pid, signal.SIGKILL)
        process.wait()
        until(lambda: all(is_gone(pid) for _, pid in fits()))
    Path("wait").unlink()
    assert tabbench(*words).status == 0
    assert [seed for seed, _ in fits()].count(0) == 1
    assert tabbench(*words, "results_dir=undisturbed").status == 0
    (undisturbed,) = Path("undisturbed/runs").iterdir()
    for part in ("val", "test"):
        pd.testing.assert_frame_equal(
            stored(only_run(), part), stored(undisturbed, part), check_exact=True
        )
