import pytest
import torch
from torch.nn import functional as F

from by_hand import (
    CATEGORIES,
    COLUMNS,
    assert_same_function,
    gated,
    look_up,
    random_inputs,
    relu_mlp,
    scrambled,
    self_attention,
    size_of,
)
from tabbench.models.tabtransformer import TabTransformer


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_the_published_example_has_its_size():
    network = TabTransformer(8, CATEGORIES, 5)
    assert (size_of(network), size_of(network.layers[0])) == (306_697, 29_120)


@pytest.mark.parametrize(("n_num", "categories"), COLUMNS)
def test_equals_the_plain_formula(n_num, categories):
    network = scrambled(TabTransformer(n_num, categories, 3, dim=8, depth=2, heads=3))
    x_num, x_cat = random_inputs(6, n_num, categories)
    parts = [x_num] if n_num else []
    if categories:
        values = torch.stack(look_up(network.embeddings.values, x_cat, categories), dim=1)
        z = torch.cat([values, network.embeddings.columns.repeat(6, 1, 1)], dim=-1)
        for layer in network.layers:
            z = z + self_attention(layer.attention, layer.around_attention.before(z))
            z = z + gated(layer.ffn, layer.around_ffn.before(z), F.gelu)
        parts.insert(0, z.flatten(1))
    expected = relu_mlp(network.head, torch.cat(parts, dim=1))
    assert_same_function(network, network(x_num, x_cat), expected)


@pytest.mark.parametrize(
    ("n_num", "widths"), [(1, [128, 64]), (50, [200, 100]), (600, [2048, 1024])]
)
def test_without_categories_it_is_an_mlp_of_bounded_width(n_num, widths):
    network = TabTransformer(n_num, None, 1)
    assert size_of(network) == size_of(network.head)
    assert [layer.out_features for layer in network.head.layers] == widths
    assert network(torch.randn(7, n_num)).shape == (7,)


@pytest.mark.parametrize("normalize", [False, True])
def test_only_talents_norm_erases_a_rows_mean_and_spread(normalize):
    network, x = TabTransformer(8, None, 2, normalize_numerical=normalize), torch.randn(5, 8)
    assert torch.allclose(network(x), network(3 * x + 2), atol=1e-4) == normalize
