import math

import entmax
import pytest
import torch
from torch.nn import functional as F

from tabbench.models.grande import GRANDE
from tabbench.models.grande.loss import Loss
from tabbench.stats.metrics import METRICS
from tabbench.training.batch import Batch
from tabbench.training.context import Context
from tabbench.training.loop import Trainer
from tabbench.training.network import Recipe


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def trainer_for(network, x, y, epochs=1):
    rows = Batch(x, x[:, :0].long(), y, torch.arange(len(x)))
    return Trainer(network, rows, Recipe(0.02, 0, 64, epochs, None), Context(METRICS["rmse"]))


def plain_grande(network, x, mask):
    """The paper's dense equations, with both straight-through steps left to autograd."""
    trees = network.trees
    logits, thresholds = (p.permute(1, 2, 0) for p in (trees.column_logits, trees.thresholds))
    soft = entmax.entmax15(logits, -1)
    a = F.one_hot(logits.argmax(-1), logits.shape[-1]) + (soft - soft.detach())
    u = (a * thresholds).sum(-1) - torch.einsum("ein,ben->bei", a, x[:, trees.subsets])
    soft = 0.5 + u / (2 * (1 + u.abs()))
    left = (u > 0) + (soft - soft.detach())
    reach = [torch.ones_like(u[..., 0])]
    for node in range(u.shape[-1]):
        reach += [reach[node] * left[..., node], reach[node] * (1 - left[..., node])]
    p = torch.stack(reach[u.shape[-1] :], dim=-1)
    w = (p * trees.leaf_weights).sum(-1).softmax(1) * mask
    w = (w / w.sum(1, keepdim=True))[..., None]
    z = torch.einsum("bel,cel->bec", p, trees.leaf_values)
    if network.is_regression:
        return (w * z).sum(1)[:, 0], p
    z = F.pad(z, (1, 0)) if network.n_classes == 2 else z
    return (w * z).sum(1) if network.from_logits else (w * z.softmax(-1)).sum(1).log(), p


@pytest.mark.parametrize("d_in", [6, 40], ids=["narrow", "wide"])  # each sums in its own way
@pytest.mark.parametrize(
    "settings",
    [
        {"task_type": "regression", "depth": 5},
        {"task_type": "binclass", "depth": 1},
        {"task_type": "multiclass", "depth": 3, "n_classes": 4},
        {"depth": 2, "from_logits": False},
        {"depth": 4, "n_classes": 3, "from_logits": False},
    ],
)
def test_equals_the_dense_equations_in_values_and_gradients(settings, d_in):
    network = GRANDE(7, n_estimators=5, d_in=d_in, selected_variables=4, **settings).double()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter)
    x = torch.randn(30, d_in, dtype=torch.float64, requires_grad=True)
    mask = (torch.rand(30, 5) < 0.7).index_fill(1, torch.tensor(0), True)
    ours, (plain, p) = network(x, mask), plain_grande(network, x, mask)
    torch.testing.assert_close(ours, plain)
    upstream, inputs = torch.randn_like(plain), [x, *network.parameters()]
    gradients = [torch.autograd.grad(output, inputs, upstream) for output in (ours, plain)]
    torch.testing.assert_close(*gradients)
    assert all(gradient.abs().max() > 1e-3 for gradient in gradients[0])
    assert torch.equal(network.get_representation(x), p)
    with torch.no_grad():
        torch.testing.assert_close(network.eval()(x, mask), plain)


def test_an_if_else_walk_of_the_exported_trees_gives_the_output():
    network = GRANDE(task_type="regression", depth=3, n_estimators=4, d_in=5).eval()
    columns, thresholds = network.trees.export()
    x = 0.1 * torch.randn(6, 5)
    x[0, columns[0, 0]] = thresholds[0, 0]  # a tie goes right
    for row, output, indices in zip(x, network(x), network.leaf_indices(x), strict=True):
        leaves = []
        for tree in range(4):
            node = 0
            while node < 7:
                node = 2 * node + (1 if row[columns[tree, node]] < thresholds[tree, node] else 2)
            leaves.append(node - 7)
        assert indices.tolist() == leaves
        weights = network.trees.leaf_weights[range(4), leaves].softmax(0)
        torch.testing.assert_close(output, weights @ network.trees.leaf_values[0, range(4), leaves])


def test_only_crossing_a_threshold_changes_the_output():
    network, x = GRANDE(n_estimators=8, d_in=4).eval(), 1 + torch.rand(5, 4)
    assert torch.equal(network(x), network(x + 3))
    assert not torch.equal(network(x), network(-x))


def test_a_single_split_moves_to_the_right_column_and_threshold():
    network = GRANDE(task_type="regression", depth=1, n_estimators=1, d_in=30, dropout=0.9)
    x = torch.randn(512, 30)
    assert network.trees.export()[0] != 17
    # Leaves the other way round would push the right column away, in a tree with no company.
    network.trees.leaf_values.data = torch.tensor([[[-0.5, 0.5]]])
    trainer = trainer_for(network, x, (x[:, 17] > 0.5) * 2.0 - 1, epochs=20)
    trainer.fit(lambda stopping, loss: stopping.record(loss))
    column, threshold = network.trees.export()
    assert column == 17
    assert threshold.item() == pytest.approx(0.5, abs=0.1)


