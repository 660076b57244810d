"""The FT-Transformer of Gorishniy et al., arXiv:2106.11959."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from tabbench.data.encoded import Schema
from tabbench.models.layers.activations import get_activation
from tabbench.models.layers.attention import MultiheadAttention
from tabbench.models.layers.categorical import CategoricalEmbeddings
from tabbench.models.layers.checks import choose, require_positive
from tabbench.models.layers.dropout import Dropout
from tabbench.models.layers.parameters import biases_and_norms
from tabbench.models.layers.residual import Residual
from tabbench.training.network import Network

__all__ = ["MultiheadAttention", "Tokenizer", "Transformer"]


class Tokenizer(nn.Module):
    """Turns a row into tokens: CLS, then one per numerical and per categorical column."""

    def __init__(
        self, d_numerical: int, categories: Sequence[int] | None, d_token: int, bias: bool
    ) -> None:
        super().__init__()
        n_columns = d_numerical + len(categories or ())

        def vectors(count: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(count, d_token).uniform_(-1, 1) * d_token**-0.5)

        self.n_tokens = 1 + n_columns
        self.cls = vectors(1)
        self.weight = vectors(d_numerical) if d_numerical else None
        self.embeddings = CategoricalEmbeddings(categories, d_token) if categories else None
        self.bias = vectors(n_columns) if bias else None

    def forward(self, x_num: Tensor | None, x_cat: Tensor | None = None) -> Tensor:
        parts = []
        if self.weight is not None and x_num is not None:
            parts.append(x_num[..., None] * self.weight)
        if self.embeddings is not None and x_cat is not None:
            parts.append(self.embeddings(x_cat))
        if 1 + sum(part.shape[1] for part in parts) != self.n_tokens:
            raise ValueError(f"x_num and x_cat must hold {self.n_tokens - 1} columns in all.")
        tokens = torch.cat([self.cls.expand(len(parts[0]), 1, -1), *parts], dim=1)
        return tokens if self.bias is None else tokens + nn.functional.pad(self.bias, (0, 0, 1, 0))


class FeedForward(nn.Module):
    def __init__(self, d: int, d_hidden: int, activation: str, dropout: float) -> None:
        super().__init__()
        self.activation = get_activation(activation)
        self.expand = nn.Linear(d, d_hidden * self.activation.inputs_per_output)
        self.dropout = Dropout(dropout)
        self.contract = nn.Linear(d_hidden, d)

    def forward(self, x: Tensor) -> Tensor:
        return self.contract(self.dropout(self.activation.function(self.expand(x))))


class Layer(nn.Module):
    def __init__(
        self,
        attention: MultiheadAttention,
        around_attention: Residual,
        ffn: FeedForward,
        around_ffn: Residual,
        compressions: Sequence[nn.Linear],
    ) -> None:
        super().__init__()
        self.attention, self.around_attention = attention, around_attention
        self.ffn, self.around_ffn = ffn, around_ffn
        self.compressions = nn.ModuleList(compressions)  # for keys and for values, or none

    def forward(self, tokens: Tensor, cls_only: bool = False) -> Tensor:
        sources = queries = self.around_attention.enter(tokens)
        if cls_only:
            tokens, queries = tokens[:, :1], queries[:, :1]
        attended = self.attention(queries, sources, *self.compressions)
        tokens = self.around_attention.leave(tokens, attended)
        return self.around_ffn.leave(tokens, self.ffn(self.around_ffn.enter(tokens)))


class Transformer(Network):
    """A transformer over one token per column, read out at the CLS token."""

    def __init__(
        self,
        d_numerical: int,
        categories: Sequence[int] | None,
        d_token: int,
        n_layers: int,
        n_heads: int,
        d_ffn_factor: float,
        attention_dropout: float,
        ffn_dropout: float,
        residual_dropout: float,
        activation: str,
        prenormalization: bool,
        d_out: int,
        token_bias: bool = True,
        initialization: str = "kaiming",
        kv_compression: float | None = None,
        kv_compression_sharing: str | None = None,
    ) -> None:
        super().__init__()
        require_positive(d_token=d_token, n_layers=n_layers)
        self.tokenizer = Tokenizer(d_numerical, categories, d_token, token_bias)
        n_tokens = self.tokenizer.n_tokens
        compressions = _make_compressions(
            n_tokens, n_layers, kv_compression, kv_compression_sharing, initialization
        )
        self.layers = nn.ModuleList(
            Layer(
                MultiheadAttention(d_token, n_heads, attention_dropout, True, initialization),
                Residual(d_token, residual_dropout, prenormalization, first=depth == 0),
                FeedForward(d_token, int(d_token * d_ffn_factor), activation, ffn_dropout),
                Residual(d_token, residual_dropout, prenormalization),
                compressions[depth],
            )
            for depth in range(n_layers)
        )
        self.last_norm = nn.LayerNorm(d_token) if prenormalization else nn.Identity()
        self.last_activation = get_activation(activation).ungated
        self.head = nn.Linear(d_token, d_out)
        self.eval_batch_size = max(1, 16_384 // n_tokens)

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        return cls(schema.n_num, schema.cat_cardinalities, d_out=schema.d_out, **settings)

    def forward(self, x_num: Tensor | None, x_cat: Tensor | None = None) -> Tensor:
        tokens = self.tokenizer(x_num, x_cat)
        for depth, layer in enumerate(self.layers, start=1):
            tokens = layer(tokens, cls_only=depth == len(self.layers))
        return self.head(self.last_activation(self.last_norm(tokens[:, 0]))).squeeze(-1)

    def undecayed(self) -> Iterator[nn.Parameter]:
        yield from self.tokenizer.parameters()
        yield from biases_and_norms(self)


def _make_compressions(
    n_tokens: int, n_layers: int, ratio: float | None, sharing: str | None, initialization: str
) -> list[list[nn.Linear]]:
    """Linformer's maps along the token axis (arXiv:2006.04768): per layer, for keys and values."""
    if ratio is None and sharing is None:
        return [[] for _ in range(n_layers)]
    if ratio is None or sharing is None:
        raise ValueError("Give both kv_compression and kv_compression_sharing, or neither.")
    counts = {"layerwise": 1, "key-value": n_layers, "headwise": 2 * n_layers}
    count = choose("kv_compression_sharing", sharing, counts)
    maps = [nn.Linear(n_tokens, max(1, int(ratio * n_tokens)), bias=False) for _ in range(count)]
    if initialization == "xavier":
        for linear in maps:
            nn.init.xavier_uniform_(linear.weight)
    uses = [linear for linear in maps for _ in range(2 * n_layers // count)]
    return [uses[start : start + 2] for start in range(0, len(uses), 2)]
