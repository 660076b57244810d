"""Multi-head attention over the tokens of a row."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from tabbench.models.layers.checks import choose, require_positive
from tabbench.models.layers.dropout import Dropout
from tabbench.models.layers.narrow import narrow_bmm, narrow_softmax

_MANY_TOKENS = 32
_SCORES_AT_ONCE = 2**19  # a block of this size fits a CPU's cache
_SCORES_KEPT = 2**25  # with more, the backward pass recomputes them, with the same dropout


class Attention(nn.Module):
    """Attention through the given maps. With `causal`, a token reads itself and earlier ones."""

    def __init__(
        self,
        maps: Sequence[nn.Linear],
        W_out: nn.Linear | None,
        n_heads: int,
        dropout: float,
        causal: bool = False,
    ) -> None:
        super().__init__()
        self.n_heads = n_heads
        self.causal = causal
        self.dropout = Dropout(dropout)
        self.W_q, self.W_k, self.W_v = maps
        self.W_out = W_out

    def forward(
        self,
        x_q: Tensor,
        x_kv: Tensor,
        key_compression: nn.Linear | None = None,
        value_compression: nn.Linear | None = None,
    ) -> Tensor:
        """Attend from (B, queries, d) to (B, T, d), giving (B, queries, d)."""
        if (key_compression is None) != (value_compression is None):
            raise ValueError("Give both key_compression and value_compression, or neither.")
        if x_q.shape[1] == 1 and key_compression is None and not self.causal:
            return self._mix(self._attend_from_one_query(x_q, x_kv))
        keys = _project(x_kv, self.W_k, key_compression)
        values = _project(x_kv, self.W_v, value_compression)
        return self.attend(self.W_q(x_q), keys, values)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Attend with queries, keys and values that the caller has already projected."""
        return self._attend(queries, keys, values, None)

    def _attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, offsets: Tensor | None
    ) -> Tensor:
        """Attend, adding `offsets` (heads, queries, T) to the scores in place of a causal mask."""
        q, k, v = map(self._by_head, (queries, keys, values))
        p = self.dropout.p if self.training else 0.0
        # The fused CPU kernel is slow on a few tokens, and has no dropout.
        if q.is_cpu and k.shape[2] < _MANY_TOKENS and not torch.jit.is_tracing():
            heads = self._attend_at_once(q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1), offsets)
        elif q.is_cpu and (p or (offsets is not None and offsets.requires_grad)):
            heads = self._attend_in_blocks(
                q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1), offsets
            )
        else:
            mask = None if offsets is None else offsets[None]
            heads = F.scaled_dot_product_attention(q, k, v, mask, p, is_causal=self.causal)
        return self._mix(heads.view(q.shape).transpose(1, 2).flatten(2))

    def _by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.n_heads, -1)).transpose(-3, -2)

    def _attend_at_once(self, q: Tensor, k: Tensor, v: Tensor, offsets: Tensor | None) -> Tensor:
        n_rows = len(q) // self.n_heads
        added = self._barred(q, k) if offsets is None else offsets.repeat(n_rows, 1, 1)
        scores = torch.baddbmm(added, q, k.transpose(-2, -1), alpha=q.shape[-1] ** -0.5)
        return torch.bmm(self.dropout(narrow_softmax(scores)), v)

    def _attend_in_blocks(self, q: Tensor, k: Tensor, v: Tensor, offsets: Tensor | None) -> Tensor:
        added = self._barred(q, k)[None] if offsets is None else offsets

        def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            scores = narrow_bmm(queries, keys)
            if self.causal or offsets is not None:
                scores = (scores.unflatten(0, (-1, len(added))) + added).flatten(0, 1)
            return narrow_bmm(self.dropout(scores.softmax(dim=-1)), values)

        size = len(added) * max(1, _SCORES_AT_ONCE // added.numel())
        blocks = (x.split(size) for x in (q * q.shape[-1] ** -0.5, k.transpose(-2, -1), v))
        if len(q) * added[0].numel() <= _SCORES_KEPT:
            return torch.cat(list(map(attend, *blocks)))
        return torch.cat(list(map(partial(checkpoint, attend, use_reentrant=False), *blocks)))

    def _barred(self, q: Tensor, k: Tensor) -> Tensor:
        return q.new_full((q.shape[1], k.shape[1]), -math.inf if self.causal else 0).triu(1)

    def _mix(self, heads: Tensor) -> Tensor:
        return heads if self.W_out is None else self.W_out(heads)

    def _attend_from_one_query(self, x_q: Tensor, tokens: Tensor) -> Tensor:
        """Attend from a single query, without projecting every token.

        The query goes through the key map, and the pooled tokens through the value map. The key
        bias shifts all scores alike, so it drops out.
        """
        by_head = (self.n_heads, -1)
        query = self.W_q(x_q[:, 0]).unflatten(-1, by_head)
        query = query * query.shape[-1] ** -0.5
        probe = torch.einsum("bhe,hed->bhd", query, self.W_k.weight.unflatten(0, by_head))
        weights = self.dropout(narrow_softmax(probe @ tokens.transpose(-2, -1)))
        heads = torch.einsum(
            "bhd,hed->bhe", weights @ tokens, self.W_v.weight.unflatten(0, by_head)
        )
        if self.W_v.bias is not None:  # under dropout the weights do not sum to 1
            heads = heads + weights.sum(dim=-1, keepdim=True) * self.W_v.bias.view(by_head)
        return heads.flatten(1)[:, None]


class MultiheadAttention(Attention):
    """The FT-Transformer's attention, whose heads share the width `d`. One head has no `W_out`."""

    def __init__(
        self,
        d: int,
        n_heads: int,
        dropout: float,
        bias: bool | str = True,
        initialization: str = "kaiming",
        *,
        causal: bool = False,
    ) -> None:
        if isinstance(bias, str):  # TALENT's class takes the initialisation in this position
            initialization = bias
        require_positive(n_heads=n_heads)
        if d % n_heads:
            raise ValueError(f"The token width {d} must be a multiple of n_heads={n_heads}.")
        maps = [nn.Linear(d, d, bool(bias)) for _ in range(3)]
        W_out = nn.Linear(d, d, bool(bias)) if n_heads > 1 else None
        super().__init__(maps, W_out, n_heads, dropout, causal)
        if choose("initialization", initialization, {"kaiming": False, "xavier": True}):
            for layer in maps[: 3 if n_heads > 1 else 2]:
                nn.init.xavier_uniform_(layer.weight, gain=math.sqrt(0.5))
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)


class SizedAttention(Attention):
    """Attention with heads of size `d_head`, whatever `d` is. Only `W_out` has a bias."""

    def __init__(self, d: int, n_heads: int, d_head: int, dropout: float = 0.0) -> None:
        maps = [nn.Linear(d, n_heads * d_head, bias=False) for _ in range(3)]
        super().__init__(maps, nn.Linear(n_heads * d_head, d), n_heads, dropout)


def _project(tokens: Tensor, projection: nn.Linear, compression: nn.Linear | None) -> Tensor:
    """compression(projection(tokens)), compressing first so that fewer tokens are projected."""
    if compression is None:
        return projection(tokens)
    projected = F.linear(compression.weight @ tokens, projection.weight)
    if projection.bias is None:
        return projected
    return projected + compression.weight.sum(dim=1, keepdim=True) * projection.bias
