"""Columns and targets get their types, and new rows get the same ones."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import make_frame
from tabbench.data.columns.layout import origins
from tabbench.data.loading import load_table, read_cells, read_like, table_from_frame
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec, SplitSpec

NAN = np.nan


def load(separator=",", settings=None, **columns):
    """Each column's cells are repeated to fill a file of 24 rows."""
    columns = {"other": [3, 1, 4, 1, 5], "y": ["a", "b"]} | columns
    frame = pd.DataFrame({name: (cells * 24)[:24] for name, cells in columns.items()}, dtype=object)
    frame.to_csv("t.csv", sep=separator, index=False)
    return load_table(DatasetSpec(path="t.csv", target="y", **settings or {}), SplitSpec())


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "?", "NA", "n/a", "", "#DIV/0!", "None"], [1, *[NAN] * 6]),
        (["1e3", "+2", "-.5", "inf", "-Infinity"], [1000, 2, -0.5, NAN, NAN]),
        (["1,234.5", "12,34,567", "7"], [1234.5, 1234567, 7]),
        (["1.234,5", "1.234", "0,125"], [1234.5, 1234, 0.125]),
        (["1.234", "5"], [1.234, 5]),
        (["$1,200.50", "-$3", "4 €", "(7.5)", "2-"], [1200.5, -3, 4, -7.5, -2]),
        (["\N{MINUS SIGN}1", "\N{FULLWIDTH DIGIT TWO}", "50%"], [-1, 2, 0.5]),
        (["TRUE", "false", "True", "NA"], [1, 0, 1, NAN]),
    ],
)
def test_numbers_as_people_write_them(cells, values):
    np.testing.assert_array_equal(load(x=cells).features["x"][: len(cells)], values)


@pytest.mark.parametrize(
    "cells",
    [["None", "NA"], ["NA", "EU"], ["1", "2", "3+"], ["1.2.3", "1.2.10"], ["May", "June"]],
)
def test_words_stay_categories(cells):
    assert load(x=cells).features["x"][: len(cells)].tolist() == cells


def test_one_category_however_its_accent_was_typed():
    cells = ["é", "e\N{COMBINING ACUTE ACCENT}", "o"]
    assert load(x=cells).features["x"].cat.categories.tolist() == ["o", "é"]


@pytest.mark.parametrize(("separator", "cell"), [(",", "1,234"), (";", "1,234"), (";", "1.234")])
def test_ambiguous_number_is_decided_by_a_setting_or_another_column(separator, cell):
    with pytest.raises(InputError, match=f"'x' is ambiguous: data row 2 has '{cell}'.*decimal"):
        load(separator, x=["5", cell])
    for mark in ".,":
        value = 1.234 if mark in cell else 1234
        assert load(separator, {"decimal": mark}, x=["5", cell]).features["x"][1] == value
        assert load(separator, x=["5", cell], z=["1", f"2{mark}5"]).features["x"][1] == value


def test_ambiguous_date_is_decided_by_a_setting_or_another_column():
    cells = ["01/02/2024", "03/04/2024"]
    with pytest.raises(InputError, match=r"'x' is ambiguous.*01/02/2024.*dataset\.day_first"):
        load(x=cells)
    assert load(settings={"day_first": True}, x=cells).features["x.month"][0] == 2
    assert load(settings={"day_first": False}, x=cells).features["x.month"][0] == 1
    assert load(x=cells, z=["13/01/2024", "01/01/2024"]).features["x.month"][0] == 2


