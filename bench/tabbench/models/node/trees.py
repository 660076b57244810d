"""A layer of soft oblivious trees. Rows run along the last axis of every tensor here.

A tree's output, Σ over leaves of response × Π over levels of (½ ± lean), is a polynomial in its
leans. Each of its monomials is one of the first half of the levels, u, times one of the second
half, v. So the output is vᵀ·C·u, and no row needs a value for each of the 2^depth leaves.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

# From this many channels on, it is faster to sum by one product over all trees' monomials.
_MANY_CHANNELS = 4
# A CPU takes the trees in groups of this many (tree, row) pairs, which stay in its cache.
_PAIRS_AT_ONCE = 2**15


class ObliviousTrees(nn.Module):
    """A layer of oblivious trees. Bit j of a leaf's number is 0 where level j's gate is open."""

    expansion: Tensor

    def __init__(
        self,
        d_in: int,
        n_trees: int,
        depth: int,
        n_channels: int,
        choose: Callable[[Tensor, int], Tensor],
        lean: Callable[[Tensor], Tensor],
    ) -> None:
        super().__init__()
        self.choose, self.lean = choose, lean
        self.selection_logits = nn.Parameter(torch.rand(d_in, n_trees, depth))
        self.thresholds = nn.Parameter(torch.zeros(n_trees, depth))
        self.log_temperatures = nn.Parameter(torch.zeros(n_trees, depth))
        self.responses = nn.Parameter(torch.randn(n_trees, n_channels, 2**depth))
        # From responses by leaf to coefficients by monomial.
        one_level = torch.tensor([[0.5, 1], [0.5, -1]])
        self.register_buffer("expansion", reduce(torch.kron, [one_level] * depth), persistent=False)

    @torch.no_grad()
    def initialize(self, x: Tensor) -> None:
        """Set thresholds at random quantiles of `x` (d_in, rows), so that no gate saturates."""
        values = (self._selectors().T @ x).sort(dim=1).values
        position = torch.rand_like(values[:, :1]) * (x.shape[1] - 1)
        below, above = (values.gather(1, p.long()) for p in (position.floor(), position.ceil()))
        thresholds = below.lerp(above, position.frac())
        reach = torch.maximum(values[:, -1:] - thresholds, thresholds - values[:, :1])
        log_temperatures = (reach + 1e-6).log().where(reach > 0, 0)
        self.thresholds.copy_(thresholds.view_as(self.thresholds))
        self.log_temperatures.copy_(log_temperatures.view_as(self.thresholds))

    def splits(self) -> Tensor:
        """(trees × depth, d_in + 1): the gates' inputs as linear maps of (x, 1)."""
        weights = torch.cat([self._selectors(), -self.thresholds.view(1, -1)])
        return (weights * (-self.log_temperatures).exp().flatten()).T

    def forward(self, x: Tensor, splits: Tensor) -> Tensor:
        """From (d_in, B) to (trees, channels, B)."""
        return torch.cat([_evaluate(*group) for group in self._groups(x, splits, self.responses)])

    def total(self, x: Tensor, splits: Tensor, responses: Tensor) -> Tensor:
        """Sum the trees' outputs, with `responses` as their leaf values: (channels, B)."""
        summed = _sum_by_product if responses.shape[1] >= _MANY_CHANNELS else _sum_by_tree
        return torch.stack([summed(*group) for group in self._groups(x, splits, responses)]).sum(0)

    def _selectors(self) -> Tensor:
        return self.choose(self.selection_logits.flatten(1), 0)

    def _groups(
        self, x: Tensor, splits: Tensor, responses: Tensor
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Coefficients (trees, channels, 2^depth) and leans (trees, depth, B), group by group."""
        n_trees, depth = self.thresholds.shape
        size = max(_PAIRS_AT_ONCE // x.shape[1], 1) if x.is_cpu else n_trees
        x = torch.cat([x, torch.ones_like(x[:1])])
        coefficients = (responses @ self.expansion).split(size)
        for group, weights in zip(coefficients, splits.split(size * depth), strict=True):
            yield group, self.lean(weights @ x).unflatten(0, (-1, depth))


def _evaluate(coefficients: Tensor, leans: Tensor) -> Tensor:
    n_trees, depth, _ = leans.shape
    u, v = map(_Monomials.apply, leans.split([depth - depth // 2, depth // 2], dim=1))
    halfway = torch.bmm(coefficients.reshape(n_trees, -1, u.shape[1]), u)
    return (halfway.unflatten(1, (-1, v.shape[1])) * v[:, None]).sum(2)


def _sum_by_tree(coefficients: Tensor, leans: Tensor) -> Tensor:
    return _evaluate(coefficients, leans).sum(0)


def _sum_by_product(coefficients: Tensor, leans: Tensor) -> Tensor:
    return coefficients.transpose(0, 1).flatten(1) @ _Monomials.apply(leans).flatten(0, 1)


class _Monomials(torch.autograd.Function):
    """Multiplies each subset of (trees, levels, B) leans. The bits of i pick product i's."""

    @staticmethod
    def forward(ctx: Any, leans: Tensor) -> Tensor:
        n_trees, levels, n_rows = leans.shape
        products = leans.new_empty(n_trees, 2**levels, n_rows)
        products[:, 0] = 1
        for level in range(levels):
            n = 2**level
            torch.mul(products[:, :n], leans[:, level, None], out=products[:, n : 2 * n])
        ctx.save_for_backward(leans, products)
        return products

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        leans, products = ctx.saved_tensors
        result = leans.new_empty(leans.shape)
        for level in reversed(range(leans.shape[1])):
            without, including = grad.chunk(2, dim=1)
            if level:
                result[:, level] = (including * products[:, : 2**level]).sum(1)
                grad = without.addcmul(including, leans[:, level, None])
            else:
                result[:, :1] = including
        return result
