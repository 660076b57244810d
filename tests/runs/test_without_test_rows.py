"""Runs that are scored out of fold, and bags on samples."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import tabbench as api
from helpers import make_frame, only_run, tabbench

DATA = "dataset.path=t.csv", "dataset.target=y"
BAG = *DATA, "split.test_size=0", "bag.folds=3"


def test_they_are_ranked_out_of_fold_and_never_beside_test_scores():
    make_frame().to_csv("t.csv", index=False)
    assert "Add bag.folds" in tabbench("run", "model=linear", *DATA, "split.test_size=0").err
    for model in ("linear", "knn"):
        assert tabbench("run", f"model={model}", *BAG).status == 0
    assert tabbench("ensemble").status == 0
    stored = pd.read_parquet(only_run("*linear*") / "predictions.parquet")
    assert sorted(stored["row"]) == list(range(400))
    board = api.leaderboard().set_index("model")
    score = roc_auc_score(stored["target"] == "yes", stored["proba_yes"])
    assert board.loc["linear[bag=3]", "t (out-of-fold)/roc_auc"] == pytest.approx(score)
    assert "Ranked by out-of-fold roc_auc" in tabbench("leaderboard").out
    assert tabbench("leaderboard", "--metric", "mcc").status == 0
    assert tabbench("report", "--out", "report.html").status == 0

    tabbench("run", "model=dummy", *DATA)
    mixed = api.leaderboard()
    assert mixed["model"].tolist() == ["dummy"]
    assert "--dataset '* (out-of-fold)'" in " ".join(mixed.attrs["notes"])
    assert len(api.leaderboard(datasets="* (out-of-fold)")) == 3


def test_members_learn_from_samples_that_hold_every_class_and_predict_all_rows():
    frame = make_frame("multiclass")
    frame.loc[:3, "y"] = "rare"
    keys = {"bag.folds": 2, "bag.max_rows": 50, "split.test_size": 0}
    runs = api.run("modernnca", frame, "y", settings=keys | {"trainer.max_epochs": 1})
    for member in api.load(runs).fitted.pipelines:
        assert 50 <= len(member.fold["train"]) <= 54
        assert frame["y"][member.fold["train"]].nunique() == 4
    assert len(pd.read_parquet(runs.folder / "predictions.parquet")) == 400
    assert "at most 50" in " ".join(api.leaderboard().attrs["notes"])


def test_a_time_splits_sample_is_its_latest_rows():
    frame = make_frame("regression").assign(day=range(400), y=np.arange(400.0) + 0.5)
    keys = {"bag.folds": 2, "bag.max_rows": 50, "split.test_size": 0}
    runs = api.run("dummy", frame, "y", split="time", settings=keys | {"split.column": "day"})
    assert api.load(runs).predict(frame[:1]).item() == pytest.approx(frame["y"][-50:].mean())
