import copy
import math
import time

import numpy as np
import pytest
import torch
from torch import nn

from helpers import make_frame, make_table, settings_for
from tabbench.data.splits import make_splits
from tabbench.data.table import Fold
from tabbench.errors import DivergedError, InputError
from tabbench.fitting.pipeline import fit_pipeline
from tabbench.models.mlp import MLP
from tabbench.specs import SplitSpec
from tabbench.stats.metrics import METRICS
from tabbench.training.batch import Batch, batch_sizes
from tabbench.training.context import Context
from tabbench.training.device import resolve_device
from tabbench.training.loop import Trainer
from tabbench.training.network import Recipe
from tabbench.training.stopping import EarlyStopping


def fit(table, *overrides):
    (split,) = make_splits(table, SplitSpec())
    return fit_pipeline(settings_for(*overrides), table, split, lambda epoch, score: None), split


def rows(count):
    x = torch.randn(count, 3)
    return Batch(x, torch.empty(count, 0, dtype=torch.int64), x.sum(dim=1), torch.arange(count))


def test_an_epoch_equals_a_plain_loop():
    torch.manual_seed(0)
    ours, train = MLP(3, 1, [8], 0.0), rows(40)
    plain = copy.deepcopy(ours)
    torch.manual_seed(1)
    trainer = Trainer(ours, train, Recipe(0.01, 0.1, 16, 1, None), Context(METRICS["rmse"]))
    trainer.fit(lambda stopping, loss: stopping.record(loss))

    torch.manual_seed(1)
    optimizer = torch.optim.AdamW(plain.parameters(), 0.01, weight_decay=0.1)
    for batch in torch.randperm(40).split(16):
        optimizer.zero_grad()
        nn.functional.mse_loss(plain(train.x_num[batch]), train.y[batch]).backward()
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


def test_batches_cover_every_row_and_leave_none_alone():
    for n_rows in range(2, 40):
        for size in range(2, 12):
            sizes = batch_sizes(n_rows, size)
            assert sum(sizes) == n_rows
            assert 2 <= min(sizes) <= max(sizes) <= size + 1


@pytest.mark.parametrize("n_train", [9, 33])
def test_batch_norm_survives_few_rows_and_a_last_lone_row(n_train):
    fold = Fold(train=np.arange(n_train), val=np.arange(40, 50), test=np.arange(50, 60))
    table = make_table(make_frame(n_rows=60), (fold,))
    fitted, _ = fit(table, "model=resnet", "trainer.batch_size=16", "trainer.max_epochs=2")
    assert fitted.history.epochs == 2


@pytest.mark.parametrize(("metric", "best"), [("rmse", 2), ("r2", 4)])
def test_stopping_follows_the_metrics_direction(metric, best):
    stopping = EarlyStopping(Context(METRICS[metric]), patience=3)
    for score in [0.5, 0.2, math.nan, 0.9, 0.2, 0.3, 0.3, 0.0, 1.0]:
        stopping.record(score)
        if stopping.should_stop:
            break
    assert (stopping.history.best_epoch, stopping.history.epochs) == (best, best + 3)


def test_a_tied_score_goes_to_the_lower_loss_though_the_buffer_is_reused():
    stopping, buffer = EarlyStopping(Context(METRICS["accuracy"]), patience=None), np.empty((2, 2))
    for confidence in [0.6, 0.9, 0.7, 0.4]:
        buffer[:] = [[confidence, 1 - confidence], [1 - confidence, confidence]]
        stopping.observe(np.array([0, 1]), buffer)
    assert stopping.history.best_epoch == 2


@pytest.mark.parametrize("largest_norm", [0.01, 1000.0])
def test_clipping_equals_pytorchs(largest_norm):
    torch.manual_seed(0)
    ours, train = MLP(3, 1, [8], 0.0), rows(16)
    plain, recipe = copy.deepcopy(ours), Recipe(0.01, 0, 16, 1, None, clip_norm=largest_norm)
    trainer = Trainer(ours, train, recipe, Context(METRICS["rmse"]))
    trainer.run_pass(ours.training_loss, trainer.optimizer)
    plain.training_loss(train).backward()
    nn.utils.clip_grad_norm_(plain.parameters(), largest_norm)
    torch.testing.assert_close(*([p.grad for p in net.parameters()] for net in (ours, plain)))


@pytest.mark.parametrize("model", ["mlp", "lightgbm", "xgboost", "catboost"])
@pytest.mark.parametrize(("metric", "pick"), [("log_loss", min), ("accuracy", max)])
def test_the_best_epoch_is_the_one_kept(model, metric, pick):
    pytest.importorskip("torch" if model == "mlp" else model)
    frame = make_frame(n_rows=200)
    frame.loc[::3, "y"] = "yes"  # noise, so that training overfits
    table = make_table(frame)
    words = f"model={model}", f"metric={metric}", "trainer.patience=4", "trainer.stop_on=metric"
    fitted, split = fit(table, *words)
    history = fitted.history
    kept = METRICS[metric](
        table.target[split.val], fitted.pipeline.predict(table.features.iloc[split.val])
    )
    assert history.epochs == history.best_epoch + 4
    assert kept == pytest.approx(pick(epoch["val_score"] for epoch in history.curve))


@pytest.mark.parametrize("model", ["mlp", "lightgbm", "random_forest"])
def test_a_time_limit_leaves_a_usable_model(model):
    table = make_table(make_frame(n_rows=100))
    fitted, _ = fit(table, f"model={model}", "trainer.time_limit=1e-9")
    assert fitted.history.time_limit_reached
    assert fitted.history.epochs <= 1
    assert np.isfinite(fitted.pipeline.predict(table.features)).all()


def test_the_deadline_ends_an_epoch_early():
    context = Context(METRICS["rmse"], deadline=time.monotonic())
    trainer = Trainer(MLP(3, 1, [], 0.0), rows(64), Recipe(0.01, 0, 4, 9, None), context)
    trainer.fit(lambda stopping, loss: stopping.record(loss))
    assert trainer.step == 1


def test_divergence_is_an_error():
    with pytest.raises(DivergedError, match="lower learning rate"):
        fit(make_table(make_frame("regression", 100)), "model=mlp", "trainer.lr=1e30")


def test_a_fit_leaves_the_callers_random_state_and_threads():
    table = make_table(make_frame(n_rows=60))
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    fit(table, "model=mlp", "trainer.max_epochs=1", f"threads={threads + 1}")
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads


def test_a_missing_device_is_named():
    with pytest.raises(InputError, match="device=cuda:99"):
        resolve_device("cuda:99")
