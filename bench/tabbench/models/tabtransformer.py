"""TabTransformer of Huang et al., arXiv:2012.06678.

As in the code that benchmarks use, and unlike in the paper, the layers are prenormalised and
gated, and the head has ReLU and no batch normalisation.
"""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from tabbench.data.encoded import Schema
from tabbench.models.ftt.network import FeedForward, Layer
from tabbench.models.layers.attention import SizedAttention
from tabbench.models.layers.categorical import CategoricalEmbeddings
from tabbench.models.layers.checks import require_flag, require_positive
from tabbench.models.layers.dropout import check_rate
from tabbench.models.layers.residual import Residual
from tabbench.models.mlp import MLP
from tabbench.training.network import Network

_D_HEAD = 16
# The paper's head is 4 and then 2 times as wide as its input. Unbounded, it would have two units
# for one column, and hundreds of millions of weights for a hundred.
_NARROWEST, _WIDEST = 128, 2048


class ColumnEmbeddings(nn.Module):
    """Maps (B, columns) indices to tokens, whose last eighth says which column they are from."""

    def __init__(self, categories: Sequence[int], dim: int) -> None:
        super().__init__()
        self.values = CategoricalEmbeddings(categories, dim - dim // 8)
        nn.init.normal_(self.values.weight)
        self.columns = nn.Parameter(0.02 * torch.randn(len(categories), dim // 8))

    def forward(self, x_cat: Tensor) -> Tensor:
        return torch.cat([self.values(x_cat), self.columns.expand(len(x_cat), -1, -1)], dim=-1)


class TabTransformer(Network):
    """A transformer over the categorical columns alone, then an MLP that also reads the numbers."""

    static_step = True

    def __init__(
        self,
        d_numerical: int,
        categories: Sequence[int] | None,
        d_out: int,
        dim: int = 32,
        depth: int = 6,
        heads: int = 8,
        attn_dropout: float = 0.0,
        ff_dropout: float = 0.0,
        normalize_numerical: bool = False,
    ) -> None:
        super().__init__()
        require_positive(dim=dim, depth=depth, heads=heads)
        require_flag(normalize_numerical=normalize_numerical)
        attn_dropout, ff_dropout = check_rate(attn_dropout), check_rate(ff_dropout)
        n_tokens = len(categories or ())
        self.embeddings = ColumnEmbeddings(categories, dim) if categories else None
        self.layers = nn.Sequential()
        for _ in range(depth if categories else 0):
            attention = SizedAttention(dim, heads, _D_HEAD, attn_dropout)
            ffn = FeedForward(dim, 4 * dim, "geglu", ff_dropout)
            around_attention, around_ffn = (Residual(dim, 0.0, True) for _ in range(2))
            self.layers.append(Layer(attention, around_attention, ffn, around_ffn, []))
        has_norm = normalize_numerical and d_numerical
        self.numerical_norm = nn.LayerNorm(d_numerical) if has_norm else nn.Identity()
        d_joined = n_tokens * dim + d_numerical
        width = min(max(4 * d_joined, _NARROWEST), _WIDEST)
        self.head = MLP(d_joined, d_out, [width, width // 2], dropout=0.0)
        self.eval_batch_size = max(1, 16_384 // max(n_tokens, 8))

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        return cls(schema.n_num, schema.cat_cardinalities, schema.d_out, **settings)

    def forward(self, x_num: Tensor | None, x_cat: Tensor | None = None) -> Tensor:
        if (x_cat is None) != (self.embeddings is None):
            raise ValueError("x_cat is needed exactly when the model has categorical columns.")
        parts = [] if self.embeddings is None else [self.layers(self.embeddings(x_cat)).flatten(1)]
        if x_num is not None:
            parts.append(self.numerical_norm(x_num))
        return self.head(torch.cat(parts, dim=1))