def test_tree_weights_sum_to_one_under_dropout_even_if_no_tree_survives():
    network = GRANDE(task_type="regression", n_estimators=2, dropout=0.7, d_in=3)
    x = torch.randn(50, 3)
    assert not torch.equal(network(x), network(x))
    torch.testing.assert_close(network(x, torch.zeros(50, 2)), network.eval()(x))
    torch.nn.init.constant_(network.trees.leaf_values, 2.5)
    torch.testing.assert_close(network.train()(x), torch.full((50,), 2.5))


def test_the_width_comes_from_the_first_call_or_from_a_state_dict():
    first, x = GRANDE(16, "classification", 3, 8, 0.0), torch.randn(37, 30)
    optimizer = torch.optim.SGD(first.parameters(), lr=1)
    assert first.get_representation(x).shape == (37, 8, 8)
    before = first.trees.thresholds.clone()
    first(x).square().sum().backward()
    optimizer.step()
    assert not torch.equal(first.trees.thresholds, before)
    for d_in in (None, 30):
        other = GRANDE(16, "classification", 3, 8, 0.0, d_in=d_in)
        other.load_state_dict(first.state_dict())
        assert torch.equal(other(x), first(x))
    with pytest.raises(ValueError, match="30 columns, not 29"):
        first(x[:, 1:])


@pytest.mark.parametrize(
    ("d_in", "selected", "n"), [(4, 0.8, 4), (11, 0.5, 10), (30, 0.8, 24), (200, 1, 50), (30, 3, 3)]
)
def test_each_tree_draws_its_own_distinct_columns(d_in, selected, n):
    subsets = GRANDE(n_estimators=6, d_in=d_in, selected_variables=selected).trees.subsets.tolist()
    assert [len(set(subset)) for subset in subsets] == [n] * 6
    assert n == d_in or len(set(map(frozenset, subsets))) > 1


def test_bags_are_fixed_shares_and_a_tree_learns_only_from_its_own():
    network = GRANDE(task_type="regression", n_estimators=40, d_in=3, data_subset_fraction=0.7)
    bags = network.bags(torch.arange(3000)).float()
    assert (bags.mean(0) - 0.7).abs().max() < 0.05
    assert (bags.T @ bags / 3000).median() == pytest.approx(0.7**2, abs=0.01)
    row = Batch(torch.randn(1, 3), torch.empty(1, 0), torch.ones(1), torch.tensor([123]))
    network.training_loss(row).backward()
    assert torch.equal(network.trees.leaf_values.grad[0].any(1), bags[123].bool())


def test_the_weightings_of_the_loss_by_hand():
    logits, y = torch.tensor([[0, math.log(3)]] * 3), torch.tensor([1, 1, 0])
    right, wrong = -math.log(0.75), -math.log(0.25)
    balanced = Loss(class_weights=True, focal=False, temperature=0)
    balanced.count_classes(y, 2)
    assert balanced(logits, y) == pytest.approx((right + wrong) / 2)
    focal = Loss(class_weights=False, focal=True, temperature=0)
    assert focal(logits, y) == pytest.approx((2 * right * 0.25**2 + wrong * 0.75**2) / 3)
    tempered = Loss(class_weights=False, focal=False, temperature=1)
    expected = (2 * right * math.exp(right / 2) + wrong * math.exp(1 / 2)) / 3
    assert tempered(logits, y) == pytest.approx(expected)


@pytest.mark.parametrize(("step", "share"), [(0, 1), (5, 0.5), (10, 1), (20, 0.5), (30, 1)])
def test_each_kind_of_parameter_has_its_rate_on_a_cosine_with_restarts(step, share):
    network = GRANDE(n_estimators=2, d_in=3, cosine_steps=10, threshold_lr_factor=3)
    trainer = trainer_for(network, torch.randn(4, 3), torch.zeros(4))
    trainer.step = step
    network.before_step(trainer)
    rates = {group["params"][0]: group["lr"] for group in trainer.optimizer.param_groups}
    assert rates[network.trees.thresholds] == pytest.approx(0.06 * share)
    assert rates[network.trees.leaf_weights] == pytest.approx(0.01 * share)


@pytest.mark.parametrize(
    "wrong",
    [
        {"task_type": "ranking"},
        {"depth": 40},
        {"selected_variables": 0},
        {"selected_variables": 2.5},
        {"data_subset_fraction": 1.5},
        {"value_lr_factor": -1},
        {"focal_loss": "maybe"},
    ],
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        GRANDE(**wrong)


def test_a_step_stays_on_its_device():
    settings = {"dropout": 0.1, "data_subset_fraction": 0.8, "class_weights": True}
    network = GRANDE(n_estimators=4, d_in=3, **settings).to("meta")
    index = torch.arange(5, device="meta")
    rows = Batch(torch.empty(5, 3, device="meta"), index[:, None][:, :0], index, index)
    network.setup(rows, None)
    network.training_loss(rows).backward()
    assert all(p.grad.is_meta for p in network.parameters())
