"""Layers for k networks that are trained as one. Activations are (B, k, d)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from tabbench.models.layers.stacked import default_init

# A layer's input is its parts side by side, each (B, k, ·), or (B, ·) if all members share it.
Parts = Sequence[Tensor]


def random_signs(*shape: int) -> Tensor:
    return torch.randint(2, shape) * 2.0 - 1


def _joined(parts: Parts) -> Tensor:
    x = parts[0] if len(parts) == 1 else torch.cat(list(parts), dim=-1)
    return x if x.ndim == 3 else x[:, None]


class EnsembleLinear(nn.Module):
    """BatchEnsemble, arXiv:2002.06715: member m computes s_m ⊙ W(r_m ⊙ x) + b_m.

    Without `r` or `s`, that scaling is left out. Without `s` the members share their bias too.
    """

    def __init__(
        self, d_in: int, d_out: int, r: Tensor | None = None, s: Tensor | None = None
    ) -> None:
        super().__init__()
        self.weight = default_init(d_in, d_in, d_out)
        self.r = None if r is None else nn.Parameter(r)
        self.s = None if s is None else nn.Parameter(s)
        bias = default_init(d_in, d_out)
        self.bias = bias if s is None else nn.Parameter(bias.detach().repeat(len(s), 1))

    def forward(self, parts: Parts, gain: float = 1.0) -> Tensor:
        """The output times `gain`, which is applied where it costs least."""
        if self.s is None:
            return torch.add(self._product(parts, gain * self.weight), gain * self.bias)
        return (self._product(parts, self.weight) * (gain * self.s)).add_(gain * self.bias)

    def _product(self, parts: Parts, weight: Tensor) -> Tensor:
        if self.r is None:
            return _joined(parts) @ weight
        if parts[0].ndim == 3 or weight.shape[1] > 2 * len(parts[0]):
            return (_joined(parts) * self.r) @ weight
        # Scaling k copies of the weights avoids k copies of the rows. It also skips the gradient of
        # any part that needs none, such as one-hot columns.
        widths = [part.shape[1] for part in parts]
        scales = self.r.T.contiguous().split(widths)
        first, *others = (
            (r[:, :, None] * own[:, None]).flatten(1)
            for r, own in zip(scales, weight.split(widths), strict=True)
        )
        product = parts[0] @ first
        for part, folded in zip(parts[1:], others, strict=True):
            product.addmm_(part.to(product.dtype), folded.to(product.dtype))
        return product.unflatten(1, (len(self.r), -1))


class PackedLinear(nn.Module):
    """k independent linear layers."""

    def __init__(self, k: int, d_in: int, d_out: int) -> None:
        super().__init__()
        self.weight = default_init(d_in, k, d_in, d_out)
        self.bias = default_init(d_in, k, 1, d_out)

    def forward(self, parts: Parts, gain: float = 1.0) -> Tensor:
        x = _joined(parts).transpose(0, 1).expand(len(self.weight), -1, -1)
        return torch.baddbmm(self.bias, x, self.weight, beta=gain, alpha=gain).transpose(0, 1)


class _NarrowProduct(torch.autograd.Function):
    """Multiplies (B, k, d) by (k, n, d) to give (B, k, n).

    Each product has the n outputs as its rows. For small n, that is about ten times faster on a CPU
    than autograd's layout.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return (weight @ x.permute(1, 2, 0)).permute(2, 0, 1).contiguous()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = (saved.to(gradient.dtype) for saved in ctx.saved_tensors)
        by_member, of_x = gradient.transpose(0, 1), x.new_empty(x.shape)
        torch.bmm(by_member.contiguous(), weight, out=of_x.transpose(0, 1))
        return of_x, by_member.mT.contiguous() @ x.transpose(0, 1)


class Heads(nn.Module):
    """An output layer for each member."""

    def __init__(self, k: int, d_in: int, d_out: int) -> None:
        super().__init__()
        self.weight = default_init(d_in, k, d_out, d_in)
        self.bias = default_init(d_in, k, d_out)

    def forward(self, x: Tensor) -> Tensor:
        return _NarrowProduct.apply(x, self.weight) + self.bias


class OneHot(nn.Module):
    """Maps (..., columns) indices, counted from `first`, to (..., `width`) zeros and ones.

    An index outside its column's range is an unknown category, and sets none.
    """

    last: Tensor
    offsets: Tensor

    def __init__(self, cardinalities: Sequence[int], first: int = 0) -> None:
        super().__init__()
        self.first, self.width = first, sum(cardinalities)
        sizes = torch.tensor(list(cardinalities), dtype=torch.int64)
        self.register_buffer("last", sizes + first - 1, persistent=False)
        self.register_buffer("offsets", sizes.cumsum(0) - sizes - first, persistent=False)

    def forward(self, x_cat: Tensor, dtype: torch.dtype) -> Tensor:
        nearest = x_cat.clamp(min=self.first).minimum(self.last)
        zeros = x_cat.new_zeros(*x_cat.shape[:-1], self.width, dtype=dtype)
        return zeros.scatter_(-1, nearest + self.offsets, (nearest == x_cat).to(dtype))
