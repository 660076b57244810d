"""Reading, editing and sampling a search space."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from helpers import settings_for
from tabbench.config.catalog import Catalog
from tabbench.config.compose import compose_settings
from tabbench.config.overrides import parse_override
from tabbench.config.spaces import edited_space
from tabbench.errors import InputError
from tabbench.runs.labels import label_of
from tabbench.specs import TuneSpec
from tabbench.specs.space import check_space, entries_of, search_space
from tabbench.tuning.sampling import Sampler

LR = {"type": "log", "low": 0.001, "high": 0.1}
DROPOUT = {"type": "uniform", "low": 0, "high": 0.5, "or_zero": True}
LAYERS = {"type": "layers", "min_depth": 1, "max_depth": 4, "low": 8, "high": 64, "step": 8}
SPACE = {"model": {"dropout": DROPOUT, "d_layers": LAYERS}, "trainer": {"lr": LR}}


def with_space(space, model="mlp"):
    return settings_for(f"model={model}").updated({"space": space, "tune.trials": 1})


def proposals(entry, count, default=None, **tune):
    """The values of one range in a study where every trial scores the same."""
    space = search_space(with_space({"x": entry}))
    sampler, trials = Sampler(space, {"x": default}, TuneSpec(**tune)), []
    while len(trials) < count and (trial := sampler.propose(trials)):
        trials.append(replace(trial, state="complete", loss=1.0))
    return [trial.settings["x"] for trial in trials]


def test_a_log_range_is_even_in_the_exponent():
    values = proposals(LR, 151, sampler="random")[1:]
    assert 0.001 <= min(values) < max(values) <= 0.1
    assert np.mean(np.array(values) < 0.01) == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("entry", [DROPOUT | {"low": 0.2}, LR | {"or_zero": True}])
def test_zero_comes_a_quarter_of_the_time(entry):
    space = search_space(with_space({"x": entry, "y": LR}))
    sampler, trials = Sampler(space, {"x": 0, "y": 0}, TuneSpec(sampler="random")), []
    for _ in range(150):
        trials.append(replace(sampler.propose(trials), state="complete", loss=1.0))
    values = np.array([trial.settings["x"] for trial in trials])
    assert np.mean(values == 0) == pytest.approx(0.25, abs=0.1)
    assert entry["low"] <= values[values != 0].min() < values.max() <= entry["high"]


def test_layers_have_every_depth_and_one_middle_width():
    lists = proposals(LAYERS, 40, sampler="random")[1:]
    assert set(map(len, lists)) == {1, 2, 3, 4}
    assert {width for widths in lists for width in widths} == set(range(8, 65, 8))
    assert all(len(set(widths[1:-1])) <= 1 for widths in lists)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"type": "int", "low": 2, "high": 14, "step": 4}, [2, 6, 10, 14]),
        ({"type": "choice", "values": [1, 1.0, True, "a", [8, 8]]}, [1, 1.0, True, "a", [8, 8]]),
        ({"type": "uniform", "low": 0.12345, "high": 0.12345}, [0.12345]),
        (LAYERS | {"min_depth": 0, "max_depth": 1, "high": 16}, [[], [8], [16]]),
    ],
)
def test_a_finite_range_gives_each_value_once(entry, expected):
    assert Counter(map(repr, proposals(entry, 20)[1:])) == Counter(map(repr, expected))


@pytest.mark.parametrize("default", [0, 5000, 0.01, "auto", None, [3, 999, 20, 1, 1], []])
@pytest.mark.parametrize("entry", [LR, DROPOUT, LAYERS, {"type": "int", "low": 1, "high": 9}])
def test_the_first_trial_is_the_default_wherever_it_lies(entry, default):
    assert proposals(entry, 2, default)[0] == default


def test_tpe_closes_in_where_random_search_does_not():
    def late_distance(name):
        sampler = Sampler(search_space(with_space({"x": LR})), {"x": 1}, TuneSpec(sampler=name))
        trials = []
        for _ in range(35):
            trial = sampler.propose(trials)
            loss = abs(np.log10(trial.settings["x"] / 0.003))
            trials.append(replace(trial, state="complete", loss=loss))
        return np.median([trial.loss for trial in trials[15:]])

    assert late_distance("tpe") < 0.6 * late_distance("random")


def test_the_seed_of_a_search_changes_its_points():
    assert proposals(LR, 4) == proposals(LR, 4) != proposals(LR, 4, seed=1)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"model": {"dropuot": DROPOUT}}, "no setting model.dropuot. Did you mean 'model.dropout'"),
        ({"model": {"_target_": {"type": "choice", "values": ["a.B"]}}}, "no setting model._t"),
        ({"seed": {"type": "int", "low": 0, "high": 9}}, "has no setting seed"),
        ({"trainer": {"lr": 0.1}}, "space.trainer.lr=0.1: a searched setting needs a range"),
        ({"trainer": {"lr": {"low": 1, "high": 2}}}, "needs a range with a type"),
        ({"trainer": {"lr": LR | {"type": "logg"}}}, "Did you mean 'log'"),
        ({"trainer": {"lr": LR | {"hihg": 1}}}, "hihg=1: there is no such setting"),
        ({"trainer": {"lr": LR | {"low": 1}}}, "space.trainer.lr: low=1.0 is above high=0.1"),
        ({"trainer": {"lr": LR | {"low": 0}}}, "above 0 on a log scale"),
        ({"trainer": {"lr": LR | {"or_zero": True}}}, "includes trainer.lr=0.0"),
        ({"trainer": {"batch_size": LR}}, "includes trainer.batch_size=0.001"),
        ({"preprocess": {"scaling": {"type": "choice", "values": ["x"]}}}, "scaling=x"),
        ({"preprocess": {"scaling": {"type": "choice", "values": []}}}, "at least 1 item"),
        ({"model": {"d_layers": LAYERS | {"high": 60}}}, "steps of 8 do not lead from 8 to 60"),
        ({"model": {"d_layers": LAYERS | {"min_depth": 5}}}, "min_depth=5 is above"),
    ],
)
def test_a_wrong_space_is_explained(space, message):
    with pytest.raises(InputError, match=re.escape(message)):
        check_space(with_space(space))


def test_a_trainer_key_that_the_model_ignores_is_refused():
    with pytest.raises(InputError, match=r"model=linear has no setting trainer\.lr"):
        check_space(with_space({"trainer": {"lr": LR}}, "linear"))


def test_a_wrong_key_stops_the_command_before_any_training(tune_toy, toy):
    outcome = tune_toy("space.model.y={type:int,low:1,high:2}")
    assert (outcome.status, toy.fits) == (2, [])
    assert "model=toy has no setting model.y" in outcome.err


@pytest.mark.parametrize(
    ("typed", "changes"),
    [
        ("space.trainer.lr.high=0.01", {"trainer.lr": LR | {"high": 0.01}}),
        ("space.trainer.lr={high:0.01}", {"trainer.lr": LR | {"high": 0.01}}),
        ("space.trainer.lr.type=uniform", {"trainer.lr": LR | {"type": "uniform"}}),
        ("space.trainer.lr.high=0.1", {}),
        (
            "space.trainer.lr={type:choice,values:[1e-3,auto]}",
            {"trainer.lr": {"type": "choice", "values": [0.001, "auto"]}},
        ),
        ("+space.model.new={type:log,low:0.001,high:0.1}", {"model.new": LR}),
        ("space.trainer.lr=null", {"trainer.lr": None}),
        ("~space.model", {"model.dropout": None, "model.d_layers": None}),
        (
            "space={trainer.lr:{type:log,low:0.001,high:0.1}}",
            {"model.dropout": None, "model.d_layers": None},
        ),
        ("model.dropout=0.1", {"model.dropout": None}),
        ("model.d_layers.0=16", {"model.d_layers": None}),
        ("trainer={lr:0.1}", {"trainer.lr": None}),
        ("trainer.lr=${model.dropout}", {"trainer.lr": None}),
        ("trainer.patience=3", {}),
    ],
)
def test_the_command_line_edits_a_space(typed, changes):
    space, changed = edited_space(SPACE, [parse_override(typed)])
    assert changed == changes
    assert entries_of(space) == entries_of(entries_of(SPACE) | changes)


def test_editing_a_range_that_is_not_there_suggests_one():
    with pytest.raises(InputError, match=r"Did you mean 'space\.model\.dropout'"):
        edited_space(SPACE, [parse_override("space.model.dropuot.high=0.2")])


def test_a_value_fixed_at_its_default_is_not_searched_and_shows_in_the_label():
    default = settings_for("model=mlp").model["dropout"]
    fixed = settings_for("model=mlp", f"model.dropout={default}", "tune.trials=5")
    assert {"model.dropout", "trainer.lr"} & set(search_space(fixed)) == {"trainer.lr"}
    assert label_of(fixed) == f"mlp[dropout={default}] (tuned, 5)"
    assert label_of(fixed.updated({"tune.trials": 0})) == "mlp"


@pytest.mark.parametrize(
    ("overrides", "label"),
    [
        ([], "mlp (tuned, 50)"),
        (["tune.sampler=random", "tune.seed=2"], "mlp (tuned, 50, random, seed 2)"),
        (["space=snn"], "mlp[space=snn] (tuned, 50)"),
        (["space=null"], "mlp"),
        (
            ["space.model.dropout={type:choice,values:[0]}"],
            "mlp[dropout~choice(values=[0])] (tuned, 50)",
        ),
    ],
)
def test_the_label_shows_how_the_search_differs(overrides, label):
    assert label_of(settings_for("model=mlp", "tune.trials=50", *overrides)) == label


def test_tuning_settings_without_a_budget_get_a_note(caplog):
    settings_for("model=mlp", "tune.time_limit=60")
    assert "tune.time_limit has no effect while tuning is off" in caplog.text


def test_a_search_must_end():
    with pytest.raises(InputError, match="never end"):
        TuneSpec.parse({"trials": None})


@pytest.mark.parametrize("parent", ["mlp", "net"])
def test_a_file_inherits_its_parents_space_less_the_keys_that_it_fixes(parent):
    """`mlp` chooses its space in its file, and `net` has the one with its name."""
    head = "# @package _global_\n"
    files = {
        "model/net": head
        + "model: {_target_: tabbench.models.mlp.MLP, d_layers: [8], dropout: 0.1}",
        "space/net": "model: {dropout: {type: uniform, low: 0, high: 0.5}}\n"
        "trainer: {lr: {type: log, low: 0.001, high: 0.1}}",
        "model/ablated": head + f"defaults: [{parent}, _self_]\nmodel: {{dropout: 0}}",
        "model/child": head + "defaults: [ablated, _self_]",
    }
    for name, text in files.items():
        Path("mine", name).parent.mkdir(parents=True, exist_ok=True)
        Path("mine", f"{name}.yaml").write_text(text)

    def searched(model, *words):
        typed = f"model={model}", "dataset=iris", "tune.trials=2", *words
        (settings,) = compose_settings(list(map(parse_override, typed)), Catalog(["mine"]))
        return set(search_space(settings))

    assert {"model.dropout", "trainer.lr"} <= searched(parent)
    assert searched("ablated") == searched("child") == searched(parent) - {"model.dropout"}
    again = "space.model.dropout={type:uniform,low:0,high:0.1}"
    assert searched("ablated", again) == searched(parent)
