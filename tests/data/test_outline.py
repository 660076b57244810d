"""A table's outline is read rightly, or a notice says what was seen and which setting decides."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import make_frame, tabbench
from tabbench.data.loading import load_table, read_cells, read_like, table_from_frame
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec, SplitSpec

FRAME = make_frame(n_rows=40).round(3)
HEADER, *ROWS = FRAME.to_csv(index=False, lineterminator="\n").splitlines()


def write(*lines, name="t.csv"):
    Path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return name


def load(path, target="y", split=None, **settings):
    return load_table(DatasetSpec(path=path, target=target, **settings), SplitSpec(**split or {}))


def is_the_clean_table(table):
    return table.fingerprint == load(write(HEADER, *ROWS, name="clean.csv")).fingerprint


def test_a_row_of_numbers_taken_as_the_header_gets_a_notice():
    path = write(*(f"{n % 5 + 3},{n % 3},{(n + 2) % 4},{n / 7:.2f}" for n in range(30)))
    assert "dataset.header=0" in load(path, "2").warnings[0]
    assert not any("header" in warning for warning in load(path, "2", header=0).warnings)


def test_a_wrong_name_in_a_file_of_words_without_a_header_points_to_the_setting():
    path = write(*(f"A1{n % 3},B{n % 2},{'xy'[n % 5 > 1]}" for n in range(30)))
    with pytest.raises(InputError, match=r"dataset\.header=0"):
        load(path, "3")
    with pytest.raises(InputError, match=r"no such column. Choose from: 1, 2, 3\.$"):
        load(path, "class", header=0)


@pytest.mark.parametrize("names", [[0, 1, 2, 3], [2019, 2021, 2024, "y"], [1.5, 2.25, 7, "y"]])
def test_numbers_can_be_names(names):
    frame = make_frame("regression", 40, "numeric").set_axis(names, axis=1)
    frame.to_csv("t.csv", index=False)
    assert load("t.csv", str(names[-1])).warnings == ()


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_second_header_is_named_and_can_be_skipped(name):
    def save(frame):
        (frame.to_csv if name == "t.csv" else frame.to_excel)(name, index=False)
        return name

    more = pd.DataFrame([["cm", "kg", "", "", "", ""], [f"Q: {n}?" for n in FRAME]])
    survey = pd.concat([more.set_axis(FRAME.columns, axis=1), FRAME])
    warning = load(save(survey)).warnings[0]
    assert "Line 2" in warning
    assert "dataset.header_rows=3" in warning
    table = load(name, header_rows=3)
    assert is_the_clean_table(table)
    for new in (survey.iloc[:, -2::-1], FRAME):  # with those rows or without
        assert read_like(save(new), table.layout).equals(table.features)


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_header_repeated_by_cat_is_skipped(mark):
    table = load(write(mark + HEADER, *ROWS[:9], mark + HEADER, *ROWS[9:]))
    assert is_the_clean_table(table)
    assert table.warnings == ("Skipped 1 repeat of the header, the first on line 11.",)
    assert len(read_like("t.csv", table.layout)) == 40


def test_header_repeated_in_another_order_is_refused():
    with pytest.raises(InputError, match="line 11 repeats the header in another order"):
        load(write(HEADER, *ROWS[:9], HEADER.replace("a,b", "b,a"), *ROWS[9:]))


@pytest.mark.parametrize("separator", ", \t")
def test_row_names_without_a_heading(separator):
    lines = [HEADER, *(f'"r{n}",{row}' for n, row in enumerate(ROWS))]
    table = load(write(*(line.replace(",", separator) for line in lines)))
    assert is_the_clean_table(table)
    assert "row names" in table.warnings[0]


def test_repeated_target_name_is_told():
    table = load(write(HEADER.replace("noise", "y"), *ROWS))
    assert "'y' is repeated" in table.warnings[0]
    assert "dataset.drop=y.1" in table.warnings[0]


def test_columns_aligned_with_spaces():
    assert is_the_clean_table(load(write(FRAME.to_string(index=False))))
    lines = [f'{n / 3:7.2f}   {n % 4}\t"car {n % 3}"' for n in range(20)]
    table = load(write(*lines), "2", header=0)
    assert table.features.iloc[4].tolist() == [1.33, "car 1"]


def test_aligned_values_may_hold_spaces_or_be_empty():
    frame = FRAME.replace({"red": "dark red", "flat": ""})
    table = load(write(frame.to_string(index=False)))
    assert table.features["colour"].tolist() == frame["colour"].tolist()
    assert table.features["shape"].isna().tolist() == (frame["shape"] == "").tolist()


def test_spaces_in_names_and_values_do_not_separate():
    frame = FRAME.replace({"red": "dark red"}).rename(columns={"y": "sale y"})
    frame.to_csv("t.csv", index=False)
    with pytest.raises(InputError, match=r"no such column.*sale y"):
        load("t.csv")


@pytest.mark.parametrize("kept", ["y a noise b", "a noise b", "a b"])
def test_new_rows_without_a_header_may_lack_the_target_and_dropped_columns(kept):
    FRAME[["y", "a", "noise", "b"]].to_csv("t.csv", header=False, index=False)
    table = load("t.csv", "1", header=0, drop=["3"])
    FRAME[kept.split()].to_csv("new.csv", header=False, index=False)
    for new in ("new.csv", pd.read_csv("new.csv", header=None)):
        np.testing.assert_array_equal(read_like(new, table.layout), FRAME[["a", "b"]])
    with pytest.raises(InputError, match="no header and 1 column"):
        read_like(write("1", "2"), table.layout)


def test_a_split_that_pools_the_test_file_says_so():
    train, test = write(HEADER, *ROWS[:25]), write(HEADER, *ROWS[25:], name="test.csv")
    assert load(train, test_path=test).warnings == ()
    (warning,) = load(train, test_path=test, split={"kind": "cv"}).warnings
    assert "split=cv pools the rows of test.csv" in warning


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (FRAME.assign(y=FRAME["y"] + "."), "No label of test.csv occurs in training.*'no.'"),
        (FRAME.assign(y=None), "no values in 'y'.*tabbench predict"),
        (FRAME.drop(columns="y"), "lacks the column 'y'.*tabbench predict"),
    ],
)
def test_a_test_file_that_cannot_be_scored_is_refused(test, message):
    test.to_csv("test.csv", index=False)
    with pytest.raises(InputError, match=message):
        load(write(HEADER, *ROWS), test_path="test.csv")


def test_a_few_new_labels_in_a_test_file_are_a_warning():
    FRAME.assign(y=["maybe"] * 6 + ["no"] * 34).to_csv("test.csv", index=False)
    table = load(write(HEADER, *ROWS), test_path="test.csv")
    assert any("does not train on: 'maybe'" in warning for warning in table.warnings)


@pytest.mark.parametrize("command", [["data"], ["sweep", "model=dummy"]])
def test_one_table_twice_is_named(command):
    write(HEADER, *ROWS, name="a.csv")
    FRAME.to_parquet("b.parquet")
    outcome = tabbench(*command, "dataset.path=a.csv,b.parquet", "dataset.target=y")
    said = " ".join((outcome.out + outcome.err).replace(f"{Path.cwd()}/", "").split())
    assert "b.parquet is a copy of a.csv" in said


TEXTS = st.text('ab1 ,;"\n\r', max_size=4).map(lambda middle: f"k{middle}z")


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    names=st.lists(TEXTS, min_size=2, max_size=2),
    rows=st.lists(st.tuples(TEXTS, st.integers(0, 99), TEXTS), max_size=4),
    order=st.permutations(range(3)),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    separator=st.sampled_from(",;\t"),
    title=st.sampled_from([[], [["Sales\nof May"], []]]),
)
def test_new_rows_are_those_that_were_written(names, rows, order, quoting, separator, title):
    header = [f"id {names[0]}", "x", f"word {names[1]}"]
    training = pd.DataFrame({"x": [1, 5, 2], header[2]: list("uvu"), "y": [0, 1, 0]})
    layout = table_from_frame(training, "y", as_given=True).layout
    with Path("new.csv").open("w", newline="") as file:
        ordered = [[row[i] for i in order] for row in (header, *rows)]
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([*title, *ordered])
    assert read_like("new.csv", layout).to_numpy().tolist() == [[x, word] for _, x, word in rows]
    assert read_cells("new.csv", layout).iloc[:, order.index(0)].tolist() == [r[0] for r in rows]


@pytest.mark.parametrize("broken", ["a", "shape"])
def test_a_line_break_in_a_heading_shifts_no_prediction(broken):
    frame = FRAME.rename(columns={broken: f"two\n{broken}"})
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    assert load("t.csv").fingerprint == load("t.parquet").fingerprint
    assert tabbench("run", "model=linear", "dataset.path=t.csv", "dataset.target=y").status == 0
    predicted = tabbench("predict", "results", "t.csv").out
    assert predicted == tabbench("predict", "results", "t.parquet").out
    assert len(predicted.splitlines()) == 41


def test_a_line_break_in_a_second_header_is_skipped_with_it():
    table = load(write(HEADER, '"in\ncm",kg,,,,"yes\nor no"', *ROWS), header_rows=2)
    assert is_the_clean_table(table)


@pytest.mark.parametrize("n_short", [1, 37])
def test_rows_may_leave_out_their_empty_last_fields(n_short, caplog):
    header, notes = HEADER + ",size,remark", [",3,late", ",4,", ",5,soon"] * 14
    ends = notes[: 40 - n_short] + (["", ",7"] * 20)[:n_short]
    table = load(write(header, *(row + end for row, end in zip(ROWS, ends, strict=True))))
    assert table.fingerprint == table_from_frame(pd.read_csv("t.csv"), "y").fingerprint
    assert table.warnings[0].startswith(f"Found {n_short} line")
    assert f"first line {42 - n_short}." in table.warnings[0]
    assert read_like("t.csv", table.layout).equals(table.features)
    assert table.warnings[0] in caplog.text


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize("column", ["a", "size", "y", "remark"])
def test_notes_below_a_table_change_nothing(name, column):
    frame = FRAME.assign(size=[1, 2] * 20, remark=None)
    noted = pd.concat([frame.astype(object), pd.DataFrame({column: ["Source: us", "by Ann"]})])
    (noted.to_csv if name == "t.csv" else noted.to_excel)(name, index=False)
    table = load(name)
    assert table.fingerprint == table_from_frame(frame, "y").fingerprint
    assert table.warnings[0] == "Skipped 2 notes below the table: 'Source: us'."


@pytest.mark.parametrize("cell", ["checked by Ann", "2024-01-31", "1.5"])
def test_a_column_that_is_empty_wherever_there_is_a_target_is_dropped(cell):
    rows = [row + "," for row in ROWS]
    table = load(write(HEADER + ",remark", *rows[:20], f"1,2,3,red,flat,,{cell}", *rows[20:]))
    assert (len(table), table.dropped) == (40, ("remark",))
    words = "run", "model=linear", "dataset.path=t.csv", "dataset.target=y"
    assert tabbench(*words, "dataset.categorical=remark").status == 0
