import pytest
import torch

from by_hand import (
    CATEGORIES,
    COLUMNS,
    assert_same_function,
    heads_side_by_side,
    look_up,
    random_inputs,
    scrambled,
    size_of,
)
from tabbench.models.autoint import AutoInt
from tabbench.models.ftt import Tokenizer


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("n_heads", [1, 8])
def test_the_published_example_has_its_size(n_heads):
    assert size_of(AutoInt(8, CATEGORIES, 64, 3, n_heads, 0.2, 0.0, 5)) == 55_301


@pytest.mark.parametrize(("n_num", "categories"), COLUMNS)
def test_equals_the_plain_formula(n_num, categories):
    network = scrambled(AutoInt(n_num, categories, 8, 2, 2, 0.0, 0.0, 3))
    x_num, x_cat = random_inputs(6, n_num, categories)
    tokens = [x_num[:, [j]] * network.tokenizer.weight[j] for j in range(n_num)]
    tokens += look_up(network.tokenizer.embeddings, x_cat, categories) if categories else []
    z = torch.stack(tokens, dim=1)
    for layer in network.layers:
        maps = layer.attention.W_q, layer.attention.W_k, layer.attention.W_v
        attended = heads_side_by_side(*(f(z) for f in maps), n_heads=2)
        z = layer.norm(z @ layer.skip.weight.T + attended).relu()
    assert_same_function(network, network(x_num, x_cat), network.head(z.flatten(1)))


def test_weight_decay_reaches_only_the_matrices_after_the_tokenizer():
    network = AutoInt(2, [3], 8, 1, 2, 0.0, 0.0, 1)
    spared = set(network.undecayed())
    decayed = [name for name, p in network.named_parameters() if p not in spared]
    assert [name.split(".")[-2] for name in decayed] == ["W_q", "W_k", "W_v", "skip", "head"]


@pytest.mark.parametrize("bias", [False, True])
def test_the_tokenizers_shortcut_needs_no_cls_token(bias):
    tokenizer, f = Tokenizer(2, CATEGORIES, 4, bias, cls=False).double(), torch.nn.Linear(4, 4)
    inputs = random_inputs(6, 2, CATEGORIES)
    (projected,) = tokenizer.projected(*inputs, [f.double()])
    torch.testing.assert_close(projected, f(tokenizer(*inputs)))
