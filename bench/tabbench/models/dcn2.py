"""DCN V2 of Wang et al., arXiv:2008.13535, in the form of Gorishniy et al., arXiv:2106.11959."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from tabbench.data.encoded import Schema
from tabbench.models.layers.categorical import CategoricalEmbeddings
from tabbench.models.layers.checks import require_flag, require_positive
from tabbench.models.layers.dropout import Dropout
from tabbench.training.network import Network


class DCNv2(Network):
    """Cross layers, each of which raises a polynomial's degree by one, and an MLP.

    The MLP runs beside the cross layers or, if `stacked`, after them.
    """

    static_step = True

    def __init__(
        self,
        d_in: int,
        d_out: int,
        d: int,
        n_hidden_layers: int,
        n_cross_layers: int,
        hidden_dropout: float,
        cross_dropout: float,
        stacked: bool = False,
        categories: Sequence[int] | None = None,
        d_embedding: int = 64,
    ) -> None:
        super().__init__()
        require_positive(d=d, d_embedding=d_embedding)
        require_positive(n_hidden_layers=n_hidden_layers, n_cross_layers=n_cross_layers)
        require_flag(stacked=stacked)
        self.stacked = stacked
        self.embeddings = CategoricalEmbeddings(categories, d_embedding) if categories else None
        self.first = nn.Linear(d_in + len(categories or ()) * d_embedding, d)
        self.cross_layers = nn.ModuleList(nn.Linear(d, d) for _ in range(n_cross_layers))
        self.cross_dropout = Dropout(cross_dropout)
        self.hidden_layers = nn.ModuleList(nn.Linear(d, d) for _ in range(n_hidden_layers))
        self.hidden_dropout = Dropout(hidden_dropout)
        self.head = nn.Linear(d if stacked else 2 * d, d_out)

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        return cls(schema.n_num, schema.d_out, categories=schema.cat_cardinalities, **settings)

    def forward(self, x_num: Tensor | None, x_cat: Tensor | None = None) -> Tensor:
        if (x_cat is None) != (self.embeddings is None):
            raise ValueError("x_cat is needed exactly when the model has categorical columns.")
        parts = [] if x_num is None else [x_num]
        if self.embeddings is not None:
            parts.append(self.embeddings(x_cat).flatten(1))
        start = self.first(torch.cat(parts, dim=1))
        crossed = self.cross(start)
        hidden = crossed if self.stacked else start
        for layer in self.hidden_layers:
            hidden = self.hidden_dropout(layer(hidden).relu_())
        features = hidden if self.stacked else torch.cat([crossed, hidden], dim=1)
        return self.head(features).squeeze(-1)

    def cross(self, start: Tensor) -> Tensor:
        """Apply the cross layers. Each multiplies by `start`, not by its own input."""
        crossed = start
        for layer in self.cross_layers:
            crossed = torch.addcmul(crossed, start, self.cross_dropout(layer(crossed)))
        return crossed
