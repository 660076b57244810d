"""Ghost batch normalisation, and the layout that makes it a single kernel.

TabNet's layers take *blocks* of shape (ghost batches, features, rows). Normalising each ghost
batch is then group normalisation with a group per feature, and every elementwise operation runs
along the long axis.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_EPS = 1e-5


def to_blocks(x: Tensor, virtual_batch_size: int) -> list[Tensor]:
    """Cut (B, features) into a block of equal ghost batches, and another for any remainder."""
    size = math.ceil(len(x) / math.ceil(len(x) / virtual_batch_size))
    rest = len(x) % size
    if rest == 1:  # a lone row has no variance
        rest += size
    even = len(x) - rest
    parts = (
        [x[:even].unflatten(0, (even // size, size)), x[None, even:]]
        if rest
        else [x.unflatten(0, (-1, size))]
    )
    return [part.mT.contiguous() for part in parts if len(part)]


def to_rows(blocks: Sequence[Tensor]) -> Tensor:
    """Undo `to_blocks`. Any axes between the first and the last stay."""
    return torch.cat([block.movedim(-1, 1).flatten(0, 1) for block in blocks])


def project(weight: Tensor, block: Tensor) -> Tensor:
    """A linear map of the features, with no bias."""
    return torch.bmm(weight.expand(len(block), -1, -1), block)


class GhostBatchNorm(nn.Module):
    """Equals `nn.BatchNorm1d` called on one ghost batch after the other."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, width: int, momentum: float) -> None:
        super().__init__()
        self.momentum = momentum
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("running_mean", torch.zeros(width))
        self.register_buffer("running_var", torch.ones(width))

    def forward(self, block: Tensor) -> Tensor:
        mean, var, weight = self.running_mean, self.running_var, self.weight
        if not self.training:
            return F.batch_norm(block, mean, var, weight, self.bias, eps=_EPS)
        count, width, rows = block.shape
        # Unlike `F.group_norm`, this hands back the statistics that it computed.
        output, means, inverse_stds = torch.native_group_norm(
            block.to(weight.dtype), weight, self.bias, count, width, rows, width, _EPS
        )
        shares = _shares(count, self.momentum, mean.device, mean.dtype)
        kept = (1 - self.momentum) ** count
        mean.addmv_(means.detach().T, shares, beta=kept)
        variances = inverse_stds.detach().pow(-2).sub_(_EPS)
        var.addmv_(variances.T, shares, beta=kept, alpha=rows / (rows - 1))
        return output


@lru_cache(maxsize=64)
def _shares(count: int, momentum: float, device: torch.device, dtype: torch.dtype) -> Tensor:
    """What each of `count` successive updates contributes to a running average."""
    return momentum * (1 - momentum) ** torch.arange(count - 1, -1, -1, device=device, dtype=dtype)
