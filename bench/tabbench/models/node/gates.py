"""The soft step functions of a split. Each is the first entry of its sparse map at (t, 0).

The trees compute with a gate's *lean*, which is the gate minus ½.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


def entmoid15(t: Tensor) -> Tensor:
    return entmoid15_lean(t) + 0.5


def sparsemoid(t: Tensor) -> Tensor:
    return sparsemoid_lean(t) + 0.5


def entmoid15_lean(t: Tensor) -> Tensor:
    return _EntmoidLean.apply(t)


def sparsemoid_lean(t: Tensor) -> Tensor:
    return F.hardtanh(t) * 0.5


class _EntmoidLean(torch.autograd.Function):
    """t·√(8 − t²) / 8, with t clipped to ±2. The slope is 0 at the clip, so it needs no mask."""

    @staticmethod
    def forward(ctx: Any, t: Tensor) -> Tensor:
        t = t.clamp(-2, 2)
        square = torch.addcmul(t.new_full((), 1 / 8), t, t, value=-1 / 64)
        inverse_root = square.rsqrt()  # several times faster than sqrt on some CPUs
        lean = t.mul_(square).mul_(inverse_root)
        if ctx.needs_input_grad[0]:
            ctx.save_for_backward(square.sub_(1 / 16).mul_(inverse_root).mul_(2))
        return lean

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (slope,) = ctx.saved_tensors
        return grad * slope
