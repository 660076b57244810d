"""Our rounds are the package's own, and a first one is plain kernel ridge regression."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tabbench.data.encoded import Rows, Schema
from tabbench.errors import InputError
from tabbench.specs import TrainerSpec
from tabbench.stats.metrics import METRICS
from tabbench.training.context import Context, Length

xrfm = pytest.importorskip("xrfm")

from tabbench.models.xrfm import XRFM  # noqa: E402

KERNEL = {"bandwidth": 3.0, "exponent": 1.0, "norm_p": 2.0, "diag": True}
ARGUMENTS = KERNEL | {"reg": 0.1, "max_leaf_size": 100, "split_temperature": 0.3}
X = np.random.default_rng(0).normal(size=(100, 3)).astype(np.float32)
ROWS = Rows(X[:80], np.empty((80, 0), np.int64), 50 + 10.0 * np.sin(2 * X[:80, 0]))
NEW = replace(ROWS, x_num=X[80:])


def refitted(epochs, **changes):
    model = XRFM(Schema(3, 3, (), 0), TrainerSpec(max_epochs=1), ARGUMENTS | changes)
    model.check()
    history = model.fit(ROWS, ROWS, Context(METRICS["rmse"], length=Length(epochs, 80)))
    assert history.best_epoch == epochs
    return model


@pytest.mark.parametrize("p", [2.0, 1.5])
def test_the_first_epoch_is_kernel_ridge_regression(p):
    kernel = np.exp(-cdist(X, X[:80], "minkowski", p=p) / 3)
    alpha = np.linalg.solve(kernel[:80] + 0.1 * np.eye(80), ROWS.y - ROWS.y.mean())
    expected = ROWS.y.mean() + kernel[80:] @ alpha
    np.testing.assert_allclose(refitted(1, norm_p=p).predict(NEW), expected, atol=0.02)


@pytest.mark.parametrize("diag", [True, False])
def test_later_epochs_are_the_packages_iterations(diag):
    y = ((ROWS.y - ROWS.y.mean()) / ROWS.y.std()).astype(np.float32)
    fit = {"reg": 0.1, "iters": 2, "return_best_params": False, "early_stop_rfm": False}
    params = {"model": KERNEL | {"kernel": "l2", "diag": diag}, "fit": fit}
    theirs = xrfm.xRFM(params, device="cpu", verbose=False).fit(X[:80], y, X[:80], y)
    expected = ROWS.y.mean() + ROWS.y.std() * theirs.predict(X[80:])[:, 0]
    np.testing.assert_allclose(refitted(3, diag=diag).predict(NEW), expected, atol=0.05)


def test_no_solve_exceeds_a_leaf_and_every_row_trains_whatever_the_gpu(monkeypatch):
    sizes, solve = [], xrfm.RFM.fit_predictor_lstsq
    monkeypatch.setattr(
        xrfm.RFM, "fit_predictor_lstsq", lambda *a: sizes.append(len(a[1])) or solve(*a)
    )
    monkeypatch.setattr(xrfm.xrfm, "memory_scaling_factor", lambda *_, **__: 0.1)
    state = refitted(1, max_leaf_size=20).state
    leaves = [rows.tolist() for key, rows in state.items() if key.endswith("train_indices")]
    assert list(map(len, leaves)) == [20] * 4
    assert sorted(np.concatenate(leaves)) == list(range(80))
    assert set(sizes) == {19, 20}  # a split holds a twentieth out


@pytest.mark.parametrize("wrong", [{"iters": 3}, {"reg": -1}, {"exponent": 2.5}])
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(InputError, match=f"model.{next(iter(wrong))}="):
        refitted(1, **wrong)
