"""AutoInt of Song et al., arXiv:1810.11921, in the form of Gorishniy et al., arXiv:2106.11959."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from torch import Tensor, nn

from tabbench.data.encoded import Schema
from tabbench.models.ftt.tokenizer import Tokenizer
from tabbench.models.layers.attention import MultiheadAttention
from tabbench.models.layers.checks import require_positive
from tabbench.models.layers.dropout import Dropout
from tabbench.models.layers.parameters import biases_and_norms
from tabbench.training.network import Network


class InteractingLayer(nn.Module):
    """Attention beside a learned skip connection. There is no feed-forward block."""

    def __init__(self, d: int, attention: MultiheadAttention, dropout: float) -> None:
        super().__init__()
        self.attention = attention
        self.attention.W_out = None  # the heads stay side by side
        self.dropout = Dropout(dropout)
        self.skip = nn.Linear(d, d, bias=False)
        self.norm = nn.LayerNorm(d)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(self.skip(tokens) + self.dropout(self.attention(tokens, tokens))).relu()


class AutoInt(Network):
    """Self-attention over one token per column, and a linear head that reads them all."""

    static_step = True

    def __init__(
        self,
        d_numerical: int,
        categories: Sequence[int] | None,
        d_token: int,
        n_layers: int,
        n_heads: int,
        attention_dropout: float,
        residual_dropout: float,
        d_out: int,
        initialization: str = "kaiming",
    ) -> None:
        super().__init__()
        require_positive(d_token=d_token, n_layers=n_layers)
        self.tokenizer = Tokenizer(d_numerical, categories, d_token, bias=False, cls=False)
        self.layers = nn.Sequential()
        for _ in range(n_layers):
            attention = MultiheadAttention(
                d_token, n_heads, attention_dropout, initialization=initialization
            )
            self.layers.append(InteractingLayer(d_token, attention, residual_dropout))
        self.head = nn.Linear(self.tokenizer.n_tokens * d_token, d_out)
        self.eval_batch_size = max(1, 16_384 // self.tokenizer.n_tokens)

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        return cls(schema.n_num, schema.cat_cardinalities, d_out=schema.d_out, **settings)

    def forward(self, x_num: Tensor | None, x_cat: Tensor | None = None) -> Tensor:
        return self.head(self.layers(self.tokenizer(x_num, x_cat)).flatten(1)).squeeze(-1)

    def undecayed(self) -> Iterator[nn.Parameter]:
        yield from self.tokenizer.parameters()
        yield from biases_and_norms(self)
