import copy

import entmax
import pytest
import torch
from torch.nn import functional as F

from tabbench.models.node import NODE, Node, entmoid15, sparsemoid, trees
from tabbench.models.node.optimizer import QHAdam
from tabbench.stats.metrics import METRICS
from tabbench.training.batch import Batch
from tabbench.training.context import Context
from tabbench.training.loop import Trainer, predict
from tabbench.training.network import Recipe

MAPS = {"entmax15": entmax.entmax15, "sparsemax": entmax.sparsemax}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def as_batch(x, y):
    return Batch(x, x[:, :0].long(), y, torch.arange(len(x), device=x.device))


def gate_inputs(layer, x, to_simplex=entmax.entmax15):
    f = torch.einsum("bi,itd->btd", x, to_simplex(layer.selection_logits, 0))
    return (f - layer.thresholds) * (-layer.log_temperatures).exp()


def plain_node(network, x, to_simplex):
    """The paper's equations, with a weight for every row, tree, level and leaf."""
    outputs = []
    for layer in network.layers:
        t = gate_inputs(layer, x, to_simplex)
        sides = to_simplex(torch.stack([t, torch.zeros_like(t)], dim=-1), -1)
        depth = t.shape[-1]
        levels = [sides[:, :, j, torch.arange(2**depth) >> j & 1] for j in range(depth)]
        outputs.append(torch.einsum("btl,tkl->btk", torch.stack(levels).prod(0), layer.responses))
        x = torch.cat([x, outputs[-1].flatten(1)], dim=1)
    return torch.cat(outputs, dim=1)[..., : network.output_dim].mean(1).squeeze(-1)


@pytest.mark.parametrize(
    ("output_dim", "num_layers", "depth", "choice", "gate"),
    [
        (1, 1, 6, "entmax15", "entmoid15"),
        (2, 2, 5, "entmax15", "entmoid15"),
        (3, 3, 1, "entmax15", "entmoid15"),
        (7, 2, 4, "entmax15", "entmoid15"),
        (2, 2, 3, "sparsemax", "sparsemoid"),
    ],
)
def test_equals_the_plain_equations_in_values_and_gradients(
    output_dim, num_layers, depth, choice, gate, monkeypatch
):
    monkeypatch.setattr(trees, "_PAIRS_AT_ONCE", 40)  # groups of 2, 2 and 1 trees
    network = Node(4, 5, output_dim, num_layers, None, depth, choice, gate).double()
    network.initialize(0.3 * torch.randn(30, 4).double())  # so that some gates saturate below
    x = torch.randn(20, 4, dtype=torch.float64, requires_grad=True)
    expected = plain_node(network, x, MAPS[choice])
    torch.testing.assert_close(network(x), expected)

    y = torch.randint(output_dim, (20,)) if output_dim > 1 else torch.randn(20).double()
    plain_loss = F.cross_entropy if output_dim > 1 else F.mse_loss
    losses = network.training_loss(as_batch(x, y)), plain_loss(expected, y)
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(
        *(torch.autograd.grad(v, [x, *network.parameters()]) for v in losses)
    )


def test_the_gates_by_hand_and_by_finite_differences():
    t = torch.tensor([-3, 0, 1, 2.0])
    assert entmoid15(t).tolist() == pytest.approx([0, 0.5, 0.8307, 1], abs=1e-4)
    assert entmoid15(t)[[0, 3]].tolist() == [0, 1]
    assert sparsemoid(t / 2).tolist() == [0, 0.5, 0.75, 1]
    assert torch.autograd.gradcheck(entmoid15, torch.linspace(-3, 3, 12).double().requires_grad_())


def test_leaf_weights_sum_to_one():
    network = NODE(5, layer_dim=8, num_layers=2)
    for layer in network.layers:
        torch.nn.init.constant_(layer.responses, 2.5)
    torch.testing.assert_close(network(torch.randn(9, 5)), torch.full((9,), 2.5))


