import math
from itertools import combinations

import pytest
import torch
from torch.autograd.functional import jacobian
from torch.nn import functional as F
from torch.testing import assert_close

from tabbench.data.encoded import Schema
from tabbench.models.mlp import MLP
from tabbench.models.tangos import Tangos
from tabbench.stats.metrics import METRICS
from tabbench.training.batch import Batch
from tabbench.training.context import Context
from tabbench.training.loop import Trainer
from tabbench.training.network import Recipe


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def network(d_in=4, d_layers=(7, 9, 6), dropout=0.0, lambdas=(1.0, 1.0), subsample=0, **more):
    model = Tangos(d_in, 1, d_layers, dropout, *lambdas, subsample, **more).double()
    for layer in model.layers:  # layers this narrow often start with every unit dead
        torch.nn.init.normal_(layer.weight)
    return model


def batch_of(d_in, n_rows=5):
    x, y = torch.randn(n_rows, d_in).double(), torch.randn(n_rows).double()
    return Batch(x, x[:, :0].long(), y, torch.arange(n_rows))


def plain_penalties(model, x, pairs=None):
    attributions = jacobian(lambda x: model.cal_representation(x).sum(0), x, create_graph=True)
    pairs = pairs or combinations(range(len(attributions)), 2)
    cosines = [F.cosine_similarity(attributions[i], attributions[j], eps=1e-6) for i, j in pairs]
    assert 0 < attributions.count_nonzero() < attributions.numel()
    return attributions.abs().mean(), torch.stack(cosines).abs().mean()


def with_gradients(value, model):
    assert value > 0
    return value, torch.autograd.grad(
        value, list(model.parameters()), retain_graph=True, materialize_grads=True
    )


def test_the_manuals_calls_work_and_prediction_is_the_mlps():
    model = Tangos(d_in=10, d_out=3, d_layers=[64, 32], dropout=0.1, lambda1=0.1, lambda2=0.2)
    mlp, x = MLP(10, 3, [64, 32], 0.1), torch.randn(8, 10)
    mlp.load_state_dict(model.state_dict())
    assert_close(model.eval()(x), mlp.eval()(x))
    assert_close(model.head(model.cal_representation(x)), model(x, None))
    assert (model.lambda1, model.lambda2, model.subsample) == (0.1, 0.2, 50)


def test_a_case_worked_by_hand():
    model = network(2, [3])
    model.layers[0].weight.data = torch.tensor([[1.0, 0], [0, 1], [1, 1]]).double()
    penalties = model.cal_tangos_loss(torch.full((2, 2), 5.0).double())
    assert [p.item() for p in penalties] == pytest.approx([2 / 3, math.sqrt(2) / 3])


@pytest.mark.parametrize("max_entries", [2**24, 150], ids=["whole", "in chunks"])
@pytest.mark.parametrize("d_in", [4, 15], ids=["from the input", "from the output"])
@pytest.mark.parametrize(("d_layers", "dropout"), [([6], 0), ([7, 9, 6], 0), ([7, 9, 6], 0.3)])
def test_penalties_match_an_automatic_jacobian(d_in, d_layers, dropout, max_entries):
    model, x = network(d_in, d_layers, dropout), batch_of(d_in).x_num
    model.max_entries = max_entries
    torch.manual_seed(1)  # the same dropout masks
    fast = model.cal_tangos_loss(x)
    torch.manual_seed(1)
    for ours, plain in zip(fast, plain_penalties(model, x), strict=True):
        assert_close(with_gradients(ours, model), with_gradients(plain, model))


@pytest.mark.parametrize("d_in", [3, 15])
@pytest.mark.parametrize("lambdas", [(0.7, 0.3), (0, 0.3), (0.7, 0), (0, 0)])
def test_the_training_loss_matches_the_formula_on_sampled_pairs(lambdas, d_in, monkeypatch):
    model, batch = network(d_in, lambdas=lambdas, subsample=3), batch_of(d_in)
    monkeypatch.setattr(model, "_draw_pairs", lambda gate: torch.tensor([0, 4, 0, 1, 2, 5]))
    spec, orth = plain_penalties(model, batch.x_num, [(0, 1), (4, 2), (0, 5)])
    plain = F.mse_loss(model(batch.x_num), batch.y) + lambdas[0] * spec + lambdas[1] * orth
    assert_close(with_gradients(model.training_loss(batch), model), with_gradients(plain, model))


def test_scaling_the_last_layer_scales_specialisation_alone():
    model, x = network(), batch_of(4).x_num
    spec, orth = model.cal_tangos_loss(x)
    for parameter in model.layers[-1].parameters():
        parameter.data *= 3
    assert_close(model.cal_tangos_loss(x), (3 * spec, orth))


@pytest.mark.parametrize("subsample", [0, 10])
def test_gradients_reach_every_hidden_matrix_and_survive_dead_units(subsample):
    model = network(subsample=subsample)
    model.layers[-1].bias.data[0] = -100
    model.layers[-1].weight.data[1] = 0
    sum(model.cal_tangos_loss(batch_of(4, 20).x_num)).backward()
    assert all(layer.weight.grad.isfinite().all() for layer in model.layers)
    assert all(layer.weight.grad.any() for layer in model.layers)
    assert model.head.weight.grad is None


def test_sampled_pairs_average_to_all_pairs():
    model, x = network(d_layers=[5]), batch_of(4, 20).x_num
    exact = model.cal_tangos_loss(x)[1].item()
    model.subsample = 8
    draws = torch.tensor([model.cal_tangos_loss(x)[1].item() for _ in range(400)])
    assert draws.std() > 0
    assert draws.mean() == pytest.approx(exact, rel=0.05)


def test_one_unit_has_no_pairs():
    assert network(d_layers=[1], subsample=50).cal_tangos_loss(batch_of(4).x_num)[1] == 0


def test_the_penalties_wait_for_the_warm_up():
    model, batch = network(warmup_epochs=3), batch_of(4)
    trainer = Trainer(model, batch, Recipe(1e-3, 0, 5, 9, None), Context(METRICS["rmse"]))
    penalised = []
    for trainer.epoch in (2, 3):
        model.before_step(trainer)
        penalised.append(model.training_loss(batch) > F.mse_loss(model(batch.x_num), batch.y))
    assert penalised == [False, True]


def test_without_widths_the_layers_follow_the_authors_rule():
    settings = {"d_layers": None, "dropout": 0, "lambda1": 1, "lambda2": 1}
    model = Tangos.from_schema(Schema(6, 6, (), 2), **settings)
    assert [layer.out_features for layer in model.layers] == [7, 7]


def test_a_step_stays_on_its_device():
    with torch.device("meta"):
        model, batch = network(dropout=0.1, subsample=5), batch_of(4)
    model.training_loss(batch).backward()
    assert model.layers[0].weight.grad.is_meta


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        ({"d_layers": []}, "d_layers"),
        ({"lambdas": (-1, 0)}, "lambda1"),
        ({"subsample": 0.5}, "0.5"),
    ],
)
def test_wrong_settings_are_named(wrong, named):
    with pytest.raises(ValueError, match=named):
        network(**wrong)
