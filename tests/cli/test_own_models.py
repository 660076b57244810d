"""A user's model in a folder outside the checkout. docs/extending.md's examples run as well."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tabbench as api
from helpers import make_frame, only_run, tabbench
from tabbench.errors import InputError, UnsupportedError
from tabbench.store.code import OwnCode
from tabbench.store.result import read_result

NETWORK = """
from torch import nn
from own_parts import WIDTH

class Net(nn.Module):
    def __init__(self, n_num, cat_cardinalities, d_out, extra):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(n_num, WIDTH), nn.Linear(WIDTH, d_out + extra))

    def forward(self, x_num, x_cat):
        return self.body(x_num)
"""
ESTIMATOR = """
import numpy as np
import pandas as pd

class LeastSquares:
    def fit(self, X, y):
        self.mean = y.mean()
        self.weights = np.linalg.lstsq(X, y - self.mean)[0]

    def predict(self, X):
        return X @ self.weights + self.mean
"""


@pytest.fixture(autouse=True)
def own_folder(in_empty_folder, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    files = {
        "own_net.py": NETWORK,
        "own_parts.py": "WIDTH = 8",
        "own_estimator.py": ESTIMATOR,
        "model/net.yaml": "# @package _global_\nmodel: {_target_: own_net.Net, extra: 0}",
        "model/ols.yaml": "# @package _global_\nmodel: {_target_: own_estimator.LeastSquares}",
    }
    Path("mine/model").mkdir(parents=True)
    for name, text in files.items():
        Path("mine", name).write_text(text)
    yield
    forget()


def forget():
    """As in a new process."""
    sys.path[:] = [folder for folder in sys.path if not folder.endswith("mine")]
    for name in ("own_net", "own_parts", "own_estimator"):
        sys.modules.pop(name, None)


def run_net(*words):
    return tabbench(
        "run", "model=net", "dataset=iris", "trainer.max_epochs=2", *words, "--config-dir", "mine"
    )


def edit(name, text):
    Path("mine", name).write_text(text)
    forget()


def run_ols(*words):
    outcome = tabbench("run", "model=ols", "dataset=diabetes", *words, "--config-dir", "mine")
    assert outcome.status == 0
    return outcome.out


def test_only_an_edit_to_the_code_that_runs_redoes_a_run():
    assert run_net().status == 0
    edit("own_estimator.py", "UNRELATED = 1")
    edit("own_parts.py", '"""Sizes."""\n\nWIDTH = (8)  # enough\n')
    assert run_net().status == 0
    first = only_run()
    edit("own_parts.py", "WIDTH = 16")
    assert run_net().status == 0
    assert len(set(Path("results/runs").glob("[!.]*")) - {first}) == 1
    assert (first / "source/own_parts.py").read_text() == "WIDTH = 8"


def test_outdated_runs_are_marked_hidden_and_removed():
    run_ols("name=before")
    old = only_run()
    tabbench("ensemble")
    assert "No run is known to be outdated" in tabbench("clean", "--yes").out
    edit("own_estimator.py", ESTIMATOR.replace("X @", "0.5 * X @"))
    run_ols()
    forget()
    marks = api.leaderboard().set_index("model")["outdated"]
    assert marks.to_dict() == {"before": True, "ensemble": True, "ols": False}
    assert "| before (outdated) |" in tabbench("leaderboard", "--markdown", "-").out
    tabbench("leaderboard", "--scores", "scores.csv")
    for source in ("results", "scores.csv"):
        assert api.leaderboard(source, current_only=True)["model"].tolist() == ["ols"]

    Path("mine").rename("moved")
    assert "2 versions of own_estimator.LeastSquares" in tabbench("clean", "--yes").out
    assert str(old) in tabbench("clean", "--config-dir", "moved").out
    assert old.exists()
    assert tabbench("clean", "--config-dir", "moved", "--yes").status == 0
    assert api.leaderboard()["model"].tolist() == ["ols"]


def test_a_run_under_the_hash_of_the_bytes_stays_done_and_current(monkeypatch):
    with monkeypatch.context() as first_release:
        first_release.setattr(OwnCode, "fingerprint", OwnCode.byte_fingerprint)
        first_release.setattr(OwnCode, "copy_to", lambda *_: None)
        run_ols()
    assert not api.leaderboard()["outdated"].any()
    assert "stored result" in run_ols()
    edit("own_estimator.py", "# Least squares.\n" + ESTIMATOR)
    assert "stored result" in run_ols()
    assert not api.leaderboard()["outdated"].any()
    run_ols("seed=1")
    assert api.leaderboard()["model"].tolist() == ["ols"]
    edit("own_estimator.py", ESTIMATOR + "EDITED = True")
    assert api.leaderboard()["outdated"].all()


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_run_keeps_the_commit_of_its_source():
    git = ["git", "-C", "mine", "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Start"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    head = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    edit("own_parts.py", "UNRELATED = 1")
    run_ols()
    assert read_result(only_run()).commit == head
    edit("own_estimator.py", ESTIMATOR + "# edited")
    run_ols("force=true")
    assert read_result(only_run()).commit == f"{head}-dirty"


@pytest.mark.parametrize(("model", "module"), [("net", "own_net"), ("ols", "own_estimator")])
def test_it_learns_and_loads_only_with_trust(model, module):
    frame = make_frame("regression", 200, "numeric")
    runs = api.run(model, frame, "y", config_dir="mine", trainer={"lr": 0.02, "max_epochs": 20})
    assert runs.scores["test"]["r2"] > 0.95
    forget()
    with pytest.raises(InputError, match=f"--trust {module}"):
        api.load(runs)
    assert module not in sys.modules
    predicted = api.load(runs, trust=module).predict(frame)
    assert np.corrcoef(predicted, frame["y"])[0, 1] > 0.95

    forget()
    Path("mine").rename("moved mine")
    with pytest.raises(InputError, match="--config-dir"):
        api.load(runs, trust=module)
    moved = api.load(runs, trust=module, config_dir="moved mine")
    np.testing.assert_array_equal(moved.predict(frame), predicted)


def test_a_regressor_is_unsupported_on_classes():
    with pytest.raises(UnsupportedError, match="predict_proba"):
        api.run("ols", "iris", config_dir="mine")


def test_a_wrong_output_shape_is_explained():
    outcome = run_net("model.extra=1")
    assert (outcome.status, "but (rows, d_out) is" in outcome.err) == (2, True)


def test_a_file_without_the_package_line_is_explained():
    Path("mine/model/net.yaml").write_text("model: {_target_: own_net.Net, extra: 0}")
    outcome = run_net()
    assert (outcome.status, "# @package _global_" in outcome.err) == (2, True)


def test_a_model_edited_while_python_runs_is_imported_anew(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("edited/model").mkdir(parents=True)
    Path("edited/model/level.yaml").write_text(
        "# @package _global_\nmodel: {_target_: level.Level}"
    )
    for value in (1, 2):
        Path("edited/level.py").write_text(
            "class Level:\n    def fit(self, X, y): pass\n"
            f"    def predict(self, X): return [{value}] * len(X)\n"
        )
        run = api.run("level", "diabetes", config_dir="edited", save_model=False).folder
        assert set(pd.read_parquet(run / "predictions.parquet")["prediction"]) == {value}
