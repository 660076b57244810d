import pytest
import torch
from torch.testing import assert_close

from tabbench.models import mlp
from tabbench.models.mlp_plr import (
    MLP,
    MLP_PLR,
    PiecewiseLinearEmbeddings,
    PLREmbeddings,
    compute_bins,
)
from tabbench.training.batch import Batch

PERIODIC = {
    "type": "PLREmbeddings",
    "n_frequencies": 5,
    "frequency_scale": 0.1,
    "d_embedding": 4,
    "lite": False,
}
PIECEWISE = {"type": "PiecewiseLinearEmbeddings", "n_bins": 4, "d_embedding": 4}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("d_layers", [[], [8, 6]])
@pytest.mark.parametrize(
    ("settings", "kind"), [(PERIODIC, PLREmbeddings), (PIECEWISE, PiecewiseLinearEmbeddings)]
)
def test_embeddings_then_one_hot_columns_enter_the_mlp(settings, kind, d_layers):
    network = MLP(5, 3, 2, d_layers, 0.5, settings).eval()
    x_num, x_cat = torch.randn(7, 3), torch.randint(2, (7, 2))
    assert isinstance(network.embeddings.columns, kind)
    h = torch.cat([network.embeddings.columns(x_num).flatten(1), x_cat], dim=1)
    for layer in network.layers:
        h = layer(h).relu()
    assert_close(network(x_num, x_cat), network.head(h))
    assert_close(network(torch.cat([x_num, x_cat], dim=1)), network.head(h))


def test_without_embeddings_it_is_the_plain_mlp():
    network, plain, x = MLP_PLR(4, 4, 3, [8], 0.0), mlp.MLP(4, 3, [8], 0.0), torch.randn(5, 4)
    network.load_state_dict(plain.state_dict())
    assert_close(network(x), plain(x))


def test_takes_one_row_without_numerical_columns():
    assert MLP_PLR(3, 0, 1, [8], 0.1, PERIODIC)(None, torch.tensor([[0, 1, 0]])).shape == (1,)


def test_bins_come_from_the_training_rows_and_are_saved_with_the_weights():
    x = torch.randn(40, 2).exp()
    network, loaded = (MLP_PLR(2, 2, 1, [8], 0.0, PIECEWISE) for _ in range(2))
    network.setup(Batch(x, x[:, :0], x[:, 0], torch.arange(40)), recipe=None)
    assert_close(network.embeddings.columns.starts, torch.stack(compute_bins(x, 4))[:, :-1])
    loaded.load_state_dict(network.state_dict())
    assert_close(loaded(x), network(x))
