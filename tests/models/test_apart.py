"""Boosters in a process of their own, as on macOS."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import tabbench
from helpers import make_frame, make_table, settings_for
from tabbench.data.splits import make_splits
from tabbench.errors import InputError, TabbenchError
from tabbench.fitting.method import fit_method
from tabbench.fitting.progress import Listener
from tabbench.models.adapters import apart
from tabbench.models.loading.factory import import_class
from tabbench.specs import SplitSpec

SWITCH = "TABBENCH_BOOSTERS_APART"
FRAME = make_frame(n_rows=120)
BOTH_IN_ONE_PROGRAM = """
import pathlib, sys
import numpy, pandas, psutil, tabbench
from tabbench.cli.main import main

words = "dataset.path=t.csv", "dataset.target=y", "trainer.max_epochs=3", "device=cpu"
assert main(["run", "-m", "model=mlp,lightgbm", *words]) == 0
assert main(["ensemble", "results"]) == 0
frame = pandas.read_csv("t.csv")
for folder in pathlib.Path("results/runs").glob("t-*"):
    assert numpy.allclose(tabbench.load(folder).predict_proba(frame).sum(axis=1), 1)
assert "torch" in sys.modules and "lightgbm" not in sys.modules
if sys.platform == "linux":
    loaded = " ".join(m.path for child in psutil.Process().children() for m in child.memory_maps())
    assert "lib_lightgbm" in loaded and "libtorch" not in loaded
"""


@pytest.fixture(autouse=True)
def switched_on(monkeypatch):
    monkeypatch.setenv(SWITCH, "1")


def fit(*words, listener=None):
    table = make_table(FRAME)
    (split,) = make_splits(table, SplitSpec())
    return fit_method(settings_for("model=lightgbm", *words), table, split, listener)


def test_torch_and_lightgbm_never_meet():
    FRAME.to_csv("t.csv", index=False)
    done = subprocess.run([sys.executable, "-c", BOTH_IN_ONE_PROGRAM], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("model", ["lightgbm", "xgboost"])
def test_a_run_is_the_same_as_in_this_process(model, monkeypatch):
    pytest.importorskip(model)
    keys = {"tune": {"trials": 2}, "trainer": {"patience": 3}}
    there = tabbench.run(model, FRAME, "y", **keys)
    loaded = tabbench.load(there).predict_proba(FRAME)
    monkeypatch.setenv(SWITCH, "0")
    here = tabbench.run(model, FRAME, "y", results_dir="here", **keys)
    np.testing.assert_array_equal(loaded, tabbench.load(here).predict_proba(FRAME))
    same = {"run_id", "scores", "epochs", "hardware"}
    first, second = (runs.results[runs.folder] for runs in (there, here))
    assert first.model_dump(include=same) == second.model_dump(include=same)


def test_a_listener_can_end_a_fit_and_errors_keep_their_kind():
    class Impatient(Listener):
        def epoch(self, epoch, score):
            raise ZeroDivisionError(epoch)

    with pytest.raises(ZeroDivisionError, match="1"):
        fit(listener=Impatient())
    with pytest.raises(InputError, match="n_estimators"):
        fit("model.n_estimators=0")


def test_a_model_outlives_its_helper_and_can_be_pickled():
    class Fatal(Listener):
        def epoch(self, epoch, score):
            apart._helper_of(os.getpid()).process.kill()

    estimator = tabbench.TabbenchClassifier().fit(FRAME.drop(columns="y"), FRAME["y"])
    expected = estimator.predict_proba(FRAME.drop(columns="y"))
    with pytest.raises(TabbenchError, match="process ended"):
        fit(listener=Fatal())
    again = pickle.loads(pickle.dumps(estimator)).predict_proba(FRAME.drop(columns="y"))
    np.testing.assert_array_equal(again, expected)


def test_a_missing_openmp_says_how_to_install_it(tmp_path, monkeypatch):
    failure = "raise OSError('dlopen: Library not loaded: @rpath/libomp.dylib')"
    (tmp_path / "needs_openmp.py").write_text(failure)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="brew install libomp"):
        import_class("needs_openmp.Booster")
