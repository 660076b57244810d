"""However a table is saved, it reads as the clean file does."""

import csv
import gzip
import io
import json
import os
import pickle
from pathlib import Path
from unittest.mock import patch

import arff
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import shared_data
from tabbench.data.loading import load_table, read_like
from tabbench.data.readers import delimited
from tabbench.data.readers.files import read_file
from tabbench.data.readers.outline import Wanted
from tabbench.data.splits import make_splits
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec, SplitSpec


def make_houses(n_rows=30):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "area": random.uniform(-50, 5000, n_rows).round(2),
            "rooms": np.where(np.arange(n_rows) % 5 == 1, np.nan, random.integers(1, 9, n_rows)),
            "city": random.choice(["Zürich", "None", "NA", "Köln, Süd", 'the "bay"'], n_rows),
            "price": random.integers(100, 900_000, n_rows).astype(float),
        }
    )


HOUSES = make_houses()


def load(path, target="price", **settings):
    return load_table(DatasetSpec(path=str(path), target=target, **settings), SplitSpec())


def write(content, name="houses.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def text(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def with_marks(frame, thousands, decimal, separator):
    marks = str.maketrans({",": thousands, ".": decimal})
    spelled = frame.select_dtypes("number").map(lambda x: f"{x:,}".translate(marks), "ignore")
    return text(frame.assign(**spelled), sep=separator)


def excel(frame, **options):
    frame.to_excel(buffer := io.BytesIO(), **{"index": False} | options)
    return buffer.getvalue()


def as_arff(frame):
    words = frame.select_dtypes(exclude="number")
    attributes = [(n, sorted(set(words[n])) if n in words else "REAL") for n in frame]
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return arff.dumps({"relation": "houses", "attributes": attributes, "data": rows})


def shuffled_index(frame):
    return frame.set_axis(np.random.default_rng(0).permutation(len(frame)) * 2)


FORMS = {
    "semicolons.csv": lambda f: text(f, sep=";"),
    "tabs.tsv": lambda f: text(f, sep="\t"),
    "pipes.txt": lambda f: text(f, sep="|"),
    "decimal comma.csv": lambda f: text(f, sep=";", decimal=","),
    "quoted decimal comma.csv": lambda f: text(f, decimal=","),
    "thousands commas.csv": lambda f: with_marks(f, ",", ".", ","),
    "thousands points.csv": lambda f: with_marks(f, ".", ",", ";"),
    "thousands spaces.csv": lambda f: with_marks(f, "\N{NARROW NO-BREAK SPACE}", ",", ";"),
    "thousands apostrophes.csv": lambda f: with_marks(f, "'", ".", ";"),
    "bom.csv": lambda f: text(f).encode("utf-8-sig"),
    "utf16.txt": lambda f: text(f, sep="\t").encode("utf-16"),
    "windows.csv": lambda f: text(f, lineterminator="\r\n").encode("cp1252"),
    "old mac.csv": lambda f: text(f, lineterminator="\r"),
    "packed.csv.gz": lambda f: gzip.compress(text(f).encode(), 1),
    "title.csv": lambda f: "Houses; all of them, 1990\nExported:,today\n\n" + text(f),
    "padded title.csv": lambda f: "Price,,,\n,,,\n" + text(f),
    "sep line.csv": lambda f: "sep=;\n" + text(f, sep=";"),
    "empty rows.csv": lambda f: text(f).replace("\n", "\n\n,,,\n  \n", 3) + ",,,\n\n",
    "empty columns.csv": lambda f: text(f).replace("\n", ",,\n"),
    "commas after data.csv": lambda f: text(f[:0]) + text(f, header=False).replace("\n", ",\n"),
    "totals.csv": lambda f: text(f) + "Total" + ",1" * (f.shape[1] - 1) + "\n",
    "spaces.csv": lambda f: text(f, quoting=csv.QUOTE_ALL).replace('","', ' " , " '),
    "question marks.csv": lambda f: text(f, na_rep="?"),
    "NA.csv": lambda f: text(f, na_rep="NA"),
    "N-A.csv": lambda f: text(f, na_rep="N/A"),
    "infinities.csv": lambda f: text(f, na_rep="-inf"),
    "capital target.CSV": lambda f: text(f.rename(columns={"price": " PRICE "})),
    "index.csv": lambda f: text(shuffled_index(f), index=True),
    "repeating index.csv": lambda f: text(f.set_axis(f.index % 7), index=True),
    "counter.csv": lambda f: text(f.reset_index()),
    "plain.parquet": lambda f: f.to_parquet(),
    "index.parquet": lambda f: shuffled_index(f).to_parquet(),
    "plain.arff": as_arff,
    "plain.xlsx": excel,
    "offset.xlsx": lambda f: excel(f, startrow=3, startcol=2, index=True, na_rep="n/a"),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_values_that_were_saved(name):
    table = load(write(FORMS[name](HOUSES), name))
    assert list(table.features) == ["area", "rooms", "city"]
    np.testing.assert_array_equal(table.features[["area", "rooms"]], HOUSES[["area", "rooms"]])
    assert table.features["city"].tolist() == HOUSES["city"].tolist()
    assert table.target.tolist() == HOUSES["price"].tolist()
    assert table.fingerprint == load(write(text(HOUSES))).fingerprint


@pytest.fixture(scope="module")
def california():
    frame = pd.read_csv(shared_data("california_housing.csv"))
    return frame[::20].rename(columns={"median_house_value": "price"}).reset_index(drop=True)


@pytest.mark.parametrize("name", FORMS)
def test_california_housing_in_each_form_is_the_same_table(california, name):
    clean = load(write(text(california), "clean.csv"))
    assert load(write(FORMS[name](california), name)).fingerprint == clean.fingerprint


WORDS = st.text('abZéß€ ,;|\t"\n', max_size=8).map(lambda middle: f"x{middle}x")


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    numbers=st.lists(st.floats(-1e12, 1e12), min_size=10, max_size=10),
    words=st.lists(WORDS, min_size=10, max_size=10),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    title=st.sampled_from(["", "Report\n\n"]),
)
def test_any_dialect_round_trips(numbers, words, separator, decimal, encoding, line_end, title):
    numbers, words = [*numbers, 0.25, 0.5], [*words, "Genève", "Lyon"]
    frame = pd.DataFrame({"n": numbers, "w": words, "price": ["a", "b"] * 6})
    content = title + text(frame, sep=separator, decimal=decimal, lineterminator=line_end)
    table = load(write(content.encode(encoding)))
    assert table.features.to_dict("list") == {"n": numbers, "w": words}


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(*[st.text('x1 ",\n\r', max_size=3)] * 2), max_size=4),
    st.booleans(),
    st.sampled_from([1, 9, 999]),
)
def test_fast_reader_agrees_with_the_careful_one(rows, for_prediction, block):
    def cells():
        try:
            source = read_file(
                path, DatasetSpec(separator=",", header=1), Wanted((), for_prediction)
            )
        except InputError as error:
            return str(error)
        return source.frame.map(str.strip).to_dict("list")

    path = Path(write("".join(f"{a},{b}\n" for a, b in [("x", "1"), *rows, (1, 2)])))
    with patch.object(delimited, "BLOCK_BYTES", block):
        fast = cells()
    with patch.object(delimited.Delimited, "_read_regular", return_value=None):
        assert fast == cells()


