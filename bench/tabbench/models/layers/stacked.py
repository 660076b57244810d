"""Many linear layers of one shape, evaluated together."""

import torch
from torch import Tensor, nn


def default_init(n_inputs: int, *shape: int) -> nn.Parameter:
    """A parameter drawn as PyTorch draws those of a linear layer with `n_inputs` inputs."""
    return nn.Parameter(torch.empty(shape).uniform_(-1, 1) * n_inputs**-0.5)


class StackedLinear(nn.Module):
    """Maps (n, B, d_in) to (n, B, d_out) with `n` independent layers."""

    def __init__(self, n: int, d_in: int, d_out: int) -> None:
        super().__init__()
        self.weight = default_init(d_in, n, d_in, d_out)
        self.bias = default_init(d_in, n, 1, d_out)

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight.expand(len(x), -1, -1))
