import math

import pytest
import torch
from torch.testing import assert_close

from tabbench.errors import InputError
from tabbench.models.layers.bins import compute_bins
from tabbench.models.layers.embeddings import (
    NumericEmbeddings,
    PiecewiseLinearEmbeddings,
    PLREmbeddings,
)

UNEVEN_BINS = [torch.tensor(edges) for edges in ([0.0, 1, 3, 4], [-1.0, 2], [-2.0, 0, 0.5])]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def randomised(module):
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter)
    return module


def assert_same_function(module, fast, plain):
    assert_close(fast, plain, atol=1e-5, rtol=1e-5)
    direction, parameters = torch.randn_like(plain) / len(plain), list(module.parameters())
    gradients = [torch.autograd.grad(output, parameters, direction) for output in (fast, plain)]
    assert_close(*gradients, atol=1e-5, rtol=1e-5)


def test_piecewise_linear_encoding_extrapolates_at_both_ends():
    module = PiecewiseLinearEmbeddings(UNEVEN_BINS[:1], 3, version="A")
    module.weight.data, module.bias.data = torch.eye(3)[None], torch.zeros(1, 3)
    encoded = module(torch.tensor([[-1.0], [2], [6]]))[:, 0]
    assert encoded.tolist() == [[-1, 0, 0], [1, 0.5, 0], [1, 1, 3]]


@pytest.mark.parametrize(("version", "activation"), [("A", True), ("A", False), ("B", False)])
def test_the_lookup_equals_a_layer_over_the_dense_encoding(version, activation):
    module = randomised(PiecewiseLinearEmbeddings(UNEVEN_BINS, 5, activation, version))
    x = torch.cat([3 * torch.randn(50, 3), torch.tensor([[1.0, -1, 0.5], [4, 2, 0]])])
    columns = []
    for j, edges in enumerate(UNEVEN_BINS):
        low, high = torch.zeros(len(edges) - 1), torch.ones(len(edges) - 1)
        low[0], high[-1] = -math.inf, math.inf
        encoding = ((x[:, [j]] - edges[:-1]) / edges.diff()).clamp(low, high)
        column = encoding @ module.weight[j, : len(low)] + module.bias[j]
        columns.append(column + x[:, [j]] * module.slope[j] if version == "B" else column)
    plain = torch.stack(columns, dim=1)
    assert_same_function(module, module(x), plain.relu() if activation else plain)


@pytest.mark.parametrize("n_rows", [7, 3000])
@pytest.mark.parametrize("lite", [True, False])
def test_periodic_embeddings_follow_their_formula(lite, n_rows):
    module = PLREmbeddings(3, 4, 0.5, 5, lite)
    x = torch.randn(n_rows, 3).round(decimals=1)
    v = 2 * math.pi * module.frequencies * x[..., None]
    products = torch.cat([v.cos(), v.sin()], -1)[..., None] * module.linear.weight
    assert_same_function(module, module(x), (products.sum(2) + module.linear.bias[:, 0]).relu())


@pytest.mark.parametrize("periodic", [True, False])
def test_a_column_changes_only_its_own_embedding(periodic):
    module = PLREmbeddings(3, 4, 1, 8) if periodic else PiecewiseLinearEmbeddings(UNEVEN_BINS, 8)
    x = torch.randn(20, 3)
    for moved in torch.eye(3):
        changed = (randomised(module)(x) != module(x + moved)).any(2).any(0)
        assert changed.tolist() == moved.bool().tolist()


def test_one_frequency_gives_its_period_and_is_learnt():
    module, x = PLREmbeddings(2, 6, 1, 8), torch.randn(20, 2)
    module.frequencies.data.fill_(0.25)
    assert_close(module(x + 4), module(x))
    assert not torch.allclose(module(x + 2), module(x))
    module(x).sum().backward()
    assert module.frequencies.grad.all()


@pytest.mark.parametrize(("lite", "count"), [(False, 3 * 4 + 3 * 9 * 5), (True, 3 * 4 + 9 * 5)])
def test_periodic_parameter_count(lite, count):
    assert sum(p.numel() for p in PLREmbeddings(3, 4, 1, 5, lite).parameters()) == count


def test_version_b_is_affine_until_its_first_step():
    module = PiecewiseLinearEmbeddings(UNEVEN_BINS, 4)
    x = torch.linspace(-5, 5, 21)[:, None].expand(-1, 3)
    assert module(x).diff(n=2, dim=0).abs().max() < 1e-5
    module(x).square().mean().backward()
    torch.optim.SGD(module.parameters(), 1).step()
    assert module(x).diff(n=2, dim=0).abs().max() > 1e-3


def test_quantile_bins_drop_repeats_and_take_a_constant_column():
    x = torch.tensor([[0.0, 0, 7], [1, 0, 7], [2, 0, 7], [7, 4, 7]])
    edges = [column.tolist() for column in compute_bins(x, n_bins=4)]
    assert edges == [[0, 0.75, 1.5, 3.25, 7], [0, 1, 4], [7, 8]]


@pytest.mark.parametrize("regression", [True, False])
def test_tree_bins_cut_where_the_target_changes(regression):
    x = torch.arange(10.0)[:, None]
    y = (x[:, 0] > 2).long() + (x[:, 0] > 7)
    (edges,) = compute_bins(x, 8, y, regression, tree_kwargs={})
    assert edges.tolist() == [0, 2.5, 7.5, 9]


def test_edges_come_from_the_training_rows_and_are_saved():
    settings = {"type": "PiecewiseLinearEmbeddings", "n_bins": 4, "d_embedding": 3, "lite": True}
    fitted, loaded = (
        randomised(NumericEmbeddings(3, 2, settings)),
        NumericEmbeddings(3, 2, settings),
    )
    x = torch.tensor([[0.0, 0, 1], [1, 0, 0], [2, 0, 1], [7, 4, 0]])
    fitted.setup(x, torch.zeros(4))
    assert fitted.columns.starts.tolist() == [[0, 0.75, 1.5, 3.25], [0, 1, math.inf, math.inf]]
    loaded.load_state_dict(fitted.state_dict())
    assert loaded(x).equal(fitted(x))
    assert fitted(x).shape == (4, fitted.d_out) == (4, 7)
    assert fitted(x)[:, -1].equal(x[:, -1])


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"type": "Fourier"}, "one of PLREmbeddings"),
        ({"type": "PLREmbeddings", "frequency_scale": 0}, "frequency_scale"),
        ({"type": "PiecewiseLinearEmbeddings", "n_bins": 0}, "n_bins"),
        ({"type": "PiecewiseLinearEmbeddings", "activation": True}, "Version B"),
        ({"type": "PiecewiseLinearEmbeddings", "bins": [[0.0, 0.0]]}, "increasing"),
    ],
)
def test_wrong_settings_are_named(settings, complaint):
    with pytest.raises(ValueError, match=complaint):
        NumericEmbeddings(1, 1, {"d_embedding": 2, **settings})


def test_a_wrong_tree_argument_is_an_input_error():
    settings = {"type": "PiecewiseLinearEmbeddings", "d_embedding": 2, "tree_kwargs": {"leaf": 1}}
    with pytest.raises(InputError, match="leaf"):
        NumericEmbeddings(1, 1, settings).setup(torch.randn(5, 1), torch.randn(5))
