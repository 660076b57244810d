"""However a method is asked for, it has one identity and one label."""

import random
from pathlib import Path

import numpy as np
import pytest

from helpers import CATALOG, settings_for
from tabbench.api.arguments import compose, compose_for_frame
from tabbench.config.catalog import Catalog
from tabbench.config.compose import compose_settings, settings_from
from tabbench.config.overrides import Override, literal, parse_override
from tabbench.errors import InputError
from tabbench.runs.labels import label_of
from tabbench.specs.method import varied
from tabbench.store.identity import config_id
from tabbench.store.runs import write_settings

MODELS = CATALOG.models()


def known_as(settings):
    return config_id(settings), label_of(settings)


def overrides_of(keys):
    return [Override(key, (literal(value),)) for key, value in keys.items()]


def again(settings, keys, catalog=CATALOG):
    write_settings(Path("config.yaml"), settings)
    return settings_from("config.yaml", overrides_of(keys), catalog)


def retyped(number):
    return int(number) if number == int(number) and isinstance(number, float) else float(number)


@pytest.mark.parametrize("model", MODELS)
def test_every_way_to_a_method_gives_one_identity(model):
    def composed(keys):
        named = overrides_of({"model": model, "dataset": "iris"} | keys)
        return compose_settings(named, CATALOG)[0]

    plain = composed({})
    numbers = {f"model.{k}": v for k, v in plain.model.items() if type(v) in (int, float)}
    numbers["trainer.max_epochs"] = plain.trainer.max_epochs
    keys = [*random.Random(model).sample(sorted(numbers), min(3, len(numbers)))]
    others = {key: numbers[key] + 1 for key in [*keys, "trainer.max_epochs"]}
    defaults = {key: retyped(numbers[key]) for key in others}
    changed = composed(others)

    assert known_as(again(plain, others)) == known_as(varied(plain, others)) == known_as(changed)
    assert known_as(again(changed, defaults)) == known_as(plain)
    assert known_as(varied(plain, defaults)) == known_as(composed(defaults)) == known_as(plain)
    listed = {"name", "tasks", "requires", "extra", "fast"}
    assert MODELS[model].model_dump(include=listed) == plain.about.model_dump(include=listed)


def test_a_stored_label_keeps_its_spelling():
    stored = settings_for("model=mlp", "trainer.time_limit=60", "name=${x}")
    assert again(stored, {"seed": 1}).name == "${x}"
    assert label_of(again(stored, {"name": None})) == "mlp[time_limit=60]"


def test_an_idle_key_after_from_gets_a_note(caplog):
    assert label_of(again(settings_for("model=linear"), {"trainer.max_epochs": 5})) == "linear"
    assert "trainer.max_epochs has no effect on linear" in caplog.text


@pytest.mark.parametrize("key", ["derived.code", "model", "model.alpah", "trainer"])
def test_from_refuses_what_is_no_single_setting(key):
    with pytest.raises(InputError, match=key):
        again(settings_for("model=linear"), {key: "knn"})


def test_python_values_mean_what_typed_ones_do():
    keys = {"model": "mlp", "model.d_layers": (np.int64(8), 4), "trainer.lr": np.float32(0.1)}
    given = compose_for_frame(keys | {"dataset.drop": ["${a}", "b,'c"]}, ())
    typed = settings_for("model=mlp", "model.d_layers=[8,4]", "trainer.lr=0.1")
    assert known_as(given) == known_as(typed)
    assert given.dataset.essentials() == {"source": "frame", "drop": ["${a}", "b,'c"]}
    with pytest.raises(InputError, match=r"model\.dropout"):
        compose({"dataset": "iris", "model.dropout": object()}, ())


def test_keys_are_added_deleted_and_interpolated_as_in_hydra():
    words = "+model.extra.depth=2", "~model.max_bin", "model.gpu=true", "seed=${model.max_depth}"
    settings = settings_for("model=xgboost", *words)
    assert (settings.model["extra"], "max_bin" in settings.model) == ({"depth": 2}, False)
    assert (settings.about.gpu, settings.seed) == (True, settings.model["max_depth"])
    assert not settings_for("model=xgboost").about.gpu


def own_catalog(monkeypatch, files):
    monkeypatch.syspath_prepend("own")
    for name, text in files.items():
        Path("own", name).parent.mkdir(parents=True, exist_ok=True)
        Path("own", name).write_text(f"# @package _global_\n{text}")
    return Catalog(["own"])


@pytest.mark.parametrize("gpu", [True, False])
def test_after_from_a_booster_asks_for_a_gpu_only_if_it_uses_one(gpu):
    stored = settings_for("model=lightgbm", f"model.gpu={not gpu}")
    assert again(stored, {"model.gpu": gpu}).about.gpu is gpu


@pytest.mark.parametrize(
    ("first", "then", "leaves", "patience"),
    [
        ({}, {"model.n_estimators": 9}, 2, 9),
        ({}, {"seed": 4}, 4, 7),
        ({}, {"model.n_estimators": 9, "trainer.patience": 3}, 2, 3),
        ({"trainer.patience": 3}, {"model.n_estimators": 9}, 2, 3),
    ],
)
def test_after_from_a_key_follows_the_one_it_refers_to_unless_it_was_set(
    monkeypatch, first, then, leaves, patience
):
    text = (
        "defaults: [/model/lightgbm, _self_]\n"
        "model: {n_estimators: 7, num_leaves: '${seed}'}\n"
        "trainer: {patience: '${model.n_estimators}'}"
    )
    catalog = own_catalog(monkeypatch, {"model/linked.yaml": text})

    def composed(keys):
        named = {"model": "linked", "dataset": "iris", "seed": 2} | keys
        return compose_settings(overrides_of(named), catalog)[0]

    edited = again(composed(first), then, catalog)
    assert (edited.model["num_leaves"], edited.trainer.patience) == (leaves, patience)
    assert known_as(edited) == known_as(composed(first | then))


def test_from_passes_over_a_reference_to_a_key_that_the_run_lacks(monkeypatch):
    base = "defaults: [/model/lightgbm, _self_]\nmodel: "
    catalog = own_catalog(monkeypatch, {"model/grown.yaml": base + "{num_leaves: 5}"})
    (stored,) = compose_settings(overrides_of({"model": "grown", "dataset": "iris"}), catalog)
    later = {"model/grown.yaml": base + "{width: 8, num_leaves: '${model.width}'}"}
    assert again(stored, {"seed": 1}, own_catalog(monkeypatch, later)).model == stored.model


def test_a_users_model_inherits_what_lists_go_by(monkeypatch):
    text = "defaults: [/model/xgboost, _self_]\nabout: {fast: true}"
    about = own_catalog(monkeypatch, {"model/deep.yaml": text}).models()["deep"]
    assert (about.requires, about.extra, about.fast) == ("xgboost", "boosters", True)


@pytest.mark.parametrize("text", ["a: [", "defaults: [absent]", "- 1", "about: 3"])
def test_a_list_names_the_model_whose_file_is_wrong(monkeypatch, text):
    with pytest.raises(InputError, match="model=broken"):
        own_catalog(monkeypatch, {"model/broken.yaml": text}).models()


def test_a_users_own_group_can_be_added(monkeypatch):
    catalog = own_catalog(monkeypatch, {"experiment/short.yaml": "trainer: {max_epochs: 3}"})
    words = "dataset=iris", "+experiment=short"
    (settings,) = compose_settings(list(map(parse_override, words)), catalog)
    assert label_of(settings) == "mlp[max_epochs=3]"
