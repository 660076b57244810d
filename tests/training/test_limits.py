"""A fit that outgrows its memory or its time ends with advice, and large ones stay small."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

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
from tabbench.training import cgroups, limits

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


@pytest.fixture(params=["version 1", "version 2"])
def fill_container(request, monkeypatch):
    """A container of 0.9 of the machine's memory. Gives a function that sets the share in use."""
    is_first = request.param == "version 1"
    folder = Path("groups/memory/job" if is_first else "groups/job").absolute()
    (folder / "step").mkdir(parents=True)
    limit = int(0.9 * psutil.virtual_memory().total)
    (folder / ("memory.limit_in_bytes" if is_first else "memory.max")).write_text(f"{limit}\n")
    Path("membership").write_text("4:memory:/job/step\n" if is_first else "0::/job/step\n")
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", Path("membership"))
    monkeypatch.setattr(cgroups, "_ROOT", Path("groups").absolute())
    monkeypatch.setattr(limits, "limiting_groups", cgroups.limiting_groups.__wrapped__)
    monkeypatch.setattr(limits, "memory_limit", limits.memory_limit.__wrapped__)

    def fill(share):
        held, cached = ("total_rss", "total_cache") if is_first else ("anon", "file")
        (folder / "memory.stat").write_text(f"{held} {int(share * limit)}\n{cached} {limit}\n")
        return limit

    return fill


@pytest.mark.parametrize(
    ("share", "is_largest", "stops"),
    [(0.85, True, False), (0.92, True, True), (0.92, False, False), (0.98, False, True)],
)
def test_in_a_full_container_the_largest_worker_stops_first(
    share, is_largest, stops, fill_container, monkeypatch
):
    fill_container(share)
    monkeypatch.setattr(limits, "_largest_sibling", lambda _: 0 if is_largest else 2**60)
    outcome = pytest.raises(TooLargeError, match="share the limit") if stops else nullcontext()
    with outcome, limits.within_memory():
        keep_busy(5 if stops else 0.3)


def test_memory_that_other_workers_hold_is_not_spare(fill_container):
    limit = fill_container(0.85)
    limits.require_memory(0.04 * limit)
    with pytest.raises(TooLargeError):
        limits.require_memory(0.06 * limit)


def test_a_worker_knows_the_size_of_its_largest_sibling():
    def holding(megabytes):
        program = f"held = b'x' * {megabytes} * 10**6; print(flush=True); input()"
        return subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1)

    with holding(1) as small, holding(60) as large:
        for worker in (small, large):
            worker.stdout.readline()
        assert limits._largest_sibling(psutil.Process(small.pid)) > 60e6
        for worker in (small, large):
            worker.communicate(b"\n")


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
