"""A user's model in a folder outside the checkout. docs/extending.md's examples run as well."""

import sys
from pathlib import Path

import numpy as np
import pytest

import tabbench as api
from helpers import make_frame, only_run, tabbench
from tabbench.errors import InputError, UnsupportedError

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


def test_editing_an_imported_module_invalidates_the_run_and_an_unrelated_file_does_not():
    assert run_net().status == 0
    Path("mine/own_estimator.py").write_text("# edited")
    assert run_net().status == 0
    first = only_run()
    Path("mine/own_parts.py").write_text("WIDTH = 16")
    forget()
    assert run_net().status == 0
    assert len(set(Path("results/runs").glob("[!.]*")) - {first}) == 1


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
