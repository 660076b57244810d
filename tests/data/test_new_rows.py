"""The same rows give the same inputs however they arrive, and unfamiliar ones are pointed out."""

import json
import shutil
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tabbench
from helpers import make_frame, only_run
from helpers import tabbench as command
from tabbench.data.categories import to_indices
from tabbench.data.loading import load_table, read_like, table_from_frame
from tabbench.data.preprocess import Preprocessor
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec, PreprocessSpec, SplitSpec
from tabbench.store.predictions import prediction_table

COLUMNS = {
    "number": ["1.5", "-2", "", "1e3"],
    "thousands": ["1,234.5", "2,500", "7", "NA"],
    "NA": ["small", "NA", "large", "small"],
    "None": ["None", "brick", "stone", "brick"],
    "empty": ["a", "", "b", "b"],
    "code": ["01234", "00007", "N1", "+5"],
    "size": ["1.50", "2.00", "XL", "1e3"],
    "truth": ["TRUE", "FALSE", "", "TRUE"],
    "answer": ["true", "false", "maybe", "n/a"],
    "date": ["2024-01-31", "2023-06-01", "", "2024-03-04 06:00:00"],
    "day first": ["31/01/2024", "01/06/2023", "02/03/2024", "NA"],
    "wait": ["0 days 06:30:27", "1 days 00:00:00", "", "0 days 00:00:01"],
    "clock": ["18:39:01", "07:44:27", "00:00:00", ""],
}


def arriving(way, path):
    """The rows of a CSV file, after they have gone through pandas in some way."""
    frame = pd.read_csv(path)
    savers = {
        "csv": lambda name: frame.to_csv(name, index=False),
        "xlsx": lambda name: frame.to_excel(name, index=False),
        "parquet": frame.to_parquet,
        "jsonl": lambda name: frame.to_json(name, orient="records", lines=True),
    }
    if way in savers:
        savers[way](f"other.{way}")
        return f"other.{way}"
    return {"file": path, "frame": frame, "dicts": frame.to_dict("records")}[way]


WAYS = ["file", "frame", "csv", "xlsx", "parquet", "jsonl"]


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(
    names=st.lists(st.sampled_from(list(COLUMNS)), min_size=3, max_size=5, unique=True),
    rows=st.lists(st.integers(0, 3), min_size=1, max_size=3),
    trained_on=st.sampled_from(WAYS),
)
def test_the_same_rows_give_the_same_inputs(names, rows, trained_on):
    frame = pd.DataFrame({name: COLUMNS[name] * 3 for name in names}).assign(y=[0, 1, 1] * 4)
    frame.to_csv("train.csv", index=False)
    frame.iloc[rows].to_csv("new.csv", index=False)
    source = arriving(trained_on, "train.csv")
    if trained_on == "frame":
        table = table_from_frame(source, "y")
    else:
        table = load_table(DatasetSpec(path=source, target="y"), SplitSpec())
    layout = json.loads(json.dumps(table.layout))
    preprocessor, train = Preprocessor.fit(table.features, table.target, False, PreprocessSpec())
    for way in [*WAYS, "dicts"]:
        found = preprocessor.transform(read_like(arriving(way, "new.csv"), layout))
        np.testing.assert_array_equal(found.matrix(), train.matrix()[rows], way)


def test_words_that_pandas_would_merge_get_a_warning(caplog):
    frame = pd.DataFrame({"x": ["None", "NA", "brick", "None"], "y": [0, 1, 0, 1]})
    layout = table_from_frame(frame, "y", as_given=True).layout
    frame.to_csv("new.csv")
    assert read_like("new.csv", layout)["x"].tolist() == frame["x"].tolist()
    assert not caplog.text
    assert read_like(pd.read_csv("new.csv"), layout)["x"][0] == "None"
    assert "keep_default_na=False" in caplog.text


def test_levels_saved_with_a_no_break_space_still_match():
    column = pd.Series(["New York", "Bern"], dtype="category")
    assert to_indices(column, ["Bern", "New\N{NO-BREAK SPACE}York"]).tolist() == [2, 1]


TRAINING = make_frame(n_rows=200, gaps=0.05).assign(
    level=[*map(str, np.arange(199) * 1.5), "<0.1"], name=[f"n{n}" for n in range(200)]
)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({}, None),
        ({"colour": "RED"}, "20 of 20 values of 'colour' were never seen in training ('RED'; "),
        ({"shape": [1] * 5 + ["flat"] * 15}, "5 of 20 values of 'shape' were never seen"),
        *(
            (
                {"colour": [word] + ["blue"] * 19},
                f"Column 'colour' has {word!r}, and training had 'red'",
            )
            for word in ("Red", "red.", "\N{FULLWIDTH LATIN SMALL LETTER R}ed")
        ),
        ({"colour": ["pink"] + ["blue"] * 19}, None),
        ({"colour": None}, "20 of 20 values of 'colour' are empty"),
        ({"a": np.nan}, "20 of 20 values of 'a' are empty"),
        ({"level": "3 mg"}, "20 of 20 values of 'level' cannot be read ('3 mg')"),
        ({"name": [f"new{n}" for n in range(20)]}, None),  # as in training, they never repeat
    ],
)
def test_unfamiliar_columns_are_named(caplog, change, warning):
    read_like(TRAINING[:20].assign(**change), table_from_frame(TRAINING, "y").layout)
    assert [message[: len(warning or "")] for message in caplog.messages] == [warning] * bool(
        warning
    )


