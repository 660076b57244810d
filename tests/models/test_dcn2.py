import pytest
import torch

from by_hand import (
    CATEGORIES,
    COLUMNS,
    assert_same_function,
    look_up,
    random_inputs,
    scrambled,
    size_of,
)
from tabbench.models.dcn2 import DCNv2


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_the_published_example_has_its_size():
    assert size_of(DCNv2(8, 5, 512, 2, 3, 0.1, 0.1, categories=CATEGORIES)) == 1_422_469


@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize(("n_num", "categories"), COLUMNS[:3])
def test_equals_the_plain_formula(n_num, categories, stacked):
    network = scrambled(DCNv2(n_num, 3, 8, 2, 3, 0.0, 0.0, stacked, categories, 4))
    x_num, x_cat = random_inputs(6, n_num, categories)
    parts = [x_num] if n_num else []
    parts += look_up(network.embeddings, x_cat, categories) if categories else []
    c = u = network.first(torch.cat(parts, dim=1))
    for layer in network.cross_layers:
        c = c + u * (c @ layer.weight.T + layer.bias)
    h = c if stacked else u
    for layer in network.hidden_layers:
        h = layer(h).relu()
    expected = network.head(h if stacked else torch.cat([c, h], dim=1))
    assert_same_function(network, network(x_num, x_cat), expected)


@pytest.mark.parametrize(("weight", "dropout", "expected"), [(1, 0.0, 18), (0, 0.5, 2)])
def test_crosses_multiply_by_the_start_and_dropout_spares_the_skip(weight, dropout, expected):
    network = DCNv2(1, 1, 1, 1, 2, 0.0, dropout)
    for layer in network.cross_layers:
        torch.nn.init.constant_(layer.weight, weight)
        torch.nn.init.zeros_(layer.bias)
    assert network.cross(torch.full((20, 1), 2.0)).unique().tolist() == [expected]
