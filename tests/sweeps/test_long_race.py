"""Races on long tables: their plan, and their decisions under a made-up clock and made-up fits."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import tabbench as api
from helpers import CATALOG, make_frame, make_table
from tabbench.config import races
from tabbench.config.overrides import parse_override
from tabbench.config.races import compose_races
from tabbench.data.splits import make_splits
from tabbench.sweeps.race import shifts
from tabbench.sweeps.race.crews import Crew
from tabbench.sweeps.race.lineup import Lineup, State
from tabbench.sweeps.race.long_schedule import LongSchedule
from tabbench.sweeps.race.sizing import planned_for


def lineup_for(rows, limit, frame=None):
    table = make_table(make_frame("regression", rows) if frame is None else frame)
    words = "dataset=iris", f"time_limit={limit}", "jobs=1", "split.test_size=0"
    (spec,) = compose_races(list(map(parse_override, words)), CATALOG, None)
    (split,) = make_splits(table, spec.settings.split)
    return Lineup(planned_for(spec, table, split), table, split, apart=False)


def test_only_a_long_table_starts_with_one_holdout():
    assert not lineup_for(1500, 60).spec.is_long
    lineup = lineup_for(30_000, 60)
    candidate, _ = LongSchedule(lineup, Crew.on_cores(1), 1).next_job(60)
    assert candidate.entry.model == "lightgbm"
    assert (lineup.size(candidate), lineup.rows_of(candidate)) == (1, 27_000)
    assert candidate.run.settings.trainer.time_limit < 60


def test_the_first_booster_gets_as_many_rows_as_its_time_allows():
    def rows_in(seconds):
        lineup = lineup_for(400_000, 60)
        candidate, _ = LongSchedule(lineup, Crew.on_cores(1), 1).next_job(seconds)
        assert lineup.size(candidate) == 1
        return lineup.rows_of(candidate)

    assert rows_in(0.8) < rows_in(1.2) < rows_in(60) == 380_000


@pytest.mark.parametrize(("best_round", "noise"), [(30, "noisy"), (3000, "quiet")])
def test_how_long_the_first_booster_learns_orders_the_others(best_round, noise):
    lineup = lineup_for(30_000, 300)
    schedule = LongSchedule(lineup, Crew.on_cores(1), 1)
    first, _ = schedule.next_job(300)
    result = SimpleNamespace(best_epoch=best_round, time_limit_reached=False)
    first.state, first.scored = State.DONE, SimpleNamespace(result=result)
    started = [schedule.next_job(280)[0].entry.places[noise] for _ in range(4)]
    assert started == [2, 3, 4, 5]


def test_a_long_race_gives_members_of_nearly_all_rows_and_learns_many_categories(caplog):
    random = np.random.default_rng(0)
    effects = random.normal(size=2000)

    def draw(count):
        item, x = random.integers(2000, size=count), random.normal(size=count)
        y = effects[item] + x + 0.3 * random.normal(size=count)
        return pd.DataFrame({"item": [f"i{n}" for n in item], "x": x, "y": y})

    entry = (
        "{model: lightgbm, settings: {preprocess.statistics_above: 60, model.n_estimators: 100}}"
    )
    Path("one.yaml").write_text(f"- {entry}")
    race = api.race(draw(20_000), "y", time_limit=3000, portfolio="one.yaml", jobs=1, space=None)
    assert race.ranking[["name", "rows"]].to_numpy().tolist() == [["lightgbm, x10", 18_000]]
    new = draw(5000)
    # Means of nine rows an item leave an error of 0.46. The commonest 1,000 items alone leave 0.75.
    assert (race.model.predict(new) - new["y"]).std() < 0.55
    assert "rarely or never seen" not in caplog.text


def test_a_long_race_tries_the_export_of_what_might_not_have_one():
    entries = [{"model": "linear"}, {"model": "lightgbm", "settings": {"model.linear_tree": True}}]
    Path("two.yaml").write_text(json.dumps(entries))
    keys = {"exportable": True, "bag.members": 1, "space": None, "jobs": 1}
    race = api.race(make_frame(), "y", time_limit=3000, portfolio="two.yaml", settings=keys)
    assert race.ranking["state"].tolist() == ["finished", "left out"]


def test_only_models_that_would_have_raced_are_named_as_not_installed(monkeypatch):
    monkeypatch.setattr(races, "is_installed", lambda about: about.name not in ("xrfm", "xgboost"))
    assert lineup_for(1500, 60).spec.not_installed == ("xgboost", "xrfm")
    assert lineup_for(30_000, 60).spec.not_installed == ("xgboost",)


def test_on_a_wide_table_the_first_booster_finds_its_bins_on_a_sample():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(16_000, 801))).add_prefix("x")
    lineup = lineup_for(0, 60, frame.rename(columns={"x0": "y"}))
    candidate, _ = LongSchedule(lineup, Crew.on_cores(1), 1).next_job(60)
    assert candidate.run.settings.model["bin_construct_sample_cnt"] == 10_000
    assert lineup.rows_of(candidate) == 14_400
    candidate, _ = LongSchedule(lineup_for(30_000, 60), Crew.on_cores(1), 1).next_job(60)
    assert "bin_construct_sample_cnt" not in candidate.run.settings.model


def test_a_check_that_runs_out_of_time_keeps_what_it_has_measured(monkeypatch):
    def measure(check, table, split, axis):
        while axis == "slow":
            pass
        return axis

    monkeypatch.setattr(shifts, "_measure", measure)
    check = shifts.ShiftCheck(lineup_for(100, 60).spec.fallback, 100, allowance=0.2)
    assert shifts.check_shifts(check, SimpleNamespace(axes=["quick", "slow"]), None) == ["quick"]