@pytest.mark.parametrize(
    "word",
    ["Сезо", "减节", "넙솅", "👨‍🎨 ✅", "46 ℃, 35 µm, № 1", "4 €", "charset=cp1252 é", "£", "°±²"],
)
def test_utf8_is_never_taken_for_windows_1252(word):
    table = load(write(text(HOUSES.assign(city=[word, "b", "c"] * 10))))
    assert table.features["city"][0] == word


def test_accent_far_into_a_large_windows_file():
    rows = "area,city,price\n" + "1.5,a,1\n2.5,b,2\n" * 40_000 + "3.5,Köln,1\n"
    assert load(write(rows.encode("cp1252"))).features["city"].iloc[-1] == "Köln"


def test_settings_decide_how_a_file_is_read():
    frame = HOUSES.assign(city=["Москва", "Тверь"] * 15)
    path = write(("a:b:c:price\n\n" + text(frame, sep=":")).encode("cp1251"))
    table = load(path, separator=":", encoding="cp1251", header=3)
    assert table.fingerprint == load(write(text(frame))).fingerprint


@pytest.mark.parametrize(
    ("saved", "named"),
    [
        ("utf-8-sig", "utf-8-sig"),
        ("utf-8-sig", "utf8"),
        ("utf-16-be", "utf-16-be"),
        ("cp850", "850"),
    ],
)
def test_named_encoding_is_any_of_pythons(saved, named):
    path = write(text(HOUSES, quoting=csv.QUOTE_NONNUMERIC).encode(saved))
    assert load(path, encoding=named).fingerprint == load(write(text(HOUSES))).fingerprint


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8", "utf-16"])
def test_new_file_may_have_the_encoding_of_training_or_unicode(encoding):
    content = text(HOUSES.assign(city=["Москва", "Тверь"] * 15))
    table = load(write(content.encode("cp1251")), encoding="CP1251")
    assert read_like(write(content.encode(encoding)), table.layout).equals(table.features)


