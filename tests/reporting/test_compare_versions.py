"""The gate compares an edited model with its earlier self, never an old run with itself."""

import shutil
import sys
from pathlib import Path

import pytest

from helpers import tabbench

SOURCE = """
from sklearn.linear_model import Ridge

class Mine(Ridge):
    def predict(self, X):
        return super().predict(X) + {}
"""
YAML = (
    "# @package _global_\ndefaults: [_estimator, _self_]\nmodel: {{_target_: gate.Mine, alpha: {}}}"
)


@pytest.fixture(autouse=True)
def own_model(in_empty_folder, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("mine/model").mkdir(parents=True)
    edit()
    yield
    sys.modules.pop("gate", None)


def edit(shift=0, alpha=1):
    Path("mine/gate.py").write_text(SOURCE.format(shift))
    Path("mine/model/mine.yaml").write_text(YAML.format(alpha))


def export(name, form, run=True):
    for model in ("mine", "dummy") if run else ():
        assert tabbench("run", f"model={model}", "dataset=diabetes", "-cd", "mine").status == 0
    if form == "folder":
        shutil.copytree("results", name)
    else:
        assert tabbench("leaderboard", form, name).status == 0


def gate(before, after):
    return tabbench("compare", before, after, "--fail-on-regression")


@pytest.mark.parametrize("form", ["--scores", "--csv", "folder"])
@pytest.mark.parametrize("fault", [{"shift": 100}, {"alpha": 10**6}], ids=["code", "yaml"])
def test_a_broken_model_fails_the_gate(form, fault):
    export("before", form)
    assert gate("before", "before").status == 0
    edit(**fault)
    export("after", form)
    if form == "--csv" and "alpha" in fault:  # such a file does not say which version is new
        assert "several versions of mine" in gate("before", "after").err
        return
    outcome = gate("before", "after")
    assert (outcome.status, "1 regression: mine on diabetes" in outcome.out) == (1, True)


@pytest.mark.parametrize("form", ["--scores", "folder"])
def test_a_harmless_edit_passes_and_one_that_was_not_run_does_not(form):
    export("before", form)
    edit(shift="0 * 1")
    export("stale", form, run=False)
    outcome = gate("before", "stale")
    assert (outcome.status, "were not repeated" in outcome.out) == (1, True)
    export("after", form)
    assert gate("before", "after").status == gate("after", "after").status == 0
    edit(shift=100)
    export("last", form)
    assert gate("after", "last").status == 1
