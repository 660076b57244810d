"""RealMLP's scaling, embeddings, linear layers and activations."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tabbench.models.layers.checks import choose
from tabbench.models.layers.embeddings import waves
from tabbench.models.layers.stacked import StackedLinear


class RobustClip(nn.Module):
    """Centres each column on its median, divides by its quartile range and clips softly at ±3."""

    median: Tensor
    factor: Tensor

    def __init__(self, n_columns: int) -> None:
        super().__init__()
        self.register_buffer("median", torch.zeros(n_columns))
        self.register_buffer("factor", torch.ones(n_columns))

    def fit(self, x: Tensor) -> None:
        """Fit the scaling. Equal quartiles fall back to half the range; constants map to 0."""
        quantiles = np.quantile(x.numpy(force=True), [0, 0.25, 0.5, 0.75, 1], axis=0)
        least, lower, median, upper, most = torch.from_numpy(quantiles)
        spread = torch.where(upper > lower, upper - lower, (most - least) / 2)
        self.median.copy_(median)
        self.factor.copy_(torch.where(spread > 1e-30, 1 / spread, 0))

    def forward(self, x: Tensor) -> Tensor:
        z = ((x - self.median) * self.factor).clamp(-1e9, 1e9)  # so that its square is finite
        return z * (1 + z.square() / 9).rsqrt()


class PeriodicEmbeddings(nn.Module):
    """Maps (B, F) to (B, 4·F) through a linear layer over 16 waves for each column.

    `pbld` learns the phases too, and keeps the value itself as the first of the four. `pl` takes
    cosines and sines of 8 frequencies, and `plr` adds a ReLU.
    """

    width = 4
    n_waves = 16
    phases: Tensor

    def __init__(self, n_columns: int, kind: str, sigma: float) -> None:
        super().__init__()
        self.kind = kind
        if kind == "pbld":
            self.frequencies = nn.Parameter(sigma * torch.randn(n_columns, self.n_waves))
            self.phases = nn.Parameter(math.pi * (2 * torch.rand(n_columns, self.n_waves) - 1))
        else:
            self.frequencies = nn.Parameter(sigma * torch.randn(n_columns, self.n_waves // 2))
            phases = torch.tensor([0, -math.pi / 2]).repeat_interleave(self.n_waves // 2)
            self.register_buffer("phases", phases, persistent=False)
        self.linear = StackedLinear(n_columns, self.n_waves, self.width - (kind == "pbld"))

    def forward(self, x: Tensor) -> Tensor:
        frequencies = self.frequencies if self.kind == "pbld" else self.frequencies.repeat(1, 2)
        mixed = self.linear(waves(x, frequencies, self.phases)).transpose(0, 1)
        if self.kind == "pbld":
            mixed = torch.cat([x[..., None], mixed], dim=-1)
        return (mixed.relu() if self.kind == "plr" else mixed).flatten(1)


class ScaledLinear(nn.Module):
    """W·x/√n + b: the neural tangent parametrisation."""

    def __init__(self, d_in: int, d_out: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(d_in, d_out))
        self.bias = nn.Parameter(torch.zeros(d_out))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, x, self.weight, alpha=len(self.weight) ** -0.5)

    @torch.no_grad()
    def fit(self, x: Tensor) -> Tensor:
        """Initialise each unit to deviation 1 on `x`, and to 0 at a random mix of five rows."""
        self.bias.zero_()
        values = self(x)
        deviation = values.std(dim=0, correction=0)
        # Rounding leaves equal values a tiny deviation.
        deviation = torch.where(deviation > 1e-6 * values[0].abs(), deviation, 1)
        self.weight.div_(deviation)
        values /= deviation
        rows = torch.randint(len(x), (5, len(self.bias)), device=x.device)
        shares = F.normalize(values.new_empty(rows.shape).exponential_(), p=1, dim=0)
        self.bias.sub_((shares * values.gather(0, rows)).sum(dim=0))
        return values.add_(self.bias)


# An activation's values, and a function for its slopes that reuses their work. PyTorch's CPU
# kernels for SELU and Mish cost as much as the matrix product before them, or more.
Curve = tuple[Tensor, Callable[[], Tensor]]


def _relu(u: Tensor) -> Curve:
    return u.relu(), lambda: u.sign().relu_()


def _selu(u: Tensor) -> Curve:
    scale, floor = 1.0507009873554805, 1.7580993408473766
    positive = u.relu()
    decay = (u - positive).exp_().mul_(floor)
    values = (decay - floor).add_(positive, alpha=scale)
    return values, lambda: decay.add_(positive.sign_(), alpha=scale - floor)


def _mish(u: Tensor) -> Curve:
    sigmoid = u.sigmoid()
    # tanh(softplus(u)) = n / (2 − n), where n = 1 − (1 − sigmoid(u))².
    n = (2 - sigmoid).mul_(sigmoid)
    tanh = n.div_(2 - n)
    values = u * tanh
    return values, lambda: tanh.addcmul(sigmoid, u.addcmul(values, tanh, value=-1))


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, u: Tensor, alpha: Tensor, curve: Callable[[Tensor], Curve]) -> Tensor:
        values, slopes = curve(u)
        bend = values - u
        ctx.save_for_backward(bend, slopes().mul_(alpha).add_(1 - alpha))
        return u.addcmul(alpha, bend)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        bend, slopes = ctx.saved_tensors
        return gradient * slopes, (gradient * bend).sum(dim=0), None


class ParametricActivation(nn.Module):
    """(1 − α)·u + α·σ(u) on (B, d), with an α for each unit."""

    def __init__(self, d: int, name: str) -> None:
        super().__init__()
        self.curve = choose("act", name, {"relu": _relu, "selu": _selu, "mish": _mish})
        self.alpha = nn.Parameter(torch.ones(d))

    def forward(self, u: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return _Blend.apply(u, self.alpha, self.curve)
        return u.lerp(self.curve(u)[0], self.alpha.to(u.dtype))
