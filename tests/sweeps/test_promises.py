"""The score that is promised holds on new rows. bench/quality/promises.py tries more tables."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tabbench as api
from helpers import ROOT, make_frame, tabbench

BENCHMARK = runpy.run_path(str(ROOT / "bench/quality/promises.py"))
# Nothing to repeat or to tune, so a race ends with its one candidate, whatever the clock says.
ONCE = {"bag.repeats": 1, "bag.folds": 4, "space": None, "jobs": 1}


def race_on(frame, *words):
    frame.to_csv("t.csv", index=False)
    keys = "bag.repeats=1", "bag.folds=4", "space=null", "jobs=1", "time_limit=3000"
    data = "dataset.path=t.csv", "dataset.target=y"
    outcome = tabbench("race", "model=lightgbm", *data, *keys, *words, "--out", "best")
    assert outcome.status == 0, outcome.err
    said = " ".join((outcome.out + outcome.err).split())
    return said, json.loads(Path("best/race.json").read_text())


def table_of(kind):
    return BENCHMARK["KINDS"][kind](np.random.default_rng(0))[0]


@pytest.mark.parametrize("kind", BENCHMARK["KINDS"])
def test_the_interval_holds_the_true_score(kind):
    keys = {"model": "linear,lightgbm", "time_limit": 3000, "settings": ONCE}
    assert BENCHMARK["race_on"](kind, 0, "results", **keys)["holds"]


@pytest.mark.parametrize("kind", ["groups", "weights"])
def test_intervals_cover_what_they_say(kind):
    covered = [BENCHMARK["coverage"](kind, seed, "results") for seed in range(6)]
    assert 0.87 <= np.mean(covered) <= 0.93


def test_early_stopping_does_not_flatter_the_out_of_fold_score():
    """Scored at the rounds that they chose themselves, these rows would give about 0.56."""
    keys = {"bag.folds": 8, "trainer.stop_on": "metric", "trainer.patience": 30}
    scores = []
    for seed in range(8):
        rows, _ = BENCHMARK["noise"](np.random.default_rng(seed))
        run = api.run("lightgbm", rows, "y", save_model=False, settings=keys)
        scores.append(run.scores["val"]["roc_auc"])
    assert np.mean(scores) == pytest.approx(0.5, abs=0.025)


def test_noise_is_said_to_be_no_better_than_a_constant():
    said, verdict = race_on(table_of("noise"))
    assert "No model beats a constant" in said
    assert verdict["constant"] == 0.5


def test_new_groups_get_their_own_figure_and_a_split_is_advised():
    said, verdict = race_on(table_of("grouped"))
    assert verdict["expected_new_groups"]["column"] == "patient"
    assert verdict["expected_new_groups"]["high"] < verdict["expected"]["low"]
    assert "split=group split.column=patient" in said
    assert "leak" not in said


def test_a_named_split_is_scored_by_period_and_its_column_is_no_leak():
    said, verdict = race_on(table_of("drifting"), "split=time", "split.column=day")
    expected = verdict["expected"]
    assert len(expected["periods"]) == 5
    assert expected["low"] <= min(expected["periods"]) <= max(expected["periods"])
    assert max(expected["periods"]) <= expected["high"]
    assert verdict["expected_later"] is None
    assert "Period by period" in said


def test_a_date_that_changes_nothing_gives_one_figure():
    days = pd.date_range("2023-01-01", periods=600)
    said, verdict = race_on(make_frame(n_rows=600).assign(day=days))
    assert verdict["checked"] == ["day"]
    assert verdict["expected_later"] is None
    assert "No model beats" not in said


def test_forward_folds_begin_once_there_is_a_second_class():
    frame = make_frame(n_rows=500).assign(day=pd.date_range("2023-01-01", periods=500))
    frame.loc[:299, "y"] = "no"
    _, verdict = race_on(frame, "split=time", "split.column=day", "split.test_size=0")
    assert verdict["standings"][0]["state"] == "finished"
