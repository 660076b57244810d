"""The FT-Transformer network and its training hooks."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from torch import Tensor, nn
from torch.nn import functional as F

from tabbench.data.encoded import Schema
from tabbench.models.ftt.tokenizer import Tokenizer
from tabbench.models.layers.activations import get_activation
from tabbench.models.layers.attention import Attention, MultiheadAttention
from tabbench.models.layers.checks import choose, require_positive
from tabbench.models.layers.dropout import Dropout
from tabbench.models.layers.parameters import biases_and_norms
from tabbench.models.layers.residual import Residual
from tabbench.training.network import Network

# Attention's cost grows with the square of the columns, so `auto` compresses wide tables' keys.
_MOST_KEYS, _FEW_KEYS = 128, 16


class FeedForward(nn.Module):
    def __init__(self, d: int, d_hidden: int, activation: str, dropout: float) -> None:
        super().__init__()
        self.activation = get_activation(activation)
        self.expand = nn.Linear(d, d_hidden * self.activation.inputs_per_output)
        self.dropout = Dropout(dropout)
        self.contract = nn.Linear(d_hidden, d)

    def forward(self, x: Tensor) -> Tensor:
        if self.activation.inputs_per_output == 1:
            return self.contract(self.dropout(self.activation.function(self.expand(x))))
        # Separate products for values and gates: splitting one would copy in the backward pass.
        halves = zip(self.expand.weight.chunk(2), self.expand.bias.chunk(2), strict=True)
        values, gates = (F.linear(x, weight, bias) for weight, bias in halves)
        return self.contract(self.dropout(values * self.activation.ungated(gates)))


class Layer(nn.Module):
    def __init__(
        self,
        attention: Attention,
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
        return self.finish(tokens, self.attention(queries, sources, *self.compressions))

    def finish(self, tokens: Tensor, attended: Tensor) -> Tensor:
        tokens = self.around_attention.leave(tokens, attended)
        return self.around_ffn.leave(tokens, self.ffn(self.around_ffn.enter(tokens)))


class Transformer(Network):
    """A transformer over one token per column, read out at the CLS token."""

    static_step = True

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
        kv_compression: float | str | None = None,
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
        layers: list[Any] = list(self.layers)
        tokens = self.tokenizer(x_num, x_cat)
        if len(layers) > 1 and not layers[0].compressions and self.tokenizer.is_smaller(tokens):
            # No norm comes before the first attention, so its inputs are linear in the tables.
            first = layers.pop(0)
            maps = first.attention.W_q, first.attention.W_k, first.attention.W_v
            projections = self.tokenizer.projected(x_num, x_cat, maps)
            tokens = first.finish(tokens, first.attention.attend(*projections))
        for layer in layers:
            tokens = layer(tokens, cls_only=layer is layers[-1])
        return self.head(self.last_activation(self.last_norm(tokens[:, 0]))).squeeze(-1)

    def undecayed(self) -> Iterator[nn.Parameter]:
        yield from self.tokenizer.parameters()
        yield from biases_and_norms(self)


def _make_compressions(
    n_tokens: int, n_layers: int, ratio: Any, sharing: str | None, initialization: str
) -> list[list[nn.Linear]]:
    """Linformer's maps along the token axis (arXiv:2006.04768): per layer, for keys and values."""
    if ratio == "auto":
        is_wide = n_tokens > _MOST_KEYS
        ratio, sharing = (_FEW_KEYS / n_tokens, sharing or "layerwise") if is_wide else (None, None)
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
