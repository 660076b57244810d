"""Sparsemax and 1.5-entmax: like softmax, but with exact zeros.

Both are a power of max(z - threshold, 0). The `entmax` package finds the threshold by sorting.
On a CPU a few Newton steps are several times faster, most of all along a leading axis. They
stop on convergence, which on an accelerator would be a wait, so there the package does the work.
"""

from collections.abc import Callable
from typing import Any

import entmax
import torch
from torch import Tensor

_MOST_STEPS = 64


def sparsemax(logits: Tensor, dim: int = -1) -> Tensor:
    """Sparsemax, of Martins and Astudillo, arXiv:1602.02068."""
    if _suits_newton(logits):
        return _SparseMap.apply(logits, dim, False)
    return _by_sorting(entmax.sparsemax, logits, dim)


def entmax15(logits: Tensor, dim: int = -1) -> Tensor:
    """1.5-entmax, of Peters et al., arXiv:1905.05702."""
    if _suits_newton(logits):
        return _SparseMap.apply(logits, dim, True)
    return _by_sorting(entmax.entmax15, logits, dim)


def _suits_newton(logits: Tensor) -> bool:
    return logits.is_cpu and logits.dtype in (torch.float32, torch.float64) and logits.numel() > 0


def _by_sorting(function: Callable[[Tensor, int], Tensor], logits: Tensor, dim: int) -> Tensor:
    """Apply the package's `function`, giving NaN for rows that have diverged.

    The package would gather index -1 for such a row, which breaks CUDA for the whole process.
    """
    diverged = ~logits.detach().amax(dim, keepdim=True).isfinite()
    return function(logits.masked_fill(diverged, 0), dim).masked_fill(diverged, torch.nan)


class _SparseMap(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, dim: int, squared: bool) -> Tensor:
        # Raise the threshold until what stands above it has a 1-norm (or 2-norm) of 1. A norm is
        # convex in the threshold, so Newton's method never overshoots from below.
        above = logits - logits.amax(dim, keepdim=True)
        (above.mul_(0.5) if squared else above).add_(1).relu_()
        scratch = torch.empty_like(above)
        tolerance = 4 * torch.finfo(logits.dtype).eps
        for _ in range(_MOST_STEPS):
            total = above.sum(dim, keepdim=True)
            if squared:
                norm = torch.mul(above, above, out=scratch).sum(dim, keepdim=True).sqrt_()
                slope = total / norm
            else:
                norm, slope = total, torch.sign(above, out=scratch).sum(dim, keepdim=True)
            # No step back after a rounding error: it would lift the zeros into the support.
            excess = (norm - 1).relu_().nan_to_num_(0)
            if excess.max().item() <= tolerance:
                break
            above.sub_(excess.div_(slope)).relu_()
        output, weights = (
            (scratch.div_(norm * norm), above) if squared else (above.div_(norm), scratch)
        )
        ctx.dim = dim
        ctx.save_for_backward(weights, total if squared else slope)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        weights, total = ctx.saved_tensors
        weighted = weights * grad
        mean = weighted.sum(ctx.dim, keepdim=True).div_(total)
        return weighted.addcmul_(weights, mean, value=-1), None, None
