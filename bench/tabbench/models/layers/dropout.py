"""Dropout that is several times cheaper than PyTorch's on a CPU."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

_LEVELS = 2**16


def check_rate(p: float) -> float:
    if isinstance(p, str) or not 0 <= p < 1:
        raise ValueError(f"A dropout rate must be at least 0 and below 1, not {p!r}.")
    return p


def keep_mask(like: Tensor, p: float | Tensor) -> Tensor:
    """Return a mask whose entries are 0 with probability `p`, and 1 otherwise.

    PyTorch's CPU kernel draws a random number per entry. This cuts each 64-bit word into four
    draws, which rounds `p` to a multiple of 1/65536.
    """
    if not like.is_cpu:
        return torch.empty_like(like).bernoulli_(1 - p)
    words = torch.empty(math.ceil(like.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
    draws = words.view(torch.int16)[: like.numel()].view(like.shape)
    levels = (p * _LEVELS).round() if isinstance(p, Tensor) else round(p * _LEVELS)
    return draws.float().ge_(levels - _LEVELS // 2).to(like.dtype)


def dropout(x: Tensor, p: float, training: bool) -> Tensor:
    if not training or not p:
        return x
    return x * keep_mask(x, p).div_(1 - p) if x.is_cpu else F.dropout(x, p)


class Dropout(torch.nn.Dropout):
    def __init__(self, p: float) -> None:
        super().__init__(check_rate(p))

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)
