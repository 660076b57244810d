import pytest
import torch
from torch.nn import functional as F

from by_hand import (
    CATEGORIES,
    COLUMNS,
    assert_same_function,
    gated,
    heads_side_by_side,
    random_inputs,
    scrambled,
    size_of,
)
from tabbench.models.layers import attention as attention_module
from tabbench.models.t2gformer import Graph, T2GFormer
from tabbench.stats.metrics import METRICS
from tabbench.training.batch import Batch
from tabbench.training.context import Context
from tabbench.training.loop import Trainer
from tabbench.training.network import Recipe


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def t2gformer(n_num=8, categories=CATEGORIES, d_token=8, n_heads=2, dropout=0.0, **changes):
    shape = d_token, 3, n_heads, 4 / 3
    return T2GFormer(n_num, categories, *shape, dropout, 0.0, 0.0, "reglu", True, 5, **changes)


def plain_forward(network, x_num, x_cat, nsi=True):
    z = network.tokenizer(x_num, x_cat)
    tokens = range(z.shape[1])
    allowed = torch.tensor([[j > 0 and (i != j or not nsi) for j in tokens] for i in tokens])
    for layer in network.layers:
        attention, x = layer.attention, layer.around_attention.before(z)
        readers, sources = attention.graph.ends[0], attention.graph.ends[-1]
        cosines = F.cosine_similarity(readers[:, :, None], sources[:, None], dim=-1)
        p = (cosines + attention.graph.bias).sigmoid() * allowed
        edges = p + ((p > 0.5).double() - p).detach()
        q, k, v = attention.W_q(x) @ attention.relation.diag(), attention.W_k(x), attention.W_v(x)
        z = z + attention.W_out(heads_side_by_side(q, k, v, 2, -10_000 * (1 - edges)))
        z = z + gated(layer.ffn, layer.around_ffn.before(z), F.relu)
    return network.head(network.last_norm(z[:, 0]).relu())


def test_the_published_example_has_its_size():
    assert size_of(t2gformer(d_token=192, n_heads=8)) == 793_736


@pytest.mark.parametrize("changes", [{}, {"sym_weight": False, "sym_topology": True, "nsi": False}])
@pytest.mark.parametrize("n_rows", [2, 20])  # the second takes the tokenizer's shortcut
@pytest.mark.parametrize(("n_num", "categories"), COLUMNS)
def test_equals_the_plain_formula(n_num, categories, n_rows, changes):
    network = scrambled(t2gformer(n_num, categories, **changes))
    inputs = random_inputs(n_rows, n_num, categories)
    expected = plain_forward(network, *inputs, changes.get("nsi", True))
    with torch.no_grad():  # on many columns, through the fused kernel
        torch.testing.assert_close(network(*inputs), expected)
    assert_same_function(network, network(*inputs), expected)


def test_attention_that_is_computed_twice_in_small_blocks_still_teaches_the_graph(monkeypatch):
    monkeypatch.setattr(attention_module, "_SCORES_AT_ONCE", 1)
    monkeypatch.setattr(attention_module, "_SCORES_KEPT", 1)
    network, inputs = scrambled(t2gformer(40, None, dropout=1e-12)), random_inputs(3, 40, None)
    assert_same_function(network, network(*inputs), plain_forward(network, *inputs))


def test_a_graph_is_binary_and_its_bias_adds_or_removes_every_allowed_edge():
    graph = Graph(8, 12, symmetric=False, self_loops=False)
    assert graph().unique().tolist() == [0, 1]
    assert 0.4 < graph().sum() / (8 * 11 * 11) < 0.6
    graph.bias.data.fill_(2)
    assert graph()[0].tolist() == [[j not in (0, i) for j in range(12)] for i in range(12)]
    graph.bias.data.fill_(-2)
    assert not graph().any()


def test_a_token_without_edges_reads_all_tokens_at_full_precision():
    attention, x = t2gformer().layers[0].attention, torch.randn(3, 12, 8)
    attention.graph.bias.data.fill_(-2)
    u = attention.W_q(x)
    expected = attention.W_out(heads_side_by_side(u, u, attention.W_v(x), 2))
    torch.testing.assert_close(attention(x, x), expected, rtol=0, atol=1e-6)


def test_the_graphs_learn_at_their_own_rate_until_they_are_frozen():
    network = t2gformer(col_lr=0.05, freeze_graph_after=1).double()
    rows = Batch(*random_inputs(16, 8, CATEGORIES), torch.randint(5, (16,)), torch.arange(16))
    trainer = Trainer(network, rows, Recipe(0.001, 0, 16, 2, None), Context(METRICS["log_loss"]))
    watched = network.graphs[0].ends, network.graphs[0].bias, network.head.weight

    def largest_moves():
        before = [parameter.clone() for parameter in watched]
        network.run_epoch(trainer)
        trainer.epoch += 1
        return [(new - old).abs().max().item() for new, old in zip(watched, before, strict=True)]

    assert largest_moves() == pytest.approx([0.05, 0.001, 0.001], rel=1e-3)  # Adam's first step
    assert [move > 0 for move in largest_moves()] == [False, False, True]
