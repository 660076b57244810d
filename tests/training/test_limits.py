"""A fit that outgrows its memory or its time ends with advice, and large ones stay small."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier

from helpers import make_frame, make_table, only_run, settings_for, tabbench
from tabbench.data.splits import make_splits
from tabbench.errors import TooLargeError
from tabbench.fitting.pipeline import Pipeline, fit_pipeline
from tabbench.models.classical import Linear
from tabbench.models.layers import attention
from tabbench.models.mlp import MLP
from tabbench.specs import SplitSpec
from tabbench.store.result import read_result
from tabbench.training import limits

TABLE = make_table(make_frame(n_rows=100))


def fit(*words, table=TABLE):
    (split,) = make_splits(table, SplitSpec())
    return fit_pipeline(settings_for(*words, "threads=1"), table, split, lambda *_: None)


def leave_room(monkeypatch, megabytes):
    limit = psutil.Process().memory_info().rss + megabytes * 1e6
    monkeypatch.setattr(limits, "memory_limit", lambda: limit)


def keep_busy(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(10_000))


@pytest.mark.parametrize("allocate", [np.empty, torch.empty])
def test_a_refused_allocation_names_the_size_and_what_to_set(allocate, monkeypatch):
    monkeypatch.setattr(MLP, "setup", lambda *_: allocate(2**55))
    advice = r"mlp ran out of memory, on 64 rows, 5 columns, 7 categories.*lower model.d_layers"
    with pytest.raises(TooLargeError, match=advice):
        fit("model=mlp")


def test_a_growing_fit_is_stopped_before_the_system_kills_it_and_is_tried_again(monkeypatch):
    def grow(*_):
        leave_room(patch, 10)
        hoard = np.ones(10**7)
        try:
            keep_busy(5)
        except Exception:  # as libraries do
            del hoard

    with monkeypatch.context() as patch:
        patch.setattr(Linear, "fit_estimator", grow)
        assert tabbench("run", "model=linear", "dataset=iris").status == 1
    assert "linear ran out of memory at" in read_result(only_run()).error
    assert signal.getitimer(signal.ITIMER_VIRTUAL) == (0, 0)
    assert tabbench("run", "model=linear", "dataset=iris").status == 0


def test_a_forest_that_will_not_fit_says_so_after_its_first_trees(monkeypatch):
    leave_room(monkeypatch, 500)
    with pytest.raises(TooLargeError, match=r"needs [\d.]+ GB more.*model.n_estimators"):
        fit("model=random_forest", "model.n_estimators=1000000")


def test_only_a_first_step_that_outlasts_the_time_limit_is_given_up(monkeypatch):
    def step_slowly(network, trainer):
        monkeypatch.setattr(limits, "_GRACE", 0)
        keep_busy(5)

    words = "model=mlp", "model.d_layers=[4]", "trainer.time_limit=1e-3"
    monkeypatch.setattr(MLP, "before_step", step_slowly)
    with pytest.raises(TooLargeError, match=r"first step within trainer\.time_limit"):
        fit(*words)

    def dawdle(network, batch):
        monkeypatch.setattr(limits, "_GRACE", 0)
        keep_busy(0.4)
        return network(*batch.inputs).softmax(1)

    monkeypatch.undo()
    monkeypatch.setattr(MLP, "predict_batch", dawdle)
    assert fit(*words).history.time_limit_reached


def test_a_fit_works_outside_the_main_thread():
    with ThreadPoolExecutor(1) as pool:
        assert (
            pool.submit(fit, "model=lightgbm", "model.n_estimators=2").result().history.epochs == 2
        )


def test_a_forest_for_many_classes_is_scikit_learns_at_a_fraction_of_the_size(tmp_path):
    x = np.random.default_rng(0).normal(size=(1000, 3))
    labels = [f"class {rank // 5:03}" for rank in x[:, 0].argsort().argsort()]
    table = make_table(pd.DataFrame(x, columns=list("abc")).assign(y=labels))
    pipeline = fit(
        "model=random_forest", "model.n_estimators=30", "model.prior_votes=0", table=table
    ).pipeline
    pipeline.save(tmp_path / "model")
    (split,), rows = make_splits(table, SplitSpec()), x.astype(np.float32)
    theirs = RandomForestClassifier(30, min_samples_leaf=2, random_state=0)
    theirs.fit(rows[split.train], table.target[split.train])
    ours = Pipeline.load(tmp_path / "model").predict(table.features)
    np.testing.assert_allclose(ours[:, theirs.classes_], theirs.predict_proba(rows), atol=1e-12)
    dense = sum(tree.tree_.value.nbytes for tree in theirs.estimators_)
    assert sum(file.stat().st_size for file in (tmp_path / "model").iterdir()) < dense / 8


def test_attention_over_many_tokens_keeps_no_scores_and_has_the_same_gradients(monkeypatch):
    layer, tokens = attention.MultiheadAttention(4, 2, dropout=0.3), torch.randn(3, 100, 4)

    def step():
        kept = []
        torch.manual_seed(0)
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
            loss = layer(tokens, tokens).square().sum()
        gradients = torch.autograd.grad(loss, list(layer.parameters()))
        return max(map(torch.numel, kept)), (gradients, torch.rand(1))

    monkeypatch.setattr(attention, "_SCORES_AT_ONCE", 20_000)
    most_before, expected = step()
    monkeypatch.setattr(attention, "_SCORES_KEPT", 20_000)
    most, outcome = step()
    assert (most_before, most) == (20_000, tokens.numel())
    torch.testing.assert_close(outcome, expected, rtol=0, atol=0)
