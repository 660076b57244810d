"""Routing rows through hard trees, and the straight-through gradient of the splits.

A row's leaf indicator is a product of zeros and ones. So only the splits on its path get a
gradient: the difference between the leaf that it reached and the one that it would have reached,
had that split alone gone the other way. Walking these detours gives the gradient of the dense
formulas exactly, in time depth² instead of 2^depth.

Each level numbers its nodes through all trees, so that node i has the children 2i and 2i + 1.
"""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

# Up to this ratio of all columns to a tree's columns, summing over all of them is faster.
_WIDEST_FOR_SPARSE = 3


def _look_up(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`, at a third of the cost on a CPU."""
    return table.index_select(0, index.flatten()).view(index.shape)


class Forest:
    """Trees of fixed splits. `columns` and `thresholds` are (trees, nodes), in heap order."""

    def __init__(self, columns: Tensor, thresholds: Tensor) -> None:
        self.n_trees, n_nodes = columns.shape
        self.widths = [2**level for level in range(n_nodes.bit_length())]
        self.columns = [level.flatten() for level in columns.int().split(self.widths, dim=1)]
        self.thresholds = [level.flatten() for level in thresholds.split(self.widths, dim=1)]


class Walk:
    """The paths of a batch of rows through a forest.

    `nodes` and `margins` have a (B, trees) entry per level. A positive margin leads left.
    """

    def __init__(self, forest: Forest, x: Tensor) -> None:
        self.forest, self.x = forest, x.detach().contiguous()
        self._starts = (
            torch.arange(len(x), dtype=torch.int32, device=x.device)[:, None] * x.shape[1]
        )
        node = torch.arange(forest.n_trees, dtype=torch.int32, device=x.device).repeat(len(x), 1)
        self.nodes: list[Tensor] = []
        self.margins: list[Tensor] = []
        for level in range(len(forest.widths)):
            self.nodes.append(node)
            node, margin = self._descend(node, level)
            self.margins.append(margin)
        self.leaves = node

    def read(self, table: Tensor) -> Tensor:
        """Read the reached leaves from (channels, trees × leaves), as (channels, B, trees)."""
        return torch.stack([_look_up(channel, self.leaves) for channel in table])

    def detour(self, level: int) -> tuple[Tensor, Tensor]:
        """Return the leaves reached by turning the other way at `level`, and 1 for a left turn."""
        taken = [*self.nodes, self.leaves][level + 1]
        node = taken ^ 1
        for lower in range(level + 1, len(self.nodes)):
            node, _ = self._descend(node, lower)
        return node, taken & 1

    def sums_by_node(self, weights: list[Tensor], subsets: Tensor) -> Tensor:
        """Sum weight × x over each node's rows, as (n + 1, trees, nodes).

        The first n entries are for the columns of the tree's subset, and the last sums the weights
        alone. `weights` are shaped like `margins`.
        """
        n_trees, widths = self.forest.n_trees, self.forest.widths
        x = F.pad(self.x, (0, 1), value=1)
        subsets = F.pad(subsets, (0, 1), value=self.x.shape[1])
        levels = list(zip(self.nodes, weights, widths, strict=True))
        if x.is_cpu and x.shape[1] <= _WIDEST_FOR_SPARSE * subsets.shape[1]:
            parts = [_sparse_sums(nodes, weight, width, x) for nodes, weight, width in levels]
            by_column = torch.cat(parts, dim=1).permute(2, 0, 1)
            return by_column.gather(0, subsets.T[..., None].expand(-1, -1, sum(widths)))
        dense = x.new_zeros(n_trees, len(x), sum(widths))
        for nodes, weight, width in levels:
            in_heap = (nodes & (width - 1)) + (width - 1)
            dense.scatter_(2, in_heap.T[..., None].long(), weight.T[..., None])
        return (x.T.contiguous()[subsets] @ dense).transpose(0, 1)

    def sums_by_cell(self, weights: list[Tensor]) -> Tensor:
        """For each cell of x, the sum of the weights of the splits that looked at it."""
        sums = torch.zeros_like(self.x)
        for columns, nodes, weight in zip(self.forest.columns, self.nodes, weights, strict=True):
            sums.scatter_add_(1, _look_up(columns, nodes).long(), weight)
        return sums

    def _descend(self, node: Tensor, level: int) -> tuple[Tensor, Tensor]:
        cell = _look_up(self.forest.columns[level], node).add_(self._starts)
        margin = _look_up(self.forest.thresholds[level], node).sub_(_look_up(self.x.view(-1), cell))
        goes_right = torch.le(margin, 0, out=torch.empty_like(margin)).int()
        return goes_right.add_(node, alpha=2), margin


def _sparse_sums(nodes: Tensor, weights: Tensor, width: int, x: Tensor) -> Tensor:
    """Sum by node, as (trees, width, columns). Unlike PyTorch, SciPy needs no sorted nodes."""
    n_rows, n_trees = nodes.shape
    starts = np.arange(n_rows + 1, dtype=np.int32) * n_trees
    entries = weights.flatten().numpy(), nodes.flatten().numpy(), starts
    sums = sparse.csc_array(entries, shape=(n_trees * width, n_rows)) @ x.numpy()
    return torch.from_numpy(sums).view(n_trees, width, -1)


class ReadLeaves(torch.autograd.Function):
    """The entries (channels, B, trees) of `table` (channels, trees × leaves) that a walk reached.

    `soft_choice` and `thresholds` are (n, trees, nodes) and `chosen` is (1, trees, nodes). They
    and `x` are what the walk was made from, and are here to receive their gradients.
    """

    @staticmethod
    def forward(
        ctx: Any,
        table: Tensor,
        soft_choice: Tensor,
        thresholds: Tensor,
        x: Tensor,
        chosen: Tensor,
        subsets: Tensor,
        walk: Walk,
    ) -> Tensor:
        entries = walk.read(table)
        ctx.walk = walk
        ctx.save_for_backward(table, thresholds, chosen, subsets, entries)
        return entries

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        table, thresholds, chosen, subsets, entries = ctx.saved_tensors
        walk: Walk = ctx.walk
        grad = grad.contiguous()
        reached = (entries * grad).sum(0)
        grad_margins = []
        for level, margin in enumerate(walk.margins):
            leaves, went_right = walk.detour(level)
            lead = reached.clone()
            for values, channel in zip(table, grad, strict=True):
                lead.addcmul_(_look_up(values, leaves), channel, value=-1)
            # Left's lead over right, times the slope of the soft step, 1 / (2 (1 + |margin|)²).
            lead.mul_(went_right.to(lead.dtype).neg_().add_(0.5))
            grad_margins.append(lead.div_(margin.abs().add_(1).square_()))

        sums = walk.sums_by_node(grad_margins, subsets)
        moments, totals = sums[:-1], sums[-1:]
        leaves = walk.leaves.view(1, -1).long().expand(len(table), -1)
        return (
            torch.zeros_like(table).scatter_add_(1, leaves, grad.flatten(1)),
            thresholds * totals - moments,
            torch.zeros_like(thresholds).scatter_(0, chosen, totals),
            -walk.sums_by_cell(grad_margins) if ctx.needs_input_grad[3] else None,
            None,
            None,
            None,
        )
