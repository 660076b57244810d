"""tests/stored/format2 holds a bag, a blend of trials and a refit. They are never regenerated."""

import shutil

import pandas as pd
import pytest
from sklearn.datasets import load_diabetes

import tabbench as api
from helpers import ROOT, only_run, tabbench

MAMMOGRAMS = ROOT / "datasets" / "uci" / "mammographic.parquet"


@pytest.fixture(autouse=True)
def stored(in_empty_folder):
    shutil.copytree(ROOT / "tests" / "stored" / "format2", "results")


def assert_same(predictions, expected):
    pd.testing.assert_frame_equal(predictions, expected, check_dtype=False, rtol=1e-5)


def test_a_bag_and_its_refit_decide_as_they_did():
    rows, run = pd.read_parquet(MAMMOGRAMS), only_run("mammographic-*")
    test = pd.read_parquet(run / "predictions.parquet").query("part == 'test'").set_index("row")
    expected = test.loc[:, "prediction":].rename_axis(None)
    assert_same(api.load(run).predictions(rows.loc[expected.index]), expected)
    shipped = api.load("results/refits/mammographic")
    assert_same(shipped.predictions(rows.head(20)), pd.read_csv("results/refit.csv"))
    assert shipped.explain(repeats=1).n_rows == 664
    assert "stored result" in tabbench("run", "--from", run).out


def test_a_blend_of_trials_gives_the_intervals_that_it_did():
    rows = load_diabetes(as_frame=True).data.head(20)
    bounds = api.load(only_run("diabetes-*")).predictions(rows, interval=0.8)
    assert_same(bounds, pd.read_csv("results/intervals.csv"))
