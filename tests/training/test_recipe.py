"""Averaged weights, the least gain, Muon and bounded inputs."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from helpers import make_frame, make_table, settings_for
from tabbench.data.splits import make_splits
from tabbench.errors import InputError
from tabbench.fitting.pipeline import fit_pipeline
from tabbench.models.mlp import MLP
from tabbench.specs import SplitSpec
from tabbench.stats.metrics import METRICS
from tabbench.store.identity import config_id
from tabbench.training.batch import Batch
from tabbench.training.context import Context
from tabbench.training.loop import Trainer
from tabbench.training.network import Recipe
from tabbench.training.optimizers import AdamW, orthogonalised
from tabbench.training.stopping import EarlyStopping


def fit(table, *overrides):
    (split,) = make_splits(table, SplitSpec())
    return fit_pipeline(settings_for(*overrides), table, split, lambda epoch, score: None)


def test_the_weights_that_are_kept_are_the_running_average_of_a_plain_loop():
    torch.manual_seed(0)
    x, ours = torch.randn(40, 3), MLP(3, 1, [8], 0.0)
    train = Batch(x, torch.empty(40, 0, dtype=torch.int64), x.sum(dim=1), torch.arange(40))
    plain, recipe = copy.deepcopy(ours), Recipe(0.05, 0.0, 10, 3, None, average_epochs=0.5)
    torch.manual_seed(1)
    trainer = Trainer(ours, train, recipe, Context(METRICS["rmse"]))
    trainer.fit(lambda stopping, loss: stopping.record(-trainer.epoch))

    torch.manual_seed(1)
    optimizer, mean = torch.optim.AdamW(plain.parameters(), 0.05, weight_decay=0), {}
    shares = iter([1, 3 / 4, 3 / 5, *[1 / 2] * 9])  # until the memory is two steps
    for batch in (batch for _ in range(3) for batch in torch.randperm(40).split(10)):
        optimizer.zero_grad()
        nn.functional.mse_loss(plain(x[batch]), train.y[batch]).backward()
        optimizer.step()
        share = next(shares)
        mean = {k: share * v + (1 - share) * mean.get(k, 0) for k, v in plain.state_dict().items()}
    torch.testing.assert_close(ours.state_dict(), mean)


@pytest.mark.parametrize(
    ("errors", "epochs", "best"),
    [
        ([100, 99.9, 99.8, 99.7, 50], 4, 4),  # kept, though it does not renew the patience
        ([100, 99.6, 99.2, 98.8, 98.8, 98.8, 98.8, 50], 7, 4),  # small gains add up
    ],
)
def test_a_negligible_gain_does_not_renew_the_patience(errors, epochs, best):
    stopping, scores = EarlyStopping(Context(METRICS["rmse"]), 3, min_gain=0.01), iter(errors)
    while not stopping.should_stop:
        stopping.record(next(scores))
    assert (stopping.history.epochs, stopping.history.best_epoch) == (epochs, best)


@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_orthogonalising_keeps_the_singular_vectors_and_levels_the_values(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape) * 37
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalised(matrix[None])[0] @ right.T
    torch.testing.assert_close(core, core.diag().diag(), atol=1e-4, rtol=0)
    assert 0.6 < core.diag().min() <= core.diag().max() < 1.25


def test_muon_steps_as_pytorchs_does():
    torch.manual_seed(0)
    ours = nn.Parameter(torch.randn(12, 5))
    theirs, start = copy.deepcopy(ours), ours.detach().clone()
    optimizers = (
        AdamW([{"params": [ours], "muon": True}], 0.02, 0.1),
        torch.optim.Muon([theirs], 0.02, weight_decay=0.1),
    )
    for gradient in torch.randn(4, 12, 5):
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.05 * (theirs - start).norm()  # theirs is in bfloat16


@pytest.mark.parametrize(
    "overrides",
    [("model=grownet", "trainer.average_epochs=2"), ("model=node", "trainer.muon_lr=1")],
)
def test_a_network_that_cannot_heed_a_setting_refuses_it(overrides):
    with pytest.raises(InputError, match="would have no effect"):
        fit(make_table(make_frame(n_rows=60)), *overrides)


@pytest.mark.parametrize("model", ["linear", "mlp", "resnet", "snn", "tabnet", "grownet", "ftt"])
def test_one_wild_cell_stays_near_the_targets(model):
    table = make_table(make_frame("regression", 120))
    pipeline = fit(table, f"model={model}", "trainer.max_epochs=3").pipeline
    wild = table.features[:2].assign(a=[1e30, -1e6])
    assert (abs(pipeline.predict(wild) - table.target.mean()) < 3 * np.ptp(table.target)).all()


def test_the_bounds_are_the_training_range_and_its_overshoot():
    table = make_table(make_frame("regression", 120))
    (split,) = make_splits(table, SplitSpec())
    seen, row = table.features["a"].iloc[split.train], table.features.iloc[[0] * 3]
    edge = seen.max() + 0.5 * np.ptp(seen)
    inside, at, beyond = fit(table, "model=linear").pipeline.predict(
        row.assign(a=[edge - 0.1, edge, edge + 100])
    )
    assert inside < at == pytest.approx(beyond)


@pytest.mark.parametrize(
    ("model", "released"),
    [
        *[("ftt", "4e3667fa"), ("tangos", "41c6a829"), ("tabm", "ab9c2fcf")],
        *[("grande", "bc5a3cba"), ("modernnca", "07534e25"), ("tabr", "bec5a820")],
        *[("tabnet", "94020854"), ("grownet", "77fc643f")],
    ],
)
def test_a_paper_config_is_the_one_that_was_released(model, released):
    assert config_id(settings_for(f"model={model}_paper")) == released