def test_file_without_a_header_has_numbered_columns():
    path = write(text(HOUSES, header=False))
    with pytest.raises(InputError, match=r"dataset\.header=0"):
        load(path)
    assert load(path, target="4", header=0).target.tolist() == HOUSES["price"].tolist()


def test_repeated_blank_and_odd_names_all_stay():
    header = 'a,a,a.1,,"größe [m²] {x}:<1>",price\n'
    values = np.random.default_rng(0).normal(size=(20, 6))
    table = load(write(header + text(pd.DataFrame(values), header=False)))
    assert list(table.features) == ["a", "a.2", "a.1", "Unnamed: 3", "größe [m²] {x}:<1>"]
    np.testing.assert_array_equal(table.features, values[:, :5])


def test_first_sheet_is_read_and_the_others_are_named():
    with pd.ExcelWriter("book.xlsx") as book:
        HOUSES.to_excel(book, sheet_name="2023", index=False)
        HOUSES[:12].to_excel(book, sheet_name="Later", index=False)
    table = load("book.xlsx")
    assert len(table) == 30
    assert "dataset.sheet chooses another: 'Later'" in table.warnings[0]
    assert [len(load("book.xlsx", sheet=sheet)) for sheet in ("later", "2", "2023")] == [12, 12, 30]
    with pytest.raises(InputError, match=r"no such column.*\n.*dataset\.sheet"):
        load("book.xlsx", target="cost")
    with pytest.raises(InputError, match="Did you mean 'Later'"):
        load("book.xlsx", sheet="Latr")


def test_arff_with_dates_sparse_rows_and_numbers_as_categories():
    head = (
        "% about\n@RELATION r\n@attribute 'sold on' DATE \"yyyy-MM-dd\"\n"
        "@attribute n numeric\n@attribute kind {1,2}\n@attribute y {a,b}\n@data\n"
    )
    rows = [f"1970-01-{d + 10},{d * d},{d % 2 + 1},{'ab'[d % 3 > 0]}\n" for d in range(12)]
    table = load(write(head + "".join(rows) + "{0 1970-02-01, 3 b}\n", "t.arff"), target=None)
    assert table.features["sold on.days"].tolist() == [*range(9, 21), 31]
    assert table.features[["n", "kind"]].iloc[-1].tolist() == [0, "1"]
    assert table.classes == ("a", "b")


def test_test_file_gives_the_test_rows_and_decides_no_type():
    test = HOUSES[20:].assign(rooms="many", city="Bonn", more=1).iloc[:, ::-1]
    test_path = write(text(test, sep=";", decimal=","), "test.csv")
    table = load(write(HOUSES[:20].to_parquet(), "train.parquet"), test_path=test_path)
    (split,) = make_splits(table, SplitSpec())
    assert split.test.tolist() == list(range(20, 30))
    assert table.features["area"].tolist() == HOUSES["area"].tolist()
    assert table.features["city"].tolist() == [*HOUSES["city"][:20], *["Bonn"] * 10]
    assert table.numeric == ["area", "rooms"]
    assert any("In test.csv: Column 'rooms' holds numbers" in w for w in table.warnings)
    with pytest.raises(InputError, match="lacks the column 'price'"):
        load("train.parquet", test_path=write(text(HOUSES.drop(columns="price"))))


