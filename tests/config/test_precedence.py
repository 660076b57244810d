"""A name that tabbench adds never changes what a user's command means."""

import sys
from pathlib import Path

import pytest

from helpers import CATALOG, ROOT, tabbench
from tabbench.config.catalog import Catalog
from tabbench.config.compose import compose_settings
from tabbench.config.overrides import parse_override
from tabbench.store.identity import config_id

TREES = """# @package _global_
# Extremely randomised trees.
defaults:
  - _estimator
  - _self_
model:
  _target_: sklearn.ensemble.ExtraTreesClassifier
  n_estimators: 50
"""


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def own_catalog(files):
    for name, text in files.items():
        Path("mine", name).parent.mkdir(parents=True, exist_ok=True)
        Path("mine", name).write_text(text)
    return Catalog(["mine"])


def composed(catalog, *words):
    return compose_settings([parse_override(word) for word in ("dataset=iris", *words)], catalog)[0]


def test_a_users_model_wins_with_one_notice_and_takes_nothing_of_ours(caplog):
    child = "# @package _global_\ndefaults: [ftt, _self_]"
    catalog = own_catalog({"model/ftt.yaml": TREES, "model/child.yaml": child})
    for words in (["model=ftt"], ["model=ftt", "tune.trials=2"], ["model=child"]):
        settings = composed(catalog, *words)
        assert settings.model_class == "sklearn.ensemble.ExtraTreesClassifier"
        assert settings.space == {}
    assert caplog.text.count("ftt.yaml takes the place of tabbench's own model=ftt") == 1
    assert "ftt_paper" not in catalog.options("model")
    assert catalog.models()["ftt"].fast


def test_the_first_releases_example_keeps_its_identity():
    settings = composed(own_catalog({"model/extra_trees.yaml": TREES}), "model=extra_trees")
    assert config_id(settings) == "8eea166c"  # as stored then


def test_every_shipped_model_has_its_family_and_cost_in_the_manual():
    manual = (ROOT / "docs/models.md").read_text()
    for name, about in CATALOG.models().items():
        assert about.family
        assert name.endswith("_paper") or f"| `{name}` | {about.cost} |" in manual


def test_a_users_space_wins():
    space = "trainer: {lr: {type: log, low: 0.1, high: 0.2}}"
    settings = composed(own_catalog({"space/ftt.yaml": space}), "model=ftt")
    assert settings.model_class.startswith("tabbench.")
    assert settings.space == {"trainer": {"lr": {"type": "log", "low": 0.1, "high": 0.2}}}


def test_a_users_dataset_wins():
    catalog = own_catalog({"dataset/iris.yaml": "{source: csv, path: flowers.csv, target: y}"})
    assert Path(composed(catalog).dataset.path).name == "flowers.csv"


def test_the_list_groups_models_and_recommends_five_of_ours():
    own_catalog({"model/ftt.yaml": "# @package _global_\n# Mine.\ndefaults: [linear, _self_]"})
    *sections, footer = tabbench("list", "models", "--config-dir", "mine").out.split("\n\n")
    names = {s.splitlines()[0]: [line.split()[0] for line in s.splitlines()[1:]] for s in sections}
    assert names["Baselines"] == ["dummy", "linear"]
    assert names["Your own"] == ["ftt"]
    first = footer.strip().partition("Try first: model=")[2].split(",")
    assert len(first) == 5
    assert set(first) <= set(CATALOG.options("model")) - {"ftt"}
