"""Settings as earlier releases stored them."""

import pickle

import pytest

from tabbench.runs.labels import label_of
from tabbench.specs import Settings, TuneSpec

GIVEN = {
    "model": {"_target_": "mine.Net", "width": 3},
    "about": {"name": "net"},
    "dataset": {"path": "a.csv"},
    "space": {"trainer": {"lr": {"type": "log", "low": 0.1, "high": 1}}},
    "tune": {"trials": 5},
}
AMONG_THE_KEYS = {"changed": {"model.width": 3}, "code": "abc", "config_dirs": ("mine",)}
IN_TUNE = {"changed": {"space": "wide"}}


def from_file():
    return Settings.parse(GIVEN | AMONG_THE_KEYS | {"tune": GIVEN["tune"] | IN_TUNE})


def from_pickle():
    old = Settings.parse(GIVEN)
    del vars(old)["derived"]
    vars(old).update(AMONG_THE_KEYS)
    vars(old.tune).update(IN_TUNE)
    return pickle.loads(pickle.dumps(old))


@pytest.mark.parametrize("opened", [from_file, from_pickle])
def test_what_the_first_release_derived_is_set_apart(opened):
    settings = opened()
    assert label_of(settings) == "net[width=3,space=wide] (tuned, 5)"
    assert (settings.derived.code, settings.derived.config_dirs) == ("abc", ("mine",))
    assert settings.updated({"derived": {}}) == Settings.parse(GIVEN)


def test_a_pickle_gets_the_defaults_of_later_fields():
    old = Settings.parse(GIVEN)
    del vars(old)["trainer"], vars(old.tune)["sampler"]
    opened = pickle.loads(pickle.dumps(old))
    assert opened.tune == TuneSpec(trials=5)
    assert opened.model_dump() == Settings.parse(GIVEN).model_dump()
