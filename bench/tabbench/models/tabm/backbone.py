"""The hidden layers of TabM's members."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tabbench.models.layers.checks import choose, require_positive
from tabbench.models.layers.dropout import check_rate, dropout, keep_mask
from tabbench.models.tabm.layers import EnsembleLinear, PackedLinear, Parts, random_signs

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "selu": F.selu,
    "silu": F.silu,
}


class Backbone(nn.Module):
    """The members' hidden layers. At the start, only `first_r` (k, d_in) makes them differ."""

    def __init__(
        self,
        arch_type: str,
        first_r: Tensor,
        *,
        n_blocks: int,
        d_block: int,
        dropout: float,
        activation: str = "relu",
        type: str = "MLP",
    ) -> None:
        super().__init__()
        require_positive(n_blocks=n_blocks, d_block=d_block)
        choose("backbone.type", type, {"MLP": None})
        self.activation = choose("backbone.activation", activation, _ACTIVATIONS)
        self.dropout = check_rate(dropout)
        k, d_in = first_r.shape

        def block(position: int, n: int, d: int) -> nn.Module:
            match arch_type:
                case "tabm":
                    r = torch.ones(k, n) if position else first_r
                    return EnsembleLinear(n, d, r, torch.ones(k, d))
                case "tabm-naive":
                    return EnsembleLinear(n, d, random_signs(k, n), random_signs(k, d))
                case "tabm-packed":
                    return PackedLinear(k, n, d)
                case "tabm-mini" if not position:
                    return EnsembleLinear(n, d, first_r)
            return EnsembleLinear(n, d)

        shapes = pairwise([d_in] + [d_block] * n_blocks)
        self.blocks = nn.ModuleList(block(i, *shape) for i, shape in enumerate(shapes))

    def forward(self, parts: Parts) -> Tensor:
        p = self.dropout if self.training else 0.0
        for block in self.blocks:
            if self.activation is F.relu:
                parts = [_masked_relu_(block(parts, gain=1 / (1 - p)), p)]
            else:
                parts = [dropout(self.activation(block(parts)), p, self.training)]
        return parts[0]


def _masked_relu_(x: Tensor, p: float) -> Tensor:
    """ReLU and dropout without its rescaling, in place.

    ReLU passes no gradient where its output is 0, so the backward pass needs no mask.
    """
    if p:
        x.detach().mul_(keep_mask(x, p))
    return x.relu_()
