"""Learned vectors for categorical columns."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class CategoricalEmbeddings(nn.Module):
    """Maps (B, columns) indices to (B, columns, d) with one lookup in one table."""

    offsets: Tensor
    cardinalities: Tensor

    def __init__(self, cardinalities: Sequence[int], d_embedding: int) -> None:
        super().__init__()
        sizes = torch.tensor(list(cardinalities), dtype=torch.int64)
        self.register_buffer("cardinalities", sizes, persistent=False)
        self.register_buffer("offsets", sizes.cumsum(0) - sizes, persistent=False)
        self.weight = nn.Parameter(torch.empty(sum(cardinalities), d_embedding))
        nn.init.uniform_(self.weight, -(d_embedding**-0.5), d_embedding**-0.5)

    def forward(self, x_cat: Tensor) -> Tensor:
        # A wrong index would read the next column's vectors. On an accelerator the check would
        # cost a wait for the device, and preprocessing never makes such an index.
        if x_cat.is_cpu and ((x_cat < 0) | (x_cat >= self.cardinalities)).any():
            raise ValueError(
                f"A category index lies outside the cardinalities {self.cardinalities.tolist()}."
            )
        return F.embedding(x_cat + self.offsets, self.weight)
