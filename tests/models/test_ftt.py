import pytest
import torch
from torch import nn

from by_hand import scrambled
from tabbench.models.ftt import MultiheadAttention, Tokenizer, Transformer


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def transformer(d_numerical=8, categories=(5, 10, 3), **changes):
    settings = {
        "d_token": 64,
        "n_layers": 3,
        "n_heads": 8,
        "d_ffn_factor": 2,
        "attention_dropout": 0.0,
        "ffn_dropout": 0.0,
        "residual_dropout": 0.0,
        "activation": "reglu",
        "prenormalization": True,
        "d_out": 5,
    }
    return Transformer(d_numerical, categories, **settings | changes)


def plain_attention(attention, x_q, x_kv, key_compression=None, value_compression=None):
    q, k, v = attention.W_q(x_q), attention.W_k(x_kv), attention.W_v(x_kv)
    if key_compression is not None:
        k, v = key_compression(k.mT).mT, value_compression(v.mT).mT
    heads = zip(*(x.chunk(attention.n_heads, dim=-1) for x in (q, k, v)), strict=True)
    joined = torch.cat([(q @ k.mT / q.shape[-1] ** 0.5).softmax(-1) @ v for q, k, v in heads], -1)
    return joined if attention.W_out is None else attention.W_out(joined)


def plain_forward(network, x_num, x_cat):
    """Every token through every layer, with no shortcut."""
    z = network.tokenizer(x_num, x_cat)
    for layer in network.layers:
        x = layer.around_attention.before(z)
        attended = plain_attention(layer.attention, x, x, *layer.compressions)
        z = layer.around_attention.after(z + attended)
        z = layer.around_ffn.after(z + layer.ffn(layer.around_ffn.before(z)))
    return network.head(network.last_norm(z[:, 0]).relu())


def test_the_published_example_has_its_size():
    network = transformer()
    assert network.tokenizer.n_tokens == 12
    assert sum(parameter.numel() for parameter in network.parameters()) == 128_133


def test_a_column_changes_its_own_token_alone():
    tokenizer = Tokenizer(2, [3, 3], 8, bias=True)
    x_num = torch.tensor([[1.0, 2], [1, 5], [1, 2]])
    tokens = tokenizer(x_num, torch.tensor([[0, 1], [0, 1], [2, 1]]))
    assert (tokens[1:] != tokens[0]).any(dim=-1).nonzero().tolist() == [[0, 2], [1, 3]]


def test_the_order_of_columns_means_nothing():
    network, x, order = transformer(8, None).eval(), torch.randn(4, 8), torch.randperm(8)
    before = network(x)
    for parameter in (network.tokenizer.weight, network.tokenizer.bias):
        parameter.data = parameter.data[order]
    torch.testing.assert_close(network(x[:, order]), before)


@pytest.mark.parametrize(("n_queries", "n_tokens"), [(1, 6), (6, 6), (40, 40)])
def test_attention_equals_pytorchs(n_queries, n_tokens):
    ours = scrambled(MultiheadAttention(16, 4, 0.0))
    theirs = nn.MultiheadAttention(16, 4, batch_first=True).double()
    theirs.in_proj_weight.data = torch.cat([ours.W_q.weight, ours.W_k.weight, ours.W_v.weight])
    theirs.in_proj_bias.data = torch.cat([ours.W_q.bias, ours.W_k.bias, ours.W_v.bias])
    theirs.out_proj.load_state_dict(ours.W_out.state_dict())
    tokens = torch.randn(3, n_tokens, 16).double()
    queries = tokens[:, :n_queries]
    expected, _ = theirs(queries, tokens, tokens)
    torch.testing.assert_close(ours(queries, tokens), expected)
    identity = nn.Linear(n_tokens, n_tokens, bias=False).double()
    nn.init.eye_(identity.weight)
    torch.testing.assert_close(ours(queries, tokens, identity, identity), expected)


@pytest.mark.parametrize("causal", [False, True])
def test_attention_in_blocks_has_the_fused_kernels_values_and_gradients(causal):
    attention = MultiheadAttention(16, 4, 1e-12, causal=causal).double()
    inputs = [torch.randn(7, 150, 16, dtype=torch.float64, requires_grad=True) for _ in range(3)]
    outputs = [attention.train(mode).attend(*inputs) for mode in (True, False)]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(x.square().sum(), inputs) for x in outputs))


@pytest.mark.parametrize("columns", [(8, (5, 10, 3)), (4, None), (0, (5, 10, 3)), (2, (900, 3))])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"attention_dropout": 1e-12},  # the path taken under dropout, with nothing dropped
        {"n_layers": 1},
        {"n_heads": 1},
        {"token_bias": False},
        {"prenormalization": False},
        {"kv_compression": 0.5, "kv_compression_sharing": "headwise"},
        {"kv_compression": 0.01, "kv_compression_sharing": "layerwise"},
    ],
)
def test_the_fast_paths_equal_the_plain_formula(columns, changes):
    network = scrambled(transformer(*columns, d_token=16, **changes))
    n_num, categories = columns
    x_num = torch.randn(40, n_num).double() if n_num else None
    x_cat = torch.stack([torch.randint(c, (40,)) for c in categories], 1) if categories else None
    fast, plain = network(x_num, x_cat), plain_forward(network, x_num, x_cat)
    torch.testing.assert_close(fast, plain)
    parameters = list(network.parameters())
    torch.testing.assert_close(
        *(
            torch.autograd.grad(output.square().sum(), parameters, materialize_grads=True)
            for output in (fast, plain)
        )
    )


def test_weight_decay_spares_the_tokenizer_norms_and_biases():
    network = transformer()
    decayed = set(network.parameters()) - set(network.undecayed())
    assert decayed == {m.weight for m in network.modules() if isinstance(m, nn.Linear)}
