import math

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
from tabbench.errors import TooLargeError
from tabbench.models.saint import SAINT, RowBlock
from tabbench.training.batch import Batch
from tabbench.training.loop import predict
from tabbench.training.network import Recipe


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def saint(n_num=4, categories=CATEGORIES, kind="colrow"):
    return scrambled(SAINT(n_num, categories, 3, 4, 2, 2, 0.0, kind))


def random_rows(n_rows):
    return Batch(*random_inputs(n_rows, 4, CATEGORIES), torch.zeros(n_rows), torch.arange(n_rows))


def with_context(network, train, batch_size):
    network.setup(train, Recipe(0.1, 0, batch_size, 1, None))
    return network.eval()


def plain_forward(network, x_num, x_cat, categories=CATEGORIES, row_offsets=None):
    tokens = look_up(network.tokens.categorical, x_cat, categories) if categories else []
    for j, column in enumerate([] if x_num is None else x_num.T):
        first, _, second = network.tokens.numerical
        hidden = (column[:, None] * first.weight[j] + first.bias[j]).relu()
        tokens.append(hidden @ second.weight[j] + second.bias[j])
    z = torch.stack([network.tokens.cls.expand_as(tokens[0]), *tokens], dim=1)
    shape = z.shape
    for block in network.blocks:
        by_row = isinstance(block, RowBlock)
        z = block.attention_norm(z.flatten(1) if by_row else z)
        z = block.ffn_norm(z + self_attention(block.attention, z, row_offsets if by_row else None))
        z = (z + gated(block.ffn, z, F.gelu)).reshape(shape)
    return relu_mlp(network.head, z[:, 0])


def test_the_published_example_has_its_size():
    network = SAINT(8, CATEGORIES, 5, heads=8)
    assert (size_of(network), size_of(network.blocks[1])) == (2_656_469, 2_561_280)


@pytest.mark.parametrize(
    ("n_rows", "kind"), [(1, "colrow"), (40, "colrow"), (6, "col"), (6, "row")]
)
@pytest.mark.parametrize(("n_num", "categories"), COLUMNS[:4])
def test_training_equals_the_plain_formula(n_num, categories, n_rows, kind):
    network, inputs = saint(n_num, categories, kind), random_inputs(n_rows, n_num, categories)
    assert_same_function(network, network(*inputs), plain_forward(network, *inputs, categories))


@pytest.mark.parametrize(("kind", "spreads"), [("colrow", True), ("row", True), ("col", False)])
def test_in_training_only_row_blocks_let_one_row_change_another(kind, spreads):
    network, (x_num, x_cat) = saint(kind=kind), random_inputs(6, 4, CATEGORIES)
    before = network(x_num, x_cat)
    x_num[0] += 3
    assert torch.allclose(network(x_num, x_cat)[1:], before[1:]) != spreads


@pytest.mark.parametrize("batch_size", [1, 2, 8])
@pytest.mark.parametrize("kind", ["colrow", "row"])
def test_a_new_row_reads_itself_and_a_context_that_reads_only_itself(kind, batch_size):
    network, new = with_context(saint(kind=kind), random_rows(20), batch_size), random_rows(5)
    n_context = batch_size - 1
    barred = torch.full((n_context + 5,) * 2, -math.inf).fill_diagonal_(0)
    barred[:, :n_context] = 0
    x_num = torch.cat([network.context_num, new.x_num])
    x_cat = torch.cat([network.context_cat, new.x_cat])
    expected = plain_forward(network, x_num, x_cat, row_offsets=[barred] * 2)[n_context:]
    torch.testing.assert_close(network(*new.inputs), expected)
    for network.eval_batch_size in (1, 2, 5):
        torch.testing.assert_close(predict(network, new), expected.softmax(dim=-1))


def test_the_context_is_distinct_training_rows_and_kept_only_if_it_is_read():
    train = random_rows(20)
    context = with_context(saint(), train, 8).context_num
    assert (context[:, None] == train.x_num).all(dim=-1).any(dim=0).sum() == len(context) == 7
    assert not len(with_context(saint(kind="col"), train, 8).context_num)


def test_too_many_weights_are_refused_before_they_are_made():
    with pytest.raises(TooLargeError, match="GB more"):
        SAINT(50_000, None, 2)


@pytest.mark.parametrize(("n_columns", "dim"), [(32, 16), (33, 8)])
def test_auto_narrows_the_tokens_of_a_wide_table(n_columns, dim):
    assert SAINT(n_columns, None, 2, "auto", attentiontype="col").tokens.cls.shape == (1, dim)
