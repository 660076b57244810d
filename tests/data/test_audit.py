import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from helpers import make_frame, tabbench
from tabbench.data.loading import table_from_frame
from tabbench.data.splits import make_splits
from tabbench.specs import DatasetSpec, SplitSpec

TASKS = ["binary", "multiclass", "regression"]
SHUFFLED = np.random.default_rng(0).permutation(400)


def audit(frame, **settings):
    return table_from_frame(frame, "y", DatasetSpec(**settings))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("n_rows", [20, 50, 400])
def test_honest_table_has_no_warning(task, n_rows):
    frame = make_frame(task, n_rows, gaps=0.05).assign(salary=SHUFFLED[:n_rows] * 977)
    assert audit(frame).warnings == ()


def test_constants_and_counters_are_dropped_unless_given_a_type():
    frame = make_frame().assign(one=1, word="x", blank=np.nan, n=np.arange(400) + 1)
    frame["flag"] = np.where(SHUFFLED < 99, 1, np.nan)  # its gaps tell rows apart
    table = audit(frame)
    assert table.dropped == ("one", "word", "blank", "n")
    assert table.warnings == (
        "Dropped as constant: 'one', 'word', 'blank'.",
        "Dropped as a row counter: 'n'.",
    )
    assert "n" in audit(frame, numeric=["n"]).features


@pytest.mark.parametrize(
    ("name", "values"),
    [("x", SHUFFLED + 5000), ("userId", SHUFFLED * 977), ("x", [f"k{n}" for n in SHUFFLED])],
)
def test_id_is_reported_and_kept(name, values):
    table = audit(make_frame().assign(**{name: values}))
    (warning,) = table.warnings
    assert f"{name!r} looks like an ID" in warning
    assert name in table.features


@pytest.mark.parametrize(
    ("task", "leak"),
    [
        ("binary", lambda y: y.str.upper()),
        ("binary", lambda y: (y == "yes") * 3 + SHUFFLED / 400),
        ("binary", lambda y: np.where(y == "yes", SHUFFLED / 7, np.nan)),
        ("binary", lambda y: (y == "yes") ^ (SHUFFLED < 2)),
        ("multiclass", lambda y: y + (SHUFFLED % 3).astype(str)),
        ("multiclass", lambda y: y.str.len()),
        ("regression", lambda y: np.exp(-y / 5)),
        ("regression", lambda y: y + SHUFFLED / 400),
    ],
)
def test_leak_is_reported_and_kept(task, leak):
    frame = make_frame(task)
    table = audit(frame.assign(after=leak(frame["y"])))
    (warning,) = table.warnings
    assert "'after' alone gives away the target" in warning
    assert "after" in table.features


@pytest.mark.parametrize("name", ["Price ($)", "a, b", "[x]", "it's", "'a", "größe"])
def test_advice_can_be_pasted_into_a_shell(name):
    frame = make_frame(n_rows=50)
    frame.assign(**{name: frame["y"]}).to_csv("t.csv", index=False)
    words = "data", "dataset.path=t.csv", "dataset.target=y"
    advice = tabbench(*words).out.strip().rpartition(", set ")[2].removesuffix(".")
    assert "The audit found nothing" in tabbench(*words, *shlex.split(advice)).out


def test_test_rows_that_are_also_in_training_are_counted_despite_an_id():
    frame = make_frame(gaps=0.05)
    frame = pd.concat([frame[:300], frame[:100]]).assign(id=SHUFFLED)
    table = audit(frame)
    tested = set(make_splits(table, SplitSpec())[0].test)
    copies = sum((row in tested) != (row + 300 in tested) for row in range(100))
    assert f"among its test rows: {copies} of 80" in table.warnings[-1]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"{n % 50} kg" for n in SHUFFLED], "look like measurements"),
        (["Bern", "bern", "Genf", "Genf"] * 100, "both 'Bern' and 'bern'"),
    ],
)
def test_doubtful_categories_are_reported(values, message):
    (warning,) = audit(make_frame().assign(x=values)).warnings
    assert message in warning


def test_data_and_run_show_the_warnings_that_are_stored():
    frame = make_frame(n_rows=100)
    frame.assign(**{"[red]copy": frame["y"], "one": 1}).to_csv("t.csv")
    words = "model=dummy", "dataset.path=t.csv", "dataset.target=y"
    outputs = [tabbench(command, *words).out for command in ("data", "run")]
    (path,) = Path("results").rglob("result.json")
    result = json.loads(path.read_text())
    assert len(result["warnings"]) == 3
    assert all(f"warning: {w}" in output for w in result["warnings"] for output in outputs)
    assert result["columns"]["dropped"] == ["Unnamed: 0", "one"]


def test_data_describes_columns_classes_and_folds():
    frame = pd.DataFrame(
        {
            "size": [1.5, None, 4, 2] * 5,
            "sold": pd.date_range("2024-01-30", periods=20),
            "new": [True, False, False, False, False] * 4,
            "y": ["no"] * 7 + ["yes", "no"] * 5 + ["no"] * 3,
        }
    )
    frame.to_csv("t.csv", index=False)
    outcome = tabbench(
        "data", "dataset.path=t.csv", "dataset.target=y", "split=cv", "split.folds=4"
    )
    assert {
        "t: binary (positive class 'yes'), target 'y', 20 rows, 3 columns",
        "size numeric 5 3 1.5 to 4",
        "sold date 0 20 2024-01-30 to 2024-02-18",
        "new boolean 0 2 20.0% true",
        "yes 5 25.0%",
        "cv 3 12 3 5",
    } <= {" ".join(line.split()) for line in outcome.out.splitlines()}


def test_one_bad_dataset_does_not_hide_the_others():
    outcome = tabbench("data", "dataset=csv,iris", "dataset.path=gone.csv")
    assert outcome.status == 2
    assert "gone.csv" in outcome.err
    assert "1 of 2 datasets are ready" in outcome.out
