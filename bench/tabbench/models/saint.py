"""SAINT of Somepalli et al., arXiv:2106.01342, as in the authors' code and without pretraining.

In their code, a row attends to the other rows of its batch even at test time. Here, at test time,
it attends to itself and to a saved sample of training rows, so that no prediction depends on
another.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from tabbench.data.encoded import Schema
from tabbench.models.ftt.network import FeedForward
from tabbench.models.layers.attention import SizedAttention
from tabbench.models.layers.categorical import CategoricalEmbeddings
from tabbench.models.layers.checks import choose, require_positive
from tabbench.models.layers.stacked import StackedLinear
from tabbench.models.mlp import MLP
from tabbench.training.batch import Batch
from tabbench.training.limits import require_memory
from tabbench.training.network import Network, Recipe

KeysAndValues = tuple[Tensor, Tensor]

_D_COLUMN_HEAD, _D_ROW_HEAD = 16, 64


class Tokens(nn.Module):
    """CLS, a vector for each category, and the output of a small MLP for each numerical column."""

    def __init__(self, d_numerical: int, categories: Sequence[int] | None, dim: int) -> None:
        super().__init__()
        self.n_tokens = 1 + len(categories or ()) + d_numerical
        self.cls = nn.Parameter(torch.randn(1, dim))
        self.categorical = self.numerical = None
        if categories:
            self.categorical = CategoricalEmbeddings(categories, dim)
            nn.init.normal_(self.categorical.weight)
        if d_numerical:
            self.numerical = nn.Sequential(
                StackedLinear(d_numerical, 1, 100), nn.ReLU(), StackedLinear(d_numerical, 100, dim)
            )

    def forward(self, x_num: Tensor | None, x_cat: Tensor | None) -> Tensor:
        parts = []
        if self.categorical is not None and x_cat is not None:
            parts.append(self.categorical(x_cat))
        if self.numerical is not None and x_num is not None:
            parts.append(self.numerical(x_num.T[..., None]).transpose(0, 1))
        if 1 + sum(part.shape[1] for part in parts) != self.n_tokens:
            raise ValueError(f"x_num and x_cat must hold {self.n_tokens - 1} columns in all.")
        return torch.cat([self.cls.expand(len(parts[0]), 1, -1), *parts], dim=1)


class RowAttention(SizedAttention):
    """Attention between the rows of (B, D)."""

    def keys_and_values(self, rows: Tensor) -> KeysAndValues:
        """Return the rows' keys and values, each (heads, B, head size)."""
        return self._by_head(self.W_k(rows)), self._by_head(self.W_v(rows))

    def consult(self, rows: Tensor, context: KeysAndValues) -> Tensor:
        """Each row attends to itself and to the context, and to no other of the `rows`."""
        queries = self._by_head(self.W_q(rows)) * _D_ROW_HEAD**-0.5
        (own_keys, own_values), (keys, values) = self.keys_and_values(rows), context
        own_scores = (queries * own_keys).sum(dim=-1, keepdim=True)
        weights = torch.cat([own_scores, queries @ keys.mT], dim=-1).softmax(dim=-1)
        heads = weights[..., :1] * own_values + weights[..., 1:] @ values
        return self._mix(heads.transpose(0, 1).flatten(1))


class Block(nn.Module):
    """Attention, then a feed-forward block. Each skip connection starts after its LayerNorm."""

    def __init__(self, d: int, ff_dropout: float) -> None:
        super().__init__()
        self.attention_norm, self.ffn_norm = nn.LayerNorm(d), nn.LayerNorm(d)
        self.ffn = FeedForward(d, 4 * d, "geglu", ff_dropout)

    def feed_forward(self, x: Tensor) -> Tensor:
        x = self.ffn_norm(x)
        return x + self.ffn(x)


class ColumnBlock(Block):
    def __init__(self, dim: int, heads: int, ff_dropout: float) -> None:
        super().__init__(dim, ff_dropout)
        self.attention = SizedAttention(dim, heads, _D_COLUMN_HEAD)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self.attention_norm(tokens)
        return self.feed_forward(tokens + self.attention(tokens, tokens))


