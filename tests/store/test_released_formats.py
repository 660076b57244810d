"""tests/stored/ holds results as each format wrote them. They are never regenerated."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import tabbench as api
from helpers import ROOT, only_run, tabbench


@pytest.fixture(autouse=True)
def stored(in_empty_folder):
    shutil.copytree(ROOT / "tests" / "stored" / "format1", "results")


@pytest.mark.parametrize("model", ["linear", "lightgbm", "mlp", "ensemble"])
def test_a_saved_model_predicts_as_it_did(model):
    run = only_run(f"iris-{model}-*")
    expected = pd.read_parquet(run / "predictions.parquet").set_index("row")
    rows = load_iris(as_frame=True).data.loc[expected.index]
    loaded = api.load(run)
    np.testing.assert_allclose(loaded.predict_proba(rows), expected.filter(like="proba"), atol=1e-5)
    assert loaded.explain().columns["column"][0].startswith("petal")


def test_the_runs_rank_as_their_csv_files_say():
    board = api.leaderboard("results")
    assert len(board) == 4
    for name in ("scores.csv", "leaderboard.csv"):
        from_csv = api.leaderboard(f"results/{name}")
        pd.testing.assert_frame_equal(*(b[["model", "iris/log_loss"]] for b in (board, from_csv)))


def test_a_finished_run_is_not_redone_and_its_study_goes_on():
    run = only_run("iris-linear-*")
    assert "stored result" in tabbench("run", "--from", run).out
    (trials,) = Path("results/studies").glob("*/trials.csv")
    before = pd.read_csv(trials)
    assert tabbench("run", "--from", run, "tune.trials=3").status == 0
    pd.testing.assert_frame_equal(pd.read_csv(trials).head(2), before, check_dtype=False)
    assert len(pd.read_csv(trials)) == 3
