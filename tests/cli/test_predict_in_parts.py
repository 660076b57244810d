"""A large file is predicted a part at a time, with the result of reading it whole."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tabbench as api
from helpers import make_frame, tabbench
from tabbench.data import parts
from tabbench.data.readers import columnar, delimited


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 3000)
    monkeypatch.setattr(delimited, "CELLS_A_PART", 300)
    monkeypatch.setattr(columnar, "CELLS_A_PART", 300)


def rows(form="%d/%m/%Y"):
    """The first half's dates can be read both ways."""
    days = [pd.Timestamp(2024, 1 + n % 12, 1 + n % 11 + 15 * (n >= 200)) for n in range(400)]
    frame = make_frame("regression", gaps=0.05).assign(day=[day.strftime(form) for day in days])
    return frame.assign(y=frame["y"] + [9 * day.month for day in days])


@pytest.fixture
def model():
    return api.load(api.run("lightgbm", rows(), "y"))


@pytest.mark.parametrize("out", ["out.csv", "out.parquet", "-"])
@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_parts_give_what_the_whole_would(model, name, out, monkeypatch):
    new = rows().assign(id=pd.array([None] * 100 + [*range(300)], "Int64").astype(object))
    (new.to_csv if name.endswith("csv") else new.to_parquet)(name, index=False)
    monkeypatch.delattr(parts, "read_like")  # which reads a file whole
    outcome = tabbench("predict", model.folder, name, "--keep", "id", "--out", out)
    assert outcome.status == 0, outcome.err
    read = pd.read_parquet if out.endswith("parquet") else pd.read_csv
    written = read(io.StringIO(outcome.out) if out == "-" else out)
    np.testing.assert_allclose(written["prediction"], model.predict(name))
    assert written["id"][100:].astype(int).tolist() == [*range(300)]


def test_a_later_part_that_settles_the_order_of_day_and_month_settles_it_for_all(model):
    rows("%m/%d/%Y").to_csv("new.csv", index=False)
    tabbench("predict", model.folder, "new.csv", "--out", "out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv")["prediction"], model.predict(rows()))


def test_a_late_error_names_the_files_row_and_leaves_the_output_alone(model):
    new = rows().astype({"a": object})
    new.loc[349, "a"] = "many"
    new.to_csv("new.csv", index=False)
    Path("out.csv").write_text("earlier")
    outcome = tabbench("predict", model.folder, "new.csv", "--out", "out.csv")
    assert "data row 350 has 'many'" in outcome.err
    assert Path("out.csv").read_text() == "earlier"


def test_a_warning_is_given_once(model):
    rows().assign(colour="pink").to_csv("new.csv", index=False)
    assert tabbench("predict", model.folder, "new.csv").err.count("'colour'") == 1