def test_a_dict_is_a_row_or_a_set_of_columns():
    table = table_from_frame(make_frame(n_rows=20), "y")
    rows = make_frame(n_rows=20)[:2]
    for given_rows in (rows.to_dict("list"), rows.to_dict("records"), rows.iloc[0].to_dict()):
        found = read_like(given_rows, table.layout)
        assert found.to_numpy().tolist() == table.features[: len(found)].to_numpy().tolist()
    with pytest.raises(InputError, match="cannot be a list"):
        read_like([[1, 2]], table.layout)


def train(frame, *words, command_name="run"):
    frame.to_csv("train.csv", index=False)
    words = "model=linear", "dataset.path=train.csv", "dataset.target=y", *words
    outcome = command(command_name, *words)
    assert outcome.status == 0, outcome.err
    return only_run()


def labelled(low, high):
    x = np.arange(40) % 10 + 0.5
    return pd.DataFrame({"x": x, "y": pd.Series([high if big else low for big in x > 5])})


@pytest.mark.parametrize(
    "labels", [("FALSE", "TRUE"), ("0.0", "1.0"), ("-1", "+1"), ("-", "+"), ("01", "02")]
)
def test_labels_of_a_file_come_back_as_it_has_them_and_as_pandas_reads_them(labels):
    frame = labelled(*labels)
    run = train(frame)
    written = command("predict", run, "train.csv").out.splitlines()[1:]
    assert [line.partition(",")[0] for line in written] == frame["y"].tolist()
    model, expected = tabbench.load(run), pd.read_csv("train.csv")["y"]
    expected = frame["y"] if labels[0] == "01" else expected
    for found in (model.predict("train.csv"), model.predictions("train.csv")["prediction"]):
        assert list(map(repr, found.tolist())) == list(map(repr, expected.tolist()))


def test_labels_of_a_frame_keep_their_type_though_the_run_is_one():
    for labels in [(0, 1), ("0", "1"), (0.0, 1.0), (" 0", " 1")]:
        frame = labelled(*labels)
        found = tabbench.load(tabbench.run("linear", frame, "y")).predict(frame)
        assert list(map(repr, found.tolist())) == list(map(repr, frame["y"].tolist()))
    assert only_run()


def test_kept_columns_come_out_as_they_went_in():
    run = train(labelled("a", "b"))
    new = pd.DataFrame({"x": [1.5, 2], "id": pd.array([7, None]), "change": ["+1.5", "-2e3"]})
    new.to_excel("new.xlsx", index=False)
    new = new.assign(id=pd.array([2**60 + 1, None]))
    new.to_csv("new.csv", index=False)
    new.astype(object).to_parquet("new.parquet")
    new.to_json("new.jsonl", orient="records", lines=True)
    for name in ("new.xlsx", "new.csv", "new.parquet", "new.jsonl"):
        lines = command("predict", run, name, "--keep", "id", "--keep", "change").out.splitlines()
        first = "7" if name == "new.xlsx" else str(2**60 + 1)
        assert [line.split(",")[:2] for line in lines[1:]] == [[first, "+1.5"], ["", "-2e3"]], name


@pytest.mark.parametrize("command_name", ["run", "sweep"])
def test_a_changed_reading_setting_reaches_the_saved_model(command_name):
    frame = make_frame("regression", 40, "numeric")
    train(frame)
    run = train(frame, "dataset.missing=[-999]", command_name=command_name)
    assert command("run", "--from", run).status == 0
    model = tabbench.load(shutil.copytree(run / "model", "alone"))
    assert model.predict(frame[:1].assign(a=-999)) == model.predict(frame[:1].assign(a=np.nan))


def test_python_callers_get_the_warnings_of_the_terminal(caplog):
    frame = make_frame(n_rows=40)
    runs = tabbench.run("linear", frame.assign(copy=frame["y"]), "y")
    logged = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert logged == runs.results[runs.folder].warnings != []


def test_a_long_label_is_not_copied_for_each_row():
    rows, classes = np.arange(5000), ["short", "long" * 1250]
    tracemalloc.start()
    table = prediction_table("val", rows, rows // 4999, np.tile([0.9, 0.1], (5000, 1)), classes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (table["target"].iloc[-1], peak < 5e6) == (classes[1], True)
