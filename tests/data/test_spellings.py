"""Months, quarters, short years, money and long codes give the values that their writers meant."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pytest

from helpers import tabbench
from tabbench.data.loading import load_table, read_like, table_from_frame
from tabbench.data.splits import make_splits
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec, SplitSpec

MONTHS = pd.date_range("2019-01-01", periods=36, freq="MS")


def load(cells, name="x", separator=",", split=None, target="y", **settings):
    cells = list(cells) * (24 // len(cells) + 1)
    rows = np.arange(len(cells))
    frame = pd.DataFrame({name: cells, "other": rows % 5, "y": rows % 2})
    frame.to_csv("t.csv", sep=separator, index=False)
    spec = DatasetSpec(path="t.csv", target=target, **settings)
    return load_table(spec, split or SplitSpec())


def dates_of(features, name="x"):
    return pd.to_datetime((features[f"{name}.days"] * 86_400).round(), unit="s").tolist()


def one_row(table, cell, name="x"):
    pd.DataFrame({name: [cell], "other": 1}).to_csv("new.csv", index=False)
    return read_like("new.csv", json.loads(json.dumps(table.layout)))


MONTH_FORMS = (
    "%m.%Y|{m}.%Y|%m/%Y|{m}/%Y|%m-%Y|%m/%y|%Y.%m|%Y.{m}|%Y/%m|%Y-{m}|%YM%m|%Ym{m}|%b-%y|%b %y|"
    "%b'%y|%b%y|%b%Y|%b/%Y|%B, %Y|%Y-%b|%Y %B|%y-%b|%Y年{m}月|%Y年%m月|%Y년 {m}월"
)
QUARTER_FORMS = (
    "%YQ{q}|%Y-Q{q}|%Y q{q}|Q{q} %Y|Q{q}/%Y|Q{q}-%y|Q{q}'%y|{q}Q%y|{q}Q %Y|Quarter {q}, %Y|"
    "FY%y Q{q}|{q}. Quartal %Y|T{q} %Y|%Y年第{q}季度|%Y年第{q}四半期|%Y年Q{q}"
)


@pytest.mark.parametrize("form", f"{MONTH_FORMS}|{QUARTER_FORMS}".split("|"))
def test_months_and_quarters_are_their_first_days(form):
    starts = MONTHS[::3] if "{q}" in form else MONTHS
    cells = [day.strftime(form.format(m=day.month, q=day.quarter)) for day in starts]
    table = load(cells)
    assert dates_of(table.features)[: len(cells)] == starts.tolist()
    assert table.fingerprint == load(starts.strftime("%Y-%m-%d")).fingerprint
    assert table.fingerprint == load(cells, separator=";").fingerprint
    assert dates_of(one_row(table, cells[9])) == [starts[9]]


@pytest.mark.parametrize("form", ["%m.%Y", "%Y.%m"])
def test_months_that_pandas_has_made_numbers_are_still_months(form):
    table = load(MONTHS.strftime(form))
    frame = pd.read_csv("t.csv")
    assert table_from_frame(frame, "y").fingerprint == table.fingerprint
    for row in (9, 21):  # October, and a year that ends in 0
        assert dates_of(read_like(frame[row : row + 1], table.layout)) == [MONTHS[row]]


def test_a_time_split_on_months_tests_the_last_ones():
    split = SplitSpec(kind="time", column="x", test_size=0.25)
    (parts,) = make_splits(load(MONTHS.strftime("%m.%Y"), split=split), split)
    assert parts.test.tolist() == list(range(27, 36))


@pytest.mark.parametrize(
    ("cell", "meant"),
    [
        ("2019年1月31日", "2019-01-31"),
        ("２０１９年０１月３１日（木） 15:04", "2019-01-31 15:04"),  # noqa: RUF001
        ("2019年1月31日 星期四 下午3:04:05", "2019-01-31 15:04:05"),
        ("2019年1月31日15時4分5秒", "2019-01-31 15:04:05"),
        ("2019/1/31 上午12:30", "2019-01-31 00:30"),
        ("二〇一九年十二月二十一日", "2019-12-21"),
        ("2019年第四季度", "2019-10-01"),
        ("平成31年4月30日", "2019-04-30"),
        ("令和元年5月1日", "2019-05-01"),
        ("2019년 1월 31일 오후 3:04", "2019-01-31 15:04"),
        ("März 2019", "2019-03-01"),
        ("31. Dezember 2019", "2019-12-31"),
        ("août 2019", "2019-08-01"),
        ("5 de enero de 2019", "2019-01-05"),
        ("2019-Jan-31", "2019-01-31"),
    ],
)
def test_dates_in_other_languages(cell, meant):
    assert dates_of(load([cell, "2001年2月3日"]).features)[0] == pd.Timestamp(meant)
    assert dates_of(load([cell, ""]).features)[0] == pd.Timestamp(meant)


@pytest.mark.parametrize(
    "cells",
    [
        [1.1987, 1.2019, 1.2044],
        [1.2, 2.2, 3.2],
        [2019.25, 2019.5, 2020.75],
        [2019.1, 2019.2, 2019.3],
        [201901, 201902, 201905],
    ],
)
def test_numbers_that_resemble_months_stay_numbers(cells):
    assert load(cells).features["x"][:3].tolist() == cells


@pytest.mark.parametrize(
    "cells",
    [
        pd.date_range("2019-01-01", periods=90).strftime("%b-%d").tolist(),
        ["Jan 01", "Jan 15", "Feb 01"],
        ["Set 10", "Set 40", "Set 55"],
        ["06/08", "08/10", "10/12"],
        ["Q1", "Q2", "Q3"],
        ["R1", "R2", "R10"],
        ["RM 101", "RM 102"],
        ["USD001", "USD002"],
        ["INR-12", "INR-13"],
        ["ABC 12", "ABC 13"],
        ["Marketing 10", "Decor 11"],
    ],
)
def test_labels_that_resemble_months_or_money_stay_categories(cells):
    assert load(cells).features["x"][: len(cells)].tolist() == cells


def test_named_as_dates_doubtful_months_are_read():
    for cells in (["Jan-01", "Feb-30"], ["200101", "203002"]):
        found = dates_of(load(cells, dates=["x"], last_year=2069).features)
        assert found[:2] == [pd.Timestamp("2001-01"), pd.Timestamp("2030-02")]


THIS_YEAR = date.today().year


@pytest.mark.parametrize(
    ("name", "years", "settings"),
    [
        ("date_of_birth", [1945, 1955, 1962], {}),
        ("PatientDOB", [THIS_YEAR - 99, 1955, THIS_YEAR], {}),
        ("hired", [1955, 1968, 1981, 2004], {}),
        ("sold", [1971, 1999, 2024], {}),
        ("payable", [2019, 2031, 2044, 2055], {}),
        ("maturity", [2055, 2060], {}),
        ("x", [1955, 1960], {"last_year": 2000}),
    ],
)
def test_two_digit_years_get_their_century(name, years, settings):
    cells = [f"1/31/{year % 100:02}" for year in years]
    table = load(cells, name, **settings)
    assert table.features[f"{name}.year"][: len(years)].tolist() == years
    for trained in (table, load([f"{year}-01-31" for year in years], name)):
        assert [one_row(trained, c, name)[f"{name}.year"][0] for c in cells] == years


def test_years_that_fit_either_century_are_refused():
    with pytest.raises(InputError, match=r"could be 1962 or 2062. Set dataset\.last_year"):
        load(["1/31/62", "1/31/65"])


def test_an_unknown_time_zone_is_reported(caplog):
    table = load(["2024-07-01 08:00 WIB", "2024-07-02 09:00 WIB", "2024-07-03"])
    assert "unknown zone ('WIB')" in table.warnings[0]
    assert one_row(table, "2024-07-01 10:00 XYZ")["x.hour"][0] == 10
    assert "unknown zone ('XYZ')" in caplog.text
    with pytest.raises(InputError, match=r"unknown zone \('WIB'\), so they cannot be compared"):
        load(["2024-07-01 08:00 WIB", "2024-07-01 08:00 UTC"])


MONEY_FORMS = (
    "US${}|US$ {}|{} US$|{} $CA|HK${}|JP¥{}|USD {}|USD{}|{} EUR|{}eur|${} USD|CHF\xa0{}|Rs. {}|"
    "R {}|RM{}|S/ {}|kr {}|{} kr.|{} zł|{} Kč|{} лв.|{}円|{}元|{} euros"
)


@pytest.mark.parametrize("form", MONEY_FORMS.split("|"))
@pytest.mark.parametrize("marks", [",.", ".,"])
def test_money_is_a_number(form, marks):
    amounts = [1234.5, 7.25, 1_000_000, -80.1]
    spelt = [f"{amount:,.2f}".translate(str.maketrans(",.", marks)) for amount in amounts]
    table = load([form.format(amount) for amount in spelt], separator=";")
    assert table.features["x"][:4].tolist() == amounts
    assert not any("amounts in" in warning for warning in table.warnings)
    assert one_row(table, form.format(spelt[0]))["x"][0] == 1234.5


def test_debts_round_sums_and_several_currencies():
    table = load(["-US$5", "(USD 1.50)", "(2) USD", "CHF 12.-", "USD 100"])
    assert table.features["x"][:5].tolist() == [-5, -1.5, -2, 12, 100]
    assert "has amounts in 'CHF', 'US$', 'USD'" in table.warnings[0]


def test_a_target_of_money_is_regression():
    table = load([f"R$ 1.{n}40,00" for n in range(9)] + ["R$ 9,50"], target="x")
    assert (table.task, table.target[0]) == ("regression", 1040)


def test_a_model_saved_without_the_newer_forms_reads_as_it_did():
    layout = {
        "target": "y",
        "settings": load([1, 2]).layout["settings"],
        "habits": {"decimal": None, "day_first": False, "separator": ","},
        "columns": [
            {"name": "fee", "kind": "numeric", "lenient": True},
            {"name": "month", "kind": "numeric", "lenient": False},
            {"name": "period", "kind": "categorical", "lenient": False},
            {"name": "dob", "kind": "date", "lenient": True, "parts": {"dob.year": "year"}},
        ],
    }
    rows = {"fee": "USD 5", "month": "01.2019", "period": "Jan-19", "dob": ["1/31/55", "Q1 2019"]}
    found = read_like(pd.DataFrame(rows), layout)
    np.testing.assert_array_equal(
        found.drop(columns="period"), [[np.nan, 1.2019, 2055], [np.nan, 1.2019, np.nan]]
    )
    assert found["period"][0] == "Jan-19"


@pytest.mark.parametrize("first", [10**17, 10**21])
@pytest.mark.parametrize("n_short", [0, 300])
def test_long_codes_stay_apart(first, n_short):
    codes = [7] * n_short + [first + n % 4 for n in range(40)]
    table = load(codes)
    assert table.features["x"].tolist() == list(map(str, codes))
    assert "too many digits" in table.warnings[0]
    frame = pd.read_csv("t.csv", converters={"x": int})
    assert table_from_frame(frame, "y").fingerprint == table.fingerprint
    assert one_row(table, first + 1)["x"][0] == str(first + 1)


def test_long_numbers_that_differ_as_floats_stay_numbers():
    nanoseconds = [1_700_000_000 * 10**9 + n * n * 10**6 for n in range(40)]
    assert "x" in load([*nanoseconds, nanoseconds[0] + 1]).numeric


@pytest.mark.parametrize("command", [["data"], ["run", "model=dummy"]])
def test_a_target_that_may_be_counts_is_shown_with_the_setting(command):
    def shown(*more):
        outcome = tabbench(*command, "dataset.path=t.csv", "dataset.target=x", *more)
        return " ".join(outcome.out.split())

    load(range(6))
    assert "6 classes from 0 to 5; for counts or amounts, set dataset.task=regression" in shown()
    assert "dataset.task" not in shown("dataset.task=multiclass")


def test_a_label_among_numbers_or_dates_stays_a_stray():
    numbers, days = [*map(str, range(3, 90, 3))], MONTHS.strftime("%Y-%m-%d").tolist()
    for cells, feature in ((["R12", *numbers], "x"), (["Jan 12", *days], "x.days")):
        table = load(cells)
        assert table.features[feature].isna().tolist() == [True] + [False] * (len(cells) - 1)
        assert np.isnan(one_row(table, cells[0])[feature][0])
