"""How a race divides its workers between GPUs and cores. The GPUs are only names."""

from pathlib import Path

import pytest

from helpers import CATALOG, make_frame, make_table, settings_for, tabbench
from sweep_helpers import add_scripted_model
from tabbench.config.overrides import parse_override
from tabbench.config.races import compose_races
from tabbench.data.splits import make_splits
from tabbench.sweeps.race.costs import Costs
from tabbench.sweeps.race.crews import crews_for
from tabbench.sweeps.race.lineup import Lineup
from tabbench.sweeps.race.long_schedule import LongSchedule
from tabbench.sweeps.race.sizing import planned_for
from tabbench.training import gpus


@pytest.fixture(autouse=True)
def two_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "a,b")
    monkeypatch.setattr(gpus, "is_built_into_torch", lambda: True)


def cards(models, workers, *overrides):
    everything = [settings_for(f"model={model}", *overrides) for model in models]
    return [list(crew.cards) for crew in crews_for(everything, workers)]


def lineup_for(rows, *words):
    table = make_table(make_frame("regression", rows))
    (spec,) = compose_races(list(map(parse_override, ["dataset=iris", *words])), CATALOG, None)
    (split,) = make_splits(table, spec.settings.split)
    return Lineup(planned_for(spec, table, split), table, split, apart=False)


def crews_of(lineup, workers):
    return crews_for([candidate.run.settings for candidate in lineup.candidates], workers)


def test_no_gpu_has_two_workers():
    both = "lightgbm", "mlp"
    assert cards(both, 16) == [[""] * 14, ["a", "b"]]
    assert cards(both, 2) == [[""], ["a"]]
    assert cards(both, 1) == [["a"]]
    assert cards(["mlp"], 16) == [["a", "b"]]
    assert cards(both, 3, "device=cuda:1") == [["", ""], [None]]


def test_all_workers_share_all_fits_where_no_gpu_would_be_used(monkeypatch):
    assert cards(["lightgbm"], 3) == cards(["lightgbm", "mlp"], 3, "device=cpu") == [[None] * 3]
    monkeypatch.setattr(gpus, "is_built_into_torch", lambda: False)
    assert cards(["lightgbm", "mlp"], 3) == [[None] * 3]
    assert cards(["xgboost"], 3, "model.gpu=true") == [["a", "b"]]


def test_networks_go_to_the_gpus_owner_and_the_rest_to_workers_that_see_none(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "a")
    add_scripted_model("network", about="{gpu: true}")
    make_frame(n_rows=200).to_csv("t.csv", index=False)
    data = "dataset.path=t.csv", "dataset.target=y", "--config-dir", "mine"
    plan = "time_limit=3000", "bag.folds=3", "bag.repeats=1", "space=null", "jobs=4"
    Path("portfolio.yaml").write_text(
        "- {name: trees, model: scripted}\n"
        "- {name: small, model: network}\n"
        "- {name: large, model: network, settings: {model.size: 2}}\n"
    )
    outcome = tabbench("race", *data, *plan, "--portfolio", "portfolio.yaml")
    assert outcome.status == 0, outcome.err
    seen = {}
    for line in Path("gpus.txt").read_text().splitlines():
        process, _, card = line.partition(" ")
        seen.setdefault(card, []).append(process)
    assert set(seen) == {"", "a"}
    assert len(set(seen["a"])) == 1
    assert len(seen["a"]) == 2 * len(seen[""])  # two networks, and one model for the cores


def test_a_fit_on_the_gpu_says_nothing_of_what_fits_on_the_cores_cost():
    lineup = lineup_for(500, "model=mlp,resnet,lightgbm")
    mlp, resnet, lightgbm = lineup.candidates
    costs = Costs(lineup, *crews_of(lineup, 1))
    before = costs.of_probe(lightgbm)
    costs.note_probe(mlp, 0.001)
    assert costs.of_probe(lightgbm) == before
    assert costs.of_probe(resnet) < before / 10


def test_a_long_race_gives_the_gpu_a_network_that_the_cores_would_have_no_time_for():
    lineup = lineup_for(200_000, "time_limit=8", "jobs=2")
    on_cores, on_gpu = (LongSchedule(lineup, crew, 1) for crew in crews_of(lineup, 2))
    assert on_cores.next_job(8)[0].entry.model == "lightgbm"
    assert on_gpu.next_job(8)[0].run.settings.about.gpu
    while found := on_cores.next_job(8):
        assert not found[0].run.settings.about.gpu


def test_the_portfolios_catboost_samples_no_columns_on_a_gpu():
    def sampling(*words):
        entry = "{name: c, model: catboost, settings: {model.rsm: 0.5}}"
        Path("portfolio.yaml").write_text(f"- {entry}\n")
        table = make_table(make_frame())
        overrides = list(map(parse_override, ["dataset=iris", *words]))
        (spec,) = compose_races(overrides, CATALOG, "portfolio.yaml")
        lineup = Lineup(spec, table, *make_splits(table, spec.settings.split), apart=False)
        return lineup.candidates[0].run.settings.model.get("rsm")

    assert (sampling(), sampling("model.gpu=true")) == (0.5, None)
