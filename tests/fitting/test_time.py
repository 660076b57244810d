"""Seasons and trends."""

import numpy as np
import pandas as pd
import pytest

import tabbench as api
from helpers import make_table
from tabbench.data.columns.dates import PARTS

TIME = {"split": "time", "split.column": "day"}


def sales(first, count, slope=0.0, season=0.0):
    day = pd.date_range(first, periods=count)
    random = np.random.default_rng(count)
    truth = (
        200 + slope * (day - pd.Timestamp("2020")).days + season * np.sin(day.day_of_year / 58.1)
    )
    frame = pd.DataFrame({"day": day, "other": random.normal(size=count)})
    return frame.assign(y=truth + random.normal(size=count))


def error_on(new, model):
    return np.sqrt(np.mean((model.predict(new) - new["y"]) ** 2))


@pytest.mark.parametrize("keys", [{}, TIME])
def test_a_line_goes_on_into_the_next_year(keys):
    model = api.load(api.run("linear", sales("2020", 366, slope=0.3), "y", settings=keys))
    assert error_on(sales("2021", 365, slope=0.3), model) < 2.5


@pytest.mark.parametrize("name", ["linear", "lightgbm"])
def test_the_time_of_year_is_learnt(name):
    model = api.load(api.run(name, sales("2020", 1461, season=50), "y"))
    assert error_on(sales("2024", 365, season=50), model) < 2.5  # by the month alone, about 5


def test_seasons_are_no_features_of_the_table_so_its_fingerprint_holds():
    table = make_table(sales("2020", 800))
    assert set(PARTS) == {"days", "year", "month", "day", "weekday", "hour"}
    assert {name.partition(".")[2] for name in table.features} <= {"", *PARTS}


def test_on_a_time_split_a_race_tries_trees_on_what_a_trend_leaves():
    keys = TIME | {"bag.folds": 2, "space": None, "jobs": 1}
    race = api.race(
        sales("2020", 700, slope=0.3), "y", model="lightgbm", time_limit=3000, settings=keys
    )
    assert race.ranking["name"][0] == "lightgbm_trend"
    assert error_on(sales("2022", 200, slope=0.3), race.model) < 8  # plain trees have about 40