class RowBlock(Block):
    """Treats all of a row's tokens as one, and the batch as the sequence."""

    def __init__(self, d_row: int, heads: int, ff_dropout: float) -> None:
        super().__init__(d_row, ff_dropout)
        self.attention = RowAttention(d_row, heads, _D_ROW_HEAD)

    def forward(self, tokens: Tensor, context: KeysAndValues | None = None) -> Tensor:
        rows = self.attention_norm(tokens.flatten(1))
        if context is None:
            attended = self.attention(rows[None], rows[None])[0]
        else:
            attended = self.attention.consult(rows, context)
        return self.feed_forward(rows + attended).view(tokens.shape)

    def memorise(self, tokens: Tensor) -> KeysAndValues:
        return self.attention.keys_and_values(self.attention_norm(tokens.flatten(1)))


class SAINT(Network):
    """Attention between a row's columns and between rows, read out at the CLS token."""

    static_step = True
    context_num: Tensor
    context_cat: Tensor

    def __init__(
        self,
        d_numerical: int,
        categories: Sequence[int] | None,
        d_out: int,
        dim: int | Literal["auto"] = 32,
        depth: int = 1,
        heads: int = 4,
        ff_dropout: float = 0.8,
        attentiontype: str = "colrow",
    ) -> None:
        super().__init__()
        n_columns = d_numerical + len(categories or ())
        if dim == "auto":
            dim = 16 if n_columns <= 32 else 8
        require_positive(dim=dim, depth=depth, heads=heads)
        kinds = {"colrow": (True, True), "col": (True, False), "row": (False, True)}
        by_column, self.by_row = choose("attentiontype", attentiontype, kinds)
        d_row = (1 + n_columns) * dim
        # Row blocks grow with the square of the columns, to billions of weights.
        self._row_bytes = 4 * self.by_row * depth * d_row * (12 * d_row + 4 * heads * _D_ROW_HEAD)
        require_memory(self._row_bytes)
        self.tokens = Tokens(d_numerical, categories, dim)
        self.blocks = nn.ModuleList()
        for _ in range(depth):
            if by_column:
                self.blocks.append(ColumnBlock(dim, heads, ff_dropout))
            if self.by_row:
                self.blocks.append(RowBlock(d_row, heads, ff_dropout))
        self.head = MLP(dim, d_out, [1000], dropout=0.0)
        self.register_buffer("context_num", torch.empty(0, d_numerical))
        self.register_buffer("context_cat", torch.empty(0, n_columns - d_numerical).long())
        self._memory: dict[nn.Module, KeysAndValues] | None = None
        self.eval_batch_size = max(64, 16_384 // (1 + n_columns))

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        return cls(schema.n_num, schema.cat_cardinalities, schema.d_out, **settings)

    def setup(self, train: Batch, recipe: Recipe) -> None:
        """Draw the context: as many other rows as a row meets in training."""
        if train.index.is_cpu:
            require_memory(4 * self._row_bytes)  # gradients, Adam's two moments, the best epoch
        if self.by_row:
            order = torch.randperm(len(train), device=train.index.device)
            context = train[order[: recipe.batch_size - 1]]
            self.context_num, self.context_cat = context.x_num, context.x_cat

    def forward(self, x_num: Tensor | None, x_cat: Tensor | None = None) -> Tensor:
        memory = {} if self.training else self._memory or self._memorise()
        tokens = self.tokens(x_num, x_cat)
        for block in self.blocks:
            tokens = block(tokens, memory[block]) if block in memory else block(tokens)
        return self.head(tokens[:, 0])

    @contextmanager
    def predicting(self) -> Iterator[None]:
        # Cached only within this block, because training changes the weights.
        self._memory = self._memorise()
        try:
            yield
        finally:
            self._memory = None

    def _memorise(self) -> dict[nn.Module, KeysAndValues]:
        """Compute each row block's keys and values for the context rows, which see no others."""
        memory: dict[nn.Module, KeysAndValues] = {}
        if self.by_row:
            tokens = self.tokens(self.context_num, self.context_cat)
            for block in self.blocks:
                if isinstance(block, RowBlock):
                    memory[block] = block.memorise(tokens)
                if block is not self.blocks[-1]:
                    tokens = block(tokens)
        return memory