DAYS = "%Y-%m-%d|%Y/%m/%d|%d/%m/%Y|%m/%d/%Y|%d.%m.%Y|%d.%m.%y|%m-%d-%y|%d %b %Y|%d-%b-%y"


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(
    seconds=st.lists(st.integers(0, 3 * 10**9), min_size=3, max_size=3),
    day=st.sampled_from([*DAYS.split("|"), "%B %d, %Y", "%a, %d %B %Y", "%d%b%Y"]),
    time=st.sampled_from(["", " %H:%M:%S", " %I:%M:%S %p", "T%H:%M:%SZ", " %H:%M:%S.000+00:00"]),
)
def test_dates_in_usual_spellings(seconds, day, time):
    seconds = np.array([*seconds, 20 * 86_400, 0])  # the 21st shows where the day stands
    cells = pd.to_datetime(seconds, unit="s").strftime(day + time).tolist()
    days = load(settings={"last_year": 2069}, x=[*cells, "N/A"]).features["x.days"][:6]
    np.testing.assert_allclose(days, [*(seconds / 86_400 if time else seconds // 86_400), NAN])


def test_spreadsheet_serials_are_numbers_unless_named_as_dates():
    assert load(x=[45292, 45292.5]).features["x"][0] == 45292
    features = load(settings={"dates": ["x"]}, x=[45292, 45292.5, "2024-02-01"]).features
    assert features[["x.month", "x.hour"]][:3].to_numpy().tolist() == [[1, 0], [1, 12], [2, 0]]


def test_date_becomes_the_parts_that_vary():
    table = load(x=["2024-02-29 18:30+01:00", "2024-03-04 06:00+01:00"])
    parts = {"x.days": 19782 + 17.5 / 24, "x.month": 2, "x.day": 29, "x.weekday": 3, "x.hour": 17.5}
    assert table.features.iloc[0].to_dict() == pytest.approx({"other": 3} | parts)
    assert origins(table.layout) == {"other": "other"} | dict.fromkeys(parts, "x")


def test_stray_word_among_numbers_is_a_gap_and_is_named():
    cells = [*(str(n * n) for n in range(20)), "about 12"]
    table = load(x=cells)
    assert np.isnan(table.features["x"][20])
    assert "Column 'x' holds numbers, but data row 21 has 'about 12'" in table.warnings[0]
    with pytest.raises(InputError, match="data row 21 has 'about 12'"):
        load(y=cells)


def test_types_gaps_and_drops_can_be_set():
    chosen = {
        "categorical": ["ZIP"],
        "numeric": ["n"],
        "dates": ["d"],
        "missing": ["-999", "unknown"],
        "drop": ["z"],
    }
    cells = {"zip": ["007", "7"], "n": ["1", "x"], "d": [19700102, 19700105], "z": [1, 2]}
    table = load(settings=chosen, m=["-999.0", "2"], w=["unknown", "v"], **cells)
    first = table.features.iloc[0]
    assert first[["zip", "n", "d.days"]].tolist() == ["007", 1, 1]
    assert first[["m", "w"]].isna().all()
    assert table.dropped == ("z",)


@pytest.mark.parametrize(
    ("cells", "task", "classes"),
    [
        (["Yes", " no"], "binary", ("Yes", "no")),
        (["TRUE", "FALSE", "true"], "binary", ("FALSE", "TRUE")),
        (["10", "02", "1.0"], "multiclass", ("1.0", "02", "10")),
        (["None", "NA", "mild"], "multiclass", ("NA", "None", "mild")),
        (["0.5", "1", "1.5"], "regression", ()),
        (list(range(11)), "regression", ()),
    ],
)
def test_task_and_labels(cells, task, classes):
    table = load(y=cells)
    assert (table.task, table.classes) == (task, classes)


def test_task_can_be_set():
    assert len(load(settings={"task": "multiclass"}, y=list(range(12))).classes) == 12
    assert load(settings={"task": "regression"}, y=[0, 1]).target.dtype == float


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        (["a"], {}, "one class only, 'a'"),
        ([""], {}, "has no values"),
        ([2.5], {}, "is 2.5 in every row"),
        (["a", "b", *[""] * 10], {}, "too few rows with a value in 'y': 4"),
        (["a", "b", "c"], {"task": "binary"}, "3 classes"),
        (["a", "b", "c"], {"max_classes": 2}, "dataset.max_classes"),
        (["a", "b"], {"task": "regression"}, "data row 1 has 'a'"),
    ],
)
def test_unusable_target_is_explained(cells, settings, message):
    with pytest.raises(InputError, match=message):
        load(settings=settings, y=cells)


def test_rows_without_a_target_are_dropped_and_counted():
    table = load(y=["1", "", "0", "NA"], w=["u", "gone", "v", "gone"])
    assert table.rows.tolist() == list(range(0, 24, 2))
    assert table.features["w"].cat.categories.tolist() == ["u", "v"]
    assert "Dropped 12 rows without a target." in table.warnings


def make_mixed():
    return make_frame(n_rows=40, gaps=0.1).assign(
        sold=pd.date_range("2020-01-01", periods=40, freq="37h"),
        new=pd.array([True, False, None, True] * 10),
        code=["1", "2", "x", "10"] * 10,
    )


def test_frame_and_its_files_are_one_table():
    frame = make_mixed()
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    frame = frame.set_axis(frame.index[::-1])
    tables = [
        table_from_frame(frame, "y"),
        table_from_frame(frame.drop(columns="y"), frame["y"].to_numpy()),
        *(load_table(DatasetSpec(path=p, target="y"), SplitSpec()) for p in ("t.csv", "t.parquet")),
    ]
    assert len({table.fingerprint for table in tables}) == 1


def test_frame_as_given_loses_nothing():
    frame = pd.DataFrame({0: [1, 1], ("a", 1): [5, 6], "target": pd.Categorical([3, 4])})
    table = table_from_frame(frame, [2.0, 1.0], as_given=True)
    assert table.features.to_dict("list") == {"0": [1, 1], "('a', 1)": [5, 6], "target": ["3", "4"]}
    assert [table.classes[index] for index in table.target] == ["2", "1"]
    with pytest.raises(InputError, match="NaN"):
        table_from_frame(pd.DataFrame({"x": [1, 2, 3]}), [0, 1, NAN], as_given=True)


@pytest.fixture
def trained():
    table = table_from_frame(make_mixed(), "y")
    return table.features, json.loads(json.dumps(table.layout))


@pytest.mark.parametrize("rows", [[0], [1, 3], [3, 2, 1, 0, 0]])
@pytest.mark.parametrize("name", ["new.csv", "new.xlsx", "new.parquet", None])
def test_new_rows_get_the_types_of_training(trained, name, rows):
    features, layout = trained
    new = make_mixed().iloc[rows, ::-1].drop(columns="y").assign(more="?").rename(columns=str.upper)
    new.to_csv("new.csv", sep=";", decimal=",")
    new.to_excel("new.xlsx", index=False)
    new.to_parquet("new.parquet")
    found, expected = read_like(name or new, layout), features.iloc[rows].reset_index(drop=True)
    assert list(found.select_dtypes("category")) == ["colour", "shape", "code"]
    pd.testing.assert_frame_equal(found, expected, check_categorical=False)


def test_new_file_keeps_a_row_of_gaps_and_unseen_categories():
    layout = load(w=["u", "v"]).layout
    Path("new.csv").write_text("id,other,w\n7,1,new\n,,\n\n8,,Total\n,,\n")
    found = read_like("new.csv", layout)
    assert found.isna().to_numpy().tolist() == [[False, False], [True, True], [True, False]]
    assert found["w"][0] == "new"
    assert read_cells("new.csv", layout)["id"].tolist() == ["7", "", "8"]


def test_new_file_follows_the_habits_of_training():
    layout = load(";", other=["1,5", "2"], d=["13/01/2024", "01/02/2024"]).layout
    Path("new.csv").write_text("other;d\n1.234;03/04/2024\n")
    assert read_like("new.csv", layout)[["other", "d.month"]].iloc[0].tolist() == [1234, 4]
    assert read_like("new.csv", layout, day_first=False)["d.month"][0] == 3
    Path("new.csv").write_text("other,d\n1.234,04/13/2024\n")
    assert read_like("new.csv", layout)[["other", "d.month"]].iloc[0].tolist() == [1.234, 4]


def test_new_file_of_one_column():
    Path("new.csv").write_text("other\n1,5\n2,25\n")
    assert read_like("new.csv", load().layout)["other"].tolist() == [1.5, 2.25]


def test_new_rows_that_do_not_fit_are_explained(trained):
    _, layout = trained
    with pytest.raises(InputError, match=r"lacks the columns 'colour', 'sold'.*'color'"):
        read_like(make_mixed().drop(columns="sold").rename(columns={"colour": "color"}), layout)
    with pytest.raises(InputError, match="'a' holds numbers, but data row 1 has 'tall'"):
        read_like(make_mixed().assign(a="tall"), layout)


@pytest.mark.parametrize("name", ["new.csv", "new.xlsx", "new.parquet"])
def test_categories_match_after_another_program_has_respelt_them(name):
    spelt = {
        "zip": ["01234", "00000", "90210", "N1"],
        "size": ["1.50", "2.00", "10", "XL"],
        "ok": ["TRUE", "false", "TRUE", "maybe"],
    }
    frame = pd.DataFrame(spelt | {"y": [0, 1, 0, 1]})
    layout = json.loads(json.dumps(table_from_frame(frame, "y", as_given=True).layout))
    new = pd.DataFrame({"zip": [1234, 0, NAN], "size": [1.5, 2, 10], "ok": [True, False, True]})
    new.to_csv("new.csv")
    new.to_excel("new.xlsx")
    new.to_parquet("new.parquet")
    found = read_like(name, layout).astype(object).fillna("gap").to_dict("list")
    assert found == {n: cells[:3] for n, cells in spelt.items()} | {
        "zip": ["01234", "00000", "gap"]
    }


def test_a_spelling_that_could_mean_two_categories_is_left_alone():
    frame = pd.DataFrame({"code": ["01", "1", "02", "002", "x", "y"], "y": [0, 1] * 3})
    layout = table_from_frame(frame, "y", as_given=True).layout
    assert read_like(pd.DataFrame({"code": [1, 2]}), layout)["code"].tolist() == ["1", "2"]


def test_a_blank_line_is_a_gap_in_a_file_of_one_column(caplog):
    Path("new.csv").write_text("other\n1\n\n2\n\n")
    np.testing.assert_array_equal(read_like("new.csv", load().layout)["other"], [1, NAN, 2])
    assert "Empty rows at the end of new.csv (1)" in caplog.text