def test_initialisation_puts_every_row_on_the_slope_and_happens_once():
    network, x = Node(5, 16), torch.randn(200, 5)
    network.initialize(x)
    t = gate_inputs(network.layers[0], x)
    torch.testing.assert_close(t.abs().amax(0), torch.ones(16, 6))
    quantiles = (t < 0).float().mean(0)
    assert 0 < quantiles.min() < 0.1
    assert 0.9 < quantiles.max() < 1

    state, reloaded = copy.deepcopy(network.state_dict()), Node(5, 16)
    reloaded.load_state_dict(state)
    for each in network, reloaded:
        each.initialize(x + 1)
        each(x + 1)
        torch.testing.assert_close(each.state_dict(), state, rtol=0, atol=0)


def test_a_constant_input_leaves_the_temperature_at_one():
    network = Node(7, 4)
    network(torch.full((11, 7), 0.3))
    assert not network.layers[0].log_temperatures.any()


def test_a_hard_tree_is_a_lookup_table():
    network, x = Node(3, 1, depth=3), torch.randn(50, 3)
    network.initialize(x)
    (layer,) = network.layers
    layer.selection_logits.data = 100 * torch.eye(3)[:, None]
    layer.log_temperatures.data.fill_(-20)
    leaves = ((x < layer.thresholds) * torch.tensor([1, 2, 4])).sum(1)
    torch.testing.assert_close(network(x), layer.responses[0, 0, leaves])


@pytest.mark.parametrize("num_layers", [1, 2])
def test_spare_channels_matter_only_to_later_layers(num_layers):
    network, x = Node(3, 4, num_layers=num_layers, tree_dim=3), torch.randn(20, 3)
    before = network(x)
    network.layers[0].responses.data[:, 1:] += 1
    assert torch.equal(network(x), before) == (num_layers == 1)


def test_the_optimiser_follows_its_formula():
    weight = torch.ones(4, dtype=torch.float64, requires_grad=True)
    optimizer, expected, m, v = QHAdam([weight], lr=0.1, weight_decay=0.5), torch.ones(4), 0, 0
    for step in range(1, 5):
        g = weight.grad = torch.randn(4).double() * torch.arange(4)
        optimizer.step()
        m, v = 0.95 * m + 0.05 * g, 0.998 * v + 0.002 * g**2
        direction = 0.3 * g + 0.7 * m / (1 - 0.95**step)
        expected = 0.95 * expected - 0.1 * direction / ((v / (1 - 0.998**step)).sqrt() + 1e-8)
    torch.testing.assert_close(weight.detach(), expected)


def test_validation_sees_the_mean_of_recent_epochs_and_training_does_not():
    rows = as_batch(torch.randn(32, 3), torch.randn(32))

    def validated_responses(averaged_epochs):
        torch.manual_seed(1)
        network, seen = Node(3, 4, averaged_epochs=averaged_epochs), []

        def validate(stopping, loss):
            seen.append(network.layers[0].responses.detach().clone())
            torch.testing.assert_close(predict(network, rows), network(rows.x_num))
            return stopping.record(-len(seen))

        Trainer(network, rows, Recipe(0.1, 0, 16, 4, None), Context(METRICS["rmse"])).fit(validate)
        assert torch.equal(network.layers[0].responses, seen[-1])
        return torch.stack(seen)

    torch.testing.assert_close(validated_responses(3)[-1], validated_responses(1)[1:].mean(0))


@pytest.mark.parametrize(
    "wrong", [{"choice_function": "softmax"}, {"bin_function": "sigmoid"}, {"depth": 40}]
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Node(3, **wrong)


def test_a_step_stays_on_its_device():
    network = Node(3, 4, num_layers=2).to("meta")
    network(torch.empty(5, 3, device="meta")).sum().backward()
    QHAdam(network.parameters(), lr=0.1).step()
    assert all(p.grad.is_meta for p in network.parameters())
