"""A guess never changes a value that was clear, and times are numbers."""

import numpy as np
import pandas as pd
import pytest

from tabbench.data.loading import load_table, read_like, table_from_frame
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec, SplitSpec

RATIOS = [f"1.{n}" for n in range(101, 900, 20)]
PICKS = ["1", "1,3", "2,3", "2", "1,2"]


def load(separator=",", settings=None, **columns):
    """Each column's cells are repeated to fill a file of 40 rows."""
    columns = {"other": [3, 1, 4, 1, 5], "y": ["a", "b"]} | columns
    frame = pd.DataFrame({name: (cells * 40)[:40] for name, cells in columns.items()}, dtype=object)
    frame.to_csv("t.csv", sep=separator, index=False)
    return load_table(DatasetSpec(path="t.csv", target="y", **settings or {}), SplitSpec())


def said(table):
    return " ".join(table.warnings)


@pytest.mark.parametrize("picks", [PICKS, ["3,1", "2", "2,1"]])
def test_a_multiple_choice_column_scales_nothing(picks):
    table = load(picks=picks, ratio=RATIOS, y=RATIOS[::-1])
    assert (table.features["ratio"][0], table.target[-1]) == (1.101, 1.101)
    assert "dataset.categorical=picks" in said(table)
    assert read_like("t.csv", table.layout).equals(table.features)


@pytest.mark.parametrize("separator", ";\t")
def test_lists_do_not_decide_where_a_point_is_in_doubt(separator):
    with pytest.raises(InputError, match="'ratio' is ambiguous"):
        load(separator, picks=PICKS, ratio=RATIOS)
    table = load(separator, {"decimal": "point"}, picks=PICKS, ratio=RATIOS)
    new = pd.read_csv("t.csv", sep=separator, dtype=str)[1:2]
    new.to_csv("new.csv", sep=separator)
    assert read_like("new.csv", table.layout)["ratio"][0] == 1.121


def test_thousands_by_the_evidence_of_another_column_are_told():
    table = load(";", price=["0,25", "17,5"], ratio=RATIOS)
    assert table.features["ratio"][0] == 1101
    assert "read as thousands, to agree with 'price'" in said(table)


@pytest.mark.parametrize(("price", "ratio"), [("0,25", 1.101), ("2.534,7", 1101)])
def test_where_commas_separate_only_thousands_points_put_a_point_in_doubt(price, ratio, caplog):
    layout = load(price=[1.5, 2], ratio=RATIOS).layout
    table = load(price=[price, "7"], ratio=RATIOS)
    assert table.features["ratio"][0] == ratio
    assert "'ratio'" in said(table)
    assert read_like("t.csv", layout)["ratio"][0] == 1.101  # as in training, but not in silence
    assert "'price' is read with a decimal comma" in caplog.text


def test_one_slip_does_not_scale_its_column():
    table = load(ratio=[*RATIOS[:39], "1,5"])
    assert table.features["ratio"][0] == 1.101
    assert "data row 40 has '1,5'" in said(table)


def test_cells_stored_as_numbers_are_never_in_doubt():
    cells = [*map(float, RATIOS[:10]), "2,5", "n/a"]
    pd.DataFrame({"x": cells, "y": [0, 1] * 6}).to_excel("t.xlsx", index=False)
    for decimal in (None, "comma", "point"):
        table = load_table(DatasetSpec(path="t.xlsx", target="y", decimal=decimal), SplitSpec())
        np.testing.assert_array_equal(table.features["x"], [*cells[:10], 2.5, np.nan])


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["0 days 06:30:27", "2 days", "-1 days +23:59:59.5"], [23_427, 172_800, -0.5]),
        (["1 day, 0:00:01", "0:01:00", "100:00:00", "-0:30"], [86_401, 60, 360_000, -1800]),
        (["18:39", "12:05 AM", "1:00\N{NARROW NO-BREAK SPACE}pm"], [67_140, 300, 46_800]),
        (["P1DT2H0M0S", "PT90M", "NaT"], [93_600, 5400, np.nan]),
    ],
)
def test_durations_and_clock_times_are_seconds(cells, seconds):
    np.testing.assert_array_equal(load(x=cells).features["x"][: len(cells)], seconds)


@pytest.mark.parametrize(
    "cell",
    [
        "2024-07-01 08:00:00 EDT",
        "2024-07-01 14:00 CEST",
        "2024-07-01 14:00:00 Europe/Berlin",
        "2024-07-01T17:30+05:30[Asia/Kolkata]",
        "2024-07-01 07:00:00 -0500 CDT",
        "Mon Jul 01 05:00:00 PDT 2024",
        "01/Jul/2024:05:00:00 -0700",
        "Mon Jul 01 2024 14:00:00 GMT+0200 (Central European Summer Time)",
        "1\N{NO-BREAK SPACE}July\N{NO-BREAK SPACE}2024 12:00\N{NO-BREAK SPACE}PM",
    ],
)
def test_moments_in_any_zone_are_one_moment(cell):
    noon = pd.Timestamp("2024-07-01 12:00").timestamp() / 86_400
    assert load(x=[cell, "2020-01-01"]).features["x.days"][0] == noon


def test_a_model_of_release_one_takes_durations_as_text():
    frame = pd.DataFrame({"x": pd.to_timedelta([60, 90_000], "s"), "y": [0, 1]})
    layout = table_from_frame(frame, "y", as_given=True).layout
    layout["columns"] = [{"name": "x", "kind": "numeric", "lenient": False}]
    assert read_like(frame.astype(str), layout)["x"].tolist() == [60, 90_000]


def test_a_type_that_fits_no_cell_is_refused():
    with pytest.raises(InputError, match=r"none of its values can be read.*'week 3'"):
        load(settings={"dates": ["x"]}, x=["week 3", "week 9"])


def test_a_no_break_space_is_a_space():
    table = load(x=["New York", "New\N{NO-BREAK SPACE}York", "Bern\N{NARROW NO-BREAK SPACE}"])
    assert table.features["x"].cat.categories.tolist() == ["Bern", "New York"]


@pytest.mark.parametrize(
    ("name", "cells", "advice"),
    [
        ("x", [f"{n * 97:04}-{chr(65 + n % 26) * 5}" for n in range(40)], "looks like an ID"),
        ("x", [f"{n * 1.5} kg" for n in range(40)], "look like measurements"),
        ("x", [f"{n}h {n + 3}m" for n in range(40)], "times in a form that is not read"),
        ("x", [*(f"{n}:30" for n in range(25, 60)), "1:02:10"], "times in a form"),
        ("Order Date", [45_292, 45_300, 45_411], "dataset.dates='Order Date'"),
    ],
)
def test_each_doubtful_column_gets_one_piece_of_advice(name, cells, advice):
    (warning,) = [w for w in load(**{name: cells}).warnings if repr(name) in w]
    assert advice in warning


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["1", "01", "2"], ("1", "01", "2")),
        (["1.1", "1.10", "1.2"], ("1.1", "1.10", "1.2")),
        (["9007199254740992", "9007199254740993"], ("9007199254740992", "9007199254740993")),
        (["1", "1.0", "0"], ("0", "1")),
        (["a\N{NO-BREAK SPACE}b", "c"], ("a\N{NO-BREAK SPACE}b", "c")),
    ],
)
def test_labels_with_other_digits_are_other_classes(cells, classes):
    table = load(y=cells)
    assert set(table.classes) == set(classes)
    assert ("count as one class" in said(table)) is (len(classes) < len(cells))