LINES = text(HOUSES).splitlines(keepends=True)


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("a.csv", "", {}, "is empty"),
        ("a.csv", "\n ,\n", {}, "is empty"),
        ("a.csv", LINES[0], {}, "too few rows: 0"),
        ("a.csv", "".join(LINES[:6]), {}, "too few rows: 5"),
        ("a.txt", "a b price\n" + "1.5 2 3\n" * 20 + "10 2\n", {}, "line 22: 2 fields.* has 3"),
        ("a.csv", "".join([*LINES, '1,2,"a\nb",4\n1,2,3,4,5\n']), {}, "line 34: 5 fields"),
        ("a.csv", "".join([*LINES, '1,2,a,"4\n1,2,a,4\n']), {}, "line 32: .*quotation mark"),
        ("a.csv", text(HOUSES), {"target": "prize"}, "Did you mean 'price'"),
        ("a.csv", text(HOUSES), {"target": "None"}, "no such column.*area"),
        ("a.csv", text(HOUSES), {"target": None}, "dataset.target.*area, rooms"),
        ("a.csv", text(HOUSES), {"drop": ["citi"]}, "dataset.drop=citi.*'city'"),
        ("a.csv", text(HOUSES), {"encoding": "ascii"}, "not text in ascii"),
        ("a.csv", text(HOUSES), {"encoding": "klingon"}, "dataset.encoding"),
        ("a.csv", text(HOUSES), {"max_columns": 3}, "4 columns.*dataset.max_columns"),
        ("a.csv", text(HOUSES), {"max_file_mb": 1e-4}, "dataset.max_file_mb"),
        ("a.csv.gz", gzip.compress(b"1,2\n" * 500_000), {"max_file_mb": 1}, "limit of 1 MB"),
        ("a.csv.gz", gzip.compress(text(HOUSES).encode())[:-20], {}, "Cannot read"),
        ("a.csv", HOUSES.to_parquet(), {}, "dataset=parquet"),
        ("a.parquet", HOUSES.to_parquet(), {"max_columns": 3}, "dataset.max_columns"),
        ("a.parquet", text(HOUSES), {}, "Cannot read a.parquet as parquet"),
        ("a.xlsx", text(HOUSES), {}, "Cannot read a.xlsx as excel"),
        ("a.arff", "@relation r\n@attribute a {x}\n@data\n5%\n", {}, "line 4"),
        ("a.json", "[]", {}, "JSON files .* not supported.*read_json"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_bad_file_is_explained(name, content, settings, message):
    with pytest.raises(InputError, match=message):
        load(write(content, name), **settings)


def test_missing_file_points_to_its_neighbour():
    write(text(HOUSES))
    with pytest.raises(InputError, match=r"no such file.*Did you mean 'houses\.csv'"):
        load("house.csv")


@pytest.fixture
def talent():
    folder = Path("task")
    folder.mkdir()
    (folder / "info.json").write_text(json.dumps({"task_type": "binclass"}))
    for part in ("train", "val", "test"):
        cells = np.array([["a", np.int64(7)], [np.str_("b"), 8], [np.nan, 7], ["a", 9]], object)
        np.save(folder / f"C_{part}.npy", np.asfortranarray(cells))
        np.save(folder / f"N_{part}.npy", np.array([[0.5], [np.float32(2)], [None], [4]], object))
        np.save(folder / f"y_{part}.npy", np.array([[0], [1], [1], [0]], np.uint8))
    return folder


def test_talent_folder_with_pickled_arrays(talent):
    table = load(talent, target=None)
    assert table.features[:2].to_numpy().tolist() == [[0.5, "a", "7"], [2, "b", "8"]]
    assert table.features.iloc[2].isna().tolist() == [True, True, False]
    (split,) = make_splits(table, SplitSpec())
    assert (split.val.tolist(), split.test.tolist()) == ([4, 5, 6, 7], [8, 9, 10, 11])


def test_talent_pickle_runs_no_code(talent):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    with (talent / "C_val.npy").open("wb") as file:
        header = {"descr": "|O", "fortran_order": False, "shape": (4, 2)}
        np.lib.format.write_array_header_1_0(file, header)
        pickle.dump(MakesAFolder(), file)
    with pytest.raises(InputError, match="mkdir, which is not allowed"):
        load(talent, target=None)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("name", "task", "shape"),
    [
        ("arff/labor.arff", "binary", (57, 16)),
        ("arff/credit-g.arff", "binary", (1000, 20)),
        ("arff/cpu.with.vendor.arff", "regression", (209, 7)),
        ("talent/bank", "binary", (45_211, 16)),
        ("talent/cpu_act", "regression", (8192, 21)),
        ("talent/mfeat-factors", "multiclass", (2000, 216)),
    ],
)
def test_published_files(name, task, shape):
    table = load(shared_data(name), target=None)
    assert (table.task, table.features.shape) == (task, shape)
