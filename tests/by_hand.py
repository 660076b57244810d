"""Layers written out slowly and plainly, to check the networks against."""

import torch

CATEGORIES = (5, 10, 3)
COLUMNS = [(4, CATEGORIES), (3, None), (0, CATEGORIES), (1, None), (0, (4,)), (33, (4,))]


def scrambled(module):
    """In double precision, with no bias left at zero and no gain at one."""
    for parameter in module.double().parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return module


def size_of(module):
    return sum(parameter.numel() for parameter in module.parameters())


def random_inputs(n_rows, n_num, categories):
    codes = [torch.randint(size, (n_rows,)) for size in categories or ()]
    x_num = torch.randn(n_rows, n_num).double() if n_num else None
    return x_num, torch.stack(codes, dim=1) if codes else None


def look_up(embeddings, x_cat, categories):
    """A list with each column's (B, d) vectors."""
    tables = embeddings.weight.split(list(categories))
    return [table[codes] for table, codes in zip(tables, x_cat.T, strict=True)]


def heads_side_by_side(q, k, v, n_heads, offsets=None):
    heads = []
    for h, (q_h, k_h, v_h) in enumerate(
        zip(*(x.chunk(n_heads, -1) for x in (q, k, v)), strict=True)
    ):
        scores = q_h @ k_h.mT / q_h.shape[-1] ** 0.5
        heads.append((scores if offsets is None else scores + offsets[h]).softmax(-1) @ v_h)
    return torch.cat(heads, dim=-1)


def self_attention(attention, x, offsets=None):
    q, k, v = attention.W_q(x), attention.W_k(x), attention.W_v(x)
    return attention.W_out(heads_side_by_side(q, k, v, attention.n_heads, offsets))


def gated(ffn, x, activation):
    values, gates = ffn.expand(x).chunk(2, dim=-1)
    return ffn.contract(values * activation(gates))


def relu_mlp(mlp, x):
    for layer in mlp.layers:
        x = layer(x).relu()
    return mlp.head(x)


def assert_same_function(network, ours, expected):
    """Equal values, and equal gradients for every parameter."""
    torch.testing.assert_close(ours, expected)
    parameters = list(network.parameters())
    gradients = [
        torch.autograd.grad(output.square().sum(), parameters, materialize_grads=True)
        for output in (ours, expected)
    ]
    torch.testing.assert_close(*gradients)
