"""Operations on short rows, rearranged to fill a CPU's vector registers."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

_LANES = 16  # of AVX-512, for float32


def narrow_softmax(x: Tensor) -> Tensor:
    """Softmax over the last axis, padded to 16: the CPU kernel is six times slower on 15."""
    width = x.shape[-1]
    if width >= _LANES or not x.is_cpu:
        return x.softmax(dim=-1)
    return F.pad(x, (0, _LANES - width), value=-torch.inf).softmax(dim=-1)[..., :width]


def narrow_bmm(a: Tensor, b: Tensor) -> Tensor:
    """Like `torch.bmm`, but twice as fast with gradients for 200 tokens and heads of width 8."""
    return _Product.apply(a, b)


def _turned(a: Tensor, b: Tensor) -> Tensor:
    return torch.bmm(b.mT, a.mT).mT if 2 * b.shape[2] < a.shape[1] else torch.bmm(a, b)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return _turned(a, b)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        a, b = (saved.to(gradient.dtype) for saved in ctx.saved_tensors)  # as autocast had them
        return _turned(gradient, b.mT), _turned(a.mT, gradient)
