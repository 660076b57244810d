"""The self-normalising network of Klambauer et al., arXiv:1706.02515."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tabbench.data.encoded import Schema
from tabbench.models.layers.categorical import CategoricalEmbeddings
from tabbench.models.layers.checks import require_positive
from tabbench.models.layers.dropout import check_rate, keep_mask
from tabbench.training.network import Network

_SELU_FLOOR = -1.0507009873554805 * 1.6732632423543772


def alpha_dropout(x: Tensor, p: float, training: bool) -> Tensor:
    """Drop entries to SELU's lower limit, then restore mean 0 and variance 1."""
    if not training or not p:
        return x
    gain = ((1 - p) * (1 + p * _SELU_FLOOR**2)) ** -0.5
    return (x - _SELU_FLOOR) * keep_mask(x, p).mul_(gain) + gain * (1 - p) * _SELU_FLOOR


class SNN(Network):
    """SELU layers with variance-keeping initialisation and alpha dropout."""

    static_step = True

    def __init__(
        self,
        d_in: int,
        d_out: int,
        d_layers: Sequence[int],
        dropout: float,
        categories: Sequence[int] | None = None,
        d_embedding: int = 64,
    ) -> None:
        super().__init__()
        if not d_layers:
            raise ValueError("d_layers must list at least one width.")
        require_positive(d_layers=min(d_layers), d_embedding=d_embedding)
        self.dropout = check_rate(dropout)
        self.d_embedding = d_embedding
        self.embeddings = CategoricalEmbeddings(categories, d_embedding) if categories else None
        widths = [d_in + len(categories or ()) * d_embedding, *d_layers]
        self.layers = nn.ModuleList(_lecun_linear(a, b) for a, b in pairwise(widths))
        self.head = _lecun_linear(widths[-1], d_out)

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        return cls(schema.n_num, schema.d_out, categories=schema.cat_cardinalities, **settings)

    def forward(self, x: Tensor | None, x_cat: Tensor | None = None) -> Tensor:
        if (x_cat is None) != (self.embeddings is None):
            raise ValueError("x_cat is needed exactly when the model has categorical columns.")
        parts = [] if x is None else [x]
        if self.embeddings is not None:
            parts.append(self.embeddings(x_cat).flatten(1))
        hidden = torch.cat(parts, dim=1)
        for layer in self.layers:
            hidden = alpha_dropout(F.selu(layer(hidden)), self.dropout, self.training)
        return self.head(hidden).squeeze(-1)


def _lecun_linear(d_in: int, d_out: int) -> nn.Linear:
    layer = nn.Linear(d_in, d_out)
    nn.init.normal_(layer.weight, std=d_in**-0.5)
    nn.init.zeros_(layer.bias)
    return layer
