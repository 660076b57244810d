"""A race's decisions, under a made-up clock and made-up fits."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from helpers import CATALOG, make_frame, make_table
from tabbench.config.overrides import parse_override
from tabbench.config.races import compose_races, read_portfolio
from tabbench.data.splits import make_splits
from tabbench.sweeps.race import extras
from tabbench.sweeps.race.bag_schedule import BagSchedule
from tabbench.sweeps.race.crews import Crew
from tabbench.sweeps.race.jobs import Report
from tabbench.sweeps.race.judging import Judge
from tabbench.sweeps.race.lineup import Lineup, State


def simulate(limit, table=None, **candidates):
    """Each candidate is its seconds for 1,000 rows, the spread of its errors, and their seed."""
    table = table or make_table(make_frame("regression", 1250))
    entries = [
        {"name": name, "model": "lightgbm", "settings": {"model.num_leaves": 2 + number}}
        for number, name in enumerate(candidates)
    ]
    Path("portfolio.yaml").write_text(yaml.safe_dump(entries))
    (spec,) = compose_races([parse_override("dataset=iris")], CATALOG, "portfolio.yaml")
    race = Lineup(spec, table, *make_splits(table, spec.settings.split), apart=False)
    judge = Judge(table, race.probe_rows, race.metric)
    schedule, left, jobs = BagSchedule(race, Crew.on_cores(1), judge), limit, []
    while found := schedule.next_job(left):
        candidate, job = found
        cost, spread, seed = candidates[candidate.entry.name.partition("~")[0]]
        seconds = 0.1 if job.member is None else cost * race.rows_of(candidate) / 1000
        output = table.target + spread * np.random.default_rng(seed).normal(size=len(table))
        left -= min(seconds, job.allowance)
        jobs.append((candidate.title, job.member))
        if seconds > job.allowance:
            schedule.record(candidate, job, Report(job.allowance, is_late=True))
        elif job.member is None:
            for other in race.having(State.DONE):
                other.state = (
                    State.REPLACED if other.entry.name == candidate.entry.name else other.state
                )
            candidate.state, candidate.held_out, candidate.running = State.DONE, output, 0
        else:
            (folder := race.bag_of(candidate).folder / str(job.member)).mkdir(parents=True)
            (folder / "fit.json").touch()
            schedule.record(candidate, job, Report(seconds, seconds, output[race.probe_rows]))
    states = {candidate.title: candidate.state for candidate in race.candidates}
    return SimpleNamespace(jobs=jobs, left=left, states=states)


@pytest.fixture
def no_extras(monkeypatch):
    monkeypatch.setattr(extras, "_MOST_REPEATS", 1)
    monkeypatch.setattr(extras, "_MOST_TUNED", 0)


@pytest.mark.usefixtures("no_extras")
def test_one_that_trails_is_dropped_unless_it_adds_to_the_blend():
    race = simulate(100, good=(1, 1, 0), alike=(1, 2, 0), different=(1, 1.6, 1))
    assert race.states == {"good": State.DONE, "alike": State.DROPPED, "different": State.DONE}
    assert [member for name, member in race.jobs if name == "alike"] == [0]


@pytest.mark.usefixtures("no_extras")
def test_short_time_goes_to_what_gains_most_and_no_bag_is_begun_in_vain():
    race = simulate(19, first=(0.2, 3, 0), weak=(2, 2.5, 1), strong=(2, 1, 2), slow=(30, 0.5, 3))
    assert {name for name, state in race.states.items() if state == State.DONE} == {
        "first",
        "strong",
    }
    assert {name for name, member in race.jobs if member} == {"first", "strong"}
    assert race.left >= 0


def test_spare_time_goes_to_repeats_and_tuning_of_the_leaders():
    race = simulate(60, good=(0.5, 1, 0), alike=(0.5, 2, 0))
    names = {name for name, _ in race.jobs}
    assert {"good, x2", "good~1"} <= names
    assert not any(name.startswith("alike") for name in names - {"alike"})
    assert [member for name, member in race.jobs if name == "good, x2"] == [5, 6, 7, 8, 9, None]
    assert 0 <= race.left < 15


@pytest.mark.usefixtures("no_extras")
def test_one_slow_model_does_not_cost_the_others_their_rows():
    table = make_table(make_frame("regression", 20_000))
    candidates = {
        "first": (0.01, 3, 0),
        "good": (0.05, 1, 1),
        "slow": (9, 1, 2),
        "last": (0.05, 1, 3),
    }
    states = simulate(100, table, **candidates).states
    assert states == dict.fromkeys(candidates, State.DONE) | {"slow": State.DROPPED}


def test_the_portfolio_names_the_real_files_of_commercially_usable_weights():
    from random_weights import default_release

    pretrained = [entry for entry in read_portfolio() if entry.weights]
    assert [(entry.model, entry.settings) for entry in pretrained] == [
        ("tabicl", {}),
        ("tabpfn", {}),
    ]
    for entry in pretrained:
        for kind in ("classifier", "regressor"):
            filename = getattr(default_release(entry.model), kind).filename
            assert Path(filename).match(entry.weights.replace("KIND", kind))
