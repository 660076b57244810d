import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tabbench as api
from helpers import make_frame, tabbench

MATTER = {"a", "b", "colour"}


def train(model, frame, **keys):
    return api.run(model, frame, "y", **keys).folder


def explain(run, *words):
    outcome = tabbench("explain", run, "--csv", "out.csv", *words)
    assert outcome.status == 0, outcome.err
    return pd.read_csv("out.csv", index_col="column"), outcome.out


@pytest.mark.parametrize(("model", "task"), [("linear", "binary"), ("lightgbm", "regression")])
def test_only_the_columns_that_matter_rank_high(model, task):
    run = shutil.move(train(model, make_frame(task, 600)), "moved")
    columns, _ = explain(run)
    importance = columns["importance"]
    assert set(columns.index[:3]) == MATTER
    assert set(columns.index[3:]) == {"noise", "shape"}
    assert importance.iloc[3:].abs().max() < 0.1 * importance.iloc[2]


def test_importance_is_the_expected_rise_in_error():
    frame = make_frame("regression", 5000, "numeric")
    frame["y"] = 3 * frame["a"] + frame["noise"]
    columns, _ = explain(train("linear", frame))
    # Shuffling a standard normal column of weight w leaves an error of w times the root of two.
    expected = {"a": 3 * 2**0.5, "noise": 2**0.5, "b": 0}
    assert columns["importance"].to_dict() == pytest.approx(expected, rel=0.06, abs=0.01)


def test_a_date_is_one_column_and_odd_names_stay_text():
    frame = make_frame("regression", 200).rename(columns={"a": "[red]$x^$", "b": "=b"})
    days = np.random.default_rng(0).integers(900, size=200)
    frame["sold"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    frame["y"] += days
    columns, shown = explain(train("linear", frame), "--figure", "bars.svg")
    assert columns.index[0] == "sold"
    assert set(columns.index) == {"sold", "[red]$x^$", "'=b", "noise", "colour", "shape"}
    assert "[red]$x^$" in shown
    assert "[red]$x^$" in Path("bars.svg").read_text()


def test_tabnet_adds_its_masks_by_original_column():
    keys = {"trainer.max_epochs": 25, "trainer.batch_size": 64, "preprocess.encoding": "onehot"}
    frame = make_frame("regression", 600)
    frame["y"] = frame["b"]
    columns, shown = explain(train("tabnet", frame, settings=keys), "--figure", "masks.png")
    assert list(columns) == ["importance", "std", "own_share", "step_1", "step_2", "step_3"]
    assert columns.iloc[:, 2:].sum().tolist() == pytest.approx([1] * 4)
    assert columns["own_share"].idxmax() == columns.index[0] == "b"
    assert "step 3:" in shown
    assert Path("masks.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("model", ["modernnca", "tabr", "protogate"])
def test_neighbours_are_training_rows_under_the_files_own_numbers(model):
    frame = make_frame(n_rows=200)
    frame.loc[::9, "y"] = None  # dropped rows shift every position
    run = train(model, frame, trainer={"max_epochs": 5})
    _, shown = explain(run, "--neighbours", "near.csv")
    near, held_out = pd.read_csv("near.csv"), pd.read_parquet(run / "predictions.parquet")
    assert set(near["row"]) == set(held_out.query("part == 'val'")["row"])
    assert not set(near["neighbour"]) & set(held_out["row"])
    assert list(near["neighbour_target"]) == list(frame["y"][near["neighbour"]])
    nearest = near.groupby("row").first()
    assert (nearest["neighbour_target"] == frame["y"][nearest.index]).mean() > 0.65
    assert "training row" in shown


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--metric", "rmse"], "does not suit table, a binary task"),
        (["--repeats", "0"], "at least once"),
        (["--figure", "bars.doc"], ".png, .pdf or .svg"),
        (["--neighbours", "near.csv"], "no neighbours"),
    ],
)
def test_wrong_input_is_named(words, cause):
    outcome = tabbench("explain", train("linear", make_frame(n_rows=60)), *words)
    assert (outcome.status, cause in outcome.err) == (2, True)
