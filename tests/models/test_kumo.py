"""Kumo on random weights: these test the wiring, not the accuracy."""

import numpy as np
import pytest
import torch

from helpers import make_frame
from random_weights import shrink_kumo, write_random_weights
from tabbench.errors import InputError, UnsupportedError

sdm = pytest.importorskip("sdm")

from tabbench.models.kumo import KumoClassifier, KumoRegressor  # noqa: E402


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shrink_kumo(monkeypatch)
    return write_random_weights("kumo", tmp_path) / "small"


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_predicts_what_the_package_itself_does(task, folder, monkeypatch):
    frame, kind = make_frame(task, 50, gaps=0.05), "regression"
    estimator = KumoRegressor if task == kind else KumoClassifier
    ours = estimator(device="cpu", base_path=folder, n_estimators=2, random_state=3)
    ours.fit(frame[:40].drop(columns="y"), frame["y"][:40])
    asked = []

    def download(repo_id, filename, revision, **_):
        asked.append((repo_id, filename, revision))
        return ours.weights_

    monkeypatch.setattr(sdm.models.kumo.tabular.model, "download_checkpoint", download)
    theirs = sdm.models.KumoTabular(kind if task == kind else "classification", "small")
    release = ours.releases["small"]
    assert asked == [
        tuple(vars(release.regressor if task == kind else release.classifier).values())
    ]
    words = {name: "categorical" for name in frame if frame[name].dtype.kind != "f"}
    table = sdm.TableTensor.from_pandas(frame, dict.fromkeys(frame, "numerical") | words)
    x, generator = table.drop_columns("y"), torch.Generator().manual_seed(3)
    output = theirs(x[:40], table[:40, "y"], x[40:], num_estimators=2, generator=generator)
    output, new = output.to_pandas(), frame[40:].drop(columns="y")
    expected = output.mean(axis=1) if task == kind else output[ours.classes_]
    assert expected.to_numpy().std(axis=0).min() > 1e-4
    np.testing.assert_allclose(getattr(ours, "predict_proba", ours.predict)(new), expected, 1e-4)


def test_takes_more_than_ten_classes(folder):
    x, y = np.random.default_rng(0).normal(size=(24, 2)), np.arange(24) % 12
    model = KumoClassifier(device="cpu", base_path=folder, n_estimators=1).fit(x, y)
    assert model.predict_proba(x).shape == (24, 12)


def test_refuses_another_models_weights_and_columns_that_it_would_drop(folder):
    with pytest.raises(InputError, match="not Kumo's small model for regression"):
        KumoRegressor(base_path=folder / "classifier.pt").fit(np.eye(4), np.arange(4))
    with pytest.raises(UnsupportedError, match="at most 500 columns"):
        KumoRegressor().fit(np.zeros((4, 501)), np.arange(4))
