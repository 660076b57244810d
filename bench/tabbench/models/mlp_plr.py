"""The MLP with numerical embeddings of Gorishniy et al., arXiv:2203.05556."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor

from tabbench.data.encoded import Schema
from tabbench.models import mlp
from tabbench.models.layers.bins import compute_bins
from tabbench.models.layers.embeddings import (
    NumericEmbeddings,
    PiecewiseLinearEmbeddings,
    PLREmbeddings,
)
from tabbench.training.batch import Batch
from tabbench.training.network import Recipe

__all__ = ["MLP", "MLP_PLR", "PLREmbeddings", "PiecewiseLinearEmbeddings", "compute_bins"]


class MLP_PLR(mlp.MLP):
    """An MLP whose first `d_num` of `d_in` columns are each embedded as `num_embeddings` says.

    The other columns encode categories, and may follow in `x_num` or come apart as `x_cat`.
    """

    def __init__(
        self,
        d_in: int,
        d_num: int,
        d_out: int,
        d_layers: Sequence[int],
        dropout: float,
        num_embeddings: Mapping[str, Any] | None = None,
    ) -> None:
        embeddings = NumericEmbeddings(d_in, d_num, num_embeddings)
        super().__init__(embeddings.d_out, d_out, d_layers, dropout)
        self.embeddings = embeddings

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        return cls(schema.numeric_width(), schema.n_continuous, schema.d_out, **settings)

    def setup(self, train: Batch, recipe: Recipe) -> None:
        self.embeddings.setup(train.x_num, train.y)

    def forward(self, x_num: Tensor | None, x_cat: Tensor | None = None) -> Tensor:
        x = torch.cat([part for part in (x_num, x_cat) if part is not None], dim=1)
        return super().forward(self.embeddings(x.to(self.head.weight.dtype)))


MLP = MLP_PLR
