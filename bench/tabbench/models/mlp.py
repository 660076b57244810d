"""The MLP baseline of Gorishniy et al., arXiv:2106.11959."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

from torch import Tensor, nn

from tabbench.data.encoded import Schema
from tabbench.models.layers.checks import require_positive
from tabbench.models.layers.dropout import check_rate, dropout
from tabbench.training.network import Network


class MLP(Network):
    """Linear, ReLU and dropout for each width in `d_layers`, then a linear head.

    Unlike in the paper, categories arrive encoded as numbers, not embedded.
    """

    static_step = True

    def __init__(self, d_in: int, d_out: int, d_layers: Sequence[int], dropout: float) -> None:
        super().__init__()
        widths = [d_in, *d_layers]
        for width in d_layers:
            require_positive(d_layers=width)
        self.d_out = d_out
        self.dropout = check_rate(dropout)
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(widths))
        self.head = nn.Linear(widths[-1], d_out)

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        return cls(schema.numeric_width(), schema.d_out, **settings)

    def forward(self, x: Tensor, x_cat: Tensor | None = None) -> Tensor:
        for layer in self.layers:
            x = dropout(layer(x).relu_(), self.dropout, self.training)
        return self.head(x).squeeze(-1)
